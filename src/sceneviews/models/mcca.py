"""Multiset CCA and its kernel form (paper 2, Eq. 2 and 3)."""

import logging
from typing import ClassVar, Literal

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from sceneviews.core.component import Fraction
from sceneviews.core.linalg import class_means, generalised_eigh, product, squared_distances, total_variance
from sceneviews.models import sizes
from sceneviews.models.base import LabelledViews, MultiViewModel, Training

log = logging.getLogger(__name__)
_JITTER = 1e-10
_UNCORRELATED = 1e-9
"""A component this much weaker than the first is rounding error, and its direction is arbitrary."""


class MCCA(MultiViewModel):
    """Multiset canonical correlation analysis: maximise the sum of the views' pairwise correlations.

    Solves A w = γ B w. B is block-diagonal with blocks (1 - r) XᵥᵀXᵥ + r s I, and A has those blocks and XᵤᵀXᵥ
    elsewhere. Only components in which the views do correlate are kept, so narrow views can give fewer than asked for.

    Args:
        n_components: By default one fewer than the classes, or two without labels.
        shrinkage: r.
        scale_free: s is the mean diagonal of XᵥᵀXᵥ. Otherwise it is one, as in mvlearn and the paper.
        repair: With labels, XᵤᵀXᵥ is its mean over every way of pairing rows within their classes.

    Example:
        first, second = MCCA(2).fit(views).transform(views)  # Each (rows, 2)
    """

    n_components: PositiveInt | None = None
    shrinkage: Fraction = 0.1
    scale_free: bool = True
    repair: bool = True

    tunable: ClassVar[tuple[str, ...]] = ("shrinkage", "n_components")
    min_views = 2

    def problems(self, classes: int) -> list[str]:
        if self.repair and classes > 1 and self.n_components and self.n_components >= classes:
            return [
                f"rows that are paired by {classes} classes correlate in only {classes - 1} directions, so further "
                f"components would be arbitrary; choose model.n_components of at most {classes - 1}, or "
                "model.repair=false to keep the rows' own pairing"
            ]
        return []

    def _fit(self, train: LabelledViews, validation: LabelledViews | None, training: Training) -> None:
        self._solve(train.views, train)

    def _solve(self, views: list[torch.Tensor], train: LabelledViews) -> None:
        rows, widths = len(views[0]), [view.shape[1] for view in views]
        centred, spans = self._centre(views)
        blocks = self._shrunk_scatter(centred, widths)
        count = self.n_components or sizes.correlated_components(train.classes)
        if self.repair and train.labels is not None:
            means = class_means(centred, train.labels) * train.labels.bincount().double().sqrt()[:, None]
            del centred
            values, weights = _correlate_class_means(means, blocks, count)
        else:
            values, weights = _correlate(centred, blocks, count)

        kept = max(1, int((values > _UNCORRELATED * values[0].abs()).sum()))
        if self.n_components and kept < self.n_components:
            log.warning("The views correlate in only %d of the %d components asked for; those are kept.", kept, count)
        self.eigenvalues_ = 1 + values[:kept].cpu()
        # Scaled so that a projection has a variance of about one.
        weights = weights[:, :, :kept] * (rows * len(views)) ** 0.5
        self.weights_ = [
            (part[:width] if span is None else span @ part).cpu()
            for part, width, span in zip(weights, widths, spans, strict=True)
        ]

    def _centre(self, views: list[torch.Tensor]) -> tuple[torch.Tensor, list[torch.Tensor | None]]:
        """The centred views as one float64 tensor (views, rows, dim), which is the fit's only copy of them.

        A view wider than it is long is given in the span of its rows, and that basis is returned with it.
        """
        rows, widest = len(views[0]), max(view.shape[1] for view in views)
        centred = views[0].new_zeros((len(views), rows, min(widest, rows)), dtype=torch.float64)
        self.means_: list[torch.Tensor] = []
        spans: list[torch.Tensor | None] = []
        for slot, view in zip(centred, views, strict=True):
            if view.shape[1] > rows:
                mean = view.mean(0, dtype=torch.float64)
                span, inside = torch.linalg.qr((view - mean).T)
                slot.copy_(inside.T)
            else:
                columns = slot[:, : view.shape[1]].copy_(view)
                span, mean = None, columns.mean(0)
                columns.sub_(mean)
            self.means_.append(mean.cpu())
            spans.append(span)
        return centred, spans

    def _shrunk_scatter(self, centred: torch.Tensor, widths: list[int]) -> torch.Tensor:
        """The blocks (views, dim, dim) of B."""
        blocks = centred.mT @ centred
        diagonal = blocks.diagonal(dim1=1, dim2=2)
        scale = diagonal.sum(1, keepdim=True) / blocks.new_tensor(widths)[:, None]
        scale = torch.where(scale > 0, scale, 1)
        blocks *= 1 - self.shrinkage
        diagonal += (self.shrinkage * (scale if self.scale_free else torch.ones_like(scale))).maximum(_JITTER * scale)
        return blocks

    def _project(self, rows: torch.Tensor, number: int) -> torch.Tensor:
        return (rows - self.means_[number].to(rows.device)) @ self.weights_[number].to(rows.device)


def _correlate(centred: torch.Tensor, blocks: torch.Tensor, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The largest γ - 1, and their directions (views, dim, count). The views' cross products are never formed."""
    views, _, width = centred.shape

    def cross_covariance(weights: torch.Tensor) -> torch.Tensor:
        scores = weights.reshape(views, width, -1).mT @ centred.mT
        return ((scores.sum(0) - scores) @ centred).mT.flatten(0, 1)

    values, weights = generalised_eigh(cross_covariance, blocks, min(count, views * width))
    return values, weights.reshape(views, width, -1)


def _correlate_class_means(means: torch.Tensor, blocks: torch.Tensor, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The same for class means (views, classes, dim). Once whitened, they span all that can correlate in a view.

    Solving in that span makes the problem's size views × classes, however wide the views are.
    """
    factor = torch.linalg.cholesky(blocks)
    span, inside = torch.linalg.qr(torch.linalg.solve_triangular(factor, means.mT, upper=False))
    identity = torch.eye(span.shape[2], dtype=span.dtype, device=span.device).repeat(len(means), 1, 1)
    values, weights = _correlate(inside.mT, identity, count)
    weights = torch.linalg.solve_triangular(factor.mT, span @ weights, upper=True)
    columns = weights.flatten(0, 1)  # The span's signs are arbitrary, so each direction's largest weight sets its sign.
    return values, weights * columns.take_along_dim(columns.abs().argmax(0, keepdim=True), 0).sign()


class KMCCA(MCCA):
    """MCCA on low-rank (Nyström) kernel features, so that time and memory are linear in the rows.

    Each view is centred, and `rank` of its rows are the landmarks. With v the view's total variance, the kernels are
    xᵀy, exp(-gamma ‖x - y‖² / v) and (gamma xᵀy / v + coef0)^degree.

    Example:
        first, second = KMCCA(2, kernel="rbf").fit(views).transform(views)  # Each (rows, 2)
    """

    kernel: Literal["linear", "rbf", "poly"] = "rbf"
    gamma: PositiveFloat = 0.5
    degree: PositiveInt = 2
    coef0: NonNegativeFloat = 1.0
    rank: PositiveInt = 512

    tunable = (*MCCA.tunable, "gamma", "kernel")

    def _fit(self, train: LabelledViews, validation: LabelledViews | None, training: Training) -> None:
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
        return super()._project(self._kernel(rows, number), number)
