"""The GPU path: against the CPU where there is a GPU, and otherwise on tensors that hold no data."""

import pytest
import torch
from support import QUICK, planted_views, relative_error

import sceneviews
from sceneviews.models.losses import SoftmaxLoss

STEADY = QUICK | {"dropout": 0}  # Each kind of device draws other masks from one seed.


@pytest.mark.parametrize("loss", [sceneviews.MvLDANLoss(), sceneviews.DeepMCCALoss(), SoftmaxLoss()])
def test_a_training_step_stays_on_its_device(loss):
    views, labels = planted_views()
    data = sceneviews.PairedViews(views, labels, repair=True, views_per_step=2)
    data.views = data.views.to("meta")
    encoder = sceneviews.ViewEncoder([12] * 3, 4, (5,), shared_layers=1).to("meta")
    batch = next(data.epoch(0))
    assert all(part.is_meta for part in batch)
    # Which classes occur is a matter of values, which meta tensors lack.
    loss(encoder(batch.views, batch.view_numbers), torch.arange(len(batch.labels)) % 4).backward()
    assert encoder.weights[0].grad.is_meta


@pytest.mark.gpu
@pytest.mark.parametrize(("kind", "settings"), [("MCCA", {}), ("KMCCA", {}), ("DeepMCCA", STEADY), ("MvLDAN", STEADY)])
def test_models_on_a_gpu(kind, settings):
    views, labels = planted_views()
    found, expected = (
        getattr(sceneviews, kind)(device=device, **settings).fit(views, labels) for device in ("cuda", "cpu")
    )
    assert relative_error(found.eigenvalues_, expected.eigenvalues_) < (2e-2 if settings else 1e-6)


@pytest.mark.gpu
def test_dropout_on_a_gpu_repeats_for_one_seed():
    views, labels = planted_views()
    first, again = (sceneviews.MvLDAN(device="cuda", **QUICK).fit(views, labels) for _ in range(2))
    assert relative_error(first.eigenvalues_, again.eigenvalues_) < 1e-5
