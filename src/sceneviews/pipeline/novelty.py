"""How far a clip lies from every class, and what follows from that."""

import copy
from typing import Literal, Self

import numpy as np
import torch
from torch.nn import functional

from sceneviews.core.component import Component
from sceneviews.core.errors import SceneviewsError
from sceneviews.core.linalg import class_means, squared_distances, total_variance
from sceneviews.pipeline.projection import Projected

_SHARES = np.arange(1, 1001) / 1000
DEFAULT_SHARE = 0.95
"""The share of familiar clips that count as near to a class, unless the user gives another."""
_FEWEST_FOR_DAMPING = 10


class Novelty(Component):
    """The distance to the nearest class mean.

    `euclidean` is paper 1's out-of-set distance in the model's common space, in units of the training rows' spread.
    `cosine` is one minus the cosine, among the original features, for systems without a model.
    """

    metric: Literal["euclidean", "cosine"]

    def fit(self, train: Projected) -> Self:
        rows = self._rows(train)
        self.centres_, self.radius_ = class_means(rows, train.labels), total_variance(rows) ** 0.5
        self.thresholds_ = torch.empty(2, 0, dtype=torch.float64)
        self.damping_: tuple[float, float] | None = None
        return self

    def calibrated(self, familiar: np.ndarray) -> Self:
        """A copy that keeps the quantiles of the validation clips' distances."""
        result = copy.copy(self)
        # A new clip falls under the k-th of n sorted distances with the chance k / (n + 1).
        ranks = np.ceil(_SHARES * (len(familiar) + 1) - 1e-9).astype(int).clip(max=len(familiar))
        result.thresholds_ = torch.from_numpy(np.stack([_SHARES, np.sort(familiar)[ranks - 1]]))
        edge, middle = result.threshold(DEFAULT_SHARE), result.threshold(0.5)
        if len(familiar) >= _FEWEST_FOR_DAMPING and edge > middle:
            result.damping_ = edge, edge - middle
        return result

    def distances(self, clips: Projected) -> torch.Tensor:
        rows, centres = self._rows(clips).double(), self.centres_.double()
        if self.metric == "cosine":
            return 1 - (rows @ functional.normalize(centres).T).amax(1)
        return squared_distances(rows, centres).amin(1).sqrt() / self.radius_

    def threshold(self, share: float) -> float:
        """The distance that this share of the familiar clips stays under."""
        shares, distances = self.thresholds_.tolist()
        if not shares:
            raise SceneviewsError(
                "this model has no threshold for unknown clips, because it was made without validation clips; "
                "train it with more clips or locations"
            )
        if len(shares) == 1 and share != shares[0]:
            raise SceneviewsError(f"this model knows only the threshold for {shares[0]:.0%}; train again for others")
        return float(np.interp(share, shares, distances))

    def familiarity(self, distances: torch.Tensor) -> torch.Tensor:
        """One where validation clips lie, and falling towards zero beyond them."""
        if self.damping_ is None:
            return torch.ones_like(distances)
        edge, width = self.damping_
        return 1 / (1 + ((distances - edge) / width).clamp_min(0).square())

    def _rows(self, clips: Projected) -> torch.Tensor:
        return functional.normalize(clips.original) if self.metric == "cosine" else clips.embedding
