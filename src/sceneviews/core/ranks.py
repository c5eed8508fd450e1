"""Several processes, started and joined through Lightning. Every rank runs the whole job, and rank 0 writes."""

import warnings
from typing import Any, TypeVar

import torch
from pydantic import NonNegativeFloat, PositiveInt

from sceneviews.core.component import Component
from sceneviews.core.errors import SceneviewsError
from sceneviews.core.hardware import resolve_device

Value = TypeVar("Value")


class Cluster(Component):
    """The `trainer` settings: processes on each node, nodes, and how often a deep model's fit is saved."""

    devices: PositiveInt = 1
    num_nodes: PositiveInt = 1
    checkpoint_seconds: NonNegativeFloat = 30

    def launch(self, device: str) -> None:
        """Start the other ranks, or under SLURM or torchrun join them."""
        if self.devices * self.num_nodes == 1 or torch.distributed.is_initialized():
            return
        from lightning_fabric import Fabric

        kind = resolve_device(device).type
        if kind == "cuda" and (":" in device or self.devices > torch.cuda.device_count()):
            raise SceneviewsError(
                f"trainer.devices={self.devices} needs that many GPUs, and device=auto or device=cuda"
            )
        with warnings.catch_warnings(action="ignore"):
            Fabric(accelerator=kind, devices=self.devices, num_nodes=self.num_nodes, strategy="ddp").launch()


def rank() -> int:
    return torch.distributed.get_rank() if torch.distributed.is_initialized() else 0


def ranks() -> int:
    return torch.distributed.get_world_size() if torch.distributed.is_initialized() else 1


def gather(value: Value) -> list[Value]:
    """Every rank's value, on every rank."""
    values: list[Any] = [value] * ranks()
    if ranks() > 1:
        torch.distributed.all_gather_object(values, value)
    return values
