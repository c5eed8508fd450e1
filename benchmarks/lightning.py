"""Deep fits: their time against another release, and how it grows with classes, groups and width.

To compare, set SCENEVIEWS_OTHER_RELEASE to the `src` folder of another checkout.
"""

import os
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.inputs import published
from benchmarks.measure import Result, call, command, peak_megabytes, timed

Facts = dict[str, Any]
_KINDS = ("MvLDAN", "DeepMCCA")
_ROWS, _WIDTH = 3_000, 256
_USUAL_CLASSES, _USUAL_GROUPS = 15, 4
_WIDE_ROWS, _WIDE_WIDTH = 13_370, 6_144


def _planted(rows: int, width: int, labels: np.ndarray, seed: int) -> np.ndarray:
    """Noise around a centre for each class, made without a second array of that size."""
    random = np.random.default_rng(seed)
    vectors = random.standard_normal((rows, width), np.float32)
    for label in np.unique(labels):
        vectors[labels == label] += random.standard_normal(width, np.float32) * 4 / width**0.5
    return vectors


def fit(kind: str, data: str, source: str | None) -> Facts:
    """One fit with default settings, after a small one that pays for the imports."""
    if source:
        sys.path.insert(0, source)
    import sceneviews

    if data == "wide":
        labels = np.arange(_WIDE_ROWS) % 10
        views = [_planted(_WIDE_ROWS, _WIDE_WIDTH, labels, seed) for seed in range(2)]
    else:
        views, labels = published()[:2]
    model = getattr(sceneviews, kind)
    model(epochs=1, min_steps=0, device="cpu").fit([view[::20, :8] for view in views], np.arange(len(labels[::20])) % 2)
    before = peak_megabytes()
    facts = timed(lambda: model(device="cpu").fit(views, labels), 3)[0]
    return facts | {"added_MB": round(peak_megabytes() - before)}


def against_another_release() -> Iterator[str]:
    other = os.environ.get("SCENEVIEWS_OTHER_RELEASE")
    for data, size in (("published", "6 views of 1,320 x 256"), ("wide", "2 views of 13,370 x 6,144")):
        for kind in _KINDS:
            peers = [call("lightning.fit", kind, data, other)] if other else []
            yield from (peer.row(f"{kind}, {size}, the other release") for peer in peers)
            yield call("lightning.fit", kind, data, None).row(f"{kind}, {size}", *peers)


def _run(model: str, classes: int, groups: int) -> Result:
    labels = np.arange(_ROWS) % classes
    cities = np.random.default_rng(0).integers(groups, size=_ROWS)
    np.savez(
        "vectors.npz",
        embeddings=_planted(_ROWS, _WIDTH, labels, 0),
        label=np.char.add("class ", labels.astype(str)),
        city=np.char.add("city ", cities.astype(str)),
        split=np.where(np.arange(_ROWS) < 0.8 * _ROWS, "train", "test"),
    )
    data = "dataset=embeddings", "dataset.path=vectors.npz"
    return command("train", *data, "views=city", f"model={model}", "output_dir=run", "overwrite=true")


def growth() -> Iterator[str]:
    """Whole runs on 3,000 rows, with ten times the classes and with ten times the groups."""
    for model in ("mvldan", "dmcca"):
        usual = _run(model, _USUAL_CLASSES, _USUAL_GROUPS)
        yield usual.row(f"train model={model}, {_USUAL_CLASSES} classes in {_USUAL_GROUPS} groups")
        for classes, groups in ((10 * _USUAL_CLASSES, _USUAL_GROUPS), (_USUAL_CLASSES, 10 * _USUAL_GROUPS)):
            larger = _run(model, classes, groups)
            ratio = f"{larger.seconds / usual.seconds:.1f}x"
            yield larger.row(f"train model={model}, {classes} classes in {groups} groups", time_against_the_first=ratio)


def suite() -> Iterator[str]:
    yield from against_another_release()
    yield from growth()
