"""Adapting to a site helps where its recorder differs, and does no harm whatever its mix of classes."""

import numpy as np
import pytest
from support import train

import sceneviews

CLASSES, WIDTH = 6, 24
CENTRES = np.random.default_rng(0).normal(size=(CLASSES, WIDTH))


def clips(counts, shift=0.0, seed=1):
    labels = np.repeat(np.arange(CLASSES), counts)
    random = np.random.default_rng(seed)
    return CENTRES[labels] + 1.3 * random.normal(size=(len(labels), WIDTH)) + shift * random.normal(size=WIDTH), labels


@pytest.fixture(scope="module", params=[[], ["views=none", "model=mvldan"]], ids=["default", "mvldan"])
def model(request, tmp_path_factory):
    folder, (rows, labels) = tmp_path_factory.mktemp("adapting"), clips(100, seed=2)
    np.savez(folder / "rows.npz", embeddings=rows, label=labels)
    settings = "dataset=embeddings", f"dataset.path={folder / 'rows.npz'}", *request.param
    return sceneviews.load(train(None, *settings, folder=folder / "run").folder)


def accuracies(model, rows, labels):
    return [np.mean([int(one.label) for one in it.predict(rows)] == labels) for it in (model, model.adapt(rows))]


def test_another_recorder_is_undone(model):
    plain, adapted = accuracies(model, *clips(40, shift=3, seed=5))
    assert plain < 0.7 and adapted > 0.85


def test_the_user_can_vouch_for_the_mix(model):
    rows, _ = clips([100, 0, 0, 0, 0, 0])
    assert [model.adapt(rows, usual_mix=sure).saved.pipeline.adaptation for sure in (False, True)] == [0, 1]


@pytest.mark.parametrize("shift", [0, 0.5])
@pytest.mark.parametrize("others", [0, 10], ids=["one scene", "ten to one"])
def test_no_mix_of_classes_does_harm(model, others, shift):
    for scene in range(CLASSES):
        plain, adapted = accuracies(model, *clips(np.where(np.arange(CLASSES) == scene, 100, others), shift))
        assert adapted >= plain - 0.02
