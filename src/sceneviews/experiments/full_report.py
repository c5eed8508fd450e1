"""The papers' analyses of a finished run: too slow for every run, so `sceneviews report` adds them."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from sceneviews.core.errors import SceneviewsError
from sceneviews.core.records import Split
from sceneviews.core.targets import Trusted
from sceneviews.experiments import preparation, run_folder
from sceneviews.experiments.preparation import Plan
from sceneviews.experiments.recipe import Recipe
from sceneviews.experiments.results import Results, read_results
from sceneviews.experiments.stored_settings import trusted_config
from sceneviews.inference.saved_model import read_model
from sceneviews.reporting.analyses import embeddings, groups, stems
from sceneviews.reporting.analyses.fitted_split import FittedSplit
from sceneviews.reporting.page import Section
from sceneviews.reporting.run_page import run_page

log = logging.getLogger(__name__)
Analysis = Callable[[FittedSplit], Iterator[Section]]
_ANALYSES: tuple[Analysis, ...] = (
    stems.singular_values,
    stems.information,
    groups.rows,
    groups.dependency,
    groups.transfer,
    groups.distances,
    groups.systems,
    embeddings.class_maps,
    embeddings.view_maps,
    embeddings.confused_classes,
    embeddings.classifiers,
)


def full_report(folder: Path, audio: bool = False, trust: Trusted = ()) -> Path:
    """Rewrite a run's page with every analysis that applies. With several folds, they are of the first.

    Only with `audio` does the page hold any of the run's sound. `trust` is as for `sceneviews.load`.
    """
    results = read_results(folder)
    if results.metrics.is_evaluation:
        raise SceneviewsError(f"{folder} holds an evaluation, whose report is complete; give the folder of a run")
    config = trusted_config(folder, trust)
    page = run_page(results.metrics, results.clips, config)
    plan = preparation.check(Recipe.of(config | {"device": "auto"}), training=False)
    plan = preparation.extract(plan, training=False)
    if plan.fingerprint() != results.metrics.data_fingerprint:
        raise SceneviewsError(
            f"the data or weights have changed since the run in {folder}; train again to analyse them"
        )
    notes, model_folder = list(page.notes), folder
    if len(results.metrics.folds) > 1:
        notes.append(f"The analyses after 'Validation' are of fold {results.metrics.folds[0].name}.")
        model_folder = folder / run_folder.FOLDS / "1"
    pipeline = read_model(model_folder, trust=trust).pipeline
    split = _first_split(plan, results)
    fitted = FittedSplit(plan.corpus, split, preparation.load(plan), plan.recipe.extractor, pipeline, plan.recipe.adapt)

    sections = list(page.sections)
    separation: Analysis = partial(stems.separation, audio=audio)
    for analysis in (separation, *_ANALYSES):
        for section in analysis(fitted):
            log.info("Added: %s", section.title)
            sections.append(section)
    if any(section.audio for section in sections):
        notes.append("This page holds the sound of one training clip. Mind that before you share it.")
    replace(page, sections=sections, notes=notes).write(folder / run_folder.REPORT)
    return folder / run_folder.REPORT


def _first_split(plan: Plan, results: Results) -> Split:
    """The split that the run made. Its test clips are on record, and another release may draw other ones."""
    name = results.metrics.folds[0].name
    tested = {clip for clip, fold in zip(results.clips.id, results.clips.fold, strict=True) if fold == name}
    for split in plan.splits:
        if {plan.corpus.clips[row].id for row in split.test} == tested:
            return split
    is_tested = np.array([clip.id in tested for clip in plan.corpus.clips])
    return Split(name, np.flatnonzero(~is_tested), np.flatnonzero(is_tested))
