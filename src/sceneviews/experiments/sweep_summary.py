"""A sweep's results, as text for a terminal, a CSV file, a plot and a page. Settings are ranked on validation data."""

import math
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sceneviews.core.errors import listing
from sceneviews.core.files import atomic, readable
from sceneviews.core.tables import write_csv
from sceneviews.evaluation.metrics import spread
from sceneviews.evaluation.records import RunMetrics
from sceneviews.experiments.run_folder import REPORT
from sceneviews.reporting.page import Page, Section, Table, percent, plain_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CSV, PLOT = "sweep.csv", "sweep.png"
FILES = (CSV, PLOT, REPORT)
_VALIDATION = "validation_accuracy"
_SCORES = {
    _VALIDATION: "Validation",
    "baseline_validation_accuracy": "Baseline, validation",
    "accuracy": "Test",
    "baseline_accuracy": "Baseline, test",
}
_VALIDATION_SCORES = (_VALIDATION, "baseline_validation_accuracy")
_PLOTTED_SCORES = (_VALIDATION, "accuracy", "baseline_accuracy")
_MOST_BARS = 20


class Summary(NamedTuple):
    text: str
    failed: int
    """The number of jobs that did not finish."""


@dataclass(frozen=True)
class JobResult:
    """A job has either a folder and metrics, or an error."""

    settings: dict[str, str]
    folder: str = ""
    metrics: RunMetrics | None = None
    error: str | None = None


@dataclass(frozen=True, eq=False)
class Setting:
    """One combination of the swept values, with its runs, which differ only in their seed."""

    values: tuple[str, ...]
    runs: dict[str, RunMetrics]
    """By the name of their folder."""

    @property
    def folder(self) -> str:
        return next(iter(self.runs))

    def mean(self, score: str) -> float | None:
        known = self._known(score)
        return float(np.mean(known)) if known else None

    def deviation(self, score: str) -> float | None:
        return spread(self._known(score))

    def _known(self, score: str) -> list[float]:
        return [metrics[score] for metrics in self.runs.values() if metrics[score] is not None]


def tabulate(jobs: list[JobResult]) -> tuple[list[str], list[Setting]]:
    """The keys that vary, apart from the seed, and each of their combinations that has a finished run."""
    keys = [key for key in _varied(jobs) if key != "seed"]
    runs: dict[tuple[str, ...], dict[str, RunMetrics]] = defaultdict(dict)
    for job in jobs:
        if job.metrics is not None:
            runs[tuple(job.settings.get(key, "") for key in keys)][job.folder] = job.metrics
    return keys, [Setting(values, found) for values, found in runs.items()]


def ranked(settings: list[Setting]) -> list[Setting]:
    """From the best mean validation accuracy to the worst. Settings that tie keep their order."""
    return sorted(settings, key=_rank, reverse=True)


def best_of(settings: list[Setting]) -> list[Setting]:
    """The settings that share the best validation accuracy."""
    scored = [setting for setting in settings if setting.mean(_VALIDATION) is not None]
    highest = max(map(_rank, scored), default=None)
    return [setting for setting in scored if _rank(setting) == highest]


def _rank(setting: Setting) -> float:
    """Rounded, since equal means may differ in their last bits."""
    mean = setting.mean(_VALIDATION)
    return -math.inf if mean is None else round(mean, 9)


def _varied(jobs: list[JobResult]) -> list[str]:
    keys = dict.fromkeys(key for job in jobs for key in job.settings)
    return [key for key in keys if len({job.settings.get(key) for job in jobs}) > 1]


def write(jobs: list[JobResult], folder: Path, show_test: bool = False) -> Summary:
    """Write the summary's files. The text has test scores only with `show_test`, so that they tempt no choice."""
    keys, settings = tabulate(jobs)
    best = best_of(settings)
    finished = [job.metrics for job in jobs if job.metrics is not None]
    sentences = _job_sentences(jobs, finished)
    if keys and best:
        sentences += _best_sentences(keys, best)

    _write_csv(folder / CSV, keys, settings, best)
    sections = _plot_sections(folder / PLOT, keys, settings)
    if settings:
        guide = "The best validation score comes first. Several runs give a mean and a standard deviation over seeds."
        sections.append(Section("All settings", guide, table=_table(keys, settings, tuple(_SCORES))))
    if len(finished) < len(jobs):
        sections.append(Section("Failed jobs", "Running the sweep again retries only these.", table=_failures(jobs)))
    datasets = ", ".join(dict.fromkeys(metrics.dataset for metrics in finished))
    title = f"Sweep on {datasets}" if datasets else "A sweep with no finished job"
    Page(title, " ".join(sentences), sections, tiles=_tiles(best) if keys else []).write(folder / REPORT)

    paragraphs = ["\n".join([*sentences, f"Sweep report: {folder / REPORT}"])]
    if settings:
        paragraphs.insert(0, plain_table(_table(keys, settings, tuple(_SCORES) if show_test else _VALIDATION_SCORES)))
    return Summary(readable("\n\n".join(paragraphs)), len(jobs) - len(finished))


def _job_sentences(jobs: list[JobResult], finished: list[RunMetrics]) -> list[str]:
    sentences = [f"{len(finished)} of {len(jobs)} jobs finished." if jobs else "No job started."]
    for tag in ("synthetic", "adapted"):
        if tagged := sum(metrics[tag] for metrics in finished):
            sentences.append(f"{'These' if tagged == len(finished) else 'Some of these'} results are {tag}.")
    return sentences


def _best_sentences(keys: list[str], best: list[Setting]) -> list[str]:
    names = [" ".join(f"{key}={value}" for key, value in zip(keys, tied.values, strict=True)) for tied in best]
    sentences = [f"Best by validation score: {names[0]}, in the folder {best[0].folder}."]
    if len(best) > 1:
        sentences.append(
            f"{len(best)} settings tie for that score, so validation gives no reason to prefer the first. "
            f"It ties with {listing(names[1:], 4, '; ')}."
        )
    return sentences


def _tiles(best: list[Setting]) -> list[tuple[str, str, str]]:
    if not best:
        return []
    whose = "of the best setting" if len(best) == 1 else f"of the first of {len(best)} that tie"
    means = {_SCORES[score]: best[0].mean(score) for score in _PLOTTED_SCORES}
    return [(name, f"{100 * mean:.1f}%", whose) for name, mean in means.items() if mean is not None]


def _table(keys: list[str], settings: list[Setting], scores: tuple[str, ...]) -> Table:
    best = best_of(settings) if keys else []
    mark = "best" if len(best) == 1 else "tied for best"
    table: list[list[object]] = [[*keys, "Runs", *(f"{_SCORES[score]} (%)" for score in scores), ""]]
    for setting in ranked(settings):
        cells = [percent(setting.mean(score), setting.deviation(score)) for score in scores]
        table.append([*map(shortened, setting.values), len(setting.runs), *cells, mark if setting in best else ""])
    return table


def shortened(value: str) -> str:
    """A search draws numbers with 16 digits, of which a reader needs four."""
    number = _number(value)
    return f"{number:.4g}" if number is not None and len(value) > 10 else readable(value)


def _number(value: str) -> float | None:
    try:
        return float(value)
    except ValueError:
        return None


def _failures(jobs: list[JobResult]) -> Table:
    keys = _varied(jobs)
    rows = [[" ".join(f"{key}={job.settings.get(key)}" for key in keys), job.error] for job in jobs if job.error]
    return [["Job", "Cause"], *rows]


def _write_csv(path: Path, keys: list[str], settings: list[Setting], best: list[Setting]) -> None:
    """`best` marks one row, and `tied_for_best` every row with the same validation score."""
    header = [*keys, "runs", *(name for score in _SCORES for name in (score, f"{score}_std"))]
    rows = []
    for setting in settings:
        numbers = [value for score in _SCORES for value in (setting.mean(score), setting.deviation(score))]
        marks = [setting in best[:1], len(best) > 1 and setting in best]
        rows.append([*setting.values, len(setting.runs), *numbers, setting.folder, *marks])
    write_csv(path, [*header, "folder", "best", "tied_for_best"], rows)


def _plot_sections(path: Path, keys: list[str], settings: list[Setting]) -> list[Section]:
    """The sections with plots. The first plot is also written to `path`."""
    from sceneviews.reporting.figures import render

    if not settings:
        return []
    plots = _plots(keys, settings)
    with atomic(path) as temporary:
        temporary.write_bytes(render(next(iter(plots.values())), "png"))
    guide = "Choose by the validation score. The highest test score is optimistic, since looking at it is a choice too."
    return [Section(title, guide, figure) for title, figure in plots.items()]


def _plots(keys: list[str], settings: list[Setting]) -> "dict[str, Figure]":
    """Heat maps for a grid over two keys, a curve for one numeric key, and bars for anything else."""
    from sceneviews.reporting import figures

    sides = [list(dict.fromkeys(setting.values[side] for setting in settings)) for side in range(len(keys))]
    if len(keys) == 2 and 2 * len(settings) >= len(sides[0]) * len(sides[1]):
        places = tuple([sides[side].index(setting.values[side]) for setting in settings] for side in (0, 1))
        rows, columns = ([shortened(value) for value in side] for side in sides)
        maps = {}
        for score in (_VALIDATION, "accuracy"):
            grid, name = np.full((len(rows), len(columns)), np.nan), f"{_SCORES[score]} accuracy"
            grid[places] = 100 * _means(settings, score)
            maps[name] = figures.heat_map(grid, rows, columns, (keys[0], keys[1], f"{name} (%)"), 1)
        return maps

    if len(keys) == 1 and all(_number(value) is not None for value in sides[0]):
        ordered = sorted(settings, key=lambda setting: float(setting.values[0]))
        steps = [float(setting.values[0]) for setting in ordered]
        series = {_SCORES[score]: 100 * _means(ordered, score) for score in _PLOTTED_SCORES}
        spreads = {
            _SCORES[score]: 100 * np.array([setting.deviation(score) or 0 for setting in ordered])
            for score in _PLOTTED_SCORES
        }
        return {"Accuracy": figures.curves(steps, {"Accuracy (%)": series}, keys[0], spreads)}

    shown = ranked(settings)[:_MOST_BARS]
    names = [", ".join(map(shortened, setting.values)) or "all runs" for setting in shown]
    shares = {_SCORES[score]: np.nan_to_num(_means(shown, score)) for score in _PLOTTED_SCORES}
    title = "Accuracy" if len(shown) == len(settings) else f"Accuracy of the best {len(shown)} settings"
    return {title: figures.bars(names, shares, "Accuracy (%)", ", ".join(keys))}


def _means(settings: list[Setting], score: str) -> np.ndarray:
    return np.array([setting.mean(score) for setting in settings], float)
