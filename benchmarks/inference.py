"""Timelines, rejection and export on real sound.

`timelines` takes the quick cases. `deployment` trains a model on all of esc20 for each embedder, so it stands alone.
"""

import csv
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from benchmarks.measure import call, command, reference

SEGMENT, HOP = 5.0, 2.5
SPANS = (10, 20, 30, 40, 60, 90)
_RATE = 44_100
_LOG_MEL = ("features=logmel", "views=none", "model=none")
_WEIGHTS = {"soundnet": "soundnet/sound8_conv1-5.npz", "openl3": "openl3/openl3_audio_seeded-v0_4_0.h5.gz"}
_RUN_WITHOUT_TORCH = """
import sys
sys.modules["torch"] = None
import numpy, onnxruntime
session, clips = onnxruntime.InferenceSession("model.onnx"), numpy.load("clips.npz")
numpy.save("found.npy", [session.run(["probabilities"], {"waveform": clip[None]})[0][0] for clip in clips.values()])
"""


def timelines() -> Iterator[str]:
    _train("esc10", "reported", "123", "45", *_LOG_MEL)
    yield call("inference.smoothing", "reported", "45", [None]).row("Smoothing, on ESC-10's folds 4 and 5")
    yield from _memory(hours=12)


def choice_of_smoothing() -> Iterator[str]:
    """The default span is chosen here, on folds 1 to 3, which `timelines` does not test on."""
    for fold in "123":
        others = "123".replace(fold, "")
        _train("esc10", f"fold{fold}", fold, others, *_LOG_MEL)
        yield call("inference.smoothing", f"fold{fold}", others, SPANS).row(f"Spans, trained on fold {fold}")


def _memory(hours: int) -> Iterator[str]:
    """The whole command's peak memory on one long recording at 8 kHz, with every step of a timeline."""
    minute = np.random.default_rng(0).normal(0, 0.05, 60 * 8_000)
    with soundfile.SoundFile("long.wav", "w", 8_000, 1) as file:
        for _ in range(60 * hours):
            file.write(minute)
    options = "--segment", 10, "--smooth", "--merge", "--out", "long.csv", "--plot", "long.png", "--overwrite"
    yield command("predict", "reported", "long.wav", *options).row(f"The timeline of {hours} h")


def deployment(embedders: tuple[str, ...] = ("clap", "soundnet", "logmel")) -> Iterator[str]:
    """The default model for esc20, trained on folds 1 to 4. Fold 5 is familiar, and all of ESC-10 is foreign."""
    for name in embedders:
        _train("esc20", name, "1234", "5", *_features(name))
        yield call("inference.unknown_rates", name, "5").row(f"--unknown, {name}")
        yield from _export(name, [row["filename"] for row in _rows("esc20", "5")[::4]])


def openl3_export() -> Iterator[str]:
    """OpenL3 is slow, so it hears one second of each clip: of scenes at its own rate, and of sounds at 16 kHz."""
    settings = *_features("openl3"), "audio.seconds=1", "features.hop=0.5", "features.precision=float32"
    scenes = reference("data/tut2018_sample")
    command("train", "dataset=manifest", f"dataset.path={scenes}/manifest.csv", "output_dir=openl3_48k", *settings)
    yield from _export("openl3_48k", [str(path) for path in sorted(scenes.glob("audio/*.flac"))[::5]])
    _train("esc20", "openl3_16k", "1", "5", *settings, every=2)
    yield from _export("openl3_16k", [row["filename"] for row in _rows("esc20", "5")[::8]])


def _features(name: str) -> list[str]:
    if name in _WEIGHTS:
        return [f"features={name}", f"features.weights={reference('reference') / _WEIGHTS[name]}"]
    return [f"features={name}"]


def _export(run: str, paths: list[str]) -> Iterator[str]:
    written = command("export", run, "--out", "model.onnx", "--overwrite")
    agreement = call("inference.export_agreement", run, paths).facts
    yield written.row(f"export, {run}", file_MB=round(Path("model.onnx").stat().st_size / 1e6), **agreement)


def export_agreement(run: str, paths: list[str]) -> dict[str, Any]:
    """How far the probabilities of model.onnx, in a process without torch, are from the model's in float32."""
    import sceneviews
    from sceneviews.inference.export import in_float32

    np.savez("clips.npz", *(soundfile.read(path, dtype="float32")[0] for path in paths))
    subprocess.run([sys.executable, "-c", _RUN_WITHOUT_TORCH], check=True)
    expected = [list(one.probabilities.values()) for one in in_float32(sceneviews.load(run)).predict(paths)]
    return {"clips": len(paths), "largest_difference": f"{np.abs(np.load('found.npy') - expected).max():.1e}"}


def smoothing(run: str, folds: str, spans: list[float | None]) -> dict[str, Any]:
    """Wrong windows before and after smoothing, on the folds' clips joined into a run of 60 to 80 s for each class.

    A window's true class is the one at its middle. A run is found if more than half of its windows get its class.
    """
    import sceneviews

    random, rows = np.random.default_rng(0), _rows("esc10", folds)
    classes, ends = random.permutation(sorted({row["label"] for row in rows})), []
    with soundfile.SoundFile("joined.wav", "w", _RATE, 1) as file:
        for name in classes:
            paths = random.permutation([row["filename"] for row in rows if row["label"] == name])
            for path in paths[: random.integers(12, 17)]:
                samples, rate = soundfile.read(path, always_2d=True)
                assert rate == _RATE
                file.write(samples.mean(1))
            ends.append(file.frames / _RATE)

    timeline = sceneviews.load(run).timeline("joined.wav", segment=SEGMENT, hop=HOP)
    runs = np.searchsorted(ends, (timeline.starts + timeline.ends) / 2)
    facts: dict[str, Any] = {"windows": len(timeline), "wrong": int((timeline.scores.labels() != classes[runs]).sum())}
    for span in spans:
        right = timeline.smoothed(span).scores.labels() == classes[runs]
        found = sum(right[runs == number].mean() > 0.5 for number in range(len(classes)))
        facts[f"at_{span or 'default'}"] = f"{(~right).sum()} wrong and {found} of {len(classes)} runs found"
    return facts


def unknown_rates(run: str, folds: str) -> dict[str, Any]:
    import sceneviews

    model, rejected = sceneviews.load(run), {}
    for kind, rows in (("familiar", _rows("esc20", folds)), ("foreign", _rows("esc10", "12345"))):
        found = model.predict([row["filename"] for row in rows], unknown=True)
        rejected[kind] = np.mean([one.rejected for one in found])
    return {"familiar_let_through": f"{1 - rejected['familiar']:.1%}", "foreign_caught": f"{rejected['foreign']:.1%}"}


def _rows(name: str, folds: str) -> list[dict[str, str]]:
    folder = reference(f"data/{name}")
    with (folder / "manifest.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["fold"] in folds]
    return [row | {"filename": str(folder / row["filename"])} for row in rows]


def _train(name: str, run: str, train: str, test: str, *settings: str, every: int = 1) -> None:
    with Path(f"{run}.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["filename", "label", "split", "recording"])
        for row in _rows(name, train + test)[::every]:
            source = Path(row["filename"]).stem.split("-")[1]  # ESC names its clips fold-source-take.
            writer.writerow([row["filename"], row["label"], "train" if row["fold"] in train else "test", source])
    command("train", "dataset=manifest", f"dataset.path={run}.csv", f"output_dir={run}", *settings)
