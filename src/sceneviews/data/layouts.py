"""What each level of a tree of folders stands for."""

import re
from collections.abc import Collection

from sceneviews.core.errors import SceneviewsError, listing
from sceneviews.core.records import column_name
from sceneviews.data.base import SPLIT_WORDS

FOLD = re.compile(r"fold[ _-]?(\d+)", re.I)
_SESSION = re.compile(
    r"(day|night|week|month|session|visit|trip|take|run|part|batch|rec|recording|recorder|site|loc|location|place|spot"
    r"|mic|device|unit|card|sd|tape|disk)([ _-]?\d+|[ _-][a-z]|(?-i:[A-Z]))"
    r"|(19|20)\d\d([ _.-]?\d\d){0,2}([ _T-][\d _.-]+)?",
    re.I,
)
"""Numbered outings, places and recorders, and dates."""
_UNCLEAR = re.compile(
    r"\d+|morning|noon|afternoon|evening|day|night|dawn|dusk|spring|summer|autumn|fall|winter|weekdays?|weekends?"
    r"|(mon|tues|wednes|thurs|fri|satur|sun)day|left|right|old|new"
    r"|january|february|march|april|may|june|july|august|september|october|november|december",
    re.I,
)
"""Names that are as likely to be classes as to be parts of one."""
_SCENES = frozenset(
    """airport beach bus cafe café car forest garden harbour home kitchen library mall market metro office park
    playground restaurant road shop square station street subway supermarket traffic train tram""".split()
)
"""Words that show which of two levels holds the classes."""


def _all_match(pattern: re.Pattern[str], names: Collection[str]) -> bool:
    return all(map(pattern.fullmatch, names))


def _kind(names: set[str]) -> str:
    """`?` is for names that say nothing by themselves, as those of classes and cities do."""
    if all(name.casefold() in SPLIT_WORDS for name in names):
        return "split"
    if len(names) == 1:
        return "_"
    if _all_match(FOLD, names):
        return "fold"
    return "group" if _all_match(_SESSION, names) else "?"


def guess_splits(paths: list[list[str]]) -> list[str]:
    """The layout of annotated recordings, whose folders hold no classes."""
    kinds = [_kind(set(names)) for names in zip(*paths, strict=False)]
    return [kind if kind in ("split", "fold") else "_" for kind in kinds]


def guess(paths: list[list[str]]) -> list[str]:
    """A name for each level that all the files' folders have."""
    paths = [parts for parts in paths if parts]
    columns = list(zip(*paths, strict=False))
    levels = [_kind(set(names)) for names in columns]
    _refuse_stray_splits(paths, levels)
    free = [depth for depth, level in enumerate(levels) if level == "?"]
    if not free:
        raise SceneviewsError(f"the audio must lie in at least two class folders, at one depth{_remedy(columns)}")
    if len(free) == 1:
        levels[free[0]] = "class"
        if levels.count("group") == 1 and "group" in levels[: free[0]]:  # What lies above the classes is their city.
            levels[levels.index("group")] = "city"
    elif len(free) == 2 and _are_cities_and_classes(columns[free[0]], columns[free[1]]):
        levels[free[0]], levels[free[1]] = "city", "class"
    else:
        raise SceneviewsError(
            f"it is not clear which folders of {'/'.join(paths[0])} are the classes; "
            "say so with dataset.layout, as in class/location or city/class"
        )
    # Of several levels of sessions, the widest is kept together.
    return ["_" if level == "group" and "group" in levels[:depth] else level for depth, level in enumerate(levels)]


def _remedy(columns: list[tuple[str, ...]]) -> str:
    for depth, names in enumerate(map(set, columns)):
        if len(names) > 1:
            return f". If {listing(sorted(names), 4)} are classes, say so with dataset.layout={'_/' * depth}class"
    return ""


def _are_cities_and_classes(outer: tuple[str, ...], inner: tuple[str, ...]) -> bool:
    """Classes recur across cities. So do cities across classes, which only the words can tell."""
    recur = len(set(inner)) < len(set(zip(outer, inner, strict=True)))
    are_parts = all(_UNCLEAR.fullmatch(name) or _SESSION.fullmatch(name) for name in set(inner))
    are_swapped = _share_of_scenes(outer) >= 0.5 and _share_of_scenes(inner) == 0
    return recur and not are_parts and not are_swapped


def _share_of_scenes(folders: tuple[str, ...]) -> float:
    names = set(folders)
    return sum(1 for name in names if _SCENES.intersection(column_name(name).split("_"))) / len(names)


def _refuse_stray_splits(paths: list[list[str]], levels: list[str]) -> None:
    """Beside `bus`, a lone `train` that holds recordings is a class."""
    splits = [parts for parts in paths if parts[0].casefold() in SPLIT_WORDS]
    if "split" in levels or not splits:
        return
    others = {name for parts in paths if parts[0].casefold() not in SPLIT_WORDS for name in parts}
    holds_classes = any(len(parts) > len(levels) and parts[1] in others for parts in splits)
    if holds_classes or {parts[0].casefold() for parts in splits} != {"train"} or levels.count("?") > 1:
        raise SceneviewsError(
            f"train or test folders lie beside others ({listing(sorted({parts[0] for parts in paths}))}); "
            "move those or, if all are classes, set dataset.layout=class"
        )
