"""Keeping Lightning's greetings and needless advice out of a run's output."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_NEEDLESS_WARNINGS = (
    "Experiment logs directory .* exists and is not empty",  # A resumed run logs everything again.
    "Checkpoint directory .* exists and is not empty",  # All of a run's fits share it.
    "The number of training batches .* is smaller than the logging interval",  # Our numbers are logged by the epoch.
    "You defined a `validation_step` but have no `val_dataloader`",  # A final fit trains on all the rows.
    "The `srun` command is available",
    "GPU available but not used",  # The run has already named its device.
    r"`isinstance\(treespec, LeafSpec\)` is deprecated",  # Lightning's own use of torch.
)
_CHATTY_LOGGERS = (
    "pytorch_lightning.utilities.rank_zero",
    "pytorch_lightning.accelerators.cuda",
    "pytorch_lightning.trainer.connectors.signal_connector",
    "lightning_fabric.utilities.rank_zero",
    "lightning_fabric.utilities.distributed",
    "lightning_fabric.accelerators.cuda",
)


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Leave out Lightning's greetings, and those of its warnings that do not apply to our fits."""
    loggers = [logging.getLogger(name) for name in _CHATTY_LOGGERS]
    levels = [logger.level for logger in loggers]
    with warnings.catch_warnings():
        for message in _NEEDLESS_WARNINGS:
            warnings.filterwarnings("ignore", message)
        for logger in loggers:
            logger.setLevel(logging.WARNING)
        try:
            yield
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)
