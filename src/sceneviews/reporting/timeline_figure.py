"""The picture of a timeline: a lane for each label, over the time of the recording."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MultipleLocator

from sceneviews.reporting.figures import COLOURS, canvas, short_names

_WIDTH = 11
_LANE_INCHES = 0.32
_MAX_INCHES = 200
_BAR = 0.8
"""The share of its lane that a bar fills, and that a probability of one reaches."""
_CHOSEN, _REJECTED, _CURVE = COLOURS[4], "#b8b8b8", "#12344d"
_TICK_SECONDS = (0.1, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 86_400)
_MAX_TICKS = 12
_MAX_STEPS = 600
"""A curve with more steps than this would be a smear, so neighbouring windows are averaged."""


@dataclass(frozen=True)
class Track:
    """One recording."""

    name: str
    stretches: Sequence[tuple[float, float, str]]
    """Start, end and label."""
    edges: np.ndarray
    """The times between which each row of `probabilities` holds."""
    probabilities: np.ndarray
    """(windows, classes)."""

    def lanes(self, classes: Sequence[str]) -> list[str]:
        """The labels that occur: the classes in their order, and then those such as `silence` that are no class."""
        present = {label for _, _, label in self.stretches}
        return [name for name in classes if name in present] + sorted(present - set(classes))


def timeline_figure(tracks: Sequence[Track], classes: Sequence[str]) -> Figure:
    """A panel for each recording. Bars show its labels, and a line in each lane shows that class's probability."""
    lanes = [len(track.lanes(classes)) for track in tracks]
    height = min(0.4 + 0.85 * len(tracks) + _LANE_INCHES * sum(lanes), _MAX_INCHES)
    with canvas(height, rows=len(tracks), width=_WIDTH) as (figure, panels):
        panels[0].get_gridspec().set_height_ratios(lanes)  # type: ignore[union-attr]
        for axes, track in zip(panels, tracks, strict=True):
            _draw(axes, track, classes)
        figure.legend(
            [Patch(color=_CHOSEN), Patch(color=_REJECTED), Line2D([], [], color=_CURVE, linewidth=0.8)],
            ["labelled as this class", "given no class", "probability, from 0 to 1 in each lane"],
            loc="outside upper right",
            ncols=3,
        )
    return figure


def _draw(axes: Axes, track: Track, classes: Sequence[str]) -> None:
    lanes = track.lanes(classes)
    firsts = np.arange(0, len(track.probabilities), -(-len(track.probabilities) // _MAX_STEPS))
    sizes = np.diff(firsts, append=len(track.probabilities))
    means = np.add.reduceat(track.probabilities, firsts) / sizes[:, None]
    edges = np.append(track.edges[firsts], track.edges[-1])
    for number, name in enumerate(lanes):
        floor = -number - _BAR / 2
        spans = [(start, end - start) for start, end, label in track.stretches if label == name]
        # The outline keeps a stretch visible even if it is shorter than a pixel.
        axes.broken_barh(spans, (floor, _BAR), color=_CHOSEN if name in classes else _REJECTED, linewidth=0.4)
        if name in classes:
            heights = floor + _BAR * means[:, classes.index(name)]
            axes.stairs(heights, edges, baseline=None, color=_CURVE, linewidth=0.8)
    duration = track.edges[-1]
    step = next((seconds for seconds in _TICK_SECONDS if duration / seconds <= _MAX_TICKS), duration / _MAX_TICKS)
    axes.xaxis.set_major_locator(MultipleLocator(step))
    if step >= 10:
        axes.xaxis.set_major_formatter(FuncFormatter(lambda seconds, _: _clock(seconds)))
    axes.set_yticks(-np.arange(len(lanes)), short_names(lanes))
    axes.set_title(short_names([track.name])[0], loc="left")
    axes.set(xlim=(0, duration), ylim=(0.5 - len(lanes), 0.5), xlabel="Time (h:mm:ss)" if step >= 10 else "Time (s)")
    axes.grid(axis="x")


def _clock(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}"
