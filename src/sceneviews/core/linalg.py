"""The linear algebra that the views, models and classifiers share."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from sceneviews.core.errors import SceneviewsError
from sceneviews.core.precision import float32_precision

Operator = Callable[[torch.Tensor], torch.Tensor]
_RANK_TOLERANCE = 1e-6
_RESIDUAL = 1e-7
_SMALL_PROBLEM = 300
_FIRST_STEPS = 8


def as_tensor(values: Any, what: str) -> torch.Tensor:
    """A finite floating tensor: float64 if it was, and otherwise float32."""
    try:
        if not isinstance(values, torch.Tensor):
            values = torch.from_numpy(np.require(values, requirements=["C", "W"]))
    except (TypeError, ValueError):
        raise SceneviewsError(f"{what} must be a rectangular array of numbers") from None
    tensor: torch.Tensor = values if values.dtype == torch.float64 else values.float()
    if _numpy_can_read(tensor) and not np.isfinite(tensor.detach().numpy()).all():
        raise SceneviewsError(f"there are NaN or infinite values in {what}")
    return tensor


def _numpy_can_read(tensor: torch.Tensor) -> bool:
    """A tensor that is being traced for export has no values."""
    return tensor.is_cpu and not torch.compiler.is_compiling()


def product(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    """A large matrix product, without gradients.

    On a CPU it goes through NumPy, which does half the work for a Gram matrix and is faster on AMD processors.
    """
    if _numpy_can_read(left):
        return torch.from_numpy(left.numpy() @ right.numpy())
    with float32_precision():
        return left @ right


def class_means(rows: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """(..., rows, dim) to (..., classes, dim), for the labels that occur, in order."""
    members = functional.one_hot(labels.unique(return_inverse=True)[1]).to(rows).T
    return members @ rows / members.sum(1, keepdim=True)


def column_moments(rows: torch.Tensor) -> torch.Tensor:
    """The columns' means and variances, (2, dim). In slices, since torch's own `var` is slow down columns."""
    mean = rows.mean(0)
    squares = torch.stack([(part - mean).square_().sum(0) for part in rows.split(256)])
    return torch.stack([mean, squares.sum(0) / len(rows)])


def total_variance(rows: torch.Tensor) -> float:
    """The sum of the columns' variances, or one if there is none: the unit of scale-free settings."""
    return float(column_moments(rows)[1].sum()) or 1.0


def step_scale(width: int) -> float:
    """Adam moves every weight about equally far, so a step changes a wide layer's outputs more. This offsets that."""
    return min(1.0, (256 / width) ** 0.5)


def squared_distances(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    cross = product(left, right.mT).mul_(-2)
    return cross.add_(left.square().sum(-1).unsqueeze(-1)).add_(right.square().sum(-1).unsqueeze(-2)).clamp_min_(0)


def principal_directions(rows: torch.Tensor, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The leading directions (dim, at most `count`) of centred rows, and all their non-zero singular values.

    Only directions that the rows span are returned. The Gram matrix is taken on the shorter side.
    """
    floor = _RANK_TOLERANCE**2 * float(rows.square().sum())
    centred = rows.double() - rows.double().mean(0)
    tall = len(centred) > centred.shape[1]
    short = centred.T if tall else centred
    squares, vectors = torch.linalg.eigh(product(short, short.T))
    values = squares[squares > floor].flip(0).sqrt()
    leading = vectors.flip(1)[:, : min(count, len(values))]
    return (leading if tall else centred.T @ leading / values[: leading.shape[1]]).to(rows.dtype), values


def generalised_eigh(
    left: torch.Tensor | Operator, right: torch.Tensor, count: int, vectors: bool = True
) -> tuple[torch.Tensor, torch.Tensor]:
    """The `count` largest solutions of `left w = γ right w`, largest first, with wᵀ right w = 1.

    `right` is positive definite: a matrix, or the diagonal blocks (blocks, d, d) of one. `left` is a symmetric matrix,
    or a function that multiplies by one, which then need never be formed. Without `vectors` the second result is empty,
    and the gradient of the first is finite at repeated eigenvalues.
    """
    factor, failed = torch.linalg.cholesky_ex(right)
    if not right.is_meta and failed.any():
        raise SceneviewsError(
            "the covariance of the features is singular or not finite, so no projection can be found; "
            "regularise the model more (a larger ridge or shrinkage), or lower its learning rate"
        )
    size = right.shape[:-1].numel()

    def solve(columns: torch.Tensor, transposed: bool = False) -> torch.Tensor:
        blocks = columns.reshape(*right.shape[:-1], -1)
        solved: torch.Tensor = torch.linalg.solve_triangular(
            factor.mT if transposed else factor, blocks, upper=transposed
        )
        return solved.reshape(size, -1)

    if isinstance(left, torch.Tensor):
        whitened = solve(solve(left).T)
        if not vectors:
            return torch.linalg.eigvalsh(whitened).flip(0)[:count], left.new_empty(0)
        values, basis = _largest(whitened, count)
    else:
        values, basis = _block_lanczos(lambda columns: solve(left(solve(columns, True))), size, count, right)
    basis = solve(basis, True)
    return values, basis * basis.take_along_dim(basis.abs().argmax(0, keepdim=True), 0).sign()


def _largest(matrix: torch.Tensor, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    values, basis = torch.linalg.eigh(matrix)
    return values.flip(0)[:count], basis.flip(1)[:, :count]


def _block_lanczos(multiply: Operator, size: int, count: int, like: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Grow a Krylov basis until the leading Ritz pairs are exact. A small problem is solved whole."""
    generator = torch.Generator().manual_seed(0)

    def noise() -> torch.Tensor:
        return torch.randn(size, count, generator=generator).to(like)

    basis = images = like.new_empty(0, size)  # One vector a row, so that appending copies no strides.
    block, steps = noise(), _FIRST_STEPS
    while size > _SMALL_PROBLEM and len(basis) + steps * count < size // 2:
        known = len(basis)
        basis, images = (torch.cat([rows, like.new_empty(steps * count, size)]) for rows in (basis, images))
        for start in range(known, len(basis), count):
            # The trace of noise keeps the block independent once the basis holds an invariant subspace.
            block = block + 1e-12 * block.norm() / size * noise()
            for _ in range(2):
                block = torch.linalg.qr(block - (block.T @ basis[:start].T @ basis[:start]).T).Q
            basis[start : start + count] = block.T
            block = multiply(block)
            images[start : start + count] = block.T
        values, weights = _largest(basis @ images.T, count)
        found = weights.T @ basis
        if (weights.T @ images - values[:, None] * found).norm() <= _RESIDUAL * values.norm():
            return values, found.T
        steps = 1 + len(basis) // count // 3
    return _largest(multiply(torch.eye(size).to(like)), count)
