"""A run's results: gathering them from its folds, writing them to its folder and reading them back."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sceneviews.core.component import Component
from sceneviews.core.errors import SceneviewsError
from sceneviews.core.files import write_json
from sceneviews.core.records import LOCATION, EmbeddingSet
from sceneviews.core.tables import write_csv
from sceneviews.evaluation.metrics import mean_over_folds, pooled_verdicts, scores
from sceneviews.evaluation.records import BASELINE, FoldResult, FoldTraining, RunMetrics, ScoredClips, SystemScores
from sceneviews.experiments import run_folder
from sceneviews.experiments.clip_identity import places, sound_key
from sceneviews.reporting.page import Page
from sceneviews.reporting.run_page import run_page
from sceneviews.views.base import SingleView

if TYPE_CHECKING:
    from sceneviews.experiments.preparation import Plan
    from sceneviews.experiments.scoring import Fold

_CHOSEN = "system chosen in each fold"
_CHOSEN_AS_SAVED = "system chosen in each fold, as saved"


@dataclass(frozen=True)
class Results:
    metrics: RunMetrics
    clips: ScoredClips

    def write(self, folder: Path, config: dict[str, Any]) -> Page:
        """Write the predictions, the clips, the page and, last of all, the metrics. The page shows `config`."""
        page = run_page(self.metrics, self.clips, config)
        columns = self.prediction_columns()
        write_csv(folder / run_folder.PREDICTIONS, list(columns), zip(*columns.values(), strict=True))
        write_json(folder / run_folder.CLIPS, self.clips.to_json())
        page.write(folder / run_folder.REPORT)
        write_json(folder / run_folder.METRICS, self.metrics.to_json())
        return page

    def prediction_columns(self) -> dict[str, list[Any]]:
        """The columns of predictions.csv, by their headings."""
        clips, classes = self.clips, self.metrics.classes
        columns: dict[str, list[Any]] = {
            "filename": clips.id,
            "label": [classes[number] for number in clips.predicted],
            "probability": clips.probability,
            "true_label": [classes[number] for number in clips.label],
        }
        if clips.baseline is not None:
            columns["baseline_label"] = [classes[number] for number in clips.baseline]
        columns["fold"] = clips.fold
        return columns | {name: values for name, values in clips.groups.items() if name not in columns}


def read_results(folder: Path) -> Results:
    """The results of a finished run or evaluation, of any release."""
    stored_metrics, stored_clips = run_folder.read_metrics(folder), run_folder.read_clips(folder)
    try:
        metrics, clips = RunMetrics.from_json(stored_metrics), ScoredClips.from_json(stored_clips)
        if not {*clips.label, *clips.predicted, *(clips.baseline or [])} <= set(range(len(metrics.classes))):
            raise ValueError("some clips have classes that the metrics do not list")
    except ValueError as error:
        cause = " ".join(str(error).split()).partition(" [type=")[0]
        raise SceneviewsError(f"the results in {folder} are damaged ({cause})") from None
    return Results(metrics, clips)


def collect_results(plan: "Plan", data: EmbeddingSet, folds: "list[Fold]") -> Results:
    """Score the folds' predictions."""
    clips = _scored_clips(plan, data, folds)
    by_system = [
        {name: scores(data.labels[fold.split.test].numpy(), found) for name, found in fold.predicted.items()}
        for fold in folds
    ]
    records = [_fold_result(fold.record, found) for fold, found in zip(folds, by_system, strict=True)]
    common = [name for name in by_system[0] if all(name in found for found in by_system)]
    systems = {name: mean_over_folds([found[name] for found in by_system]) for name in common}

    def row_of(names: list[str], name_if_they_differ: str) -> str:
        """The row of the system that each fold names, which is added if the folds name different ones."""
        if len(set(names)) == 1:
            return names[0]
        own_scores = [found[name] for name, found in zip(names, by_system, strict=True)]
        systems[name_if_they_differ] = mean_over_folds(own_scores)
        return name_if_they_differ

    reported_names = [record.reported for record in records]
    saved_names = [record.saved_system or record.reported for record in records]
    reported = row_of(reported_names, _CHOSEN)
    saved_system = reported if saved_names == reported_names else row_of(saved_names, _CHOSEN_AS_SAVED)
    metrics = RunMetrics(
        **systems[reported],
        baseline_accuracy=systems[BASELINE].accuracy,
        validation_accuracy=_mean([record.validation_accuracy for record in records]),
        baseline_validation_accuracy=_mean([record.baseline_validation_accuracy for record in records]),
        **pooled_scores(clips, np.concatenate([fold.probabilities for fold in folds])),
        dataset=plan.corpus.name,
        system=_system_name(plan),
        synthetic=plan.corpus.synthetic,
        adapted=plan.recipe.adapt is not None,
        reported=reported,
        saved_system=saved_system,
        systems=systems,
        classes=plan.corpus.classes(),
        extracted=plan.computed,
        unconverged=plan.unconverged,
        skipped=plan.skipped,
        notes=_notes(plan, records),
        data_fingerprint=plan.fingerprint(),
        folds=records,
    )
    return Results(metrics, clips)


def pooled_scores(clips: ScoredClips, probabilities: np.ndarray) -> dict[str, Any]:
    """The metrics' `pooled_` fields. There are none unless clips share places, most of them of one class."""
    fold_numbers = np.unique(clips.fold, return_inverse=True)[1]
    pools = clips.units() + fold_numbers * len(clips.id)  # Clips that different folds' models scored are not pooled.
    correct, count = pooled_verdicts(probabilities, np.array(clips.label), pools), len(np.unique(pools))
    if clips.unit == "clip" or count == len(clips.id) or len(correct) <= count / 2:
        return {}
    return {"pooled_accuracy": float(correct.mean()), "pooled_by": clips.unit, "pooled_verdicts": len(correct)}


def _fold_result(training: FoldTraining, systems: dict[str, SystemScores]) -> FoldResult:
    return FoldResult(
        **training,
        accuracy=systems[training.reported].accuracy,
        macro_accuracy=systems[training.reported].macro_accuracy,
        baseline_accuracy=systems[BASELINE].accuracy,
    )


def _mean(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None


def _system_name(plan: "Plan") -> str:
    recipe = plan.recipe
    embedders = [] if plan.corpus.vectors else recipe.extractor.embedders.values()
    parts: list[Component] = [*embedders]
    if not isinstance(recipe.schemes[0], SingleView):
        parts.append(recipe.schemes[0])
    if recipe.models[0].projects:
        parts.append(recipe.models[0])
    return " + ".join(type(part).__name__ for part in [*parts, recipe.classifiers[0]])


def _notes(plan: "Plan", records: list[FoldResult]) -> list[str]:
    notes = [*plan.corpus.notes, *plan.recipe.notes()]
    for record in records:
        notes += [*record.views.get("notes", []), *record.notes]
    own = _mean([record.validation_accuracy for record in records])
    plain = _mean([record.baseline_validation_accuracy for record in records])
    if own is not None and plain is not None and plain > own and not plan.recipe.fall_back:
        notes.append(
            f"Validation prefers the baseline, at {plain:.1%} against {own:.1%}. The system that you named is saved; "
            "name no views and no model to let the run choose."
        )
    if plan.unconverged:
        notes.append(
            f"The separation of {plan.unconverged:,} clips stopped before it converged, so their stems are approximate."
        )
    if plan.skipped:
        notes.append(f"{len(plan.skipped):,} clips were skipped; metrics.json names them.")
    return list(dict.fromkeys(notes))


def _scored_clips(plan: "Plan", data: EmbeddingSet, folds: "list[Fold]") -> ScoredClips:
    rows = np.concatenate([fold.split.test for fold in folds])
    clips = [plan.corpus.clips[row] for row in rows]
    named = ("city", "device", plan.recipe.schemes[0].group_name, plan.recipe.splits.leave_out, LOCATION)
    groups = {name: data.groups[name] for name in named if name in data.groups}
    seen: dict[str, list[bool]] = {name: [] for name in groups if name != LOCATION}
    for name, flags in seen.items():
        for fold in folds:
            trained = set(groups[name][fold.split.train])
            flags += [value in trained for value in groups[name][fold.split.test]]
    return ScoredClips(
        id=[clip.id for clip in clips],
        fold=[fold.split.name for fold in folds for _ in fold.split.test],
        label=data.labels[rows].tolist(),
        predicted=[label for fold in folds for label in fold.probabilities.argmax(1).tolist()],
        probability=[chance for fold in folds for chance in fold.probabilities.max(1).round(6).tolist()],
        baseline=[label for fold in folds for label in fold.predicted[BASELINE].tolist()],
        groups={name: values[rows].tolist() for name, values in groups.items()},
        seen=seen,
        audio=None if plan.corpus.vectors else [sound_key(plan.corpus.clips[row], plan.keys[row]) for row in rows],
        **places(clips),
    )
