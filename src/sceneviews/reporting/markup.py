"""Tables and sentences as plain text, Markdown or LaTeX, in which users' text stays text."""

import re
from collections.abc import Callable, Sequence

from sceneviews.reporting.page import Table, one_line, plain_table

Block = str | Table
"""A paragraph or a table."""

_MARKDOWN_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
# Marks with a meaning anywhere in a line, those that make an address a link, and those that start a list.
_MARKDOWN_MARKS = re.compile(r"[\\`*_\[\]|~$#@]|:(?=//)|(?<=www)\.|^[-+](?= )|(?<=\d)[.)](?= )")
_LATEX = {
    **{mark: f"\\{mark}" for mark in "{}$&#_%"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "±": r"$\pm$",
    # After the line break that ends a row, these would be read as its arguments.
    "[": "{[}",
    "*": "{*}",
}


def _markdown(text: object) -> str:
    escaped = _MARKDOWN_MARKS.sub(r"\\\g<0>", one_line(text))
    return escaped.translate(str.maketrans(_MARKDOWN_ENTITIES))


def _markdown_table(table: Table) -> str:
    header, *rows = ([_markdown(cell) for cell in row] for row in table)
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _latex(text: object) -> str:
    escaped = one_line(text).translate(str.maketrans(_LATEX))
    return re.sub("-(?=-)", "-{}", escaped)  # Two hyphens would become a dash.


def _latex_table(table: Table) -> str:
    header, *rows = (" & ".join(_latex(cell) for cell in row) + r" \\" for row in table)
    columns = "l" * len(table[0])
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}"]
    return "\n".join(lines)


_WRITERS: dict[str, tuple[Callable[[object], str], Callable[[Table], str]]] = {
    "text": (one_line, plain_table),
    "markdown": (_markdown, _markdown_table),
    "latex": (_latex, _latex_table),
}


def document(blocks: Sequence[Block], markup: str) -> str:
    """`markup` is `text`, `markdown` or `latex`. The LaTeX needs no package."""
    paragraph, table = _WRITERS[markup]
    return "\n\n".join(paragraph(block) if isinstance(block, str) else table(block) for block in blocks)
