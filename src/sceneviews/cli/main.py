"""The `sceneviews` command."""

import argparse
import sys
from pathlib import Path

from sceneviews import __version__
from sceneviews.cli import console, model_commands, run_commands, separate_command, study_command
from sceneviews.cli.parsing import Commands

EXAMPLES = """examples:
  sceneviews train                                     a synthetic demo, with no download
  sceneviews train dataset=folders dataset.root=my_recordings output_dir=run
  sceneviews zero-shot "a quiet park" "street traffic" --out from_names
  sceneviews predict run new_recordings --out labels.csv
  sceneviews evaluate run other_recorder/clips.csv     score a saved model on new labelled clips
  sceneviews compare run other_run
  sceneviews review run                                find the labels that are probably wrong
  sceneviews report run
  sceneviews embed my_recordings --out vectors.npz
  sceneviews export run --out model.onnx
  sceneviews separate street.wav --out stems

Add --help to a command to see its options.
"""
SETTINGS_HELP = """usage: sceneviews {command} [KEY=VALUE ...] [OPTIONS]   (or python {command}.py)

Settings are KEY=VALUE. These keys choose the parts, and a key such as model.epochs changes one setting of a part:

{groups}

options:
  --cfg job           print every setting instead of running
  -m, --multirun      sweep over comma-separated values
  --config-dir DIR    also look for choices in DIR, such as DIR/model/mine.yaml for model=mine
  --config-name NAME  start from NAME.yaml in that folder
  --info              print where Hydra looks for configs, and what it made of them

examples:
  sceneviews {command}
  sceneviews {command} dataset=manifest dataset.path=clips.csv features=logmel
  sceneviews {command} dataset=dcase2018 dataset.download=true views=city model=dmcca
"""
TRAIN_EXAMPLES = """\
  sceneviews train model._target_=my_module.MyModel trainer.max_epochs=20
  sceneviews train -m views.foreground_components=0,1,2,4,8 seed=0,1,2
  sceneviews train -m hydra/sweeper=search model=mvldan "model.dropout=interval(0,0.5)"
"""


def parser() -> argparse.ArgumentParser:
    raw = argparse.RawDescriptionHelpFormatter
    description = "Classify acoustic scenes by multi-view learning."
    top = argparse.ArgumentParser("sceneviews", description=description, epilog=EXAMPLES, formatter_class=raw)
    top.add_argument("--version", action="version", version=__version__)
    commands = Commands(top)
    commands.add("train", None, "train, score and save a classifier, or sweep over settings")
    commands.add("extract", None, "fill the feature cache")
    for module in (model_commands, run_commands, separate_command, study_command):
        module.add_commands(commands)
    return top


def settings_help(command: str) -> str:
    """The help of `train` or `extract`, made without importing Hydra."""
    from importlib.resources import files

    configs = Path(str(files("sceneviews.conf")))
    groups = [group for group in sorted(configs.glob("[!_]*/")) if group.name != "hydra"]
    lines = []
    for group in [*groups, *sorted(configs.glob("hydra/*/"))]:
        choices = sorted(path.relative_to(group).with_suffix("").as_posix() for path in group.rglob("[!_]*.yaml"))
        lines.append(f"  {group.relative_to(configs).as_posix()}={' | '.join(choices)}")
    text = SETTINGS_HELP.format(command=command, groups="\n".join(lines))
    return text + TRAIN_EXAMPLES if command == "train" else text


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
    options, rest = top.parse_known_args(arguments)
    if "settings" in options:
        options.settings += rest
    elif rest:
        top.error(f"unrecognised arguments: {' '.join(rest)}")
    options.handler(options)
