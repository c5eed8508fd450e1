"""The GPU path: against the CPU where there is a GPU, and otherwise on tensors that hold no data."""

import os

import numpy as np
import pytest
import torch
from support import QUICK, RATE, new_process, planted_views, read_rows, relative_error, scene, train

import sceneviews
from sceneviews import extraction, hardware
from sceneviews.evaluation.similarity import si_snr
from sceneviews.extraction import Job
from sceneviews.models import networks
from sceneviews.models.batches import PairedViews

CLIPS = np.stack([scene(pitch, pitch, 2, 48_000) for pitch in (300, 900, 2100)])


@pytest.fixture(params=["logmel", "soundnet", "openl3"])
def embedder(request, openl3_weights, soundnet_weights):
    weights = {"soundnet": soundnet_weights, "openl3": openl3_weights}.get(request.param)
    kind = {"logmel": sceneviews.LogMel, "soundnet": sceneviews.SoundNet, "openl3": sceneviews.OpenL3}[request.param]
    return kind(weights, device="cpu") if weights else kind(device="cpu")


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


@pytest.mark.parametrize("kind", ["MvLDAN", "DeepMCCA", "MultiInputNetwork"])
def test_a_training_step_stays_on_its_device(kind):
    model = getattr(sceneviews, kind)()
    model.widths_ = [6, 6]
    data = PairedViews(torch.empty(2, 30, 6, device="meta"), torch.arange(30) % 3, 12, repair=True, dropout=0.2)
    layers = networks.initial_layers(2, [6, 5, model.output_width(3)], 1, torch.Generator())
    weights, biases = ([layer.to("meta").requires_grad_() for layer in part] for part in layers)
    inputs, members = next(data.epoch(0))
    model.loss(model.statistics(networks.forward(inputs, weights, biases), members), 3).backward()
    assert weights[0].grad.is_meta


def test_batches_halve_until_they_fit():
    sizes = []

    def double(rows):
        sizes.append(len(rows))
        if len(rows) > limit:
            raise torch.OutOfMemoryError
        return 2 * rows

    limit = 3
    assert torch.equal(hardware.in_batches(double, torch.arange(10), 16), 2 * torch.arange(10))
    assert sizes == [10, 5, 2, 2, 2, 2, 2]
    limit = 0
    with pytest.raises(torch.OutOfMemoryError):
        hardware.in_batches(double, torch.arange(10), 16)


def test_clips_batched_as_for_a_gpu_equal_each_alone(monkeypatch):
    extractor = sceneviews.Extractor({"logmel": sceneviews.LogMel(device="cpu")}, sceneviews.Separator(), device="cpu")
    shapes = [
        (0.5, RATE, ["mixture"]),
        (0.3, RATE, ["mixture"]),
        (0.5, RATE, ["foreground"]),
        (0.25, 16_000, ["mixture"]),
    ] * 2
    jobs = [
        Job((torch.from_numpy(scene(300, n, seconds, rate)), rate), extractor.needs(streams))
        for n, (seconds, rate, streams) in enumerate(shapes)
    ]
    alone = list(extractor.run(jobs))
    monkeypatch.setattr(extraction, "_batches", lambda pieces, samples: [list(pieces)])
    torch.testing.assert_close([found for _, found in extractor.run(jobs)], [found for _, found in alone])


@pytest.mark.gpu
@pytest.mark.parametrize("solver", ["products", "eigh", "svd"])
def test_stems_on_a_gpu(solver):
    found = torch.stack(sceneviews.separate(torch.from_numpy(CLIPS).cuda(), solver=solver))
    assert found.is_cuda and si_snr(found.cpu(), torch.stack(sceneviews.separate(CLIPS))).min() >= 35


@pytest.mark.gpu
def test_embeddings_on_a_gpu(embedder):
    assert relative_error(embedder.clone(device="cuda")(CLIPS, 44_100), embedder(CLIPS, 44_100)) <= 2e-2


@pytest.mark.gpu
@pytest.mark.parametrize(("kind", "settings"), [("MCCA", {}), ("KMCCA", {}), ("DeepMCCA", QUICK), ("MvLDAN", QUICK)])
def test_models_on_a_gpu(kind, settings):
    views, labels = planted_views()
    found, expected = (
        getattr(sceneviews, kind)(device=device, **settings).fit(views, labels) for device in ("cuda", "cpu")
    )
    assert relative_error(found.eigenvalues_, expected.eigenvalues_) < (2e-2 if settings else 1e-6)


@pytest.mark.gpu
def test_a_model_trained_on_a_gpu_loads_on_a_cpu(manifest):
    outcome = train(manifest, "device=cuda", "classifier=mlp")
    files = [manifest.parent / row["filename"] for row in outcome.predictions]
    found = read_rows(new_process("predict", outcome.folder, *files, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}).out)
    assert [row["label"] for row in found] == [row["label"] for row in outcome.predictions]
