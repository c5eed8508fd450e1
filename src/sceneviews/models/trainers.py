"""From a user's `trainer` and `callbacks` settings to Lightning's Trainer, with mistakes explained."""

import difflib
import sys
import typing
from collections.abc import Sequence
from typing import Any

import pydantic
import pytorch_lightning as lightning
import torch
from lightning_fabric.utilities.exceptions import MisconfigurationException
from pytorch_lightning.callbacks import Checkpoint, ProgressBar, TQDMProgressBar
from pytorch_lightning.callbacks.progress.tqdm_progress import Tqdm

from sceneviews.core import ranks
from sceneviews.core.errors import SceneviewsError
from sceneviews.models.base import Training
from sceneviews.models.modules import LOSS, VALIDATION_ACCURACY, VALIDATION_LOSS
from sceneviews.models.parts import make_part

_SET_ELSEWHERE = {
    "logger": "choose logger=csv, logger=tensorboard or logger=wandb",
    "callbacks": "add one as +callbacks.NAME._target_=my_module.MyCallback",
    "devices": "give it to Training itself",
    "num_nodes": "give it to Training itself",
}
_LEAST = {
    "accumulate_grad_batches": 1,
    "check_val_every_n_epoch": 1,
    "gradient_clip_val": 0,
    "log_every_n_steps": 0,
    "min_epochs": 0,
    "min_steps": 0,
}
_NO_TRAINING_AT_ZERO = ("max_epochs", "max_steps", "limit_train_batches")
_STEPS_PER_REFRESH = 10


class _NamedBar(TQDMProgressBar):
    """Says which of a run's many fits this is, and counts epochs from 1, as the report does."""

    def on_train_epoch_start(self, trainer: lightning.Trainer, *arguments: Any) -> None:
        super().on_train_epoch_start(trainer, *arguments)
        name, last = getattr(trainer.logger, "prefix", "fit"), trainer.max_epochs or -1
        of_all = f" of {last}" if last > 0 else ""
        self.train_progress_bar.set_description(f"{name.capitalize()}, epoch {trainer.current_epoch + 1}{of_all}")

    def init_validation_tqdm(self) -> Tqdm:
        """Validation is one batch, so its bar would only flicker."""
        return Tqdm(disable=True)


def make_callbacks(training: Training) -> list[lightning.Callback]:
    """Those that are named by `_target_` are made afresh, so that no fit inherits another's state."""
    try:
        return [
            item if isinstance(item, lightning.Callback) else make_part(item, lightning.Callback, "callbacks")
            for item in training.callbacks
        ]
    except MisconfigurationException as error:
        raise SceneviewsError(f"callbacks: {error}") from None


def check_monitors(callbacks: Sequence[lightning.Callback]) -> None:
    """Refuse to watch a number that nothing logs. A callback of the user's own may log any."""
    if not all(type(item).__module__.startswith("pytorch_lightning.") for item in callbacks):
        return
    logged = (LOSS, VALIDATION_LOSS, VALIDATION_ACCURACY)
    for item in callbacks:
        monitor = getattr(item, "monitor", None)
        if monitor not in (None, "epoch", "step", *logged):
            raise SceneviewsError(f"{type(item).__name__} watches {monitor!r}, but a fit logs {', '.join(logged)}")


def make_trainer(
    training: Training, device: torch.device, callbacks: Sequence[lightning.Callback], **defaults: Any
) -> lightning.Trainer:
    """`defaults` are the model's own arguments for the Trainer, which the user's replace."""
    _check_arguments(training, device)
    parallel = training.devices * training.num_nodes > 1
    arguments = {
        "strategy": "ddp" if parallel else "auto",
        "plugins": [ranks.cluster_environment(training.devices, training.num_nodes)],
        "logger": False,
        "enable_progress_bar": sys.stdout.isatty() or any(isinstance(item, ProgressBar) for item in callbacks),
        "enable_model_summary": False,
        "enable_autolog_hparams": False,
        "num_sanity_val_steps": 0,
        "use_distributed_sampler": False,
        **defaults,
        **training.trainer,
        "accelerator": device.type,
        "devices": training.devices if parallel or device.index is None else [device.index],
        "num_nodes": training.num_nodes,
        "enable_checkpointing": any(isinstance(item, Checkpoint) for item in callbacks),
    }
    if "max_steps" in training.trainer and "max_epochs" not in training.trainer and arguments["max_steps"] > 0:
        arguments["max_epochs"] = -1
    if arguments["enable_progress_bar"] and not any(isinstance(item, ProgressBar) for item in callbacks):
        callbacks = [*callbacks, _NamedBar(_STEPS_PER_REFRESH)]
    try:
        return lightning.Trainer(callbacks=list(callbacks), **arguments)
    except (MisconfigurationException, ValueError, TypeError, RuntimeError, ImportError) as error:
        raise SceneviewsError(f"Lightning refuses the trainer settings: {' '.join(str(error).split())}") from None


def _check_arguments(training: Training, device: torch.device) -> None:
    """The Trainer checks few of its arguments' types, and meets most bad values only in the middle of a fit."""
    types = typing.get_type_hints(lightning.Trainer.__init__)
    types.pop("return")
    for name, value in training.trainer.items():
        if name in _SET_ELSEWHERE:
            raise SceneviewsError(f"trainer.{name} cannot be set here; {_SET_ELSEWHERE[name]}")
        if name not in types:
            hints = [f" Did you mean trainer.{close}?" for close in difflib.get_close_matches(name, types, 1)]
            raise SceneviewsError(f"trainer.{name} is not an argument of Lightning's Trainer.{''.join(hints)}")
        setting = f"trainer.{name}={value!r}"
        try:
            checks = pydantic.ConfigDict(arbitrary_types_allowed=True)
            pydantic.TypeAdapter(types[name], config=checks).validate_python(value, strict=True)
        except pydantic.ValidationError as error:
            expected = dict.fromkeys(problem["msg"].removeprefix("Input should be ") for problem in error.errors())
            raise SceneviewsError(f"{setting}: input should be {' or '.join(expected)}") from None
        if name in _LEAST and value is not None and value < _LEAST[name]:
            raise SceneviewsError(f"{setting}: input should be at least {_LEAST[name]}")
        if name in _NO_TRAINING_AT_ZERO and value == 0:
            raise SceneviewsError(f"{setting} would leave the model untrained")
        if name == "accelerator" and value != "auto" and (value == "cpu") != (device.type == "cpu"):
            raise SceneviewsError(f"{setting}, but the run is on {device}; choose with device=cpu or device=cuda")
        if name == "strategy" and any(word in str(value) for word in ("spawn", "fork", "notebook")):
            raise SceneviewsError(f"{setting} would fit in processes apart from the run's; use ddp")
