"""A network with one hidden layer, alone or blended with logistic regression."""

from typing import Annotated, ClassVar

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch.nn import functional

from sceneviews.classifiers.base import Classifier
from sceneviews.classifiers.simple import Logistic
from sceneviews.core.component import Fraction, Seed
from sceneviews.core.hardware import layer_precision, resolve_device
from sceneviews.core.linalg import step_scale, total_variance

_BATCH = 256
_WEIGHT_DECAY = 1e-2


class MLP(Classifier):
    """Trained by AdamW for `steps` batches, at a rate that is lowered for inputs wider than 256.

    Each row is mixed with up to the share `mixup` of another, label and all.
    """

    hidden: PositiveInt = 256
    steps: PositiveInt = 600
    learning_rate: PositiveFloat = 3e-3
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.2
    mixup: Fraction = 0.5
    seed: Seed = 0
    device: str = "auto"

    tunable: ClassVar[tuple[str, ...]] = ("hidden", "steps", "learning_rate", "dropout", "mixup")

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
        size, rate = min(count, _BATCH), self.learning_rate * step_scale(width)
        draws = torch.randint(count, (self.steps, size), generator=random).to(device)
        shares = self.mixup * torch.rand(self.steps, size, 1, generator=random).to(device)
        kept = 1 - self.dropout
        masks = torch.empty(8 * size, width).bernoulli_(kept, generator=random).div_(kept).to(inputs)
        for step, (chosen, share) in enumerate(zip(draws, shares, strict=True)):
            optimiser.param_groups[0]["lr"] = rate * min(10 * (step + 1), self.steps - step) / self.steps
            batch, wanted = (_mixed(part.index_select(0, chosen), share) for part in (inputs, targets))
            start = step * 37 % (7 * size)
            optimiser.zero_grad()
            functional.cross_entropy(_logits(batch.mul_(masks[start : start + size]), layers), wanted).backward()
            optimiser.step()
        self.layers_ = [layer.detach().cpu() for layer in layers]

    def _probabilities(self, rows: torch.Tensor) -> torch.Tensor:
        return _logits((rows / self.scale_).float(), self.layers_).double().softmax(1)


def _logits(rows: torch.Tensor, layers: list[torch.Tensor]) -> torch.Tensor:
    hidden = functional.linear(rows, *(layer.to(rows.dtype) for layer in layers[:2]))
    return functional.linear(hidden.float().relu(), *layers[2:])


def _mixed(rows: torch.Tensor, shares: torch.Tensor) -> torch.Tensor:
    return rows.lerp_(rows.roll(1, 0), shares.to(rows.dtype))


class Blend(MLP):
    """The mean probabilities of the network and of logistic regression, whose errors differ."""

    penalty: PositiveFloat = 1e-3

    tunable = (*MLP.tunable, "penalty")

    def _fit(self, rows: torch.Tensor, labels: torch.Tensor) -> None:
        super()._fit(rows, labels)
        self.logistic_ = Logistic(self.penalty).fit(rows - self.mean_, labels)

    def _probabilities(self, rows: torch.Tensor) -> torch.Tensor:
        return (super()._probabilities(rows) + torch.from_numpy(self.logistic_.predict_proba(rows))) / 2
