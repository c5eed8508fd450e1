"""The model of the default recipe."""

from sceneviews.models.base import MultiViewModel, NoModel
from sceneviews.models.mvldan import MvLDAN


class AutomaticModel(MultiViewModel):
    """Nothing for a single view. For several, MvLDAN with a trunk that all share and a strong ridge."""

    projects = False

    def suited_to(self, views: int) -> MultiViewModel:
        if views < 2:
            return NoModel(seed=self.seed, device=self.device)
        return MvLDAN(shared_layers=2, ridge=30.0, epochs=4, seed=self.seed, device=self.device)
