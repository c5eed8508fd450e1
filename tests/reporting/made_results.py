"""Results with planted answers, written without any training."""

from pathlib import Path

import numpy as np

from sceneviews.core.files import write_json
from sceneviews.evaluation.metrics import scores
from sceneviews.evaluation.records import RunMetrics, ScoredClips
from sceneviews.experiments.results import Results


def made_results(labels, predicted, classes, dataset="clips.csv", **columns):
    labels, predicted = np.asarray(labels, int), np.asarray(predicted, int)
    found = scores(labels, predicted)
    defaults = {
        "id": [f"{number}.wav" for number in range(len(labels))],
        "fold": ["test"] * len(labels),
        "probability": [0.75] * len(labels),
        "baseline": None,
        "groups": {},
        "seen": {},
    }
    clips = ScoredClips(label=labels.tolist(), predicted=predicted.tolist(), **defaults | columns)
    metrics = RunMetrics(
        **found,
        **dict.fromkeys(["baseline_accuracy", "validation_accuracy", "baseline_validation_accuracy"]),
        dataset=dataset,
        system="SVM",
        synthetic=False,
        adapted=False,
        reported="early fusion",
        systems={"early fusion": found},
        classes=list(classes),
        extracted=0,
        skipped={},
        notes=[],
        data_fingerprint="",
        folds=[],
    )
    return Results(metrics, clips)


def made_run(folder, *arguments, **columns):
    results = made_results(*arguments, **columns)
    write_json(Path(folder, "metrics.json"), results.metrics.to_json())
    write_json(Path(folder, "clips.json"), results.clips.to_json())
    return folder
