"""The multi-view linear discriminant analysis network (paper 1, section IV), and its ablation."""

from dataclasses import KW_ONLY

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch.nn import functional

from sceneviews.core.linalg import generalised_eigh
from sceneviews.models.deep import DeepModel, unit_variance
from sceneviews.models.objectives import moments, mvldan_loss, mvldan_problem

_SPARE_OUTPUTS = 5


class MvLDAN(DeepModel):
    """Maximise the weakest generalised eigenvalues of (B + λD, C + βI) over the networks' outputs (Eq. 14 and 17).

    λ is `cross_weight`, β is `ridge` and ε is `margin`. After training, the outputs are standardised, the same problem
    is solved once on all rows, and `n_components` unit-norm directions are kept: by default one fewer than the classes.
    The outputs are `width` wide, by default five more than the classes. Any number of views works; one is deep LDA.
    """

    _: KW_ONLY
    width: PositiveInt | None = None
    cross_weight: NonNegativeFloat = 1e-4
    ridge: PositiveFloat = 1.0
    margin: PositiveFloat | None = None
    repair: bool = False

    needs_labels = True

    def output_width(self, classes: int) -> int:
        return self.width or classes + _SPARE_OUTPUTS

    def problems(self, classes: int) -> list[str]:
        return ["model.width must be at least 2"] if self.output_width(classes) < 2 else []

    def statistics(self, outputs: torch.Tensor, members: torch.Tensor) -> torch.Tensor:
        return moments(outputs, members)

    def _problem(self, gram: torch.Tensor, classes: int) -> tuple[torch.Tensor, torch.Tensor]:
        return mvldan_problem(gram, classes, len(self.widths_), self.cross_weight, self.ridge)

    def loss(self, statistics: torch.Tensor, classes: int) -> torch.Tensor:
        count = min(classes, self.output_width(classes)) - 1
        return mvldan_loss(generalised_eigh(*self._problem(statistics, classes), count, vectors=False)[0], self.margin)

    def _finish(self, outputs: torch.Tensor, members: torch.Tensor) -> torch.Tensor:
        classes, spread = members.shape[1], outputs.std(1, keepdim=True).clamp_min(1e-12)
        problem = self._problem(moments(outputs / spread, members), classes)
        values, directions = generalised_eigh(*problem, self.n_components or classes - 1)
        self.eigenvalues_ = values.cpu()
        return (directions / directions.norm(dim=0)).unflatten(0, (len(outputs), -1)) / spread.mT


class MultiInputNetwork(DeepModel):
    """The ablation of section VI-A: the same networks, joined by one softmax layer and trained by cross-entropy.

    A view's projection is its branch's share of the logits.
    """

    _: KW_ONLY
    repair: bool = False

    needs_labels = True

    def output_width(self, classes: int) -> int:
        return classes

    def problems(self, classes: int) -> list[str]:
        return ["the multi-input network has one output a class; leave n_components unset"] if self.n_components else []

    def statistics(self, outputs: torch.Tensor, members: torch.Tensor) -> torch.Tensor:
        return torch.stack([functional.cross_entropy(outputs.sum(0), members, reduction="sum"), members.sum()])

    def loss(self, statistics: torch.Tensor, classes: int) -> torch.Tensor:
        return statistics[0] / statistics[1]

    def _finish(self, outputs: torch.Tensor, members: torch.Tensor) -> torch.Tensor:
        return unit_variance(outputs)
