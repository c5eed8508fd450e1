"""Write small examples of every stored format, as the installed release writes them.

    python tests/stored/make_examples.py tests/stored/0.1.0.zip

The audio and vectors are synthetic. In text files, the folder that they were made in is replaced by ROOT.
"""

import csv
import os
import subprocess
import sys
import tempfile
import zipfile
from itertools import product
from pathlib import Path

import numpy as np
import soundfile

ROOT = "/STORED-EXAMPLES"
AUDIO = ["dataset=manifest", "dataset.path=clips.csv", "features=logmel", "features.bands=2"]
VECTORS = ["dataset=embeddings", "dataset.path=vectors.npz"]
SMALL = ["model.hidden=[6,6]", "model.epochs=2", "model.min_steps=20"]
RUNS = {
    "nap": [*AUDIO, *SMALL],
    "city": [*AUDIO, *SMALL, "views=city", "model=dmcca", "classifier=knn", "fusion=late"],
    "crossed": [*AUDIO, *SMALL, "views=fgbg_city", "model=multi_input", "classifier=naive_bayes", "scaling=none"],
    "best": [*AUDIO, *SMALL, "experiment=best", "classifier.hidden=6", "classifier.steps=20"],
    "stems": [*AUDIO, "views=stems", "model=none", "classifier=logistic"],
    "kernel": [*VECTORS, "views=city", "model=kmcca", "model.rank=8", "classifier.kernel=rbf", "adapt=city"],
    "folds": [*VECTORS, "views=city", "model=mcca", "splits.leave_out=city"],
}


def write_inputs():
    random, time = np.random.default_rng(0), np.arange(1_600) / 8_000
    pitches = {"bus": 300, "cafe": 900, "park": 2100}
    rows = [["filename", "label", "split", "city", "location"]]
    Path("audio").mkdir()
    for label, city, place in product(pitches, ("lyon", "oslo", "rome"), range(4)):
        name = f"audio/{label}-{city}-{place}.wav"
        hum = 0.1 * np.sin(2 * np.pi * pitches[label] * random.uniform(0.9, 1.1) * time)
        soundfile.write(name, hum + random.normal(0, 0.03, len(time)), 8_000, "PCM_U8")
        rows.append([name, label, "test" if place == 3 else "train", city, f"{city}-{label}-{place}"])
    with Path("clips.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    columns = dict(zip(rows[0], map(np.array, zip(*rows[1:], strict=True)), strict=True))
    vectors = random.normal(size=(3, 6)).repeat(12, 0) + random.normal(0, 0.7, (36, 6))
    np.savez("vectors.npz", embeddings=vectors, **columns)
    np.save("vectors.npy", vectors)


def sceneviews(*arguments):
    subprocess.run([sys.executable, "-m", "sceneviews", *arguments], check=True, stdout=subprocess.DEVNULL)


def write_outputs():
    for name, settings in RUNS.items():
        sceneviews("train", *settings, "cache_dir=cache", f"output_dir=runs/{name}")
    sceneviews("adapt", "runs/nap", "audio", "--out", "runs/adapted")
    for name in [*RUNS, "adapted"]:
        inputs = "vectors.npy" if VECTORS[0] in RUNS.get(name, []) else "audio"
        sceneviews("predict", f"runs/{name}", inputs, "--probabilities", "--out", f"expected/{name}.csv")
        sceneviews("predict", f"runs/{name}", inputs, "--unknown", "--out", f"expected/{name}-unknown.csv")
    sweep = ["views=city", "model=mcca", "model.shrinkage=0.1,0.5"]
    sceneviews("train", "-m", *VECTORS, *sweep, "cache_dir=cache", "output_dir=sweep")


def pack(folder, target):
    """Pages and plots are left out, since they are large and nothing reads them."""
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted(path for path in Path().rglob("*") if path.is_file()):
            if path.suffix in (".html", ".png") or {"locks", "files", ".hydra"} & set(path.parts):
                continue
            content = path.read_bytes()
            if path.suffix in (".json", ".yaml", ".csv"):
                content = content.replace(folder.encode(), ROOT.encode())
            archive.writestr(zipfile.ZipInfo(path.as_posix()), content, zipfile.ZIP_DEFLATED)


if __name__ == "__main__":
    target = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_inputs()
        write_outputs()
        pack(folder, target)
