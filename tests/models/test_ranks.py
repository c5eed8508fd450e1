"""Two CPU processes, joined by gloo on loopback."""

import numpy as np
import torch
from support import entries, new_process, planted_views, read_rows, relative_error, train
from torch.nn.parallel import DistributedDataParallel

import sceneviews
from sceneviews.models import networks
from sceneviews.models.base import Training
from sceneviews.models.batches import PairedViews
from sceneviews.models.training import ViewNetworks


class Step(ViewNetworks):
    def forward(self, *arguments):
        """DDP only sees what goes through `forward`."""
        return super().forward(*arguments) if len(arguments) == 1 else self.training_step(arguments, 0)


def steps(rank=0, ranks=1):
    views, labels = planted_views()
    data, found = (
        PairedViews(torch.tensor(np.stack(views)).float(), torch.tensor(labels), 60, repair=True, dropout=0.2),
        [],
    )
    for model in (
        sceneviews.MvLDAN(),
        sceneviews.MvLDAN(margin=1),
        sceneviews.DeepMCCA(),
        sceneviews.MultiInputNetwork(),
    ):
        model.widths_ = [12] * 3
        model.weights_, model.biases_ = networks.initial_layers(
            3, [12, 16, model.output_width(4)], 1, torch.manual_seed(0)
        )
        module = Step(model, data, None, Training())
        wrapped = DistributedDataParallel(module) if ranks > 1 else module
        (loss := wrapped(*next(data.epoch(0, rank, ranks)))).backward()
        found.append((loss.detach(), torch.cat([weight.grad.flatten() for weight in module.parameters()])))
    return found


def as_rank(rank, folder):
    torch.distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    torch.save(steps(rank, 2), folder / f"{rank}.pt")
    torch.distributed.destroy_process_group()


def test_the_loss_and_gradients_equal_those_of_one_process(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(as_rank, (tmp_path,), 2)
    for rank in range(2):
        for found, expected in zip(torch.load(f"{rank}.pt"), steps(), strict=True):
            assert max(map(relative_error, found, expected)) <= 1e-6


def test_a_whole_run_extracts_each_clip_once_and_predicts_the_same(manifest, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    one = train(manifest, "device=cpu", "cache_dir=one")
    two = train(manifest, "device=cpu", "cache_dir=two", "trainer.devices=2", runner=new_process)
    assert two.metrics["extracted"] == 45 and entries("two") == entries("one")
    assert [row["label"] for row in two.predictions] == [row["label"] for row in one.predictions]
    losses = [
        [float(row["final fit/loss"]) for row in read_rows(run.folder / "logs/metrics.csv") if row["final fit/loss"]]
        for run in (one, two)
    ]
    np.testing.assert_allclose(*losses, rtol=1e-3)
    assert two.out.count("Report:") == 1
