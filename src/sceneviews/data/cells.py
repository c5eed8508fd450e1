"""Cells that cannot mean what they say. Each check takes one value for each clip, and names the lines."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from difflib import get_close_matches
from statistics import median

import numpy as np

from sceneviews.core.errors import listing
from sceneviews.core.records import Clip
from sceneviews.data.grouping import plain_spelling

Values = Sequence[str] | np.ndarray

_FAILED_FORMULA = re.compile(r"#(DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!|SPILL!|CALC!|ERROR!)|Err:\d+|nan|<NA>", re.I)
_NO_VALUE = re.compile(r"-1([.,]0+)?|n/?a|null|none|-+|\?+|-?inf", re.I)
_USUAL_COUNT = 5
"""From this many clips a value, one with a single clip stands out."""
_RARE_SHARE = 0.05
_MAX_NAMED = 10


def _lines(clips: Sequence[Clip], values: Values, wanted: Collection[str]) -> dict[str, str]:
    origins = defaultdict(list)
    for clip, value in zip(clips, values, strict=True):
        if value in wanted:
            origins[value].append(clip.origin)
    return {value: listing(found, 4) for value, found in origins.items()}


def _named(clips: Sequence[Clip], values: Values, is_odd: Callable[[str], object]) -> list[tuple[str, str]]:
    odd = {value for value in set(values) if is_odd(value)}
    return list(_lines(clips, values, odd).items())[:_MAX_NAMED] if odd else []


def blanks(clips: Sequence[Clip], values: Values, column: str) -> list[str]:
    blank = [clip.origin for clip, value in zip(clips, values, strict=True) if not value]
    return [f"other clips have a {column}, but not {listing(blank)}"] if blank else []


def failed_formulas(clips: Sequence[Clip], values: Values, column: str) -> list[str]:
    """What a spreadsheet or pandas writes where it has no value."""
    return [_missing(column, *found) for found in _named(clips, values, _FAILED_FORMULA.fullmatch)]


def placeholders(clips: Sequence[Clip], values: Values, column: str) -> list[str]:
    """Failed formulas, and also what people type for no value, such as -1."""
    typed = [_missing(column, *found) for found in _named(clips, values, _NO_VALUE.fullmatch)]
    return failed_formulas(clips, values, column) + typed


def _missing(column: str, value: str, lines: str) -> str:
    return f"the {column} {value!r} ({lines}) stands for a missing value; fill it in, or remove the row"


def _rare(values: Values) -> set[str]:
    counts = Counter(value for value in values if value)
    usual = median([count for count in counts.values() if count > 2] or [0])
    rare = {value for value, count in counts.items() if count <= min(2, max(1, _RARE_SHARE * usual))}
    are_few = sum(counts[value] for value in rare) <= 2 * _RARE_SHARE * counts.total()
    return rare if usual >= _USUAL_COUNT and are_few else set()


def strays(clips: Sequence[Clip], values: Values, column: str) -> list[str]:
    """Values with a clip or two, where the others have many."""
    return [
        f"the {column} {value!r} ({lines}) has too few clips to be a test set; correct it, or remove the row"
        for value, lines in _named(clips, values, _rare(values).__contains__)
    ]


def slips(clips: Sequence[Clip], values: Values, column: str) -> list[str]:
    """Rare values that are a placeholder, or nearly a common value. `site 1` is no slip for `site 11`."""
    rare = _rare(values)
    common = sorted(set(values) - rare)
    problems = []
    for value, lines in _lines(clips, values, rare).items():
        rivals = [other for other in common if re.findall(r"\d+", other) == re.findall(r"\d+", value)]
        close = get_close_matches(value, rivals, 1, cutoff=0.75)
        if _NO_VALUE.fullmatch(value):
            problems.append(_missing(column, value, lines))
        elif close and plain_spelling(close[0]) != plain_spelling(value):
            problems.append(
                f"the {column} {value!r} ({lines}) looks like a slip for {close[0]!r}; "
                "correct it or, if it is meant, give it more clips or a more distinct name"
            )
    return problems[:_MAX_NAMED]


def spellings(clips: Sequence[Clip], values: Values, column: str) -> list[str]:
    """Values that differ only in their spelling, as `Park` does from `park` and `1` from `1.0`."""
    variants = defaultdict(list)
    for value in dict.fromkeys(values):
        variants[plain_spelling(value)].append(value)
    problems = []
    for rivals in [rivals for rivals in variants.values() if len(rivals) > 1][:_MAX_NAMED]:
        found = " and ".join(f"{rival!r} ({lines})" for rival, lines in _lines(clips, values, rivals).items())
        problems.append(f"the {column} values {found} are one value spelt in different ways; spell them alike")
    return problems
