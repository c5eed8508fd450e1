"""What a run saves of a fitted pipeline."""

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
    return SavedModel(classes, pipeline, extractor, weights, _training_clips(plan, split), plan.silent_classes(split))


def _training_clips(plan: Plan, split: Split) -> TrainingClips:
    return TrainingClips.of((plan.keys[row], plan.corpus.clips[row].stretch) for row in split.train)
