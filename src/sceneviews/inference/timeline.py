"""The labels of one recording over time."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Self

import numpy as np

from sceneviews.core.errors import SceneviewsError
from sceneviews.core.files import atomic
from sceneviews.inference import label_files
from sceneviews.inference.label_files import Format
from sceneviews.inference.scores import Prediction, Scores

MIN_SEGMENT, MAX_SEGMENT = 0.1, 3600
SMOOTHING = 30.0
"""The default span of smoothing in seconds, which suits scenes that last a minute or more."""
PICTURE_KINDS = ("png", "svg", "pdf")
MAX_PICTURED = 20
_ROUNDING = 1e-3
"""In seconds. Windows start on whole samples, so their times are off by up to this much."""


@dataclass(frozen=True)
class Windows:
    """A recording is cut into windows that last `segment` seconds and start every `hop` seconds."""

    segment: float
    hop: float

    def __post_init__(self) -> None:
        if not MIN_SEGMENT <= self.segment <= MAX_SEGMENT:
            raise SceneviewsError(f"a segment must be {MIN_SEGMENT} to {MAX_SEGMENT:,} seconds of audio")
        if not MIN_SEGMENT <= self.hop <= self.segment:
            raise SceneviewsError(
                f"the hop must be from {MIN_SEGMENT} seconds up to the segment's {self.segment:g}, not {self.hop:g}"
            )

    def smoothing(self, seconds: float | None = None) -> float:
        """The span to smooth over. It must reach the next window on each side, or it would change nothing."""
        if seconds is None:
            return max(SMOOTHING, 2 * self.segment)
        if not 2 * self.hop <= seconds < math.inf:
            raise SceneviewsError(
                f"smoothing over {seconds:g} seconds would not reach the neighbouring windows, which start every "
                f"{self.hop:g} seconds; give {2 * self.hop:g} or more"
            )
        return seconds


@dataclass(frozen=True)
class Timeline:
    """Labelled stretches of one recording, in order. Iterate over it to get a `Prediction` for each.

    >>> timeline = model.timeline("night.flac", segment=5, hop=2.5)
    >>> timeline.smoothed().merged().write("night.txt", "audacity")
    """

    filename: str
    sample_rate: int
    windows: Windows
    starts: np.ndarray
    ends: np.ndarray
    scores: Scores
    counts: np.ndarray
    """How many windows each stretch was merged from."""

    def __len__(self) -> int:
        return len(self.starts)

    def __iter__(self) -> Iterator[Prediction]:
        times = zip(self.starts.tolist(), self.ends.tolist(), self.counts.tolist(), strict=True)
        for row, (start, end, count) in enumerate(times):
            yield self.scores.prediction(row, self.filename, {"start": start, "end": end, "clips": count})

    def smoothed(self, seconds: float | None = None) -> Self:
        """Give each window the mean probabilities of those that start within half of `seconds` before or after it.

        By default the span is 30 seconds, or two segments if that is more. A window is unknown if most of those around
        it are. Silent windows stay silent, and have no say in the others.
        """
        self._require_windows("smooth")
        reach = self.windows.smoothing(seconds) / 2 + _ROUNDING
        own = np.arange(len(self))
        firsts = np.where(self.scores.silent, own, np.searchsorted(self.starts, self.starts - reach))
        stops = np.where(self.scores.silent, own + 1, np.searchsorted(self.starts, self.starts + reach, "right"))
        return replace(self, scores=replace(self.scores.averaged(firsts, stops), embeddings=self.scores.embeddings))

    def merged(self) -> Self:
        """Join neighbours that have the same label. Overlapping windows meet in the middle of their overlap."""
        gaps_so_far = np.concatenate([[0], np.cumsum(self.starts[1:] > self.ends[:-1] + _ROUNDING)])
        runs = groupby(zip(self.scores.labels(), gaps_so_far.tolist(), strict=True))
        stops = np.cumsum([len(list(members)) for _, members in runs])
        firsts = np.concatenate([[0], stops[:-1]])
        starts, ends = self._without_overlap()
        scores, counts = self.scores.averaged(firsts, stops), np.add.reduceat(self.counts, firsts)
        return replace(self, starts=starts[firsts], ends=ends[stops - 1], scores=scores, counts=counts)

    def verdict(self) -> Prediction:
        """One label for the whole recording, from the mean probabilities of its windows."""
        self._require_windows("pool")
        return self.scores.verdict(self.filename)

    def text(self, format: Format = "csv") -> str:
        """As a CSV table, an Audacity label track or a Raven selection table."""
        if format == "csv":
            return label_files.Table(times=True).text(self)
        if format == "audacity":
            return label_files.audacity_labels(self)
        if format == "raven":
            return label_files.raven_table(self, self.sample_rate)
        raise SceneviewsError(f"the format must be csv, audacity or raven, not {format!r}")

    def write(self, path: str | Path, format: Format = "csv") -> None:
        """Save what `text` gives. It replaces a file that exists."""
        path = Path(path).expanduser()
        if format == "csv":
            label_files.Table(times=True).write(path, self)
        else:
            label_files.write_labels(path, self.text(format))

    def plot(self, path: str | Path) -> None:
        """Save a picture, as PNG, SVG or PDF."""
        plot_timelines([self], Path(path).expanduser())

    def _without_overlap(self) -> tuple[np.ndarray, np.ndarray]:
        middles = (self.ends[:-1] + self.starts[1:]) / 2
        starts = np.concatenate([self.starts[:1], np.maximum(self.starts[1:], middles)])
        ends = np.concatenate([np.minimum(self.ends[:-1], middles), self.ends[-1:]])
        return starts, ends

    def _require_windows(self, action: str) -> None:
        if (self.counts > 1).any():
            raise SceneviewsError(f"{action} a timeline before merging it, while each of its rows is one window")


def picture_kind(path: Path) -> str:
    kind = path.suffix.lower().removeprefix(".")
    if kind not in PICTURE_KINDS:
        raise SceneviewsError(f"the name of a picture must end in .png, .svg or .pdf, and {path} does not")
    return kind


def plot_timelines(timelines: Sequence[Timeline], path: Path) -> None:
    """One picture, with a panel for each recording."""
    from sceneviews.reporting.figures import render
    from sceneviews.reporting.timeline_figure import Track, timeline_figure

    kind, tracks = picture_kind(path), []
    for timeline in timelines:
        stretches = [(one.start or 0.0, one.end or 0.0, one.label) for one in timeline.merged()]
        starts, ends = timeline._without_overlap()
        edges = np.append(starts, ends[-1])
        tracks.append(Track(timeline.filename, stretches, edges, timeline.scores.probabilities))
    with atomic(path) as temporary:
        temporary.write_bytes(render(timeline_figure(tracks, timelines[0].scores.classes), kind))
