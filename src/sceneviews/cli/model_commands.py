"""The commands that use a saved model: predict and adapt."""

import argparse
import sys
from pathlib import Path

from sceneviews.cli.outputs import check_free
from sceneviews.cli.parsing import Commands, add_device, add_overwrite
from sceneviews.core.errors import refuse


def add_commands(commands: Commands) -> None:
    predict = commands.add(
        "predict",
        _predict,
        "label recordings with a saved model",
        "run new_recordings --out labels.csv",
        "run night.flac --segment 10 --unknown",
    )
    adapt = commands.add(
        "adapt",
        _adapt,
        "save a copy of a model that is standardised to a new site",
        "run lisbon_clips --out run_lisbon",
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

    add_overwrite(predict)
    add_device(predict)
    add_device(adapt)


def _predict(options: argparse.Namespace) -> None:
    check_free([options.out, options.embeddings], options.overwrite)
    import numpy as np

    from sceneviews.core.files import atomic, write_text
    from sceneviews.core.tables import csv_text
    from sceneviews.inference.predictor import load

    model, errors = load(options.run, options.weights, options.device), list[str]()
    found = model.predict(
        options.audio,
        segment=options.segment,
        unknown=options.unknown,
        embeddings=options.embeddings is not None,
        on_error=errors.append,
    )
    fields = [
        "filename",
        "label",
        "probability",
        *["start", "end"] * bool(options.segment),
        *["distance"] * options.unknown,
    ]
    classes = model.classes * options.probabilities
    rows = [[*(getattr(one, name) for name in fields), *(one.probabilities[name] for name in classes)] for one in found]
    rounded = (
        [round(cell, 6) if isinstance(cell, float) else cell for cell in row] + [True] * model.adapted for row in rows
    )
    text = csv_text([*fields, *(f"probability_{name}" for name in classes), *["adapted"] * model.adapted], rounded)
    if found:
        write_text(options.out, text) if options.out else sys.stdout.write(text)
    if found and options.embeddings:
        with atomic(options.embeddings) as temporary, temporary.open("wb") as file:
            np.save(file, np.array([one.embedding for one in found]))
    refuse(errors)


def _adapt(options: argparse.Namespace) -> None:
    check_free([options.out / "model.json"], False)
    from sceneviews.inference.predictor import load

    load(options.run, options.weights, options.device).adapt(options.audio, segment=options.segment).save(options.out)
    print(f"The adapted model is in {options.out}")
