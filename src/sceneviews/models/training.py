"""The LightningModule that trains any deep multi-view model, with early stopping and checkpoints."""

import logging
import math
import time
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytorch_lightning as lightning
import torch
from lightning_fabric.plugins.environments import LightningEnvironment
from torch import nn

from sceneviews.core.errors import SceneviewsError
from sceneviews.core.files import digest
from sceneviews.core.hardware import layer_precision
from sceneviews.core.linalg import class_means, step_scale
from sceneviews.models import networks
from sceneviews.models.base import Training
from sceneviews.models.batches import Batch, PairedViews
from sceneviews.models.objectives import sum_over_ranks

if TYPE_CHECKING:
    from sceneviews.models.deep import DeepModel

for _name in ("pytorch_lightning", "lightning_fabric", "lightning.pytorch", "lightning.fabric"):
    logging.getLogger(_name).setLevel(logging.ERROR)

_CURVE_ROWS = 512


class ViewNetworks(lightning.LightningModule):
    """The views' networks under the loss of `model`. `validation` is held-out views (views, rows, dim) and labels."""

    def __init__(self, model: "DeepModel", data: PairedViews, validation: Batch | None, training: Training) -> None:
        super().__init__()
        self.settings, self.data, self.validation, self.options = model, data, validation, training
        self.weights, self.biases = nn.ParameterList(model.weights_), nn.ParameterList(model.biases_)
        self.mixed = layer_precision(model.precision, data.views.device, model.weights_[0][0].numel()) == torch.bfloat16
        self.history: list[dict[str, float]] = []
        self.best: dict[str, Any] = {"accuracy": -1.0, "epochs": 0, "weights": None}
        self.losses: list[torch.Tensor] = []
        self.saved_at = time.monotonic()
        self.checkpoint = None if training.checkpoints is None else training.checkpoints / f"{self._key()}.ckpt"

    def _key(self) -> str:
        """Names the fit by its settings and data, so that no other fit resumes from its checkpoint."""
        views = self.data.views
        sums = [views.sum(1).square().sum().item(), views.sum(2).square().sum().item()]
        return digest([type(self.settings).__name__, self.settings.get_params(), sums, self.data.labels.tolist()])[:16]

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        with torch.autocast("cuda" if inputs.is_cuda else "cpu", torch.bfloat16, enabled=self.mixed):
            return networks.forward(inputs, self.weights, self.biases, self.settings.activation == "relu").float()

    def training_step(self, batch: Batch, index: int) -> torch.Tensor:
        inputs, members = batch
        statistics = self.settings.statistics(self(inputs), members)
        if torch.distributed.is_initialized():
            statistics = sum_over_ranks(statistics)
        loss = self.settings.loss(statistics, members.shape[1])
        self.losses.append(loss.detach())
        return loss

    def configure_optimizers(self) -> Any:
        model, steps = self.settings, self.settings.epochs * self.data.steps
        rate = model.learning_rate * (step_scale(self.data.views.shape[2]) if model.scale_free else 1)
        common: dict[str, Any] = {"lr": rate, "weight_decay": model.weight_decay}
        optimiser: torch.optim.Optimizer
        if model.optimizer == "rmsprop":
            optimiser = torch.optim.RMSprop(self.parameters(), alpha=0.9, foreach=True, **common)
        else:
            kind = torch.optim.AdamW if model.optimizer == "adamw" else torch.optim.Adam
            optimiser = kind(self.parameters(), fused=True, **common)
        if model.schedule == "constant":
            return optimiser

        def warm_then_cosine(step: int) -> float:
            return min(1, 10 * (step + 1) / steps) * (1 + math.cos(math.pi * step / steps)) / 2

        schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, warm_then_cosine)
        return {"optimizer": optimiser, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def on_train_epoch_end(self) -> None:
        epochs = len(self.history) + 1
        record = {"epoch": epochs, "loss": torch.stack(self.losses).mean().item()}
        self.losses.clear()
        if not math.isfinite(record["loss"]):
            raise FloatingPointError
        if self.validation is not None:
            record["validation_accuracy"] = accuracy = self.trainer.strategy.broadcast(self._accuracy(*self.validation))
            if self.settings.patience and accuracy > self.best["accuracy"]:
                weights = {name: value.clone() for name, value in self.state_dict().items()}
                self.best = {"accuracy": accuracy, "epochs": epochs, "weights": weights}
        self.history.append(record)
        if self.options.on_epoch:
            self.options.on_epoch(record)
        self.trainer.should_stop = self.finished()
        due = self.trainer.strategy.broadcast(time.monotonic() - self.saved_at >= self.options.checkpoint_seconds)
        if self.checkpoint is not None and (due or self.finished()):
            self.trainer.save_checkpoint(self.checkpoint)
            self.saved_at = time.monotonic()

    def finished(self) -> bool:
        model, epochs = self.settings, len(self.history)
        stale = self.best["weights"] is not None and epochs - self.best["epochs"] >= (model.patience or 0)
        return stale or epochs >= min(model.epochs, model.stop_after or model.epochs)

    @torch.no_grad()
    def _accuracy(self, views: torch.Tensor, labels: torch.Tensor) -> float:
        """Of the nearest class mean of the standardised outputs: a cheap stand-in for the whole pipeline."""
        sizes, order = self.data.sizes, self.data.labels.argsort(stable=True)
        count = max(2, _CURVE_ROWS // len(sizes))
        rows = order[((sizes.cumsum(0) - sizes)[:, None] + torch.arange(count) * sizes[:, None] // count).flatten()]
        known = self(self.data.views[:, rows])
        spread = known.std(1, keepdim=True).clamp_min(1e-12)
        means = class_means(known / spread, self.data.labels[rows].to(known.device))
        distances = torch.cdist(self(views) / spread, means).square().sum(0)
        return (distances.argmin(1) == labels).float().mean().item()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["progress"] = {"history": self.history, "best": self.best}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.history, self.best = checkpoint["progress"]["history"], checkpoint["progress"]["best"]


def train(model: "DeepModel", data: PairedViews, validation: Batch | None, training: Training) -> ViewNetworks:
    """Fit the networks, from this fit's checkpoint if there is one, and leave the best weights in them."""
    module, device = ViewNetworks(model, data, validation, training), data.views.device
    parallel = training.devices * training.num_nodes > 1
    saved = _read_checkpoint(module.checkpoint)
    if saved is not None:
        module.load_state_dict(saved["state_dict"])
        module.on_load_checkpoint(saved)
    if not module.finished():
        with warnings.catch_warnings(action="ignore"):  # Lightning's advice on data loaders does not apply to tensors.
            trainer = lightning.Trainer(
                accelerator=device.type,
                devices=training.devices if parallel or device.index is None else [device.index],
                num_nodes=training.num_nodes,
                strategy="ddp" if parallel else "auto",
                # Left to itself, Lightning takes a lone process under SLURM for one rank of many.
                plugins=None if parallel else [LightningEnvironment()],
                max_epochs=model.epochs,
                use_distributed_sampler=False,
                barebones=True,
            )
            try:
                trainer.fit(module, data, ckpt_path=module.checkpoint if saved else None, weights_only=True)
            except (FloatingPointError, torch.linalg.LinAlgError):
                raise SceneviewsError("training diverged; lower model.learning_rate, or set scaling=range") from None
    if module.best["weights"] is not None:
        module.load_state_dict(module.best["weights"])
    return module


def _read_checkpoint(path: Path | None) -> dict[str, Any] | None:
    if path is None or not path.exists():
        return None
    try:
        saved: dict[str, Any] = torch.load(path, "cpu", weights_only=True)
    except Exception:  # A damaged checkpoint only costs the fit that it would have saved.
        return None
    return saved
