"""What the deep models share. Lightning is imported only to fit, so a saved model predicts without it."""

import math
from dataclasses import KW_ONLY
from typing import Annotated, Any, ClassVar, Literal

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch.nn import functional

from sceneviews.core.errors import SceneviewsError, refuse
from sceneviews.core.hardware import Precision
from sceneviews.core.linalg import stack_views
from sceneviews.models import networks
from sceneviews.models.base import MultiViewModel, Rows, Training

_CHUNK = 4_096
_CURVE_ROWS = 1_024


class DeepModel(MultiViewModel):
    """One network for each view, of which the first `shared_layers` layers are common to all.

    An epoch is one pass over the rows, lengthened on small data so that the fit takes `min_steps` steps. With
    validation data and `patience`, the fit stops after that many epochs without a gain and keeps the best. `stop_after`
    ends the same schedule early. `scale_free` centres each view and gives it unit variance overall, and lowers the
    learning rate for views wider than 256.
    """

    n_components: PositiveInt | None = None
    _: KW_ONLY
    hidden: tuple[PositiveInt, ...] = (256, 128)
    activation: Literal["relu", "linear"] = "relu"
    shared_layers: NonNegativeInt = 0
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.2
    repair: bool = True
    scale_free: bool = True
    optimizer: Literal["adamw", "adam", "rmsprop"] = "adamw"
    learning_rate: PositiveFloat = 2e-3
    schedule: Literal["cosine", "constant"] = "cosine"
    weight_decay: NonNegativeFloat = 1e-2
    batch_size: PositiveInt = 128
    epochs: PositiveInt = 10
    min_steps: NonNegativeInt = 300
    patience: PositiveInt | None = None
    stop_after: PositiveInt | None = None
    precision: Precision = "auto"

    tunable: ClassVar[tuple[str, ...]] = (
        "dropout",
        "learning_rate",
        "weight_decay",
        "shared_layers",
        "min_steps",
        "n_components",
    )

    def __post_init__(self) -> None:
        if self.shared_layers > len(self.hidden):
            raise SceneviewsError(f"model.shared_layers can be at most {len(self.hidden)}, the number of hidden layers")

    def output_width(self, classes: int) -> int:
        raise NotImplementedError

    def statistics(self, outputs: torch.Tensor, members: torch.Tensor) -> torch.Tensor:
        """All that the loss needs of a batch, as a sum over its rows."""
        raise NotImplementedError

    def loss(self, statistics: torch.Tensor, classes: int) -> torch.Tensor:
        raise NotImplementedError

    def _finish(self, outputs: torch.Tensor, members: torch.Tensor) -> torch.Tensor:
        """From the centred outputs for all training rows, each view's last projection (views, width, components)."""
        raise NotImplementedError

    def _fit(self, train: Rows, validation: Rows | None, training: Training) -> None:
        from sceneviews.models.batches import PairedViews
        from sceneviews.models.training import train as run

        refuse(self.problems(train.classes))
        views = stack_views([view.float() for view in train.views])
        labels = views.new_zeros(views.shape[1], dtype=torch.long) if train.labels is None else train.labels
        self._learn_input_scale(views)
        views = views.sub_(self.input_mean_.to(views)).div_(self.input_scale_.to(views))
        width = self.output_width(train.classes)
        self.weights_, self.biases_ = networks.initial_layers(
            len(views),
            [views.shape[2], *self.hidden, width],
            self.shared_layers,
            torch.Generator().manual_seed(self.seed),
        )
        data = PairedViews(
            views,
            labels,
            max(self.batch_size, 2 * width),
            math.ceil(self.min_steps / self.epochs),
            self.repair and train.labels is not None,
            self.dropout,
            self.seed,
        )
        held_out = None
        if validation is not None and validation.labels is not None:
            some = slice(None, None, math.ceil(len(validation.labels) / _CURVE_ROWS))
            inputs = torch.cat([self._inputs(view[some], number) for number, view in enumerate(validation.views)])
            held_out = inputs, validation.labels[some]

        module = run(self, data, held_out, training)
        self.weights_ = [weight.detach().cpu() for weight in module.weights]
        self.biases_ = [bias.detach().cpu() for bias in module.biases]
        self.history_, self.best_epoch_ = module.history, module.best["epochs"] or None
        outputs = torch.cat([self._outputs(chunk, slice(None)) for chunk in views.split(_CHUNK, 1)], 1).double()
        self.output_mean_ = outputs.mean(1, keepdim=True).cpu()
        self.projections_ = self._finish(outputs - self.output_mean_.to(outputs), functional.one_hot(labels)).cpu()

    def _learn_input_scale(self, views: torch.Tensor) -> None:
        mean = views.mean(1, keepdim=True)
        if self.shared_layers:  # A shared trunk must see the same clip alike in every view.
            mean = mean.mean(0, keepdim=True).expand_as(mean)
        spread = torch.stack([(view - centre).norm() for view, centre in zip(views, mean, strict=True)]).cpu()
        spread = spread / (views.shape[1] * torch.tensor(self.widths_)).sqrt()
        self.input_mean_ = mean.cpu() * self.scale_free
        self.input_scale_ = torch.where((spread > 0) & self.scale_free, spread, 1)[:, None, None]

    def _inputs(self, rows: torch.Tensor, number: int) -> torch.Tensor:
        padded = stack_views([rows.float()], self.input_mean_.shape[2])
        return padded.sub_(self.input_mean_[number].to(padded)).div_(self.input_scale_[number].to(padded))

    def _outputs(self, inputs: torch.Tensor, views: slice) -> torch.Tensor:
        weights, biases = (
            [(layer if len(layer) == 1 else layer[views]).to(inputs) for layer in layers]
            for layers in (self.weights_, self.biases_)
        )
        return networks.forward(inputs, weights, biases, self.activation == "relu")

    def _project(self, rows: torch.Tensor, number: int) -> torch.Tensor:
        view = slice(number, number + 1)
        outputs = torch.cat([self._outputs(self._inputs(chunk, number), view)[0] for chunk in rows.split(_CHUNK)])
        return (outputs - self.output_mean_[number].to(rows.device)) @ self.projections_[number].to(rows.device)

    def learnt_settings(self) -> dict[str, Any]:
        return {"stop_after": self.best_epoch_} if self.best_epoch_ else {}


def unit_variance(outputs: torch.Tensor) -> torch.Tensor:
    """The projection that only rescales centred outputs, by one factor for all."""
    identity = torch.eye(outputs.shape[2], dtype=outputs.dtype, device=outputs.device).expand(len(outputs), -1, -1)
    return identity / outputs.square().mean().sqrt().clamp_min(1e-30)
