"""A run's results as its page and as a table for the terminal."""

from typing import Any

import numpy as np
import yaml

from sceneviews.evaluation.metrics import confusion, interval
from sceneviews.evaluation.records import BASELINE, FoldResult, RunMetrics, ScoredClips
from sceneviews.reporting import figures, score_sections
from sceneviews.reporting.page import Page, Section, Table, Tile, one_line, percent, plain_table, table_of

_FEWEST_UNITS = 10
"""A bootstrap over fewer locations or recordings gives intervals that are much too narrow."""
_FEWEST_UNITS_FOR_A_VERDICT = 6
"""Of two equal systems, one wins at all of five locations more than 5% of the time."""
_CURVES = {"loss": ("Training loss", 1), "validation_accuracy": ("Validation accuracy, nearest mean (%)", 100)}
"""The label and the scale of each entry of a fit's history."""


def title(metrics: RunMetrics) -> str:
    tags = [name for name in ("synthetic", "adapted") if metrics[name] and name not in metrics.dataset]
    return f"{metrics.dataset}: {metrics.system}" + "".join(f" ({tag})" for tag in tags)


def systems_table(metrics: RunMetrics) -> Table:
    folds = len(metrics.folds)
    accuracy = f"Accuracy (%), mean ± SD of {folds} folds" if folds > 1 else "Accuracy (%)"
    rows = [
        [name, percent(row.accuracy, row.accuracy_std), percent(row.macro_accuracy), _role(name, metrics)]
        for name, row in metrics.systems.items()
    ]
    return [["System", accuracy, "Macro (%)", ""], *rows]


def _role(system: str, metrics: RunMetrics) -> str:
    if metrics.is_evaluation:
        return ""
    if system == metrics.saved_system and len(metrics.folds) > 1:
        return "method of the saved model, which was then trained on all clips"
    if system == metrics.saved_system:
        return "saved model"
    if system == metrics.reported:
        return "headline score, adapted to the test clips"
    return ""


def pooled_sentence(metrics: RunMetrics) -> str:
    return (
        f"One verdict for each {metrics.pooled_by} that holds one class, from its clips' pooled probabilities: "
        f"{percent(metrics.pooled_accuracy)}% of {metrics.pooled_verdicts:,} verdicts are right. "
        "This is not clip accuracy."
    )


def terminal_summary(metrics: RunMetrics) -> str:
    """The title, the table of systems, the pooled score and the notes."""
    paragraphs = [one_line(title(metrics)), plain_table(systems_table(metrics))]
    if metrics.pooled_accuracy is not None:
        paragraphs.append(pooled_sentence(metrics))
    if metrics.notes:
        paragraphs.append("\n".join(f"Note: {one_line(note)}" for note in metrics.notes))
    return "\n\n".join(paragraphs)


def run_page(metrics: RunMetrics, clips: ScoredClips, config: dict[str, Any]) -> Page:
    """The page of a run, or of a saved model's evaluation. It shows `config` under its last heading."""
    correct = {score_sections.SYSTEM: clips.correct()}
    if metrics.has_baseline:
        correct["Baseline"] = np.array(clips.baseline) == np.array(clips.label)
    matrix = confusion(np.array(clips.label), np.array(clips.predicted), len(metrics.classes))

    sections = []
    if len(metrics.systems) > 1:
        guide = "Each row is scored on the same test clips. The baseline is a classifier on the original features."
        sections.append(Section("Systems", guide, table=systems_table(metrics)))
    sections += score_sections.confusion_sections(matrix, metrics.classes)
    sections.append(score_sections.precision_section(matrix, metrics.classes))
    sections.append(score_sections.calibration_section(clips))
    sections += score_sections.breakdown_sections(clips, metrics.classes, correct)
    if not metrics.is_evaluation:
        sections += [*_model_sections(metrics.folds), _validation_section(metrics)]

    summary, tiles = _headline(metrics, clips, correct)
    notes = metrics.notes
    if metrics.pooled_accuracy is not None:
        below = f"of {metrics.pooled_verdicts:,} verdicts, not clips"
        tiles.append((f"One verdict a {metrics.pooled_by}", f"{100 * metrics.pooled_accuracy:.1f}%", below))
        notes = [pooled_sentence(metrics), *notes]
    settings = yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
    return Page(title(metrics), summary, sections, notes, tiles, settings)


def _headline(metrics: RunMetrics, clips: ScoredClips, correct: dict[str, np.ndarray]) -> tuple[str, list[Tile]]:
    """The page's first sentences, and its tiles of clip accuracy."""
    units, folds = clips.units(), np.array(clips.fold)

    def interval_in_points(values: np.ndarray) -> np.ndarray:
        return 100 * np.array(interval(values, units, folds))

    def tile(name: str, accuracy: float, right: np.ndarray) -> Tile:
        return name, f"{100 * accuracy:.1f}%", "{:.1f} to {:.1f}".format(*interval_in_points(right))

    ours, tested = correct[score_sections.SYSTEM], f"{len(clips.id):,} test clips"
    tiles = [tile("Clip accuracy", metrics.accuracy, ours)]
    resampled = resampled_units(clips.unit, units)
    if metrics.baseline_accuracy is None or not metrics.has_baseline:
        scored = "This system is the plain baseline," if metrics.reported == BASELINE else "The model was"
        tiles.append(("Macro accuracy", f"{100 * metrics.macro_accuracy:.1f}%", "the mean recall of the classes"))
        return f"{scored} scored on {tested}. The 95% interval resamples {resampled}.", tiles

    low, high = interval_in_points(ours.astype(float) - correct["Baseline"])
    difference = 100 * (metrics.accuracy - metrics.baseline_accuracy)
    tiles.append(tile("Baseline", metrics.baseline_accuracy, correct["Baseline"]))
    tiles.append(("Difference", f"{difference:+.1f}", f"{low:+.1f} to {high:+.1f} points"))
    comparison = f"On {tested} this system is {verdict(low, high, units)} its baseline."
    return f"{comparison} The 95% intervals resample {resampled}.", tiles


def resampled_units(unit: str, units: np.ndarray) -> str:
    """What an interval rests on, in words."""
    if unit == "clip":
        return "clips, as no locations are known"
    count = len(np.unique(units))
    if count < _FEWEST_UNITS:
        return f"only {count} {unit}{'' if count == 1 else 's'}, which is too few to rely on"
    return f"{count:,} {unit}s"


def verdict(low: float, high: float, units: np.ndarray) -> str:
    """What the interval of a difference shows, in words. `units` are those that it resampled."""
    if low <= 0 <= high or len(np.unique(units)) < _FEWEST_UNITS_FOR_A_VERDICT:
        return "not distinguishable from"
    return "better than" if low > 0 else "worse than"


def _model_sections(folds: list[FoldResult]) -> list[Section]:
    first, sections = folds[0], []
    which = f" This is fold {first.name}." if len(folds) > 1 else ""
    if first.history:
        panels = {
            label: {"": [scale * row[key] for row in first.history]}
            for key, (label, scale) in _CURVES.items()
            if all(key in row for row in first.history)
        }
        figure = figures.curves([row["epoch"] for row in first.history], panels, "Epoch")
        guide = "The loss should fall and level off. Validation accuracy that falls again means overfitting."
        sections.append(Section("Training curves", guide + which, figure))
    if first.eigenvalues:
        components = range(1, len(first.eigenvalues) + 1)
        figure = figures.curves(components, {"Eigenvalue": {"": first.eigenvalues}}, "Component")
        guide = "A larger eigenvalue is a direction in which the views agree more, or the classes lie further apart."
        sections.append(Section("Eigenvalues", guide + which, figure))
    return sections


def _validation_section(metrics: RunMetrics) -> Section:
    def settings(chosen: dict[str, Any]) -> str:
        return " ".join(f"{key}={value}" for key, value in chosen.items()) or "nothing"

    folds = metrics.folds
    columns = {
        "Fold": [fold.name for fold in folds],
        "Validation (%)": [percent(fold.validation_accuracy) for fold in folds],
        "Test (%)": [percent(fold.accuracy) for fold in folds],
        "Chosen": [settings(fold.chosen) for fold in folds],
    }
    if metrics.has_baseline:
        columns["Baseline, validation (%)"] = [percent(fold.baseline_validation_accuracy) for fold in folds]
        columns["Baseline, test (%)"] = [percent(fold.baseline_accuracy) for fold in folds]
        columns["Chosen for the baseline"] = [settings(fold.baseline_chosen) for fold in folds]
    guide = "Settings were chosen on validation clips from the training split, and then fitted on all of it."
    return Section("Validation", guide, table=table_of(columns))
