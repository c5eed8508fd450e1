"""Dividing clips into training, validation and test rows, without a location or a copy on both sides."""

from collections import Counter
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field, PositiveInt

from sceneviews.core.component import Component, Seed
from sceneviews.core.errors import SceneviewsError, listing
from sceneviews.core.records import LOCATION, Corpus, Split, column_name

Share = Annotated[float, Field(gt=0, le=0.5)]
_COARSE_GROUPS = ("group", "site", "city")
MAX_FOLDS = 200


class Splits(Component):
    """A data set's own split or folds are used where it has them. `seed` is apart from the run's, so runs compare.

    `keep_together` names the group that stays on one side of any split made here. `auto` is the location or, failing
    that, a group, site or city column. `leave_out` names a group whose values each become the test set in turn.
    """

    test_share: Share = 0.2
    validation_share: Share = 0.2
    validation_rounds: PositiveInt = 1
    keep_together: str = "auto"
    leave_out: str | None = None
    seed: Seed = 0

    def __post_init__(self) -> None:
        self.keep_together = column_name(self.keep_together)
        self.leave_out = self.leave_out and column_name(self.leave_out)
        if self.validation_rounds * self.validation_share > 1.001:
            raise SceneviewsError("splits.validation_rounds times splits.validation_share can be at most 1")

    def make(self, corpus: Corpus, contents: list[str]) -> list[Split]:
        """`contents` names each clip's audio, so that copies stay together. Notes and problems go to the corpus."""
        groups = corpus.groups()
        for name in {self.keep_together, self.leave_out} - {"auto", "none", None, *groups}:
            raise SceneviewsError(f"splits: there is no {name!r} column (groups here: {listing(groups) or 'none'})")
        maker = _Maker(self, corpus, groups, contents)
        outer = corpus.splits or maker.outer()
        if self.leave_out:
            outer = maker.leave_out(self.leave_out)
        if len(outer) > MAX_FOLDS:
            raise SceneviewsError(f"{len(outer)} folds are more than the limit of {MAX_FOLDS}")
        return [replace(split, validation=maker.validation(split.train)) for split in outer]

    def final(self, corpus: Corpus, contents: list[str], splits: list[Split]) -> Split:
        """For the model that cross-validation leaves behind: every clip that any fold trained on."""
        train = np.unique(np.concatenate([split.train for split in splits]))
        return Split("all", train, train[:0], _Maker(self, corpus, corpus.groups(), contents).validation(train))


class _Maker:
    def __init__(self, settings: Splits, corpus: Corpus, groups: dict[str, np.ndarray], contents: list[str]) -> None:
        self.settings, self.corpus, self.groups = settings, corpus, groups
        self.contents = np.array(contents, dtype=object)
        self.rows = np.arange(len(corpus.clips))
        self.labels = np.array([clip.label for clip in corpus.clips], dtype=object)
        self.tags = np.array([clip.split or "" for clip in corpus.clips], dtype=object)
        self.derived = np.array([clip.derived for clip in corpus.clips])
        if "validation" in self.tags and "test" not in self.tags:
            self.tags[self.tags == "validation"] = "test"
            self._note("There is no test split, so the validation clips serve as one.")

    def _note(self, text: str) -> None:
        if text not in self.corpus.notes:
            self.corpus.notes.append(text)

    def outer(self) -> list[Split]:
        folds = np.array([clip.fold or "" for clip in self.corpus.clips], dtype=object)
        if "test" in self.tags:
            self._require(self.tags, "split")
            if any(folds):
                self._note("The split column is used and the folds are not; dataset.columns.split=none reverses that.")
            return [Split("test", self.rows[self.tags != "test"], self.rows[self.tags == "test"])]
        if any(folds):
            self._require(folds, "fold")
            names = sorted(set(folds) - {""}, key=lambda name: (len(name), name))
            return [Split(name, self.rows[folds != name], self.rows[folds == name]) for name in names[: MAX_FOLDS + 1]]
        share = self.settings.test_share
        (tested,), unit = self._hold_out(self.rows, [share], 2)
        self._note(f"No split was given, so a seeded one tests on {tested.sum()} clips, with each {unit} on one side.")
        return [Split("test", self.rows[~tested], self.rows[tested])]

    def _require(self, values: np.ndarray, column: str) -> None:
        if blank := [self.corpus.clips[row].origin for row in self.rows[values == ""]]:
            self.corpus.problems.append(f"other clips have a {column}, but not {listing(blank)}")

    def leave_out(self, group: str) -> list[Split]:
        """Where there is a test split, only its clips are scored, and only the others are trained on."""
        values, tested = self.groups[group], self.tags == "test"
        self._require(values, group)
        trainable, testable = (~tested, tested) if tested.any() else (~tested, ~self.derived)
        return [
            Split(name, self.rows[trainable & (values != name)], self.rows[testable & (values == name)])
            for name in sorted(set(values[testable]))[: MAX_FOLDS + 1]
        ]

    def validation(self, train: np.ndarray) -> tuple[tuple[np.ndarray, np.ndarray], ...]:
        real = train[~self.derived[train]]
        if (given := self.tags[real] == "validation").any():
            return ((real[~given], real[given]),)
        rounds, unit = self._hold_out(real, [self.settings.validation_share] * self.settings.validation_rounds, 3)
        found = tuple((real[~held], real[held]) for held in rounds if held.any())
        self._note(f"Validation keeps each {unit} on one side." if found else "There are too few clips for validation.")
        return found

    def _hold_out(self, rows: np.ndarray, shares: list[float], fewest: int) -> tuple[list[np.ndarray], str]:
        """A mask over `rows` for each share, and the unit that was kept whole. Every class stays among the rest."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        unit = self._unit(rows, fewest)
        numbers: dict[tuple[str, str], int] = {}
        names = self.groups[unit][rows] if unit in self.groups else [""] * len(rows)
        audio = [numbers.setdefault(("audio", content), len(numbers)) for content in self.contents[rows]]
        places = [
            numbers.setdefault(("unit", name), len(numbers)) if name else own
            for name, own in zip(names, audio, strict=True)
        ]
        links = coo_array((np.ones(len(rows)), (audio, places)), shape=(len(numbers) or 1,) * 2)
        units, labels = connected_components(links, directed=False)[1][audio], self.labels[rows]

        # Each row counts twice, by class and by cell, so that every city's share of a part has all its classes too.
        cells = labels + "\n" + self.groups["city"][rows] if "city" in self.groups else labels
        all_shares = [max(0, 1 - sum(shares)), *shares]
        parts = deal(np.concatenate([labels, cells]), np.tile(units, 2), all_shares, self.settings.seed)[: len(rows)]
        masks = [parts == number for number in range(1, len(shares) + 1)]
        for held in masks:
            for label in sorted(set(labels[held]) - set(labels[~held])):
                held &= units != units[np.argmax(labels == label)]
        return masks, unit

    def _unit(self, rows: np.ndarray, fewest: int) -> str:
        if self.settings.keep_together != "auto":
            return "clip" if self.settings.keep_together == "none" else self.settings.keep_together
        if any(self.groups.get(LOCATION, ())):
            return LOCATION
        usable = (
            name for name in _COARSE_GROUPS if name in self.groups and len(set(self.groups[name][rows])) >= fewest
        )
        return next(usable, "clip")


def deal(labels: np.ndarray, units: np.ndarray, shares: list[float], seed: int) -> np.ndarray:
    """Give each unit, in a seeded order, to the part that most lacks its classes. Returns each row's part."""
    totals = Counter(labels)
    holdings: dict[int, dict[str, int]] = {}
    for (unit, label), count in Counter(zip(units.tolist(), labels, strict=True)).items():
        holdings.setdefault(unit, {})[label] = count
    filled = {part: dict.fromkeys(totals, 0.0) for part, share in enumerate(shares) if share > 1e-6}
    chosen = {}
    for unit in np.random.default_rng(seed).permutation(list(holdings)).tolist():
        held = holdings[unit].items()
        # A part's first unit of a class is free. Any other counts half of itself, or small parts would overshoot.
        size = sum(count**2 / totals[label] for label, count in held) / 2
        costs = {part: sum(fill[label] * count for label, count in held) for part, fill in filled.items()}
        costs = {part: cost and cost + size / shares[part] for part, cost in costs.items()}
        chosen[unit] = part = min(costs, key=costs.__getitem__)
        for label, count in held:
            filled[part][label] += count / totals[label] / shares[part]
    return np.array([chosen[unit] for unit in units.tolist()], dtype=int)
