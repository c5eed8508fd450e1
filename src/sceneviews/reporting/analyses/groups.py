"""Paper 2's analyses of cities, or other groups, as views."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from sceneviews.classifiers.simple import KNN
from sceneviews.core.linalg import principal_directions, product
from sceneviews.core.records import MIXTURE, EmbeddingSet
from sceneviews.evaluation.similarity import correlation, cosine, cross_group_pairs
from sceneviews.models.base import MultiViewModel
from sceneviews.models.dmcca import DeepMCCA
from sceneviews.models.mcca import KMCCA, MCCA
from sceneviews.models.mvldan import MvLDAN
from sceneviews.pipeline.projection import fit_projection
from sceneviews.pipeline.scaling import Scaling
from sceneviews.reporting import figures
from sceneviews.reporting.analyses.fitted_split import ORIGINAL, FittedSplit, sample
from sceneviews.reporting.page import Section
from sceneviews.views.groups import GroupViews

_MAX_WIDTH = 512
_BASIS_CLIPS = 2_000


def rows(split: FittedSplit) -> Iterator[Section]:
    if split.group:
        counts = split.scheme.summary()["rows_before_and_after_mixup"]
        table = [
            [split.group.capitalize(), "Before mixup", "After mixup"],
            *([name, *pair] for name, pair in counts.items()),
        ]
        guide = "Mixup fills each class of each view to one size. A view with few rows before it rests on little data."
        yield Section(f"Training rows by {split.group}", guide, table=table)


def _pairs(split: FittedSplit, same_class: bool) -> np.ndarray:
    return cross_group_pairs(split.train.labels.numpy(), split.train.groups[split.group or ""], same_class)


def dependency(split: FittedSplit) -> Iterator[Section]:
    if split.group:
        features = split.known.original.numpy()
        series = {
            name: correlation(*features[_pairs(split, same)])
            for name, same in (("Same class", True), ("Different classes", False))
        }
        guide = (
            f"Pairs of training clips, each from another {split.group}. "
            "Views depend on each other if same-class pairs lie further right."
        )
        yield Section(
            "View dependency", guide, figures.histograms(series, "Correlation of the scaled original features")
        )


def distances(split: FittedSplit) -> Iterator[Section]:
    if split.group:
        pairs = _pairs(split, True)
        series = {name: 1 - cosine(*known.numpy()[pairs]) for name, (known, _) in split.spaces().items()}
        guide = (
            f"Pairs of training clips of one class, each from another {split.group}. "
            "The model should move them to the left."
        )
        yield Section(
            f"Distances from {split.group} to {split.group}", guide, figures.histograms(series, "Cosine distance")
        )


def transfer_scores(
    train: torch.Tensor,
    labels: torch.Tensor,
    groups: np.ndarray,
    test: torch.Tensor,
    test_labels: torch.Tensor,
    test_groups: np.ndarray,
) -> dict[str, tuple[float, float]]:
    """For 5-NN trained on each group alone, the accuracy on that group's test clips and on all the others'."""
    found = {}
    for name in np.unique(groups):
        own, known = test_groups == name, labels[groups == name]
        predicted = KNN().fit(train[groups == name], known).predict(test) if len(known.unique()) > 1 else int(known[0])
        right = np.equal(predicted, test_labels.numpy())
        home, away = (float(right[side].mean()) if side.any() else np.nan for side in (own, ~own))
        found[name] = home, away
    return found


def transfer(split: FittedSplit) -> Iterator[Section]:
    if not (group := split.group):
        return
    train, test = split.train, split.test
    found = {
        name: transfer_scores(known, train.labels, train.groups[group], new, test.labels, test.groups[group])
        for name, (known, new) in split.spaces().items()
    }
    original = found[ORIGINAL]
    if home := {name: pair[0] for name, pair in original.items() if not np.isnan(pair[0])}:
        figure = figures.bars(list(home), {"": list(home.values())}, "Accuracy (%)", group.capitalize())
        guide = (
            f"5-NN on the original features, trained and tested within one {group}. "
            f"Each should be far above chance, {100 / len(split.classes):.0f}%."
        )
        yield Section("View sufficiency", guide, figure)
    series = {space: [pair[1] for pair in scores.values()] for space, scores in found.items()}
    figure = figures.bars(list(original), series, "Accuracy on the others' test clips (%)", f"Training {group}")
    guide = (
        f"5-NN trained on one {group}. "
        "The projection itself was learnt from all of them, so this is not a test on unseen ones."
    )
    yield Section(f"Train on one {group}, test on the rest", guide, figure)


def systems(split: FittedSplit) -> Iterator[Section]:
    if not split.group:
        return
    known, new, reduced = split.known.original, split.new.original, ""
    if known.shape[1] > _MAX_WIDTH:
        basis = principal_directions(known[sample(len(known), _BASIS_CLIPS)], _MAX_WIDTH)[0]
        known, new, reduced = (
            product(known, basis),
            product(new, basis),
            f" The features were cut to {basis.shape[1]} principal components.",
        )
    train, test = replace(split.train, streams={MIXTURE: known}), EmbeddingSet({MIXTURE: new})
    accuracies = {ORIGINAL: KNN().fit(known, train.labels).score(new, split.test.labels)}
    models: dict[str, MultiViewModel] = {
        "MCCA": MCCA(),
        "Kernel MCCA": KMCCA(),
        "Deep MCCA": DeepMCCA(),
        "MvLDAN": MvLDAN(),
    }
    for name, model in models.items():
        projection, fitted = fit_projection(Scaling("none", False), GroupViews(split.group), model, train)
        accuracies[name] = (
            KNN().fit(fitted.embedding, fitted.labels).score(projection.project(test).embedding, split.test.labels)
        )
    figure = figures.bars(list(accuracies), {"": list(accuracies.values())}, "Test accuracy (%)", "System")
    yield Section(
        "The systems side by side", f"Each model with untuned settings and 5-NN. Longer is better.{reduced}", figure
    )
