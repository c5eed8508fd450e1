"""Two CPU processes, joined by gloo on loopback."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support import entries, new_process, planted_views, read_rows, relative_error, train
from torch.nn.parallel import DistributedDataParallel

from sceneviews import DeepMCCAModule, MvLDANModule, PairedViews, SceneviewsError
from sceneviews.core.ranks import cluster_environment
from sceneviews.models.modules import MultiInputModule

RANK_MARKS = """
import pytorch_lightning

class Mark(pytorch_lightning.Callback):
    def on_train_end(self, trainer, module):
        open(f"rank-{trainer.global_rank}-of-{trainer.world_size}", "w").close()
"""


class Step(torch.nn.Module):
    """DDP only sees what goes through `forward`."""

    def __init__(self, module):
        super().__init__()
        self.module = module

    def forward(self, batch):
        return self.module.training_step(batch, 0)


class PairLoss(torch.nn.Module):
    """It needs the whole batch at once, and knows nothing of ranks."""

    def forward(self, outputs, labels):
        return ((outputs[0] @ outputs[1].T - (labels[:, None] == labels).float()) ** 2).mean()


def steps(rank=0, ranks=1):
    """A batch of three classes in five rows each, so that the ranks' parts differ in size and in classes."""
    views, labels = planted_views()
    data = PairedViews(views, labels, batch_size=15, repair=True, dropout=0.2, classes_per_step=3, views_per_step=2)
    found = []
    for kind, settings in [
        (MvLDANModule, {}),
        (MvLDANModule, {"margin": 1}),
        (MvLDANModule, {"loss": PairLoss()}),
        (DeepMCCAModule, {}),
        (MultiInputModule, {}),
    ]:
        module = kind([12] * 3, 4, hidden=(16,), shared_layers=1, **settings)
        module.trainer = SimpleNamespace(world_size=ranks)
        module.setup("fit")
        wrapped = DistributedDataParallel(Step(module)) if ranks > 1 else Step(module)
        (loss := wrapped(next(data.epoch(0, rank, ranks)))).backward()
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
    for name, value in {"SLURM_NTASKS": "1", "SLURM_PROCID": "0", "SLURM_LOCALID": "0", "SLURM_NODEID": "0"}.items():
        monkeypatch.setenv(name, value)  # A SLURM job of one task must still run two ranks.
    Path("rank_marks.py").write_text(RANK_MARKS)
    two = train(
        manifest,
        "device=cpu",
        "cache_dir=two",
        "trainer.devices=2",
        "+callbacks.mark._target_=rank_marks.Mark",
        runner=new_process,
    )
    assert two.metrics["extracted"] == 45 and entries("two") == entries("one")
    assert [row["label"] for row in two.predictions] == [row["label"] for row in one.predictions]
    losses = [
        [float(row["final fit/loss"]) for row in read_rows(run.folder / "logs/metrics.csv") if row["final fit/loss"]]
        for run in (one, two)
    ]
    np.testing.assert_allclose(*losses, rtol=1e-3)
    assert two.out.count("Report:") == 1
    assert sorted(path.name for path in Path().glob("rank-*")) == ["rank-0-of-2", "rank-1-of-2"]


def test_slurm_tasks_that_do_not_match_the_devices_are_refused(monkeypatch):
    monkeypatch.setenv("SLURM_NTASKS", "3")
    with pytest.raises(SceneviewsError, match="need 2 tasks, but SLURM gives 3"):
        cluster_environment(2, 1)
    assert not cluster_environment(1, 1).creates_processes_externally
