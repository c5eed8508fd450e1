"""Parts from outside the package: finding, building, saving and restoring them."""

import json
import sys
from functools import cached_property

import numpy as np
import pytest
import torch

from sceneviews import MCCA, SVM, Classifier, MultiViewModel, SceneviewsError
from sceneviews.core.component import Component, build, candidates, class_of
from sceneviews.core.storing import dump, restore

OUTSIDE = """
import torch
from sceneviews.core.component import Component

class Part(Component):
    width: int = 2
    seed: int = 0
    loss: dict | None = None

class Scale(torch.nn.Module):
    def __init__(self, width, factor=2.0):
        super().__init__()
        self.factor, self.layer = factor, torch.nn.Linear(width, width)

    def forward(self, rows):
        return self.factor * self.layer(rows)
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "own_parts.py").write_text(OUTSIDE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield tmp_path
    sys.modules.pop("own_parts", None)


def saved(value):
    tensors = {}
    return json.loads(json.dumps(dump(value, tensors))), tensors


def test_a_part_comes_from_the_working_folder_and_keeps_its_own_seed(folder):
    assert build({"_target_": "own_parts.Part"}, "model", seed=4, device="cpu").seed == 4
    assert build({"_target_": "own_parts.Part", "seed": 7}, "model", seed=4).seed == 7


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"_target_": "absent.Part"}, "there is no module absent"),
        ({"_target_": "own_parts.Absent"}, "has no class Absent"),
        ({"_target_": "own_parts.Part"}, "subclass of sceneviews.MultiViewModel"),
        ({"_target_": "broken.Part"}, r"failed with ModuleNotFoundError.*broken.py, line 2"),
        ({"_target_": "Part"}, "a module and a class"),
        ({"_target_": "sceneviews.MCCA", "hidden": 3}, "model.hidden is not a setting of MCCA"),
    ],
)
def test_a_bad_target_is_explained(folder, spec, message):
    (folder / "broken.py").write_text("\nimport absent_library\n")
    with pytest.raises(SceneviewsError, match=message):
        build(spec, "model", MultiViewModel)


def test_fitted_state_of_every_kind_comes_back(folder):
    part = build({"_target_": "own_parts.Part"})
    scale = class_of({"_target_": "own_parts.Scale"}, base=torch.nn.Module)(3)
    part.network_ = torch.nn.Sequential(scale, torch.nn.BatchNorm1d(3), torch.nn.Dropout(), torch.nn.GRU(3, 2)).eval()
    part.arrays_ = [np.arange(6.0).reshape(2, 3)[::-1], np.array(["a", "bc"]), np.array([True])]
    part.plain_ = {1: (2, np.float32(0.5)), "names": {"x"}, "type": torch.float16}
    again = restore(*saved(part), trusted=["own_parts"])
    rows = torch.randn(5, 3)
    assert torch.equal(again.network_(rows)[0], part.network_(rows)[0])
    for found, expected in zip(again.arrays_, part.arrays_, strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)
    assert again.plain_ == part.plain_

    part.rule_ = lambda rows: rows
    with pytest.raises(SceneviewsError, match=r"Part\.rule_ holds a function"):
        saved(part)


def test_a_saved_model_imports_only_what_is_trusted(folder):
    part = build({"_target_": "own_parts.Part"})
    holder = MCCA()
    holder.network_ = class_of({"_target_": "own_parts.Scale"}, base=torch.nn.Module)(3)
    descriptions = [saved(part), saved(holder)]
    del sys.modules["own_parts"]
    for description in descriptions:
        for trusted in ((), ["own"], "own_parts_too"):
            with pytest.raises(SceneviewsError, match="--trust own_parts"):
                restore(*description, trusted=trusted)
    nested = restore(*saved({"_target_": "own_parts.Scale", "width": 2}))
    with pytest.raises(SceneviewsError, match="--trust own_parts"):
        class_of(nested, base=torch.nn.Module)
    assert "own_parts" not in sys.modules
    assert saved(nested)[0] == saved({"_target_": "own_parts.Scale", "width": 2})[0]
    assert restore(*descriptions[0], trusted=True, seed=5).seed == 5


def test_new_settings_drop_what_was_cached_and_keep_what_was_fitted():
    class Doubler(Component):
        value: int = 1

        @cached_property
        def double(self):
            return 2 * self.value

    part = Doubler()
    part.mean_ = part.double
    assert (part.set_params(value=5).double, part.mean_) == (10, 2)
    with pytest.raises(SceneviewsError, match="top level of a module"):
        saved(part)


def test_a_constructor_that_would_be_ignored_is_refused():
    with pytest.raises(TypeError, match="typed fields"):

        class Own(Classifier):
            def __init__(self):
                self.width = 3


def test_lists_of_values_give_every_combination():
    spec = {"_target_": "sceneviews.SVM", "kernel": "rbf", "gamma": [1, 2], "relative_c": [3, 4]}
    found = candidates(spec, "classifier", Classifier)
    assert all(isinstance(part, SVM) for part in found)
    assert sorted((part.gamma, part.relative_c) for part in found) == [(1, 3), (1, 4), (2, 3), (2, 4)]
