"""The difference between two runs on the test clips that they share."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from sceneviews.evaluation.metrics import accuracy_by, interval
from sceneviews.evaluation.records import ScoredClips
from sceneviews.experiments.results import Results

_MOST_RELABELLED = 0.2
"""If a larger share of the clips with one name have two labels, the names are alike only by chance, as `row 1` is."""


@dataclass(frozen=True)
class PairedDifference:
    """The second run's accuracy less the first's, with its 95% interval."""

    difference: float
    low: float
    high: float
    unit: str
    """What the interval resamples: `location`, `recording` or `clip`."""
    units: np.ndarray
    """The unit of each shared clip."""
    relabelled: int
    """How many clips were left out because the runs give them different true classes."""
    by_name: bool
    """Whether the clips were matched by their names, for want of hashes of their sound."""


def paired_difference(first: Results, second: Results) -> PairedDifference | None:
    """None if the runs share no test clips."""
    by_name = first.clips.audio is None or second.clips.audio is None
    places, other_places = _places(first.clips, by_name), _places(second.clips, by_name)
    matches = [(row, other_places[key]) for key, row in places.items() if key in other_places]
    shared = [(row, other) for row, other in matches if _true_class(first, row) == _true_class(second, other)]
    relabelled = len(matches) - len(shared)
    if not shared or (by_name and relabelled > _MOST_RELABELLED * len(matches)):
        return None

    rows, other_rows = np.array(shared).T
    gains = second.clips.correct()[other_rows].astype(float) - first.clips.correct()[rows]
    # Either run may know more of which clips belong together. Fewer units give the more cautious interval.
    choices = [(first.clips.unit, first.clips.units()[rows]), (second.clips.unit, second.clips.units()[other_rows])]
    unit, units = min(choices, key=lambda choice: len(np.unique(choice[1])))
    # Runs with the very same folds are averaged over them, as their headline scores are.
    folds = np.array(first.clips.fold)[rows]
    same_clips = len(shared) == len(first.clips.id) == len(second.clips.id)
    if not same_clips or (folds != np.array(second.clips.fold)[other_rows]).any():
        folds = np.zeros(len(shared))
    difference = float(np.mean(list(accuracy_by(gains, folds).values())))
    return PairedDifference(difference, *interval(gains, units, folds), unit, units, relabelled, by_name)


def _places(clips: ScoredClips, by_name: bool) -> dict[tuple[str, int], int]:
    """Each clip's row, by its name or hash and by how often that came before: folds can test a clip twice."""
    earlier: Counter[str] = Counter()
    places = {}
    for row, key in enumerate(clips.id if by_name or clips.audio is None else clips.audio):
        places[key, earlier[key]] = row
        earlier[key] += 1
    return places


def _true_class(results: Results, row: int) -> str:
    return results.metrics.classes[results.clips.label[row]].casefold()
