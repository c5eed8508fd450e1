"""Audacity label files and Raven selection tables."""

import re
from dataclasses import replace
from itertools import dropwhile
from pathlib import Path

from sceneviews.core.records import Corpus, Stretch
from sceneviews.core.tables import Table, read_lines
from sceneviews.data.columns import Named, find_roles, read_with_columns
from sceneviews.data.locating import Locator, with_paths
from sceneviews.data.numbers import seconds
from sceneviews.data.rows import corpus_of
from sceneviews.data.stretches import checked_against_files

SUFFIXES = (".txt",)
_AUDACITY_LINE = re.compile(rb'( *"?-?[\d.,:]+(e[+-]?\d+)?"? *(\t|$)){2}[^\t]*\t*', re.I)
_OTHER_HEADER = re.compile(rb"(?! *(start|begin|onset|from))[^\t\d]*\t[^\t]*[a-z]", re.I)
"""The rows of a manifest look like Audacity's if its files are named by numbers."""
_QUOTED = re.compile(r'^"([^"]*)"$')
"""Audacity quotes nothing, but a spreadsheet in which its labels were corrected does."""
_HEAD_BYTES = 4096
_RAVEN_HEADER = re.compile(rb"(?=.*selection)(?=.*begin[ _]time)", re.I)
_RAVEN_COLUMN = re.compile(r"selection|view|channel|begin_.*|end_.*|.*_\(.*\)")
_ENDING = re.compile(
    r"(\.(table\.\d+|birdnet|band\.limited.*))?([ ._-]+(selection|label|annotation)s?(\.table)?)*$", re.I
)
"""What annotation tools and people add to a recording's name."""


def _first_lines(path: Path) -> list[bytes]:
    """Enough of them to tell the formats apart, in any encoding."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")
    return [line for line in head.splitlines() if line.strip()]


def _is_raven(path: Path) -> bool:
    return any(map(_RAVEN_HEADER.match, _first_lines(path)))


def is_annotation(path: Path) -> bool:
    """Not by the first line alone, or a slip there would hide the whole file."""
    if not path.is_file():
        return False
    lines = _first_lines(path)
    first_label = next((number for number, line in enumerate(lines) if _AUDACITY_LINE.fullmatch(line)), None)
    if first_label is None:
        return _is_raven(path)
    return first_label == 0 or not _OTHER_HEADER.match(lines[first_label - 1])


def read_annotation(path: Path, named: Named, root: Path | None, locator: Locator) -> Corpus:
    """One file's stretches. Their recording is the one that a Raven table names, or else the one it is named after."""
    if _is_raven(path):
        corpus = _read_raven(path, named)
    else:
        corpus = corpus_of(_audacity_table(path), {"start": 0, "end": 1, "label": 2}, {})

    own_name = path.stem if locator.files_at(path.with_suffix("")) else _ENDING.sub("", path.stem) or path.stem
    corpus.clips = [replace(clip, id=own_name) if clip.id == clip.origin else clip for clip in corpus.clips]
    found = {name: _recordings(name, path.parent, root, locator) for name in {clip.id for clip in corpus.clips}}
    if missing := [name for name, paths in found.items() if not paths]:
        problem = f"{path.name} annotates {missing[0]}, but no recording of that name is in {root or path.parent}"
        return replace(corpus, clips=[], problems=[*corpus.problems, problem])
    corpus = with_paths(corpus, found, path.parent)
    corpus.clips = [replace(clip, id=found[clip.id][0].name) for clip in corpus.clips]
    return checked_against_files(corpus)


def _recordings(name: str, folder: Path, root: Path | None, locator: Locator) -> list[Path]:
    """A recording beside the table comes first, since the folder may have been copied from where the table says."""
    beside = locator.files_at(folder / name.rpartition("/")[2])
    return beside or locator.locate([name], folder, root)[name]


def _audacity_table(path: Path) -> Table:
    rows = []
    for number, line in enumerate(read_lines(path), 1):
        if line.strip() and not line.startswith("\\"):  # Such a line holds the frequencies of the label above it.
            cells = [_QUOTED.sub(r"\1", cell.strip()) for cell in line.split("\t", 2)]
            rows.append((number, cells + [""] * (3 - len(cells))))
    # A title or a header has no time in it, and a label with a slip in one time still has the other.
    labels = dropwhile(lambda row: seconds(row[1][0]) is None and seconds(row[1][1]) is None, rows)
    return Table(path.name, ["start", "end", "label"], list(labels))


def _read_raven(path: Path, named: Named) -> Corpus:
    table = read_with_columns(path, named, ("start", "end", "label"))
    measurements = [number for number, column in enumerate(table.columns) if _RAVEN_COLUMN.fullmatch(column)]
    corpus = corpus_of(table, find_roles(table, named), named, measurements)
    if "file_offset_(s)" not in table.columns:
        return corpus
    # In a table of several recordings, begin and end are counted through all of them.
    offsets = {line: seconds(cells[table.columns.index("file_offset_(s)")]) for line, cells in table.rows}
    for number, clip in enumerate(corpus.clips):
        offset = offsets.get(clip.line or 0)
        if clip.stretch and offset is not None:
            end = round(offset + clip.stretch.end - clip.stretch.start, 6)
            corpus.clips[number] = replace(clip, stretch=Stretch(offset, end))
    return corpus
