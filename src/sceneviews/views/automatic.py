"""The views of the default recipe."""

from pathlib import Path
from typing import Literal

from sceneviews.core.component import Seed
from sceneviews.views.base import DataOffer, SingleView, ViewScheme
from sceneviews.views.layers import LayerViews, RecorderCount


class AutomaticViews(ViewScheme):
    """All that the data and the embedders allow.

    For audio that is the joined layers, with simulated recorders and, if an embedder reads text, the class names. The
    settings are those of `LayerViews`. Ready embeddings are used as they are.
    """

    recorders: RecorderCount = "auto"
    impulse_responses: str | Path | None = None
    class_names: bool | Literal["auto"] = "auto"
    seed: Seed = 0

    def suited_to(self, offer: DataOffer) -> ViewScheme:
        needs_audio = self.recorders not in ("auto", 0) or self.impulse_responses or self.class_names is True
        if offer.embedders or needs_audio:
            return LayerViews(joined=True, **self.get_params()).suited_to(offer)
        return SingleView()
