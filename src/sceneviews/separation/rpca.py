"""Robust PCA: minimise ‖L‖* + λ‖S‖₁ subject to L + S = M, by the inexact augmented Lagrangian method."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import torch

from sceneviews.core.errors import SceneviewsError
from sceneviews.core.hardware import map_on_cores
from sceneviews.core.linalg import as_tensor
from sceneviews.separation import thresholding

Solver = Literal["auto", "eigh", "products", "svd"]
_SOLVERS = {"eigh": thresholding.by_eigh, "products": thresholding.by_products, "svd": thresholding.by_svd}
_FIRST_THRESHOLD = 1 / 1.25
_GROWTH = 1.5
_MAX_GROWTH = 1e7


class Decomposition(NamedTuple):
    low_rank: torch.Tensor
    sparse: torch.Tensor
    iterations: torch.Tensor
    converged: torch.Tensor


@torch.no_grad()
def rpca(
    matrices: Any,
    *,
    sparsity: float = 1.0,
    tolerance: float = 1e-4,
    max_iterations: int = 100,
    solver: Solver = "auto",
) -> Decomposition:
    """Split each matrix of (..., m, n) into a low-rank and a sparse part, on the device that holds it.

    λ is `sparsity / √max(m, n)`. Each matrix stops on its own, when ‖M - L - S‖ / ‖M‖ is below `tolerance`.
    float64 input is solved in float64, anything else in float32. `auto` is `eigh` on a CPU and `products` on a GPU.
    """
    matrices = as_tensor(matrices, "the matrices")
    if matrices.ndim < 2 or 0 in matrices.shape:
        raise SceneviewsError(f"rpca needs matrices shaped (..., m, n), not {tuple(matrices.shape)}")
    if solver == "auto":
        solver = "eigh" if matrices.is_cpu else "products"
    if solver not in _SOLVERS or min(sparsity, tolerance, max_iterations) <= 0:
        raise SceneviewsError(f"rpca needs positive settings and a solver among auto, {', '.join(_SOLVERS)}")
    tall = matrices.shape[-2] > matrices.shape[-1]
    wide = matrices.mT if tall else matrices
    stack = wide.reshape(-1, *wide.shape[-2:])

    def solve(batch: torch.Tensor) -> Decomposition:
        return _solve(batch, _SOLVERS[solver], sparsity, tolerance, max_iterations)

    parts = map_on_cores(solve, stack.split(1 if stack.is_cpu else len(stack)), stack.device)
    low_rank, sparse, iterations, converged = (torch.cat(field) for field in zip(*parts, strict=True))
    low_rank, sparse = (part.view(wide.shape).mT if tall else part.view(wide.shape) for part in (low_rank, sparse))
    return Decomposition(low_rank, sparse, iterations.view(wide.shape[:-2]), converged.view(wide.shape[:-2]))


def _solve(
    matrices: torch.Tensor,
    lower: Callable[[torch.Tensor, float], torch.Tensor],
    sparsity: float,
    tolerance: float,
    max_iterations: int,
) -> Decomposition:
    """Each matrix is scaled to a spectral norm of one, so all share one schedule of thresholds."""
    weight = sparsity / matrices.shape[-1] ** 0.5
    peak = _nonzero(matrices.abs().amax((-2, -1), keepdim=True))
    target = (matrices / peak).contiguous()
    norm = _nonzero(_spectral_norm(target))
    target = target / norm
    goal = tolerance * torch.linalg.matrix_norm(target)
    threshold = _FIRST_THRESHOLD
    dual = target * (threshold / (1 / (norm * weight)).clamp_min(1))  # The multiplier divided by the penalty.
    low_rank, final_low_rank, final_sparse = (torch.zeros_like(target) for _ in range(3))
    done = torch.zeros_like(goal, dtype=torch.bool)
    iterations = torch.zeros_like(goal, dtype=torch.long)
    for step in range(1, max_iterations + 1):
        # S before L, as in the MATLAB code behind the paper. S is `shifted - clipped`.
        shifted = (target - low_rank).add_(dual)
        clipped = shifted.clamp(-weight * threshold, weight * threshold)
        without_sparse = low_rank.add_(clipped)
        low_rank = lower(without_sparse, threshold)
        excess = without_sparse.sub_(low_rank)
        met = torch.linalg.matrix_norm(dual.sub_(excess)) <= goal
        iterations += ~done
        if not target.is_cpu or met.any() or step == max_iterations:
            final_low_rank = torch.where(done[:, None, None], final_low_rank, low_rank)
            final_sparse = torch.where(done[:, None, None], final_sparse, shifted - clipped)
        done |= met
        # The one wait for the device in a step, shared by the whole batch.
        if not target.is_meta and done.all():
            break
        following = max(threshold / _GROWTH, _FIRST_THRESHOLD / _MAX_GROWTH)
        dual, threshold = excess.mul_(following / threshold), following
    return Decomposition(final_low_rank * norm * peak, final_sparse * norm * peak, iterations, done)


def _spectral_norm(matrices: torch.Tensor) -> torch.Tensor:
    """The largest singular value, by squaring the Gram matrix until one eigenvalue is all that is left."""
    gram = matrices @ matrices.mT
    power = gram
    for _ in range(4):
        power = power / _nonzero(torch.linalg.matrix_norm(power, keepdim=True))
        power = power @ power
    vector = power.take_along_dim(power.diagonal(dim1=-2, dim2=-1).argmax(-1)[:, None, None], -1)
    for _ in range(32):
        vector = power @ vector
        vector = vector / _nonzero(torch.linalg.matrix_norm(vector, keepdim=True))
    return (vector.mT @ gram @ vector).sqrt()


def _nonzero(scale: torch.Tensor) -> torch.Tensor:
    return torch.where(scale > 0, scale, 1)
