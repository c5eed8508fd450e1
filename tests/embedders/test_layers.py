import numpy as np
import pytest
import torch
from support import RATE, relative_error, scene

import sceneviews
from sceneviews.embedders.pooling import pool_over_time


@pytest.fixture(params=["logmel", "soundnet", "openl3"])
def embedder(request, soundnet_weights, openl3_weights):
    return {
        "logmel": sceneviews.LogMel(),
        "soundnet": sceneviews.SoundNet(soundnet_weights),
        "openl3": sceneviews.OpenL3(openl3_weights, "mel128", size=512, hop=1),
    }[request.param]


@pytest.mark.parametrize("seconds", [0.01, 0.7])
def test_the_layers_begin_with_the_embedding_and_fill_the_layout(embedder, seconds):
    clips = torch.from_numpy(np.stack([scene(300, 0, seconds), 0 * scene(300, 0, seconds)]))
    layout, rows = embedder.layout(), embedder.embed_layers(clips, RATE)
    assert next(iter(layout)) == "embedding" and len(layout) > 2
    assert rows.shape == (2, sum(layout.values())) and rows.isfinite().all()
    assert relative_error(rows[:, : layout["embedding"]], embedder(clips, RATE)) < 1e-6


def test_the_four_poolings():
    assert pool_over_time(torch.tensor([[[1.0, 7, 1, 7]]])).tolist() == [[4, 3, 7, 6]]
    assert pool_over_time(torch.tensor([[[5.0]]])).tolist() == [[5, 0, 5, 0]]
