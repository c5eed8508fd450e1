"""The papers' analyses of a finished run: too slow for every run, so `sceneviews report` adds them."""

import logging
from dataclasses import replace
from pathlib import Path

import yaml

from sceneviews.core.errors import SceneviewsError
from sceneviews.core.files import read_json
from sceneviews.experiments import preparation, run_folder
from sceneviews.experiments.recipe import Recipe
from sceneviews.inference.saved_model import read_bundle
from sceneviews.reporting import run_page
from sceneviews.reporting.analyses import embeddings, groups, stems
from sceneviews.reporting.analyses.subject import Subject

log = logging.getLogger(__name__)
_ANALYSES = (
    stems.separation,
    stems.singular_values,
    stems.information,
    groups.rows,
    groups.dependency,
    groups.transfer,
    groups.distances,
    groups.systems,
    embeddings.maps,
    embeddings.confused_classes,
    embeddings.classifiers,
)


def full_report(folder: Path) -> Path:
    """Rewrite a run's page with every analysis that applies. With several folds, they are of the first."""
    try:
        metrics, clips = read_json(folder / run_folder.METRICS), read_json(folder / run_folder.CLIPS)
        config = run_folder.read_config(folder)
        page = run_page.run_page(metrics, clips, config)
    except (ValueError, KeyError, TypeError, yaml.YAMLError) as error:
        raise SceneviewsError(f"the results in {folder} are damaged ({error!r})") from None
    plan = preparation.extract(preparation.check(Recipe.of(config | {"device": "auto"})))
    if plan.fingerprint() != metrics["data_fingerprint"]:
        raise SceneviewsError(
            f"the data or weights have changed since the run in {folder}; train again to analyse them"
        )
    several = len(plan.splits) > 1
    pipeline = read_bundle(folder / run_folder.FOLDS / "1" if several else folder).pipeline
    subject = Subject(
        plan.corpus, plan.splits[0], preparation.load(plan), plan.recipe.extractor, pipeline, plan.recipe.adapt
    )
    added = []
    for analysis in _ANALYSES:
        for section in analysis(subject):
            log.info("Added: %s", section.title)
            added.append(section)
    notes = [*page.notes, *[f"The analyses after 'Validation' are of fold {plan.splits[0].name}."] * several]
    replace(page, sections=page.sections + added, notes=notes).write(folder / run_folder.REPORT)
    return folder / run_folder.REPORT
