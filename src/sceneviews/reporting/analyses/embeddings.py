"""Analyses of any run's embeddings, before and after its model."""

from collections.abc import Iterator

import numpy as np

from sceneviews.classifiers.base import Classifier
from sceneviews.classifiers.mlp import MLP
from sceneviews.classifiers.simple import KNN, NaiveBayes
from sceneviews.classifiers.svm import SVM
from sceneviews.core.linalg import as_tensor, principal_directions
from sceneviews.evaluation.metrics import confusion, mistakes
from sceneviews.evaluation.similarity import cosine
from sceneviews.pipeline.fusion import Fusion
from sceneviews.reporting import figures
from sceneviews.reporting.analyses.fitted_split import MULTI_VIEW, ORIGINAL, FittedSplit, sample
from sceneviews.reporting.page import Section, percent

_POINTS = 800
_MOST_CLASSES_MAPPED = 60
_MAX_VIEW_COLUMNS = 3


def _tsne(rows: np.ndarray) -> np.ndarray:
    from sklearn.manifold import TSNE

    basis = principal_directions(as_tensor(rows, "the embeddings"), 50)[0].numpy()
    if basis.shape[1] < 2 or len(rows) < 4:
        return np.pad(rows @ basis, ((0, 0), (0, 2)))[:, :2]
    points: np.ndarray = TSNE(perplexity=min(30, (len(rows) - 1) / 3), max_iter=500, random_state=0).fit_transform(
        rows @ basis
    )
    return points


def class_maps(split: FittedSplit) -> Iterator[Section]:
    shown = sample(len(split.classes), _MOST_CLASSES_MAPPED)
    panels = {}
    for side, (title, clips) in enumerate([("Training", split.train), ("Test", split.test)]):
        labels = clips.labels.numpy()
        candidates = np.flatnonzero(np.isin(labels, shown))
        rows = candidates[sample(len(candidates), _POINTS)]
        for space, sides in split.spaces().items():
            if len(rows):
                points = _tsne(sides[side][rows].numpy())
                panels[f"{title} clips, {space.lower()}"] = points, shown.searchsorted(labels[rows])
    guide = "Nearby points are similar clips. Trust the test clips, which the model never saw."
    if split.has_views:
        guide += " The classes should lie further apart on the right."
    if len(shown) < len(split.classes):
        guide += f" These are {len(shown)} of the {len(split.classes):,} classes, drawn at random."
    yield Section("t-SNE by class", guide, figures.scatters(panels, [split.classes[number] for number in shown]))


def view_maps(split: FittedSplit) -> Iterator[Section]:
    names = list(split.known.views)
    if split.group:
        rows = sample(len(split.train), _POINTS)
        groups, numbers = np.unique(split.train.groups[split.group][rows], return_inverse=True)
        panels = {space: (_tsne(known[rows].numpy()), numbers) for space, (known, _) in split.spaces().items()}
        guide = f"Training clips by {split.group}. Well-mixed colours mean that the features do not depend on it."
        yield Section("t-SNE by view", guide, figures.scatters(panels, groups.tolist()))
        return

    # Views can share a map only where their features mean the same.
    projects = split.pipeline.projection.model.projects
    if len(names) > 1 and (split.scheme.same_space or projects):
        rows = sample(len(split.train), _POINTS // len(names))
        before, after = split.paired_views(rows)
        stages = {}
        if split.scheme.same_space:
            stages["Views before the model" if projects else "The views"] = before
        if projects:
            stages["Views after the model"] = after
        numbers = np.arange(len(names)).repeat(len(rows))
        panels = {title: (_tsne(np.concatenate(views)), numbers) for title, views in stages.items()}
        guide = "Each training clip appears once for each view. Where the colours overlap, the views agree."
        yield Section("t-SNE by view", guide, figures.scatters(panels, names))


def confused_classes(split: FittedSplit) -> Iterator[Section]:
    labels = split.test.labels.numpy()
    matrix = confusion(labels, split.pipeline.score(split.test, split.adapt)[0].argmax(1), len(split.classes))
    if not (commonest := mistakes(matrix)):
        return
    true, wrong = commonest[0]
    series = {
        name: cosine(test[labels == true].numpy(), train[split.train.labels == wrong].mean(0).numpy())
        for name, (train, test) in split.spaces().items()
    }
    first, second = split.classes[true], split.classes[wrong]
    guide = (
        f"Test clips of {first} against the mean of {second}, for which they are most often taken. "
        "Further left is easier to tell apart."
    )
    yield Section("The most confused classes", guide, figures.histograms(series, "Cosine similarity"))


def classifiers(split: FittedSplit) -> Iterator[Section]:
    known, new, labels = split.known, split.new, split.test.labels.numpy()
    choices: dict[str, Classifier] = {"Linear SVM": SVM(), "5-NN": KNN(), "Naive Bayes": NaiveBayes(), "Network": MLP()}
    options = {
        title: fusion
        for title, fusion in split.pipeline.every_fusion().items()
        if fusion.method != "view" or len(known.views) <= _MAX_VIEW_COLUMNS
    }
    if split.has_views and not options:
        options = {MULTI_VIEW: Fusion()}
    table = []
    for name, classifier in choices.items():
        fitted: dict[tuple[str, ...], Classifier] = {}
        found = [classifier.clone().fit(known.original, known.labels).predict_proba(new.original)]
        for fusion in options.values():
            fused = fusion.clone().fit(classifier, known.views, known.original, known.labels, fitted)
            found.append(fused.probabilities(new.views, new.original).numpy())
        table.append([name, *(percent(float(np.mean(chances.argmax(1) == labels))) for chances in found)])
    header = ["Test accuracy (%)", ORIGINAL, *map(str.capitalize, options)]
    guide = "Untuned classifiers on this run's embeddings. To choose among them, sweep and read the validation scores."
    yield Section("Fusions and classifiers" if len(options) > 1 else "Classifiers", guide, table=[header, *table])
