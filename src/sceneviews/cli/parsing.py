"""What the commands' parsers share."""

import argparse
from collections.abc import Callable

Handler = Callable[[argparse.Namespace], None]


class Commands:
    """The subcommands of `sceneviews`."""

    def __init__(self, top: argparse.ArgumentParser) -> None:
        self.parsers = top.add_subparsers(title="commands", dest="command", required=True, metavar="COMMAND")

    def add(self, name: str, handler: Handler | None, summary: str, *examples: str) -> argparse.ArgumentParser:
        """A command that has a `settings` argument also gets those that stand after its options."""
        epilog = "examples:\n" + "".join(f"  sceneviews {name} {example}\n" for example in examples)
        parser = self.parsers.add_parser(
            name, help=summary, description=summary, epilog=epilog, formatter_class=argparse.RawDescriptionHelpFormatter
        )
        parser.set_defaults(handler=handler)
        return parser


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N")


def add_overwrite(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace existing output files")


def add_trust(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--trust",
        action="append",
        default=[],
        metavar="MODULE",
        help="let the model import its own classes from this module, which runs the module's code",
    )
