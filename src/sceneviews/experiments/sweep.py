"""A sweep's folder and its jobs, which may run in any process.

Each sweep that is started in a folder keeps a record of each of its jobs in `.jobs/<number>/`, so that no two sweeps
share rows. The runs themselves are shared: a job whose run is already in the folder is not repeated.
"""

import logging
import os
import shutil
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from sceneviews.core.errors import SceneviewsError
from sceneviews.core.files import read_json, write_json
from sceneviews.evaluation.records import RunMetrics
from sceneviews.experiments import run_folder, sweep_summary
from sceneviews.experiments.run_key import run_key
from sceneviews.experiments.sweep_summary import JobResult, Summary, shortened

log = logging.getLogger(__name__)
_JOBS = ".jobs"
_ABOUT = "sweep.json"


@dataclass(frozen=True)
class Job:
    sweep: Path
    """The sweep's folder."""
    records: Path
    """Where this sweep's jobs say how they ended."""
    number: int
    settings: dict[str, str]
    """As they were typed."""
    swept: list[str]
    """The keys of the settings that differ between jobs."""
    folder: Path | None = None
    """The job's folder, if the user chose it."""
    fit_in_folder: bool = False
    keeps_record: bool = True
    """False on all ranks but the first."""

    @property
    def label(self) -> str:
        return " ".join(f"{key}={shortened(self.settings[key])}" for key in self.swept if key in self.settings)

    @property
    def name(self) -> str:
        return f"Job {self.number + 1} ({self.label})" if self.label else f"Job {self.number + 1}"

    def record(self, **outcome: str) -> None:
        if self.keeps_record:
            write_json(self.records / f"{self.number:06}.json", {"settings": self.settings, **outcome})


def is_sweep(folder: Path) -> bool:
    return (folder / _JOBS).is_dir()


@contextmanager
def begin(folder: Path, arguments: list[str]) -> Iterator[Path]:
    """Hold a sweep's folder, and yield a new folder for the records of its jobs. Nothing is deleted."""
    if not is_sweep(folder) and any((folder / name).exists() for name in (*sweep_summary.FILES, run_folder.METRICS)):
        raise SceneviewsError(f"{folder} holds results that are not a sweep's; choose another output_dir")
    lock = FileLock(folder / _JOBS / "lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise SceneviewsError(f"{folder} is in use by another sweep; choose another output_dir") from None
    try:
        shown = _shown_records(folder)
        for name in sweep_summary.FILES:
            if (folder / name).exists() and not (shown / name).exists():
                shutil.copyfile(folder / name, shown / name)
        records = folder / _JOBS / str(max(_sweep_numbers(folder), default=0) + 1)
        write_json(records / _ABOUT, {"format": run_folder.FORMAT, "arguments": arguments})
        yield records
    finally:
        lock.release()


def run_job(job: Job, load_config: Callable[[], dict[str, Any]]) -> float | None:
    """Run one job unless it is finished, and record how it ended. Returns its validation accuracy, if any."""
    job.record(error="it has not finished: it was stopped, or is still running")
    try:
        folder = _find_or_run(job, load_config())
        score: float | None = run_folder.read_metrics(folder)["validation_accuracy"]
    except Exception as error:  # One job's failure, whatever it is, must not end the others.
        cause = str(error) if isinstance(error, SceneviewsError | OSError) else traceback.format_exc()
        log.error("%s failed: %s", job.name, cause)
        job.record(error=cause)
        return None
    job.record(folder=os.path.relpath(folder, job.sweep))
    if score is not None:
        log.info("Job %d has a validation accuracy of %.2f%%.", job.number + 1, 100 * score)
    return score


def _find_or_run(job: Job, config: dict[str, Any]) -> Path:
    from sceneviews.core import ranks
    from sceneviews.experiments import run

    plan = run.start(config)
    key = run_key(config, plan)
    # A search may try one setting twice at once. The second job then waits, and finds the run finished.
    with FileLock(job.records / f"{key}.lock") if job.keeps_record else nullcontext():
        name = run_folder.slug(job.label.replace(" ", ",")) or "run"
        folder = job.folder or next(job.sweep.glob(f"*-{key}"), job.sweep / f"{name}-{key}")
        finished = run_folder.is_finished(folder) and run_folder.read_contents(folder).key == key
        folder, finished = ranks.gather((folder, finished))[0]
        if finished and not config["overwrite"]:
            log.info("%s is already finished.", job.name)
        else:
            log.info("\n%s starts.", job.name)
            run.run(config | {"output_dir": str(folder)}, plan, job.sweep.name, job.fit_in_folder)
    return folder


def summarise(folder: Path, records: Path | None = None, show_test: bool = False) -> Summary:
    """Write the table, plot and page of one sweep in a folder: by default, the latest that finished a job.

    A sweep that finished no job leaves an earlier sweep's summary in place, and writes its own beside its records.
    """
    shown = _shown_records(folder)
    records = records or shown
    jobs = [_job_result(folder, record) for record in _read_records(folder, records)]
    return sweep_summary.write(jobs, folder if records == shown else records, show_test)


def _sweep_numbers(folder: Path) -> list[int]:
    return sorted(int(path.name) for path in (folder / _JOBS).iterdir() if path.name.isdecimal())


def _shown_records(folder: Path) -> Path:
    """The records that the folder's summary is of. Release 0.1.0 kept one sweep's, directly in `.jobs`."""
    sweeps = [folder / _JOBS, *(folder / _JOBS / str(number) for number in _sweep_numbers(folder))]
    for records in reversed(sweeps):
        if any("folder" in record for record in _read_records(folder, records)):
            return records
    return sweeps[-1]


def _read_records(folder: Path, records: Path) -> list[dict[str, Any]]:
    try:
        found = read_json(records / _ABOUT)["format"] if (records / _ABOUT).exists() else 0
        run_folder.check_format(folder, found)
        return [dict(read_json(path)) for path in sorted(records.glob("[0-9]*.json"))]
    except SceneviewsError:
        raise
    except (ValueError, KeyError, TypeError):
        raise SceneviewsError(f"the sweep's records in {records} are damaged; delete that folder") from None


def _job_result(folder: Path, record: dict[str, Any]) -> JobResult:
    if "folder" not in record:
        return JobResult(record["settings"], error=record["error"])
    try:
        metrics = RunMetrics.from_json(run_folder.read_metrics(folder / record["folder"]))
    except ValueError as error:
        return JobResult(record["settings"], error=str(error))
    return JobResult(record["settings"], record["folder"], metrics)
