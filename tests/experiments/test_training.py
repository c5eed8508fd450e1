import dataclasses
import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from support import (
    PROJECT,
    QUICK,
    cli,
    make_embeddings,
    quick_settings,
    read_rows,
    refusal,
    train,
    train_refusal,
)

from sceneviews import SceneviewsError
from sceneviews.cli import settings
from sceneviews.core.component import build, candidates
from sceneviews.experiments import preparation, run, selection
from sceneviews.experiments.recipe import TUNED, Recipe
from sceneviews.inference.saved_model import SavedModel, read_model


def choices(group):
    folder = PROJECT / "conf" / group
    return sorted(path.relative_to(folder).with_suffix("").as_posix() for path in folder.rglob("[!_]*.yaml"))


@pytest.fixture(scope="module")
def specs():
    """Every choice of the four groups, made small."""
    small = {"epochs": 1, "min_steps": 2, "steps": 2, "rank": 16}
    found = {group: {name: settings.compose([f"{group}={name}"])[group] for name in choices(group)} for group in TUNED}
    for spec in (spec for group in found.values() for spec in group.values()):
        spec.update({key: value for key, value in small.items() if key in spec})
        if "hidden" in spec:
            spec["hidden"] = [8, 8] if isinstance(spec["hidden"], list) else 8
    return found


@pytest.mark.parametrize("views", sorted(set(choices("views")) - {"names"}))  # test_class_names.py has that one.
def test_every_combination_runs_or_is_refused_before_extraction(manifest, specs, views):
    """Each pair of views and model is fitted once. Every classifier and fusion then goes on it, and obeys the laws."""
    base = settings.compose(
        quick_settings(manifest, "features.bands=2", "features@features2=logmel", "features2.bands=1")
    )
    outcomes = Counter()
    for model in specs["model"].values():
        config = base | {"views": specs["views"][views], "model": model}
        allowed = []
        for fusion in specs["fusion"].values():
            try:
                plan = run.start(config | {"fusion": fusion})
                allowed += plan.recipe.fusions
            except SceneviewsError as error:
                assert "choose" in str(error)
                outcomes["refused"] += 1
        if not allowed:
            continue
        data, (split,) = preparation.load(preparation.extract(plan)), plan.splits
        system, test = selection.train(plan.recipe, data, split), data.take(split.test)
        for spec in specs["classifier"].values():
            system = dataclasses.replace(system, classifier=candidates(spec)[0])
            for fusion in allowed:
                pipeline = system.fused(fusion)
                expected = pipeline.score(test)[0]
                SavedModel(plan.corpus.classes(), pipeline, None, {}).save(Path("model"))
                loaded = read_model(Path("model")).pipeline
                assert np.isfinite(expected).all() and np.array_equal(loaded.score(test)[0], expected)
                alone = dataclasses.replace(test.take(np.array([4])), labels=torch.empty(0), groups={})
                np.testing.assert_allclose(loaded.score(alone)[0][0], expected[4], atol=2e-3)
                outcomes["ran"] += 1
    assert outcomes["ran"] > 100


@pytest.mark.parametrize("group", ["dataset", "features", "separation", "scaling", "experiment", "logger"])
def test_every_other_choice_builds(group):
    for name in choices(group):
        recipe = Recipe.of(settings.compose([f"{group}={name}"]))
        assert recipe.models and recipe.extractor.embedders


def test_python_and_the_command_line_have_the_same_defaults():
    chosen = [("features", name) for name in ("openl3", "soundnet", "logmel", "hub")] + [
        ("separation", "rpca"),
        ("scaling", "range"),
    ]
    chosen += [(group, name) for group in ("model", "classifier") for name in choices(group) if "/" not in name]
    for group, name in [*chosen, ("views", "fgbg"), ("views", "city"), ("fusion", "early")]:
        spec = settings.compose([f"{group}={name}"])[group]
        assert build({"_target_": spec["_target_"]}).get_params() in [part.get_params() for part in candidates(spec)], (
            name
        )


def test_a_run_leaves_its_results(run, manifest):
    metrics, rows = json.loads((run / "metrics.json").read_text()), read_rows(run / "predictions.csv")
    assert metrics["accuracy"] == metrics["macro_accuracy"] == metrics["baseline_accuracy"] == 1
    assert list(metrics["systems"]) == [
        "baseline",
        "view foreground",
        "view background",
        "early fusion",
        "mean fusion",
        "late fusion",
    ]
    assert [row["filename"] for row in rows] == [
        row["filename"] for row in read_rows(manifest) if row["split"] == "test"
    ]
    assert yaml.safe_load((run / "config.yaml").read_text())["model"]["min_steps"] == QUICK["min_steps"]
    assert "state_dict" in torch.load(run / "checkpoints/last.ckpt", weights_only=True)
    assert any(row["final fit/loss"] for row in read_rows(run / "logs/metrics.csv"))


def test_scores_agree_with_the_predictions_and_the_plain_system():
    path = make_embeddings(width=3)
    outcome, plain = train(path), train(path, "views=none", "model=none")
    for score, column in (("accuracy", "label"), ("baseline_accuracy", "baseline_label")):
        assert (
            0.3
            < outcome.metrics[score]
            == np.mean([row[column] == row["true_label"] for row in outcome.predictions])
            < 1
        )
    assert [row["baseline_label"] for row in outcome.predictions] == [row["label"] for row in plain.predictions]


def weights_of(outcome):
    return (outcome.folder / "model/tensors.safetensors").read_bytes()


def test_one_seed_gives_one_result_and_zero_is_a_seed():
    path = make_embeddings()
    first, again, other = (weights_of(train(path, f"seed={seed}")) for seed in (0, 0, 1))
    assert first == again != other


@pytest.mark.parametrize("system", ["model=mvldan", "model=kmcca", "classifier=knn"])
def test_scale_does_not_change_the_predictions(system):
    found = [train(make_embeddings(embeddings=lambda rows, _, scale=scale: rows * scale), system) for scale in (1, 1e6)]
    assert [row["label"] for row in found[0].predictions] == [row["label"] for row in found[1].predictions]


def test_a_list_is_chosen_among_on_validation_data():
    fold = train(make_embeddings(), "views=none", "model=none", "classifier=knn", "classifier.k=[900,9]").metrics[
        "folds"
    ][0]
    assert fold["chosen"] == {"classifier.k": 9}


def test_adaptation_helps_at_an_unseen_city_and_is_labelled():
    path, system = make_embeddings(shift=4, each=45), ("model=mcca", "splits.leave_out=city")
    plain, adapted = train(path, *system), train(path, *system, "adapt=city")
    assert [fold["name"] for fold in plain.metrics["folds"]] == ["lyon", "oslo", "rome"]
    for score in ("accuracy", "baseline_accuracy"):
        assert adapted.metrics[score] > plain.metrics[score] + 0.1
    assert adapted.metrics["adapted"] and "(adapted)" in adapted.out and "adapted" not in plain.out


def test_unsupervised_cca_on_nap_views_gets_a_note(manifest):
    assert "learns little" in train(manifest, "model=mcca").out


def test_no_run_overwrites_another_unasked():
    path = make_embeddings()
    before = weights_of(first := train(path, "model=mcca", folder="run"))
    assert "earlier run" in train_refusal(path, "model=kmcca", "output_dir=run") and weights_of(first) == before
    assert weights_of(train(path, "model=kmcca", "overwrite=true", folder="run")) != before
    for _ in range(2):
        cli("train", *quick_settings(path, "model=mcca"))
    assert len(list(Path("outputs").glob("*/metrics.json"))) == 2
    Path("mine/model").mkdir(parents=True)
    assert "not a run's" in train_refusal(path, "output_dir=mine", "overwrite=true")


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("model=mvldna", "Did you mean mvldan?"),
        ("modle=mcca", "Did you mean model?"),
        ("model.epoch=3", "Did you mean model.epochs?"),
        ("model.epochs=many", "model.epochs='many'"),
        ("model.epochs=-1", "greater than 0"),
        ("seed=0,1", "add -m to sweep"),
        ("mvldan", "KEY=VALUE"),
        ("device=cuda:99", "no such GPU"),
        ("dataset=manifest", "set dataset.path"),
        ("+sede=1", "not a setting"),
    ],
)
def test_a_typing_mistake_gets_one_line(typed, message):
    found = refusal("train", typed)
    assert message in found and found.count("\n") == 1
