"""The deep models as LightningModules, which work under any Trainer."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pytorch_lightning as lightning
import torch
from torch import nn
from torchmetrics.classification import MulticlassAccuracy

from sceneviews.core import ranks
from sceneviews.core.errors import SceneviewsError
from sceneviews.models import sizes
from sceneviews.models.batches import Batch, PairedViews
from sceneviews.models.encoders import HIDDEN, SeparateEncoders, ViewEncoder
from sceneviews.models.losses import DeepMCCALoss, MvLDANLoss, SoftmaxLoss, SummedLoss

LOSS, VALIDATION_LOSS, VALIDATION_ACCURACY = "loss", "validation_loss", "validation_accuracy"
_WARM_UP = 0.1
"""The share of the steps over which the cosine schedule first raises the learning rate."""


class MultiViewModule(lightning.LightningModule):
    """Trains the views' encoders under a loss.

    A batch is `(views, labels)`, where `views` is a list of (rows, dim) tensors, or comes from `PairedViews`. Each
    epoch logs `loss`. Validation logs `validation_loss`, and with a labelled `PairedViews` also `validation_accuracy`:
    that of the nearest training class mean, a cheap stand-in for a classifier. `history` keeps these numbers.

    Args:
        widths: Each view's number of columns.
        classes: The number of classes, or 1 without labels.
        width: Of each view's output.
        loss: A module from outputs (views, rows, width) and labels (rows,) to one number.
        encoder: A `ViewEncoder`, or a list with one module for each view, from (rows, dim) to (rows, width). By default
            a `ViewEncoder` is made from `hidden`, `activation`, `shared_layers` and `seed`.
        optimizer: `adamw`, `adam` or `rmsprop`, with `learning_rate` and `weight_decay`.
        schedule: `cosine`, over the Trainer's steps, or `constant`.

    A checkpoint holds no code. If you gave an `encoder` or a `loss`, give it to `load_from_checkpoint` again.
    """

    def __init__(
        self,
        widths: Sequence[int],
        classes: int,
        *,
        width: int,
        loss: nn.Module,
        encoder: nn.Module | Sequence[nn.Module] | None = None,
        hidden: Sequence[int] = HIDDEN,
        activation: str = "relu",
        shared_layers: int = 0,
        optimizer: str = "adamw",
        learning_rate: float = 2e-3,
        weight_decay: float = 1e-2,
        schedule: str = "cosine",
        seed: int = 0,
    ) -> None:
        super().__init__()
        if optimizer not in ("adamw", "adam", "rmsprop"):
            raise SceneviewsError(f"optimizer must be adamw, adam or rmsprop, not {optimizer!r}")
        if schedule not in ("cosine", "constant"):
            raise SceneviewsError(f"schedule must be cosine or constant, not {schedule!r}")
        self.save_hyperparameters(ignore=["encoder", "loss"])
        # NumPy's numbers would keep a checkpoint from loading with weights_only=True.
        self.hparams.update({name: _plain(value) for name, value in self.hparams.items()})
        if encoder is None:
            encoder = ViewEncoder(widths, width, hidden, activation, shared_layers, seed)
        elif isinstance(encoder, Sequence | nn.ModuleList):
            encoder = SeparateEncoders(list(encoder), widths)
        self.encoder, self.loss = encoder, loss
        self.accuracy = None
        if classes > 1:  # Every rank validates on all rows, so there is nothing to add up.
            self.accuracy = MulticlassAccuracy(
                int(classes), average="micro", validate_args=False, sync_on_compute=False
            )
        self.history: list[dict[str, float]] = []
        self._losses: list[torch.Tensor] = []
        self._validation_losses: list[torch.Tensor] = []
        self._validated: dict[str, float] = {}
        self._class_means: tuple[torch.Tensor, torch.Tensor] | None = None

    def forward(
        self, views: torch.Tensor | Sequence[torch.Tensor], view_numbers: torch.Tensor | None = None
    ) -> torch.Tensor:
        """A list of views (rows, dim), or their stack, to outputs (views, rows, width)."""
        outputs: torch.Tensor = self.encoder(views) if view_numbers is None else self.encoder(views, view_numbers)
        return outputs.to(torch.promote_types(outputs.dtype, torch.float32))

    def setup(self, stage: str) -> None:
        if isinstance(self.loss, SummedLoss):
            self.loss.across_ranks = self.trainer.world_size > 1
        data = self._paired_views()
        if data is None:
            return
        if data.widths != list(self.hparams["widths"]):
            raise SceneviewsError(f"widths={self.hparams['widths']}, but the views are {data.widths} wide")
        if self.accuracy is not None and len(data.class_sizes) != self.hparams["classes"]:
            raise SceneviewsError(f"classes={self.hparams['classes']}, but the labels hold {len(data.class_sizes)}")

    def training_step(self, batch: Sequence[Any], batch_idx: int) -> torch.Tensor:
        views, labels, view_numbers = Batch(*batch)
        outputs = self(views, view_numbers)
        if self.trainer.world_size > 1 and not isinstance(self.loss, SummedLoss):
            outputs, labels = ranks.join_rows(outputs.transpose(0, 1)).transpose(0, 1), ranks.join_rows(labels)
        loss = self._loss_of(outputs, labels)
        self._losses.append(loss.detach())  # Logged once an epoch: a call of `log` costs a tenth of a step.
        return loss

    def on_train_epoch_end(self) -> None:
        if not self._losses:
            return
        loss = _take_mean(self._losses)
        self.log(LOSS, loss, prog_bar=True, sync_dist=True)
        self.history.append({"epoch": self.current_epoch + 1, LOSS: loss, **self._validated})
        self._validated = {}

    def on_validation_epoch_start(self) -> None:
        data, self._class_means = self._paired_views(), None
        if data is None or self.accuracy is None:
            return
        with self.trainer.precision_plugin.forward_context():
            outputs = self(
                data.typical_rows().views.to(device=self.device, dtype=next(self.parameters()).dtype)
            )  # (views, rows, width)
        spread = outputs.std(1, keepdim=True).clamp_min(1e-12)
        self._class_means = (outputs / spread).unflatten(1, (len(data.class_sizes), -1)).mean(2), spread

    def validation_step(self, batch: Sequence[Any], batch_idx: int) -> None:
        views, labels, _ = Batch(*batch)
        outputs, data = self(views), self._paired_views()
        # As many views as a training step has, so that the two losses compare and cost alike.
        self._validation_losses.append(self._loss_of(outputs[: data.views_per_step] if data else outputs, labels))
        if self._class_means is not None and self.accuracy is not None:
            means, spread = self._class_means
            self.accuracy.update(torch.cdist(outputs / spread, means).square().sum(0).argmin(1), labels)

    def on_validation_epoch_end(self) -> None:
        found = {VALIDATION_LOSS: _take_mean(self._validation_losses)}
        if self._class_means is not None and self.accuracy is not None:
            found[VALIDATION_ACCURACY] = self.accuracy.compute().item()
            self.accuracy.reset()
        self.log_dict(found, prog_bar=True, sync_dist=True)
        if not self.trainer.sanity_checking:
            self._validated = found

    def test_step(self, batch: Sequence[Any], batch_idx: int) -> None:
        views, labels, _ = Batch(*batch)
        self.log("test_loss", self._loss_of(self(views), labels), batch_size=len(labels), sync_dist=True)

    def predict_step(self, batch: Sequence[Any], batch_idx: int) -> torch.Tensor:
        """The outputs for a batch `(views, labels)`."""
        outputs: torch.Tensor = self(Batch(*batch).views)
        return outputs

    def configure_optimizers(self) -> Any:
        settings = self.hparams
        common: dict[str, Any] = {"lr": settings["learning_rate"], "weight_decay": settings["weight_decay"]}
        optimiser: torch.optim.Optimizer
        if settings["optimizer"] == "rmsprop":
            optimiser = torch.optim.RMSprop(self.parameters(), alpha=0.9, foreach=True, **common)
        else:
            kind = torch.optim.AdamW if settings["optimizer"] == "adamw" else torch.optim.Adam
            # In mixed precision, Lightning cannot clip the gradients of a fused optimiser.
            optimiser = kind(self.parameters(), fused=not self.trainer.gradient_clip_val, **common)
        steps = self.trainer.estimated_stepping_batches
        if settings["schedule"] == "constant" or not 0 < steps < math.inf:
            return optimiser

        def warm_then_cosine(step: int) -> float:
            return min(1, (step + 1) / (_WARM_UP * steps)) * (1 + math.cos(math.pi * step / steps)) / 2

        schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, warm_then_cosine)
        return {"optimizer": optimiser, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["history"] = self.history

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.history = checkpoint["history"]

    def _loss_of(self, outputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """Scatter matrices need more digits than mixed precision keeps, so only the encoder runs in it."""
        with torch.autocast(outputs.device.type, enabled=False):
            loss: torch.Tensor = self.loss(outputs, labels)
        return loss

    def _paired_views(self) -> PairedViews | None:
        data = getattr(self.trainer, "datamodule", None)
        return data if isinstance(data, PairedViews) else None


class MvLDANModule(MultiViewModule):
    """The multi-view linear discriminant analysis network: a `MultiViewModule` under `MvLDANLoss`.

    `width` is by default five more than the classes, and at most 96. `cross_weight`, `ridge` and `margin` go to the
    loss, and other settings to `MultiViewModule`.

    Example:
        trainer.fit(MvLDANModule(widths=[20, 30], classes=3), PairedViews(views, labels))
    """

    def __init__(
        self,
        widths: Sequence[int],
        classes: int,
        *,
        width: int | None = None,
        cross_weight: float = 1e-4,
        ridge: float = 1.0,
        margin: float | None = None,
        loss: nn.Module | None = None,
        **settings: Any,
    ) -> None:
        chosen = MvLDANLoss(cross_weight, ridge, margin) if loss is None else loss
        super().__init__(widths, classes, width=width or sizes.mvldan_width(classes), loss=chosen, **settings)


class DeepMCCAModule(MultiViewModule):
    """Deep multiset canonical correlation analysis: a `MultiViewModule` under `DeepMCCALoss`.

    `width` is by default one fewer than the classes and at most 96, or two without labels. `shrinkage` and
    `objective` go to the loss, and other settings to `MultiViewModule`.

    Example:
        trainer.fit(DeepMCCAModule(widths=[20, 30], width=4), PairedViews(views))
    """

    def __init__(
        self,
        widths: Sequence[int],
        classes: int = 1,
        *,
        width: int | None = None,
        shrinkage: float = 0.1,
        objective: str = "eigenvalues",
        loss: nn.Module | None = None,
        **settings: Any,
    ) -> None:
        chosen = DeepMCCALoss(shrinkage, objective) if loss is None else loss
        super().__init__(widths, classes, width=width or sizes.dmcca_width(classes), loss=chosen, **settings)


class MultiInputModule(MultiViewModule):
    """The views' networks joined by one softmax layer: a `MultiViewModule` under `SoftmaxLoss`."""

    def __init__(
        self,
        widths: Sequence[int],
        classes: int,
        *,
        width: int | None = None,
        loss: nn.Module | None = None,
        **settings: Any,
    ) -> None:
        chosen = SoftmaxLoss() if loss is None else loss
        super().__init__(widths, classes, width=width or classes, loss=chosen, **settings)


def _take_mean(losses: list[torch.Tensor]) -> float:
    mean = torch.stack(losses).mean().item()
    losses.clear()
    return mean


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic | torch.Tensor):
        return value.tolist()
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value
