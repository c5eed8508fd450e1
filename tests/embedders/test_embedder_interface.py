import pickle
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import PROJECT, RATE, scene, seeded_soundnet

import sceneviews
from sceneviews import SceneviewsError

LABELS = [0, 1] * 4
CLIPS = [scene((300, 2000)[label], seed, 0.3 + seed / 100) for seed, label in enumerate(LABELS)]


class Level(torch.nn.Module):
    sample_rate = 8_000

    def __init__(self, width):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.AdaptiveAvgPool1d(width))

    def forward(self, clips):
        return self.layers(clips.abs())


class Mine(sceneviews.Embedder):
    width: int = 3

    def load(self):
        return Level(self.width)


def test_an_outside_embedder_needs_only_load():
    clips = torch.from_numpy(CLIPS[0])[None]
    assert Mine().layout() == {"embedding": 3}
    assert torch.equal(Mine().embed_layers(clips, RATE), Mine()(clips, RATE))
    with pytest.raises(SceneviewsError, match="needs a `load` method"):
        sceneviews.Embedder()(clips, RATE)


def test_new_settings_drop_the_old_network_and_fingerprint(soundnet_weights):
    embedder = sceneviews.LogMel()
    assert embedder(CLIPS[0], RATE).shape == (embedder.layout()["embedding"],) == (432,)
    assert embedder.set_params(bands=8)(CLIPS[0], RATE).shape == (embedder.layout()["embedding"],) == (72,)
    embedder.bands = 4
    assert embedder(CLIPS[0], RATE).shape == (36,)
    embedder, other = sceneviews.SoundNet(soundnet_weights), seeded_soundnet(Path("other.npy"))
    other.write_bytes(other.read_bytes() + b"\0")
    assert embedder.fingerprint != embedder.set_params(weights=other).fingerprint


@pytest.mark.parametrize("clips", [CLIPS, np.stack([clip[: len(CLIPS[0])] for clip in CLIPS])], ids=["list", "array"])
def test_an_embedder_works_in_scikit_learn(clips):
    pipeline = make_pipeline(sceneviews.LogMel(8, sample_rate=RATE), StandardScaler(), LogisticRegression())
    vectors = np.stack([sceneviews.LogMel(8)(clip, RATE) for clip in clips])
    expected = cross_val_predict(pipeline[1:], vectors, LABELS, cv=2, method="predict_proba")
    assert cross_val_predict(pipeline, clips, LABELS, cv=2, method="predict_proba") == pytest.approx(expected)
    search = GridSearchCV(pipeline, {"logmel__bands": [6]}, cv=2).fit(clips, LABELS)
    reloaded = pickle.loads(pickle.dumps(search.best_estimator_))
    assert reloaded.predict(clips).tolist() == LABELS and reloaded[:1].transform(clips).shape == (8, 54)


def test_the_rate_must_be_stated_and_is_no_part_of_the_cache_key():
    with pytest.raises(SceneviewsError, match="sample_rate="):
        sceneviews.LogMel().transform(CLIPS)
    assert sceneviews.LogMel(sample_rate=RATE).identity() == {"kind": "LogMel", "weights": None, "bands": 48}


def test_the_manuals_example():
    [example] = re.findall(r"```python\n(.*?)```", (PROJECT / "docs/embedders.md").read_text("utf-8"), re.DOTALL)
    names = {}
    exec(example, names)
    assert names["vectors"].shape == names["rows"].shape == (4, 432)
    assert names["layers"].shape == (4, sum(names["widths"].values()))
