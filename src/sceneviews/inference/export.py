"""A saved model as one ONNX file, which runs with onnxruntime and NumPy alone."""

import json
import math
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from sceneviews import __version__
from sceneviews.audio import levels
from sceneviews.audio.waveforms import PIECE_SECONDS, check_rate, resample
from sceneviews.core.errors import SceneviewsError
from sceneviews.core.files import atomic
from sceneviews.core.records import MIXTURE, STEMS
from sceneviews.extraction.extractor import Extractor
from sceneviews.inference import rejection
from sceneviews.inference.predictor import Predictor
from sceneviews.inference.saved_model import SavedModel

try:
    import onnx
    import onnxruntime
    import onnxscript  # noqa: F401  # torch's exporter imports it only when it is under way.

    from sceneviews.inference import onnx_graph
except ModuleNotFoundError as error:
    raise SceneviewsError(f"exporting needs {error.name}; run: pip install 'sceneviews[export]'") from None

TOLERANCE = 1e-3
_NUDGE = np.float32(1 + 2**-22)
"""A gain that changes only the last bits of each sample."""
_ROUNDING_FACTOR = 5
_MOST_BY_ROUNDING = 0.05
"""Where that alone moves the model's results, no other runtime can repeat them to less than a few times as much."""
_ONLY_FATAL_ERRORS = 4
_TRACED_SECONDS = 2.5
_PROBE_SECONDS = (0.07, 1.3, 10.6)
"""Shorter than any embedder's frame, ordinary, and longer than a window of CLAP."""


@dataclass(frozen=True)
class Exported:
    """What was written."""

    sample_rate: int | None
    """None for a model of ready embeddings."""
    threshold: float
    """Infinite if the model had too few validation clips to set one."""
    difference: float
    """The largest found between the file's probabilities and those of the model in float32."""
    rounding: float
    """How far rounding alone moves the model's own probabilities. It is zero if the file met the tolerance anyway.

    OpenL3 hears the rounding errors in the empty bands of audio that was recorded below 48 kHz.
    """


class _Results(NamedTuple):
    probabilities: np.ndarray
    distances: np.ndarray


def export(
    model: Predictor, path: str | Path, *, sample_rate: int | None = None, share: float | None = None
) -> Exported:
    """Write the model as one ONNX file, which is kept only if it gives the model's own results on trial inputs.

    The file maps `waveform` (clips, samples), or `embeddings` (clips, dim), to `probabilities` (clips, classes),
    `distance` (clips,) and `silent` (clips,). Its metadata holds `classes` as JSON, `sample_rate` and `threshold`.
    `sample_rate` is by default that of the training audio. The threshold lets through `share` of the familiar clips,
    by default 0.95.
    """
    model = in_float32(model)
    saved = model.saved
    if set(STEMS) & set(saved.pipeline.widths):
        raise SceneviewsError(
            "this model cannot be exported, because it splits each new clip into foreground and background by robust "
            "principal component analysis (RPCA), an iterative solver that ONNX has no operators for. Train with "
            "views=fgbg, which separates only the training clips"
        )
    threshold = _threshold(saved, share)
    metadata = {"classes": json.dumps(saved.classes), "threshold": str(threshold)}
    rate = None
    if saved.extractor is not None:
        rate = check_rate(_own_rate(saved.extractor) if sample_rate is None else sample_rate)
        metadata["sample_rate"] = str(rate)
    elif sample_rate is not None:
        raise SceneviewsError("this model was trained on ready embeddings, so it has no sample rate")

    try:
        graph = _graph(saved, rate)
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise SceneviewsError(f"a part of this model cannot be written as ONNX: {cause}") from None
    graph.producer_name, graph.producer_version = "sceneviews", __version__
    onnx.helper.set_model_props(graph, metadata)
    content = graph.SerializeToString()
    difference, rounding = _verify(content, model, rate)
    with atomic(Path(path).expanduser()) as temporary:
        temporary.write_bytes(content)
    return Exported(rate, threshold, difference, rounding)


def in_float32(model: Predictor) -> Predictor:
    """The model on the CPU, with embedders that compute as ONNX will."""
    saved = model.saved
    if saved.extractor is None:
        return model
    embedders = {}
    for name, embedder in saved.extractor.embedders.items():
        precision = {"precision": "float32"} if "precision" in embedder.get_params() else {}
        embedders[name] = embedder.clone(device="cpu", **precision)
    return Predictor(replace(saved, extractor=saved.extractor.clone(embedders=embedders, device="cpu")))


def _threshold(saved: SavedModel, share: float | None) -> float:
    if share is not None:
        return saved.pipeline.threshold(rejection.as_share(share))
    try:
        return saved.pipeline.threshold(rejection.DEFAULT_SHARE)
    except SceneviewsError:  # It has none, which matters only to those who ask for one.
        return math.inf


def _own_rate(extractor: Extractor) -> int:
    """Models of format 1 do not know the rate of their training audio."""
    return extractor.max_rate or int(next(iter(extractor.embedders.values())).network().sample_rate)


def _graph(saved: SavedModel, rate: int | None) -> onnx.ModelProto:
    width, classes = sum(saved.pipeline.widths.values()), len(saved.classes)
    if saved.extractor is None or rate is None:
        classify = onnx_graph.trace(partial(_classify_embedding, saved), torch.ones(1, width))
        return onnx_graph.from_vectors(classify, classes)
    example = torch.from_numpy(_trial_sound(_TRACED_SECONDS, rate))[None]
    networks = [embedder.network() for embedder in saved.extractor.embedders.values()]
    embed = onnx_graph.trace(partial(_embed, saved, saved.extractor, rate), example, networks, any_length=True)
    classify = onnx_graph.trace(partial(_classify_sound, saved), torch.ones(1, width + 1))
    most = None if saved.extractor.seconds is None else max(1, round(saved.extractor.seconds * rate))
    return onnx_graph.from_waveforms(embed, classify, classes, PIECE_SECONDS * rate, most)


def _embed(saved: SavedModel, extractor: Extractor, rate: int, samples: torch.Tensor) -> torch.Tensor:
    """One piece (1, samples) to its streams side by side, and in the last column 1 if it is not silent."""
    audible = (~levels.is_silent(samples)).float()[:, None]
    heard_rate = min(rate, extractor.max_rate or rate)
    streams = extractor.trace(resample(samples, rate, heard_rate), heard_rate, saved.pipeline.widths)
    return torch.cat([*(streams[name] for name in saved.pipeline.widths), audible], 1)


def _classify_sound(saved: SavedModel, vector: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """`vector` is the mean of what `_embed` gave for a clip's pieces."""
    widths = saved.pipeline.widths
    *streams, audible = vector.split([*widths.values(), 1], 1)
    return _outputs(saved, dict(zip(widths, streams, strict=True)), audible[:, 0] == 0)


def _classify_embedding(saved: SavedModel, vector: torch.Tensor) -> tuple[torch.Tensor, ...]:
    return _outputs(saved, {MIXTURE: vector}, torch.zeros(1, dtype=torch.bool))


def _outputs(saved: SavedModel, streams: dict[str, torch.Tensor], silent: torch.Tensor) -> tuple[torch.Tensor, ...]:
    probabilities, distances, classless = rejection.classify(saved, streams, silent)
    return probabilities[0].float(), distances[0].float(), classless[0]


def _trial_sound(seconds: float, rate: int) -> np.ndarray:
    """Noise that swells and fades under a rising tone, so that every band and every statistic over time is in play."""
    time = np.arange(round(seconds * rate)) / rate
    noise = np.random.default_rng(0).normal(0, 0.03, len(time)) * (1.2 + np.sin(7 * time))
    tone = 0.1 * np.sin(2 * np.pi * (200 + 20 * time) * time)
    sound: np.ndarray = (noise + tone).astype(np.float32)
    return sound


def _verify(content: bytes, model: Predictor, rate: int | None) -> tuple[float, float]:
    """Run the file in onnxruntime, and give the `difference` and the `rounding` of `Exported`."""
    if rate is None:
        trials = [np.random.default_rng(0).random((4, model.saved.pipeline.widths[MIXTURE]), np.float32)]
    else:
        trials = [_trial_sound(seconds, rate)[None] for seconds in _PROBE_SECONDS]
        trials.append(np.zeros_like(trials[0]))
    expected = _model_results(model, trials, rate)
    differences = _differences(_file_results(content, trials), expected)
    rounding = np.zeros(2)
    if not (differences <= TOLERANCE).all():
        nudged = [trial * _NUDGE for trial in trials]
        rounding = _differences(_model_results(model, nudged, rate), expected)
    for name, difference, own in zip(("probabilities", "distances"), differences, rounding, strict=True):
        if not difference <= max(TOLERANCE, min(_ROUNDING_FACTOR * own, _MOST_BY_ROUNDING)):
            raise SceneviewsError(
                f"the exported model's {name} differ from the model's by {difference:.2g}, so it was not kept"
            )
    return float(differences[0]), float(rounding[0])


def _file_results(content: bytes, trials: list[np.ndarray]) -> _Results:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), _ONLY_FATAL_ERRORS
    try:
        session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        results = [session.run(None, {session.get_inputs()[0].name: trial}) for trial in trials]
    except Exception as error:  # onnxruntime's errors have no narrower base.
        raise SceneviewsError(f"onnxruntime cannot run the exported model, so it was not kept: {error}") from None
    probabilities, distances, _ = (np.concatenate(arrays) for arrays in zip(*results, strict=True))
    return _Results(probabilities, distances)


def _model_results(model: Predictor, trials: list[np.ndarray], rate: int | None) -> _Results:
    found = model.predict(trials, rate)
    probabilities = np.array([list(one.probabilities.values()) for one in found])
    return _Results(probabilities, np.array([one.distance for one in found]))


def _differences(found: _Results, expected: _Results) -> np.ndarray:
    """The largest in any probability, and the largest in any distance, which is relative for those above one."""
    silent = np.isnan(found.distances) & np.isnan(expected.distances)
    distances = np.abs(found.distances - expected.distances) / np.maximum(expected.distances, 1)
    return np.array([np.abs(found.probabilities - expected.probabilities).max(), distances[~silent].max()])
