"""Several processes, started and joined through Lightning. Every rank runs the whole job, and rank 0 writes."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import distributed

from sceneviews.core.component import Component
from sceneviews.core.errors import SceneviewsError
from sceneviews.core.hardware import resolve_device
from sceneviews.core.quiet import quiet_lightning

Value = TypeVar("Value")
_launchers: list[Any] = []
"""Lightning's launchers, which hold the ranks that this process has started."""


class Cluster(Component):
    """The `trainer` settings that are ours: processes on each node, nodes, and how often a deep fit is saved."""

    devices: PositiveInt = 1
    num_nodes: PositiveInt = 1
    checkpoint_seconds: NonNegativeFloat = 30

    def launch(self, device: str) -> None:
        """Start the other ranks, or under SLURM or torchrun join them."""
        if self.devices * self.num_nodes == 1 or distributed.is_initialized():
            return
        from lightning_fabric import Fabric

        kind = resolve_device(device).type
        if kind == "cuda" and (":" in device or self.devices > torch.cuda.device_count()):
            raise SceneviewsError(
                f"trainer.devices={self.devices} needs that many GPUs, and device=auto or device=cuda"
            )
        with quiet_lightning():
            environment = cluster_environment(self.devices, self.num_nodes)
            fabric = Fabric(
                accelerator=kind, devices=self.devices, num_nodes=self.num_nodes, strategy="ddp", plugins=[environment]
            )
            fabric.launch()
            _launchers.append(fabric.strategy.launcher)


@contextmanager
def ending_together() -> Iterator[None]:
    """If this process fails or is stopped, end the ranks that it has started, which would wait for it."""
    try:
        yield
    except BaseException:
        for launcher in _launchers:
            # Each is taken off the list first, or Lightning would see it die and kill this process without a word.
            while launcher.procs:
                launcher.procs.pop().kill()
        raise


def cluster_environment(devices: int, num_nodes: int) -> Any:
    """Lightning's account of who starts the ranks, checked against how many are asked for.

    Left to itself, Lightning believes SLURM's count of tasks: it takes a lone process for one rank of many, and runs a
    job of one task as one rank however many devices it is given.
    """
    from lightning_fabric.plugins import environments

    wanted, tasks = devices * num_nodes, int(os.environ.get("SLURM_NTASKS", "1"))
    if wanted == 1:
        return environments.LightningEnvironment()
    under_slurm = environments.SLURMEnvironment.detect() and (tasks > 1 or num_nodes > 1)
    if under_slurm and not environments.TorchElasticEnvironment.detect() and tasks != wanted:
        raise SceneviewsError(
            f"trainer.devices={devices} and trainer.num_nodes={num_nodes} need {wanted} tasks, but SLURM gives "
            f"{tasks}; start the job with srun --nodes={num_nodes} --ntasks-per-node={devices}"
        )
    try:
        environment: Any = environments.LightningEnvironment()
        if environments.TorchElasticEnvironment.detect():
            environment = environments.TorchElasticEnvironment()
        elif under_slurm:
            environment = environments.SLURMEnvironment()
        elif environments.LSFEnvironment.detect():
            environment = environments.LSFEnvironment()
        elif environments.MPIEnvironment.detect():
            environment = environments.MPIEnvironment()
        environment.validate_settings(devices, num_nodes)
    except (ValueError, RuntimeError) as error:
        raise SceneviewsError(str(error)) from None
    return environment


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def ranks() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def gather(value: Value) -> list[Value]:
    """Every rank's value, on every rank."""
    values: list[Any] = [value] * ranks()
    if ranks() > 1:
        distributed.all_gather_object(values, value)
    return values


class _SumOverRanks(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: torch.Tensor) -> torch.Tensor:
        total = values.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> torch.Tensor:
        # Every rank holds the same loss, and DDP will average the ranks' gradients where they must be summed.
        return gradient * distributed.get_world_size()


def add_up(tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """Each tensor's sum over the ranks, in one exchange. Gradients flow back to this rank's own."""
    total = _SumOverRanks.apply(torch.cat([tensor.flatten() for tensor in tensors]))
    parts = total.split([tensor.numel() for tensor in tensors])
    return [part.view(tensor.shape) for part, tensor in zip(parts, tensors, strict=True)]


def join_rows(rows: torch.Tensor) -> torch.Tensor:
    """All ranks' rows, in the order of the ranks. Gradients flow back to this rank's own."""
    own_count = torch.zeros(ranks(), dtype=torch.long, device=rows.device)
    own_count[rank()] = len(rows)
    counts = _SumOverRanks.apply(own_count).tolist()
    parts = [rows.new_zeros(count, *rows.shape[1:]) for count in counts]
    parts[rank()] = rows
    joined: torch.Tensor = _SumOverRanks.apply(torch.cat(parts))
    return joined
