"""The `sceneviews` command."""

import argparse
import sys
from importlib import import_module
from pathlib import Path

from sceneviews import __version__
from sceneviews.cli import model_commands, run_commands, separate_command, study_command
from sceneviews.cli.console import plain_errors, speak
from sceneviews.cli.parsing import Commands

EXAMPLES = """examples:
  sceneviews train                                    # a synthetic demo, with no download
  sceneviews train dataset=folders dataset.root=my_recordings experiment=best output_dir=run
  sceneviews predict run new_recordings --out labels.csv
  sceneviews separate street.wav --out stems
  sceneviews report run
"""
SETTINGS = """Settings are KEY=VALUE. Add --cfg job to see them all, or -m to sweep over comma-separated values.

{groups}

examples:
  sceneviews {command}
  sceneviews {command} dataset=manifest dataset.path=clips.csv features=logmel
  sceneviews {command} dataset=dcase2018 dataset.download=true views=city model=dmcca
"""
SWEEP = "  sceneviews train -m views.foreground_components=0,1,2,4,8 seed=0,1,2\n"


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
    from importlib.resources import files

    lines = []
    for group in sorted(Path(str(files("sceneviews.conf"))).glob("[!_]*/")):
        group = group / "launcher" if group.name == "hydra" else group
        choices = sorted(path.relative_to(group).with_suffix("").as_posix() for path in group.rglob("[!_]*.yaml"))
        lines.append(f"  {'hydra/' * (group.name == 'launcher')}{group.name}={' | '.join(choices)}")
    usage = f"usage: sceneviews {command} [KEY=VALUE ...]   (or python {command}.py)\n\n"
    return usage + SETTINGS.format(command=command, groups="\n".join(lines)) + SWEEP * (command == "train")


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    speak()
    with plain_errors():
        if arguments[:1] in (["train"], ["extract"]):
            if {"-h", "--help"} & set(arguments):
                print(settings_help(arguments[0]), end="")
            else:
                getattr(import_module("sceneviews.cli.jobs"), arguments[0])(arguments[1:])
            return
        top = parser()
        options, rest = top.parse_known_args(arguments)
        if "settings" in options:
            options.settings += rest
        elif rest:
            top.error(f"unrecognised arguments: {' '.join(rest)}")
        options.handler(options)
