"""Singular value thresholding by matrix products alone, which a GPU runs in batches and without waiting for the host.

It computes the part that is cut off, whose singular values are min(σ, t). That part is as small as the threshold t, so
rounding errors in it are small beside t too. Everything is built from one polynomial, the scaled Newton-Schulz step.
"""

import math
from collections.abc import Iterator

import torch
from torch.nn import functional

from sceneviews.core.precision import float32_precision

_NORM_BOUND = 2.0
"""The iterates' spectral norm stays below this."""
_ALIGNMENT = 8
"""Tensor cores take matrices whose sides are multiples of this."""
_MAX_SCALE = 1.69
"""A step of this scale sends [0.05, 1] into [0.12, 1]. A larger one would send 1 near 0, where rounding swamps it."""
_FOLDED_THRESHOLD = 0.12
_SIGN_GAP = 0.01
"""Singular values within this share of the threshold may be taken for either side, where both give nearly the same."""
_TF32_THRESHOLD = 3e-3
"""Errors of the first iterations, which have larger thresholds, stay in the result. Those need exact float32."""
_ERROR = 3e-6
"""The error allowed in the cut part. So the smaller the threshold, the fewer steps it takes."""
_MAX_RELATIVE_ERROR = 1e-2


def by_products(matrices: torch.Tensor, threshold: float) -> torch.Tensor:
    """Lower every singular value of wide matrices (batch, rows, columns) by the threshold, and floor it at zero."""
    rows, columns = matrices.shape[-2:]
    padded = functional.pad(matrices, (0, -columns % _ALIGNMENT, 0, -rows % _ALIGNMENT))
    with float32_precision(tf32=threshold < _TF32_THRESHOLD):
        folded, level = _fold(padded.div_(_NORM_BOUND), threshold / _NORM_BOUND)
        accuracy = min(_ERROR / threshold, _MAX_RELATIVE_ERROR)
        cut = _cut_shares(folded @ folded.mT, level, accuracy) @ folded
    return torch.sub(matrices, cut[..., :rows, :columns], alpha=threshold / level)


def _image(value: float, scale: float) -> float:
    """Where a Newton-Schulz step sends a singular value."""
    return 1.5 * scale * value - 0.5 * (scale * value) ** 3


def _step(matrices: torch.Tensor, scale: float) -> torch.Tensor:
    return torch.baddbmm(matrices, matrices @ matrices.mT, matrices, beta=1.5 * scale, alpha=-0.5 * scale**3)


def _scales(smallest: float, accuracy: float) -> Iterator[float]:
    """The scales of the steps that drive all of [smallest, 1] to within `accuracy` of one."""
    while smallest < 1 - accuracy:
        scale = min(math.sqrt(3 / (1 + smallest + smallest**2)), _MAX_SCALE)
        yield scale
        smallest = _image(smallest, scale)


def _fold(matrices: torch.Tensor, level: float) -> tuple[torch.Tensor, float]:
    """Narrow the range, so that float32 can square it, and return the threshold's new level.

    Singular values up to the threshold keep their proportions, and larger ones land between it and one.
    """
    while _image(level, _MAX_SCALE) <= _FOLDED_THRESHOLD:
        matrices, level = _step(matrices, _MAX_SCALE), _image(level, _MAX_SCALE)
    return matrices, level


def _cut_shares(gram: torch.Tensor, level: float, accuracy: float) -> torch.Tensor:
    """From the Gram matrix, whose eigenvalues are σ², the matrix whose eigenvalues are min(1, level / σ)."""
    identity = torch.eye(gram.shape[-1], dtype=gram.dtype, device=gram.device).expand_as(gram)
    # Coupled steps towards the square root and its inverse. They are exact from just under the level up.
    first, *others = _scales(0.9 * level, accuracy)
    root, largest = gram, 1.5 * first * level
    inverse = step = 1.5 * first * identity - 0.5 * first**3 * gram
    for scale in others:
        root = root @ step
        step = torch.baddbmm(identity, inverse, root, beta=1.5 * scale, alpha=-0.5 * scale**3)
        inverse, largest = step @ inverse, 1.5 * scale * largest
    excess = level * (inverse + inverse.mT) / 2 - identity
    # The projector on the eigenvalues that exceed one comes from the matrix sign.
    bound = max(1.0, largest - 1)
    sign = excess / bound
    for scale in _scales(_SIGN_GAP / bound, accuracy):
        sign = _step(sign, scale)
    projector = (identity + sign) / 2
    return identity + excess - projector @ excess @ projector
