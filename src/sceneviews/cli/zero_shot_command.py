"""The command that makes a model from class names."""

import argparse
from pathlib import Path

from sceneviews.cli.outputs import check_new_folder
from sceneviews.cli.parsing import Commands, add_device


def add_commands(commands: Commands) -> None:
    parser = commands.add(
        "zero-shot",
        _zero_shot,
        "save a model from class names alone, with no recordings",
        '"a quiet park" "street traffic" --out from_names',
    )
    parser.add_argument("names", nargs="+", metavar="NAME", help="a short English description of each class's sound")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder for the model")
    parser.add_argument("--weights", metavar="DIR", help="a copy of CLAP's files; by default they are downloaded")
    add_device(parser)


def _zero_shot(options: argparse.Namespace) -> None:
    folder = options.out.expanduser()
    check_new_folder(folder)
    from sceneviews.inference.zero_shot import zero_shot

    weights = options.weights and Path(options.weights).expanduser().absolute()
    model = zero_shot(options.names, weights, options.device)
    model.save(folder)
    print(f"Saved a model of {len(model.classes)} classes in {folder}. Label recordings with sceneviews predict.")
