"""A sweep's jobs, which may run in any process, and its table, CSV and page."""

import logging
import traceback
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sceneviews.core.errors import SceneviewsError
from sceneviews.core.files import atomic, read_json, write_json, write_text
from sceneviews.core.tables import csv_text
from sceneviews.evaluation.metrics import spread
from sceneviews.experiments import run_folder
from sceneviews.reporting.page import Page, Section, percent, plain_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

log = logging.getLogger(__name__)
Record = dict[str, Any]
_JOBS = ".jobs"
_SCORES = {"validation_accuracy": "Validation", "accuracy": "Test", "baseline_accuracy": "Baseline, test"}


def begin(folder: Path) -> None:
    """The summary covers one command's jobs. Finished runs stay, and are found again by their settings and data."""
    if not (folder / _JOBS).exists() and any(
        (folder / name).exists() for name in (run_folder.REPORT, run_folder.METRICS, "sweep.csv")
    ):
        raise SceneviewsError(f"{folder} holds results that are not a sweep's; choose another output_dir")
    for record in folder.glob(f"{_JOBS}/*.json"):
        record.unlink()
    (folder / _JOBS).mkdir(parents=True, exist_ok=True)


def run_job(config: Record, number: int, settings: dict[str, str], swept: list[str]) -> None:
    """Run one job unless it is finished, and leave a record of how it ended. No failure escapes."""
    from sceneviews.experiments import run

    folder = Path(config["output_dir"])
    label = " ".join(f"{key}={settings[key]}" for key in swept if key in settings)
    path, record = (
        folder / _JOBS / f"{number:06}.json",
        {"settings": settings, "error": "it was stopped before it finished"},
    )
    write_json(path, record)
    try:
        plan = run.start(config)
        key = run.run_key(config, plan)
        place = next(folder.glob(f"*-{key}"), folder / f"{run_folder.slug(label.replace(' ', ',')) or 'run'}-{key}")
        if (place / run_folder.METRICS).exists() and not config["overwrite"]:
            log.info("Job %d (%s) is already finished.", number + 1, label)
        else:
            log.info("Job %d: %s", number + 1, label)
            run.run(config | {"output_dir": str(place)}, plan, folder.name)
        record = {"settings": settings, "folder": place.name}
    except Exception as error:
        record["error"] = str(error) if isinstance(error, SceneviewsError | OSError) else traceback.format_exc()
        log.error("Job %d (%s) failed: %s", number + 1, label, record["error"])
    write_json(path, record)


def is_sweep(folder: Path) -> bool:
    return (folder / _JOBS).is_dir()


def tabulate(jobs: list[Record]) -> tuple[list[str], list[Record]]:
    """The keys that vary, and for each of their settings the mean and spread over seeds of every score."""
    names = dict.fromkeys(key for job in jobs for key in job["settings"] if key != "seed")
    keys = [key for key in names if len({job["settings"].get(key) for job in jobs}) > 1]
    alike = defaultdict(list)
    for job in jobs:
        if "metrics" in job:
            alike[tuple(job["settings"].get(key, "") for key in keys)].append(job)
    rows = []
    for values, members in alike.items():
        row: Record = {"values": values, "runs": len(members), "folder": members[0]["folder"]}
        for score in _SCORES:
            known = [job["metrics"][score] for job in members if job["metrics"][score] is not None]
            row |= {score: float(np.mean(known)) if known else None, f"{score}_std": spread(known)}
        rows.append(row)
    return keys, rows


def best_of(rows: list[Record]) -> Record | None:
    """By validation accuracy alone. The first wins a tie."""
    return max(
        (row for row in rows if row["validation_accuracy"] is not None),
        key=lambda row: row["validation_accuracy"],
        default=None,
    )


def summarise(folder: Path) -> tuple[str, int]:
    """Write the sweep's CSV, plot and page. Returns the text for a terminal and the number of failed jobs."""
    from sceneviews.reporting.figures import render

    jobs = [read_json(path) for path in sorted((folder / _JOBS).glob("*.json"))]
    for job in jobs:
        if "folder" in job:
            job["metrics"] = read_json(folder / job["folder"] / run_folder.METRICS)
    keys, rows = tabulate(jobs)
    best, finished = best_of(rows), [job["metrics"] for job in jobs if "metrics" in job]
    varied = [*keys, *["seed"] * (len({job["settings"].get("seed") for job in jobs}) > 1)]
    failures = [
        [" ".join(f"{key}={job['settings'].get(key)}" for key in varied), job["error"]]
        for job in jobs
        if "error" in job
    ]
    lines = [f"{len(finished)} of {len(jobs)} jobs finished."]
    for tag in ("synthetic", "adapted"):
        if tagged := sum(metrics[tag] for metrics in finished):
            lines.append(f"{'These' if tagged == len(finished) else 'Some of these'} results are {tag}.")
    tiles = []
    if best and keys:
        setting = " ".join(f"{key}={value}" for key, value in zip(keys, best["values"], strict=True))
        lines.append(f"Best by validation score: {setting}, in {best['folder']}")
        tiles = [(f"{name}", f"{100 * best[score]:.1f}%", "of the best setting") for score, name in _SCORES.items()]

    table = [[*keys, "Runs", *(f"{name} (%)" for name in _SCORES.values()), ""]]
    for row in rows:
        scores = [percent(row[score], row[f"{score}_std"]) for score in _SCORES]
        table.append([*row["values"], row["runs"], *scores, "best" * (row is best and bool(keys))])
    fields = ["runs", *(name for score in _SCORES for name in (score, f"{score}_std")), "folder"]
    cells = [[*row["values"], *(row[name] for name in fields), row is best] for row in rows]
    write_text(folder / "sweep.csv", csv_text([*keys, *fields, "best"], cells))
    guide = "Choose by the validation score. The highest test score is optimistic, since looking at it is a choice too."
    sections = [Section(title, guide, figure) for title, figure in _plots(keys, rows).items()]
    if sections and sections[0].figure:
        with atomic(folder / "sweep.png") as temporary:
            temporary.write_bytes(render(sections[0].figure, "png"))
    sections.append(
        Section(
            "All settings", "Means over the runs of a setting, with the standard deviation over seeds.", table=table
        )
    )
    if failures:
        sections.append(
            Section("Failed jobs", "Running the sweep again retries only these.", table=[["Job", "Cause"], *failures])
        )
    names = ", ".join(dict.fromkeys(metrics["dataset"] for metrics in finished))
    Page(f"Sweep on {names or 'no finished job'}", " ".join(lines), sections, tiles=tiles).write(
        folder / run_folder.REPORT
    )
    return "\n".join([plain_table(table), "", *lines, f"Sweep report: {folder / run_folder.REPORT}"]), len(failures)


def _plots(keys: list[str], rows: list[Record]) -> "dict[str, Figure]":
    from sceneviews.reporting import figures

    def column(score: str) -> np.ndarray:
        return np.array([row[score] for row in rows], float)

    if not rows:
        return {}
    if len(keys) == 2:
        sides = [list(dict.fromkeys(row["values"][side] for row in rows)) for side in (0, 1)]
        places = tuple([sides[side].index(row["values"][side]) for row in rows] for side in (0, 1))
        maps = {}
        for score in ("validation_accuracy", "accuracy"):
            grid, name = np.full((len(sides[0]), len(sides[1])), np.nan), f"{_SCORES[score]} accuracy"
            grid[places] = 100 * column(score)
            maps[name] = figures.heat_map(grid, sides[0], sides[1], (keys[0], keys[1], f"{name} (%)"), 1)
        return maps
    try:
        steps = [float(value) for row in rows for value in row["values"]]
    except ValueError:
        steps = []
    if len(keys) == 1 and steps:
        order = np.argsort(steps)
        series = {name: 100 * column(score)[order] for score, name in _SCORES.items()}
        spreads = {name: 100 * np.nan_to_num(column(f"{score}_std"))[order] for score, name in _SCORES.items()}
        return {"Accuracy": figures.curves(sorted(steps), {"Accuracy (%)": series}, keys[0], spreads)}
    names = [", ".join(row["values"]) or "all runs" for row in rows]
    series = {name: np.nan_to_num(column(score)) for score, name in _SCORES.items()}
    return {"Accuracy": figures.bars(names, series, "Accuracy (%)", ", ".join(keys))}
