"""Reading tables as people save them, and writing CSV that a spreadsheet reads as data."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from sceneviews.core.errors import SceneviewsError, listing
from sceneviews.core.files import atomic
from sceneviews.core.records import column_name

MAX_BYTES = 1 << 30
_TITLE_ROWS = 50
_FORMULA = re.compile(r"\s*(?![+-]?[\d.]+\Z)[=+\-@]")


@dataclass(frozen=True)
class Table:
    columns: list[str]
    roles: dict[str, int]
    """The column that plays each role."""
    rows: list[tuple[int, list[str]]]
    """Line numbers and stripped cells, as many as there are columns."""
    delimiter: str
    problems: list[str]


def read_table(path: Path, roles: Mapping[str, Sequence[str]], required: Sequence[str]) -> Table:
    """The header is the first row that, under some separator, has a column for each required role.

    `roles` gives the names that each role's column may have. The first of them wins over the others.
    """
    if not path.is_file():
        raise SceneviewsError(f"there is no file at {path}")
    if path.stat().st_size > MAX_BYTES:
        raise SceneviewsError(f"{path} is larger than the limit of {MAX_BYTES >> 30} GB for a table")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise SceneviewsError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8'") from None
    lines = io.StringIO(text).readlines()
    try:
        for start, line in enumerate(lines[:_TITLE_ROWS]):
            for delimiter in ",;\t|":
                columns = [
                    column_name(cell) for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
                ]
                if all(set(roles[role]) & set(columns) for role in required):
                    return _read_rows(path, lines, start, delimiter, columns, roles)
    except csv.Error as error:
        raise SceneviewsError(f"{path} is not a readable table ({error}); look for an unclosed quote") from None
    wanted = " and ".join(f"a {role} column ({listing(roles[role], 4)})" for role in required)
    raise SceneviewsError(
        f"{path} has no header with {wanted}; it begins {text.strip().partition(chr(10))[0][:80]!r}. "
        f"Add a header, or name yours, as in dataset.columns.{required[-1]}=NAME"
    )


def _read_rows(
    path: Path, lines: list[str], start: int, delimiter: str, columns: list[str], roles: Mapping[str, Sequence[str]]
) -> Table:
    found = {}
    for role, names in roles.items():
        allowed = names[:1] if names[0] in columns else names
        matches = [number for number, column in enumerate(columns) if column in allowed]
        if len(matches) > 1:
            rivals = listing(columns[number] for number in matches)
            raise SceneviewsError(
                f"{path}: the {role} could be any of {rivals}; set dataset.columns.{role} or rename one"
            )
        if matches:
            found[role] = matches[0]

    reader = csv.reader(islice(lines, start + 1, None), delimiter=delimiter, skipinitialspace=True)
    rows, broken, number, width = [], [], start + 2, len(columns)
    known = next(iter(found.values()))
    for raw in reader:
        cells = [cell.strip() for cell in raw] + [""] * (width - len(raw))
        if any(cells[width:]) or any("\n" in cells[column] for column in found.values()):
            broken.append(number)
        elif any(cells) and (column_name(cells[known]) != columns[known] or list(map(column_name, cells)) != columns):
            rows.append((number, cells[:width]))
        number = start + 2 + reader.line_num
    problems = [f"{path.name}, lines {listing(broken)}: more cells than the header has, or an unclosed quote"]
    return Table(columns, found, rows, delimiter, problems if broken else [])


def composed(text: str) -> str:
    """One spelling of accents: macOS and other systems store them differently."""
    return unicodedata.normalize("NFC", text)


def printable(text: str) -> str:
    """Text that can be written as UTF-8. The stray bytes of a file name in another encoding become `\\xe9`."""
    return text.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")


def spreadsheet_text(text: str) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return printable(f"'{text}" if _FORMULA.match(text) else text)


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A table for standard output. Files are written by `write_csv`."""
    output = io.StringIO()
    _write_rows(output, header, rows)
    return output.getvalue()


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A whole file or none. It opens with a byte-order mark, without which Excel garbles every accent."""
    with atomic(path) as temporary, temporary.open("w", encoding="utf-8-sig", newline="") as file:
        _write_rows(file, header, rows)


def _write_rows(file: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    writer = csv.writer(file, lineterminator="\n")
    for row in chain([header], rows):
        writer.writerow([spreadsheet_text(str(cell)) if isinstance(cell, str | Path) else cell for cell in row])
