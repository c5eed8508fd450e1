"""From embeddings to views in a common space: scaling, the view scheme and the multi-view model."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from pydantic import InstanceOf

from sceneviews.core.component import Component
from sceneviews.core.records import EmbeddingSet
from sceneviews.models.base import MultiViewModel, Training
from sceneviews.pipeline.class_mix import class_shares, trust_in_labels
from sceneviews.pipeline.scaling import Scaling
from sceneviews.views.base import ViewScheme


@dataclass(frozen=True)
class Projected:
    """Clips in the model's common space, beside their scaled original features."""

    views: dict[str, torch.Tensor]
    original: torch.Tensor
    labels: torch.Tensor

    @property
    def embedding(self) -> torch.Tensor:
        """Paper 2's Eq. 4: every view's projection, side by side."""
        return torch.cat(list(self.views.values()), 1)


class Projection(Component):
    """Three fitted parts in a row. `fit_projection` makes one."""

    scaling: InstanceOf[Scaling]
    scheme: InstanceOf[ViewScheme]
    model: InstanceOf[MultiViewModel]

    def scale(self, data: EmbeddingSet, adapt: str | None = None) -> EmbeddingSet:
        """With `adapt`, the clips need labels; see `scale_sites`."""
        return scale_sites(self.scaling, data.only(self.scheme.streams), adapt)

    def project(self, data: EmbeddingSet, adapt: str | None = None) -> Projected:
        scaled = self.scale(data, adapt)
        return self.of_views(self.scheme.transform(scaled), scaled)

    def of_views(self, views: list[torch.Tensor], scaled: EmbeddingSet) -> Projected:
        projections = [self.model.transform_view(view, number) for number, view in enumerate(views)]
        named = dict(zip(self.scheme.names_, projections, strict=True))
        return Projected(named, self.scheme.original(scaled), scaled.labels)

    def adapted(self, site: EmbeddingSet, trust: float) -> Self:
        return self.clone(scaling=self.scaling.adapted(site, trust))


def fit_projection(
    scaling: Scaling,
    scheme: ViewScheme,
    model: MultiViewModel,
    train: EmbeddingSet,
    validation: EmbeddingSet | None = None,
    adapt: str | None = None,
    training: Training | None = None,
) -> tuple[Projection, Projected]:
    """Fit copies of the parts. Also returns the rows that a classifier should train on."""
    scaling = scaling.clone().fit(train, scheme.streams)
    scaled = scale_sites(scaling, train.only(scheme.training_streams), adapt)
    del train  # It is a copy of most of the data set, which the model's fit has no use for.
    scheme = scheme.clone().fit(scaled)
    scaled, rows = scheme.line_up(scaled, np.random.default_rng(model.seed))
    views = scheme.transform(scaled)
    held_out = None
    if validation is not None:
        held_out = scheme.transform(scale_sites(scaling, validation.only(scheme.streams), adapt)), validation.labels
    paired = views if rows is None else [view[chosen] for view, chosen in zip(views, rows, strict=True)]
    labels = scaled.labels if rows is None else scaled.labels[rows[0]]
    projection = Projection(scaling, scheme, model.clone().fit(paired, labels, held_out, training))
    return projection, projection.of_views(views, scaled)


def scale_sites(scaling: Scaling, data: EmbeddingSet, adapt: str | None) -> EmbeddingSet:
    """Scale labelled clips. With `adapt`, the name of a group, each of its sites is adapted to by its own clips.

    The labels say only how far a site's mix of classes allows that. Test clips go through `Pipeline.adapted` instead.
    """
    if adapt is None:
        return scaling.transform(data)
    streams = {name: torch.empty_like(rows) for name, rows in data.streams.items()}
    usual = class_shares(data.labels, int(data.labels.max()) + 1)
    for members in data.sites(adapt):
        clips = data.take(members)
        trust = trust_in_labels(clips.labels, usual)
        for name, rows in scaling.adapted(clips, trust).transform(clips).streams.items():
            streams[name][members] = rows
    return replace(data, streams=streams)
