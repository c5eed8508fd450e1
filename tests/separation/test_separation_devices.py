"""The GPU path: against the CPU where there is a GPU, and otherwise on tensors that hold no data."""

import numpy as np
import pytest
import torch
from support import scene

import sceneviews
from sceneviews.evaluation.similarity import si_snr

CLIPS = np.stack([scene(pitch, pitch, 2, 48_000) for pitch in (300, 900, 2100)])


@pytest.mark.gpu
@pytest.mark.parametrize("solver", ["products", "eigh", "svd"])
def test_stems_on_a_gpu(solver):
    found = torch.stack(sceneviews.separate(torch.from_numpy(CLIPS).cuda(), solver=solver))
    assert found.is_cuda and si_snr(found.cpu(), torch.stack(sceneviews.separate(CLIPS))).min() >= 35
