"""One HTML file that needs nothing else, and the same tables for a terminal."""

import base64
import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from sceneviews.core.files import write_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Table = Sequence[Sequence[object]]
"""The header, then the rows. On a page, a cell that is a `Sound` becomes a player."""
Tile = tuple[str, str, str]
"""A headline figure: its name, its value and a line below it."""
_SURROGATES = re.compile(r"[\ud800-\udfff]")
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


@dataclass(frozen=True)
class Sound:
    """An audio file that a page holds."""

    content: bytes
    media_type: str


@dataclass(frozen=True)
class Section:
    title: str
    guide: str
    """How to read it."""
    figure: "Figure | None" = None
    table: Table = ()
    audio: dict[str, Sound] = field(default_factory=dict)
    """Players, by the name that stands above each."""
    scrolls: bool = True
    """Whether a long table scrolls in a box of its own, so that the sections below it stay in reach."""


@dataclass(frozen=True)
class Page:
    title: str
    summary: str
    sections: list[Section]
    notes: Sequence[str] = ()
    tiles: Sequence[Tile] = ()
    details: str = ""

    def write(self, path: Path) -> None:
        from jinja2 import Environment, StrictUndefined

        from sceneviews.reporting.figures import render

        environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
        environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
        environment.filters["svg"] = lambda figure: render(figure, "svg")
        environment.tests["sound"] = lambda cell: isinstance(cell, Sound)
        template = environment.from_string(Path(__file__).with_name("page.html").read_text("utf-8"))
        write_text(path, _SURROGATES.sub(_escape, template.render(page=self)))


def table_of(columns: Mapping[str, Sequence[object]]) -> Table:
    """A table from its columns, by their headings."""
    return [list(columns), *zip(*columns.values(), strict=True)]


def percent(value: float | None, spread: float | None = None) -> str:
    if value is None or math.isnan(value):
        return "n/a"
    return f"{100 * value:.2f}" + ("" if spread is None else f" ± {100 * spread:.2f}")


def _escape(found: re.Match[str]) -> str:
    code = ord(found[0])
    if 0xDC80 <= code <= 0xDCFF:  # Python's stand-in for a byte of a file name that is not UTF-8.
        return f"\\x{code - 0xDC00:02x}"
    return ascii(found[0]).strip("'")


def one_line(value: object) -> str:
    """Text that can be written anywhere and cannot steer a terminal: control characters and stray bytes are spelt."""
    return _CONTROLS.sub(_escape, _SURROGATES.sub(_escape, str(value)))


def plain_table(table: Table) -> str:
    rows = [[one_line(cell) for cell in row] for row in table]
    widths = [max(map(_terminal_width, column)) for column in zip(*rows, strict=True)]

    def padded(cell: str, width: int) -> str:
        return cell + " " * (width - _terminal_width(cell))

    return "\n".join("   ".join(map(padded, row, widths)).rstrip() for row in rows)


def _terminal_width(text: str) -> int:
    """A Chinese or Japanese letter takes two columns, and a combining accent none."""
    letters = [letter for letter in text if not unicodedata.combining(letter)]
    return sum(2 if unicodedata.east_asian_width(letter) in ("W", "F") else 1 for letter in letters)
