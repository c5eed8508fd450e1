import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from support import Outcome, cli, make_embeddings, quick_settings, read_rows, refusal

from sceneviews.experiments import sweep
from sceneviews.experiments.sweep_summary import JobResult, best_of, ranked, tabulate

PLAIN = ("views=none", "model=none", "classifier=knn")


def run_sweep(source, *settings, runner=cli):
    return runner("train", "-m", *quick_settings(source, *settings), "output_dir=sweep")


def installed_command(*arguments):
    """Unlike `python -m`, this does not start with the working folder on the import path."""
    command = [sys.executable, "-P", "-m", "sceneviews", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=400)
    return Outcome(done.returncode, done.stdout, done.stderr)


def table():
    return read_rows(Path("sweep/sweep.csv"))


def jobs():
    return [json.loads(path.read_text()) for path in sorted(Path("sweep").glob("*/metrics.json"))]


def test_a_sweep_extracts_once_averages_seeds_and_skips_finished_jobs(manifest):
    settings = (
        "views.foreground_components=0,1",
        "views.background_components=0,2",
        "seed=0,1",
        "views=fgbg",
        "model=none",
        "cache_dir=cache",
    )
    outcome = run_sweep(manifest, *settings)
    assert outcome.status == 0 and "Best by validation score" in outcome.out
    assert sorted(job["extracted"] for job in jobs()) == [0] * 7 + [45]
    rows = read_rows(Path("sweep/sweep.csv"))
    assert [(row["views.foreground_components"], row["views.background_components"], row["runs"]) for row in rows] == [
        (first, second, "2") for first in "01" for second in "02"
    ]
    assert Path("sweep/sweep.png").read_bytes().startswith(b"\x89PNG")
    assert run_sweep(manifest, *settings).err.count("already finished") == 8
    Path("sweep/report.html").unlink()
    assert cli("report", "sweep").status == 0 and "Validation accuracy" in Path("sweep/report.html").read_text()


def test_changed_data_is_not_taken_for_a_finished_job():
    run_sweep(make_embeddings(), "model=mcca", "seed=0,1")
    assert "already finished" not in run_sweep(make_embeddings(shift=2), "model=mcca", "seed=0,1").err


def test_two_failed_jobs_do_not_stop_the_others():
    outcome = run_sweep(make_embeddings(), "model=mcca", "classifier=knn", "classifier.k=0,1,-1,3")
    assert outcome.status == 1 and len(jobs()) == 2 and "2 of 4 jobs finished" in outcome.out
    assert re.findall(r"\(classifier.k=(\S+)\) failed", outcome.err) == ["0", "-1"]
    assert "Failed jobs" in Path("sweep/report.html").read_text()


def finished_job(number, value, validation, test):
    scores = {"validation_accuracy": validation, "accuracy": test}
    return JobResult({"k": value, "seed": str(number)}, f"folder{number}", scores)


def test_the_best_setting_is_the_best_on_validation_data():
    scores = [("a", 0.5, 0.9), ("a", 0.7, 0.9), ("b", 0.6, 0.1), ("b", 0.7, 0.3)]
    keys, settings = tabulate([finished_job(number, *row) for number, row in enumerate(scores)])
    (best,) = best_of(settings)
    assert keys == ["k"] and best.values == ("b",) and ranked(settings)[0] is best
    assert (best.mean("accuracy"), best.deviation("accuracy")) == pytest.approx((0.2, np.sqrt(0.02)))


def test_means_that_differ_only_by_rounding_tie():
    scores = [("a", 0.1, 0), ("a", 0.2, 0), ("b", 0.15, 0), ("b", 0.15, 0)]
    assert len(best_of(tabulate([finished_job(number, *row) for number, row in enumerate(scores)])[1])) == 2


def test_a_sweep_says_when_settings_tie_and_prints_no_test_score():
    outcome = run_sweep(make_embeddings(width=200), *PLAIN, "classifier.k=3,5")
    assert "2 settings tie" in outcome.out and "It ties with classifier.k=5" in outcome.out
    assert "Validation (%)" in outcome.out and "test" not in outcome.out.partition("Best by")[0].lower()
    assert [row["best"] for row in table()] == ["True", "False"]
    assert [row["tied_for_best"] for row in table()] == ["True", "True"]


def test_a_study_prints_its_test_scores():
    outcome = cli("study", "ablation", *quick_settings(make_embeddings(), "model=mcca,kmcca"))
    assert "Test (%)" in outcome.out and "Baseline, test (%)" in outcome.out


def test_a_mistyped_sweep_changes_nothing_of_a_finished_one():
    path = make_embeddings()
    run_sweep(path, *PLAIN, "classifier.k=1,3")
    before = {file: file.read_bytes() for file in Path("sweep").rglob("*") if file.is_file()}
    for mistake, message in [
        ("classifier.kk=1,3", "Did you mean classifier.k?"),
        ("classifier.k=x,y", "2 jobs failed"),
    ]:
        outcome = run_sweep(path, *PLAIN, mistake)
        assert outcome.status == 1 and message in outcome.err
        assert {file: file.read_bytes() for file in before} == before
    assert "2 of 2 jobs finished" in cli("report", "sweep").out


def test_two_sweeps_in_one_folder_keep_their_own_rows():
    path = make_embeddings()
    run_sweep(path, *PLAIN, "classifier.k=1,3")
    first = table()
    with sweep.begin(Path("sweep").absolute(), []) as abandoned:
        assert "in use by another sweep" in run_sweep(path, *PLAIN, "classifier.k=3,5").err
    assert run_sweep(path, *PLAIN, "classifier.k=3,5").err.count("already finished") == 1
    # A cluster's job may outlive the command that submitted it.
    sweep.Job(Path("sweep"), abandoned, 0, {"classifier.k": "9"}, []).record(error="late")
    assert "2 of 2 jobs finished" in cli("report", "sweep").out
    assert [row["classifier.k"] for row in table()] == ["3", "5"]
    assert read_rows(Path("sweep/.jobs/1/sweep.csv")) == first


def test_a_sweep_of_a_newer_format_is_refused():
    with sweep.begin(Path("sweep"), []) as records:
        (records / "sweep.json").write_text('{"format": 99}')
    assert "upgrade sceneviews" in refusal("report", "sweep")


def test_hydras_own_folders_hold_the_sweep_and_its_jobs():
    settings = quick_settings(Path(make_embeddings()).name, *PLAIN, "classifier.k=1,3")
    layout = ["hydra.sweep.dir=my sweep", "hydra.sweep.subdir=job${hydra.job.num}", "hydra.job.chdir=true"]
    assert cli("train", *settings, *layout, "hydra.mode=MULTIRUN").status == 0
    assert [row["folder"] for row in read_rows(Path("my sweep/sweep.csv"))] == ["job0", "job1"]
    assert Path("my sweep/job1/model/model.json").exists() and not Path("outputs").exists()
    other = cli("train", "-m", *settings, "classifier.k=1,5", *layout)
    assert other.err.count("already finished") == 1 and "job1 holds an earlier run's results" in other.err
    assert "set only one" in refusal("train", "-m", *settings, *layout, "output_dir=elsewhere")


@pytest.mark.parametrize("sweeper", ["search", "optuna"])
def test_a_search_maximises_the_validation_score_and_outlives_failed_trials(sweeper):
    search = [f"hydra/sweeper={sweeper}", "hydra.sweeper.n_trials=8", "hydra.sweeper.sampler.seed=0"]
    outcome = run_sweep(make_embeddings(width=4), *PLAIN, *search, "classifier.k=0,1,9")
    failed = outcome.err.count(") failed:")
    assert failed and f"{8 - failed} of 8 jobs finished" in outcome.out and "float-castable" not in outcome.err
    scores = [float(row["validation_accuracy"]) for row in table()]
    found = yaml.safe_load(Path("sweep/.jobs/1/optimization_results.yaml").read_text())
    assert found["best_value"] == max(scores) > min(scores) and [row["runs"] for row in table()] == ["1", "1"]


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        (["hydra/launcher=slurm"], "only in a sweep; add -m"),
        (["hydra/sweeper=search"], "only in a sweep; add -m"),
        (["classifier.k=1,3"], "classifier.k=1,3 gives several values; add -m"),
        (["classifier.k=range(1,4)"], "classifier.k=range(1,4) gives several values; add -m"),
        (["-m", "classifier.k=interval(1,4)"], "add hydra/sweeper=search"),
    ],
)
def test_half_a_sweep_is_refused_with_what_it_lacks(typed, message):
    assert message in refusal("train", *quick_settings(make_embeddings(), *PLAIN), *typed)
    assert not Path("outputs").exists()


def test_a_search_whose_trials_all_fail_says_so():
    search = ["hydra/sweeper=search", "hydra.sweeper.n_trials=2", "classifier.k=interval(0.1,0.9)"]
    outcome = run_sweep(make_embeddings(), *PLAIN, *search)
    assert outcome.status == 1 and "error: 2 jobs failed" in outcome.err and "Traceback" not in outcome.err


@pytest.mark.parametrize(
    "launcher", [["hydra/launcher=parallel"], ["hydra/launcher=submitit_local", "hydra.launcher.timeout_min=5"]]
)
def test_launchers_run_jobs_side_by_side_without_repeating_extraction(manifest, launcher):
    """The classifier comes from the working folder, which the launcher's processes must look in too."""
    Path("my_parts.py").write_text("import sceneviews\n\nclass Mine(sceneviews.NaiveBayes):\n    pass\n")
    settings = ["views=fgbg", "model=none", "views.foreground_components=0,1", "classifier._target_=my_parts.Mine"]
    outcome = run_sweep(manifest, *settings, "cache_dir=cache", *launcher, runner=installed_command)
    assert outcome.status == 0, outcome.err
    assert len(read_rows(Path("sweep/sweep.csv"))) == 2 and sum(job["extracted"] for job in jobs()) == 45
