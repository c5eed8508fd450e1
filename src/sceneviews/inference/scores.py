"""What a model says of clips: `Scores` holds many in arrays, and a `Prediction` is one as users read it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

UNKNOWN = "unknown"
"""The label of a clip that is far from every class."""
SILENCE = "silence"
"""The label of a silent clip, unless the model learnt a class from silence."""


@dataclass(frozen=True)
class Prediction:
    """The verdict on a recording, a stretch of one, a location, or a row of ready embeddings."""

    filename: str
    label: str
    probability: float
    """Of the label. It is NaN if the label is `unknown` or `silence`, which are no classes."""
    probabilities: dict[str, float]
    """By class. They are all zero for silence."""
    distance: float
    """How far the clip is from the nearest class. It is NaN for silence."""
    start: float | None = None
    end: float | None = None
    embedding: np.ndarray | None = None
    row: int | None = None
    """Which row of a .npy file it is, counted from 0."""
    clips: int = 1
    """How many clips or windows were pooled or merged into it."""

    @property
    def rejected(self) -> bool:
        """Whether it got no class."""
        return math.isnan(self.probability)


@dataclass(frozen=True)
class Scores:
    """A row for each clip."""

    classes: list[str]
    probabilities: np.ndarray
    """(clips, classes), with zeros where a clip is `silent`."""
    distances: np.ndarray
    silent: np.ndarray
    """Which clips get no class because they are silent."""
    unknown: np.ndarray
    """Which of the others get no class because they are far from all."""
    embeddings: np.ndarray
    """(clips, dim), where dim is 0 unless they were asked for."""

    def __len__(self) -> int:
        return len(self.probabilities)

    @classmethod
    def joined(cls, classes: list[str], parts: Sequence[Self]) -> Self:
        if not parts:
            return cls(classes, **{name: np.empty(0) for name in _ARRAYS})
        return cls(classes, **{name: np.concatenate([getattr(part, name) for part in parts]) for name in _ARRAYS})

    def take(self, rows: slice | list[int]) -> Self:
        return replace(self, **{name: getattr(self, name)[rows] for name in _ARRAYS})

    def labels(self) -> list[str]:
        return [self.label(row) for row in range(len(self))]

    def label(self, row: int) -> str:
        if self.silent[row]:
            return SILENCE
        if self.unknown[row]:
            return UNKNOWN
        return self.classes[self.probabilities[row].argmax()]

    def prediction(self, row: int, filename: str, details: dict[str, Any]) -> Prediction:
        """`details` are the fields that say where the clip lies, such as `start` and `end`."""
        rejected = self.silent[row] or self.unknown[row]
        return Prediction(
            filename,
            self.label(row),
            probability=math.nan if rejected else float(self.probabilities[row].max()),
            probabilities=dict(zip(self.classes, self.probabilities[row].tolist(), strict=True)),
            distance=float(self.distances[row]),
            embedding=self.embeddings[row] if self.embeddings.shape[1] else None,
            **details,
        )

    def averaged(self, firsts: np.ndarray, stops: np.ndarray) -> Self:
        """One verdict for each range of rows, from a first row up to but not including a stop.

        Silent rows have no say, unless the range holds no others. The verdict is unknown if most of the rest are.
        Otherwise it is the mean of the rows that are not unknown.
        """

        def total(values: np.ndarray, counted: np.ndarray) -> np.ndarray:
            running = np.zeros((len(values) + 1, values.shape[1]))
            np.cumsum(np.where(counted[:, None], values, 0), 0, dtype=np.float64, out=running[1:])
            return running[stops] - running[firsts]

        ones, familiar = np.ones((len(self), 1)), ~self.silent & ~self.unknown
        familiar_count, unknown_count = total(ones, familiar), total(ones, self.unknown)
        unknown = unknown_count > familiar_count  # (ranges, 1)
        count = np.where(unknown, unknown_count, familiar_count)

        def mean(values: np.ndarray) -> np.ndarray:
            return np.where(unknown, total(values, self.unknown), total(values, familiar)) / np.maximum(count, 1)

        silent = count[:, 0] == 0
        return replace(
            self,
            probabilities=mean(self.probabilities),
            distances=np.where(silent, np.nan, mean(self.distances[:, None])[:, 0]),
            silent=silent,
            unknown=unknown[:, 0],
            embeddings=mean(self.embeddings).astype(np.float32),
        )

    def verdict(self, name: str) -> Prediction:
        """One prediction from all rows, by the rule of `averaged`."""
        return self.averaged(np.array([0]), np.array([len(self)])).prediction(0, name, {"clips": len(self)})


_ARRAYS = ("probabilities", "distances", "silent", "unknown", "embeddings")
