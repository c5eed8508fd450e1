"""Singular value thresholding, the costly step of RPCA, by decompositions. `products.py` does it without them.

Each solver takes wide matrices (batch, rows, columns) and a threshold relative to a spectral norm of about one. It
returns them with every singular value lowered by the threshold, and floored at zero.
"""

from typing import NamedTuple

import numpy as np
import torch

from sceneviews.core.linalg import product

_FLOAT32_RANGE = 250
"""Squaring leaves float32 about three digits of a singular value that is this many times below the largest."""
_FLOAT32_FLOOR = 1e-5
"""Under this threshold, float32's rounding of the largest directions is no longer small beside it."""
_SPARE_DIRECTIONS = 32
"""Tracked beyond twice the last rank. The rank grows by about a third a step, and spare directions aid convergence."""
_TRACKED_SHARE = 0.3
"""Tracking more than this share of all directions costs as much as finding them all."""
_FEW_DIRECTIONS = 100
"""Fewer get a second step of subspace iteration. It is cheap, and the errors of early iterations weigh the most."""
_CROWDED_SHARE = 0.7
"""If more than this share of the tracked directions pass the threshold, some that pass may have been missed."""


def by_svd(matrices: torch.Tensor, threshold: float) -> torch.Tensor:
    """The plain form, as the reference."""
    left, values, right = torch.linalg.svd(matrices, full_matrices=False)
    lowered: torch.Tensor = left * (values - threshold).clamp_min(0).unsqueeze(-2) @ right
    return lowered


def by_eigh(matrices: torch.Tensor, threshold: float) -> torch.Tensor:
    """Through the eigenvectors of the small Gram matrix, in float64 once the threshold needs it."""
    precise = matrices if threshold * _FLOAT32_RANGE > 1 else matrices.double()
    return _apply(_spectrum(precise, threshold).shrinking_factor(threshold).to(matrices.dtype), matrices)


class _Spectrum(NamedTuple):
    """Squared singular values (..., count), largest first, and their left singular vectors (..., rows, count)."""

    squares: torch.Tensor
    vectors: torch.Tensor

    def to(self, dtype: torch.dtype) -> "_Spectrum":
        return _Spectrum(self.squares.to(dtype), self.vectors.to(dtype))

    def count_above(self, value: float) -> int:
        return int((self.squares > value**2).sum(-1).max())

    def shrinking_factor(self, threshold: float) -> torch.Tensor:
        """B, of (..., rows, rank), such that B Bᵀ X is X with its singular values lowered."""
        rank = self.count_above(threshold)
        shares = 1 - threshold * self.squares[..., None, :rank].clamp_min(threshold**2).rsqrt()
        return self.vectors[..., :rank] * shares.clamp_min(0).sqrt()


def _spectrum(matrices: torch.Tensor, threshold: float) -> _Spectrum:
    gram = product(matrices, matrices.mT)
    # A sound in digital silence has low rank. Unshifted, LAPACK reduces the rest to denormals and fails to converge.
    gram.diagonal(dim1=-2, dim2=-1).add_(threshold**2)
    if gram.is_cpu and gram.dtype == torch.float64:  # NumPy is the faster in float64, but has no float32 solver.
        values, vectors = map(torch.from_numpy, np.linalg.eigh(gram.numpy()))
    else:
        values, vectors = torch.linalg.eigh(gram)
    return _Spectrum(values.flip(-1) - threshold**2, vectors.flip(-1))


def _apply(factor: torch.Tensor, matrices: torch.Tensor) -> torch.Tensor:
    """B Bᵀ X, in the cheaper order."""
    rows, rank = factor.shape[-2:]
    if 2 * rank < rows:
        return product(factor, product(factor.mT, matrices))
    return product(product(factor, factor.mT), matrices)


class Tracking:
    """Thresholds the successive iterates of one matrix, whose leading directions move little from one to the next.

    While few singular values pass the threshold, subspace iteration from the last directions finds them. Once many do,
    the largest are still found that way. The rest then span a range that float32 can square.
    """

    def __init__(self) -> None:
        self._last: _Spectrum | None = None
        self._rank = 0
        self._random = torch.Generator().manual_seed(0)

    def __call__(self, matrices: torch.Tensor, threshold: float) -> torch.Tensor:
        (matrix,) = matrices
        limit = _TRACKED_SHARE * len(matrix)
        if threshold < _FLOAT32_FLOOR or limit < 2 * _SPARE_DIRECTIONS:
            return by_eigh(matrices, threshold)
        while (count := 2 * self._rank + _SPARE_DIRECTIONS) <= limit:
            basis, projected = _iterate(matrix, self._start(matrix, count), 2 if count < _FEW_DIRECTIONS else 1)
            inner = _spectrum(projected.double(), threshold).to(matrix.dtype)
            self._last = _Spectrum(inner.squares, product(basis, inner.vectors))
            self._rank = inner.count_above(threshold)
            if self._rank <= _CROWDED_SHARE * count:
                factor = inner.shrinking_factor(threshold)
                return product(product(basis, factor), product(factor.T, projected))[None]
        return self._in_two_ranges(matrix, threshold)[None]

    def _start(self, matrix: torch.Tensor, count: int) -> torch.Tensor:
        """The last leading directions, filled up with random ones."""
        known = matrix[:, :0] if self._last is None else self._last.vectors[:, :count]
        fresh = torch.randn(len(matrix), count - known.shape[1], generator=self._random).to(matrix)
        return torch.cat([known, fresh - product(known, product(known.T, fresh))], 1)

    def _in_two_ranges(self, matrix: torch.Tensor, threshold: float) -> torch.Tensor:
        assert self._last is not None
        count = max(1, self._last.count_above(threshold * _FLOAT32_RANGE))
        basis, projected = _iterate(matrix, self._start(matrix, count), 1)
        large = _spectrum(projected.double(), threshold).to(matrix.dtype)
        rest = product(basis, projected)
        small = _spectrum(torch.sub(matrix, rest, out=rest), threshold)
        # Cleared of the large directions, the small ones can be applied to the whole matrix.
        vectors = small.vectors[:, : small.count_above(threshold)]
        vectors = vectors - product(basis, product(basis.T, vectors))
        self._last = _Spectrum(
            torch.cat([large.squares, small.squares[: vectors.shape[1]]]),
            torch.cat([product(basis, large.vectors), vectors], 1),
        )
        return _apply(self._last.shrinking_factor(threshold), matrix)


def _iterate(matrix: torch.Tensor, basis: torch.Tensor, steps: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Subspace iteration: an orthonormal basis Q that is nearer the leading left singular vectors, and Qᵀ X."""
    for _ in range(steps):
        basis = torch.linalg.qr(product(matrix, product(basis.T, matrix).T)).Q
    return basis, product(basis.T, matrix)
