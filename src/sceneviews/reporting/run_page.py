"""A run's results as its page and as a table for the terminal."""

from typing import Any

import numpy as np
import yaml

from sceneviews.core.records import LOCATION
from sceneviews.evaluation.metrics import accuracy_by, confusion, interval
from sceneviews.evaluation.records import RunMetrics
from sceneviews.reporting import figures
from sceneviews.reporting.page import Page, Section, Table, percent, plain_table

Record = dict[str, Any]


def title(metrics: RunMetrics) -> str:
    metrics = _typed(metrics)
    tags = [name for name in ("synthetic", "adapted") if metrics[name] and name not in metrics.dataset]
    return f"{metrics.dataset}: {metrics.system}" + "".join(f" ({tag})" for tag in tags)


def _typed(metrics: Any) -> RunMetrics:
    return metrics if isinstance(metrics, RunMetrics) else RunMetrics.from_json(metrics)


def systems_table(metrics: RunMetrics) -> Table:
    metrics = _typed(metrics)
    folds = len(metrics.folds)
    accuracy = f"Accuracy (%), mean ± SD of {folds} folds" if folds > 1 else "Accuracy (%)"
    rows = [
        [name, percent(row.accuracy, row.accuracy_std), percent(row.macro_accuracy), _role(name, metrics)]
        for name, row in metrics.systems.items()
    ]
    return [["System", accuracy, "Macro (%)", ""], *rows]


def _role(system: str, metrics: RunMetrics) -> str:
    if system == metrics.saved_system and len(metrics.folds) > 1:
        return "method of the saved model, which was then trained on all clips"
    if system == metrics.saved_system:
        return "saved model"
    if system == metrics.reported:
        return "headline score, adapted to the test clips"
    return ""


def pooled_sentence(metrics: RunMetrics) -> str:
    return (
        f"One verdict for each {metrics.pooled_by} and true class, from its clips' pooled probabilities: "
        f"{percent(metrics.pooled_accuracy)}% of {metrics.pooled_verdicts:,} verdicts are right. "
        "This is not clip accuracy."
    )


def terminal_summary(metrics: RunMetrics) -> str:
    """The title, the table of systems, the pooled score and the notes."""
    paragraphs = [title(metrics), plain_table(systems_table(metrics))]
    if metrics.pooled_accuracy is not None:
        paragraphs.append(pooled_sentence(metrics))
    if metrics.notes:
        paragraphs.append("\n".join(f"Note: {note}" for note in metrics.notes))
    return "\n\n".join(paragraphs)


def run_page(metrics: Any, clips: Any, config: Record) -> Page:
    """`clips` holds one list for each field of the test clips."""
    classes, labels, folds = metrics["classes"], np.array(clips["label"]), np.array(clips["fold"])
    right = {"This system": np.array(clips["predicted"]) == labels, "Baseline": np.array(clips["baseline"]) == labels}
    locations = clips["groups"].get(LOCATION) or [""] * len(labels)
    units = np.array([location or name for location, name in zip(locations, clips["id"], strict=True)])
    ours, theirs = (correct.astype(float) for correct in right.values())
    ranges = [100 * np.array(interval(values, units, folds)) for values in (ours, theirs, ours - theirs)]
    low, high = ranges[2]
    verdict = "better than" if low > 0 else "worse than" if high < 0 else "not distinguishable from"
    resampled = f"{len(set(units)):,} locations" if any(locations) else "clips, as no locations are known"

    def breakdown(name: str, keys: np.ndarray, guide: str) -> Section:
        series = {system: accuracy_by(correct, keys) for system, correct in right.items()}
        values = {system: list(found.values()) for system, found in series.items()}
        figure = figures.bars(list(series["Baseline"]), values, "Accuracy (%)", name.capitalize())
        return Section(f"Accuracy by {name}", guide, figure)

    matrix = confusion(labels, np.array(clips["predicted"]), len(classes))
    shares = 100 * matrix / matrix.sum(1, keepdims=True).clip(1)
    sections = [
        Section(
            "Systems",
            "Each view alone, each fusion, and the same classifier on the original features.",
            table=systems_table(metrics),
        ),
        Section(
            "Confusion matrix",
            "Each row shows where one class's test clips went. Colour off the diagonal is a mistake.",
            figures.heat_map(
                shares, classes, classes, ("True class", "Predicted class", "Share of the row (%)"), limits=(0, 100)
            ),
        ),
        breakdown("class", np.array(classes)[labels], "Where the upper bar is longer, this system beats the baseline."),
    ]
    for group, seen in clips["seen"].items():
        kinds = np.where(seen, "seen", "unseen")
        keys = np.array(
            [f"{name or 'not given'} ({kind})" for name, kind in zip(clips["groups"][group], kinds, strict=True)]
        )
        if 1 < len(set(keys)) <= 100:
            apart = ", ".join(f"{kind} {100 * value:.1f}%" for kind, value in accuracy_by(ours, kinds).items())
            sections.append(breakdown(group, keys, f"An unseen {group} had no training clips. This system: {apart}."))
    sections += _training_sections(metrics["folds"])

    return Page(
        title(metrics),
        f"On {len(labels):,} test clips this system is {verdict} its baseline. The 95% intervals resample {resampled}.",
        sections,
        metrics["notes"],
        [
            ("Accuracy", f"{100 * metrics['accuracy']:.1f}%", "{:.1f} to {:.1f}".format(*ranges[0])),
            ("Baseline", f"{100 * metrics['baseline_accuracy']:.1f}%", "{:.1f} to {:.1f}".format(*ranges[1])),
            (
                "Difference",
                f"{100 * (metrics['accuracy'] - metrics['baseline_accuracy']):+.1f}",
                f"{low:+.1f} to {high:+.1f} points",
            ),
        ],
        yaml.safe_dump(config, sort_keys=False, allow_unicode=True),
    )


def _training_sections(folds: list[Record]) -> list[Section]:
    first, sections = folds[0], []
    which = f" This is fold {first['name']}." if len(folds) > 1 else ""
    if history := first["history"]:
        labels = {"loss": ("Training loss", 1), "validation_accuracy": ("Validation accuracy, nearest mean (%)", 100)}
        panels = {
            label: {"": [scale * row[key] for row in history]}
            for key, (label, scale) in labels.items()
            if key in history[0]
        }
        guide = f"The loss should fall and level off. Validation accuracy that falls again means overfitting.{which}"
        sections.append(
            Section("Training curves", guide, figures.curves([row["epoch"] for row in history], panels, "Epoch"))
        )
    if values := first["eigenvalues"]:
        guide = (
            "A larger eigenvalue is a direction in which the views agree more, "
            f"or the classes lie further apart.{which}"
        )
        sections.append(
            Section(
                "Eigenvalues",
                guide,
                figures.curves(range(1, len(values) + 1), {"Eigenvalue": {"": values}}, "Component"),
            )
        )
    header = ["Fold", "Validation (%)", "Test (%)", "Baseline (%)", "Chosen", "Chosen for the baseline"]
    rows = [
        [
            fold["name"],
            *(percent(fold[key]) for key in ("validation_accuracy", "accuracy", "baseline_accuracy")),
            *(
                " ".join(f"{key}={value}" for key, value in fold[side].items()) or "nothing"
                for side in ("chosen", "baseline_chosen")
            ),
        ]
        for fold in folds
    ]
    guide = "Settings were chosen on validation clips from the training split, and then fitted on all of it."
    return [*sections, Section("Validation", guide, table=[header, *rows])]
