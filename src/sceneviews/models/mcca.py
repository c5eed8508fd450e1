"""Multiset CCA and its kernel form (paper 2, Eq. 2 and 3)."""

from typing import ClassVar, Literal

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from sceneviews.core.component import Fraction
from sceneviews.core.linalg import class_means, generalised_eigh, product, squared_distances, total_variance
from sceneviews.models.base import MultiViewModel, Rows, Training

_JITTER = 1e-10
_CHUNK = 8_192


class MCCA(MultiViewModel):
    """Maximise the sum of the views' pairwise correlations.

    Solves A w = γ B w. B is block-diagonal with blocks (1 - r) XᵥᵀXᵥ + r s I, and A has those blocks and XᵤᵀXᵥ
    elsewhere. r is `shrinkage`. s is the mean diagonal of XᵥᵀXᵥ if `scale_free`, and otherwise one, as in mvlearn and
    the paper. With labels and `repair`, XᵤᵀXᵥ is its mean over every way of pairing rows within their classes.
    `n_components` is by default one fewer than the classes, or two without labels.
    """

    n_components: PositiveInt | None = None
    shrinkage: Fraction = 0.1
    scale_free: bool = True
    repair: bool = True

    tunable: ClassVar[tuple[str, ...]] = ("shrinkage", "n_components")
    min_views = 2

    def _fit(self, train: Rows, validation: Rows | None, training: Training) -> None:
        self._solve(train.views, train)

    def _solve(self, views: list[torch.Tensor], train: Rows) -> None:
        rows, widths = len(views[0]), [view.shape[1] for view in views]
        centred = views[0].new_zeros((len(views), rows, min(max(widths), rows)), dtype=torch.float64)
        self.means_, spans = [], []
        for slot, view in zip(centred, views, strict=True):
            mean = view.mean(0, dtype=torch.float64)
            # A view wider than it is long is solved in the span of its rows.
            span, inside = torch.linalg.qr((view - mean).T) if view.shape[1] > rows else (None, None)
            if inside is None:
                torch.sub(view, mean, out=slot[:, : view.shape[1]])
            else:
                slot.copy_(inside.T)
            self.means_.append(mean.cpu())
            spans.append(span)

        blocks = centred.mT @ centred
        diagonal = blocks.diagonal(dim1=1, dim2=2)
        scale = diagonal.sum(1, keepdim=True) / blocks.new_tensor(widths)[:, None]
        scale = torch.where(scale > 0, scale, 1)
        blocks *= 1 - self.shrinkage
        diagonal += (self.shrinkage * (scale if self.scale_free else torch.ones_like(scale))).maximum(_JITTER * scale)
        if self.repair and train.labels is not None:
            centred = class_means(centred, train.labels) * train.labels.bincount().double().sqrt()[:, None]

        def cross_covariance(weights: torch.Tensor) -> torch.Tensor:
            scores = weights.reshape(*diagonal.shape, -1).mT @ centred.mT
            return ((scores.sum(0) - scores) @ centred).mT.flatten(0, 1)

        count = self.n_components or (2 if train.labels is None else train.classes - 1)
        values, weights = generalised_eigh(cross_covariance, blocks, min(count, diagonal.numel()))
        self.eigenvalues_ = 1 + values.cpu()
        # Scaled so that a projection has a variance of about one.
        weights = weights.reshape(*diagonal.shape, -1) * (rows * len(views)) ** 0.5
        self.weights_ = [
            (part[:width] if span is None else span @ part).cpu()
            for part, width, span in zip(weights, widths, spans, strict=True)
        ]

    def _project(self, rows: torch.Tensor, number: int) -> torch.Tensor:
        mean, weights = self.means_[number].to(rows.device), self.weights_[number].to(rows.device)
        return torch.cat([(chunk - mean) @ weights for chunk in rows.split(_CHUNK)])


class KMCCA(MCCA):
    """MCCA on low-rank (Nyström) kernel features, so that time and memory are linear in the rows.

    Each view is centred, and `rank` of its rows are the landmarks. With v the view's total variance, the kernels are
    xᵀy, exp(-gamma ‖x - y‖² / v) and (gamma xᵀy / v + coef0)^degree.
    """

    kernel: Literal["linear", "rbf", "poly"] = "rbf"
    gamma: PositiveFloat = 0.5
    degree: PositiveInt = 2
    coef0: NonNegativeFloat = 1.0
    rank: PositiveInt = 512

    tunable = (*MCCA.tunable, "gamma", "kernel")

    def _fit(self, train: Rows, validation: Rows | None, training: Training) -> None:
        chosen = torch.randperm(len(train.views[0]), generator=torch.Generator().manual_seed(self.seed))[: self.rank]
        self.centres_ = [view.mean(0, dtype=torch.float64).cpu() for view in train.views]
        self.variances_ = [total_variance(view) for view in train.views]
        self.landmarks_ = [view[chosen].cpu() for view in train.views]
        features, factors = [], []
        for number, view in enumerate(train.views):
            factor = None
            if not self._is_exact(number):
                gram = self._kernel(self.landmarks_[number].to(view.device), number)
                gram.diagonal().add_(1e-8 * (float(gram.diagonal().mean()) or 1))
                factor = torch.linalg.cholesky(gram).T
            kernel = self._kernel(view, number)
            features.append(
                kernel if factor is None else torch.linalg.solve_triangular(factor, kernel, upper=True, left=False)
            )
            factors.append(factor)
        self._solve(features, train)
        for number, factor in enumerate(factors):  # Fold the whitening into the projection.
            if factor is not None:
                self.means_[number] = self.means_[number] @ factor.cpu()
                self.weights_[number] = torch.linalg.solve_triangular(factor.cpu(), self.weights_[number], upper=True)

    def _is_exact(self, number: int) -> bool:
        """A narrow view is its own linear kernel features."""
        return self.kernel == "linear" and self.widths_[number] <= self.rank

    def _kernel(self, rows: torch.Tensor, number: int) -> torch.Tensor:
        centre = self.centres_[number].to(rows.device)
        if self._is_exact(number):
            return rows - centre
        rows, landmarks = rows - centre, self.landmarks_[number].to(rows.device) - centre
        gamma = self.gamma / self.variances_[number]
        if self.kernel == "rbf":
            return squared_distances(rows, landmarks).mul_(-gamma).exp_()
        inner = product(rows, landmarks.T)
        return inner if self.kernel == "linear" else inner.mul_(gamma).add_(self.coef0).pow_(self.degree)

    def _project(self, rows: torch.Tensor, number: int) -> torch.Tensor:
        project = super()._project
        return torch.cat([project(self._kernel(chunk, number), number) for chunk in rows.split(_CHUNK)])
