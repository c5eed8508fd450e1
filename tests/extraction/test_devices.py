"""The GPU path: against the CPU where there is a GPU, and otherwise on tensors that hold no data."""

import os

import pytest
import torch
from support import RATE, new_process, read_rows, scene, train

import sceneviews
from sceneviews.extraction.batching import Job


def test_clips_batched_as_for_a_gpu_equal_each_alone(monkeypatch):
    extractor = sceneviews.Extractor(
        {"logmel": sceneviews.LogMel(device="cpu")},
        sceneviews.Separator(),
        device="cpu",
        recorders=sceneviews.Recorders(),
    )
    shapes = [
        (0.5, RATE, ["mixture"]),
        (0.3, RATE, ["mixture"]),
        (0.5, RATE, ["foreground"]),
        (0.5, RATE, ["layers", "recorder 1"]),
        (0.25, 16_000, ["mixture"]),
    ] * 2
    jobs = [
        Job((torch.from_numpy(scene(300, n, seconds, rate)), rate), extractor.needs(streams), seed=n)
        for n, (seconds, rate, streams) in enumerate(shapes)
    ]
    alone = list(extractor.run(jobs))
    monkeypatch.setattr("sceneviews.extraction.batching._groups", lambda pieces, samples: [list(pieces)])
    torch.testing.assert_close(
        [found for _, found in extractor.run(jobs)], [found for _, found in alone], atol=1e-3, rtol=1e-4
    )


@pytest.mark.gpu
def test_the_default_recipe_trains_on_a_gpu(manifest):
    assert train(manifest, "experiment=best", "device=cuda").metrics["accuracy"] == 1


@pytest.mark.gpu
def test_a_model_trained_on_a_gpu_loads_on_a_cpu(manifest):
    outcome = train(manifest, "device=cuda", "classifier=mlp")
    files = [manifest.parent / row["filename"] for row in outcome.predictions]
    found = read_rows(new_process("predict", outcome.folder, *files, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}).out)
    assert [row["label"] for row in found] == [row["label"] for row in outcome.predictions]
