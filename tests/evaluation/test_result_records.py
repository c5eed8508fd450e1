import json
import pickle
import zipfile

import pytest
from support import PROJECT, make_embeddings, train

from sceneviews.evaluation.records import RunMetrics, ScoredClips
from sceneviews.experiments.results import read_results


def stored(name):
    with zipfile.ZipFile(PROJECT / "tests/stored/0.1.0.zip") as archive:
        return json.loads(archive.read(name))


def test_the_first_releases_results_keep_every_key_and_value():
    old = stored("runs/nap/metrics.json")
    metrics = RunMetrics.from_json(old)
    assert metrics["accuracy"] == metrics.accuracy == old["accuracy"] and metrics.saved_system == "early fusion"
    assert metrics["systems"]["late fusion"]["accuracy"] == metrics.systems["late fusion"].accuracy
    new = metrics.to_json()
    assert old.pop("folds")[0].items() <= new.pop("folds")[0].items() and old.items() <= new.items()
    assert "no such key" not in metrics and pickle.loads(pickle.dumps(metrics)) == metrics
    clips = stored("runs/nap/clips.json")
    assert clips.items() <= ScoredClips.from_json(clips).to_json().items()


def test_the_first_release_did_not_score_an_adapted_runs_saved_model():
    assert RunMetrics.from_json(stored("runs/nap/metrics.json") | {"adapted": True}).saved_system is None


def test_clips_need_columns_of_one_length_and_may_have_any_name():
    clips = stored("runs/nap/clips.json")
    clips["id"][0] = "caf\udce9.wav"
    assert ScoredClips.from_json(clips).id == clips["id"]
    with pytest.raises(ValueError, match="differ in length"):
        ScoredClips.from_json(clips | {"label": [0]})


def test_a_runs_results_are_read_back_as_they_were_written():
    outcome = train(make_embeddings(), "model=mcca")
    assert read_results(outcome.folder).metrics.to_json() == outcome.metrics
