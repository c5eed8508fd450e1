"""Reading tables as people save them, and writing CSV that a spreadsheet reads as data."""

import csv
import io
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import TextIO

from sceneviews.core.errors import SceneviewsError, listing
from sceneviews.core.files import atomic
from sceneviews.core.records import column_name

MAX_BYTES = 1 << 30
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
"""In order of preference. Nearly any bytes are valid Windows-1252, and the library may rank that above UTF-8."""
_TITLE_ROWS = 50
_FORMULA = re.compile(r"\s*(?![+-]?[\d.]+\Z)[=+\-@]")

Row = tuple[int, list[str]]
"""A line number, and that line's cells."""
HeaderTest = Callable[[list[str]], bool]


class NoHeaderError(SceneviewsError):
    """The message gives the table's first line."""


@dataclass(frozen=True)
class Table:
    name: str
    columns: list[str]
    """As `column_name` spells them."""
    rows: list[Row]
    """Each has one stripped cell for each column."""
    problems: list[str] = field(default_factory=list)

    def cells_of(self, columns: list[int]) -> Iterator[Row]:
        """The rows, with only some of their columns."""
        return ((line, [cells[number] for number in columns]) for line, cells in self.rows)


def read_table(path: Path, is_header: HeaderTest) -> Table:
    """Text with any usual separator, or an Excel workbook. Rows above the header are a title, and are passed over."""
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return _read_workbook(path, is_header)
    lines = read_lines(path)
    try:
        for start, line in enumerate(lines[:_TITLE_ROWS]):
            for delimiter in ",;\t|":
                columns = list(map(column_name, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))))
                if is_header(columns):
                    return _table(path.name, columns, _delimited_rows(path, lines, start + 1, delimiter))
    except csv.Error as error:
        raise SceneviewsError(f"{path} is not a readable table ({error}); look for an unclosed quote") from None
    raise NoHeaderError(f"it begins {next(filter(None, map(str.strip, lines)), '')[:80]!r}")


def read_lines(path: Path) -> list[str]:
    """Text in any of the encodings that Excel and Notepad save."""
    import charset_normalizer

    _check_size(path)
    # Tables of numbers and file names look like noise to the library, hence no threshold.
    readings = charset_normalizer.from_bytes(
        path.read_bytes(), cp_isolation=_ENCODINGS, threshold=1000, preemptive_behaviour=False
    )
    reading = min(readings, key=lambda reading: _ENCODINGS.index(reading.encoding), default=None)
    if reading is None or "\0" in str(reading):
        raise SceneviewsError(f"{path} is not UTF-8, UTF-16 or Windows-1252 text; save it as 'CSV UTF-8' or as .xlsx")
    return io.StringIO(str(reading).lstrip("\ufeff"), newline=None).readlines()


def _check_size(path: Path, unpacked: int = 0) -> None:
    if not path.is_file():
        raise SceneviewsError(f"there is no file at {path}")
    if max(path.stat().st_size, unpacked) > MAX_BYTES:
        raise SceneviewsError(f"{path} is larger than the limit of {MAX_BYTES >> 30} GB for a table")


def _delimited_rows(path: Path, lines: list[str], start: int, delimiter: str) -> Iterator[Row]:
    # The blank line at the end is a row of its own, unless an unclosed quote swallows it.
    reader = csv.reader([*lines[start:], "\n"], delimiter=delimiter, skipinitialspace=True)
    number = start + 1
    for cells in reader:
        if cells and start + reader.line_num > len(lines):
            raise SceneviewsError(f"{path.name}, line {number}: an unclosed quote hides all that follows it")
        yield number, cells
        number = start + 1 + reader.line_num


def _read_workbook(path: Path, is_header: HeaderTest) -> Table:
    """The first visible sheet that has a header, with the values that its formulas last gave."""
    import openpyxl

    _check_size(path)
    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(member.file_size for member in archive.infolist()))
        # openpyxl warns of styles and extensions that it drops, which matters only to those who save the workbook.
        with (
            warnings.catch_warnings(action="ignore", category=UserWarning),
            closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as workbook,
        ):
            for sheet in [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]:
                sheet.reset_dimensions()  # Some programs state too few rows.
                rows = enumerate((list(map(_cell_text, row)) for row in sheet.iter_rows(values_only=True)), 1)
                for _, (_, cells) in zip(range(_TITLE_ROWS), rows, strict=False):
                    if is_header(columns := list(map(column_name, cells))):
                        return _table(path.name, columns, rows)
            raise NoHeaderError(f"its sheets are {listing(workbook.sheetnames)}")
    except SceneviewsError:
        raise
    except (zipfile.BadZipFile, KeyError, SyntaxError, ValueError, OSError) as error:
        raise SceneviewsError(f"{path} is not a readable Excel workbook ({error}); save it again") from None


def _cell_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)


def _table(name: str, columns: list[str], raw_rows: Iterable[Row]) -> Table:
    rows, too_wide, width = [], [], len(columns)
    named = next(number for number, column in enumerate(columns) if column)
    for line, raw in raw_rows:
        cells = [cell.strip() for cell in raw] + [""] * (width - len(raw))
        repeats_header = (
            column_name(cells[named]) == columns[named] and list(map(column_name, cells[:width])) == columns
        )
        if any(cells[width:]):
            too_wide.append(line)
        elif any(cells) and not repeats_header:
            rows.append((line, cells[:width]))
    problems = [f"{name}, lines {listing(too_wide)}: more cells than the header has"] if too_wide else []
    return Table(name, columns, rows, problems)


def composed(text: str) -> str:
    """One spelling of accents: macOS and other systems store them differently."""
    return unicodedata.normalize("NFC", text)


def printable(text: str) -> str:
    """Text that can be written as UTF-8. The stray bytes of a file name in another encoding become `\\xe9`."""
    return text.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")


def spreadsheet_text(text: str) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return printable(f"'{text}" if _FORMULA.match(text) else text)


def typed_text(cell: str) -> str:
    """Undo `spreadsheet_text`, for a table of ours that comes back."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell[1:]) else cell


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
