"""The commands that use a saved model: predict, adapt and export."""

import argparse
import math
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from sceneviews.cli.outputs import check_free, check_new_folder
from sceneviews.cli.parsing import Commands, add_device, add_overwrite, add_trust

if TYPE_CHECKING:
    from sceneviews.inference.predictor import Predictor

_BARE_VALUES = {"--unknown": "95%", "--smooth": "auto"}
"""The options of `predict` whose value may be left out, and what they then mean."""
_NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?%?|auto")


def add_commands(commands: Commands) -> None:
    _add_predict(commands)

    adapt = commands.add(
        "adapt", _adapt, "save a copy of a model that is adapted to a new site", "run lisbon_clips --out run_lisbon"
    )
    add_model_arguments(adapt)
    adapt.add_argument("audio", nargs="+", metavar="AUDIO", help="files or folders")
    adapt.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder for the adapted model")
    adapt.add_argument("--segment", type=float, metavar="SECONDS", help="treat each stretch of this length as a clip")
    adapt.add_argument(
        "--usual-mix", action="store_true", help="the clips hold the classes in the same shares as the training clips"
    )

    export = commands.add(
        "export", _export, "write a model as one ONNX file, which runs without PyTorch", "run --out scenes.onnx"
    )
    add_model_arguments(export)
    export.add_argument("--out", type=Path, required=True, metavar="FILE.onnx")
    export.add_argument(
        "--sample-rate", type=int, metavar="HZ", help="of the audio that it will get; by default the training audio's"
    )
    export.add_argument(
        "--unknown", metavar="SHARE", help="the share of familiar clips that its threshold lets through (95%%)"
    )
    add_overwrite(export)


def _add_predict(commands: Commands) -> None:
    predict = commands.add(
        "predict",
        _predict,
        "label recordings with a saved model",
        "run new_recordings --out labels.csv",
        "run night.flac --segment 10 --unknown",
        "run night.flac --segment 10 --hop 5 --smooth --merge --format audacity --out night.txt --plot night.png",
        "run sites --pool location",
    )
    add_model_arguments(predict)
    predict.add_argument("audio", nargs="+", metavar="AUDIO", help="files or folders")
    predict.add_argument(
        "--unknown",
        nargs="?",
        const=_BARE_VALUES["--unknown"],
        metavar="SHARE",
        help="label clips far from every class as unknown, but let this share of familiar clips through (95%%)",
    )
    predict.add_argument(
        "--pool", choices=("recording", "location"), help="give one verdict for each file, or for each folder of files"
    )

    timelines = predict.add_argument_group("timelines")
    timelines.add_argument("--segment", type=float, metavar="SECONDS", help="label each window of this length")
    timelines.add_argument(
        "--hop", type=float, metavar="SECONDS", help="start a window this often, so that they overlap"
    )
    timelines.add_argument(
        "--smooth",
        nargs="?",
        const=_BARE_VALUES["--smooth"],
        metavar="SECONDS",
        help="average each window with its neighbours, over this span (30, or two segments if that is more)",
    )
    timelines.add_argument("--merge", action="store_true", help="join neighbours that have the same label")
    timelines.add_argument("--plot", type=Path, metavar="FILE.png", help="save a picture of the timeline")

    output = predict.add_argument_group("output")
    output.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        help="write here, not to standard output; a folder for the Audacity or Raven files of several recordings",
    )
    output.add_argument(
        "--format",
        choices=("csv", "audacity", "raven"),
        default="csv",
        help="a CSV table, an Audacity label track or a Raven selection table",
    )
    output.add_argument("--probabilities", action="store_true", help="add a column for each class")
    output.add_argument("--embeddings", type=Path, metavar="FILE.npy", help="save the multi-view embeddings, one a row")
    add_overwrite(predict)


def with_optional_values(arguments: list[str]) -> list[str]:
    """Write out the value of a bare `--unknown` or `--smooth`, or argparse would take the next file's name for it."""
    if arguments[:1] != ["predict"]:
        return arguments
    result = list(arguments)
    for position, argument in enumerate(arguments[:-1]):
        if argument == "--":
            break
        following = arguments[position + 1]
        is_value = _NUMBER.fullmatch(following) is not None and not os.path.exists(following)
        if argument in _BARE_VALUES and not is_value:
            result[position] = f"{argument}={_BARE_VALUES[argument]}"
    return result


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    """What `load_model` reads."""
    parser.add_argument("run", type=Path, metavar="RUN_DIR", help="a run's folder, or its model folder")
    parser.add_argument(
        "--weights", action="append", default=[], metavar="PATH", help="the embedder's weights, if they moved"
    )
    add_trust(parser)
    add_device(parser)


def load_model(options: argparse.Namespace) -> "Predictor":
    from sceneviews.inference.predictor import load

    return load(options.run, options.weights, options.device, trust=options.trust)


def model_files(options: argparse.Namespace, model: "Predictor") -> list[Path]:
    """The files of the model and of its embedders' weights, which no output may replace."""
    from sceneviews.inference.saved_model import DESCRIPTION, TENSORS, model_folder

    files = [model_folder(options.run.expanduser()) / name for name in (DESCRIPTION, TENSORS)]
    for embedder in model.saved.extractor.embedders.values() if model.saved.extractor else []:
        if embedder.source and getattr(embedder, embedder.source):
            weights = Path(getattr(embedder, embedder.source)).expanduser()
            files += list(weights.iterdir()) if weights.is_dir() else [weights]
    return files


def _predict(options: argparse.Namespace) -> None:
    from sceneviews.cli import predicting

    predicting.check_options(options)
    model = load_model(options)
    predicting.predict(options, model, model_files(options, model))


def _adapt(options: argparse.Namespace) -> None:
    check_new_folder(options.out)
    model = load_model(options).adapt(options.audio, segment=options.segment, usual_mix=options.usual_mix)
    model.save(options.out)
    if (share := model.saved.pipeline.adaptation) < 1:
        print(
            "These clips do not seem to hold the classes in the same shares as the training clips. Removing the "
            f"site's whole shift would then erase the classes themselves, so {share:.0%} of it was removed. "
            "If you know that the shares are the same, add --usual-mix."
        )
    print(f"The adapted model is in {options.out}")


def _export(options: argparse.Namespace) -> None:
    from sceneviews.inference.export import TOLERANCE, export

    model = load_model(options)
    check_free([options.out], options.overwrite, model_files(options, model))
    written = export(model, options.out, sample_rate=options.sample_rate, share=options.unknown)
    inputs = "ready embeddings" if written.sample_rate is None else f"mono audio at {written.sample_rate:,} Hz"
    print(f"The exported model is in {options.out}, and takes {inputs}.")
    print(f"On trial inputs, onnxruntime gave the model's probabilities to within {written.difference:.1g}.")
    if written.difference > TOLERANCE:
        print(f"Rounding errors alone move this model's own probabilities by {written.rounding:.1g}.")
    if math.isinf(written.threshold):
        print("It has no threshold for unknown clips, because the model had too few clips for validation.")
