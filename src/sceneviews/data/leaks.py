"""What lies on both sides of a split that came with the data."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePath

import numpy as np

from sceneviews.core.errors import listing
from sceneviews.core.records import Corpus, Split
from sceneviews.data.checks import in_fold
from sceneviews.data.grouping import Grouping, Numbering


@dataclass(frozen=True)
class Leak:
    text: str
    remedy: str
    tolerated: bool
    """It is reported with the results, and does not stop the run."""


def find_leaks(corpus: Corpus, grouping: Grouping, splits: list[Split]) -> Iterator[Leak]:
    """Copies, stretches of one file, and locations. A published protocol cannot be mended, so its leaks are noted."""
    clips = corpus.clips
    allowed = corpus.official or grouping.keep_together == "none"
    columns = grouping.location_columns(np.flatnonzero([not clip.derived for clip in clips]))
    for where, train, held in _sides(corpus, splits):
        if pairs := _shared(grouping.copies, train, held):
            names = (" = ".join(dict.fromkeys([clips[first].id, clips[second].id])) for first, second in pairs)
            yield Leak(f"the same audio or vector is in {where}: {listing(names)}", "remove one", corpus.official)
        if pairs := _shared(grouping.files, train, held):
            names = (
                f"{PurePath(grouping.files.names[grouping.files.numbers[first]]).name} "
                f"({clips[first].origin} and {clips[second].origin})"
                for first, second in pairs
            )
            yield Leak(f"stretches of one file are in {where}: {listing(names)}", "keep each file on one side", allowed)
        for column in columns:
            yield from _shared_locations(corpus, grouping, column, where, train, held, allowed)


def _shared_locations(
    corpus: Corpus, grouping: Grouping, column: str, where: str, train: np.ndarray, held: np.ndarray, allowed: bool
) -> Iterator[Leak]:
    place, city = grouping.places[column], grouping.places.get("city")
    pairs = _shared(place, train, held)
    if pairs and city is not None and _is_numbered_by_city(place, city):
        within_city = np.where(place.numbers < 0, -1, place.numbers * (len(city.names) + 1) + city.numbers + 1)
        pairs = _shared(Numbering(within_city, []), train, held)
        if not pairs:
            text = f"equal {column} names are in {where}, under different cities, and were taken as different places"
            yield Leak(text, "", tolerated=True)
    if pairs:
        names = listing(sorted({corpus.clips[row].groups[column] for row, _ in pairs}))
        remedy = "keep each on one side, or rename those that only share a name"
        yield Leak(f"these locations are in {where}: {names}", remedy, allowed)


def _is_numbered_by_city(place: Numbering, city: Numbering) -> bool:
    """Most names recur across cities if each city numbers its own places, and few do if a city is spelt two ways."""
    known = (place.numbers >= 0) & (city.numbers >= 0)
    pairs = np.unique(np.stack([place.numbers[known], city.numbers[known]]), axis=1)
    recurring = (np.bincount(pairs[0]) > 1).sum()
    are_numbered = all(any(map(str.isdigit, name)) or len(name) == 1 for name in place.names)
    return bool(are_numbered and recurring > len(place.names) / 2)


def _sides(corpus: Corpus, splits: list[Split]) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    for split in splits:
        fold = in_fold(split, splits)
        yield f"both training and test{fold}", split.train, split.test
        for fit, held in split.validation:
            if corpus.clips[held[0]].split == "validation":
                yield f"both training and validation{fold}", fit, held


def _shared(values: Numbering, train: np.ndarray, held: np.ndarray) -> list[tuple[int, int]]:
    """For each value on both sides, a training row and a held-out row that have it."""
    common, first, second = np.intersect1d(values.numbers[train], values.numbers[held], return_indices=True)
    return list(zip(train[first[common >= 0]].tolist(), held[second[common >= 0]].tolist(), strict=True))
