"""The GPU path: against the CPU where there is a GPU, and otherwise on tensors that hold no data."""

import numpy as np
import pytest
import torch
from small_models import saved
from support import relative_error, scene

import sceneviews

CLIPS = np.stack([scene(pitch, pitch, 2, 48_000) for pitch in (300, 900, 2100)])


@pytest.fixture(params=["logmel", "soundnet", "openl3", "clap"])
def embedder(request, openl3_weights, soundnet_weights):
    if request.param == "clap":
        saved("clap")
    return {
        "logmel": sceneviews.LogMel(device="cpu"),
        "soundnet": sceneviews.SoundNet(soundnet_weights, device="cpu"),
        "openl3": sceneviews.OpenL3(openl3_weights, device="cpu"),
        "clap": sceneviews.Clap("clap", device="cpu"),
    }[request.param]


def test_audio_stays_on_its_device_from_the_stft_to_the_embedding(embedder, monkeypatch):
    """A meta tensor refuses both a copy to the host and a CPU operand.

    Only istft, which reads its window, is left out.
    """
    monkeypatch.setattr(
        torch, "istft", lambda spectra, *_, window, length: spectra.real.new_empty(len(spectra), length)
    )
    stems = sceneviews.separate(torch.empty(2, 22_050, device="meta"), max_iterations=2)
    rows = embedder.clone(device="meta")(stems.foreground, 44_100)
    assert rows.is_meta and len(rows) == 2


@pytest.mark.gpu
def test_embeddings_on_a_gpu(embedder):
    assert relative_error(embedder.clone(device="cuda")(CLIPS, 44_100), embedder(CLIPS, 44_100)) <= 2e-2
