import dataclasses
import json
import logging
import sys
import warnings
from pathlib import Path

import hydra
import numpy as np
import pytest
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from support import make_embeddings, quick_settings, train

import sceneviews
from sceneviews.experiments.run_folder import read_config

PLAIN = {"dataset": "embeddings", "views": "none", "model": "none"}


def test_a_run_from_python_is_the_run_of_the_command_line():
    path = make_embeddings()
    result = sceneviews.train(quick_settings(path, "model=mcca"))
    assert result.metrics.to_json() == train(path, "model=mcca").metrics
    assert result.folder.parent == Path("outputs").absolute()
    rows = np.load(path)["embeddings"]
    assert result.metrics["accuracy"] == json.loads((result.folder / "metrics.json").read_text())["accuracy"]
    labels = [[row.label for row in model.predict(rows)] for model in (result.model, sceneviews.load(result.folder))]
    assert labels[0] == labels[1] and len(set(labels[0])) == 4


class OwnViews(sceneviews.ViewScheme):
    pass


def test_the_model_of_a_run_with_the_users_own_class_is_returned():
    result = sceneviews.train(PLAIN, {"dataset.path": make_embeddings(), "views._target_": f"{__name__}.OwnViews"})
    assert isinstance(result.model.saved.pipeline.projection.scheme, OwnViews)
    with pytest.raises(sceneviews.SceneviewsError, match="trust"):
        sceneviews.load(result.folder)


def test_every_way_of_giving_settings_means_the_same():
    path = make_embeddings("it's [my], résumé=1.npz")
    words = ["dataset=embeddings", f"dataset.path={path}", "views=none", "model=none", "classifier=knn"]
    results = [
        sceneviews.train(*words, "classifier.k=[1,3] seed=1"),
        sceneviews.train(PLAIN, {"dataset.path": path, "classifier": "knn", "classifier.k": (1, 3)}, seed=np.int64(1)),
        sceneviews.train(words, {"classifier": {"k": [1, 3]}, "adapt": None, "overwrite": False, "seed": 5}, "seed=1"),
        sceneviews.train(**PLAIN, dataset__path=str(path), classifier=sceneviews.KNN(), classifier__k=[1, 3], seed=1),
    ]
    configs = [read_config(result.folder) | {"output_dir": None} for result in results]
    assert configs[:3] == configs[:1] * 3 and configs[0]["classifier"]["k"] == [1, 3] and configs[0]["seed"] == 1
    assert configs[3]["classifier"]["k"] == [1, 3] and results[3].metrics.to_json() == results[0].metrics.to_json()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model.epoch": 3, "model": "mvldan"}, "Did you mean model.epochs?"),
        (["-m", "seed=0,1"], "makes one run"),
        ("--help", "unrecognized arguments"),
        ({"seed": object()}, "seed cannot be"),
        (3, "is not a setting"),
        ({"config_dir": "nowhere"}, "not a folder"),
        (PLAIN | {"dataset.path": "vectors.npz", "output_dir": "vectors.npz/run"}, "Not a directory"),
    ],
)
def test_mistakes_raise_and_never_exit(settings, message):
    make_embeddings()
    with pytest.raises(sceneviews.SceneviewsError, match=message):
        sceneviews.train(settings)


def process_state():
    loggers = [logging.getLogger(name) for name in (None, "sceneviews", "pytorch_lightning")]
    return (
        list(sys.argv),
        list(warnings.filters),
        [(logger.level, logger.propagate, list(logger.handlers)) for logger in loggers],
        GlobalHydra.instance().hydra,
        HydraConfig.instance().cfg,
        hydra.version.getbase(),
        Path.cwd(),
    )


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="hydra.main, which the outer app uses, fails on this Python")
def test_it_runs_twice_inside_another_hydra_app_and_leaves_it_as_it_was(monkeypatch):
    import pytorch_lightning  # noqa: F401  It sets up its own logger when it is first imported.

    @dataclasses.dataclass
    class Schema:
        seed: int = 3

    monkeypatch.setattr(ConfigStore.instance(), "repo", dict(ConfigStore.instance().repo))
    ConfigStore.instance().store("config", Schema)
    monkeypatch.setattr(sys, "argv", ["app.py", "hydra/job_logging=none", "hydra/hydra_logging=none"])
    monkeypatch.setenv("HYDRA_FULL_ERROR", "1")
    results = []

    @hydra.main(str(Path.cwd()), "config", version_base="1.2")
    def app(config):
        before = process_state()
        results.extend(sceneviews.train(quick_settings(make_embeddings()), config) for _ in range(2))
        assert process_state() == before and hydra.compose("config").seed == 3

    app()
    assert [read_config(result.folder)["seed"] for result in results] == [3, 3]
    assert results[0].folder != results[1].folder and results[0].metrics.accuracy == results[1].metrics.accuracy
