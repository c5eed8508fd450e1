"""Labelling new recordings with a saved model."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sceneviews.audio import finding, reading
from sceneviews.audio.waveforms import as_waveforms, check_rate, pieces
from sceneviews.core.errors import AudioError, SceneviewsError, refuse
from sceneviews.core.hardware import resolve_device
from sceneviews.core.linalg import as_tensor
from sceneviews.core.records import MIXTURE, EmbeddingSet
from sceneviews.extraction.extractor import Extractor, Job
from sceneviews.inference.saved_model import SavedModel, read_model

UNKNOWN = "unknown"
MIN_SITE_CLIPS = 20
_CHUNK = 512
_MAX_CHANNELS = 32
OnError = Callable[[str], None]
Tag = tuple[str, float | None, float | None]


@dataclass(frozen=True)
class Prediction:
    filename: str
    label: str
    probability: float
    """Of the most probable class, also when the label is `unknown`."""
    probabilities: dict[str, float]
    distance: float
    start: float | None = None
    end: float | None = None
    embedding: np.ndarray | None = None


class Predictor:
    """Inputs are files, folders or arrays, alone or in a list. Arrays need a `sample_rate`.

    An array is (samples,), (clips, samples), or (samples, channels) as soundfile reads it. A model that was trained on
    ready embeddings takes those instead, as (rows, dim).
    """

    def __init__(self, saved: SavedModel) -> None:
        self.saved, self.classes = saved, saved.classes

    @property
    def adapted(self) -> bool:
        return self.saved.pipeline.is_adapted

    def predict(
        self,
        inputs: Any,
        sample_rate: int | None = None,
        *,
        segment: float | None = None,
        unknown: bool = False,
        embeddings: bool = False,
        on_error: OnError | None = None,
    ) -> list[Prediction]:
        """One prediction for each recording or, with `segment`, for each stretch of that many seconds.

        `unknown` gives that label to clips far from every class. Recordings that cannot be used raise one error that
        names them all, unless `on_error` is given, which is then called with each message.
        """
        pipeline = self.saved.pipeline
        if unknown and pipeline.threshold_ is None:
            raise SceneviewsError(
                "this model had too few clips for validation, so it has no threshold for unknown clips"
            )
        if unknown and UNKNOWN in self.classes:
            raise SceneviewsError(f"this model has a class named {UNKNOWN}; read the distances instead")
        predictions = []
        for tags, data in self._embed(inputs, sample_rate, segment, on_error):
            projected = pipeline.project(data)
            rows = zip(
                pipeline.probabilities(projected), pipeline.distances(projected), projected.embedding, strict=True
            )
            for (name, start, end), (chances, distance, vector) in zip(tags, rows, strict=True):
                label = UNKNOWN if unknown and distance > pipeline.threshold_ else self.classes[chances.argmax()]
                by_class = dict(zip(self.classes, chances.tolist(), strict=True))
                embedding = vector.numpy() if embeddings else None
                predictions.append(
                    Prediction(name, label, float(chances.max()), by_class, float(distance), start, end, embedding)
                )
        return predictions

    def adapt(self, inputs: Any, sample_rate: int | None = None, *, segment: float | None = None) -> "Predictor":
        """A copy that standardises to the site of these unlabelled clips, which should cover its scenes evenly."""
        chunks = [data for _, data in self._embed(inputs, sample_rate, segment, None)]
        if (count := sum(map(len, chunks))) < MIN_SITE_CLIPS:
            raise SceneviewsError(f"adapting needs at least {MIN_SITE_CLIPS} clips of the site, not {count}")
        site = EmbeddingSet({name: torch.cat([data.streams[name] for data in chunks]) for name in chunks[0].streams})
        return Predictor(replace(self.saved, pipeline=self.saved.pipeline.adapted(site)))

    def save(self, folder: str | Path) -> None:
        """Write the model, with its adaptation, to a new folder."""
        if (folder := Path(folder)).exists() and any(folder.iterdir()):
            raise SceneviewsError(f"{folder} is not empty; give a new folder")
        self.saved.save(folder)

    def _embed(
        self, inputs: Any, rate: int | None, segment: float | None, on_error: OnError | None
    ) -> Iterator[tuple[list[Tag], EmbeddingSet]]:
        extractor, streams = self.saved.extractor, self.saved.pipeline.scheme_.streams
        if segment is not None and (extractor is None or not 0.1 <= segment <= 3600):
            raise SceneviewsError("a segment must be 0.1 to 3,600 seconds of audio")
        if extractor is None:
            data = self._vectors(inputs)
            yield [(str(number), None, None) for number in range(len(data))], data
            return
        errors: list[str] = []

        def embedded() -> Iterator[tuple[Tag, list[torch.Tensor]]]:
            for job, result in extractor.run(_jobs(extractor, streams, _sources(inputs, rate), rate, segment)):
                if isinstance(result, AudioError):
                    (on_error or errors.append)(f"{job.tag[0]}: {result}")
                else:
                    yield (
                        job.tag,
                        [torch.cat([result[name, stream] for name in extractor.embedders]) for stream in streams],
                    )

        results = embedded()
        while chunk := list(islice(results, _CHUNK)):
            tags, vectors = zip(*chunk, strict=True)
            yield (
                list(tags),
                EmbeddingSet(dict(zip(streams, map(torch.stack, zip(*vectors, strict=True)), strict=True))),
            )
        refuse(errors)

    def _vectors(self, inputs: Any) -> EmbeddingSet:
        pipeline = self.saved.pipeline
        width = len(pipeline.scaling_.rooted_)
        wanted = (
            f"this model was trained on ready embeddings, so it takes (rows, {width}) arrays or .npy files, not audio"
        )
        try:
            items = inputs if isinstance(inputs, list | tuple) else [inputs]
            arrays = [np.load(item, allow_pickle=False) if isinstance(item, str | Path) else item for item in items]
            rows = torch.cat([torch.atleast_2d(as_tensor(array, "the embeddings").float()) for array in arrays])
        except (ValueError, EOFError, RuntimeError, IsADirectoryError) as error:
            raise SceneviewsError(f"{wanted} ({str(error).split('.')[0]})") from None
        if rows.shape[1:] != (width,) or pipeline.scheme_.streams != (MIXTURE,):
            raise SceneviewsError(wanted)
        return EmbeddingSet({MIXTURE: rows.cpu()})


def _sources(inputs: Any, rate: int | None) -> list[tuple[str, Any]]:
    sources: list[tuple[str, Any]] = []
    for item in [inputs] if isinstance(inputs, str | Path | np.ndarray | torch.Tensor) else inputs:
        if isinstance(item, str | Path):
            sources += [(str(path), path) for path in finding.expand([item])]
            continue
        if rate is None or np.ndim(item) not in (1, 2):
            raise SceneviewsError("an array must be (samples,) or (clips, samples), and needs a sample_rate")
        interleaved = np.ndim(item) == 2 and np.shape(item)[1] <= _MAX_CHANNELS
        for clip in item if np.ndim(item) == 2 and not interleaved else [item]:
            sources.append((str(len(sources)), clip))
    return sources


def _jobs(
    extractor: Extractor,
    streams: Sequence[str],
    sources: Iterable[tuple[str, Any]],
    rate: int | None,
    segment: float | None,
) -> Iterator[Job]:
    needs, channel = extractor.needs(streams), extractor.channel
    for name, source in sources:
        try:
            if not isinstance(source, Path):
                samples = as_waveforms(source).cpu()
                source = (
                    reading.mono(samples.numpy().T, channel) if samples.ndim == 2 else samples,
                    check_rate(rate or 0),
                )
            if segment is None:
                yield Job(source, needs, (name, None, None))
                continue
            on_disk = isinstance(source, Path)
            own_rate, blocks = (
                (reading.probe(source, channel), reading.read_blocks(source, channel))
                if on_disk
                else (source[1], [source[0]])
            )
            start = 0
            for piece in pieces(blocks, round(segment * own_rate)):
                yield Job((piece, own_rate), needs, (name, start / own_rate, (start := start + len(piece)) / own_rate))
        except AudioError as error:
            yield Job(error, needs, (name, None, None))


def load(path: str | Path, weights: str | Path | Sequence[str | Path] = (), device: str = "auto") -> Predictor:
    """Open a run's saved model. `weights` says where the embedders' weights are now, in their order, if they moved."""
    resolve_device(device)
    saved = read_model(Path(path).expanduser(), device)
    embedders = saved.extractor.embedders if saved.extractor else {}
    moved = [weights] if isinstance(weights, str | Path) else list(weights)
    for name, embedder in embedders.items():
        if embedder.source and moved:
            embedder.set_params(**{embedder.source: moved.pop(0)})
        remedy = "give the weights that it was trained with, as --weights or weights="
        try:
            found = embedder.fingerprint
        except SceneviewsError as error:
            raise SceneviewsError(f"{str(error).split('. ')[0]}; {remedy}") from None
        if found != saved.weights.get(name):
            raise SceneviewsError(f"these {name} weights are not the model's; {remedy}")
    if moved:
        raise SceneviewsError(f"this model has no embedder that needs {moved[0]}")
    return Predictor(saved)
