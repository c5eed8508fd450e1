"""Scaling of the embeddings, and adapting it to a site."""

from dataclasses import replace
from typing import Literal, Self

import numpy as np
import torch

from sceneviews.core.component import Component
from sceneviews.core.linalg import column_moments
from sceneviews.core.records import MIXTURE, EmbeddingSet

_CONSTANT = 1e-6
_PRIOR_CLIPS = 10
"""A site's variances are drawn towards the training set's as if by this many clips."""


class Scaling(Component):
    """Centre each feature on the training clips, and divide it by its `range` or its standard `deviation` there.

    The range gives less weight to features with rare peaks, which shift most from one site to another. With `root`,
    first take the square root of the features that are never negative.
    """

    unit: Literal["range", "deviation", "none"] = "range"
    root: bool = True

    def fit(self, train: EmbeddingSet, streams: tuple[str, ...] = (MIXTURE,)) -> Self:
        """Streams that are not named, such as NAP's stems, are scaled like the mixture, to stay in its space."""
        self.rooted_ = (train.mixture.amin(0) >= 0) & self.root
        self.moments_, self.ranges_ = {}, {}
        for name in streams:
            rows = self._compress(train.streams[name])
            self.moments_[name], self.ranges_[name] = column_moments(rows), rows.amax(0) - rows.amin(0)
        self.site_: dict[str, torch.Tensor] = {}
        return self

    def adapted(self, site: EmbeddingSet) -> Self:
        """A copy that gives this site's clips the training clips' mean and variance. It reads no labels."""
        copy = self.clone()
        vars(copy).update(vars(self))
        copy.site_ = {}
        for name, (mean, variance) in self.moments_.items():
            own_mean, own_variance = column_moments(self._compress(site.streams[name]))
            trust = len(site) / (len(site) + _PRIOR_CLIPS)
            # James and Stein's factor: the share of the shift that sampling alone would not give.
            shift = ((own_mean - mean).square() / variance).nan_to_num(0, 0).mean()
            real = (1 - 1 / (len(site) * shift)).clamp_min(0)
            copy.site_[name] = torch.stack([mean.lerp(own_mean, real), variance.lerp(own_variance, trust)])
        return copy

    def transform(self, data: EmbeddingSet, adapt: str | None = None) -> EmbeddingSet:
        """With `adapt`, the name of a group, each of its sites is adapted to by its own clips in `data`."""
        if adapt is None:
            return replace(data, streams={name: self._scale(name, rows) for name, rows in data.streams.items()})
        streams = {name: torch.empty_like(rows) for name, rows in data.streams.items()}
        for site in np.unique(data.groups[adapt]):
            members = np.flatnonzero(data.groups[adapt] == site)
            clips = data.take(members)
            for name, rows in self.adapted(clips).transform(clips).streams.items():
                streams[name][members] = rows
        return replace(data, streams=streams)

    def _compress(self, rows: torch.Tensor) -> torch.Tensor:
        return torch.where(self.rooted_, rows.abs().sqrt_().copysign_(rows), rows) if self.rooted_.any() else rows

    def _scale(self, name: str, rows: torch.Tensor) -> torch.Tensor:
        name = name if name in self.moments_ else MIXTURE
        rows, trained = self._compress(rows), self.moments_[name]
        if self.unit == "none" and not self.site_:
            return rows
        mean, variance = self.site_.get(name, trained)
        deviation = trained[1].sqrt()
        unit = {"range": self.ranges_[name], "deviation": deviation, "none": 1}[self.unit]
        varies = (deviation > _CONSTANT * trained[0].abs()) & (self.ranges_[name] > 0)
        scaled = (rows - mean).mul_(torch.where(varies, variance.rsqrt() * deviation / unit, 0))
        return scaled.add_(trained[0]) if self.unit == "none" else scaled
