import threading

import numpy as np
import pytest
import torch
from support import relative_error, scene
from torch.nn import functional

import sceneviews
from sceneviews.embedders.openl3_network import RATE, Spacing

CPU = torch.device("cpu")


def test_the_approximate_hop_computes_every_padded_window_and_a_fifth_of_the_rest():
    starts, weights = Spacing(RATE // 2, approximate=True)(10 * RATE, CPU)
    assert len(starts) == 23 and (starts[:6] / 4800).tolist() == [0, 1, 2, 3, 4, 7]
    assert weights.tolist() == pytest.approx([1 / 96] * 5 + [91 / 18 / 96] * 18)


@pytest.mark.parametrize("seconds", [0.01, 0.5, 0.7, 1, 1.3, 4.21, 45])
def test_the_approximate_hop_is_unbiased_in_time(seconds):
    usual, _ = Spacing(RATE // 10)(round(seconds * RATE), CPU)
    starts, weights = Spacing(RATE // 2, approximate=True)(round(seconds * RATE), CPU)
    assert set(starts.tolist()) <= set(usual.tolist())
    assert float(weights @ starts.float()) == pytest.approx(float(usual.float().mean()), abs=RATE / 20)


def test_the_approximate_hop_is_closer_and_alone_changes_the_cache_key(openl3_weights):
    clip, usual = scene(700, 0, 1.4, RATE), sceneviews.OpenL3(openl3_weights, "mel128", size=512)
    plain, weighted, expected = usual.clone(hop=0.5), usual.clone(hop=0.5, approximate=True), usual(clip, RATE)
    assert relative_error(weighted(clip, RATE), expected) < relative_error(plain(clip, RATE), expected) / 2
    assert plain.identity().keys() == {"kind", "weights", "input_repr", "content", "size", "hop", "precision"}
    assert weighted.identity() != plain.identity() == plain.clone(fused=False).identity()


def test_the_cores_share_the_windows_of_the_last_clip(openl3_weights, two_threads):
    """Each window waits for a partner, so a core that idles while the third clip is embedded breaks the barrier."""
    embedder, pairs = sceneviews.OpenL3(openl3_weights, size=512), threading.Barrier(2, timeout=20)

    def wait_for_another(windows):
        pairs.wait()
        return windows[:, :512]

    embedder.network()._embedding = wait_for_another
    assert embedder(np.zeros((3, RATE), np.float32), RATE).shape == (3, 512)  # Six windows each.


@pytest.mark.parametrize("kernel", ["right", "missing", "wrong"])
def test_the_fused_path_equals_the_plain_one_and_gives_way_to_it(openl3_weights, monkeypatch, kernel):
    calls = []

    def cudnn(*arguments):
        calls.append(1)
        if kernel == "missing":
            raise RuntimeError("no engine")
        maps = functional.conv2d(*arguments)
        return maps.relu() if kernel == "right" else maps

    monkeypatch.setattr(torch, "cudnn_convolution_relu", cudnn)
    embedder = sceneviews.OpenL3(openl3_weights, "linear", precision="float32", device="cpu")
    clip = scene(700, 0, 0.3, RATE)
    expected = embedder(clip, RATE)
    embedder.network().fused = True
    assert relative_error(embedder(clip, RATE), expected) < 1e-6
    assert len(calls) == (7 if kernel == "right" else 1)


@pytest.mark.gpu
def test_cudnn_fuses_the_convolutions(openl3_weights):
    fused, clip = sceneviews.OpenL3(openl3_weights, device="cuda"), scene(700, 0, 2, RATE)
    assert relative_error(fused(clip, RATE), fused.clone(fused=False)(clip, RATE)) < 2e-2
    assert fused.network().fused
