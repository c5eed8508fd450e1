"""What the analyses look at: a run's first split, before and after its saved model."""

import numpy as np

from sceneviews.core.records import Corpus, EmbeddingSet, Split
from sceneviews.extraction.extractor import Extractor
from sceneviews.pipeline.chain import Pipeline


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
        self.train, self.test = (
            data.only(pipeline.projection.scheme.streams).take(rows) for rows in (self.train_rows, split.test)
        )
        self.known, self.new = (pipeline.projection.project(clips, adapt) for clips in (self.train, self.test))
        self.group: str | None = pipeline.projection.scheme.group_name

    def views(self, data: EmbeddingSet, rows: np.ndarray) -> list[np.ndarray]:
        """Some clips' views before the model."""
        scaled = self.pipeline.projection.scale(data, self.adapt).take(rows)
        return [view.numpy() for view in self.pipeline.projection.scheme.transform(scaled)]


def sample(count: int, limit: int) -> np.ndarray:
    """At most `limit` of `count` rows, the same ones each time."""
    return np.sort(np.random.default_rng(0).permutation(count)[:limit])
