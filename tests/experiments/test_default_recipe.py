"""What a run does when the user names no system."""

from pathlib import Path

import numpy as np
import pytest
from support import PITCHES, RATE, cli, edited, make_embeddings, refusal, scene, train, write_audio

import sceneviews
from sceneviews.cli import settings
from sceneviews.experiments import scoring
from sceneviews.experiments.trials import Trial

QUICK = ["classifier.steps=60", "splits.validation_clips=20"]


def default_run(manifest, *more, **options):
    return train(None, "dataset=manifest", f"dataset.path={manifest}", "features=logmel", *QUICK, *more, **options)


@pytest.fixture(scope="module")
def model(manifest, tmp_path_factory):
    return sceneviews.load(default_run(manifest, folder=tmp_path_factory.mktemp("default")).folder)


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("", "LogMel AutomaticViews AutomaticModel Committee"),
        ("views.recorders=2 trainer.devices=1", "LogMel AutomaticViews AutomaticModel Committee"),
        ("classifier.C=1", "LogMel AutomaticViews AutomaticModel SVM"),
        ("classifier=knn", "LogMel AutomaticViews AutomaticModel KNN"),
        ("views.foreground_components=2", "LogMel NuisanceViews MvLDAN SVM"),
        ("trainer.max_epochs=2", "LogMel NuisanceViews MvLDAN SVM"),
        ("model=mcca", "LogMel NuisanceViews MCCA SVM"),
        ("dataset=folders", "Clap AutomaticViews AutomaticModel Committee"),
        ("dataset=manifest features.weights=clap_copy views=fgbg", "Clap NuisanceViews MvLDAN SVM"),
        ("dataset=manifest features.weights=openl3.h5.gz", "OpenL3 AutomaticViews AutomaticModel Committee"),
        ("dataset=folders features.hop=0.5", "OpenL3 AutomaticViews AutomaticModel Committee"),
        ("dataset=folders experiment=fast", "OpenL3 NuisanceViews MvLDAN SVM"),
        ("dataset=dcase2018 views=city model=dmcca", "OpenL3 GroupViews DeepMCCA SVM"),
    ],
)
def test_settings_imply_their_parts(typed, expected):
    config = settings.compose(typed.split())
    parts = [config[group]["_target_"].rpartition(".")[2] for group in ("features", "views", "model", "classifier")]
    assert parts == expected.split()


def test_gain_changes_nothing(model):
    clip = scene(PITCHES["cafe"], 77)
    loud, quiet = (model.predict(clip * gain, RATE)[0] for gain in (1, 0.01))
    assert loud.label == "cafe" and quiet.probabilities == pytest.approx(loud.probabilities, abs=1e-3)


@pytest.mark.parametrize("system", [["experiment=best", *QUICK], ["views=none", "model=none"]])
def test_audio_of_more_bandwidth_is_cut_to_that_of_training(manifest, system):
    model, rate = sceneviews.load(train(manifest, *system).folder), 44_100
    time = np.arange(rate // 2) / rate
    for label, pitch in PITCHES.items():
        clip = scene(pitch, 5, rate=rate)
        whistling = clip + sum(0.3 * np.sin(2 * np.pi * hertz * time) for hertz in (5_500, 7_000)).astype(np.float32)
        plain, found = (model.predict(sound, rate)[0] for sound in (clip, whistling))
        assert found.label == label and found.probabilities == pytest.approx(plain.probabilities, abs=0.1)


def test_sound_unlike_any_class_gets_no_confident_one(model):
    time = np.arange(RATE // 2) / RATE
    strange = [np.sin(2 * np.pi * 3_500 * time), np.sign(np.sin(2 * np.pi * 7 * time)), np.sin(2e4 * time**2)]
    assert model.predict(scene(PITCHES["bus"], 77), RATE)[0].probability > 0.8
    for sound in strange:
        assert model.predict(0.3 * sound, RATE)[0].probability < 0.6


def test_the_baseline_is_kept_where_only_the_level_tells_the_classes_apart(manifest):
    def by_level(rows):
        for number, row in enumerate(rows):
            gain = {"bus": 1, "cafe": 0.1, "park": 0.01}[row["label"]]
            row["filename"] = str(write_audio(f"{number}.wav", gain * scene(500, number), subtype="FLOAT").absolute())

    outcome = default_run(edited(manifest, by_level), "splits.validation_clips=40")
    assert outcome.metrics["reported"] == "baseline" and outcome.metrics["accuracy"] == 1
    assert outcome.metrics["systems"]["default recipe"]["accuracy"] < 0.8
    assert sceneviews.load(outcome.folder).predict(0.1 * scene(500, 999), RATE)[0].label == "cafe"


def test_ready_embeddings_keep_the_baseline_unless_the_recipe_clearly_wins():
    typed = "dataset=embeddings", "dataset.path=vectors.npz", "classifier.steps=200", "splits.validation_clips=100"
    make_embeddings()
    metrics = train(None, *typed).metrics
    assert metrics["reported"] == "baseline" and {"default recipe", "view lyon"} < set(metrics["systems"])
    rows = np.random.default_rng(0).normal(size=(800, 2))
    np.savez("vectors.npz", embeddings=rows, label=rows.prod(1) > 0)  # No straight line divides these.
    assert train(None, *typed).metrics["reported"] == "default recipe"


def test_a_silent_test_clip_is_named_and_not_scored(manifest):
    def one_dead(rows):
        rows[4]["filename"] = str(write_audio("dead.wav", np.zeros(RATE)).absolute())

    outcome = train(edited(manifest, one_dead), "views=none", "model=none")
    assert len(outcome.predictions) == 8 and "were not scored: " in outcome.out and "dead.wav" in outcome.out


def test_a_named_system_is_kept_and_the_user_is_told_if_validation_prefers_the_baseline():
    outcome = train(make_embeddings(classes=8), "model=mcca", "model.n_components=1", "fusion=view")
    assert outcome.metrics["reported"].startswith("view ") and "Validation prefers the baseline" in outcome.out


@pytest.mark.parametrize("system", [[], ["views=none", "model=none"], ["views=none", "model=mvldan"]])
def test_a_class_that_is_rare_at_a_hundred_to_one_is_found(system):
    random = np.random.default_rng(0)
    labels, sides = np.repeat([0, 1, 0, 1], [1000, 10, 100, 100]), np.repeat(["train", "test"], [1010, 200])
    np.savez("rare.npz", embeddings=random.normal(size=(1210, 16)) + 0.8 * labels[:, None], label=labels, split=sides)
    rows = train(None, "dataset=embeddings", "dataset.path=rare.npz", *system).predictions
    assert np.mean([row["label"] == "1" for row in rows if row["true_label"] == "1"]) > 0.5


def trial(correct, units):
    return Trial([np.eye(2)[np.array(correct, int)]], [np.ones(len(correct), int)], units=[np.array(units)])


def test_a_lead_that_comes_from_one_location_is_a_near_tie():
    better, worse = [1] * 40, [0] * 10 + [1] * 30
    assert trial(better, range(40)).lead_over(trial(worse, range(40))) == pytest.approx(10**0.5)
    assert trial(better, np.arange(40) // 10).lead_over(trial(worse, np.arange(40) // 10)) == 1


def test_near_ties_go_to_the_stronger_regulariser():
    outcome = train(make_embeddings(width=64), "views=none", "model=none", "classifier.relative_c=[300,30,3]")
    assert outcome.metrics["folds"][0]["chosen"] == {"classifier.relative_c": 3}


def test_jobs_with_the_same_baseline_fit_it_once(monkeypatch):
    fits, real = [], scoring.train
    monkeypatch.setattr(scoring, "_baselines", {})
    monkeypatch.setattr(scoring, "train", lambda recipe, *rest: fits.append(recipe.is_plain) or real(recipe, *rest))
    path = make_embeddings()
    first, second = (train(path, f"model={name}") for name in ("mcca", "kmcca"))
    assert sum(fits) == 1 and first.metrics["baseline_accuracy"] == second.metrics["baseline_accuracy"]
    train(path, "model=mcca", "classifier.C=5")
    train(make_embeddings(shift=1), "model=mcca")
    assert sum(fits) == 3


def test_the_recorders_study_scores_changed_test_clips(manifest):
    typed = ["study", "recorders", "dataset=manifest", f"dataset.path={manifest}", "features=logmel", *QUICK]
    write_audio("microphones/dull.wav", np.hanning(5))
    outcome = cli(*typed, "--microphones", "microphones", "output_dir=study")
    assert outcome.status == 0, outcome.err
    outcome.folder = Path("study")
    scores = outcome.metrics["accuracy"]
    assert list(scores) == ["unchanged", "measured microphones", "20 dB quieter"] and min(scores.values()) == 1
    assert "keep them apart" in refusal(*typed, "--microphones", "microphones", "views.impulse_responses=microphones")
