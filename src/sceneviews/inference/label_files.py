"""Predictions as files: CSV tables, Audacity label tracks and Raven selection tables."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from sceneviews.core import tables
from sceneviews.core.files import atomic
from sceneviews.inference.scores import Prediction

Format = Literal["csv", "audacity", "raven"]
SUFFIXES = {"audacity": ".txt", "raven": ".Table.1.selections.txt"}
"""What follows a recording's stem in the name of its label file, as each program names its own."""
_RAVEN_COLUMNS = (
    "Selection",
    "View",
    "Channel",
    "Begin Time (s)",
    "End Time (s)",
    "Low Freq (Hz)",
    "High Freq (Hz)",
    "Begin Path",
    "File Offset (s)",
    "Annotation",
    "Probability",
)


@dataclass(frozen=True)
class Table:
    """Which columns a CSV table has beside `filename`, `label` and `probability`."""

    times: bool = False
    rows: bool = False
    clips: bool = False
    distance: bool = False
    classes: Sequence[str] = ()
    """Each gets a column for its probability."""
    adapted: bool = False

    def text(self, predictions: Iterable[Prediction]) -> str:
        return tables.csv_text(self._header(), self._rows(predictions))

    def write(self, path: Path, predictions: Iterable[Prediction]) -> None:
        tables.write_csv(path, self._header(), self._rows(predictions))

    def _fields(self) -> list[str]:
        optional = {
            "start": self.times,
            "end": self.times,
            "row": self.rows,
            "clips": self.clips,
            "distance": self.distance,
        }
        return ["filename", "label", "probability", *(name for name, wanted in optional.items() if wanted)]

    def _header(self) -> list[str]:
        header = [*self._fields(), *(f"probability_{name}" for name in self.classes)]
        return [*header, "adapted"] if self.adapted else header

    def _rows(self, predictions: Iterable[Prediction]) -> Iterator[list[object]]:
        fields = self._fields()
        for prediction in predictions:
            cells = [getattr(prediction, name) for name in fields]
            cells += [prediction.probabilities[name] for name in self.classes]
            if self.adapted:
                cells.append(True)
            yield [_number(cell) if isinstance(cell, float) else cell for cell in cells]


def audacity_labels(stretches: Iterable[Prediction]) -> str:
    """What Audacity opens with File > Import > Labels."""
    return _tab_separated([f"{one.start:.6f}", f"{one.end:.6f}", one.label] for one in stretches)


def raven_table(stretches: Iterable[Prediction], sample_rate: int) -> str:
    """A selection over all frequencies for each stretch of one recording."""
    rows: list[Sequence[object]] = [_RAVEN_COLUMNS]
    for number, one in enumerate(stretches, 1):
        start, end, path = f"{one.start:.6f}", f"{one.end:.6f}", os.path.abspath(one.filename)
        selection = [number, "Spectrogram 1", 1, start, end, 0.0, sample_rate / 2]
        rows.append([*selection, path, start, one.label, _number(one.probability)])
    return _tab_separated(rows)


def write_labels(path: Path, text: str) -> None:
    with atomic(path) as temporary:
        temporary.write_bytes(text.encode())


def _number(value: float) -> float | str:
    return "" if math.isnan(value) else round(value, 6)


def _tab_separated(rows: Iterable[Sequence[object]]) -> str:
    return "".join("\t".join(_unquoted_cell(str(cell)) for cell in row) + "\n" for row in rows)


def _unquoted_cell(text: str) -> str:
    """Neither program knows quoting, so a tab or a line break becomes a space.

    A spreadsheet does know it, and would take off a leading quotation mark before it looks for a formula.
    """
    line = " ".join(text.replace("\t", " ").splitlines())
    return f"'{tables.spreadsheet_text(line)}" if line.startswith('"') else tables.spreadsheet_text(line)
