"""One HTML file that needs nothing else, and the same tables for a terminal."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from sceneviews.core.files import write_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Table = Sequence[Sequence[object]]
"""The header, then the rows."""


@dataclass(frozen=True)
class Section:
    title: str
    guide: str
    """How to read it."""
    figure: "Figure | None" = None
    table: Table = ()
    audio: dict[str, bytes] = field(default_factory=dict)
    """WAV files by name."""


@dataclass(frozen=True)
class Page:
    title: str
    summary: str
    sections: list[Section]
    notes: Sequence[str] = ()
    tiles: Sequence[tuple[str, str, str]] = ()
    """Headline figures: a name, a value and a line below it."""
    details: str = ""

    def write(self, path: Path) -> None:
        from jinja2 import Environment, StrictUndefined

        from sceneviews.reporting.figures import render

        environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
        environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
        environment.filters["svg"] = lambda figure: render(figure, "svg")
        template = environment.from_string(Path(__file__).with_name("page.html").read_text("utf-8"))
        write_text(path, template.render(page=self))


def percent(value: float | None, spread: float | None = None) -> str:
    if value is None:
        return "n/a"
    return f"{100 * value:.2f}" + ("" if spread is None else f" ± {100 * spread:.2f}")


def plain_table(table: Table) -> str:
    rows = [[str(cell) for cell in row] for row in table]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("   ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
