"""The accuracies in docs/results.md that no single command gives: with few labels, and after adapting to odd sites."""

import csv
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import sceneviews
from benchmarks.measure import call, reference

_FEWEST_OF_A_SCENE = 20


def suite() -> Iterator[str]:
    for count in (1, 2, 5):
        yield call("accuracy.few_labels", count).row(f"esc20 with {count} labelled clips a class")
    yield call("accuracy.adapting").row("DCASE 2018, adapting to each test city")


def few_labels(count: int) -> dict[str, Any]:
    """Each fold is tested once, with training clips that are drawn at random from the others."""
    manifest = reference("data/esc20/manifest.csv")
    with manifest.open(newline="") as file:
        clips = list(csv.DictReader(file))
    random, scores = np.random.default_rng(0), defaultdict(list)
    for fold in "12345":
        rows = [[clip["filename"], clip["label"], "test"] for clip in clips if clip["fold"] == fold]
        for label in sorted({clip["label"] for clip in clips}):
            names = [clip["filename"] for clip in clips if clip["label"] == label and clip["fold"] != fold]
            rows += [[name, label, "train"] for name in random.choice(names, count, replace=False)]
        with Path("few.csv").open("w", newline="") as file:
            csv.writer(file).writerows([["filename", "label", "split"], *rows])
        data = "dataset=manifest", "dataset.path=few.csv", f"dataset.root={manifest.parent}"
        metrics = sceneviews.train(*data, output_dir="few", overwrite=True).metrics
        scores["default"].append(metrics.accuracy)
        scores["baseline"].append(metrics.baseline_accuracy)
    return {name: round(100 * float(np.mean(values)), 1) for name, values in scores.items()}


def adapting() -> dict[str, Any]:
    """For each kind of site: the mean accuracy without and with adapting, and the worst change at any one site."""
    root = reference("data/dcase2018_soundnet")
    model = sceneviews.train("dataset=dcase2018_soundnet", f"dataset.root={root}").model
    corpus = sceneviews.Published(year=2018, network="Soundnet", root=root).read()
    rows, labels = corpus.vectors["mixture"].numpy(), np.array([clip.label for clip in corpus.clips])
    cities = np.array([clip.groups["city"] if clip.split == "test" else "" for clip in corpus.clips])
    scores = defaultdict(list)
    for city in sorted(set(cities) - {""}):
        for kind, site in _sites(np.flatnonzero(cities == city), labels):
            found = [one.predict(rows[site]) for one in (model, model.adapt(rows[site]))]
            scores[kind].append([100 * np.mean([one.label for one in each] == labels[site]) for each in found])
    return {
        kind: f"{np.mean(pairs, 0).round(1).tolist()} at worst {np.diff(pairs).min():.1f} of {len(pairs)}"
        for kind, pairs in scores.items()
    }


def _sites(rows: np.ndarray, labels: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    yield "all_scenes", rows
    by_scene = [rows[labels[rows] == scene] for scene in sorted(set(labels[rows]))]
    random = np.random.default_rng(0)
    for main in by_scene:
        if len(main) >= _FEWEST_OF_A_SCENE:
            others = [random.permutation(other)[: len(main) // 10] for other in by_scene if other is not main]
            yield "one_scene", main
            yield "ten_to_one", np.concatenate([main, *others])
