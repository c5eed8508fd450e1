"""When a clip gets no class: it is silent, or far from every class that the model knows."""

import numpy as np
import torch

from sceneviews.core.errors import SceneviewsError
from sceneviews.inference.saved_model import SavedModel
from sceneviews.inference.scores import SILENCE, UNKNOWN
from sceneviews.pipeline.novelty import DEFAULT_SHARE

_TINY = 1e-30


def as_share(value: str | float) -> float:
    """0.95, 95 and "95%" all mean the same."""
    text = str(value).strip()
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        number = float("nan")
    share = number / 100 if text.endswith("%") or number > 1 else number
    if not 0 < share <= 1:
        raise SceneviewsError(
            f"the share of familiar clips to let through must be above 0 and up to 100%, as in 0.9 or 90%, not {value}"
        )
    return share


def threshold(model: SavedModel, unknown: bool | float | str | None) -> float:
    """The distance above which a clip is unknown. It is infinite if none is to be."""
    if unknown is None or isinstance(unknown, bool | np.bool_):
        if not unknown:
            return float("inf")
        unknown = DEFAULT_SHARE
    if UNKNOWN in model.classes:
        raise SceneviewsError(f"this model has a class named {UNKNOWN}; rename it, or read the distances instead")
    return model.pipeline.threshold(as_share(unknown))


def may_be_silent(name: str, silent_classes: list[str]) -> bool:
    """Whether a silent clip may get this class."""
    return name in silent_classes or name.casefold() == SILENCE


def classify(
    model: SavedModel, streams: dict[str, torch.Tensor], silent: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """The probabilities (clips, classes), the distances (clips,), and which clips get no class for being silent.

    A `silent` clip can only be of a class that was learnt from silence, or is named so. If there is none, its
    probabilities are zero and its distance is NaN; otherwise its distance is zero. This is plain tensor code, which
    exported models share.
    """
    probabilities, distances = (values.double() for values in model.pipeline.forward(streams))
    allowed = [may_be_silent(name, model.silent_classes) for name in model.classes]
    if not any(allowed):
        return torch.where(silent[:, None], 0, probabilities), torch.where(silent, torch.nan, distances), silent
    kept = (probabilities + _TINY) * torch.tensor(allowed, dtype=torch.float64)
    probabilities = torch.where(silent[:, None], kept / kept.sum(1, keepdim=True), probabilities)
    return probabilities, torch.where(silent, 0, distances), torch.zeros_like(silent)
