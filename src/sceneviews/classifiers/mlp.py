"""A network with one hidden layer, alone or blended with logistic regression."""

from typing import Annotated, ClassVar

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch.nn import functional

from sceneviews.classifiers.base import Classifier, class_weights
from sceneviews.classifiers.simple import Logistic
from sceneviews.core.component import Fraction, Seed
from sceneviews.core.hardware import resolve_device
from sceneviews.core.linalg import step_scale, total_variance
from sceneviews.core.precision import layer_precision

_BATCH = 256
_WEIGHT_DECAY = 1e-2
_NARROW_STEPS = 600
_MIN_EPOCHS = 3
_MIN_STEPS_PER_CLASS = 5
_WARM_UP_SHARE = 0.1
_MASK_BATCHES = 8
"""Drawing a dropout mask costs as much as a step, so each step takes a window of one bank of this many batches."""
_MASK_STRIDE = 37
"""How many rows the window moves a step. It is a prime, so that the window seldom lands where it has been."""


class MLP(Classifier):
    """Trained by AdamW for `steps` batches, at a rate that is lowered for inputs wider than 256.

    By default there are 600 steps, and fewer for wider inputs, whose noise the network would go on to learn. Each row
    is mixed with up to the share `mixup` of another, label and all. With `balanced`, all classes are drawn alike.
    """

    hidden: PositiveInt = 256
    steps: PositiveInt | None = None
    learning_rate: PositiveFloat = 3e-3
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.2
    mixup: Fraction = 0.5
    seed: Seed = 0
    balanced: bool = True

    tunable: ClassVar[tuple[str, ...]] = ("hidden", "steps", "learning_rate", "dropout", "mixup", "balanced")

    @property
    def flexibility(self) -> float:
        training = (self.steps or _NARROW_STEPS) * self.learning_rate
        return self.hidden * training * (1 - self.dropout) * (1 - self.mixup / 2)

    def _step_count(self, rows: int, width: int) -> int:
        enough = max(_NARROW_STEPS * step_scale(width), _MIN_EPOCHS * rows / _BATCH)
        enough = max(enough, _MIN_STEPS_PER_CLASS * len(self.classes_))
        return self.steps or min(_NARROW_STEPS, round(enough))

    @torch.enable_grad()
    def _fit(self, rows: torch.Tensor, labels: torch.Tensor) -> None:
        device, (count, width) = resolve_device(self.device), rows.shape
        self.scale_ = (total_variance(rows) / width) ** 0.5
        dtype = layer_precision("auto", device, width * self.hidden)
        inputs = (rows - self.mean_).div_(self.scale_).to(device, dtype)
        targets = functional.one_hot(labels).float().to(device)
        random = torch.Generator().manual_seed(self.seed)
        layers = []
        for fan_in, fan_out in ((width, self.hidden), (self.hidden, targets.shape[1])):
            layers += [(2 * torch.rand(fan_out, fan_in, generator=random) - 1) / fan_in**0.5, torch.zeros(fan_out)]
        layers = [layer.to(device).requires_grad_() for layer in layers]
        optimiser = torch.optim.AdamW(layers, weight_decay=_WEIGHT_DECAY, fused=True)

        steps, size, rate = self._step_count(count, width), min(count, _BATCH), self.learning_rate * step_scale(width)
        chances = class_weights(labels)[labels] if self.balanced else torch.ones(count)
        draws = chances.multinomial(steps * size, replacement=True, generator=random).view(steps, size).to(device)
        shares = self.mixup * torch.rand(steps, size, 1, generator=random).to(device)
        kept = 1 - self.dropout
        masks = torch.empty(_MASK_BATCHES * size, width).bernoulli_(kept, generator=random).div_(kept).to(inputs)
        for step, (chosen, share) in enumerate(zip(draws, shares, strict=True)):
            optimiser.param_groups[0]["lr"] = rate * min((step + 1) / _WARM_UP_SHARE, steps - step) / steps
            batch, wanted = (_mixed(part.index_select(0, chosen), share) for part in (inputs, targets))
            start = step * _MASK_STRIDE % (len(masks) - size)
            optimiser.zero_grad()
            functional.cross_entropy(_logits(batch.mul_(masks[start : start + size]), layers), wanted).backward()
            optimiser.step()
        self.layers_ = [layer.detach().cpu() for layer in layers]

    def _probabilities(self, rows: torch.Tensor) -> torch.Tensor:
        return _logits(rows / self.scale_, [layer.to(rows.dtype) for layer in self.layers_]).double().softmax(1)


def _logits(rows: torch.Tensor, layers: list[torch.Tensor]) -> torch.Tensor:
    """The first layer runs in the precision of the rows, and the second in its own."""
    hidden = functional.linear(rows, *(layer.to(rows.dtype) for layer in layers[:2]))
    return functional.linear(hidden.to(layers[2].dtype).relu(), *layers[2:])


def _mixed(rows: torch.Tensor, shares: torch.Tensor) -> torch.Tensor:
    return rows.lerp_(rows.roll(1, 0), shares.to(rows.dtype))


class Blend(MLP):
    """The mean probabilities of the network and of logistic regression, whose errors differ."""

    penalty: PositiveFloat = 1e-3

    tunable = (*MLP.tunable, "penalty")

    @property
    def flexibility(self) -> float:
        return super().flexibility / self.penalty

    def _fit(self, rows: torch.Tensor, labels: torch.Tensor) -> None:
        super()._fit(rows, labels)
        self.logistic_ = Logistic(self.penalty, self.balanced).fit(rows - self.mean_, labels)

    def _probabilities(self, rows: torch.Tensor) -> torch.Tensor:
        return (super()._probabilities(rows) + self.logistic_.probabilities(rows)) / 2
