"""The views of the default recipe."""

from pathlib import Path
from typing import Literal

from sceneviews.core.component import Seed
from sceneviews.views.base import DataOffer, SingleView, ViewScheme
from sceneviews.views.groups import GroupViews
from sceneviews.views.layers import LayerViews, RecorderCount

_SITES = ("city", "site", "device", "group")


class AutomaticViews(ViewScheme):
    """All that the data and the embedders allow.

    For audio that is the joined layers, with simulated recorders and, if an embedder reads text, the class names. The
    settings are those of `LayerViews`. Ready embeddings cannot be heard again, but where they have cities or other
    sites, those are the views.
    """

    recorders: RecorderCount = "auto"
    impulse_responses: str | Path | None = None
    class_names: bool | Literal["auto"] = "auto"
    seed: Seed = 0

    def suited_to(self, offer: DataOffer) -> ViewScheme:
        needs_audio = self.recorders not in ("auto", 0) or self.impulse_responses or self.class_names is True
        if offer.embedders or needs_audio:
            return LayerViews(joined=True, embedding_weight="auto", **self.get_params()).suited_to(offer)
        for group in _SITES:
            scheme = GroupViews(group, sharing=0, restyle=1)
            if not scheme.problems(offer):
                return scheme
        return SingleView()
