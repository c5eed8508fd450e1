"""Accuracy, its breakdowns and its uncertainty."""

from dataclasses import dataclass

import numpy as np

from sceneviews.evaluation.records import SystemScores

_RESAMPLES = 2_000
_CALIBRATION_BINS = 10


@dataclass(frozen=True)
class ClassScores:
    """An entry for each class. Precision is NaN where it was never predicted, and recall where it has no clips."""

    clips: np.ndarray
    precision: np.ndarray
    recall: np.ndarray
    f1: np.ndarray


@dataclass(frozen=True)
class Calibration:
    """Predictions in bins of one `width`, by their probability. Each array has an entry for each bin with clips."""

    width: float
    centre: np.ndarray
    clips: np.ndarray
    probability: np.ndarray
    accuracy: np.ndarray

    def error(self) -> float:
        """The expected calibration error: the gap between probability and accuracy, as a mean over the clips."""
        return float(np.average(np.abs(self.probability - self.accuracy), weights=self.clips))


def confusion(labels: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Counts of clips. Rows are the true classes, and columns the predicted ones."""
    return np.bincount(labels * classes + predicted, minlength=classes**2).reshape(classes, classes)


def scores(labels: np.ndarray, predicted: np.ndarray) -> SystemScores:
    """One system's scores on one fold."""
    correct = labels == predicted
    recalls = list(accuracy_by(correct, labels).values())
    return SystemScores(accuracy=float(correct.mean()), macro_accuracy=float(np.mean(recalls)), accuracy_std=None)


def mean_over_folds(folds: list[SystemScores]) -> SystemScores:
    accuracies = [fold.accuracy for fold in folds]
    return SystemScores(
        accuracy=float(np.mean(accuracies)),
        macro_accuracy=float(np.mean([fold.macro_accuracy for fold in folds])),
        accuracy_std=spread(accuracies),
    )


def class_scores(matrix: np.ndarray) -> ClassScores:
    """Precision, recall and F1 from a confusion matrix."""
    right, clips, predictions = matrix.diagonal(), matrix.sum(1), matrix.sum(0)
    with np.errstate(invalid="ignore"):
        return ClassScores(clips, right / predictions, right / clips, 2 * right / (clips + predictions))


def calibration(probability: np.ndarray, correct: np.ndarray) -> Calibration:
    """`probability` is that of each clip's predicted class."""
    bins = np.minimum((probability * _CALIBRATION_BINS).astype(int), _CALIBRATION_BINS - 1)
    filled, numbers, clips = np.unique(bins, return_inverse=True, return_counts=True)
    return Calibration(
        width=1 / _CALIBRATION_BINS,
        centre=(filled + 0.5) / _CALIBRATION_BINS,
        clips=clips,
        probability=np.bincount(numbers, probability) / clips,
        accuracy=np.bincount(numbers, correct) / clips,
    )


def pooled_verdicts(probabilities: np.ndarray, labels: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Whether each unit's verdict is right, which comes from the mean probabilities of all its clips.

    A unit with clips of several classes has no right verdict and is left out. Pooling each of its classes apart would
    use the true labels to form the pools, which nobody can do on new data.
    """
    _, first_clips, numbers = np.unique(units, return_index=True, return_inverse=True)
    sums = np.zeros((len(first_clips), probabilities.shape[1]))
    np.add.at(sums, numbers, probabilities)
    classes = labels[first_clips]
    of_one_class = np.bincount(numbers, labels != classes[numbers]) == 0
    correct: np.ndarray = sums.argmax(1)[of_one_class] == classes[of_one_class]
    return correct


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


def mistakes(matrix: np.ndarray) -> list[tuple[int, int]]:
    """The true class and the wrong class of each kind of mistake in a confusion matrix, the most frequent first."""
    true, wrong = np.nonzero(matrix - np.diag(matrix.diagonal()))
    order = np.argsort(-matrix[true, wrong], kind="stable")
    return list(zip(true[order].tolist(), wrong[order].tolist(), strict=True))


def ranking_area(higher: np.ndarray, lower: np.ndarray) -> float:
    """The area under the ROC curve: the chance that a value of `higher` exceeds one of `lower`, with ties as half."""
    ordered = np.sort(lower)
    return float((ordered.searchsorted(higher, "left") + ordered.searchsorted(higher, "right")).mean() / 2 / len(lower))
