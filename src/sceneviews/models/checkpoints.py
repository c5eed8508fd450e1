"""Saving a fit as it goes, and resuming that fit and no other."""

import hashlib
import json
import time
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pytorch_lightning as lightning
import torch
from pytorch_lightning.callbacks import ModelCheckpoint

import sceneviews
from sceneviews.core.sources import class_digests, source_digests
from sceneviews.models.base import CHUNK_ROWS


class TimedCheckpoint(ModelCheckpoint):
    """Saves to one file at the end of an epoch, if `seconds` have passed since it last did.

    Lightning's own `train_time_interval` saves in the middle of an epoch, from where a fit would not resume exactly.
    """

    def __init__(self, path: Path, seconds: float) -> None:
        super().__init__(path.parent, path.stem, save_on_train_epoch_end=True, enable_version_counter=False)
        self.seconds, self.saved_at = seconds, time.monotonic()

    def on_train_epoch_end(self, trainer: lightning.Trainer, pl_module: lightning.LightningModule) -> None:
        due = trainer.strategy.broadcast(time.monotonic() - self.saved_at >= self.seconds)
        # A checkpoint does not record that its fit was about to stop, so from there it would go on too far.
        if due and not trainer.should_stop and not trainer.received_sigterm:
            super().on_train_epoch_end(trainer, pl_module)
            self.saved_at = time.monotonic()


class BestCheckpoint(ModelCheckpoint):
    """Keeps the best epoch's weights in one file. As a class of its own, it cannot clash with a user's checkpoint."""

    def __init__(self, path: Path, monitor: str, mode: str) -> None:
        super().__init__(
            path.parent,
            path.stem,
            monitor,
            mode=mode,
            save_weights_only=True,
            enable_version_counter=False,
        )


def fit_key(kind: type, settings: Any, tensors: Iterable[torch.Tensor]) -> str:
    """Names a fit by its model, its settings, every value of its data, this release, and the user's own code.

    A setting that is an object cannot be compared, so it gives a key that no later fit has.
    """
    code = [sceneviews.__version__, kind.__qualname__, class_digests(kind), source_digests(settings)]
    described = json.dumps([code, settings], sort_keys=True, default=lambda _: uuid.uuid4().hex)
    key = hashlib.sha256(described.encode())
    for tensor in tensors:
        key.update(f"{tuple(tensor.shape)} {tensor.dtype}".encode())
        for chunk in tensor.flatten(0, -2).split(CHUNK_ROWS) if tensor.ndim > 1 else [tensor]:
            key.update(chunk.contiguous().cpu().numpy().data)
    return key.hexdigest()[:16]


def read_checkpoint(path: Path) -> dict[str, Any] | None:
    """None if it is missing or damaged, which only costs the work that it would have saved."""
    try:
        saved: dict[str, Any] = torch.load(path, "cpu", weights_only=True)
    except Exception:
        return None
    return saved
