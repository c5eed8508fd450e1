"""What the analyses look at: a run's first split, before and after its saved model."""

import numpy as np
import torch

from sceneviews.core.records import Corpus, EmbeddingSet, Split
from sceneviews.extraction.extractor import Extractor
from sceneviews.pipeline.chain import Pipeline
from sceneviews.pipeline.projection import Projected, scale_sites

ORIGINAL, MULTI_VIEW = "Original features", "Multi-view features"


class FittedSplit:
    """One split's clips, with the pipeline that was fitted on its training side.

    `train` and `test` are the clips' embeddings. `known` and `new` are the same clips after the model.
    """

    def __init__(
        self,
        corpus: Corpus,
        split: Split,
        data: EmbeddingSet,
        extractor: Extractor,
        pipeline: Pipeline,
        adapt: str | None,
    ) -> None:
        self.corpus, self.data, self.extractor, self.pipeline, self.adapt = corpus, data, extractor, pipeline, adapt
        self.classes = corpus.classes()
        self.train_rows = np.array([row for row in split.train if not corpus.clips[row].derived])
        self.scheme = pipeline.projection.scheme
        self.group = self.scheme.group_name
        self.train, test = (data.only(self.scheme.streams).take(rows) for rows in (self.train_rows, split.test))
        self.known = pipeline.projection.project(self.train, adapt)
        if adapt is None:
            self.test, self.new = test, pipeline.project(test)
        else:
            self.test, self.new = _site_by_site(pipeline, test, adapt)

    @property
    def has_views(self) -> bool:
        """Whether the classifier reads anything but the original features."""
        is_original = len(self.known.views) == 1 and self.known.embedding.shape == self.known.original.shape
        return self.pipeline.projection.model.projects or not is_original

    def spaces(self) -> dict[str, tuple[torch.Tensor, torch.Tensor]]:
        """The training and test clips' original features and, if those are others, their multi-view features."""
        spaces = {ORIGINAL: (self.known.original, self.new.original)}
        if self.has_views:
            spaces[MULTI_VIEW] = self.known.embedding, self.new.embedding
        return spaces

    def scaled_training_clips(self) -> EmbeddingSet:
        """With the streams that only training reads."""
        clips = self.data.only(self.scheme.training_streams).take(self.train_rows)
        return scale_sites(self.pipeline.projection.scaling, clips, self.adapt)

    def paired_views(self, rows: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Some training clips' views as the model was given them, and as it projects them."""
        lined_up, pairing = self.scheme.line_up(self.scaled_training_clips().take(rows), np.random.default_rng(0))
        before = self.scheme.transform(lined_up)
        if pairing is not None:
            before = [view[chosen] for view, chosen in zip(before, pairing, strict=True)]
        after = [self.pipeline.projection.model.transform_view(view, number) for number, view in enumerate(before)]
        return [view.numpy() for view in before], [view.numpy() for view in after]


def _site_by_site(pipeline: Pipeline, test: EmbeddingSet, adapt: str) -> tuple[EmbeddingSet, Projected]:
    """The clips in the order of their sites, and their projections after adapting to each site without its labels."""
    members = test.sites(adapt)
    parts = [pipeline.adapted(site).project(site) for site in map(test.take, members)]
    views = {name: torch.cat([part.views[name] for part in parts]) for name in parts[0].views}
    ordered = test.take(np.concatenate(members))
    return ordered, Projected(views, torch.cat([part.original for part in parts]), ordered.labels)


def sample(count: int, limit: int) -> np.ndarray:
    """At most `limit` of `count` rows, the same ones each time."""
    return np.sort(np.random.default_rng(0).permutation(count)[:limit])
