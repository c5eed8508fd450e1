"""A user's own classes and config files, and Hydra's folder settings."""

import sys
from pathlib import Path

import numpy as np
import pytest
from support import cli, make_embeddings, quick_settings, refusal, train, train_refusal

from sceneviews.cli.settings import compose
from sceneviews.experiments.run_folder import read_config

PARTS = """
from pathlib import Path

import sceneviews


class Plain(sceneviews.NoModel):
    hidden: int = 7
    width: int = 1


class Deep(sceneviews.MvLDAN):
    extra: int = 1


class Noting(sceneviews.NaiveBayes):
    def _fit(self, rows, labels):
        Path("note.txt").touch()
        return super()._fit(rows, labels)
"""


@pytest.fixture(autouse=True)
def parts(empty_folder, monkeypatch):
    Path("own_parts.py").write_text(PARTS)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("own_parts", None)


def write_config(name, text):
    (path := Path("my_conf", name)).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def test_an_outside_model_trains_without_the_settings_of_the_model_that_it_replaces():
    typed = ["dataset=embeddings", f"dataset.path={make_embeddings()}", "views=none", "model._target_=own_parts.Plain"]
    outcome = train(None, *typed, "model.width=3")
    assert read_config(outcome.folder)["model"] == {"_target_": "own_parts.Plain", "width": 3}
    assert "model.epochs" in refusal("train", *typed, "model.epochs=2")


def test_a_subclass_keeps_the_settings_that_it_inherits():
    ours = compose(["model=paper1/mvldan"])["model"]
    assert compose(["model=paper1/mvldan", "model._target_=own_parts.Deep"])["model"] == ours | {
        "_target_": "own_parts.Deep"
    }


@pytest.mark.parametrize("section", ["dataset", "features", "views", "classifier"])
def test_any_part_can_be_replaced(section):
    assert compose([f"{section}._target_=own_parts.Plain"])[section] == {"_target_": "own_parts.Plain"}


@pytest.mark.parametrize("plus", ["", "+"])
def test_keys_that_no_config_file_lists_need_no_plus(plus):
    typed = ["trainer.gradient_clip_val=1", "trainer.devices=2", "callbacks.mine._target_=a.B", "callbacks.mine.n=2"]
    typed += ["model.loss._target_=a.Loss", "model.loss.weight=2"]
    config = compose(["model=mvldan", *(plus + text for text in typed)])
    assert (config["trainer"]["gradient_clip_val"], config["trainer"]["devices"]) == (1, 2)
    assert config["callbacks"] == {"mine": {"_target_": "a.B", "n": 2}}
    assert config["model"]["loss"] == {"_target_": "a.Loss", "weight": 2}


def test_a_config_folder_adds_choices_experiments_and_whole_configs():
    write_config("model/mine.yaml", "_target_: own_parts.Plain\nwidth: 4\n")
    write_config("experiment/mine.yaml", "# @package _global_\nmodel: {_target_: own_parts.Plain, hidden: 5}\n")
    write_config("whole.yaml", "defaults: [config, _self_]\nseed: 9\n")
    write_config("model/broken.yaml", "a: [\n")
    folder = ["--config-dir", "my_conf"]
    assert compose([*folder, "experiment=mine"])["model"] == {"_target_": "own_parts.Plain", "hidden": 5}
    assert compose([*folder, "--config-name", "whole"])["seed"] == 9
    outcome = train(None, *quick_settings(make_embeddings(), "views=none", "model=mine"), *folder)
    assert read_config(outcome.folder)["model"] == {"_target_": "own_parts.Plain", "width": 4}
    assert "width: 4" in cli("train", "model=mine", *folder, "--cfg", "job").out
    assert "not valid YAML" in refusal("train", *folder, "model=broken")
    assert "Did you mean model.width?" in refusal("train", *folder, "model=mine", "model.widht=2")


def test_hydras_run_folder_is_the_runs_folder():
    path = make_embeddings()
    assert cli("train", *quick_settings(path, "model=mcca", "hydra.run.dir=runs/${seed}")).status == 0
    assert Path("runs/0/metrics.json").exists() and not Path("outputs").exists()
    assert "set only one" in train_refusal(path, "hydra.run.dir=here", "output_dir=there")


@pytest.mark.parametrize("place", ["hydra.run.dir=run", "output_dir=run"])
def test_chdir_moves_the_fit_into_the_runs_folder_and_keeps_relative_paths(place):
    settings = quick_settings(make_embeddings().name, "model=mcca", "classifier._target_=own_parts.Noting")
    outcome = cli("train", *settings, place, "hydra.job.chdir=true")
    assert outcome.status == 0, outcome.err
    assert Path("run/note.txt").exists() and Path("run/metrics.json").exists() and not Path("note.txt").exists()


def test_a_job_returns_its_validation_score_to_hydras_callbacks():
    Path("own_parts.py").write_text(
        "import pathlib, hydra.experimental.callback as hydra\n"
        "class Keep(hydra.Callback):\n"
        "    def on_job_end(self, config, job_return, **rest):\n"
        "        pathlib.Path('score').write_text(str(job_return.return_value))\n"
    )
    sys.path.append(str(Path.cwd()))
    # One label for all test clips, so that the test score is far from the validation score.
    path = make_embeddings(label=lambda labels, arrays: np.where(arrays["split"] == "test", "class 0", labels))
    outcome = train(path, "model=mcca", "+hydra.callbacks.keep._target_=own_parts.Keep")
    assert float(Path("score").read_text()) == outcome.metrics["validation_accuracy"] != outcome.metrics["accuracy"]
