"""The sections of a run's page that break its score down: by class, by group and by confidence."""

from itertools import chain

import numpy as np

from sceneviews.core.records import LOCATION
from sceneviews.evaluation.metrics import accuracy_by, calibration, class_scores, mistakes
from sceneviews.evaluation.records import ScoredClips
from sceneviews.reporting import figures
from sceneviews.reporting.page import Section, one_line, percent

SYSTEM = "This system"
_MOST_CLASSES_DRAWN = 60
"""Past this many classes, a figure of them all cannot be read."""
_CONFUSED_CLASSES_DRAWN = 30
_MISTAKES_LISTED = 20
_MOST_GROUPS_DRAWN = 100


def confusion_sections(matrix: np.ndarray, classes: list[str]) -> list[Section]:
    """The whole matrix or, with many classes, its most confused part and a list of the commonest mistakes."""
    guide = (
        "Each row shows where one class's test clips went. The numbers count clips, and the colour is their share of "
        "the row. Anything off the diagonal is a mistake."
    )
    if len(classes) <= _MOST_CLASSES_DRAWN:
        return [_confusion_matrix(matrix, classes, list(range(len(classes))), guide)]
    commonest = mistakes(matrix)
    if not commonest:
        return [Section("Confusion matrix", f"No test clip was taken for another of the {len(classes):,} classes.")]
    shown = list(dict.fromkeys(chain.from_iterable(commonest)))[:_CONFUSED_CLASSES_DRAWN]
    guide += f" Of {len(classes):,} classes, these are the {len(shown)} in the most frequent mistakes."
    rows = [
        [classes[true], classes[wrong], matrix[true, wrong], percent(matrix[true, wrong] / matrix[true].sum())]
        for true, wrong in commonest[:_MISTAKES_LISTED]
    ]
    listed = Section(
        "The most frequent mistakes",
        "predictions.csv has every test clip.",
        table=[["True class", "Taken for", "Clips", "Share of the true class (%)"], *rows],
    )
    return [_confusion_matrix(matrix, classes, shown, guide), listed]


def _confusion_matrix(matrix: np.ndarray, classes: list[str], shown: list[int], guide: str) -> Section:
    counts, sizes = matrix[np.ix_(shown, shown)], matrix[shown].sum(1)
    names = [classes[number] for number in shown]
    columns = names
    if len(shown) < len(classes):
        counts, columns = np.column_stack([counts, sizes - counts.sum(1)]), [*names, "(any other class)"]
    shares = 100 * counts / sizes.clip(1)[:, None]
    labels = ("True class", "Predicted class", "Share of the row (%)")
    figure = figures.heat_map(shares, names, columns, labels, limits=(0, 100), counts=counts)
    return Section("Confusion matrix", guide, figure)


def precision_section(matrix: np.ndarray, classes: list[str]) -> Section:
    scores = class_scores(matrix)
    guide = (
        "Precision is the share of a class's predictions that are right, and recall is the share of its clips that "
        "are found. F1 is their harmonic mean. The lowest F1 comes first."
    )
    order = [number for number in np.argsort(scores.f1, kind="stable") if not np.isnan(scores.f1[number])]
    columns = (scores.precision, scores.recall, scores.f1)
    rows = [[classes[number], scores.clips[number], *(percent(part[number]) for part in columns)] for number in order]
    # A class that has clips and is never predicted counts as a precision of zero, as in scikit-learn.
    means = [percent(np.nan_to_num(part[scores.clips > 0]).mean()) for part in columns]
    header = ["Class", "Test clips", "Precision (%)", "Recall (%)", "F1 (%)"]
    last = ["Mean of the classes with test clips", scores.clips.sum(), *means]
    return Section("Precision, recall and F1", guide, table=[header, *rows, last])


def calibration_section(clips: ScoredClips) -> Section:
    binned = calibration(np.array(clips.probability), clips.correct())
    guide = (
        "Of the clips that get a probability of 80%, about 80% should be right. Points below the line are too "
        "confident, points above it too modest, and those of few clips say little. On average, probability and "
        f"accuracy are {100 * binned.error():.1f} points apart (the expected calibration error)."
    )
    return Section("Calibration", guide, figures.calibration_plot(binned))


def breakdown_sections(clips: ScoredClips, classes: list[str], correct: dict[str, np.ndarray]) -> list[Section]:
    """`correct` says which clips `SYSTEM` got right and, if there is one, which the baseline did."""
    sections = []
    if len(correct) > 1 and len(classes) <= _MOST_CLASSES_DRAWN:
        guide = "Where the upper bar is longer, this system beats the baseline."
        sections.append(_breakdown("class", np.array(classes)[clips.label], correct, guide))
    for group, values in clips.groups.items():
        names = [value or "not given" for value in values]
        guide = f"The share of each {group}'s clips that are right."
        if group in clips.seen:
            kinds = np.where(clips.seen[group], "seen", "unseen")
            names = [f"{name} ({kind})" for name, kind in zip(names, kinds, strict=True)]
            apart = [f"{kind} {100 * value:.1f}%" for kind, value in accuracy_by(correct[SYSTEM], kinds).items()]
            guide = f"An unseen {group} had no training clips. {SYSTEM}: {', '.join(apart)}."
        if group != LOCATION and 1 < len(set(names)) <= _MOST_GROUPS_DRAWN:
            sections.append(_breakdown(group, np.array(names), correct, guide))
    return sections


def _breakdown(name: str, keys: np.ndarray, correct: dict[str, np.ndarray], guide: str) -> Section:
    accuracies = {system: accuracy_by(right, keys) for system, right in correct.items()}
    series = {system: list(found.values()) for system, found in accuracies.items()}
    figure = figures.bars(list(accuracies[SYSTEM]), series, "Accuracy (%)", one_line(name.capitalize()))
    return Section(f"Accuracy by {name}", guide, figure)
