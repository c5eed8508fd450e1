"""What a run saves of a fitted pipeline."""

from sceneviews.core.records import Split
from sceneviews.experiments.preparation import Plan
from sceneviews.inference.saved_model import Bundle
from sceneviews.pipeline.chain import Pipeline


def saved_model(plan: Plan, split: Split, pipeline: Pipeline) -> Bundle:
    """`pipeline` was fitted on the training clips of `split`."""
    extractor = None if plan.corpus.vectors else plan.recipe.extractor
    weights = {name: embedder.fingerprint for name, embedder in extractor.embedders.items()} if extractor else {}
    return Bundle(plan.corpus.classes(), pipeline, extractor, weights)
