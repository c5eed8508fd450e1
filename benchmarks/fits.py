"""Cases that start from features, and their peers. mvlearn's run on old libraries, so imports are made as needed."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.inputs import published, wide
from benchmarks.measure import call, command, peak_megabytes, timed

Facts = dict[str, Any]
EPOCHS = 30
_CLOSED_FORM = ("MCCA", "KMCCA")
_WIDTHS = (256, 256, 128, 9)


class _ZooDeep:
    def fit(self, views: list[np.ndarray]) -> "_ZooDeep":
        import lightning
        import torch
        from cca_zoo.deep import DMCCA, MultiviewDataset
        from torch import nn

        def encoder() -> nn.Module:
            return nn.Sequential(*[part for sizes in pairwise(_WIDTHS) for part in (nn.Linear(*sizes), nn.ReLU())][:-1])

        torch.manual_seed(0)
        self.model = DMCCA(9, [encoder() for _ in views])
        batches = torch.utils.data.DataLoader(MultiviewDataset(views), 132, shuffle=True)
        lightning.Trainer(max_epochs=EPOCHS, barebones=True, accelerator="cpu").fit(self.model, batches)
        return self

    def transform(self, views: list[np.ndarray]) -> list[np.ndarray]:
        import torch

        return [view.detach().numpy() for view in self.model([torch.from_numpy(view).float() for view in views])]


def _model(library: str, kind: str, gamma: float) -> Any:
    """Closed-form models get the same problem in every library: the paper's shrinkage, and one kernel width."""
    if library == "mvlearn":
        from mvlearn.embed import KMCCA, MCCA

        return MCCA(9, regs=0.5) if kind == "MCCA" else KMCCA(9, "rbf", {"gamma": gamma}, 0.5, pgso=True, tol=0.1)
    if library == "cca-zoo":
        from cca_zoo.linear import MCCA
        from cca_zoo.nonparametric import KCCA

        return {"MCCA": MCCA(9, shrinkage=0.5), "KMCCA": KCCA(9, shrinkage=0.5, kernel="rbf", gamma=gamma)}.get(
            kind, _ZooDeep()
        )
    import sceneviews

    deep = {"hidden": _WIDTHS[1:-1], "epochs": EPOCHS, "min_steps": 0, "batch_size": 132}
    return getattr(sceneviews, kind)(
        9, device="cpu", **{"shrinkage": 0.5, "scale_free": False} if kind in _CLOSED_FORM else deep
    )


def model(library: str, kind: str, count: int, times: int = 1) -> Facts:
    """Accuracy is that of 5-NN on the concatenated projections. The deep models here also get the labels."""
    views, labels, tests, truth = published(count, times)
    chosen = _model(library, kind, 0.5 / views[0].var(0).sum())
    extra = [labels] if library == "sceneviews" and kind not in _CLOSED_FORM else []
    chosen.fit([view[:: 9 * times] for view in views], *(values[:: 9 * times] for values in extra))
    before = peak_megabytes()
    facts = timed(lambda: chosen.fit(views, *extra), 1 if times > 1 or (library, kind) == ("cca-zoo", "KMCCA") else 3)[
        0
    ]
    facts["added_MB"] = round(peak_megabytes() - before)
    if times == 1:
        known, new = (np.hstack(chosen.transform([rows] * count)) for rows in (np.vstack(views[:6]), tests))
        facts["accuracy"] = round(100 * KNeighborsClassifier().fit(known, np.tile(labels, 6)).score(new, truth), 2)
    return facts


def classifier(library: str, kind: str, train: int, test: int) -> Facts:
    """Fitting and predicting."""
    from sklearn.naive_bayes import GaussianNB
    from sklearn.neural_network import MLPClassifier
    from sklearn.svm import SVC

    import sceneviews

    rows, labels = wide(train, test)
    rows = (rows - rows.mean(0)) / rows.std(0)
    peers: dict[str, Callable[[], Any]] = {
        "SVM": lambda: SVC(C=3 / 6144, kernel="linear"),
        "KNN": KNeighborsClassifier,
        "NaiveBayes": GaussianNB,
        "MLP": lambda: MLPClassifier(
            (256,), batch_size=256, max_iter=600 * 256 // train, n_iter_no_change=600, random_state=0
        ),
    }
    chosen = getattr(sceneviews, kind)() if library == "sceneviews" else peers[kind]()
    facts, accuracy = timed(lambda: chosen.fit(rows[:train], labels[:train]).score(rows[train:], labels[train:]))
    return facts | {"accuracy": round(100 * accuracy, 2)}


def write_classes(count: int, classes: int, width: int = 256) -> None:
    """vectors.npz: overlapping clusters, one a class, with a fifth of each class's rows for the test."""
    random, labels = np.random.default_rng(0), np.arange(count) % classes
    centres = 0.35 * random.standard_normal((classes, width), np.float32)
    rows = centres[labels] + random.standard_normal((count, width), np.float32)
    split = np.where(np.arange(count) // classes % 5 == 0, "test", "train")
    np.savez("vectors.npz", features=rows, label=labels, split=split)


def svm_on_classes() -> Facts:
    """Fitting and predicting vectors.npz."""
    from sceneviews import SVM

    with np.load("vectors.npz") as file:
        rows, labels, test = file["features"], file["label"], file["split"] == "test"
    SVM().fit(rows[:2], labels[:2])
    facts, accuracy = timed(lambda: SVM().fit(rows[~test], labels[~test]).score(rows[test], labels[test]))
    return facts | {"accuracy": round(100 * accuracy, 2)}


def classes() -> Iterator[str]:
    """The suite of many classes: the SVM alone, and a whole run with default settings."""
    for count, class_count in ((3_000, 15), (3_000, 150), (10_000, 1_000)):
        write_classes(count, class_count)
        size = f"{count:,} rows in {class_count:,} classes"
        yield call("fits.svm_on_classes").row(f"the SVM, {size}")
        yield command("train", "dataset=embeddings", "dataset.path=vectors.npz").row(f"a default run, {size}")


def read_manifest() -> Facts:
    from sceneviews import Manifest

    reader = Manifest("clips.csv")
    return timed(reader.read)[0]


def predict(folder: str) -> Facts:
    import sceneviews

    loaded = sceneviews.load("run")
    return timed(lambda: loaded.predict(folder))[0]


def default_report() -> Facts:
    from pathlib import Path

    from sceneviews.core.files import read_json

    def write() -> None:
        from sceneviews.reporting.run_page import run_page

        run_page(read_json(Path("run/metrics.json")), read_json(Path("run/clips.json")), {}).write(Path("page.html"))

    import torchmetrics  # noqa: F401  A run has imported it before its page.

    return timed(write)[0]
