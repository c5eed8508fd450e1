"""Cities, devices or any other group as views (paper 2, section IV-B)."""

from collections import Counter
from dataclasses import replace
from typing import Annotated, Any, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch.nn import functional

from sceneviews.core.errors import listing
from sceneviews.core.linalg import class_means
from sceneviews.core.records import MIXTURE, EmbeddingSet, column_name
from sceneviews.views.base import DataOffer, ViewScheme
from sceneviews.views.nuisance import NuisanceViews

MAX_GROUPS = 64
_MAX_FILL = 4
"""No cell is filled past this many times the mean cell, so that one huge cell cannot multiply the data set."""
_STYLE_FLOOR = 0.05


class GroupViews(ViewScheme):
    """One view for each value of `group`. Row i has the same class in every view.

    Each group-by-class cell is filled to the largest cell's size by mixup inside the cell (Eq. 5). A group that lacks a
    class borrows that class's rows from the other groups, so no label is invented. `sharing` is the share of further
    rows in each view that is borrowed in the same way. `restyle` adds so many copies of each row as it might have been
    recorded elsewhere: each feature takes the offset and scale of a group drawn at random.
    """

    group: str = "city"
    sharing: Annotated[float, Field(ge=0, le=0.9)] = 0.5
    restyle: Annotated[int, Field(ge=0, le=10)] = 0

    tunable: ClassVar[tuple[str, ...]] = ("sharing", "restyle")
    repeats = True
    alike = False

    def __post_init__(self) -> None:
        self.group = column_name(self.group)

    @property
    def group_name(self) -> str:
        return self.group

    def problems(self, offer: DataOffer) -> list[str]:
        found, values = super().problems(offer), offer.groups.get(self.group)
        if values is None:
            known = listing(offer.groups) or "none"
            return [*found, f"these views need a {self.group!r} column (groups here: {known}); set views.group"]
        if blank := int((values == "").sum()):
            found.append(f"{blank} training clips have no {self.group}; fill it in")
        if not 2 <= len(set(values)) <= MAX_GROUPS:
            found.append(
                f"views by {self.group} need 2 to {MAX_GROUPS} of them in the training split, not {len(set(values))}; "
                "choose other views, or see splits.keep_together"
            )
        return found

    def names(self, offer: DataOffer) -> list[str]:
        groups, parts = sorted(set(offer.groups[self.group])), super().names(offer)
        return [group if len(parts) == 1 else f"{group}/{part}" for group in groups for part in parts]

    def transform(self, data: EmbeddingSet) -> list[torch.Tensor]:
        parts = super().transform(data)
        return parts * (len(self.names_) // len(parts))

    def line_up(self, train: EmbeddingSet, random: np.random.Generator) -> tuple[EmbeddingSet, np.ndarray]:
        filled, size = self._fill(train.only(self.streams), random)
        before, after = (Counter(data.groups[self.group]) for data in (train, filled))
        self.rows_ = {name: [before[name], after[name]] for name in sorted(before)}
        filled, size = restyled(filled, self.group, self.restyle, random), size * (1 + self.restyle)
        names, groups = np.unique(filled.groups[self.group], return_inverse=True)
        labels, extra = filled.labels.numpy(), round(size * self.sharing / (1 - self.sharing))
        self.empty_cells_ = 0
        blocks = []
        for label in np.unique(labels):
            members, block = np.flatnonzero(labels == label), []
            for number in range(len(names)):
                own, others = members[groups[members] == number], members[groups[members] != number]
                self.empty_cells_ += not len(own)
                if len(own) > size:
                    own = random.choice(own, size, replace=False)
                borrowed = random.permutation(others if len(others) else own)
                block.append(np.concatenate([own, np.resize(borrowed, size + extra - len(own))]))
            blocks.append(np.stack(block))
        return filled, np.concatenate(blocks, 1).repeat(len(self.names_) // len(names), 0)

    def _fill(self, train: EmbeddingSet, random: np.random.Generator) -> tuple[EmbeddingSet, int]:
        groups = np.unique(train.groups[self.group], return_inverse=True)[1]
        _, cells, sizes = np.unique(
            train.labels.numpy() * (groups.max() + 1) + groups, return_inverse=True, return_counts=True
        )
        size = int(min(sizes.max(), _MAX_FILL * sizes.mean()))
        first, second = np.concatenate(
            [random.choice(np.flatnonzero(cells == cell), (2, max(size - held, 0))) for cell, held in enumerate(sizes)],
            1,
        )
        filled = train.take(np.concatenate([np.arange(len(train)), first]))
        share = torch.from_numpy(random.random((len(first), 1))).to(train.mixture)
        for name, rows in filled.streams.items():
            rows[len(train) :].lerp_(train.streams[name][second], share)
        return replace(filled, separated=None), size

    def summary(self) -> dict[str, Any]:
        summary = super().summary()
        if self.empty_cells_:
            note = (
                f"{self.empty_cells_} {self.group}-by-class cells are empty; their views borrow those classes' clips."
            )
            summary["notes"] = [*summary.get("notes", []), note]
        return summary | {"rows_before_and_after_mixup": self.rows_}


def restyled(train: EmbeddingSet, group: str, count: int, random: np.random.Generator) -> EmbeddingSet:
    """The rows, and copies in which each feature takes the offset and scale of a group drawn at random."""
    if not count:
        return train
    groups = torch.from_numpy(np.unique(train.groups[group], return_inverse=True)[1])
    offsets, scales = styles(train.mixture, train.labels, groups)
    neutral, copies = (train.mixture - offsets[groups]) / scales[groups], [train.mixture]
    for _ in range(count):
        drawn = torch.from_numpy(random.integers(len(scales), size=neutral.shape))
        copies.append(neutral * scales.gather(0, drawn) + offsets.gather(0, drawn))
    repeated = replace(train, streams={}).take(np.tile(np.arange(len(train)), len(copies)))
    return replace(repeated, streams={MIXTURE: torch.cat(copies)})


def styles(rows: torch.Tensor, labels: torch.Tensor, groups: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Each group's offset and scale (groups, dim), against what all groups give for the same mix of classes."""
    powers, classes = torch.stack([rows, rows.square()]).double(), labels.unique(return_inverse=True)[1]
    mixes = class_means(functional.one_hot(classes).double(), groups)
    (mean, square), (usual, usual_square) = class_means(powers, groups), mixes @ class_means(powers, classes)
    floor = _STYLE_FLOOR * rows.double().std(0) + torch.finfo(rows.dtype).tiny
    own, shared = (variance.clamp_min(0).sqrt() + floor for variance in (square - mean**2, usual_square - usual**2))
    return (mean - usual * own / shared).to(rows), (own / shared).to(rows)


class CrossedViews(GroupViews, NuisanceViews):
    """A foreground and a background view for each group."""

    tunable = GroupViews.tunable + NuisanceViews.tunable
    repeats = False
