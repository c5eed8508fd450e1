"""One perceptron for each view, evaluated together as batched matrix products."""

from collections.abc import Sequence

import torch
from torch import nn


def initial_layers(
    views: int, widths: Sequence[int], shared: int, generator: torch.Generator
) -> tuple[list[torch.Tensor], list[torch.Tensor]]:
    """Weights (views, in, out) and biases (views, 1, out). The first `shared` layers have one copy for all views."""
    shapes = [(1 if depth < shared else views, *widths[depth : depth + 2]) for depth in range(len(widths) - 1)]
    weights = [(2 * torch.rand(shape, generator=generator) - 1) / shape[1] ** 0.5 for shape in shapes]
    return weights, [torch.zeros(copies, 1, width) for copies, _, width in shapes]


def forward(
    inputs: torch.Tensor,
    weights: Sequence[torch.Tensor] | nn.ParameterList,
    biases: Sequence[torch.Tensor] | nn.ParameterList,
    relu: bool = True,
) -> torch.Tensor:
    """(views, rows, in) to (views, rows, out). The last layer is linear."""
    for depth, (weight, bias) in enumerate(zip(weights, biases, strict=True)):
        if depth and relu:
            inputs = inputs.relu_()
        if len(weight) == 1:
            inputs = torch.addmm(bias[0], inputs.flatten(0, 1), weight[0]).unflatten(0, inputs.shape[:2])
        else:
            inputs = torch.baddbmm(bias, inputs, weight)
    return inputs
