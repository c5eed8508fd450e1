"""Which of a table's columns is the file name, the label, and so on."""

from collections.abc import Mapping
from pathlib import Path

from sceneviews.core.errors import SceneviewsError, listing
from sceneviews.core.records import LOCATION, column_name
from sceneviews.core.tables import NoHeaderError, Table, read_table
from sceneviews.data.grouping import LOCATION_COLUMNS

Named = Mapping[str, str | None]
"""`dataset.columns`: the user's own column for a role, or `none`."""


def _in_seconds(words: str) -> str:
    units = ("", "_s", "_(s)", "_[s]", "_sec", "_(sec)", "_secs", "_seconds", "_(seconds)")
    return " ".join(f"{word}{time}{unit}" for word in words.split() for time in ("", "_time", "time") for unit in units)


ROLES = {
    "filename": (
        "filename",
        "path file file_name filepath file_path fname audio audio_path audio_file wav slice_file_name",
        "begin_path",
        "begin_file filenames audio_filename audio_filepath sound_file",
    ),
    "label": (
        "label",
        "scene_label class scene category class_name class_label labels target",
        "annotation event_label",
        "species common_name",
    ),
    "split": ("split", "set subset partition", "splits"),
    "fold": ("fold", "folds"),
    "start": (_in_seconds("start begin onset"), "offset"),
    "end": (_in_seconds("end stop"), _in_seconds("offset")),
    LOCATION: (*LOCATION_COLUMNS, "locations"),
    "city": ("city", "cities"),
    "device": ("device", "source_label", "devices"),
}
"""The names that each role's column may have, from the likeliest down. Two in one string are equally likely."""
GROUP_ROLES = (LOCATION, "city", "device")


def chosen_columns(named: Named) -> dict[str, str]:
    if unknown := [role for role in named if role not in ROLES]:
        raise SceneviewsError(f"dataset.columns has no {listing(unknown)}; it has {listing(ROLES, len(ROLES))}")
    return {role: column_name(name) for role, name in named.items() if name is not None}


def _candidates(role: str, chosen: dict[str, str]) -> list[list[str]]:
    if role in chosen:
        return [] if chosen[role] == "none" else [[chosen[role]]]
    # A column that was named as the label is not also the split, but one may be both the city and the location.
    taken = () if role in GROUP_ROLES else chosen.values()
    return [[name for name in names.split() if name not in taken] for names in ROLES[role]]


def read_with_columns(path: Path, named: Named, needed: tuple[str, ...]) -> Table:
    """The table under the first row that has a column for each of the needed roles."""
    chosen = chosen_columns(named)
    allowed = {role: [name for names in _candidates(role, chosen) for name in names] for role in needed}
    try:
        return read_table(path, lambda columns: all(set(names) & set(columns) for names in allowed.values()))
    except NoHeaderError as error:
        wanted = " and ".join(f"a {role} column ({listing(names, 4)})" for role, names in allowed.items())
        raise SceneviewsError(
            f"{path} has no header with {wanted}; {error}. "
            f"Add a header, or name yours, as in dataset.columns.{needed[-1]}=NAME"
        ) from None


def find_roles(table: Table, named: Named) -> dict[str, int]:
    """The number of the column that plays each role, for the roles that the table has."""
    chosen, roles = chosen_columns(named), dict[str, int]()
    for role in ROLES:
        matches = [
            numbers
            for names in _candidates(role, chosen)
            if (numbers := [number for number, column in enumerate(table.columns) if column in names])
        ]
        if role not in GROUP_ROLES:  # An empty column gives way. Grouping looks behind an empty group by itself.
            matches = [numbers for numbers in matches if _is_filled(table, numbers[0])] or matches
        if matches:
            roles[role] = _settle(table, role, matches[0])
        elif chosen.get(role, "none") != "none":
            raise SceneviewsError(
                f"dataset.columns.{role}={chosen[role]}, but {table.name} has only {listing(table.columns, 20)}"
            )
    if "end" in roles and roles["end"] == roles.get("start"):  # An `offset` with no `onset` is where a clip starts.
        del roles["end"]
    if "none" in (chosen.get("start"), chosen.get("end")):
        return {role: number for role, number in roles.items() if role not in ("start", "end")}
    return roles


def _is_filled(table: Table, number: int) -> bool:
    return any(cells[number] for _, cells in table.rows)


def _settle(table: Table, role: str, rivals: list[int]) -> int:
    """Of two label columns that say the same in numbers and in words, the words are the label."""
    if len(rivals) == 1:
        return rivals[0]
    rows = {tuple(cells[number] for number in rivals) for _, cells in table.rows}
    values = dict(zip(rivals, map(set, zip(*rows, strict=True)), strict=False))
    worded = [number for number, found in values.items() if not all(map(str.isdigit, found))]
    if role == "label" and len(worded) == 1 and all(len(found) == len(rows) for found in values.values()):
        return worded[0]
    names = listing(table.columns[number] for number in rivals)
    raise SceneviewsError(f"{table.name}: the {role} could be any of {names}; set dataset.columns.{role} or rename one")
