"""Deep multiset CCA (Somandepalli et al., 2019), as paper 2 uses it."""

from dataclasses import KW_ONLY

import torch

from sceneviews.core.component import Fraction
from sceneviews.models.deep import DeepModel, unit_variance
from sceneviews.models.objectives import dmcca_eigenvalues, moments


class DeepMCCA(DeepModel):
    """Maximise the mean generalised eigenvalue of the outputs' between-view and within-view covariance.

    The within-view covariance is shrunk towards its mean diagonal by `shrinkage`. Labels only balance the batches and
    allow `repair`. `n_components` is by default one fewer than the classes, or two without labels.
    """

    _: KW_ONLY
    shrinkage: Fraction = 0.1

    tunable = (*DeepModel.tunable, "shrinkage")
    min_views = 2

    def output_width(self, classes: int) -> int:
        return self.n_components or (2 if classes == 1 else classes - 1)

    def statistics(self, outputs: torch.Tensor, members: torch.Tensor) -> torch.Tensor:
        return moments(outputs, members)

    def loss(self, statistics: torch.Tensor, classes: int) -> torch.Tensor:
        return -dmcca_eigenvalues(statistics, classes, len(self.widths_), self.shrinkage).mean()

    def _finish(self, outputs: torch.Tensor, members: torch.Tensor) -> torch.Tensor:
        gram = moments(outputs, members)
        self.eigenvalues_ = dmcca_eigenvalues(gram, members.shape[1], len(outputs), self.shrinkage).cpu()
        return unit_variance(outputs)
