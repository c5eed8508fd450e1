"""The commands that look at finished runs."""

import argparse
from pathlib import Path

from sceneviews.cli.parsing import Commands
from sceneviews.core.errors import SceneviewsError


def add_commands(commands: Commands) -> None:
    report = commands.add("report", _report, "add the papers' analyses to a run's report, or rebuild a sweep's", "run")
    report.add_argument("folder", type=Path, metavar="DIR")


def _report(options: argparse.Namespace) -> None:
    from sceneviews.experiments import run_folder, sweep

    if sweep.is_sweep(options.folder):
        print(sweep.summarise(options.folder)[0])
    elif all((options.folder / name).is_file() for name in (run_folder.METRICS, run_folder.CLIPS)):
        from sceneviews.experiments.full_report import full_report

        print(f"Report: {full_report(options.folder)}")
    else:
        raise SceneviewsError(f"{options.folder} holds neither a finished run nor a sweep")
