from pathlib import Path

import numpy as np
from made_results import made_results
from pages import Page
from support import cli, make_embeddings, train


def page_of(*arguments, **columns):
    made_results(*arguments, **columns).write(Path("made"), {})
    return Page("made")


def test_the_page_has_counts_precision_recall_and_calibration():
    page = page_of([0] * 177 + [1] * 23, [0] * 170 + [1] * 20 + [0] * 10, ["bus", "cafe"])
    assert {"170", "7", "13", "10"} <= set(page.drawn(0))
    assert page.tables["Precision, recall and F1"][1:3] == [
        ["cafe", "23", "65.00", "56.52", "60.47"],
        ["bus", "177", "94.44", "96.05", "95.24"],
    ]
    assert "Perfect calibration" in page.drawn(1) and "16.5 points apart" in page.text


def test_a_page_of_a_thousand_classes_stays_small_and_names_the_commonest_mistake():
    labels = np.arange(1000).repeat(5)
    predicted = np.where(np.arange(5000) % 5, labels, (labels + 1) % 1000)
    predicted[labels == 777] = 3
    page = page_of(labels, predicted, [f"species {number}" for number in range(1000)])
    assert page.tables["The most frequent mistakes"][1] == ["species 777", "species 3", "5", "100.00"]
    assert "species 777" in page.drawn(0) and len(page.tables["Precision, recall and F1"]) == 1002
    assert len(page.text) < 500_000


def test_names_that_are_not_utf_8_are_spelt_out():
    names = ["caf\udce9", "b\x1b[2J"]
    page = page_of([0, 1], [0, 1], names, "d\udce9.csv", groups={"cit\udce9": names})
    assert "d\\xe9.csv" in page.text and "caf\\xe9" in page.drawn(0)


def test_the_baseline_is_not_compared_with_itself():
    folder = train(make_embeddings(), "views=none", "model=none").folder
    page = Page(folder)
    assert "Baseline" not in cli("compare", folder, folder).out
    assert "is the plain baseline" in page.text and "Difference" not in page.text and "its baseline" not in page.text
    assert "Baseline" not in {text for figure in page.figures for text in figure.itertext()}


def test_a_run_reports_one_verdict_for_each_location_apart_from_clip_accuracy():
    """Each of 12 test locations has 20 clips, which are too noisy to be told apart alone."""
    noise = np.random.default_rng(1).normal(size=(720, 16))
    path = make_embeddings(
        each=60,
        embeddings=lambda rows, arrays: rows + 3 * noise,
        location=lambda names, arrays: np.char.add(np.char.add(arrays["label"], arrays["city"]), arrays["split"]),
    )
    outcome = train(path, "model=mcca")
    metrics, page = outcome.metrics, Page(outcome.folder)
    assert metrics["accuracy"] < 0.8 and metrics["pooled_accuracy"] > 0.9
    assert (metrics["pooled_by"], metrics["pooled_verdicts"]) == ("location", 12)
    assert "of 12 verdicts are right. This is not clip accuracy." in page.text
    assert "its baseline" in page.text and "Accuracy by city" in page.titles


def test_true_labels_never_form_the_pools():
    """Every location holds all the classes, so no verdict on it can be right."""
    path = make_embeddings(location=lambda names, arrays: np.char.add(arrays["city"], arrays["split"]))
    outcome = train(path, "views=none", "model=none")
    assert outcome.metrics["pooled_accuracy"] is None and "verdict" not in outcome.out


def test_clips_whose_separation_did_not_converge_are_counted(manifest):
    settings = "views=stems", "model=none", "classifier=knn", "separation.max_iterations=2"
    for outcome in (train(manifest, *settings), train(manifest, *settings)):  # The second reads the cache.
        assert outcome.metrics["unconverged"] == 45
        assert "separation of 45 clips stopped" in outcome.out and "of 45 clips stopped" in Page(outcome.folder).text
