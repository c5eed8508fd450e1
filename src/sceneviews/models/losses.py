"""The deep models' losses, from outputs (views, rows, width) and class numbers (rows,) to one number."""

from collections.abc import Sequence

import torch
from torch import nn
from torch.nn import functional

from sceneviews.core import ranks
from sceneviews.core.errors import SceneviewsError
from sceneviews.core.linalg import generalised_eigh

Sums = Sequence[torch.Tensor]
_LEAST_GAP = 1e-6
"""Eigenvalues that are closer than this count as repeated."""


class SummedLoss(nn.Module):
    """A loss that reads a batch only through sums over its rows.

    Ranks that each hold a part of a batch add up their sums, and so all get the loss of the whole batch.
    """

    across_ranks = False
    """Set by the LightningModule when its Trainer has several ranks."""

    @property
    def sees_a_part(self) -> bool:
        """Training batches are divided among the ranks. Validation batches are not."""
        return self.across_ranks and self.training

    def of_whole_batch(self, sums: Sums) -> Sums:
        return ranks.add_up(sums) if self.sees_a_part else sums


class MvLDANLoss(SummedLoss):
    """The loss of the multi-view linear discriminant analysis network (paper 1, Eq. 14 and 17).

    It raises the weakest generalised eigenvalues γ of (B + λD, C + βI), where B is the between-class scatter of all
    views' outputs, C their within-class scatter and D their cross-view products.

    Args:
        cross_weight: λ.
        ridge: β.
        margin: With a number, the loss is minus the mean of the eigenvalues within it of the smallest, as in Eq. 17.
            Without one it is minus the mean of γ / (1 + γ), which favours the weak directions too, but smoothly.

    Example:
        MvLDANLoss()(torch.randn(2, 60, 8), torch.arange(60) % 3)
    """

    def __init__(self, cross_weight: float = 1e-4, ridge: float = 1.0, margin: float | None = None) -> None:
        super().__init__()
        self.cross_weight, self.ridge, self.margin = cross_weight, ridge, margin

    def forward(self, outputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        classes = (ranks.join_rows(labels) if self.sees_a_part else labels).unique()
        sums = self.of_whole_batch(self.sums(outputs, labels, classes))
        count = max(1, min(len(classes), outputs.shape[2]) - 1)
        values = generalised_eigh(*self.eigenproblem(sums), count, vectors=False)[0]
        if self.margin is None:
            return -(values / (1 + values.abs())).mean()
        weak = values < values[-1] + self.margin
        return -(values * weak).sum() / weak.sum()

    def sums(self, outputs: torch.Tensor, labels: torch.Tensor, classes: torch.Tensor) -> Sums:
        """Class sizes (classes,), class sums (classes, views, width) and second moments (views * width)²."""
        rows = outputs.transpose(0, 1).flatten(1).double()  # (rows, views * width)
        members = (classes[:, None] == labels).to(rows)  # (classes, rows)
        return members.sum(1), (members @ rows).unflatten(1, (len(outputs), -1)), rows.T @ rows

    def eigenproblem(self, sums: Sums) -> tuple[torch.Tensor, torch.Tensor]:
        """B + λD and C + βI, with the true within-class scatter as C."""
        class_sizes, class_sums, second = sums
        _, views, width = class_sums.shape
        sizes, class_sums = views * class_sizes, class_sums.flatten(1)
        view_of_column = torch.arange(len(second), device=second.device) // width
        own = second * (view_of_column[:, None] == view_of_column)
        means, total = class_sums.T @ (class_sums / sizes[:, None]), class_sums.sum(0)
        between = means - torch.outer(total, total) / sizes.sum()
        return between + self.cross_weight * (second - own), own - means + self.ridge * _identity(second)


class DeepMCCALoss(SummedLoss):
    """The loss of deep multiset canonical correlation analysis (Somandepalli et al., 2019). It reads no labels.

    It is minus the mean generalised eigenvalue of the outputs' between-view and within-view covariance.

    Args:
        shrinkage: How far the within-view covariance is drawn towards its mean diagonal, from 0 to 1.
        objective: With `correlations`, as in the code of paper 2's authors, the shrunk covariance only picks the
            directions. The loss is then minus the mean correlation of the views along them. Under strong shrinkage
            `eigenvalues` rewards a few directions of large variance, and this rewards all alike.

    Example:
        DeepMCCALoss()(torch.randn(2, 60, 8))
    """

    def __init__(self, shrinkage: float = 0.1, objective: str = "eigenvalues") -> None:
        super().__init__()
        if objective not in ("eigenvalues", "correlations"):
            raise SceneviewsError(f"objective must be eigenvalues or correlations, not {objective!r}")
        self.shrinkage, self.objective = shrinkage, objective

    def forward(self, outputs: torch.Tensor, labels: torch.Tensor | None = None) -> torch.Tensor:
        sums = self.of_whole_batch(self.sums(outputs))
        if self.objective == "correlations":
            return -self.correlations(sums).mean()
        return -self.eigenvalues(sums).mean()

    def sums(self, outputs: torch.Tensor) -> Sums:
        """The rows' count, each view's sum (views, width), and the second moments of the views and of their total."""
        if len(outputs) < 2:
            raise SceneviewsError("deep MCCA correlates views, so it needs at least two")
        outputs = outputs.double()
        each, total = outputs.flatten(0, 1), outputs.sum(0)
        return outputs.new_full((), outputs.shape[1]), outputs.sum(1), each.T @ each, total.T @ total

    def eigenvalues(self, sums: Sums) -> torch.Tensor:
        between, within = self._covariances(sums)
        return generalised_eigh(between, _shrunk(within, self.shrinkage), len(within), vectors=False)[0]

    def correlations(self, sums: Sums) -> torch.Tensor:
        """Between-view over within-view variance, along each of the eigenvectors."""
        between, within = self._covariances(sums)
        directions = _eigenvectors(between, _shrunk(within, self.shrinkage))
        shared = (directions * (between @ directions)).sum(0)
        return shared / (directions * (_shrunk(within, 0) @ directions)).sum(0)

    def _covariances(self, sums: Sums) -> tuple[torch.Tensor, torch.Tensor]:
        """Between the views and within them, each (width, width)."""
        rows, view_sums, each_squared, total_squared = sums
        views, total_sum = len(view_sums), view_sums.sum(0)
        within = each_squared - view_sums.T @ view_sums / rows
        between = (total_squared - torch.outer(total_sum, total_sum) / rows - within) / (views - 1)
        return between, within


class SoftmaxLoss(SummedLoss):
    """The cross-entropy of the views' outputs, added up as logits."""

    def forward(self, outputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        total = functional.cross_entropy(outputs.sum(0), labels.to(outputs.device), reduction="sum")
        total, rows = self.of_whole_batch([total, total.new_full((), len(labels))])
        return total / rows


def _shrunk(covariance: torch.Tensor, shrinkage: float) -> torch.Tensor:
    """Drawn towards its mean diagonal, and positive definite even without shrinkage."""
    ridge = (shrinkage + 1e-9) * covariance.trace() / len(covariance) + 1e-30
    return (1 - shrinkage) * covariance + ridge * _identity(covariance)


def _eigenvectors(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    """The directions of `left w = γ right w`, with a gradient that stays finite at repeated eigenvalues.

    torch's own divides by the gaps between eigenvalues. Here the gradient comes from the first-order change of each
    direction, which is zero in value, and in which those divisions are damped.
    """
    values, vectors = generalised_eigh(left.detach(), right.detach(), len(left))
    gaps = values - values[:, None]
    residuals = vectors.T @ (left @ vectors - right @ vectors * values)
    return vectors + vectors @ (residuals * gaps / (gaps.square() + _LEAST_GAP**2))


def _identity(like: torch.Tensor) -> torch.Tensor:
    return torch.eye(len(like), dtype=like.dtype, device=like.device)
