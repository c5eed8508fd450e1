"""From embeddings to class probabilities, as plain tensor code."""

from typing import Self

import numpy as np
import torch
from pydantic import InstanceOf, PositiveFloat

from sceneviews.core.component import Component
from sceneviews.core.records import LAYERS, EmbeddingSet
from sceneviews.pipeline.class_mix import UsualMix
from sceneviews.pipeline.fusion import Fusion
from sceneviews.pipeline.names import NameEvidence
from sceneviews.pipeline.novelty import Novelty
from sceneviews.pipeline.projection import Projected, Projection

_FLOOR = 1e-3
"""Keeps a class that got no vote from being impossible."""


class Pipeline(Component):
    """A whole system, made of fitted parts.

    `sharpness` calibrates the probabilities.
    """

    projection: InstanceOf[Projection]
    fusion: InstanceOf[Fusion]
    novelty: InstanceOf[Novelty]
    usual: InstanceOf[UsualMix]
    names: InstanceOf[NameEvidence] | None = None
    sharpness: PositiveFloat = 1.0

    @property
    def widths(self) -> dict[str, int]:
        """The streams that predicting reads."""
        return {name: len(self.projection.scaling.ranges_[name]) for name in self.projection.scheme.streams}

    @property
    def is_adapted(self) -> bool:
        return self.adaptation > 0

    @property
    def adaptation(self) -> float:
        """How far the site's mean and variance were matched, from 0 to 1."""
        return self.projection.scaling.trust_

    def forward(self, streams: dict[str, torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
        """The probabilities (clips, classes), and each clip's distance from the nearest class (clips,)."""
        data = EmbeddingSet(streams)
        return self.decide(self.project(data), data)

    def project(self, data: EmbeddingSet) -> Projected:
        return self.projection.project(data)

    def decide(self, projected: Projected, data: EmbeddingSet) -> tuple[torch.Tensor, torch.Tensor]:
        """Like `forward`, for clips that are already projected. Those far from every class get no confident one."""
        probabilities = self.fusion.probabilities(projected.views, projected.original)
        if self.names is not None:
            probabilities = self.names.apply(probabilities, data.streams[LAYERS])
        distances = self.novelty.distances(projected)
        return sharpen(probabilities, self.sharpness * self.novelty.familiarity(distances)[:, None]), distances

    def score(
        self, data: EmbeddingSet, adapt: str | None = None, usual_mix: bool = False, fusion: Fusion | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Like `forward`. With `adapt`, the name of a group, each of its sites is first adapted to, without labels.

        Another fitted `fusion` may then decide in place of this system's own.
        """
        if adapt is None:
            system = self if fusion is None else self.clone(fusion=fusion)
            probabilities, distances = system.forward(data.only(self.projection.scheme.streams).streams)
            return probabilities.numpy(), distances.numpy()
        sites = data.sites(adapt)
        parts = [self.adapted(site, usual_mix).score(site, fusion=fusion) for site in map(data.take, sites)]
        order = np.concatenate(sites).argsort()
        return np.concatenate([part[0] for part in parts])[order], np.concatenate([part[1] for part in parts])[order]

    def threshold(self, share: float) -> float:
        """The distance that lets this share of the familiar clips through."""
        return self.novelty.threshold(share)

    def adapted(self, site: EmbeddingSet, usual_mix: bool = False) -> Self:
        """A copy for the site of these unlabelled clips.

        A site's clips differ from the training clips through its recorder, but also through its mix of classes, and
        removing the second would erase the classes themselves. So the site's mean and variance are matched only as far
        as the evidence says that the mix is the usual one, unless the caller vouches for that with `usual_mix`.
        """
        if usual_mix:
            return self._matched(site, 1.0)
        streams = site.only(self.projection.scheme.streams).streams
        probabilities, before = self._matched(site, 0.0).forward(streams)
        trust = self.usual.trust_as_recorded(probabilities)
        if trust < 1:
            probabilities, after = self._matched(site, 1.0).forward(streams)
            trust = max(trust, self.usual.trust_after_matching(probabilities, float(after.median() / before.median())))
        return self._matched(site, trust)

    def _matched(self, site: EmbeddingSet, trust: float) -> Self:
        return self.clone(projection=self.projection.adapted(site, trust))

    def every_fusion(self) -> dict[str, Fusion]:
        """Each view alone and every way of fusing them, by name. There are none without views or a model."""
        scheme, projects = self.projection.scheme, self.projection.model.projects
        views = scheme.names_
        options = [Fusion("view", name) for name in views] if projects or len(views) > 1 else []
        if len(views) > 1:
            options.append(Fusion("early"))
            if projects or scheme.same_space:
                options.append(Fusion("mean"))
            options.append(Fusion("late"))
        return {fusion.name_among(views): fusion for fusion in options}


def sharpen(probabilities: torch.Tensor, sharpness: float | torch.Tensor) -> torch.Tensor:
    """Temperature scaling. It never changes the order of the classes."""
    return ((probabilities + _FLOOR / probabilities.shape[1]).log() * sharpness).softmax(1)
