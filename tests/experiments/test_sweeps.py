import json
import re
from pathlib import Path

import hydra
import numpy as np
import pytest
from support import cli, make_embeddings, new_process, quick_settings, read_rows, train

from sceneviews.experiments import sweep


def run_sweep(source, *settings, runner=cli):
    return runner("train", "-m", *quick_settings(source, *settings), "output_dir=sweep")


def jobs():
    return [json.loads(path.read_text()) for path in sorted(Path("sweep").glob("*/metrics.json"))]


def test_a_sweep_extracts_once_averages_seeds_and_skips_finished_jobs(manifest):
    settings = (
        "views.foreground_components=0,1",
        "views.background_components=0,2",
        "seed=0,1",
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


def test_the_best_setting_is_the_best_on_validation_data():
    scores = [("a", 0.5, 0.9), ("a", 0.7, 0.9), ("b", 0.6, 0.1), ("b", 0.7, 0.3)]
    records = [
        {
            "settings": {"k": name, "seed": str(n)},
            "folder": "",
            "metrics": {"validation_accuracy": held, "accuracy": test, "baseline_accuracy": 0},
        }
        for n, (name, held, test) in enumerate(scores)
    ]
    keys, rows = sweep.tabulate(records)
    best = sweep.best_of(rows)
    assert keys == ["k"] and best["values"] == ("b",)
    assert (best["accuracy"], best["accuracy_std"]) == pytest.approx((0.2, np.sqrt(0.02)))


@pytest.mark.parametrize(
    "launcher", [["hydra/launcher=parallel"], ["hydra/launcher=submitit_local", "hydra.launcher.timeout_min=5"]]
)
def test_launchers_run_jobs_side_by_side_without_repeating_extraction(manifest, launcher):
    outcome = run_sweep(
        manifest, "model=none", "views.foreground_components=0,1", "cache_dir=cache", *launcher, runner=new_process
    )
    assert outcome.status == 0, outcome.err
    assert len(read_rows(Path("sweep/sweep.csv"))) == 2 and sum(job["extracted"] for job in jobs()) == 45


def test_the_slurm_config_follows_the_trainer():
    with hydra.initialize_config_module("sceneviews.conf", version_base="1.3"):
        config = hydra.compose("config", ["hydra/launcher=slurm", "trainer.devices=4"], return_hydra_config=True)
    assert config.hydra.launcher.tasks_per_node == 4 and config.hydra.launcher._target_.endswith("SlurmLauncher")


def wandb_records(path):
    from wandb.proto.wandb_internal_pb2 import Record

    content, place, payload = path.read_bytes(), 7, b""
    while place + 7 <= len(content):  # LevelDB's log: blocks of 32 KiB, and records with a header of 7 bytes.
        if (left := -place % 32768 or 32768) < 7:
            place += left
            continue
        length, kind = int.from_bytes(content[place + 4 : place + 6], "little"), content[place + 6]
        payload += content[place + 7 : place + 7 + length]
        place += 7 + length
        if kind in (1, 4):
            yield Record.FromString(payload)
            payload = b""


def test_each_job_is_one_finished_wandb_run_in_one_group(monkeypatch):
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for name in ("WANDB_CACHE_DIR", "WANDB_DATA_DIR", "WANDB_CONFIG_DIR"):
        monkeypatch.setenv(name, str(Path("wandb-home").absolute()))
    outcome = run_sweep(
        make_embeddings(),
        "model=mcca,kmcca,dmcca",
        "model.n_components=3",
        "logger=wandb",
        "logger.offline=true",
        runner=new_process,
    )
    assert outcome.status == 0, outcome.err
    files = list(Path("sweep").glob("*/wandb/offline-run-*/*.wandb"))
    assert len(files) == 3
    for path in files:
        records = list(wandb_records(path))
        logged = {item.key or item.nested_key[0] for record in records for item in record.history.item}
        assert {record.run.run_group for record in records if record.HasField("run")} == {"sweep"}
        assert [record.exit.exit_code for record in records if record.HasField("exit")] == [0]
        assert {"accuracy", "baseline_accuracy", "eigenvalue", "Confusion matrix"} <= logged
        assert ("final fit/loss" in logged) == ("dmcca" in str(path))
        assert "model" in {item.key for record in records for item in record.config.update}


def test_tensorboard_gets_losses_metrics_and_figures():
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    outcome = train(make_embeddings(), "logger=tensorboard")
    events = EventAccumulator(str(outcome.folder / "tensorboard")).Reload()
    assert events.Scalars("accuracy")[0].value == pytest.approx(outcome.metrics["accuracy"])
    assert len(events.Scalars("final fit/loss")) == 2 and "Confusion matrix" in events.Tags()["images"]
