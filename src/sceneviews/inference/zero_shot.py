"""A saved model from class names alone."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import torch

from sceneviews.classifiers.discriminant import NearestMean
from sceneviews.core.cache import Cache, default_folder
from sceneviews.core.errors import SceneviewsError, listing
from sceneviews.core.records import LAYERS, EmbeddingSet
from sceneviews.embedders.base import EMBEDDING
from sceneviews.embedders.clap import Clap
from sceneviews.extraction.class_names import as_words, embed_names
from sceneviews.extraction.extractor import Extractor
from sceneviews.inference.predictor import Predictor
from sceneviews.inference.saved_model import SavedModel
from sceneviews.inference.training_clips import TrainingClips
from sceneviews.models.base import NoModel
from sceneviews.pipeline.chain import Pipeline
from sceneviews.pipeline.class_mix import UsualMix, class_shares
from sceneviews.pipeline.fusion import Fusion
from sceneviews.pipeline.novelty import Novelty
from sceneviews.pipeline.projection import fit_projection
from sceneviews.pipeline.scaling import Scaling
from sceneviews.separation.stems import Separator
from sceneviews.views.layers import LayerViews


def zero_shot(names: Sequence[str], weights: str | Path | None = None, device: str = "auto") -> Predictor:
    """A model that gives each clip the name whose text CLAP finds nearest to its sound. It needs no recordings.

    The names are short English descriptions of sounds. `weights` is as for `Clap`.

    >>> sceneviews.zero_shot(["a quiet park", "street traffic"]).predict("new.wav")
    """
    classes = _checked(names)
    embedder = Clap(weights, device=device)
    extractor = Extractor({"clap": embedder}, Separator(), device=device)
    texts = embed_names(classes, extractor, Cache(default_folder()))
    # Each name's text is its class's one training row.
    train = EmbeddingSet({LAYERS: texts}, torch.arange(len(classes)), layers=extractor.layers())
    scheme = LayerViews(layers=(EMBEDDING,))
    projection, rows = fit_projection(Scaling("none", root=False), scheme, NoModel(device="cpu"), train)
    fusion = Fusion().fit(NearestMean(), rows.views, rows.original, rows.labels)
    pipeline = Pipeline(
        projection, fusion, Novelty("cosine").fit(rows), UsualMix(class_shares(train.labels, len(classes)))
    )
    return Predictor(SavedModel(classes, pipeline, extractor, {"clap": embedder.fingerprint}, TrainingClips.of([])))


def _checked(names: Sequence[str]) -> list[str]:
    classes = [] if isinstance(names, str) else [str(name).strip() for name in names]
    if len(classes) < 2:
        raise SceneviewsError('give two or more class names, as in "a quiet park" "street traffic"')
    if wordless := [repr(name) for name in classes if as_words(name) is None]:
        raise SceneviewsError(f"a name must describe its sound in words, and these do not: {listing(wordless)}")
    if repeated := [words for words, count in Counter(map(as_words, classes)).items() if count > 1]:
        raise SceneviewsError(f"these names are given twice: {listing(repeated)}")
    return classes
