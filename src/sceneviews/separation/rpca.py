"""Robust PCA: minimise ‖L‖* + λ‖S‖₁ subject to L + S = M, by the inexact augmented Lagrangian method."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
import torch
from torch.nn import functional

from sceneviews.core.cores import map_on_cores, torch_threads
from sceneviews.core.errors import SceneviewsError
from sceneviews.core.linalg import as_tensor, product
from sceneviews.core.precision import float32_precision
from sceneviews.separation import products, thresholding

Solver = Literal["auto", "tracking", "eigh", "products", "svd"]
Thresholding = Callable[[torch.Tensor, float], torch.Tensor]
_SOLVERS: dict[str, Thresholding] = {
    "eigh": thresholding.by_eigh,
    "products": products.by_products,
    "svd": thresholding.by_svd,
}
_FIRST_THRESHOLD = 1 / 1.25
_GROWTH = 1.5
_MAX_GROWTH = 1e7
_MAX_POWER_STEPS = 200


class Decomposition(NamedTuple):
    low_rank: torch.Tensor
    sparse: torch.Tensor
    iterations: torch.Tensor
    converged: torch.Tensor


class _Problem(NamedTuple):
    sparsity: float
    tolerance: float
    max_iterations: int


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
    float64 input is solved in float64, anything else in float32. `auto` is `products` on a GPU, and on a CPU `tracking`
    in float32 and `eigh` in float64. A matrix on which the solver fails is solved again by the float64 SVD.
    """
    matrices = as_tensor(matrices, "the matrices")
    if matrices.ndim < 2 or 0 in matrices.shape:
        raise SceneviewsError(f"rpca needs matrices shaped (..., m, n), not {tuple(matrices.shape)}")
    if solver not in get_args(Solver) or min(sparsity, tolerance, max_iterations) <= 0:
        raise SceneviewsError(f"rpca needs positive settings and a solver among {', '.join(get_args(Solver))}")
    if solver == "auto":
        solver = _best_solver(matrices)
    tall = matrices.shape[-2] > matrices.shape[-1]
    wide = matrices.mT if tall else matrices
    stack = wide.reshape(-1, *wide.shape[-2:])
    problem = _Problem(sparsity, tolerance, max_iterations)

    @float32_precision()
    def solve(batch: torch.Tensor) -> Decomposition:
        if solver != "tracking":
            return _solve_safely(batch, _SOLVERS[solver], problem)
        # It switches between torch and NumPy many times, and the idle threads of each would hold up the other's.
        with torch_threads(1):
            return _solve_safely(batch, thresholding.Tracking(), problem)

    one_by_one = stack.is_cpu or solver == "tracking"
    parts = map_on_cores(solve, stack.split(1 if one_by_one else len(stack)), stack.device)
    low_rank, sparse, iterations, converged = (torch.cat(field) for field in zip(*parts, strict=True))
    low_rank, sparse = (part.view(wide.shape).mT if tall else part.view(wide.shape) for part in (low_rank, sparse))
    return Decomposition(low_rank, sparse, iterations.view(wide.shape[:-2]), converged.view(wide.shape[:-2]))


def _best_solver(matrices: torch.Tensor) -> Solver:
    if not matrices.is_cpu:
        return "products"
    return "tracking" if matrices.dtype == torch.float32 else "eigh"


def _solve_safely(matrices: torch.Tensor, lower: Thresholding, problem: _Problem) -> Decomposition:
    """No numerical failure gets out. If the SVD fails too, the matrix is left whole and counts as not converged."""
    found = _attempt(matrices, lower, problem)
    if matrices.is_meta:
        return found
    for number in (found.iterations == 0).nonzero().flatten().tolist():
        again = _attempt(matrices[number, None].cpu().double(), thresholding.by_svd, problem)
        for field, value in zip(found, again, strict=True):
            field[number] = value[0]
    return found


def _attempt(matrices: torch.Tensor, lower: Thresholding, problem: _Problem) -> Decomposition:
    """A matrix that fails comes back whole as its low-rank part, after zero iterations."""
    try:
        return _solve(matrices, lower, problem)
    except (torch.linalg.LinAlgError, np.linalg.LinAlgError):
        iterations = torch.zeros(len(matrices), dtype=torch.long, device=matrices.device)
        return Decomposition(matrices.clone(), torch.zeros_like(matrices), iterations, iterations.bool())


def _solve(matrices: torch.Tensor, lower: Thresholding, problem: _Problem) -> Decomposition:
    """Each matrix is scaled to a spectral norm of one, so all share one schedule of thresholds."""
    weight = problem.sparsity / matrices.shape[-1] ** 0.5
    peak = _nonzero(matrices.abs().amax((-2, -1), keepdim=True))
    # Entries far too small to matter become zero, since their squares would be denormal, which is slow and inexact.
    target = functional.hardshrink(matrices / peak, torch.finfo(matrices.dtype).eps ** 2).contiguous()
    norm = _nonzero(_spectral_norm(target))
    target /= norm
    goal = problem.tolerance * torch.linalg.matrix_norm(target)
    threshold = _FIRST_THRESHOLD
    # The multiplier divided by the penalty is `decay * excess`.
    excess, decay = target / (1 / (norm * weight)).clamp_min(1), threshold
    low_rank, shifted, clipped = torch.zeros_like(target), torch.empty_like(target), torch.empty_like(target)
    final_low_rank, final_sparse = target, target.new_zeros(())
    converged, stopped = (torch.zeros_like(goal, dtype=torch.bool) for _ in range(2))
    iterations = torch.zeros_like(goal, dtype=torch.long)
    for step in range(1, problem.max_iterations + 1):
        # S before L, as in the MATLAB code behind the paper. S is `shifted - clipped`.
        torch.sub(target, low_rank, out=shifted).add_(excess, alpha=decay)
        torch.clamp(shifted, -weight * threshold, weight * threshold, out=clipped)
        without_sparse = low_rank.add_(clipped)
        low_rank = lower(without_sparse, threshold)
        previous_excess, excess = excess, without_sparse.sub_(low_rank)
        residual = torch.linalg.matrix_norm(torch.sub(excess, previous_excess, alpha=decay, out=previous_excess))
        finishing = ~stopped & ((residual <= goal) if step < problem.max_iterations else residual.isfinite())
        converged |= finishing & (residual <= goal)
        iterations += step * finishing
        stopped |= finishing | ~residual.isfinite()
        # The host waits for the device here, once for the whole batch.
        if target.is_meta or finishing.any():
            final_low_rank = torch.where(finishing[:, None, None], low_rank, final_low_rank)
            final_sparse = torch.where(finishing[:, None, None], shifted.sub_(clipped), final_sparse)
        if not target.is_meta and stopped.all():
            break
        following = max(threshold / _GROWTH, _FIRST_THRESHOLD / _MAX_GROWTH)
        decay, threshold = following / threshold, following
    low_rank, sparse = ((part.expand_as(target) * norm).mul_(peak) for part in (final_low_rank, final_sparse))
    return Decomposition(low_rank, sparse, iterations, converged)


def _spectral_norm(matrices: torch.Tensor) -> torch.Tensor:
    """The largest singular value, (batch, 1, 1), by power iteration. A positive start suits a spectrogram."""
    start = torch.rand(matrices.shape[-2], generator=torch.Generator().manual_seed(0))
    vector = start.to(matrices).repeat(len(matrices), 1, 1)
    estimate = matrices.new_zeros(len(matrices), 1, 1)
    for _ in range(_MAX_POWER_STEPS):
        image = product(vector / _nonzero(torch.linalg.matrix_norm(vector, keepdim=True)), matrices)
        previous, estimate = estimate, torch.linalg.matrix_norm(image, keepdim=True)
        if matrices.is_meta or (estimate - previous <= 8 * torch.finfo(matrices.dtype).eps * estimate).all():
            break
        vector = product(image, matrices.mT)
    return estimate


def _nonzero(scale: torch.Tensor) -> torch.Tensor:
    return torch.where(scale > 0, scale, 1)
