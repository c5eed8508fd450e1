"""`sceneviews compare`: finished runs side by side."""

from itertools import combinations
from pathlib import Path

import numpy as np

from sceneviews.evaluation.metrics import interval
from sceneviews.experiments.pairing import PairedDifference, paired_difference
from sceneviews.experiments.results import Results, read_results
from sceneviews.reporting.markup import Block
from sceneviews.reporting.page import Table, percent, table_of
from sceneviews.reporting.run_page import resampled_units, title, verdict

_MOST_RUNS_IN_ALL_PAIRS = 6


def compare(folders: list[Path]) -> list[Block]:
    """A table of the runs, one of their paired differences, and the sentences that explain them."""
    names, runs = [str(folder) for folder in folders], [read_results(folder) for folder in folders]
    blocks: list[Block] = [_runs_table(names, runs)]
    if any(run.metrics.pooled_accuracy is not None for run in runs):
        blocks.append("Pooled is not clip accuracy: it scores one verdict for each location or recording.")

    pairs = _pairs(runs)
    if pairs:
        blocks += [_pairs_table(names, pairs), *_explanations(names, pairs)]
    paired = {number for pair in pairs for number in pair}
    for number, name in enumerate(names):
        if number not in paired:
            blocks.append(f"The run {name} shares no test clips with the others, so its score does not compare.")
    return blocks


def _runs_table(names: list[str], runs: list[Results]) -> Table:
    def accuracy_interval(run: Results) -> str:
        low, high = interval(run.clips.correct(), run.clips.units(), np.array(run.clips.fold))
        return f"{100 * low:.1f} to {100 * high:.1f}"

    columns: dict[str, list[object]] = {
        "Run": list(names),
        "Data and system": [title(run.metrics) for run in runs],
        "Test clips": [len(run.clips.id) for run in runs],
        "Accuracy (%)": [percent(run.metrics.accuracy) for run in runs],
        "95% interval": [accuracy_interval(run) for run in runs],
        "Macro (%)": [percent(run.metrics.macro_accuracy) for run in runs],
    }
    optional = {
        "Baseline (%)": [run.metrics.baseline_accuracy if run.metrics.has_baseline else None for run in runs],
        "Pooled (%)": [run.metrics.pooled_accuracy for run in runs],
    }
    for heading, scores in optional.items():
        if any(score is not None for score in scores):
            columns[heading] = [percent(score) for score in scores]
    return table_of(columns)


def _pairs(runs: list[Results]) -> dict[tuple[int, int], PairedDifference]:
    """Every two runs that share test clips. Among many runs, each is only paired with the first that it can be."""
    pairs, paired = {}, set()
    for first, second in combinations(range(len(runs)), 2):
        if len(runs) > _MOST_RUNS_IN_ALL_PAIRS and second in paired:
            continue
        if difference := paired_difference(runs[first], runs[second]):
            pairs[first, second] = difference
            paired.add(second)
    return pairs


def _pairs_table(names: list[str], pairs: dict[tuple[int, int], PairedDifference]) -> Table:
    header = ["Run", "Is", "Run", "Shared clips", "Difference (points)", "95% interval", "Resampling"]
    rows = [
        [
            names[second],
            verdict(pair.low, pair.high, pair.units),
            names[first],
            len(pair.units),
            f"{100 * pair.difference:+.2f}",
            f"{100 * pair.low:+.1f} to {100 * pair.high:+.1f}",
            resampled_units(pair.unit, pair.units),
        ]
        for (first, second), pair in pairs.items()
    ]
    return [header, *rows]


def _explanations(names: list[str], pairs: dict[tuple[int, int], PairedDifference]) -> list[str]:
    sentences = ["Each difference is paired: both runs are scored on the test clips that they share."]
    if any(pair.by_name for pair in pairs.values()):
        sentences.append("Clips were matched by name and class where a run holds no hashes of their sound.")
    for (first, second), pair in pairs.items():
        if pair.relabelled:
            sentences.append(
                f"The runs {names[first]} and {names[second]} disagree on the true class of {pair.relabelled} clips, "
                "which were left out."
            )
    return sentences
