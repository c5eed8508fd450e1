"""The `sceneviews` command."""

import argparse
import sys

from sceneviews import __version__
from sceneviews.cli import console, model_commands, run_commands, separate_command, study_command, zero_shot_command
from sceneviews.cli.parsing import Commands
from sceneviews.cli.settings_help import settings_help

EXAMPLES = """examples:
  sceneviews train                 (a synthetic demo, with no download)
  sceneviews train dataset=folders dataset.root=my_recordings output_dir=run
  sceneviews zero-shot "a quiet park" "street traffic" --out from_names
  sceneviews predict run new_recordings --out labels.csv
  sceneviews evaluate run other_recorder/clips.csv
  sceneviews compare run other_run
  sceneviews review run
  sceneviews report run
  sceneviews embed my_recordings --out vectors.npz
  sceneviews export run --out model.onnx
  sceneviews separate street.wav --out stems

Add --help to a command to see its options.
"""


def parser() -> argparse.ArgumentParser:
    raw = argparse.RawDescriptionHelpFormatter
    description = "Train a classifier of acoustic scenes on your recordings, and label new ones with it."
    top = argparse.ArgumentParser("sceneviews", description=description, epilog=EXAMPLES, formatter_class=raw)
    top.add_argument("--version", action="version", version=__version__)
    commands = Commands(top)
    commands.add("train", None, "train, score and save a classifier, or sweep over settings")
    commands.add("extract", None, "turn clips into vectors and cache them, ahead of training")
    for module in (zero_shot_command, model_commands, run_commands, separate_command, study_command):
        module.add_commands(commands)
    return top


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    console.print_any_text()
    with console.plain_stops(), console.speaking(), console.plain_errors():
        if arguments and arguments[0] in ("train", "extract"):
            _run_with_settings(arguments[0], arguments[1:])
        else:
            _run_with_options(arguments)


def _run_with_settings(command: str, arguments: list[str]) -> None:
    if "-h" in arguments or "--help" in arguments:
        print(settings_help(command), end="")
        return
    from sceneviews.cli import jobs

    if command == "train":
        jobs.train(arguments)
    else:
        jobs.extract(arguments)


def _run_with_options(arguments: list[str]) -> None:
    top = parser()
    options, rest = top.parse_known_args(model_commands.with_optional_values(arguments))
    if "settings" in options:
        options.settings += rest
    elif rest:
        top.error(f"unrecognised arguments: {' '.join(rest)}")
    options.handler(options)
