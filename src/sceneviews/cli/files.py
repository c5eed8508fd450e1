"""The commands that work on files and saved runs: predict, adapt, separate and report."""

import argparse
import sys
from pathlib import Path

from sceneviews.errors import SceneviewsError, refuse


def _check_free(paths: list[Path | None], overwrite: bool) -> None:
    for path in filter(None, paths):
        if path.is_dir() or (path.exists() and not overwrite):
            raise SceneviewsError(f"{path} exists; choose another name" + ", or add --overwrite" * path.is_file())


def predict(options: argparse.Namespace) -> None:
    _check_free([options.out, options.embeddings], options.overwrite)
    import numpy as np

    from sceneviews.predictor import load
    from sceneviews.storage import atomic, write_text
    from sceneviews.tables import csv_text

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


def adapt(options: argparse.Namespace) -> None:
    _check_free([options.out / "model.json"], False)
    from sceneviews.predictor import load

    load(options.run, options.weights, options.device).adapt(options.audio, segment=options.segment).save(options.out)
    print(f"The adapted model is in {options.out}")


def separate(options: argparse.Namespace) -> None:
    from sceneviews.component import create
    from sceneviews.separation.files import separate_files, stem_paths
    from sceneviews.separation.stems import Separator

    separator = create(Separator, {"mask": options.mask, "gain": options.gain})
    targets = stem_paths(options.audio, options.out)
    _check_free([path for pair in targets.values() for path in pair], options.overwrite)
    errors = separate_files(targets, separator, options.channel, options.device)
    if len(errors) < len(targets):
        print(f"The stems of {len(targets) - len(errors)} of {len(targets)} recordings are in {options.out}")
    refuse(errors)


def report(options: argparse.Namespace) -> None:
    from sceneviews import runs, sweep

    if sweep.is_sweep(options.folder):
        print(sweep.summarise(options.folder)[0])
    elif all((options.folder / name).is_file() for name in (runs.METRICS, runs.CLIPS)):
        from sceneviews.analyses import full_report

        print(f"Report: {full_report(options.folder)}")
    else:
        raise SceneviewsError(f"{options.folder} holds neither a finished run nor a sweep")
