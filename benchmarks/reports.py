"""The commands that look at runs and data sets, and how many swapped labels `review` finds."""

import csv
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.measure import command, reference

PLAIN = ("views=none", "model=none", "overwrite=true")
_SWAPPED_SHARE, _READ_SHARE = 0.05, 0.07
_SEEDS = 10


def write_swapped(manifest: Path, seed: int) -> set[str]:
    """Copy a manifest to swapped.csv, with 5% of its labels changed to a random other class. Returns those clips."""
    with manifest.open(encoding="utf-8", newline="") as file:
        rows = [row | {"filename": str(manifest.parent / row["filename"])} for row in csv.DictReader(file)]
    random, classes = np.random.default_rng(seed), {row["label"] for row in rows}
    swapped = [rows[number] for number in random.permutation(len(rows))[: round(_SWAPPED_SHARE * len(rows))]]
    for row in swapped:
        row["label"] = random.choice(sorted(classes - {row["label"]}))
    with Path("swapped.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([rows[0].keys(), *(row.values() for row in rows)])
    return {row["filename"] for row in swapped}


def swapped_labels(name: str, *settings: str) -> Iterator[str]:
    """Review esc20 under the default recipe, with `settings` added. The first draw's run serves for all."""
    shares = []
    for seed in range(_SEEDS):
        swapped = write_swapped(reference("data/esc20/manifest.csv"), seed)
        if seed == 0:
            command(
                "train",
                "dataset=manifest",
                "dataset.path=swapped.csv",
                *settings,
                "output_dir=swapped",
                "overwrite=true",
            )
        result = command("review", "swapped", "--overwrite")
        with Path("swapped/review.csv").open(encoding="utf-8-sig", newline="") as file:
            ranking = [row["filename"] for row in csv.DictReader(file)]
        found = swapped & set(ranking[: round(_READ_SHARE * len(ranking))])
        shares.append(len(found) / len(swapped))
    found_share = f"{np.mean(shares):.1%} over {_SEEDS} draws, and at least {min(shares):.1%}"
    yield result.row(f"review esc20 with {name}", swapped_labels_in_the_top_7_percent=found_share)


def _write_vectors(path: str, rows: int, classes: int, seed: int) -> None:
    labels, random = np.arange(rows) % classes, np.random.default_rng(seed)
    vectors = np.random.default_rng(0).normal(size=(classes, 256))[labels] + 3 * random.normal(size=(rows, 256))
    np.savez(path, embeddings=vectors.astype(np.float32), label=np.char.add("class ", labels.astype(str)))


def many_rows(rows: int, classes: int) -> Iterator[str]:
    size = f"{rows:,} rows in {classes:,} classes"
    _write_vectors("known.npz", rows, classes, 1)
    _write_vectors("new.npz", rows, classes, 2)
    command("train", "dataset=embeddings", "dataset.path=known.npz", *PLAIN, "classifier=knn", "output_dir=vectors")
    shutil.rmtree("scores", ignore_errors=True)
    yield command("evaluate", "vectors", "new.npz", "--out", "scores").row(f"evaluate, {size}")
    yield command("compare", "scores", "scores").row(f"compare, {size}")
    yield command("review", "vectors", "--overwrite").row(f"review, {size}")


def suite() -> Iterator[str]:
    yield from many_rows(1_000, 100)
    yield from many_rows(10_000, 1_000)
    manifest = reference("data/esc20/manifest.csv")
    yield command("embed", manifest, "--out", "esc20.npz", "--overwrite").row("embed esc20's 800 clips with CLAP")
    yield from swapped_labels("CLAP")
    weights = reference("reference/soundnet/sound8_conv1-5.npz")
    yield from swapped_labels("SoundNet", "features=soundnet", f"features.weights={weights}")
