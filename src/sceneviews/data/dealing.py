"""Dealing whole units of rows into parts that each have their share of every class.

`labels`, `cells` and `units` hold a number from 0 for each row. A cell is a class within a city. Units are taken in
the order of their numbers. A unit that is added to the data can only push out the last ones taken of its own classes,
which is what keeps a clip on its side as a data set grows.
"""

from collections.abc import Callable

import numpy as np

Holding = list[tuple[int, int]]
"""A unit's classes or cells, each with its count of rows."""

_MOST_OF_A_CLASS = 0.6
_MAX_OVERSHOOT = 1.75
"""How far past its size a part may grow for the sake of classes that it lacks."""


def _holdings(strata: np.ndarray, units: np.ndarray) -> list[Holding]:
    width = int(strata.max()) + 1
    pairs, counts = np.unique(units * width + strata, return_counts=True)
    holdings: list[Holding] = [[] for _ in range(int(units.max()) + 1)]
    for pair, count in zip(pairs.tolist(), counts.tolist(), strict=True):
        holdings[pair // width].append((pair % width, count))
    return holdings


class _Tally:
    """The rows that one part has of each class or cell, and the rows that it should have."""

    def __init__(self, strata: np.ndarray, units: np.ndarray) -> None:
        self.holdings = _holdings(strata, units)
        self.totals: list[int] = np.bincount(strata).tolist()
        self.dealt = [0] * len(self.totals)

    def start_part(self, share_so_far: float) -> None:
        """Each part makes up for the rounding of those before it."""
        self.wanted = [share_so_far * total - dealt for total, dealt in zip(self.totals, self.dealt, strict=True)]
        self.held = [0] * len(self.totals)

    def add(self, unit: int) -> None:
        for stratum, count in self.holdings[unit]:
            self.held[stratum] += count
            self.dealt[stratum] += count

    def improves(self, unit: int) -> bool:
        """Whether the unit lowers the sum of (held - wanted)² / total."""
        change = 0.0
        for stratum, count in self.holdings[unit]:
            change += count * (2 * (self.held[stratum] - self.wanted[stratum]) + count) / self.totals[stratum]
        return change < -1e-9

    def is_lacking(self, unit: int) -> bool:
        """Whether the part has under half of what it should of one of the unit's strata."""
        return any(self.held[stratum] < self.wanted[stratum] / 2 for stratum, _ in self.holdings[unit])

    def largest_share(self, unit: int) -> float:
        """The most that the part would have of any of the unit's strata, once it had the unit."""
        return max((self.held[stratum] + count) / self.totals[stratum] for stratum, count in self.holdings[unit])


def hold_out(labels: np.ndarray, cells: np.ndarray, units: np.ndarray, shares: list[float]) -> list[np.ndarray]:
    """A mask over the rows for each share. No two overlap, and none takes all the rows of a class."""
    by_class, by_cell = _Tally(labels, units), _Tally(cells, units)
    free = np.ones(len(by_class.holdings), bool)
    sizes = np.bincount(units).tolist()
    masks = []
    for share_so_far in np.cumsum(shares).tolist():
        by_class.start_part(share_so_far)
        by_cell.start_part(share_so_far)
        taken = _fill_part(by_class, by_cell, sizes, free)
        free &= ~taken
        masks.append(taken[units])
    return masks


def _fill_part(by_class: _Tally, by_cell: _Tally, sizes: list[int], free: np.ndarray) -> np.ndarray:
    taken = np.zeros_like(free)
    wanted_rows, held_rows = sum(by_class.wanted), 0

    def is_needed(unit: int) -> bool:
        """For a class whose units are all too large for its share, such as two of equal size."""
        has_room = held_rows < wanted_rows / 2 or held_rows + sizes[unit] <= _MAX_OVERSHOOT * wanted_rows
        return by_class.is_lacking(unit) and (has_room or len(by_class.holdings[unit]) == 1)

    rules: list[Callable[[int], bool]] = [
        lambda unit: by_class.improves(unit) and by_cell.improves(unit),
        by_class.improves,
        lambda unit: is_needed(unit) and by_class.largest_share(unit) <= _MOST_OF_A_CLASS,
        lambda unit: is_needed(unit) and not all(by_class.held[label] for label, _ in by_class.holdings[unit]),
    ]
    for rule in rules:
        for unit in np.flatnonzero(free & ~taken).tolist():
            if rule(unit) and by_class.largest_share(unit) < 1:
                taken[unit] = True
                held_rows += sizes[unit]
                by_class.add(unit)
                by_cell.add(unit)
    return taken


def deal_folds(labels: np.ndarray, units: np.ndarray, count: int) -> np.ndarray:
    """Each row's fold. The largest units go first, each to the fold that most lacks its classes, or is smallest."""
    holdings, totals, sizes = _holdings(labels, units), np.bincount(labels).tolist(), np.bincount(units)
    held = [[0] * len(totals) for _ in range(count)]
    fold_sizes = [0] * count
    folds = np.zeros(len(holdings), np.int64)
    for unit in np.argsort(-sizes, kind="stable").tolist():
        crowding = [sum(fold[label] * rows / totals[label] for label, rows in holdings[unit]) for fold in held]
        *_, chosen = min(zip(crowding, fold_sizes, range(count), strict=True))
        folds[unit] = chosen
        for label, rows in holdings[unit]:
            held[chosen][label] += rows
            fold_sizes[chosen] += rows
    return folds[units]
