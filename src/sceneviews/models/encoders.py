"""The networks of the deep models. They know only tensors.

All views travel as one tensor (views, rows, dim), with zeros beside the narrower ones.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import nn

from sceneviews.core.errors import SceneviewsError

HIDDEN = (256, 128)


class ViewEncoder(nn.Module):
    """One perceptron for each view, all evaluated together as batched matrix products.

    Args:
        widths: Each view's number of columns.
        outputs: The width of the last layer, which is linear.
        hidden: The widths of the layers before it.
        activation: `relu` or `linear`.
        shared_layers: So many of the first layers are common to all views.
        seed: Of the initial weights.

    Example:
        ViewEncoder([20, 30], 8)([torch.randn(5, 20), torch.randn(5, 30)])  # (2, 5, 8)
    """

    def __init__(
        self,
        widths: Sequence[int],
        outputs: int,
        hidden: Sequence[int] = HIDDEN,
        activation: str = "relu",
        shared_layers: int = 0,
        seed: int = 0,
    ) -> None:
        super().__init__()
        if activation not in ("relu", "linear"):
            raise SceneviewsError(f"activation must be relu or linear, not {activation!r}")
        self.relu = activation == "relu"
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        generator = torch.Generator().manual_seed(int(seed))
        for depth, (fan_in, fan_out) in enumerate(pairwise([max(widths), *hidden, outputs])):
            copies = 1 if depth < shared_layers else len(widths)
            self.weights.append((2 * torch.rand(copies, fan_in, fan_out, generator=generator) - 1) / fan_in**0.5)
            self.biases.append(torch.zeros(copies, 1, fan_out))

    def forward(
        self, views: torch.Tensor | Sequence[torch.Tensor], numbers: torch.Tensor | None = None
    ) -> torch.Tensor:
        """(views, rows, dim) to (views, rows, outputs). If only some views are given, `numbers` says which."""
        inputs = views if isinstance(views, torch.Tensor) else stacked(views, self.weights[0].shape[1])
        return perceptrons(inputs, list(self.weights), list(self.biases), self.relu, numbers)


class SeparateEncoders(nn.Module):
    """Any networks, one for each view, from (rows, dim) to (rows, outputs). It is called like a `ViewEncoder`."""

    def __init__(self, networks: Sequence[nn.Module], widths: Sequence[int]) -> None:
        super().__init__()
        if len(networks) != len(widths):
            raise SceneviewsError(f"there are {len(widths)} views, but {len(networks)} encoders")
        self.networks, self.widths = nn.ModuleList(networks), list(widths)

    def forward(
        self, views: torch.Tensor | Sequence[torch.Tensor], numbers: torch.Tensor | None = None
    ) -> torch.Tensor:
        chosen = range(len(self.widths)) if numbers is None else numbers.tolist()
        return torch.stack(
            [self.networks[number](view[:, : self.widths[number]]) for number, view in zip(chosen, views, strict=True)]
        )


def perceptrons(
    inputs: torch.Tensor,
    weights: Sequence[torch.Tensor],
    biases: Sequence[torch.Tensor],
    relu: bool,
    views: torch.Tensor | slice | None = None,
) -> torch.Tensor:
    """Run the layers of all views, or of those that `views` picks.

    Weights are (views, in, out) and biases (views, 1, out). A shared layer has one copy in place of `views`.
    """
    for depth, (weight, bias) in enumerate(zip(weights, biases, strict=True)):
        if depth and relu:
            inputs = inputs.relu_()
        if len(weight) == 1:
            inputs = torch.addmm(bias[0], inputs.flatten(0, 1), weight[0]).unflatten(0, inputs.shape[:2])
        elif views is None:
            inputs = torch.baddbmm(bias, inputs, weight)
        else:
            inputs = torch.baddbmm(bias[views], inputs, weight[views])
    return inputs


def stacked(views: Sequence[torch.Tensor], width: int | None = None) -> torch.Tensor:
    """Views (rows, dim) as one float32 tensor (views, rows, width). Each is copied once."""
    shape = len(views), views[0].shape[0], width or max(view.shape[1] for view in views)
    stack = views[0].new_empty(shape, dtype=torch.float32)
    for number, view in enumerate(views):
        stack[number, :, : view.shape[1]] = view
        stack[number, :, view.shape[1] :] = 0
    return stack
