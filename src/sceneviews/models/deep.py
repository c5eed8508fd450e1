"""What the deep estimators share. Lightning is imported only to fit, so a saved model predicts without it."""

import math
from dataclasses import KW_ONLY
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import nn
from torch.nn import functional

from sceneviews.core.component import class_of
from sceneviews.core.errors import SceneviewsError
from sceneviews.core.linalg import step_scale
from sceneviews.core.precision import Precision, float32_precision, layer_precision
from sceneviews.models import sizes
from sceneviews.models.base import CHUNK_ROWS, LabelledViews, MultiViewModel, Training
from sceneviews.models.encoders import HIDDEN, SeparateEncoders, ViewEncoder, perceptrons
from sceneviews.models.parts import UserPart, make_part

if TYPE_CHECKING:
    from sceneviews.models.batches import PairedViews
    from sceneviews.models.modules import MultiViewModule

_TRIAL_SIZE = 32
"""The widths and the rows with which a user's encoder and loss are made, to check them before any slow work."""


class DeepModel(MultiViewModel):
    """One network for each view, trained under Lightning and followed by a linear projection.

    Args:
        hidden, activation, shared_layers: Of the built-in `ViewEncoder`.
        encoder: Your own network in its place: a class that is called as `Encoder(inputs, outputs)` for each view. With
            `shared_layers` above zero, all views share one.
        loss: Your own loss, from outputs (views, rows, width) and labels (rows,) to one number.
        scale_free: Centre each view and give it unit variance overall, and lower the learning rate for views wider than
            256.
        epochs, min_steps: An epoch is one pass over the rows, lengthened on small data so that `epochs` of them take
            `min_steps` steps. The Trainer's `max_epochs` replaces the number of epochs, and leaves their length alone.
        patience: With validation data, stop after so many epochs without a gain, and keep the best.
        stop_after: End the same schedule early, at this epoch.
        batch_size, dropout, repair, classes_per_step, views_per_step: As in `PairedViews`. The last two are by default
            as many as keep a step cheap, which is all of them at the papers' sizes.

    `encoder` and `loss` may also be mappings such as `{"_target_": "my_module.MyLoss", "weight": 2}`, and must be if
    the model is to be saved with a run. A subclass supplies `output_width`, `_module` and `_final_projection`.
    """

    n_components: PositiveInt | None = None
    _: KW_ONLY
    hidden: tuple[PositiveInt, ...] = HIDDEN
    activation: Literal["relu", "linear"] = "relu"
    shared_layers: NonNegativeInt = 0
    encoder: UserPart = None
    loss: UserPart = None
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.2
    repair: bool = True
    scale_free: bool = True
    optimizer: Literal["adamw", "adam", "rmsprop"] = "adamw"
    learning_rate: PositiveFloat = 2e-3
    schedule: Literal["cosine", "constant"] = "cosine"
    weight_decay: NonNegativeFloat = 1e-2
    batch_size: PositiveInt = 128
    classes_per_step: Annotated[int, Field(ge=2)] | None = None
    views_per_step: Annotated[int, Field(ge=2)] | None = None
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

    uses_trainer = True

    def __post_init__(self) -> None:
        if self.shared_layers > len(self.hidden):
            raise SceneviewsError(f"model.shared_layers can be at most {len(self.hidden)}, the number of hidden layers")
        if isinstance(self.encoder, dict):  # Predicting needs it, so a saved model that lacks it fails as it loads.
            class_of(self.encoder, "model.encoder", nn.Module)

    def output_width(self, classes: int) -> int:
        """Of each view's network."""
        raise NotImplementedError

    def _module(self, classes: int, **settings: Any) -> "MultiViewModule":
        """The LightningModule. `settings` are the arguments of `MultiViewModule` that all deep models share."""
        raise NotImplementedError

    def _final_projection(self, outputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """From the centred outputs (views, rows, width) for all training rows, to (views, width, components)."""
        raise NotImplementedError

    def _step_sizes(self, batch_size: int, width: int) -> tuple[int | None, int | None]:
        """The most classes and views that one step takes."""
        classes = self.classes_per_step or max(sizes.MAX_WIDTH, batch_size // 2)
        return classes, self.views_per_step or sizes.VIEWS_PER_STEP

    def problems(self, classes: int) -> list[str]:
        found = []
        if isinstance(self.encoder, nn.Module):
            found.append("encoder must be a class or function that makes a network, since each view needs its own")
        elif self.encoder is not None and (self.hidden != HIDDEN or self.activation != "relu"):
            found.append(
                "model.hidden and model.activation are settings of the built-in encoder; "
                "give your own encoder its settings as +model.encoder.KEY=VALUE"
            )
        with torch.random.fork_rng([]):
            if self.encoder is not None:
                make_part(self.encoder, nn.Module, "model.encoder", _TRIAL_SIZE, _TRIAL_SIZE)
            if self.loss is not None:
                make_part(self.loss, nn.Module, "model.loss")
        return found

    def learnt_settings(self) -> dict[str, Any]:
        return {"stop_after": self.best_epoch_} if self.best_epoch_ else {}

    def _fit(self, train: LabelledViews, validation: LabelledViews | None, training: Training) -> None:
        from sceneviews.models import fitting

        width, device = self.output_width(train.classes), train.views[0].device
        data = self._batches(train, validation, width)
        options = fitting.FitOptions(
            self,
            self.epochs,
            self.patience,
            self.stop_after,
            self._trainer_precision(training, device, width),
            self.seed,
        )
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            torch.manual_seed(self.seed)
            module = self._module(train.classes, **self._module_settings(width))
            self.best_epoch_ = fitting.fit(module, data, options, training)
        self.history_ = module.history

        encoder = module.encoder.float().eval().requires_grad_(False).to(device)
        with float32_precision():
            outputs = torch.cat([encoder(chunk) for chunk in data.views.split(CHUNK_ROWS, 1)], 1).double()
        del data.views  # The Trainer's circular references keep `data` alive long after the fit.
        mean = outputs.mean(1, keepdim=True)
        self.output_mean_ = mean.cpu()
        self.projections_ = self._final_projection(outputs.sub_(mean), data.labels.to(device)).cpu()
        self._keep(encoder.cpu())

    def _batches(self, train: LabelledViews, validation: LabelledViews | None, width: int) -> "PairedViews":
        """Holds the fit's one copy of the views, which is standardised in place."""
        from sceneviews.models.batches import VALIDATION_ROWS, PairedViews

        held_out = None
        if validation is not None:
            some = slice(None, None, math.ceil(len(validation.views[0]) / VALIDATION_ROWS))
            labels = None if validation.labels is None else validation.labels[some]
            held_out = [view[some] for view in validation.views], labels
        batch_size = max(self.batch_size, 2 * width)
        classes_per_step, views_per_step = self._step_sizes(batch_size, width)
        data = PairedViews(
            train.views,
            train.labels,
            held_out,
            batch_size=batch_size,
            min_steps=math.ceil(self.min_steps / self.epochs),
            repair=self.repair and train.labels is not None,
            dropout=self.dropout,
            classes_per_step=classes_per_step,
            views_per_step=views_per_step,
            seed=self.seed,
        )
        self._learn_input_scale(data.views)
        for views in [data.views] if data.validation is None else [data.views, data.validation.views]:
            views.sub_(self.input_mean_.to(views)).div_(self.input_scale_.to(views))
        return data

    def _learn_input_scale(self, views: torch.Tensor) -> None:
        count, rows, width = views.shape
        self.input_mean_, self.input_scale_ = torch.zeros(count, 1, width), torch.ones(count, 1, 1)
        if not self.scale_free:
            return
        mean = views.mean(1, keepdim=True)
        if self.shared_layers:  # A shared trunk must see the same clip alike in every view.
            mean = mean.mean(0, keepdim=True).repeat(count, 1, 1)
        squares = torch.stack([(chunk - mean).square_().sum((1, 2)) for chunk in views.split(256, 1)]).sum(0).cpu()
        spread = (squares / (rows * torch.tensor(self.widths_))).sqrt()
        self.input_mean_, self.input_scale_ = mean.cpu(), torch.where(spread > 0, spread, 1)[:, None, None]

    def _trainer_precision(self, training: Training, device: torch.device, width: int) -> str:
        if self.precision == "auto":
            first_layer = max(self.widths_) * (self.hidden[0] if self.hidden else width)
            mixed = self.encoder is None and layer_precision("auto", device, first_layer) == torch.bfloat16
        else:
            check_one_precision(self.precision, training)
            mixed = self.precision == "bfloat16"
        return "bf16-mixed" if mixed else "32-true"

    def _module_settings(self, width: int) -> dict[str, Any]:
        return {
            "widths": self.widths_,
            "width": width,
            "encoder": None if self.encoder is None else self._user_encoders(width),
            "loss": None if self.loss is None else make_part(self.loss, nn.Module, "model.loss"),
            "hidden": self.hidden,
            "activation": self.activation,
            "shared_layers": self.shared_layers,
            "optimizer": self.optimizer,
            "learning_rate": self.learning_rate * (step_scale(max(self.widths_)) if self.scale_free else 1),
            "weight_decay": self.weight_decay,
            "schedule": self.schedule,
            "seed": self.seed,
        }

    def _user_encoders(self, width: int) -> SeparateEncoders:
        def network(inputs: int) -> nn.Module:
            return make_part(self.encoder, nn.Module, "model.encoder", inputs, width)

        if not self.shared_layers:
            return SeparateEncoders([network(inputs) for inputs in self.widths_], self.widths_)
        if len(set(self.widths_)) > 1:
            raise SceneviewsError(f"views {self.widths_} wide cannot share one encoder; set model.shared_layers=0")
        return SeparateEncoders([network(self.widths_[0])] * len(self.widths_), self.widths_)

    def _keep(self, encoder: nn.Module) -> None:
        """Hold the trained encoder as tensors, which can be saved."""
        if isinstance(encoder, ViewEncoder):
            self.weights_ = [weight.detach() for weight in encoder.weights]
            self.biases_ = [bias.detach() for bias in encoder.biases]
        else:
            self.encoder_state_ = dict(encoder.state_dict())
            vars(self)["_trained_encoders"] = encoder

    @cached_property
    def _trained_encoders(self) -> SeparateEncoders:
        """The user's networks, made again from their tensors after the model is loaded."""
        with torch.random.fork_rng([]):
            encoders = self._user_encoders(self.projections_.shape[1])
        try:
            encoders.load_state_dict(self.encoder_state_)
        except RuntimeError:
            raise SceneviewsError(
                "the encoder's class has changed since training, and its weights do not fit"
            ) from None
        return encoders.eval().requires_grad_(False)

    def _project(self, rows: torch.Tensor, number: int) -> torch.Tensor:
        inputs = rows.float()
        if missing := self.input_mean_.shape[2] - rows.shape[1]:
            inputs = functional.pad(inputs, (0, missing))
        inputs = (inputs - self.input_mean_[number].to(inputs)).div_(self.input_scale_[number].to(inputs))
        if self.encoder is None:
            weights, biases = ([layer.to(inputs) for layer in layers] for layers in (self.weights_, self.biases_))
            this_view = slice(number, number + 1)
            outputs = perceptrons(inputs[None], weights, biases, self.activation == "relu", this_view)[0]
        else:
            outputs = self._trained_encoders.networks[number].to(rows.device)(inputs[:, : rows.shape[1]])
        return (outputs - self.output_mean_[number].to(rows.device)) @ self.projections_[number].to(rows.device)


def check_one_precision(model_precision: str, training: Training) -> None:
    if model_precision != "auto" and "precision" in training.trainer:
        raise SceneviewsError("model.precision and trainer.precision set the same thing; give only one of them")


def unit_variance(outputs: torch.Tensor) -> torch.Tensor:
    """The projection that only rescales centred outputs, by one factor for all."""
    identity = torch.eye(outputs.shape[2], dtype=outputs.dtype, device=outputs.device).expand(len(outputs), -1, -1)
    return identity / outputs.square().mean().sqrt().clamp_min(1e-30)
