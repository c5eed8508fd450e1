"""Saved models of format 1, as those of today."""

import math
from typing import Any

import torch

from sceneviews.core.records import MIXTURE
from sceneviews.core.storing import restore
from sceneviews.core.targets import Trusted
from sceneviews.embedders.hub import Hub
from sceneviews.pipeline.chain import Pipeline
from sceneviews.pipeline.class_mix import UsualMix
from sceneviews.pipeline.novelty import Novelty
from sceneviews.pipeline.projection import Projection

_FAMILIAR_SHARE = 0.95


def from_format_1(
    parts: dict[str, Any], tensors: dict[str, torch.Tensor], trust: Trusted, device: str
) -> dict[str, Any]:
    """The fields of a `SavedModel`. Format 1 kept all of a pipeline's parts side by side, with one threshold."""
    # Its description has no checksum. But it names its tensors in order, and its own numbers have known ranges.
    if _tensor_keys(parts) != [str(number) for number in range(len(tensors))]:
        raise ValueError("its description is damaged")
    flat = {"dict": parts["dict"] | {"pipeline": parts["dict"]["pipeline"]["state"]}}
    fields: dict[str, Any] = restore(flat, tensors, trust, device=device)
    old = fields["pipeline"]
    threshold = old["threshold_"]
    if not (0.09 < old["sharpness_"] < 9 and 0 < old["radius_"] < math.inf and 0 <= (threshold or 0) < math.inf):
        raise ValueError("its description is damaged")

    for embedder in fields["extractor"].embedders.values() if fields["extractor"] else ():
        if isinstance(embedder, Hub):
            embedder.windows = "equal"

    scaling = old["scaling_"]
    scaling.rooted_ = dict.fromkeys([MIXTURE, *scaling.moments_], scaling.rooted_)
    scaling.trust_ = 1.0 if scaling.site_ else 0.0
    novelty = Novelty("euclidean")
    novelty.centres_, novelty.radius_, novelty.damping_ = old["centres_"], old["radius_"], None
    known = [[], []] if threshold is None else [[_FAMILIAR_SHARE], [threshold]]
    novelty.thresholds_ = torch.tensor(known, dtype=torch.float64)
    classes = len(fields["classes"])
    usual = UsualMix(torch.full((classes,), 1 / classes))
    projection = Projection(scaling, old["scheme_"], old["model_"])
    return fields | {"pipeline": Pipeline(projection, old["fusion_"], novelty, usual, sharpness=old["sharpness_"])}


def _tensor_keys(description: Any) -> list[str]:
    if isinstance(description, dict) and "tensor" in description:
        return [description["tensor"]]
    if isinstance(description, dict):
        return _tensor_keys(list(description.values()))
    if isinstance(description, list):
        return [key for item in description for key in _tensor_keys(item)]
    return []
