"""The GPU path: against the CPU where there is a GPU, and otherwise on tensors that hold no data."""

import pytest
import torch
from support import QUICK, planted_views, relative_error

import sceneviews
from sceneviews.models import networks
from sceneviews.models.batches import PairedViews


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


@pytest.mark.gpu
@pytest.mark.parametrize(("kind", "settings"), [("MCCA", {}), ("KMCCA", {}), ("DeepMCCA", QUICK), ("MvLDAN", QUICK)])
def test_models_on_a_gpu(kind, settings):
    views, labels = planted_views()
    found, expected = (
        getattr(sceneviews, kind)(device=device, **settings).fit(views, labels) for device in ("cuda", "cpu")
    )
    assert relative_error(found.eigenvalues_, expected.eigenvalues_) < (2e-2 if settings else 1e-6)
