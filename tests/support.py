"""Small inputs with planted answers, and the command line as a function."""

import contextlib
import csv
import gzip
import io
import json
import subprocess
import sys
from dataclasses import dataclass
from itertools import count, pairwise, product
from pathlib import Path

import h5py
import numpy as np
import soundfile

from sceneviews.cli import main

PROJECT = Path(__file__).parents[1]
RATE = 8_000
PITCHES = {"bus": 300, "cafe": 900, "park": 2100}
CITIES = ("lyon", "oslo", "rome")
QUICK = {"min_steps": 20, "epochs": 2}
_numbers = count()


def scene(pitch, seed, seconds=0.5, rate=RATE):
    """A hum at the pitch, noise, and one click."""
    random, time = np.random.default_rng(seed), np.arange(round(seconds * rate)) / rate
    samples = 0.1 * np.sin(2 * np.pi * pitch * random.uniform(0.95, 1.05) * time) + random.normal(0, 0.02, len(time))
    samples[random.integers(len(time))] += 0.5
    return samples.astype(np.float32)


def write_audio(path, samples, rate=RATE, **options):
    (path := Path(path)).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, **options)
    return path


def write_rows(path, rows, **options):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, **options).writerows(rows)
    return Path(path)


def write_dcase_lists(folder, lists):
    (folder / "evaluation_setup").mkdir()
    for side, rows in lists.items():
        write_rows(folder / f"evaluation_setup/fold1_{side}.txt", rows, delimiter="\t")


def read_rows(source):
    text = source if isinstance(source, str) else source.read_text("utf-8-sig")
    return list(csv.DictReader(io.StringIO(text)))


def make_recordings(folder):
    """Three classes in three cities, with four training locations and one test location each: 45 clips."""
    rows = [["filename", "label", "split", "city", "device", "location"]]
    for seed, (label, city, place) in enumerate(product(PITCHES, CITIES, range(5))):
        name = f"audio/{label}-{city}-{place}.wav"
        write_audio(folder / name, scene(PITCHES[label], seed))
        rows.append([name, label, "test" if place == 4 else "train", city, "ab"[place % 2], f"{city}-{label}-{place}"])
    return write_rows(folder / "clips.csv", rows)


def edited(manifest, change, path="clips.csv"):
    """A copy of a manifest with absolute file names, after `change` has had its list of rows."""
    rows = [row | {"filename": str(manifest.parent / row["filename"])} for row in read_rows(manifest)]
    rows = change(rows) or rows
    return write_rows(path, [list(rows[0]), *(row.values() for row in rows)]).absolute()


def planted_views(views=3, rows=240, width=12, classes=4, noise=1.0, seed=0):
    """Views that share nothing but the class."""
    random, labels = np.random.default_rng(seed), np.arange(rows) % classes
    centres = random.normal(size=(views, classes, width))
    return [centre[labels] + noise * random.normal(size=(rows, width)) for centre in centres], labels


def make_embeddings(path="vectors.npz", classes=4, shift=0.5, width=16, each=12, names=None, **changes):
    """Ready vectors in three cities, each with an offset of its own. The last third of every cell is for testing."""
    random = np.random.default_rng(0)
    labels, cities, takes = np.array(list(product(range(classes), range(3), range(each)))).T
    rows = random.normal(size=(classes, width))[labels] + shift * random.normal(size=(3, width))[cities]
    arrays = {
        "embeddings": rows + random.normal(size=rows.shape),
        "label": np.array(names or [f"class {number}" for number in range(classes)])[labels],
        "city": np.array(CITIES)[cities],
        "split": np.where(takes >= each * 2 // 3, "test", "train"),
        "location": np.array(
            [f"{label}-{city}-{take // 2}" for label, city, take in zip(labels, cities, takes, strict=True)]
        ),
    }
    np.savez(
        path,
        **{name: changes.get(name, lambda values, arrays: values)(values, arrays) for name, values in arrays.items()},
    )
    return Path(path).absolute()


@dataclass
class Outcome:
    status: int
    out: str
    err: str
    folder: Path | None = None

    @property
    def metrics(self):
        return json.loads((self.folder / "metrics.json").read_text())

    @property
    def predictions(self):
        return read_rows(self.folder / "predictions.csv")


def cli(*arguments):
    out, err, status = io.StringIO(), io.StringIO(), 0
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
    return Outcome(status, out.getvalue(), err.getvalue())


def command(*arguments):
    return [sys.executable, "-m", "sceneviews", *map(str, arguments)]


def new_process(*arguments, **options):
    done = subprocess.run(command(*arguments), capture_output=True, text=True, timeout=400, **options)
    return Outcome(done.returncode, done.stdout, done.stderr)


def quick_settings(source, *settings):
    """For a manifest or an .npz file, with short fits. Later settings replace earlier ones."""
    if Path(source).suffix == ".npz":
        found = ["dataset=embeddings", f"dataset.path={source}", "views=city"]
    else:
        found = ["dataset=manifest", f"dataset.path={source}", "features=logmel"]
    if not any(text.startswith(("model=", "experiment=")) and text[6:] not in ("mvldan", "dmcca") for text in settings):
        found += [f"model.{key}={value}" for key, value in QUICK.items()]
    return list({text.partition("=")[0]: text for text in [*found, *settings]}.values())


def train(source, *settings, folder=None, runner=cli):
    """A run that must succeed. Without a source, the settings are all there is."""
    folder = Path(folder or f"run{next(_numbers)}").absolute()
    outcome = runner("train", *(quick_settings(source, *settings) if source else settings), f"output_dir={folder}")
    assert outcome.status == 0, outcome.err
    outcome.folder = folder
    return outcome


def refusal(*arguments):
    """The message of a command that must fail plainly."""
    outcome = cli(*arguments)
    assert outcome.status == 1 and "error: " in outcome.err and "Traceback" not in outcome.err, outcome
    return outcome.err[outcome.err.index("error: ") :]


def train_refusal(source, *settings):
    return refusal("train", *quick_settings(source, *settings))


def relative_error(found, expected):
    found, expected = np.asarray(found, np.float64), np.asarray(expected, np.float64)
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def _norm(random, width):
    return [
        random.uniform(0.5, 1.5, width),
        random.normal(0, 0.1, width),
        random.normal(0, 0.1, width),
        random.uniform(0.5, 1.5, width),
    ]


def seeded_openl3(path):
    """Random weights in the released files' format."""
    random = np.random.default_rng(0)
    layers = [[], _norm(random, 1)]
    for inputs, outputs in pairwise((1, 64, 64, 128, 128, 256, 256, 512, 512)):
        kernel = random.normal(0, (2 / 9 / inputs) ** 0.5, (3, 3, inputs, outputs))
        layers += [[kernel, random.normal(0, 0.1, outputs)], _norm(random, outputs)]
    with h5py.File(content := io.BytesIO(), "w") as file:
        file.attrs["layer_names"] = [f"layer{number}".encode() for number in range(len(layers) - 1)]
        for number, arrays in enumerate(layers[:-1]):
            group = file.create_group(f"layer{number}")
            group.attrs["weight_names"] = [f"array{index}".encode() for index in range(len(arrays))]
            group.update({f"array{index}": array.astype(np.float32) for index, array in enumerate(arrays)})
    path.write_bytes(gzip.compress(content.getvalue(), 0))
    return path


def seeded_soundnet(path, seed=0):
    """Random weights as users have them: a pickled dictionary inside a .npy file."""
    random, layers = np.random.default_rng(seed), {}
    for number, (width, (inputs, outputs)) in enumerate(
        zip((64, 32, 16, 8, 4), pairwise((1, 16, 32, 64, 128, 256)), strict=True), 1
    ):
        arrays = [
            random.normal(0, (2 / width / inputs) ** 0.5, (width, 1, inputs, outputs)),
            random.normal(0, 0.1, outputs),
        ]
        names = ("weights", "biases", "gamma", "beta", "mean", "var")
        layers[f"conv{number}"] = {
            name: array.astype(np.float32) for name, array in zip(names, arrays + _norm(random, outputs), strict=True)
        }
    np.save(path, layers)
    return path


class Trap:
    """Unpickling this makes a file named `sprung`."""

    def __reduce__(self):
        return open, (str(Path("sprung").absolute()), "w")


def entries(cache="cache"):
    found = Path(cache).glob("features-v1/*/*/[!.]*")
    return {path.relative_to(cache): path.read_bytes() for path in found if path.parts[-3] != "files"}


def vectors(cache="cache"):
    """The entries that are embeddings. Others hold one number about a clip, such as its silent share."""
    return {path: content for path, content in entries(cache).items() if len(content) > 8}
