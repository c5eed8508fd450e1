"""Deep multiset CCA (Somandepalli et al., 2019), as paper 2 uses it."""

from dataclasses import KW_ONLY
from typing import TYPE_CHECKING, Any, Literal

import torch

from sceneviews.core.component import Fraction
from sceneviews.models import sizes
from sceneviews.models.deep import DeepModel, unit_variance
from sceneviews.models.losses import DeepMCCALoss

if TYPE_CHECKING:
    from sceneviews.models.modules import MultiViewModule


class DeepMCCA(DeepModel):
    """Deep multiset canonical correlation analysis: networks whose outputs agree from view to view.

    It trains a `DeepMCCAModule` under `DeepMCCALoss`. Labels only balance the batches and allow `repair`.

    Args:
        n_components: By default one fewer than the classes and at most 96, or two without labels.
        shrinkage, objective: Of `DeepMCCALoss`.

    `DeepModel` lists the other settings.

    Example:
        first, second = DeepMCCA(4).fit(views).transform(views)  # Each (rows, 4)
    """

    _: KW_ONLY
    shrinkage: Fraction = 0.1
    objective: Literal["eigenvalues", "correlations"] = "eigenvalues"

    tunable = (*DeepModel.tunable, "shrinkage")
    min_views = 2

    def output_width(self, classes: int) -> int:
        return self.n_components or sizes.dmcca_width(classes)

    def problems(self, classes: int) -> list[str]:
        found = super().problems(classes)
        if self.objective != "eigenvalues" and self.loss is not None:
            found.append("model.objective is a setting of the built-in loss; leave it at eigenvalues beside your own")
        return found

    def _module(self, classes: int, **settings: Any) -> "MultiViewModule":
        from sceneviews.models.modules import DeepMCCAModule

        return DeepMCCAModule(classes=classes, shrinkage=self.shrinkage, objective=self.objective, **settings)

    def _final_projection(self, outputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        loss = DeepMCCALoss(self.shrinkage)
        self.eigenvalues_ = loss.eigenvalues(loss.sums(outputs)).cpu()
        return unit_variance(outputs)
