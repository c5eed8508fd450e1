"""How doubtful each clip's label is, to a classifier that never saw the clip."""

from dataclasses import dataclass

import numpy as np
import torch

from sceneviews.core.linalg import principal_directions, product

_MOST_DIRECTIONS = 256
_BASIS_CLIPS = 2_000
_SHRINKAGE = 0.3
"""The weight of a round covariance against the measured one. With it, wrong labels hardly move the boundaries."""
_SHARPNESSES = np.geomspace(0.01, 2, 24)
_CALIBRATION_CLIPS = 5_000
_ASSUMED_WRONG = 0.02
"""The share of labels that the calibration takes to be random, so that the wrong ones do not flatten all the rest."""


@dataclass(frozen=True)
class LabelDoubts:
    """An entry for each clip."""

    odds: np.ndarray
    """The log odds of the likeliest other class against the label. They are NaN where the clip cannot be judged."""
    rival: np.ndarray
    """That other class."""
    label_probability: np.ndarray
    rival_probability: np.ndarray

    def ranking(self) -> np.ndarray:
        """The clips from the most doubtful to the least, and then those that cannot be judged."""
        return np.argsort(-self.odds, kind="stable")


def label_doubts(vectors: torch.Tensor, labels: torch.Tensor, folds: np.ndarray) -> LabelDoubts:
    """Predict each fold from the others, by linear discriminant analysis. `labels` count from zero.

    A clip cannot be judged if the other folds hold no clip of its class, or none of any other class.
    """
    rows = _reduced(vectors)
    logits = torch.full((len(rows), int(labels.max()) + 1), -torch.inf)
    for fold in np.unique(folds):
        held = torch.from_numpy(folds == fold)
        if not held.all():
            logits[held] = _discriminants(rows[~held], labels[~held], rows[held], logits.shape[1])

    own = labels[:, None]
    rival_logits, rival = logits.scatter(1, own, -torch.inf).max(1)
    margins = rival_logits - logits.gather(1, own)[:, 0]
    judged = margins.isfinite()
    sharpness = _sharpness(logits[judged], labels[judged]) if judged.any() else 1.0
    probabilities = logits.mul_(sharpness).softmax(1)

    def where_judged(values: torch.Tensor) -> np.ndarray:
        return values.flatten().double().where(judged, torch.nan).numpy()

    return LabelDoubts(
        odds=where_judged(sharpness * margins),
        rival=rival.numpy(),
        label_probability=where_judged(probabilities.gather(1, own)),
        rival_probability=where_judged(probabilities.gather(1, rival[:, None])),
    )


def _reduced(vectors: torch.Tensor) -> torch.Tensor:
    """Centred, and cut to the leading principal components. No label is read."""
    centred = vectors - vectors.mean(0)
    if centred.shape[1] > _MOST_DIRECTIONS:
        basis = principal_directions(centred[_evenly(len(centred), _BASIS_CLIPS)], _MOST_DIRECTIONS)[0]
        centred = product(centred, basis)
    return centred.double()


def _evenly(count: int, limit: int) -> torch.Tensor:
    return torch.linspace(0, count - 1, min(count, limit), dtype=torch.float64).round().long()


def _discriminants(rows: torch.Tensor, labels: torch.Tensor, new: torch.Tensor, classes: int) -> torch.Tensor:
    """Logits (new, classes), with equal priors so that a rare class is not doubted for being rare."""
    sizes = labels.bincount(minlength=classes)
    means = rows.new_zeros(classes, rows.shape[1]).index_add_(0, labels, rows) / sizes.clamp_min(1)[:, None]
    residuals = rows - means[labels]
    covariance = product(residuals.T, residuals) / len(rows)
    # With one clip a class there is no spread within classes, and that of all rows stands in for it.
    variance = float(covariance.diagonal().mean()) or float(rows.square().mean()) or 1.0
    shrunk = (1 - _SHRINKAGE) * covariance + _SHRINKAGE * variance * torch.eye(len(covariance))
    weights = torch.linalg.solve(shrunk, means.T)
    logits: torch.Tensor = product(new, weights) - (means.T * weights).sum(0) / 2
    return logits.float().masked_fill_(sizes == 0, -torch.inf)


def _sharpness(logits: torch.Tensor, labels: torch.Tensor) -> float:
    """The factor on the logits under which the labels are likeliest. It changes the probabilities, not the ranking."""
    sample = _evenly(len(logits), _CALIBRATION_CLIPS)
    logits, labels = logits[sample], labels[sample, None]

    def likelihood(sharpness: float) -> float:
        own = (sharpness * logits).softmax(1).gather(1, labels)
        return float(((1 - _ASSUMED_WRONG) * own + _ASSUMED_WRONG / logits.shape[1]).log().sum())

    return float(max(_SHARPNESSES, key=likelihood))
