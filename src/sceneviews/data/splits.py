"""Dividing clips into training, validation and test rows, without a location or a copy on both sides."""

import math
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from sceneviews.core.component import Component, Seed
from sceneviews.core.errors import SceneviewsError, listing
from sceneviews.core.records import Corpus, Split, column_name
from sceneviews.data import cells, dealing
from sceneviews.data.grouping import LOCATION_COLUMNS, Grouping, Numbering

Share = Annotated[float, Field(gt=0, le=0.5)]
MAX_FOLDS = 200
_PLACES_FOR_A_TEST = 2
_PLACES_FOR_VALIDATION = 3
"""With only two cities, holding one out would leave a single one to learn from."""


class Splits(Component):
    """A data set's own split or folds are used where it has them. `seed` is apart from the run's, so runs compare.

    `keep_together` names a group that stays on one side of any split made here, as locations and the stretches of one
    file do. `auto` adds a group, site or city column where clips have no location. `none` keeps only copies together.
    `leave_out` names a group whose values each become the test set in turn. A small data set gets further rounds of
    validation, each on other clips, until about `validation_clips` have been held out.
    """

    test_share: Share = 0.2
    validation_share: Share = 0.2
    validation_rounds: PositiveInt = 1
    validation_clips: NonNegativeInt = 0
    keep_together: str = "auto"
    leave_out: str | None = None
    seed: Seed = 0

    def __post_init__(self) -> None:
        self.keep_together = column_name(self.keep_together)
        self.leave_out = self.leave_out and column_name(self.leave_out)
        if self.validation_rounds * self.validation_share > 1.001:
            raise SceneviewsError("splits.validation_rounds times splits.validation_share can be at most 1")

    def rounds_for(self, clips: int) -> int:
        wanted = math.ceil(self.validation_clips / (self.validation_share * max(clips, 1)))
        return max(self.validation_rounds, min(wanted, int(1.001 / self.validation_share)))

    def make(self, corpus: Corpus, contents: list[str]) -> list[Split]:
        """The splits alone, unchecked. `contents` names each clip's audio or vector, and is equal for copies."""
        return Divider(self, corpus, contents).splits()

    def folds(self, corpus: Corpus, contents: list[str], count: int, rows: np.ndarray | None = None) -> np.ndarray:
        """A cross-validation fold, numbered from 0, for each clip or for each of `rows`, whatever its own split.

        The folds are stratified, and keep together all that a split does. With fewer locations than `count`, there
        are fewer folds. A class that comes from a single location lies in a single fold.
        """
        divider = Divider(self, corpus, contents)
        rows = divider.rows if rows is None else rows
        units = divider.grouping.units(rows, divider.grouping.columns(rows, _PLACES_FOR_VALIDATION))
        return dealing.deal_folds(divider.labels[rows], units, count)


class Divider:
    """Divides one corpus, and gathers the `notes` and `problems` that it meets on the way."""

    def __init__(self, settings: Splits, corpus: Corpus, contents: list[str]) -> None:
        self.settings, self.corpus, self.groups = settings, corpus, corpus.groups()
        self.notes: list[str] = []
        self.problems: list[str] = []
        for name in (settings.keep_together, settings.leave_out):
            if name not in ("auto", "none", None, *self.groups):
                raise SceneviewsError(
                    f"splits: there is no {name!r} column (groups here: {listing(self.groups) or 'none'})"
                )
        clips = corpus.clips
        self.grouping = Grouping(corpus, contents, settings.keep_together, settings.seed)
        self.rows = np.arange(len(clips))
        self.labels = Numbering.of([f"class {clip.label}" for clip in clips]).numbers
        self.cells = Numbering.of([f"{clip.label}\n{clip.groups.get('city', '')}" for clip in clips]).numbers
        self.derived = np.array([clip.derived for clip in clips], dtype=bool)
        self.sides = self._given_sides()

    def _given_sides(self) -> np.ndarray:
        sides = np.array([clip.split or "" for clip in self.corpus.clips], dtype=object)
        given = set(sides)
        if given == {"validation", "test"}:
            sides[sides == "validation"] = "train"
            self._note("There is no training split, so the development or validation clips serve as one.")
        elif "validation" in given and "test" not in given:
            sides[sides == "validation"] = "test"
            self._note("There is no test split, so the validation clips serve as one.")
        return sides

    def splits(self) -> list[Split]:
        if self.settings.leave_out not in (None, "none"):
            tests = self._leave_out(str(self.settings.leave_out))
        else:
            tests = self.corpus.splits or self._given_split() or self._given_folds() or self._seeded_split()
        return [replace(split, validation=self._validation(split.train)) for split in tests]

    def final(self, splits: list[Split]) -> Split:
        """For the model that cross-validation leaves behind: every clip that any fold trained on."""
        trained = np.zeros(len(self.rows), bool)
        for split in splits:
            trained[split.train] = True
        return Split("all", self.rows[trained], self.rows[:0], self._validation(self.rows[trained]))

    def _given_split(self) -> list[Split]:
        tested = self.sides == "test"
        if not tested.any():
            return []
        self.problems += cells.blanks(self.corpus.clips, self.sides, "split")
        if any(clip.fold for clip in self.corpus.clips):
            self._note("The split column is used and the folds are not; dataset.columns.split=none reverses that.")
        return [Split("test", self.rows[~tested], self.rows[tested])]

    def _given_folds(self) -> list[Split]:
        folds = np.array([clip.fold or "" for clip in self.corpus.clips], dtype=object)
        if not any(folds):
            return []
        self._check_dividing_column(folds, "fold")
        names = _within_limit(sorted(set(folds) - {""}, key=lambda name: (len(name), name)))
        return [Split(name, self.rows[folds != name], self.rows[folds == name]) for name in names]

    def _leave_out(self, group: str) -> list[Split]:
        """Where there is a test split, only its clips are scored, and only the others are trained on."""
        values, tested = self.groups[group], self.sides == "test"
        self._check_dividing_column(values, group)
        testable = tested if tested.any() else ~self.derived
        return [
            Split(name, self.rows[~tested & (values != name)], self.rows[testable & (values == name)])
            for name in _within_limit(sorted(set(values[testable])))
        ]

    def _seeded_split(self) -> list[Split]:
        columns = self.grouping.columns(self.rows, _PLACES_FOR_A_TEST)
        if "city" in columns:
            self._check_dividing_column(self.groups["city"], "city", self.grouping.unplaced(self.rows, columns[:-1]))
        (tested,) = self._hold_out(self.rows, columns, [self.settings.test_share])
        self._note(
            f"No split was given, so a seeded one tests on {tested.sum()} clips, "
            f"with each {self._unit_name(columns)} on one side."
        )
        return [Split("test", self.rows[~tested], self.rows[tested])]

    def _check_dividing_column(self, values: np.ndarray, column: str, rows: np.ndarray | None = None) -> None:
        """A slip in a column whose values become test sets would make a test set of one row."""
        clips = self.corpus.clips
        rows = self.rows if rows is None else rows
        self.problems += cells.blanks([clips[row] for row in rows], values[rows], column)
        if self.corpus.official:
            return
        # In a column of the user's own, `none` or -1 may be meant, and a location may well have a single clip.
        find_missing = cells.placeholders if column in ("fold", "city") else cells.failed_formulas
        missing = find_missing(clips, values, column)
        self.problems += missing
        if not missing and column not in LOCATION_COLUMNS:
            self.problems += cells.strays(clips, values, column)

    def _validation(self, train: np.ndarray) -> tuple[tuple[np.ndarray, np.ndarray], ...]:
        real = train[~self.derived[train]]
        given = self.sides[real] == "validation"
        if given.any():
            return ((real[~given], real[given]),)
        columns = self.grouping.columns(real, _PLACES_FOR_VALIDATION)
        shares = [self.settings.validation_share] * self.settings.rounds_for(len(real))
        rounds = tuple((real[~held], real[held]) for held in self._hold_out(real, columns, shares) if held.any())
        if rounds:
            self._note(f"Validation keeps each {self._unit_name(columns)} on one side.")
        else:
            self._note("There are too few clips or locations for validation, so no setting is chosen on it.")
        return rounds

    def _hold_out(self, rows: np.ndarray, columns: list[str], shares: list[float]) -> list[np.ndarray]:
        if not len(rows):
            return []
        unplaced = self.grouping.unplaced(rows, columns)
        if columns and len(unplaced):
            where = listing((self.corpus.clips[row].origin for row in unplaced), 4)
            self._note(
                f"Some clips have no {' or '.join(columns)}, so their near copies may lie across a split: {where}."
            )
        return dealing.hold_out(self.labels[rows], self.cells[rows], self.grouping.units(rows, columns), shares)

    def _unit_name(self, columns: list[str]) -> str:
        if self.grouping.files.names and self.settings.keep_together != "none":
            columns = [*columns, "file"]
        return " and each ".join(columns) or "clip"

    def _note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


def _within_limit(folds: list[str]) -> list[str]:
    if len(folds) > MAX_FOLDS:
        raise SceneviewsError(f"{len(folds):,} folds are more than the limit of {MAX_FOLDS}")
    return folds
