"""The few kinds of figure that the reports use, in colour-blind-safe colours and sized to their content."""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from sceneviews.evaluation.metrics import Calibration
from sceneviews.reporting.page import one_line

COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000")  # Okabe and Ito
_TEN_COLOURS = "#3f90da #ffa90e #bd1f01 #94a4a2 #832db6 #a96b59 #e76300 #b9ac70 #717581 #92dadd".split()  # Petroff
_MARKERS = "o^sxDv+"
_STYLE: Any = {
    "text.parse_math": False,  # A label with dollar signs is text.
    "svg.fonttype": "none",  # The browser's fonts draw any script.
    "svg.hashsalt": "sceneviews",
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.titlesize": 10,
    "legend.frameon": False,
    "grid.color": "#e3e3e3",
}
_WIDTH = 8.5
_LABEL_LENGTH = 32
Series = Mapping[str, Sequence[float] | np.ndarray]


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


@contextmanager
def canvas(
    height: float, columns: int = 1, rows: int = 1, width: float = _WIDTH
) -> Iterator[tuple[Figure, list[Axes]]]:
    """A figure in the reports' style, with its axes. Sizes are in inches. Draw inside the block."""
    with _styled():
        figure = Figure((width, height), layout="constrained")
        yield figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def render(figure: Figure, kind: str) -> bytes:
    output = io.BytesIO()
    with _styled():
        figure.savefig(
            output, format=kind, dpi=110, metadata={"Date": None, "Creator": None} if kind == "svg" else None
        )
    return output.getvalue()


def short_names(names: Sequence[object]) -> list[str]:
    """Users' names as labels: each is one printable line, with its middle cut out if it is long."""
    texts = ["".join(letter if letter.isprintable() else " " for letter in one_line(name)) for name in names]
    return [text if len(text) <= _LABEL_LENGTH else f"{text[:15]}…{text[-16:]}" for text in texts]


def _legend(figure: Figure, names: Sequence[str]) -> None:
    if len(names) > 1:
        handles = [Patch(color=colour) for colour in COLOURS]
        figure.legend(handles[: len(names)], names, loc="outside upper center", ncols=min(len(names), 3))


def bars(names: Sequence[str], series: Series, value_label: str, name_label: str) -> Figure:
    """Horizontal bars of percentages."""
    with canvas(1.1 + len(names) * (0.1 + 0.15 * len(series))) as (figure, (axes,)):
        thickness = 0.8 / len(series)
        for number, values in enumerate(series.values()):
            places = np.arange(len(names)) + (number - (len(series) - 1) / 2) * thickness
            drawn = axes.barh(places, 100 * np.asarray(values), thickness, color=COLOURS[number])
            axes.bar_label(drawn, fmt="%.1f", padding=2, fontsize=8)
        axes.set_yticks(range(len(names)), short_names(names))
        axes.set(xlabel=value_label, ylabel=name_label, xlim=(0, 107), ylim=(len(names) - 0.5, -0.5))
        _legend(figure, list(series))
    return figure


def curves(
    steps: Sequence[Any],
    panels: Mapping[str, Series],
    step_label: str,
    spreads: Series | None = None,
    joined: bool = True,
) -> Figure:
    """A panel for each value label. A shorter series ends early. `spreads` gives error bars by series."""
    with canvas(3.3, len(panels)) as (figure, grid):
        names = list(dict.fromkeys(name for series in panels.values() for name in series))
        for axes, (label, series) in zip(grid, panels.items(), strict=True):
            for name, values in series.items():
                number, errors = names.index(name), (spreads or {}).get(name)
                style = f"{_MARKERS[number]}-" if joined else _MARKERS[number]
                axes.errorbar(
                    steps[: len(values)], values, errors, fmt=style, color=COLOURS[number], markersize=4, capsize=3
                )
            if all(isinstance(step, int) for step in steps):
                axes.xaxis.set_major_locator(MaxNLocator(integer=True))
            elif all(isinstance(step, float) for step in steps) and 0 < 50 * min(steps) < max(steps):
                axes.set_xscale("log")
                axes.set_xticks(steps, [f"{step:g}" for step in steps])
                axes.minorticks_off()
            axes.set(xlabel=step_label, ylabel=label)
            axes.grid()
        _legend(figure, names)
    return figure


def histograms(series: Series, value_label: str) -> Figure:
    with canvas(3.2) as (figure, (axes,)):
        pooled = np.concatenate(list(series.values()))
        edges = np.histogram_bin_edges(pooled, int(np.clip(2 * len(pooled) ** 0.5, 8, 36)))
        for colour, values in zip(COLOURS, series.values(), strict=False):
            shares = 100 * np.histogram(values, edges)[0] / max(1, len(values))
            axes.stairs(shares, edges, color=colour, fill=True, alpha=0.25)
            axes.stairs(shares, edges, color=colour, linewidth=1.5)
        axes.set(xlabel=value_label, ylabel="Share (%)")
        _legend(figure, list(series))
    return figure


def boxes(names: Sequence[str], panels: Mapping[str, Sequence[np.ndarray]], name_label: str) -> Figure:
    with canvas(3.3, len(panels)) as (figure, grid):
        for axes, (label, samples) in zip(grid, panels.items(), strict=True):
            axes.boxplot(samples, tick_labels=list(names), medianprops={"color": COLOURS[0], "linewidth": 2})
            axes.axhline(0, color="grey", linewidth=0.8)
            axes.set(xlabel=name_label, ylabel=label)
    return figure


def heat_map(
    values: np.ndarray,
    rows: Sequence[object],
    columns: Sequence[object],
    labels: tuple[str, str, str],
    decimals: int = 0,
    limits: tuple[float, float] | None = None,
    counts: np.ndarray | None = None,
) -> Figure:
    """`labels` names the rows, the columns and the values, which give the colours.

    The cells show `counts` if they are given, and otherwise the values while these are few enough to read.
    """
    rows, columns = short_names(rows), short_names(columns)
    cell = float(np.clip(9 / max(values.shape), 0.17 if len(rows) <= 100 else 0, 0.55))  # In inches.
    slanted = max(map(len, columns)) > 5 or cell < 0.4
    label_height = 0.075 * max(map(len, columns)) if slanted else 0
    height = 1 + cell * len(rows) + label_height
    with canvas(height, width=2 + cell * len(columns) + 0.08 * max(map(len, rows))) as (figure, (axes,)):
        axes.set_facecolor("0.6")  # It shows through the cells that have no value.
        image = axes.imshow(values, cmap="Blues", aspect="auto", interpolation="nearest", clim=limits)
        every, size = 1 + (len(rows) - 1) // 100 * 3, 10 if cell > 0.25 else 8
        axes.set_yticks(range(len(rows))[::every], rows[::every], fontsize=size)
        axes.set_xticks(range(len(columns))[::every], columns[::every], rotation=90 if slanted else 0, fontsize=size)
        axes.set(ylabel=labels[0], xlabel=labels[1])
        figure.colorbar(image, label=labels[2], fraction=0.04)
        if counts is None and cell < 0.35:
            return figure
        written = np.nan_to_num(values).round(decimals) if counts is None else counts
        low, high = image.get_clim()
        for row, column in np.argwhere(written):
            colour = "white" if values[row, column] > 0.45 * low + 0.55 * high else "black"
            text = f"{written[row, column]:.{decimals}f}"
            points = min(9, 110 * cell / max(2, len(text)))  # A digit is about 0.64 of the font's size wide.
            axes.text(column, row, text, ha="center", va="center", color=colour, fontsize=points, in_layout=False)
    return figure


def calibration_plot(calibration: Calibration) -> Figure:
    """How often the predictions of each confidence are right, beside how many there are."""
    with canvas(3.5, 2) as (figure, (reliability, sizes)):
        reliability.plot([0, 100], [0, 100], "--", color="grey", linewidth=1, label="Perfect calibration")
        reliability.plot(100 * calibration.probability, 100 * calibration.accuracy, "o-", color=COLOURS[0])
        reliability.set(ylabel="Accuracy (%)", ylim=(-3, 103))
        reliability.legend(loc="best")
        reliability.grid()
        drawn = sizes.bar(100 * calibration.centre, calibration.clips, 90 * calibration.width, color=COLOURS[0])
        sizes.bar_label(drawn, fmt="%d", fontsize=8)
        sizes.set(ylabel="Clips")
        sizes.yaxis.set_major_locator(MaxNLocator(integer=True))
        for axes in (reliability, sizes):
            axes.set(xlabel="Probability of the predicted class (%)", xlim=(-3, 103))
    return figure


def scatters(panels: Mapping[str, tuple[np.ndarray, np.ndarray]], names: Sequence[str]) -> Figure:
    """Points (n, 2) and their numbers in `names`, two panels a row. Colour and shape together tell 70 names apart."""
    colours = COLOURS if len(names) <= len(COLOURS) else _TEN_COLOURS
    styles = [(colours[number % len(colours)], _MARKERS[number % len(_MARKERS)]) for number in range(len(names))]
    rows, names = (len(panels) + 1) // 2, short_names(names)
    columns = min(len(names), 6, 90 // (6 + max(map(len, names))))
    with canvas(3.7 * rows + 0.22 * (1 + len(names) // columns), min(len(panels), 2), rows) as (figure, grid):
        for axes, (title, (points, numbers)) in zip(grid, panels.items(), strict=False):
            for number, (colour, marker) in enumerate(styles):
                across, up = points[numbers == number].T
                axes.scatter(across, up, s=13, c=colour, marker=marker, linewidths=1, alpha=0.85)
            axes.set(title=title, xlabel="t-SNE 1", ylabel="t-SNE 2", xticks=[], yticks=[])
        handles = [Line2D([], [], color=colour, marker=marker, linestyle="") for colour, marker in styles]
        figure.legend(handles, names, loc="outside lower center", ncols=columns, fontsize=9)
    return figure


def spectrograms(signals: Mapping[str, np.ndarray], rate: int) -> Figure:
    from scipy.signal import spectrogram

    with canvas(1.9 * len(signals), rows=len(signals)) as (figure, grid):
        powers = [spectrogram(signal, rate, "hann", 1024, 512)[2] for signal in signals.values()]
        peak = max(powers[0].max(), 1e-20)
        for axes, (title, signal), power in zip(grid, signals.items(), powers, strict=True):
            extent = (0, len(signal) / rate, 0, rate / 2000)
            image = axes.imshow(
                10 * np.log10(power / peak + 1e-12),
                "cividis",
                origin="lower",
                aspect="auto",
                extent=extent,
                clim=(-80, 0),
            )
            axes.set(title=title, ylabel="Frequency (kHz)")
        grid[-1].set_xlabel("Time (s)")
        figure.colorbar(image, ax=grid, label="Power (dB below the peak)", fraction=0.03)
    return figure
