"""The multi-view linear discriminant analysis network (paper 1, section IV), and its ablation."""

from dataclasses import KW_ONLY
from typing import TYPE_CHECKING, Any

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from sceneviews.core.errors import SceneviewsError
from sceneviews.core.linalg import generalised_eigh
from sceneviews.models import sizes
from sceneviews.models.base import CHUNK_ROWS, LabelledViews, Training
from sceneviews.models.deep import DeepModel, unit_variance
from sceneviews.models.losses import MvLDANLoss

if TYPE_CHECKING:
    from sceneviews.models.modules import MultiViewModule


class MvLDAN(DeepModel):
    """The multi-view linear discriminant analysis network: networks whose outputs separate the classes in every view.

    It trains an `MvLDANModule` under `MvLDANLoss`. Then the outputs are standardised, the loss's eigenproblem is solved
    once on all rows, and its leading directions are kept at unit norm. Any number of views works; one is deep LDA.

    Args:
        n_components: By default one fewer than the classes, and at most 96.
        width: Of the networks' outputs. By default five more than the classes, and at most 96.
        cross_weight, ridge, margin: λ, β and ε of Eq. 14 and 17; see `MvLDANLoss`.

    `DeepModel` lists the other settings.

    Example:
        first, second = MvLDAN().fit(views, labels).transform(views)  # Each (rows, classes - 1)
    """

    _: KW_ONLY
    width: PositiveInt | None = None
    cross_weight: NonNegativeFloat = 1e-4
    ridge: PositiveFloat = 1.0
    margin: PositiveFloat | None = None
    repair: bool = False

    needs_labels = True

    def output_width(self, classes: int) -> int:
        return self.width or max(sizes.mvldan_width(classes), self.n_components or 0)

    def problems(self, classes: int) -> list[str]:
        found = super().problems(classes)
        if self.width == 1:
            found.append("model.width must be at least 2")
        if self.n_components and self.n_components >= classes:
            found.append(
                f"{classes} classes differ in only {classes - 1} directions, so further components would be arbitrary; "
                f"choose model.n_components of at most {classes - 1}"
            )
        if self.margin is not None and self.loss is not None:
            found.append("model.margin is a setting of the built-in loss; set it to null beside a loss of your own")
        return found

    def _fit(self, train: LabelledViews, validation: LabelledViews | None, training: Training) -> None:
        columns = len(train.views) * self.output_width(train.classes)
        if self.n_components and self.n_components > columns:
            raise SceneviewsError(f"the views have {columns} outputs in all; raise model.width, or lower n_components")
        super()._fit(train, validation, training)

    def _step_sizes(self, batch_size: int, width: int) -> tuple[int | None, int | None]:
        affordable = min(sizes.VIEWS_PER_STEP, max(2, sizes.MVLDAN_COLUMNS // width))
        return super()._step_sizes(batch_size, width)[0], self.views_per_step or affordable

    def _module(self, classes: int, **settings: Any) -> "MultiViewModule":
        from sceneviews.models.modules import MvLDANModule

        return MvLDANModule(
            classes=classes, cross_weight=self.cross_weight, ridge=self.ridge, margin=self.margin, **settings
        )

    def _final_projection(self, outputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        loss, classes = MvLDANLoss(self.cross_weight, self.ridge), labels.unique()
        spread = outputs.std(1, keepdim=True).clamp_min(1e-12)
        sums = loss.sums(outputs[:, :0], labels[:0], classes)
        for rows, their_labels in zip(outputs.split(CHUNK_ROWS, 1), labels.split(CHUNK_ROWS), strict=True):
            for total, part in zip(sums, loss.sums(rows / spread, their_labels, classes), strict=True):
                total.add_(part)
        count = self.n_components or min(len(classes) - 1, max(sizes.MAX_WIDTH, outputs.shape[2]))
        values, directions = generalised_eigh(*loss.eigenproblem(sums), count)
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
        found = super().problems(classes)
        if self.n_components:
            found.append("the multi-input network has one output a class; leave n_components unset")
        return found

    def _step_sizes(self, batch_size: int, width: int) -> tuple[int | None, int | None]:
        """The logits are a sum over all views, so by default every step takes everything."""
        return self.classes_per_step, self.views_per_step

    def _module(self, classes: int, **settings: Any) -> "MultiViewModule":
        from sceneviews.models.modules import MultiInputModule

        return MultiInputModule(classes=classes, **settings)

    def _final_projection(self, outputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return unit_variance(outputs)
