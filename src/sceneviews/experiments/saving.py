"""What a run saves of a fitted pipeline."""

import numpy as np

from sceneviews.core.cache import Cache
from sceneviews.core.records import MIXTURE, Split
from sceneviews.experiments.preparation import Plan
from sceneviews.inference.saved_model import SavedModel
from sceneviews.inference.training_clips import TrainingClips, vector_key
from sceneviews.pipeline.chain import Pipeline


def saved_model(plan: Plan, split: Split, pipeline: Pipeline) -> SavedModel:
    """`pipeline` was fitted on the training clips of `split`."""
    classes = plan.corpus.classes()
    if plan.corpus.vectors:
        rows = plan.corpus.vectors[MIXTURE]
        trained_on = TrainingClips.of((vector_key(rows[row]), None) for row in split.train)
        return SavedModel(classes, pipeline, None, {}, trained_on)
    extractor = plan.recipe.extractor.clone(recorders=None)
    weights = {name: embedder.fingerprint for name, embedder in extractor.embedders.items()}
    return SavedModel(classes, pipeline, extractor, weights, _training_clips(plan, split), _silent_classes(plan, split))


def _silent_classes(plan: Plan, split: Split) -> list[str]:
    """Those of which half or more of the training clips are silent. A stray dead clip does not make a class so."""
    labels, silent = plan.labels.numpy()[split.train], plan.silent[split.train]
    classes = plan.corpus.classes()
    return [classes[label] for label in np.unique(labels) if silent[labels == label].mean() >= 0.5]


def _training_clips(plan: Plan, split: Split) -> TrainingClips:
    cache, clips = Cache(plan.recipe.cache_dir), [plan.corpus.clips[row] for row in split.train]
    keys = {path: cache.content_key(path) for path in {clip.path for clip in clips} if path is not None}
    return TrainingClips.of((keys[clip.path], clip.stretch) for clip in clips if clip.path is not None)
