"""Accuracy, its breakdowns and its uncertainty."""

import numpy as np

_RESAMPLES = 2_000


def confusion(labels: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Rows are the true classes."""
    import torch
    from torchmetrics.functional.classification import multiclass_confusion_matrix

    return multiclass_confusion_matrix(torch.as_tensor(predicted), torch.as_tensor(labels), classes).numpy()


def scores(labels: np.ndarray, predicted: np.ndarray, classes: int) -> dict[str, float]:
    """Macro accuracy is the mean recall of the classes that have test clips."""
    matrix = confusion(labels, predicted, classes)
    right, sizes = matrix.diagonal(), matrix.sum(1)
    return {
        "accuracy": float(right.sum() / sizes.sum()),
        "macro_accuracy": float(np.mean(right[sizes > 0] / sizes[sizes > 0])),
    }


def spread(values: list[float]) -> float | None:
    """The sample standard deviation, if there is more than one value."""
    return float(np.std(values, ddof=1)) if len(values) > 1 else None


def accuracy_by(correct: np.ndarray, keys: np.ndarray) -> dict[str, float]:
    names, numbers = np.unique(keys, return_inverse=True)
    return dict(zip(names.tolist(), (np.bincount(numbers, correct) / np.bincount(numbers)).tolist(), strict=True))


def interval(values: np.ndarray, units: np.ndarray, folds: np.ndarray) -> tuple[float, float]:
    """A 95% bootstrap interval for the mean over folds of the mean value, resampling whole units such as locations."""
    _, fold_numbers, fold_sizes = np.unique(folds, return_inverse=True, return_counts=True)
    weights, numbers = 1 / fold_sizes[fold_numbers], np.unique(units, return_inverse=True)[1]
    sums, sizes = np.bincount(numbers, weights * values), np.bincount(numbers, weights)
    random = np.random.default_rng(0)
    draws = (random.integers(len(sums), size=len(sums)) for _ in range(_RESAMPLES))
    low, high = np.quantile([sums[draw].sum() / sizes[draw].sum() for draw in draws], [0.025, 0.975])
    return float(low), float(high)


def most_confused(matrix: np.ndarray) -> tuple[int, int]:
    """The true class and the wrong class of the most frequent mistake."""
    true, wrong = np.unravel_index(np.where(np.eye(len(matrix)), -1, matrix).argmax(), matrix.shape)
    return int(true), int(wrong)


def ranking_area(higher: np.ndarray, lower: np.ndarray) -> float:
    """The area under the ROC curve: the chance that a value of `higher` exceeds one of `lower`, with ties as half."""
    ordered = np.sort(lower)
    return float((ordered.searchsorted(higher, "left") + ordered.searchsorted(higher, "right")).mean() / 2 / len(lower))
