"""The `sceneviews` command."""

import argparse
import sys
from importlib import import_module
from pathlib import Path

from sceneviews import __version__
from sceneviews.cli.console import plain_errors, speak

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
STUDIES = {
    "duration": "accuracy against clip duration",
    "ablation": "MvLDAN against NAP alone and a multi-input network",
    "leave-one-city-out": "test on each city in turn, unseen",
    "open-set": "distances for classes held out of training",
    "separation": "SI-SNR improvement on mixtures with known stems",
}


def parser() -> argparse.ArgumentParser:
    raw = argparse.RawDescriptionHelpFormatter
    description = "Classify acoustic scenes by multi-view learning."
    top = argparse.ArgumentParser("sceneviews", description=description, epilog=EXAMPLES, formatter_class=raw)
    top.add_argument("--version", action="version", version=__version__)
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, *examples: str) -> argparse.ArgumentParser:
        epilog = "examples:\n" + "".join(f"  sceneviews {name} {example}\n" for example in examples)
        return commands.add_parser(name, help=summary, description=summary, epilog=epilog, formatter_class=raw)

    command("train", "train, score and save a classifier, or sweep over settings")
    command("extract", "fill the feature cache")
    predict = command(
        "predict", "label recordings with a saved model",
        "run new_recordings --out labels.csv", "run night.flac --segment 10 --unknown",
    )  # fmt: skip
    adapt = command(
        "adapt", "save a copy of a model that is standardised to a new site", "run lisbon_clips --out run_lisbon"
    )
    for user in (predict, adapt):
        user.add_argument("run", type=Path, metavar="RUN_DIR", help="a run's folder, or its model folder")
        user.add_argument("audio", nargs="+", metavar="AUDIO", help="files or folders")
        user.add_argument(
            "--segment", type=float, metavar="SECONDS", help="treat each stretch of this length as a clip"
        )
        user.add_argument(
            "--weights", action="append", default=[], metavar="PATH", help="the embedder's weights, if they moved"
        )
    predict.add_argument("--out", type=Path, metavar="FILE", help="write the CSV here, not to standard output")
    predict.add_argument("--unknown", action="store_true", help="label clips far from every class as unknown")
    predict.add_argument("--probabilities", action="store_true", help="add a column for each class")
    predict.add_argument(
        "--embeddings", type=Path, metavar="FILE.npy", help="save the multi-view embeddings, one a row"
    )
    adapt.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder for the adapted model")

    separate = command("separate", "split recordings into foreground and background", "street.wav --out stems")
    separate.add_argument("audio", nargs="+", metavar="AUDIO", help="files or folders")
    separate.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="for <name>_foreground.wav and <name>_background.wav"
    )
    separate.add_argument("--mask", choices=("binary", "soft", "none"), default="binary")
    separate.add_argument("--gain", type=float, default=1.0, help="above 1, less goes to the foreground")
    separate.add_argument("--channel", type=int, help="use this channel, counted from 0, not the mean of all")
    for writer in (predict, separate):
        writer.add_argument("--overwrite", action="store_true", help="replace existing output files")
    for worker in (predict, adapt, separate):
        worker.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N")

    report = command("report", "add the papers' analyses to a run's report, or rebuild a sweep's", "run")
    report.add_argument("folder", type=Path, metavar="DIR")
    study = command(
        "study",
        "run one of the papers' studies",
        "duration dataset=manifest dataset.path=clips.csv",
        "open-set --hold-out park,street",
    )
    study.add_argument(
        "name", choices=STUDIES, metavar="NAME", help="; ".join(f"{name}: {text}" for name, text in STUDIES.items())
    )
    study.add_argument(
        "--hold-out", metavar="CLASSES", help="for open-set, comma-separated; by default a seeded fifth of them"
    )
    study.add_argument("settings", nargs="*", metavar="KEY=VALUE", help="as for train")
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
        if options.command == "study":
            options.settings += rest
        elif rest:
            top.error(f"unrecognised arguments: {' '.join(rest)}")
        module = "jobs" if options.command == "study" else "files"
        getattr(import_module(f"sceneviews.cli.{module}"), options.command)(options)
