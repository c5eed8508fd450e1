"""How alike signals, vectors and views are."""

import numpy as np

_BINS = 16


def si_snr(estimate: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Scale-invariant signal-to-noise ratio in decibels, over the last axis."""
    estimate, reference = (_centred(np.asarray(signal, np.float64)) for signal in (estimate, reference))
    target = reference * (estimate * reference).sum(-1, keepdims=True) / np.square(reference).sum(-1, keepdims=True)
    ratio: np.ndarray = (np.square(target).sum(-1) + 1e-30) / (np.square(estimate - target).sum(-1) + 1e-20)
    return 10 * np.log10(ratio)


def cosine(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Row by row."""
    lengths = np.linalg.norm(first, axis=-1) * np.linalg.norm(second, axis=-1)
    similarity: np.ndarray = (first * second).sum(-1) / np.maximum(lengths, 1e-30)
    return similarity


def correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Pearson's, row by row."""
    return cosine(_centred(first), _centred(second))


def _centred(rows: np.ndarray) -> np.ndarray:
    centred: np.ndarray = rows - rows.mean(-1, keepdims=True)
    return centred


def mutual_information(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Between the coordinates of each pair of rows, from 0 (independent) to 1 (one determines the other).

    Coordinates go into equally filled bins, and the result is divided by its maximum, so that widths compare.
    """
    width = first.shape[1]
    bins = int(np.clip(np.sqrt(width / 4), 2, _BINS))
    left, right = (rows.argsort(1, kind="stable").argsort(1) * bins // width for rows in (first, second))
    cells = (np.arange(len(first))[:, None] * bins + left) * bins + right
    joint = np.bincount(cells.ravel(), minlength=len(first) * bins**2).reshape(-1, bins, bins) / width
    marginal = _entropy(joint.sum(1))
    shared: np.ndarray = 2 - _entropy(joint.reshape(len(first), -1)) / np.maximum(marginal, 1e-30)
    return shared


def _entropy(shares: np.ndarray) -> np.ndarray:
    entropy: np.ndarray = -(shares * np.log(np.maximum(shares, 1e-30))).sum(-1)
    return entropy


def cross_group_pairs(labels: np.ndarray, groups: np.ndarray, same_class: bool, count: int = 3_000) -> np.ndarray:
    """Seeded pairs of rows (2, pairs) from different groups, of one class or of two."""
    first, second = np.random.default_rng(0).integers(len(labels), size=(2, count * 2 * len(set(labels.tolist()))))
    wanted = (groups[first] != groups[second]) & ((labels[first] == labels[second]) == same_class)
    return np.stack([first, second])[:, wanted][:, :count]
