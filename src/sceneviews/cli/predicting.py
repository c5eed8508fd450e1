"""What `sceneviews predict` does once its model is loaded: check the outputs, label the recordings, write."""

import argparse
import os
import sys
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import numpy as np

from sceneviews.audio import finding
from sceneviews.cli.outputs import check_free
from sceneviews.core.errors import SceneviewsError, refuse
from sceneviews.core.files import atomic
from sceneviews.inference.label_files import SUFFIXES, Table
from sceneviews.inference.predictor import Predictor
from sceneviews.inference.rejection import as_share
from sceneviews.inference.scores import Prediction
from sceneviews.inference.timeline import MAX_PICTURED, Timeline, Windows, picture_kind, plot_timelines


def check_options(options: argparse.Namespace) -> None:
    """Refuse options that would have no effect together."""
    timeline_options = {
        "--smooth": options.smooth is not None,
        "--merge": options.merge,
        "--plot": options.plot is not None,
        f"--format {options.format}": options.format != "csv",
    }
    given = [name for name, is_given in timeline_options.items() if is_given]
    if given and options.pool:
        raise SceneviewsError(f"--pool gives verdicts in place of a timeline, so it cannot go with {given[0]}")
    if options.segment is None and (given or options.hop is not None):
        raise SceneviewsError(
            f"{given[0] if given else '--hop'} is for timelines; add --segment SECONDS, the length of each window. "
            "The length of the training clips is a good choice"
        )
    if options.probabilities and options.format != "csv":
        raise SceneviewsError(f"--probabilities adds columns to a CSV table, and --format {options.format} has none")
    if options.unknown is not None:
        as_share(options.unknown)
    if options.smooth is not None:
        hop = options.segment if options.hop is None else options.hop
        Windows(options.segment, hop).smoothing(_smoothing(options))
    if options.plot is not None:
        picture_kind(options.plot)


def predict(options: argparse.Namespace, model: Predictor, model_files: list[Path]) -> None:
    """Recordings that cannot be used are named at the end, when the others' labels have been written."""
    takes_audio = model.saved.extractor is not None
    files = finding.expand(options.audio) if takes_audio else [Path(name).expanduser() for name in options.audio]
    if options.plot and len(files) > MAX_PICTURED:
        raise SceneviewsError(f"a picture holds up to {MAX_PICTURED} recordings, and there are {len(files)}")
    label_files = _label_files(options, files)
    tables = list(label_files.values()) if label_files else [options.out]
    check_free([*tables, options.embeddings, options.plot], options.overwrite, [*files, *model_files])

    errors: list[str] = []
    shared = {
        "segment": options.segment,
        "hop": options.hop,
        "unknown": False if options.unknown is None else as_share(options.unknown),
        "embeddings": options.embeddings is not None,
        "on_error": errors.append,
    }
    is_timeline = options.segment is not None and options.pool is None
    table = Table(
        times=is_timeline,
        rows=not takes_audio and options.pool is None,
        clips=options.pool is not None,
        distance=options.unknown is not None,
        classes=model.classes if options.probabilities else [],
        adapted=model.adapted,
    )
    if is_timeline:
        timelines = model.timelines(files, **shared)
        if timelines:
            _write_timelines(options, timelines, table, label_files)
    else:
        predictions = model.predict(files, pool=options.pool, **shared)
        if predictions:
            _write_table(options, table, predictions)
            _write_embeddings(options, predictions)
    refuse(errors)


def _smoothing(options: argparse.Namespace) -> float | None:
    try:
        return None if options.smooth == "auto" else float(options.smooth)
    except ValueError:
        raise SceneviewsError(f"--smooth takes a number of seconds, not {options.smooth}") from None


def _label_files(options: argparse.Namespace, files: list[Path]) -> dict[str, Path]:
    """For Audacity and Raven, where each recording's labels go. The folders inside a given folder are kept."""
    if options.format == "csv" or (options.out is None and len(files) == 1):
        return {}
    if options.out is None:
        raise SceneviewsError(f"--format {options.format} writes a file for each recording; name a folder with --out")
    if (
        [Path(name).expanduser() for name in options.audio] == files[:1]
        and options.out.suffix
        and not options.out.is_dir()
    ):
        return {str(files[0]): options.out}
    if options.out.suffix.lower() == ".txt" and not options.out.is_dir():
        raise SceneviewsError(f"--format {options.format} writes a file for each recording; name a folder with --out")
    given_folders = [Path(name).expanduser() for name in options.audio if os.path.isdir(os.path.expanduser(name))]
    root = os.path.commonpath([os.path.abspath(path) for path in (*given_folders, *(file.parent for file in files))])
    suffix = SUFFIXES[options.format]
    return {str(file): options.out / os.path.relpath(file.parent, root) / (file.stem + suffix) for file in files}


def _write_timelines(
    options: argparse.Namespace, windows: list[Timeline], table: Table, label_files: dict[str, Path]
) -> None:
    if options.smooth is not None:
        windows = [timeline.smoothed(_smoothing(options)) for timeline in windows]
    timelines = [timeline.merged() for timeline in windows] if options.merge else windows
    if options.format == "csv":
        _write_table(options, table, chain.from_iterable(timelines))
    elif label_files:
        for timeline in timelines:
            timeline.write(label_files[timeline.filename], options.format)
    else:
        sys.stdout.write(timelines[0].text(options.format))
    _write_embeddings(options, chain.from_iterable(timelines))
    if options.plot:
        plot_timelines(windows, options.plot)


def _write_table(options: argparse.Namespace, table: Table, predictions: Iterable[Prediction]) -> None:
    if options.out:
        table.write(options.out, predictions)
    else:
        sys.stdout.write(table.text(predictions))


def _write_embeddings(options: argparse.Namespace, predictions: Iterable[Prediction]) -> None:
    if options.embeddings:
        with atomic(options.embeddings) as temporary, temporary.open("wb") as file:
            np.save(file, np.array([one.embedding for one in predictions]))
