"""Parts of your own, which sceneviews runs without any change to the package. docs/extending.md explains each.

Run these from the project's folder:

    python train.py features=logmel views=city model._target_=examples.my_parts.PrincipalViews model.n_components=8
    python train.py features=logmel views=city model=mvldan model.loss._target_=examples.my_parts.ContrastiveLoss
    python train.py features=logmel views=city model=mvldan model.encoder._target_=examples.my_parts.ResidualEncoder
    python train.py features._target_=examples.my_parts.BandEnergies views=city model=mcca
"""

import torch
from torch import nn
from torch.nn import functional

import sceneviews


class PrincipalViews(sceneviews.MultiViewModel):
    """A model: each view's own leading principal components."""

    n_components: int = 8

    tunable = ("n_components",)

    def _fit(self, train, validation, training):
        self.means_, self.directions_ = [], []
        for view in train.views:
            mean = view.mean(0)
            directions = torch.linalg.svd(view - mean, full_matrices=False).Vh[: self.n_components]
            self.means_.append(mean.cpu())
            self.directions_.append(directions.T.cpu())

    def _project(self, rows, number):
        return (rows - self.means_[number].to(rows)) @ self.directions_[number].to(rows)


class ContrastiveLoss(nn.Module):
    """A loss: every output should be most like the other outputs of its class, in any view."""

    def __init__(self, temperature: float = 0.2):
        super().__init__()
        self.temperature = temperature

    def forward(self, outputs, labels):
        rows = functional.normalize(outputs.flatten(0, 1), dim=1)  # (views * rows, width)
        labels = labels.repeat(len(outputs))
        itself = torch.eye(len(rows), dtype=torch.bool, device=rows.device)
        log_shares = (rows @ rows.T / self.temperature).masked_fill(itself, -torch.inf).log_softmax(1)
        return -log_shares[(labels[:, None] == labels) & ~itself].mean()


class ResidualEncoder(nn.Module):
    """An encoder for one view: a linear map, and a small network that corrects it."""

    def __init__(self, inputs: int, outputs: int, hidden: int = 64):
        super().__init__()
        self.direct = nn.Linear(inputs, outputs)
        self.correction = nn.Sequential(
            nn.Linear(inputs, hidden), nn.GELU(), nn.Dropout(0.1), nn.Linear(hidden, outputs)
        )

    def forward(self, rows):
        return self.direct(rows) + self.correction(rows)


class BandEnergies(sceneviews.Embedder):
    """An embedder: the mean level in each of `bands` equal frequency bands, up to 8 kHz."""

    bands: int = 32

    def load(self):
        return BandNetwork(self.bands)


class BandNetwork(nn.Module):
    sample_rate = 16_000

    def __init__(self, bands: int):
        super().__init__()
        self.size = 2 * bands
        self.register_buffer("window", torch.hann_window(self.size))

    def forward(self, clips):
        spectrum = torch.stft(clips, self.size, window=self.window, pad_mode="constant", return_complex=True)
        return (spectrum[:, 1:].abs().square().mean(-1) + 1e-10).log()  # (clips, bands)
