import json
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pages import Page
from support import cli, make_embeddings, quick_settings, read_rows, refusal, train

from sceneviews.core.tables import csv_text
from sceneviews.reporting.analyses import embeddings
from sceneviews.reporting.analyses.groups import transfer_scores


def test_training_on_one_city_and_testing_on_the_rest():
    """City c has its classes the other way round."""
    labels, cities = torch.arange(60) % 2, np.array(list("abc")).repeat(20)
    rows = (labels ^ torch.tensor(cities == "c")).float()[:, None]
    assert transfer_scores(rows, labels, cities, rows, labels, cities) == {"a": (1, 0.5), "b": (1, 0.5), "c": (1, 0)}


def test_paper_1s_analyses(manifest):
    folder = train(manifest, "views=fgbg", "model=mvldan").folder
    assert cli("report", folder).status == 0
    page = Page(folder)
    for title in (
        "RPCA",
        "singular values",
        "against NAP",
        "between representations",
        "t-SNE by class",
        "t-SNE by view",
        "Fusions",
    ):
        assert title in " ".join(page.titles)
    assert all(address.startswith(("data:", "#")) for address in page.addresses)
    assert not page.sounds and "data:audio" not in page.text
    assert cli("report", folder, "--audio").status == 0
    assert len(Page(folder).sounds) == 3 and "before you share it" in Page(folder).text


def test_paper_2s_analyses_with_an_unseen_city_and_labels_that_stay_text():
    names = ["=cmd()", "<b>x</b>", "$\\bad{$", "<script>alert(1)</script>"]
    path = make_embeddings(
        names=names, width=4, split=lambda split, arrays: np.where(arrays["city"] == "rome", "test", split)
    )
    outcome = train(path, "model=mcca")
    assert cli("report", outcome.folder).status == 0
    page = Page(outcome.folder)
    for title in (
        "Training rows",
        "dependency",
        "sufficiency",
        "Distances",
        "test on the rest",
        "side by side",
        "most confused",
    ):
        assert title in " ".join(page.titles)
    assert "script" not in page.tags and "<b>x" not in page.text
    assert {*names, "rome (unseen)", "lyon (seen)"} <= {text for figure in page.figures for text in figure.itertext()}
    assert {row["true_label"] for row in outcome.predictions} == {"'=cmd()", *names[1:]}
    make_embeddings(names=names, width=4)
    assert "changed since" in refusal("report", outcome.folder)


@given(st.text('=+-@ \t1a",\n', min_size=1, max_size=6))
def test_no_cell_is_a_formula(text):
    (row,) = read_rows(csv_text(["cell", "other"], [[text, -1.5]]))
    assert row["cell"] in (text, f"'{text}") and row["other"] == "-1.5"
    assert not row["cell"].lstrip().startswith(tuple("=+-@")) or set(row["cell"].lstrip()[1:]) == {"1"}


@pytest.mark.parametrize(
    ("name", "settings", "column"),
    [("duration", ["audio.seconds=0.1,0.5"], "audio.seconds"), ("ablation", ["features.bands=2"], "model")],
)
def test_swept_studies(manifest, name, settings, column):
    arguments = "dataset=manifest", f"dataset.path={manifest}", "features=logmel", *settings, "output_dir=study"
    assert cli("study", name, *arguments).status == 0
    expected = {"duration": ["0.1", "0.5"], "ablation": ["mvldan", "multi_input", "none"]}[name]
    assert [row[column] for row in read_rows(Path("study/sweep.csv"))] == expected


def study(name, *arguments):
    assert (outcome := cli("study", name, *arguments, "output_dir=study")).status == 0, outcome.err
    assert Page("study").figures
    return json.loads(Path("study/metrics.json").read_text())


def test_the_leave_one_city_out_study():
    found = study("leave-one-city-out", *quick_settings(make_embeddings(), "model=mcca"))
    assert [(fold["train_clips"], fold["test_clips"]) for fold in found["folds"]] == [(64, 16)] * 3


def test_the_open_set_study(manifest):
    found = study("open-set", "--hold-out", "cafe", *quick_settings(manifest, "model=none"))
    assert found["area_under_roc"] == found["held_out_marked_unknown"] == 1


def test_the_separation_study(monkeypatch):
    monkeypatch.setattr("sceneviews.experiments.studies._MIXTURES_A_SCENE", 1)
    monkeypatch.setattr("sceneviews.experiments.studies._SECONDS", 3)
    gains = study("separation")["median_gain_db"]
    assert gains["Medium"]["foreground"] > 0 and gains["Low"]["background"] > 0


def test_the_analyses_of_a_plain_run_do_not_compare_its_features_with_themselves():
    folder = train(make_embeddings(classes=70, each=3), "views=none", "model=none", "classifier=knn").folder
    assert cli("report", folder).status == 0
    page = Page(folder)
    drawn = " ".join(text for figure in page.figures for text in figure.itertext())
    assert "original features" in drawn and "ulti-view" not in drawn + page.text
    assert "60 of the 70 classes" in page.text


def test_the_default_recipes_layers_stand_beside_the_original_features(manifest):
    folder = train(None, "dataset=manifest", f"dataset.path={manifest}", "features=logmel").folder
    assert cli("report", folder).status == 0
    assert Page(folder).tables["Classifiers"][0][1:] == ["Original features", "Multi-view features"]


def test_the_map_of_recorders_shows_what_each_recorder_heard(manifest, monkeypatch):
    folder, mapped = train(manifest, "views=recorders", "views.recorders=2", "model=mcca").folder, []
    monkeypatch.setattr(embeddings, "_tsne", lambda rows: mapped.append(rows) or rows[:, :2])
    assert cli("report", folder).status == 0
    assert "t-SNE by view" in Page(folder).titles
    assert [len(np.unique(rows, axis=0)) for rows in mapped[-2:]] == [3 * 36] * 2


def test_a_runs_settings_import_an_outside_module_only_if_it_is_trusted(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    folder = train(make_embeddings(), "views=none", "model=none", "classifier=knn").folder
    Path("own_reader.py").write_text("from sceneviews import Embeddings\nopen('imported', 'w').close()\n")
    config = folder / "config.yaml"
    config.write_text(config.read_text().replace("sceneviews.Embeddings", "own_reader.Embeddings"))
    for command in ("report", "review"):
        assert "--trust own_reader" in refusal(command, folder)
    assert not Path("imported").exists()
    for command in ("report", "review"):
        assert cli(command, folder, "--trust", "own_reader").status == 0
    assert Path("imported").exists()
