"""Whether a site has about the same mix of classes as the training clips, judged with or without its labels."""

from typing import Self

import torch
from pydantic import InstanceOf

from sceneviews.core.component import Component

# Each pair gives the value at which a site is fully trusted, and the one at which it is not trusted at all.
_GAP = (0.08, 0.16)
_GAP_AFTER_MATCHING = (0.06, 0.12)
_GAP_IF_EXPECTED = (0.2, 0.26)
_LABELLED_GAP = (0.15, 0.3)
_INFORMATION = (0.9, 0.8)
_DISTANCE_RATIO = (0.88, 0.98)
_DISTANCE_RATIO_IF_EXPECTED = (0.95, 1.05)
_CLEAR_CLASSES = 0.8
"""The share of all the information about the class that a model is held to, if its own is not known."""


def class_shares(labels: torch.Tensor, classes: int) -> torch.Tensor:
    return labels.bincount(minlength=classes).double() / len(labels)


def trust_in_labels(labels: torch.Tensor, usual: torch.Tensor, limits: tuple[float, float] = _LABELLED_GAP) -> float:
    """One for labels that have the `usual` shares, up to sampling, and zero for those that are far from them."""
    squared_gap = float((class_shares(labels, len(usual)) - usual).square().sum())
    by_chance = float((usual * (1 - usual)).sum()) / len(labels)
    return _ramp(max(0.0, squared_gap - by_chance) ** 0.5, *limits)


class UsualMix(Component):
    """What a model gives for clips with the training set's mix of classes.

    `shares` is each class's share, and `information` how much the probabilities differ among validation clips.
    `expected` says that the model was trained on adapted sites, which all had the usual mix. It then loses by holding
    back, and a new site probably has that mix too, so less evidence is asked for.
    """

    shares: InstanceOf[torch.Tensor]
    information: float | None = None
    expected: bool = False

    def measured(self, probabilities: torch.Tensor) -> Self:
        return self.clone(information=_information(probabilities))

    def trust_as_recorded(self, probabilities: torch.Tensor) -> float:
        """The mix is usual if the model finds it so without any adapting."""
        return trust_in_labels(probabilities.argmax(1), self.shares, _GAP)

    def trust_after_matching(self, probabilities: torch.Tensor, distance_ratio: float) -> float:
        """A very different recorder spoils the model's labels, and hides a usual mix.

        Matching the site's mean and variance then restores them, and the clips fall clearly apart and nearer to the
        classes. Clips of one scene are instead left between the classes. `distance_ratio` is their median distance
        from the nearest class after matching, over that before.
        """
        usual = self.information or _CLEAR_CLASSES * float(torch.special.entr(self.shares).sum())
        clarity = _ramp(_information(probabilities) / usual, *_INFORMATION)
        nearness = _ramp(distance_ratio, *(_DISTANCE_RATIO_IF_EXPECTED if self.expected else _DISTANCE_RATIO))
        # Matching itself evens the labels out, so no allowance is made for sampling.
        gap = float((class_shares(probabilities.argmax(1), len(self.shares)) - self.shares).norm())
        return min(clarity, nearness, _ramp(gap, *(_GAP_IF_EXPECTED if self.expected else _GAP_AFTER_MATCHING)))


def _information(probabilities: torch.Tensor) -> float:
    """The mutual information of clip and class."""
    return float(torch.special.entr(probabilities.mean(0)).sum() - torch.special.entr(probabilities).sum(1).mean())


def _ramp(value: float, full: float, none: float) -> float:
    return min(1.0, max(0.0, (value - none) / (full - none)))
