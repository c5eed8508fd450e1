"""The commands that look at finished runs and at data sets: report, evaluate, compare, review and embed."""

import argparse
from pathlib import Path

from sceneviews.cli.parsing import Commands
from sceneviews.core.errors import SceneviewsError


def add_commands(commands: Commands) -> None:
    report = commands.add("report", _report, "add the papers' analyses to a run's report, or rebuild a sweep's", "run")
    report.add_argument("folder", type=Path, metavar="DIR")
    report.add_argument(
        "--audio", action="store_true", help="put up to ten seconds of one training clip, and its stems, into the page"
    )

    compare = commands.add(
        "compare", _compare, "put runs side by side", "run1 run2", "sweep/*/ --format latex > table.tex"
    )
    compare.add_argument("folders", type=Path, nargs="+", metavar="RUN_DIR", help="two or more runs or evaluations")
    compare.add_argument("--format", choices=("text", "markdown", "latex"), default="text")


def _report(options: argparse.Namespace) -> None:
    from sceneviews.experiments import run_folder, sweep

    if sweep.is_sweep(options.folder):
        print(sweep.summarise(options.folder)[0])
    elif all((options.folder / name).is_file() for name in (run_folder.METRICS, run_folder.CLIPS)):
        from sceneviews.experiments.full_report import full_report

        print(f"Report: {full_report(options.folder, options.audio)}")
    else:
        raise SceneviewsError(f"{options.folder} holds neither a finished run nor a sweep")


def _compare(options: argparse.Namespace) -> None:
    from sceneviews.experiments.comparing import compare
    from sceneviews.reporting.markup import document

    if len(options.folders) < 2:
        raise SceneviewsError("give at least two runs to compare")
    print(document(compare(options.folders), options.format))
