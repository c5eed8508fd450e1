"""The command that splits recordings into stems."""

import argparse
from pathlib import Path

from sceneviews.cli.outputs import check_free
from sceneviews.cli.parsing import Commands, add_device, add_overwrite
from sceneviews.core.errors import listing, refuse


def add_commands(commands: Commands) -> None:
    separate = commands.add(
        "separate", _separate, "split recordings into foreground and background", "street.wav --out stems"
    )
    separate.add_argument("audio", nargs="+", metavar="AUDIO", help="files or folders")
    separate.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="for <name>_foreground.wav and <name>_background.wav"
    )
    separate.add_argument("--mask", choices=("binary", "soft", "none"), default="binary", help="how to share each bin")
    separate.add_argument("--gain", type=float, default=1.0, help="above 1, less goes to the foreground")
    separate.add_argument("--channel", type=int, help="use this channel, counted from 0, not the mean of all")
    add_overwrite(separate)
    add_device(separate)


def _separate(options: argparse.Namespace) -> None:
    from sceneviews.core.component import create
    from sceneviews.separation.files import separate_files, stem_paths
    from sceneviews.separation.stems import Separator

    separator = create(Separator, {"mask": options.mask, "gain": options.gain})
    targets = stem_paths(options.audio, options.out)
    check_free([path for pair in targets.values() for path in pair], options.overwrite, inputs=targets)
    outcome = separate_files(targets, separator, options.channel, options.device)
    written = len(targets) - len(outcome.errors)
    if written:
        print(f"The stems of {written} of {len(targets)} recordings are in {options.out}")
    if outcome.unconverged:
        print(
            f"The separation did not converge for {len(outcome.unconverged)} of them, "
            f"so these stems are less exact: {listing(outcome.unconverged)}"
        )
    refuse(outcome.errors)
