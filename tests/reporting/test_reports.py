import base64
import json
import re
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import normalized_mutual_info_score, roc_auc_score
from support import cli, make_embeddings, quick_settings, read_rows, refusal, train

from sceneviews.core.linalg import principal_directions
from sceneviews.core.tables import csv_text
from sceneviews.evaluation import metrics, similarity
from sceneviews.reporting.analyses.groups import transfer_scores

RANDOM = np.random.default_rng(0)


class Page(HTMLParser):
    def __init__(self, folder):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], Path(folder, "report.html").read_text("utf-8")
        self.titles = re.findall(r"<h2.*?>(.*?)</h2>", self.text)
        self.feed(self.text)
        prefix = "data:image/svg+xml;base64,"
        self.figures = [
            ElementTree.fromstring(base64.b64decode(found[len(prefix) :]))
            for found in self.addresses
            if found.startswith(prefix)
        ]

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]


def test_accuracy_and_its_breakdowns():
    labels, predicted = np.array([0, 0, 0, 0, 1, 1]), np.array([0, 0, 0, 1, 2, 2])
    assert (matrix := metrics.confusion(labels, predicted, 3)).tolist() == [[3, 1, 0], [0, 0, 2], [0, 0, 0]]
    assert dict(metrics.scores(labels, predicted)) == {"accuracy": 0.5, "macro_accuracy": 0.375, "accuracy_std": None}
    assert metrics.accuracy_by(labels == predicted, np.array(list("aabbbb"))) == {"a": 1, "b": 0.25}
    assert metrics.most_confused(matrix) == (1, 2)


def test_the_interval_resamples_locations():
    """With 100 locations of 16 identical clips, there are 100 observations, not 1,600."""
    right, folds = np.arange(100).repeat(16) % 2 * 1.0, np.zeros(1600)
    assert metrics.interval(right, np.arange(1600), folds) == pytest.approx((0.4755, 0.5245), abs=0.003)
    assert metrics.interval(right, np.arange(100).repeat(16), folds) == pytest.approx((0.402, 0.598), abs=0.012)
    uneven = (np.arange(1600) < 400) * 1.0
    assert np.mean(metrics.interval(uneven, np.arange(1600), uneven)) == pytest.approx(0.5, abs=0.01)


def test_ranking_area():
    values, strange = RANDOM.integers(9, size=99), RANDOM.random(99) < 0.4
    assert metrics.ranking_area(values[strange], values[~strange]) == pytest.approx(roc_auc_score(strange, values))


def test_si_snr_cosine_and_correlation():
    time = np.linspace(0, 2 * np.pi, 1000, endpoint=False)
    assert similarity.si_snr(7 * (np.sin(time) + 0.1 * np.cos(time)) + 3, np.sin(time)) == pytest.approx(20)
    assert similarity.cosine(np.array([[1, 0], [0, 0]]), np.array([3, 3])).tolist() == pytest.approx([0.5**0.5, 0])
    pair = RANDOM.random((2, 30))
    assert similarity.correlation(*pair) == pytest.approx(np.corrcoef(pair)[0, 1])


def test_mutual_information():
    first, other = RANDOM.normal(size=(2, 1, 6400))
    assert similarity.mutual_information(first, -np.exp(first)) == pytest.approx(1)
    assert similarity.mutual_information(first, other) < 0.01
    bins = [np.argsort(np.argsort(row[0])) // 400 for row in (first, first + other)]
    assert similarity.mutual_information(first, first + other) == pytest.approx(normalized_mutual_info_score(*bins))


@pytest.mark.parametrize("shape", [(40, 6), (6, 40)])
def test_singular_values(shape):
    rows = RANDOM.normal(size=shape)
    _, values, directions = np.linalg.svd(rows - rows.mean(0), full_matrices=False)
    basis, found = principal_directions(torch.tensor(rows), 2)
    np.testing.assert_allclose(found, values[values > 1e-9])
    np.testing.assert_allclose(np.abs(directions[:2] @ basis.numpy()), np.eye(2), atol=1e-9)


@pytest.mark.parametrize("same", [True, False])
def test_pairs_cross_groups(same):
    labels, groups = np.arange(60) % 3, np.arange(60) // 20
    first, second = similarity.cross_group_pairs(labels, groups, same, 500)
    assert (
        len(first) == 500
        and (groups[first] != groups[second]).all()
        and ((labels[first] == labels[second]) == same).all()
    )


def test_training_on_one_city_and_testing_on_the_rest():
    """City c has its classes the other way round."""
    labels, cities = torch.arange(60) % 2, np.array(list("abc")).repeat(20)
    rows = (labels ^ torch.tensor(cities == "c")).float()[:, None]
    assert transfer_scores(rows, labels, cities, rows, labels, cities) == {"a": (1, 0.5), "b": (1, 0.5), "c": (1, 0)}


def test_paper_1s_analyses(manifest):
    folder = train(manifest).folder
    assert Page(folder).titles[:6] == [
        "Systems",
        "Confusion matrix",
        "Accuracy by class",
        "Accuracy by city",
        "Training curves",
        "Eigenvalues",
    ]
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
    assert "audio" in page.tags and all(address.startswith(("data:", "#")) for address in page.addresses)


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
