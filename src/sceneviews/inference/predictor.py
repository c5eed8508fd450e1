"""Labelling new recordings with a saved model."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch

from sceneviews.core.errors import AudioError, SceneviewsError, refuse
from sceneviews.core.hardware import resolve_device
from sceneviews.core.records import MIXTURE, Clip, EmbeddingSet
from sceneviews.core.targets import Trusted
from sceneviews.extraction.batching import Job
from sceneviews.extraction.extractor import Extractor, Vectors, is_silent
from sceneviews.inference import rejection, sources
from sceneviews.inference.saved_model import SavedModel, read_model
from sceneviews.inference.scores import Prediction, Scores
from sceneviews.inference.sources import Place, Sound
from sceneviews.inference.timeline import Timeline, Windows

MIN_SITE_CLIPS = 20
_CHUNK = 512
OnError = Callable[[str], None]
Pool = Literal["recording", "location"]


@dataclass(frozen=True)
class _Chunk:
    """Some clips, embedded."""

    places: list[Place]
    streams: dict[str, torch.Tensor]
    silent: torch.Tensor


class Predictor:
    """A saved model, ready to use. `sceneviews.load` gives one.

    Inputs are files, folders or arrays, alone or in a list. An array needs a `sample_rate`, and is (samples,),
    (clips, samples), or (samples, channels) as soundfile reads it. A model that was trained on ready embeddings takes
    those instead, as (rows, dim) arrays or .npy files.

    Recordings that cannot be used raise one error that names them all. If `on_error` is given, it is called with each
    message instead, and the others are labelled.

    >>> model = sceneviews.load("run")
    >>> [found.label for found in model.predict("new_recordings", unknown=True)]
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
        hop: float | None = None,
        pool: Pool | None = None,
        unknown: bool | float = False,
        embeddings: bool = False,
        on_error: OnError | None = None,
    ) -> list[Prediction]:
        """One prediction for each recording or, with `segment`, for each window of that many seconds.

        Windows start every `hop` seconds, by default without overlap. `pool` gives one verdict for each "recording",
        or for each "location", which is the folder that a file is in. `unknown` gives that label to clips far from
        every class: it is the share of familiar clips to let through, or True for 95%.
        """
        if pool not in (None, "recording", "location"):
            raise SceneviewsError(f"pool must be 'recording' or 'location', not {pool!r}")
        threshold = rejection.threshold(self.saved, unknown)
        chunks = self._embed_inputs(inputs, sample_rate, _windows(segment, hop), on_error)
        places, scores = self._score(chunks, threshold, embeddings)
        if pool is None:
            return [_prediction(scores, row, place) for row, place in enumerate(places)]
        return [scores.take(rows).verdict(name) for name, rows in _pools(places, pool)]

    def timelines(
        self,
        inputs: Any,
        sample_rate: int | None = None,
        *,
        segment: float,
        hop: float | None = None,
        unknown: bool | float = False,
        embeddings: bool = False,
        on_error: OnError | None = None,
    ) -> list[Timeline]:
        """A `Timeline` for each recording, which can be smoothed, merged, saved and drawn. See `predict`."""
        windows = Windows(segment, segment if hop is None else hop)
        threshold = rejection.threshold(self.saved, unknown)
        places, scores = self._score(self._embed_inputs(inputs, sample_rate, windows, on_error), threshold, embeddings)
        timelines, first = [], 0
        for (_, name, rate), members in groupby(places, lambda place: (place.source, place.name, place.sample_rate)):
            starts, ends = np.array([(place.start, place.end) for place in members]).T
            own = scores.take(slice(first, first + len(starts)))
            timelines.append(Timeline(name, rate, windows, starts, ends, own, np.ones(len(own), int)))
            first += len(starts)
        return timelines

    def timeline(
        self,
        recording: Any,
        sample_rate: int | None = None,
        *,
        segment: float,
        hop: float | None = None,
        unknown: bool | float = False,
        embeddings: bool = False,
    ) -> Timeline:
        """The same, for one file or array."""
        count = len(sources.recordings(recording, sample_rate))
        if count != 1:
            raise SceneviewsError(f"a timeline is of one recording, not {count}; call timelines for several")
        found = self.timelines(recording, sample_rate, segment=segment, hop=hop, unknown=unknown, embeddings=embeddings)
        return found[0]

    def predict_clips(
        self, clips: Sequence[Clip], *, unknown: bool | float = False, on_error: OnError | None = None
    ) -> list[Prediction | None]:
        """A prediction for each clip of a data set, or None where `on_error` was called. Each file is read once."""
        threshold = rejection.threshold(self.saved, unknown)
        sounds = sources.clip_sounds(clips, self._extractor().channel)
        places, scores = self._score(self._embed_sounds(sounds, on_error), threshold, embeddings=False)
        found = {place.source: _prediction(scores, row, place) for row, place in enumerate(places)}
        return [found.get(number) for number in range(len(clips))]

    def adapt(
        self, inputs: Any, sample_rate: int | None = None, *, segment: float | None = None, usual_mix: bool = False
    ) -> "Predictor":
        """A copy that is adapted to the site of these unlabelled clips. Silent ones are left out.

        `usual_mix` says that the clips hold the classes in about the training clips' shares, so that adapting need not
        hold back.
        """
        chunks = list(self._embed_inputs(inputs, sample_rate, _windows(segment, None), None))
        count = sum(int((~chunk.silent).sum()) for chunk in chunks)
        if count < MIN_SITE_CLIPS:
            raise SceneviewsError(
                f"adapting needs at least {MIN_SITE_CLIPS} clips of the site that are not silent, not {count}; "
                "give more, or cut long recordings into clips with --segment"
            )
        names = chunks[0].streams
        site = {name: torch.cat([chunk.streams[name][~chunk.silent] for chunk in chunks]) for name in names}
        return Predictor(replace(self.saved, pipeline=self.saved.pipeline.adapted(EmbeddingSet(site), usual_mix)))

    def save(self, folder: str | Path) -> None:
        """Write the model, with its adaptation, to a new folder."""
        folder = Path(folder).expanduser()
        if folder.exists() and any(folder.iterdir()):
            raise SceneviewsError(f"{folder} is not empty; give a new folder")
        self.saved.save(folder)

    def _extractor(self) -> Extractor:
        if self.saved.extractor is None:
            raise SceneviewsError("this model was trained on ready embeddings, so it cannot label stretches of audio")
        return self.saved.extractor

    def _embed_inputs(
        self, inputs: Any, rate: int | None, windows: Windows | None, on_error: OnError | None
    ) -> Iterator[_Chunk]:
        if self.saved.extractor is not None or windows is not None:
            channel = self._extractor().channel
            sounds = sources.sounds(sources.recordings(inputs, rate), rate, channel, windows)
            yield from self._embed_sounds(sounds, on_error)
            return
        widths = self.saved.pipeline.widths
        if list(widths) != [MIXTURE]:
            raise SceneviewsError(f"this model needs the embeddings of {' and '.join(widths)}, so it takes no arrays")
        places, rows = sources.vectors(inputs, widths[MIXTURE])
        for first in range(0, len(rows), _CHUNK):
            part = rows[first : first + _CHUNK]
            yield _Chunk(places[first : first + _CHUNK], {MIXTURE: part}, torch.zeros(len(part), dtype=torch.bool))

    def _embed_sounds(self, sounds: Iterable[tuple[Place, Sound]], on_error: OnError | None) -> Iterator[_Chunk]:
        extractor, widths = self._extractor(), self.saved.pipeline.widths
        needs, errors = extractor.needs(widths), list[str]()

        def usable() -> Iterator[tuple[Place, Vectors]]:
            for job, result in extractor.run(Job(sound, needs, place) for place, sound in sounds):
                if isinstance(result, AudioError):
                    (on_error or errors.append)(f"{job.tag.name}: {result}")
                else:
                    yield job.tag, result

        def stream(results: list[Vectors], name: str) -> torch.Tensor:
            blocks = [torch.stack([result[embedder, name] for result in results]) for embedder in extractor.embedders]
            rows = torch.cat(blocks, 1)
            if rows.shape[1] != widths[name]:
                raise SceneviewsError(
                    f"the model is damaged: it reads {widths[name]} features, and its embedder gives {rows.shape[1]}"
                )
            return rows

        embedded = usable()
        while pairs := list(islice(embedded, _CHUNK)):
            places, results = [place for place, _ in pairs], [result for _, result in pairs]
            silent = torch.tensor([is_silent(result) for result in results])
            yield _Chunk(places, {name: stream(results, name) for name in widths}, silent)
        refuse(errors)

    def _score(self, chunks: Iterable[_Chunk], threshold: float, embeddings: bool) -> tuple[list[Place], Scores]:
        """Only a few numbers are kept of each clip, so memory hardly grows with the length of the audio."""
        pipeline, places, parts = self.saved.pipeline, list[Place](), []
        for chunk in chunks:
            probabilities, distances, classless = rejection.classify(self.saved, chunk.streams, chunk.silent)
            unknown = distances > threshold
            vectors = torch.empty(len(distances), 0)
            if embeddings:
                vectors = pipeline.project(EmbeddingSet(chunk.streams)).embedding
            arrays = (tensor.numpy() for tensor in (probabilities, distances, classless, unknown, vectors))
            parts.append(Scores(self.classes, *arrays))
            places += chunk.places
        return places, Scores.joined(self.classes, parts)


def _windows(segment: float | None, hop: float | None) -> Windows | None:
    if segment is None and hop is not None:
        raise SceneviewsError("a hop needs a segment: the length of the windows in seconds")
    return None if segment is None else Windows(segment, segment if hop is None else hop)


def _prediction(scores: Scores, row: int, place: Place) -> Prediction:
    return scores.prediction(row, place.name, {"start": place.start, "end": place.end, "row": place.row})


def _pools(places: list[Place], pool: Pool) -> list[tuple[str, list[int]]]:
    """The name and the rows of each recording, or of each folder however its path was spelt."""
    names: dict[int | str, str] = {}
    rows: dict[int | str, list[int]] = defaultdict(list)
    for row, place in enumerate(places):
        name = place.name if pool == "recording" else os.path.dirname(place.name) or "."
        key = place.source if pool == "recording" else os.path.abspath(name)
        names.setdefault(key, name)
        rows[key].append(row)
    return [(names[key], members) for key, members in rows.items()]


def load(
    path: str | Path, weights: str | Path | Sequence[str | Path] = (), device: str = "auto", *, trust: Trusted = ()
) -> Predictor:
    """Open the saved model in a run's folder, or in a model folder.

    `weights` says where the embedders' weights are now, in their order, if they moved. A model that names a class from
    outside this package is refused, because importing that class runs its module's code. List such modules in
    `trust` to allow it, or give True to allow any.
    """
    resolve_device(device)
    saved = read_model(Path(path).expanduser(), device, trust)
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
