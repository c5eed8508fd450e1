"""From a table's rows to clips that do not yet know their files."""

import re
from collections import defaultdict
from collections.abc import Collection

from sceneviews.core.errors import listing
from sceneviews.core.records import LOCATION, Clip, Corpus, Stretch
from sceneviews.core.tables import Table, composed, typed_text
from sceneviews.data.base import SPLIT_WORDS
from sceneviews.data.columns import GROUP_ROLES, ROLES, Named, chosen_columns
from sceneviews.data.grouping import LOCATION_COLUMNS
from sceneviews.data.numbers import seconds, unclear_thousands

UNLABELLED = ("", "unknown")
"""In a timeline, these mark a stretch that nobody has labelled."""
_WHOLE_NUMBER = re.compile(r"0*(\d+)([.,]0+)?")
_MODEL_OUTPUT = re.compile(r"probability(_.*)?|distance|adapted|clips")
_LENGTH_COLUMNS = ("duration", "duration_s", "duration_(s)", "duration_sec", "duration_seconds", "length")
_MAX_FLAWS = 10


class _Flaw(Exception):
    """What is wrong with one row."""


def fold_name(text: str) -> str | None:
    """`1`, `01` and `1.0` are one fold."""
    whole = _WHOLE_NUMBER.fullmatch(text)
    return (whole[1] if whole else text.casefold()) or None


def corpus_of(table: Table, roles: dict[str, int], named: Named, features: Collection[int] = ()) -> Corpus:
    """Each clip's id is its file name as the table gives it. Other columns than roles and `features` are groups."""
    has_times, roles = "start" in roles or "end" in roles, _with_length(table, roles)
    groups = _group_columns(table, roles, named, features)
    corpus = Corpus(table.name, [], problems=list(table.problems))
    if has_times and "start" not in roles:
        corpus.notes.append(f"{table.name} has a start or an end column but not both, so its files are used whole.")
    times = [roles[role] for role in ("start", "end", "length") if role in roles]
    if times and (unclear := unclear_thousands(table.cells_of(times))):
        corpus.problems.append(f"{table.name}, {unclear}")
    flaws: dict[str, list[int]] = defaultdict(list)
    left_out: dict[str, list[int]] = defaultdict(list)
    for line, cells in table.rows:
        row = {role: typed_text(cells[number]) for role, number in roles.items()}
        try:
            stretch = _stretch(row)
            if stretch and row["label"].casefold() in UNLABELLED:
                left_out["labelled unknown or not at all"].append(line)
            elif stretch and stretch.start == stretch.end:
                left_out["that mark a point and not a stretch"].append(line)
            else:
                values = {group: composed(typed_text(cells[number])) for group, number in groups.items()}
                corpus.clips.append(_clip(row, values, line, stretch))
        except _Flaw as flaw:
            flaws[str(flaw)].append(line)
    _name_locations_by_city(corpus.clips)
    for flaw_text, lines in list(flaws.items())[:_MAX_FLAWS]:
        corpus.problems.append(f"{table.name}, lines {listing(lines)}: {flaw_text}")
    for reason, lines in left_out.items():
        corpus.notes.append(f"Rows {reason} were left out: {table.name}, lines {listing(lines, 4)}.")
    return corpus


def _name_locations_by_city(clips: list[Clip]) -> None:
    """Where a name recurs under several cities, results tell `paris/1` from `london/1`. Splits still tie the two."""
    pairs = {(clip.groups.get(LOCATION), clip.groups.get("city")) for clip in clips}
    locations = [location for location, city in pairs if location and city]
    if len(locations) > len(set(locations)):
        for clip in clips:
            if clip.groups[LOCATION]:
                clip.groups[LOCATION] = f"{clip.groups['city']}/{clip.groups[LOCATION]}"


def _with_length(table: Table, roles: dict[str, int]) -> dict[str, int]:
    """A start needs an end or a length. Either alone is most likely the time of day."""
    if "start" in roles and "end" in roles:
        return roles
    length = next((name for name in _LENGTH_COLUMNS if name in table.columns), None)
    if "start" in roles and length:
        return roles | {"length": table.columns.index(length)}
    return {role: number for role, number in roles.items() if role not in ("start", "end")}


def _group_columns(table: Table, roles: dict[str, int], named: Named, features: Collection[int]) -> dict[str, int]:
    spent = {number for role, number in roles.items() if role not in GROUP_ROLES} | set(features)
    ignored = set(ROLES) - {"start", "end"}  # Where these are no times in the file, they are groups like any other.
    if chosen_columns(named).get(LOCATION) == "none":
        ignored |= set(LOCATION_COLUMNS)
    if "start" in roles:
        ignored |= set(filter(_MODEL_OUTPUT.fullmatch, table.columns))
    others = {
        column: number
        for number, column in enumerate(table.columns)
        if column and number not in spent and column not in ignored
    }
    return others | {role: roles[role] for role in GROUP_ROLES if role in roles}


def _stretch(row: dict[str, str]) -> Stretch | None:
    """A row without times is its whole file."""
    limit = "end" if "end" in row else "length"
    if not row.get("start") and not row.get(limit):
        return None
    start, end = _time(row, "start"), _time(row, limit)
    if limit == "length":
        return Stretch(start, start + end)
    if end < start:
        raise _Flaw("the end is before the start")
    return Stretch(start, end)


def _time(row: dict[str, str], role: str) -> float:
    found = seconds(row[role])
    if found is None:
        raise _Flaw(
            f"the {role} {row[role]!r} is not a time in seconds or as h:mm:ss from the start of the file. "
            "If the column means something else, set dataset.columns.start=none"
        )
    return found


def _clip(row: dict[str, str], groups: dict[str, str], line: int, stretch: Stretch | None) -> Clip:
    if any("\n" in cell for cell in row.values()):
        raise _Flaw("a cell runs over several lines; look for an unclosed quote")
    if blank := [role for role in ("filename", "label") if row.get(role) == ""]:
        raise _Flaw(f"no {' and no '.join(blank)}")
    split = SPLIT_WORDS.get(row.get("split", "").casefold())
    if row.get("split") and not split:
        raise _Flaw(f"the split {row['split']!r} is not train, validation or test")
    filename = row.get("filename", f"line {line}").replace("\\", "/")
    fold = fold_name(row.get("fold", ""))
    return Clip(filename, None, composed(row["label"]), groups, split, fold, line=line, stretch=stretch)
