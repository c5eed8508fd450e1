"""Whatever the test clips of a split hold, all that is saved of that split stays the same."""

import json

import numpy as np
import pytest
import torch
from support import edited, make_embeddings, quick_settings, scene, train, write_audio

from sceneviews.cli import settings
from sceneviews.experiments import preparation, run, selection
from sceneviews.inference.saved_model import read_model

QUICK_DEFAULT = ["experiment=best", "views=auto", "classifier.steps=10", "splits.validation_clips=0"]
SYSTEMS = {
    "mvldan": ["model=mvldan"],
    "patience": ["model=mvldan", "model.patience=1"],
    "dmcca": ["model=dmcca"],
    "mcca": ["model=mcca"],
    "kmcca": ["model=kmcca"],
    "adapted": ["model=mcca", "adapt=city"],
    "default": QUICK_DEFAULT,
}


def saved(folder):
    """The description holds the calibration and the tensors' hash. The tensors hold the thresholds."""
    return json.loads((folder / "model.json").read_text())


def scrambled(is_test):
    """Arguments for `make_embeddings` that shuffle the labels of some rows, and move their vectors far off."""

    def labels(values, arrays):
        values = values.copy()
        values[is_test(arrays)] = np.roll(values[is_test(arrays)], 5)
        return values

    def rows(values, arrays):
        return np.where(is_test(arrays)[:, None], 3 - 5 * values, values)

    return {"label": labels, "embeddings": rows}


@pytest.mark.parametrize("system", SYSTEMS.values(), ids=SYSTEMS)
def test_a_given_split(system):
    honest = train(make_embeddings(), *system)
    changed = train(make_embeddings(**scrambled(lambda arrays: arrays["split"] == "test")), *system)
    assert saved(honest.folder / "model") == saved(changed.folder / "model")
    assert honest.predictions != changed.predictions


@pytest.mark.parametrize("name", ["patience", "adapted", "default"])
def test_every_fold_that_leaves_a_city_out(name):
    settings = [*SYSTEMS[name], "splits.leave_out=city", "dataset.columns.split=none"]
    honest = train(make_embeddings(), *settings).folder
    for number, city in enumerate(["lyon", "oslo", "rome"], 1):
        change = scrambled(lambda arrays, city=city: arrays["city"] == city)
        changed = train(make_embeddings(embeddings=change["embeddings"]), *settings).folder
        assert saved(honest / f"folds/{number}") == saved(changed / f"folds/{number}")
        assert saved(honest / "model") != saved(changed / "model")


def in_folds(rows):
    for number, row in enumerate(rows):
        row["fold"] = str(number % 5 % 3 + 1)
        del row["split"]


@pytest.mark.parametrize("system", [["views=fgbg", "model=none"], QUICK_DEFAULT, ["views=recorders", "model=mcca"]])
def test_every_fold_of_audio(manifest, system):
    honest = train(edited(manifest, in_folds), *system).folder
    for fold in "123":

        def other_sound(rows, fold=fold):
            in_folds(rows)
            for number, row in enumerate(rows):
                if row["fold"] == fold:
                    row["filename"] = str(write_audio(f"{number}.wav", 5 * scene(1500, 100 + number)).absolute())

        changed = train(edited(manifest, other_sound), *system).folder
        assert saved(honest / "folds" / fold) == saved(changed / "folds" / fold)
        assert saved(honest / "model") != saved(changed / "model")


def test_naps_bases_leave_out_each_folds_validation_clips(manifest):
    plan = preparation.extract(run.start(settings.compose(quick_settings(edited(manifest, in_folds), "model=none"))))
    data = preparation.load(plan)
    made_for_other_folds = 0
    for split in plan.splits:
        ((_, held),) = split.validation
        made_for_other_folds += data.separated[held].sum()
        before = selection.train(plan.recipe, data, split).pipeline.projection.scheme.bases_
        stems = data.streams["background"].clone()
        data.streams["background"][held] = 99
        after = selection.train(plan.recipe, data, split).pipeline.projection.scheme.bases_
        data.streams["background"] = stems
        assert before["background"].equal(after["background"])
    assert made_for_other_folds


def test_repeated_rows_stay_on_one_side():
    random = np.random.default_rng(0)
    rows, labels = random.normal(size=(200, 64)), random.integers(4, size=200)
    np.savez("twice.npz", embeddings=np.tile(rows, (2, 1)), label=np.tile(labels, 2))
    outcome = train("twice.npz", "views=none", "model=none", "classifier=knn", "classifier.k=1")
    assert outcome.metrics["accuracy"] < 0.45


def test_the_row_of_the_saved_model_is_what_it_scores_when_loaded():
    path = make_embeddings(shift=4, each=45)
    outcome, arrays = train(path, "views=none", "model=none", "adapt=city"), np.load(path)
    model, tested = read_model(outcome.folder), arrays["split"] == "test"
    found = model.pipeline.forward({"mixture": torch.from_numpy(arrays["embeddings"][tested]).float()})[0].argmax(1)
    loaded = np.mean(np.array(model.classes)[found] == arrays["label"][tested])
    metrics = outcome.metrics
    assert metrics["systems"][metrics["saved_system"]]["accuracy"] == loaded < metrics["accuracy"] - 0.1
