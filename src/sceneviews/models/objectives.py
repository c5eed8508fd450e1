"""The deep models' losses. Outputs are (views, rows, width), and `members` is one-hot (rows, classes).

The eigenvalue losses read a batch only through one Gram matrix. Summing it over processes gives each of them the loss
of the whole batch.
"""

from typing import Any

import torch
from torch import distributed

from sceneviews.core.linalg import generalised_eigh


class _SumOverRanks(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: torch.Tensor) -> torch.Tensor:
        total = values.clone()
        distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> torch.Tensor:
        # Every rank holds the same loss, and DDP will average the ranks' gradients where they must be summed.
        return gradient * distributed.get_world_size()


def sum_over_ranks(values: torch.Tensor) -> torch.Tensor:
    total: torch.Tensor = _SumOverRanks.apply(values)
    return total


def moments(outputs: torch.Tensor, members: torch.Tensor) -> torch.Tensor:
    """The float64 Gram matrix of [members, view 1, view 2, …]: class sizes, class sums and second moments."""
    rows = torch.cat([members.to(outputs.dtype), *outputs], 1).double()
    return rows.T @ rows


def mvldan_problem(
    gram: torch.Tensor, classes: int, views: int, cross_weight: float, ridge: float
) -> tuple[torch.Tensor, torch.Tensor]:
    """B + λD and C + βI of paper 1's Eq. 14, with the true within-class scatter as C."""
    sizes, sums, second = views * gram.diagonal()[:classes], gram[:classes, classes:], gram[classes:, classes:]
    owner = torch.arange(len(second), device=gram.device) // (len(second) // views)
    own = second * (owner[:, None] == owner)
    means, total = sums.T @ (sums / sizes.clamp_min(1)[:, None]), sums.sum(0)
    between = means - torch.outer(total, total) / sizes.sum()
    return between + cross_weight * (second - own), own - means + ridge * _identity(second)


def mvldan_loss(values: torch.Tensor, margin: float | None) -> torch.Tensor:
    """Eq. 17: minus the mean of the eigenvalues within `margin` of the smallest.

    Without a margin it is minus the mean of γ / (1 + γ), which favours the weak directions too, but smoothly.
    """
    if margin is None:
        return -(values / (1 + values.abs())).mean()
    weak = values < values[-1] + margin
    return -(values * weak).sum() / weak.sum()


def dmcca_eigenvalues(gram: torch.Tensor, classes: int, views: int, shrinkage: float) -> torch.Tensor:
    """The generalised eigenvalues of the between-view and the shrunk within-view covariance."""
    rows, total = gram.diagonal()[:classes].sum(), gram[:classes, classes:].sum(0)
    scatter = gram[classes:, classes:] - torch.outer(total, total) / rows
    width = len(scatter) // views
    blocks = scatter.view(views, width, views, width)
    within = blocks.diagonal(dim1=0, dim2=2).sum(-1)
    between = (blocks.sum((0, 2)) - within) / (views - 1)
    ridge = (shrinkage + 1e-9) * within.trace() / width + 1e-30
    return generalised_eigh(between, (1 - shrinkage) * within + ridge * _identity(within), width, vectors=False)[0]


def _identity(like: torch.Tensor) -> torch.Tensor:
    return torch.eye(len(like), dtype=like.dtype, device=like.device)
