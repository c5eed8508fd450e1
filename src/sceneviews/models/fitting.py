"""One deep fit under Lightning: early stopping, resuming, and ending plainly when it is stopped."""

import logging
import math
import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytorch_lightning as lightning
import torch
from lightning_fabric.utilities.exceptions import MisconfigurationException
from pytorch_lightning.callbacks import EarlyStopping
from pytorch_lightning.loggers import Logger
from pytorch_lightning.utilities.exceptions import SIGTERMException

from sceneviews.core.errors import SceneviewsError
from sceneviews.core.quiet import quiet_lightning
from sceneviews.models.base import MultiViewModel, Training
from sceneviews.models.batches import PairedViews
from sceneviews.models.checkpoints import BestCheckpoint, TimedCheckpoint, fit_key, read_checkpoint
from sceneviews.models.encoders import ViewEncoder
from sceneviews.models.modules import LOSS, VALIDATION_ACCURACY, VALIDATION_LOSS, MultiViewModule
from sceneviews.models.trainers import make_callbacks, make_trainer

log = logging.getLogger(__name__)
_DIVERGED = "training diverged; lower model.learning_rate, or set scaling=range"
_PROGRESS = "progress"


@dataclass(frozen=True)
class FitOptions:
    """What a model asks of its fit."""

    model: MultiViewModel
    """Its class and settings name the fit's checkpoint."""
    epochs: int
    patience: int | None
    stop_after: int | None
    precision: str
    seed: int


class _Progress(lightning.Callback):
    """Ends a fit that has diverged or reached `stop_after`, and puts into checkpoints how far the fit has come."""

    def __init__(self, options: FitOptions, logger: Logger | None) -> None:
        self.options, self.logger = options, logger
        self.finished = False
        self.best_epoch: int | None = None

    def on_train_epoch_start(self, trainer: lightning.Trainer, pl_module: Any) -> None:
        _check_loss(pl_module)
        # A user's layers may draw random numbers, and must draw the same ones in a resumed fit.
        torch.manual_seed(hash((self.options.seed, trainer.current_epoch, trainer.global_rank)))

    def on_train_epoch_end(self, trainer: lightning.Trainer, pl_module: Any) -> None:
        if trainer.current_epoch + 1 == self.options.stop_after:
            trainer.should_stop = True

    def on_save_checkpoint(self, trainer: lightning.Trainer, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        rows = getattr(self.logger, "rows", [])
        checkpoint[_PROGRESS] = {"finished": self.finished, "best_epoch": self.best_epoch, "logged": list(rows)}

    def restore(self, checkpoint: dict[str, Any]) -> None:
        """Log again what the fit had logged, so that its curves are whole."""
        saved = checkpoint[_PROGRESS]
        self.finished, self.best_epoch = saved["finished"], saved["best_epoch"]
        if self.logger is None:
            return
        for metrics, step in saved["logged"]:
            self.logger.log_metrics(metrics, step)
        if not self.finished:  # Lightning logs an epoch's loss only after it has saved that epoch's checkpoint.
            loss = torch.tensor(checkpoint["history"][-1][LOSS]).item()
            self.logger.log_metrics({LOSS: loss, "epoch": checkpoint["epoch"]}, checkpoint["global_step"] - 1)
        self.logger.save()


class _KeepSigterm(lightning.Callback):
    """Puts the program's own SIGTERM handler back. Lightning's waits for the other ranks, and so may never return."""

    def __init__(self) -> None:
        self.handler = signal.getsignal(signal.SIGTERM)

    def on_train_start(self, trainer: lightning.Trainer, pl_module: Any) -> None:
        if trainer.world_size > 1 and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, self.handler)


def fit(module: MultiViewModule, data: PairedViews, options: FitOptions, training: Training) -> int | None:
    """Train the module, from this fit's checkpoint if there is one, and leave its best weights in it.

    Returns the epoch at which validation data says to stop, if it has a say.
    """
    with quiet_lightning(), tempfile.TemporaryDirectory() as scratch:
        validates = data.validation is not None and training.trainer.get("limit_val_batches") != 0
        callbacks = [item for item in make_callbacks(training) if validates or not _watches_validation(item)]
        logger = training.make_logger() if training.make_logger else None
        progress = _Progress(options, logger)
        callbacks += [progress, _KeepSigterm()]

        last = _checkpoint_path(data, options, training)
        best = Path(scratch, "best.ckpt") if last is None else last.with_stem(f"{last.stem}-best")
        if last is not None:
            callbacks.append(TimedCheckpoint(last, training.checkpoint_seconds))
        keeper = None
        if validates and options.patience:
            monitor, mode = (VALIDATION_LOSS, "min") if module.accuracy is None else (VALIDATION_ACCURACY, "max")
            keeper = BestCheckpoint(best, monitor, mode)
            callbacks += [_Patience(monitor, patience=options.patience, mode=mode), keeper]

        saved = None if last is None else read_checkpoint(last)
        if saved is not None and keeper is not None and not saved[_PROGRESS]["finished"] and not read_checkpoint(best):
            saved = None
        if saved is not None:
            progress.restore(saved)
            if progress.finished:
                module.load_state_dict(saved["state_dict"])
                module.on_load_checkpoint(saved)
                return progress.best_epoch

        defaults: dict[str, Any] = {"max_epochs": options.epochs, "precision": options.precision}
        if logger is not None:
            defaults["logger"] = logger
        if training.devices * training.num_nodes > 1 and not isinstance(module.encoder, ViewEncoder):
            defaults["strategy"] = "ddp_find_unused_parameters_true"  # A step may leave some views' networks out.
        trainer = make_trainer(training, data.views.device, callbacks, **defaults)
        with _plain_endings(trainer):
            trainer.fit(module, data, ckpt_path=None if saved is None else last, weights_only=True)
        _check_loss(module)

        if keeper is not None and keeper.best_model_path:
            weights = torch.load(keeper.best_model_path, "cpu", weights_only=True)
            module.load_state_dict(weights["state_dict"])
            progress.best_epoch = weights["epoch"] + 1
        elif validates and trainer.should_stop and options.stop_after is None:
            progress.best_epoch = len(module.history)  # A user's callback has stopped the fit.
        progress.finished = True
        if last is not None:
            trainer.save_checkpoint(last, weights_only=False)
        trainer.strategy.barrier()
        if trainer.is_global_zero:
            best.unlink(missing_ok=True)
        return progress.best_epoch


class _Patience(EarlyStopping):
    """`model.patience`. As a class of its own, it cannot clash with a user's EarlyStopping."""


def _watches_validation(callback: lightning.Callback) -> bool:
    return getattr(callback, "monitor", None) in (VALIDATION_LOSS, VALIDATION_ACCURACY)


def _checkpoint_path(data: PairedViews, options: FitOptions, training: Training) -> Path | None:
    arguments = training.trainer
    if training.checkpoints is None or arguments.get("fast_dev_run") or arguments.get("enable_checkpointing") is False:
        return None
    folder = training.checkpoints.resolve()  # Lightning forgets the best epoch of a checkpoint that has moved.
    model = options.model
    settings = [model.get_params(), options.precision, dict(arguments), list(training.callbacks), str(folder)]
    tensors = [data.views, data.labels]
    if data.validation is not None:
        tensors += [data.validation.views, data.validation.labels]
    return folder / f"{fit_key(type(model), settings, tensors)}.ckpt"


def _check_loss(module: MultiViewModule) -> None:
    if module.history and not math.isfinite(module.history[-1][LOSS]):
        raise SceneviewsError(_DIVERGED)


@contextmanager
def _plain_endings(trainer: lightning.Trainer) -> Iterator[None]:
    """Left to itself, Lightning exits with status 0 on SIGTERM, and without a word on SIGINT."""
    try:
        yield
    except torch.linalg.LinAlgError:
        raise SceneviewsError(_DIVERGED) from None
    except MisconfigurationException as error:
        raise SceneviewsError(f"Lightning refuses the trainer settings: {error}") from None
    except SIGTERMException:
        pass
    except SystemExit as stop:
        if isinstance(stop.__context__, KeyboardInterrupt):
            raise stop.__context__ from None
        raise
    else:
        if not trainer.received_sigterm:
            return
    log.error("The fit was stopped by SIGTERM. Its checkpoint is kept, and the same command takes it up again.")
    raise SystemExit(128 + signal.SIGTERM)
