"""Scaling of the embeddings, and adapting it to a site."""

import copy
from dataclasses import replace
from typing import Literal, Self

import torch

from sceneviews.core.component import Component
from sceneviews.core.linalg import column_moments
from sceneviews.core.records import LAYERS, MIXTURE, EmbeddingSet, space_of

_CONSTANT = 1e-6
_SLICE_ROWS = 256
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
        """Streams that are not named, such as NAP's stems, are scaled like the named one whose space they share."""
        self.rooted_, self.moments_, self.ranges_ = {}, {}, {}
        for name in streams:
            self.rooted_[name] = (train.streams[space_of(name)].amin(0) >= 0) & self.root
            rows = train.streams[name]
            self.moments_[name] = column_moments(self._compress(name, rows))
            lowest, highest = rows.amin(0), rows.amax(0)
            # A feature that hardly varies in the clips as they are can vary widely under another recorder.
            for other in train.streams:
                if name == LAYERS == space_of(other):
                    heard = train.streams[other]
                    lowest, highest = lowest.minimum(heard.amin(0)), highest.maximum(heard.amax(0))
            self.ranges_[name] = self._compress(name, highest) - self._compress(name, lowest)
            if train.resolution:
                self.ranges_[name] *= column_moments(rows)[1].sqrt() > train.resolution
        self.site_: dict[str, torch.Tensor] = {}
        self.trust_ = 0.0
        return self

    def adapted(self, site: EmbeddingSet, trust: float = 1.0) -> Self:
        """A copy that moves this site's clips towards the training clips' mean and variance. It reads no labels.

        `trust` is how far to go. All the way is right only if the site has the training clips' mix of classes.
        """
        adapted = copy.copy(self)
        adapted.site_, adapted.trust_ = {}, trust
        for name, (mean, variance) in self.moments_.items():
            own_mean, own_variance = column_moments(self._compress(name, site.streams[name]))
            enough = len(site) / (len(site) + _PRIOR_CLIPS)
            # James and Stein's factor: the share of the shift that sampling alone would not give.
            shift = ((own_mean - mean).square() / variance).nan_to_num(0, 0).mean()
            real = (1 - 1 / (len(site) * shift)).clamp_min(0)
            moments = [mean.lerp(own_mean, trust * real), variance.lerp(own_variance, trust * enough)]
            adapted.site_[name] = torch.stack(moments)
        return adapted

    def transform(self, data: EmbeddingSet) -> EmbeddingSet:
        return replace(data, streams={name: self._scale_in_slices(name, rows) for name, rows in data.streams.items()})

    def _scale_in_slices(self, name: str, rows: torch.Tensor) -> torch.Tensor:
        """Scaling makes several copies of its rows, which is slow and large unless they fit the processor's cache."""
        if torch.compiler.is_compiling() or len(rows) <= _SLICE_ROWS:
            return self._scale(name, rows)
        scaled = torch.empty_like(rows)
        for source, target in zip(rows.split(_SLICE_ROWS), scaled.split(_SLICE_ROWS), strict=True):
            target.copy_(self._scale(name, source))
        return scaled

    def _compress(self, name: str, rows: torch.Tensor) -> torch.Tensor:
        rooted = self.rooted_[name]
        if not torch.compiler.is_compiling() and not rooted.any():
            return rows
        return torch.where(rooted, rows.abs().sqrt_().mul_(rows.sign()), rows)

    def _scale(self, name: str, rows: torch.Tensor) -> torch.Tensor:
        name = name if name in self.moments_ else space_of(name)
        rows, trained = self._compress(name, rows), self.moments_[name]
        if self.unit == "none" and not self.site_:
            return rows
        mean, variance = self.site_.get(name, trained)
        deviation = trained[1].sqrt()
        unit = {"range": self.ranges_[name], "deviation": deviation, "none": 1}[self.unit]
        varies = (deviation > _CONSTANT * trained[0].abs()) & (self.ranges_[name] > 0)
        scaled = (rows - mean).mul_(torch.where(varies, variance.rsqrt() * deviation / unit, 0))
        return scaled.add_(trained[0]) if self.unit == "none" else scaled
