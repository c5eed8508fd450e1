"""HTS-AT (Chen et al., 2022), CLAP's audio encoder: a Swin transformer on a log-mel spectrogram folded into a square.

It is built from the settings and weights of transformers' `ClapAudioEncoder`, and is for inference alone. Each window
is heard whole, so the branch with which a fused model shrinks longer audio is left out.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from sceneviews.embedders.front_ends import ClapFrontEnd
from sceneviews.embedders.pooling import pool_over_time
from sceneviews.embedders.weights import fold_batch_norm

_MASKED = -100.0


@dataclass(frozen=True)
class Weights:
    """The tensors under one prefix of a state dict, in the type to compute with."""

    tensors: Mapping[str, torch.Tensor]
    prefix: str = ""
    dtype: torch.dtype = torch.float32

    def __getitem__(self, name: str) -> torch.Tensor:
        if self.prefix + name not in self.tensors:
            raise ValueError(f"its weights lack {self.prefix}{name}")
        return self.tensors[self.prefix + name].to(self.dtype)

    def under(self, name: str, dtype: torch.dtype | None = None) -> "Weights":
        return Weights(self.tensors, f"{self.prefix}{name}.", dtype or self.dtype)


class Linear(nn.Module):
    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None = None) -> None:
        super().__init__()
        self.weight = nn.Buffer(weight)
        self.bias = None if bias is None else nn.Buffer(bias)

    @classmethod
    def read(cls, weights: Weights, name: str) -> "Linear":
        return cls(weights[f"{name}.weight"], weights[f"{name}.bias"])

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        return functional.linear(rows, self.weight, self.bias)


def _layer_norm(weights: Weights, name: str, epsilon: float = 1e-5) -> nn.Module:
    norm = nn.LayerNorm(len(weights[f"{name}.weight"]), epsilon, dtype=weights.dtype)
    norm.load_state_dict({key: weights[f"{name}.{key}"] for key in ("weight", "bias")})
    return norm


class Htsat(nn.Module):
    """`config` is the model's `audio_config`, and `preprocessor` holds its feature extractor's settings."""

    def __init__(self, config: Mapping[str, Any], preprocessor: Mapping[str, Any], weights: Weights) -> None:
        super().__init__()
        self.side, self.patch = config["spec_size"], config["patch_size"]
        self.folds = self.side // config["num_mel_bins"]
        if config["hidden_act"] != "gelu" or list(config["patch_stride"]) != [self.patch] * 2:
            raise ValueError("its audio encoder is not the usual HTS-AT")
        self.front_end = ClapFrontEnd(preprocessor, config["enable_fusion"])
        batch_norm = weights.under("batch_norm", torch.float32)
        statistics = [batch_norm[name] for name in ("weight", "bias", "running_mean", "running_var")]
        scale, shift = fold_batch_norm(torch.ones_like(statistics[0]), torch.zeros(()), statistics, 1e-5)
        self.scale, self.shift = nn.Buffer(scale.unsqueeze(1)), nn.Buffer(shift.unsqueeze(1))
        patches = weights.under("patch_embed")
        self.patches = Linear(patches["proj.weight"].flatten(1), patches["proj.bias"])
        self.patch_norm = _layer_norm(patches, "norm")
        self.stages, self.mergers = nn.ModuleList(), nn.ModuleList()
        for number in range(len(config["depths"])):
            stage = weights.under(f"layers.{number}")
            self.stages.append(_Stage(stage, config, number))
            if number + 1 < len(config["depths"]):
                self.mergers.append(_Merger(stage.under("downsample")))
        self.norm = _layer_norm(weights, "norm")

    def forward(self, windows: torch.Tensor) -> tuple[list[torch.Tensor], list[torch.Tensor]]:
        """(windows, samples) to each stage's input and each stage's output, all (windows, side, side, channels)."""
        inputs, outputs = [self._patches(windows)], []
        for number, stage in enumerate(self.stages):
            outputs.append(stage(inputs[-1]))
            if number < len(self.mergers):
                inputs.append(self.mergers[number](outputs[-1]))
        return inputs, outputs

    def summary(self, last_output: torch.Tensor) -> torch.Tensor:
        """What transformers calls the pooled output."""
        normed: torch.Tensor = self.norm(last_output)
        return normed.float().mean((1, 2))

    def pooled_stages(self, outputs: list[torch.Tensor]) -> dict[str, torch.Tensor]:
        """Each stage's output averaged over frequency, and pooled over the time that the image holds folded."""
        pooled = {}
        for number, grid in enumerate(outputs, 1):
            strips = grid.unflatten(1, (self.folds, -1)).float().mean(2)  # (windows, fold, time, channels)
            pooled[f"stage{number}"] = pool_over_time(strips.flatten(1, 2).mT)
        return pooled

    def _patches(self, windows: torch.Tensor) -> torch.Tensor:
        levels = self.front_end(windows) * self.scale + self.shift  # (windows, band, time)
        stretched = functional.interpolate(
            levels.unsqueeze(1), (levels.shape[1], self.folds * self.side), mode="bicubic", align_corners=True
        )
        # The image is the spectrogram cut into strips of time, which lie one below another.
        image = stretched[:, 0].unflatten(2, (self.folds, self.side)).transpose(1, 2).flatten(1, 2)
        grid: torch.Tensor = self.patch_norm(self.patches(_tiles(image, self.patch).to(self.patches.weight.dtype)))
        return grid


def _tiles(images: torch.Tensor, size: int) -> torch.Tensor:
    """(n, height, width) to (n, height / size, width / size, size * size)."""
    return images.unflatten(2, (-1, size)).unflatten(1, (-1, size)).transpose(2, 3).flatten(3)


class _Stage(nn.Module):
    """Swin blocks, of which every second attends within squares that are shifted by half their side.

    Only attention depends on where a token lies. So the tokens stay in the order that the last block wanted, and one
    lookup before each block does the work of shifting, partitioning and undoing both.
    """

    def __init__(self, weights: Weights, config: Mapping[str, Any], number: int) -> None:
        super().__init__()
        side = config["spec_size"] // config["patch_size"] >> number
        square = config["window_size"]
        if side % square:
            raise ValueError("its attention windows do not tile its image")
        self.blocks = nn.ModuleList()
        lookups, where = [], torch.arange(side * side)
        for index in range(config["depths"][number]):
            shift = square // 2 if index % 2 and side > square else 0
            order = _tiles(torch.arange(side * side).view(1, side, side).roll((-shift, -shift), (1, 2)), square)
            lookups.append(where[order.flatten()])
            where = order.flatten().argsort()
            block = weights.under(f"blocks.{index}")
            bias = _position_bias(block["attention.self.relative_position_bias_table"], square)
            bias = bias + _wrap_mask(side, square, shift).to(bias.dtype)
            self.blocks.append(_Block(block, bias, config["layer_norm_eps"]))
        self.lookups = nn.Buffer(torch.stack([*lookups, where]))

    def forward(self, grid: torch.Tensor) -> torch.Tensor:
        tokens = grid.flatten(1, 2)
        for index, block in enumerate(self.blocks):
            tokens = block(tokens.index_select(1, self.lookups[index]))
        return tokens.index_select(1, self.lookups[-1]).view_as(grid)


def _position_bias(table: torch.Tensor, square: int) -> torch.Tensor:
    """What each head adds to the score of each pair of tokens in a square: (heads, key, query)."""
    tokens = torch.arange(square * square)
    rows, columns = tokens // square, tokens % square
    down, across = (rows.unsqueeze(1) - rows + square - 1), (columns.unsqueeze(1) - columns + square - 1)
    return table[down * (2 * square - 1) + across].permute(2, 1, 0).contiguous()


def _wrap_mask(side: int, square: int, shift: int) -> torch.Tensor:
    """Keeps apart the tokens that meet only because the shift wraps around: (squares, 1, tokens, tokens)."""
    wrapped = (torch.arange(side) >= side - shift).long()
    regions = _tiles((2 * wrapped.unsqueeze(1) + wrapped).unsqueeze(0), square).flatten(0, 2)
    return torch.where(regions.unsqueeze(1) == regions.unsqueeze(2), 0.0, _MASKED).unsqueeze(1)


class _Block(nn.Module):
    def __init__(self, weights: Weights, bias: torch.Tensor, epsilon: float) -> None:
        super().__init__()
        parts = [weights.under(f"attention.self.{name}") for name in ("query", "key", "value")]
        self.bias = nn.Buffer(bias)
        self.before = _layer_norm(weights, "layernorm_before", epsilon)
        self.inputs = Linear(torch.cat([part["weight"] for part in parts]), torch.cat([part["bias"] for part in parts]))
        self.output = Linear.read(weights, "attention.output.dense")
        self.after = _layer_norm(weights, "layernorm_after", epsilon)
        self.widen = Linear.read(weights, "intermediate.dense")
        self.narrow = Linear.read(weights, "output.dense")

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        """(windows, tokens, channels), in which each square's tokens lie together."""
        tokens = self.output(self._attend(self.before(tokens))).add_(tokens)
        result: torch.Tensor = self.narrow(functional.gelu(self.widen(self.after(tokens)))).add_(tokens)
        return result

    def _attend(self, tokens: torch.Tensor) -> torch.Tensor:
        """On squares this small, two products and a softmax down the columns beat torch's fused CPU kernel."""
        _, heads, area, _ = self.bias.shape
        width = tokens.shape[2] // heads
        projected = self.inputs(tokens).view(-1, area, 3, heads, width)
        query, key, value = projected.permute(2, 0, 3, 1, 4).reshape(3, -1, area, width)  # One row a square and head.
        bias = self.bias.expand(tokens.shape[0], -1, -1, -1, -1).flatten(0, 2)
        scores = torch.baddbmm(bias, key, query.mT, alpha=width**-0.5)  # (squares * heads, key, query)
        attended = scores.softmax(1).mT @ value
        return attended.view(-1, heads, area, width).transpose(1, 2).reshape(tokens.shape)


class _Merger(nn.Module):
    """Joins each 2 by 2 tokens into one."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.norm, self.reduction = _layer_norm(weights, "norm"), Linear(weights["reduction.weight"])

    def forward(self, grid: torch.Tensor) -> torch.Tensor:
        corners = [grid[:, row::2, column::2] for column in range(2) for row in range(2)]
        merged: torch.Tensor = self.reduction(self.norm(torch.cat(corners, -1)))
        return merged
