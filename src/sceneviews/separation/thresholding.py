"""Singular value thresholding, the costly step of RPCA, three ways.

Each takes wide matrices (batch, rows, columns) and a threshold relative to a spectral norm of about one. It returns
them with every singular value lowered by the threshold, and floored at zero.
"""

import math

import numpy as np
import torch

from sceneviews.core.linalg import product

# Squaring leaves float32 about three digits of a singular value this far below the largest.
_FLOAT32_GRAM_LIMIT = 4e-3


def by_svd(matrices: torch.Tensor, threshold: float) -> torch.Tensor:
    """The plain form, as the reference."""
    left, values, right = torch.linalg.svd(matrices, full_matrices=False)
    lowered: torch.Tensor = left * (values - threshold).clamp_min(0).unsqueeze(-2) @ right
    return lowered


def by_eigh(matrices: torch.Tensor, threshold: float) -> torch.Tensor:
    """Through the eigenvectors of the small Gram matrix, in float64 once the threshold needs it."""
    precise = matrices if threshold > _FLOAT32_GRAM_LIMIT else matrices.double()
    squares, vectors = _eigh(product(precise, precise.mT))
    weights = 1 - threshold * squares.clamp_min(threshold**2).rsqrt()
    rank = int((squares > threshold**2).sum(-1).max())
    kept = slice(squares.shape[-1] - rank, None)
    basis = (vectors[..., kept] * weights[..., None, kept].clamp_min(0).sqrt()).to(matrices.dtype)
    if 2 * rank < matrices.shape[-2]:
        return product(basis, product(basis.mT, matrices))
    return product(product(basis, basis.mT), matrices)


def _eigh(matrices: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    # NumPy is the faster in float64, but has no float32 solver.
    if matrices.is_cpu and matrices.dtype == torch.float64:
        values, vectors = np.linalg.eigh(matrices.numpy())
        return torch.from_numpy(values), torch.from_numpy(vectors)
    found = torch.linalg.eigh(matrices)
    return found.eigenvalues, found.eigenvectors


def by_products(matrices: torch.Tensor, threshold: float) -> torch.Tensor:
    """By matrix products alone, which a GPU runs in batches and without waiting for the host.

    With the polar form X = H Q, the result is (H - t) P Q, where P projects on the eigenvalues of H above t.
    Both Q and P are polar factors.
    """
    bound = 2.0  # The iterates' spectral norm stays below this.
    orthogonal = _polar(matrices / bound, threshold / bound / 2)
    shifted = matrices @ orthogonal.mT
    shifted = (shifted + shifted.mT) / 2
    shifted.diagonal(dim1=-2, dim2=-1).sub_(threshold)
    sign = _polar(shifted / bound, threshold / bound / 100)
    return torch.baddbmm(shifted, shifted, sign, beta=0.5, alpha=0.5) @ orthogonal


def _polar(matrices: torch.Tensor, smallest: float) -> torch.Tensor:
    """Drive the singular values in [smallest, 1] to one, by scaled Newton-Schulz steps."""
    while smallest < 1 - torch.finfo(matrices.dtype).eps:
        # The best scale would send the largest values down to the smallest, and rounding would swamp them.
        scale = min(math.sqrt(3 / (1 + smallest + smallest**2)), 1.69)
        matrices = torch.baddbmm(matrices, matrices @ matrices.mT, matrices, beta=1.5 * scale, alpha=-0.5 * scale**3)
        smallest = 1.5 * scale * smallest - 0.5 * (scale * smallest) ** 3
    return matrices
