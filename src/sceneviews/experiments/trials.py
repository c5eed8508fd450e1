"""A candidate's results on validation clips, and how two candidates compare."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch

from sceneviews.pipeline.chain import sharpen

_SHARPNESSES = np.geomspace(0.1, 8, 39)
_MOST_PROBABILITIES = 2**20


@dataclass(frozen=True)
class Calibration:
    loss: float
    sharpness: float


@dataclass
class Trial:
    """The lists have an entry for each round of validation. Read the results only once all rounds are in."""

    probabilities: list[np.ndarray] = field(default_factory=list)
    labels: list[np.ndarray] = field(default_factory=list)
    distances: list[np.ndarray] = field(default_factory=list)
    units: list[np.ndarray] = field(default_factory=list)
    """Equal for clips whose errors go together, as those of one location do."""
    learnt: dict[str, Any] = field(default_factory=dict)
    history: list[dict[str, float]] = field(default_factory=list)

    @cached_property
    def correct(self) -> np.ndarray:
        found: np.ndarray = np.concatenate(self.probabilities).argmax(1) == np.concatenate(self.labels)
        return found

    @property
    def accuracy(self) -> float:
        return float(self.correct.mean())

    @cached_property
    def calibration(self) -> Calibration:
        """The least log loss and the sharpness that gives it. A little doubt is kept, in case no clip was wrong."""
        probabilities, labels = np.concatenate(self.probabilities), np.concatenate(self.labels)
        step = 1 + probabilities.size // _MOST_PROBABILITIES
        probabilities, labels = probabilities[::step], labels[::step]
        doubt = 1 / (len(labels) + 2)
        losses = []
        for sharpness in _SHARPNESSES:
            logs = sharpen(torch.from_numpy(probabilities), sharpness).log().numpy()
            losses.append(-(1 - doubt) * logs[np.arange(len(labels)), labels].mean() - doubt * logs.mean())
        return Calibration(float(min(losses)), float(_SHARPNESSES[np.argmin(losses)]))

    def lead_over(self, other: "Trial") -> float:
        """How much more accurate this is on the same clips, in standard errors of the paired difference."""
        units = np.unique(np.concatenate(self.units), return_inverse=True)[1]
        gains = np.bincount(units, self.correct.astype(float) - other.correct)
        return float(gains.sum() / np.linalg.norm(gains)) if gains.any() else 0.0
