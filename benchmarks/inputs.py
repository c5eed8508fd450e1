"""Inputs for the cases, from real recordings and features."""

import csv
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from scipy.io import loadmat

from benchmarks.measure import reference

RATE = 48_000
OPENL3 = reference("reference/openl3/openl3_audio_seeded-v0_4_0.h5.gz")
SOUNDNET = reference("reference/soundnet/sound8_conv1-5.npz")


def clips(count: int) -> np.ndarray:
    """10 s DCASE clips, spread over the scenes. Repeats are rotated, so that no cache knows them."""
    import soundfile

    files = sorted(reference("data/tut2018_sample/audio").iterdir())
    return np.stack(
        [np.roll(soundfile.read(files[n * 11 % len(files)], 10 * RATE, dtype="float32")[0], n) for n in range(count)]
    )


def _write_manifest(rows: list[list[object]]) -> None:
    with Path("clips.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["filename", "label", "split", "city", "location"], *rows])


def dcase_shaped(count: int) -> None:
    """Stereo 24-bit files under audio/, of which five in seven are for training, as in DCASE 2018."""
    import soundfile

    Path("audio").mkdir(exist_ok=True)
    for number, clip in enumerate(clips(count)):
        soundfile.write(f"audio/{number}.wav", np.stack([clip, clip], 1), RATE, "PCM_24")
    _write_manifest([[f"audio/{n}.wav", n % 2, "train" if n % 7 < 5 else "test", "", n] for n in range(count)])


def long_recording(minutes: int) -> None:
    import soundfile

    with soundfile.SoundFile("long.wav", "w", RATE, 1) as file:
        for clip in islice(cycle(clips(30)), 6 * minutes):
            file.write(clip)


def stretches_and_clips(files: int, each: int) -> None:
    """The same clips of 5 s at 16 kHz twice: as stretches of long files, and as a file apiece."""
    import soundfile

    sounds, rate = clips(30)[:, : 5 * RATE : 3], RATE // 3
    apart, stretches = [["filename", "label", "location"]], [["filename", "label", "location", "start", "end"]]
    for file in range(files):
        parts = [np.roll(sounds[number % 30], file * each + number) for number in range(each)]
        soundfile.write(f"long{file}.flac", np.concatenate(parts), rate)
        for number, part in enumerate(parts):
            soundfile.write(f"{file}-{number}.flac", part, rate)
            apart.append([f"{file}-{number}.flac", number % 5, file])
            stretches.append([f"long{file}.flac", number % 5, file, 5 * number, 5 * number + 5])
    for name, rows in (("apart", apart), ("stretches", stretches)):
        with Path(f"{name}.csv").open("w", newline="") as table:
            csv.writer(table).writerows(rows)


def long_manifest(rows: int) -> None:
    _write_manifest(
        [[f"audio/{n}.wav", n % 10, "train" if n % 700 < 500 else "test", n % 12, n % 700] for n in range(rows)]
    )


def published(count: int = 6, times: int = 1) -> tuple[list[np.ndarray], np.ndarray, np.ndarray, np.ndarray]:
    """Paper 2's SoundNet views, their labels, and the test rows and labels. Views or rows past those are jittered."""
    files = [loadmat(path) for path in sorted(reference("data/dcase2018_soundnet").glob("*.mat"))]
    random, labels, views = np.random.default_rng(0), np.tile(files[0]["train_label"].ravel().astype(int), times), []
    for number in range(count):
        rows = np.tile(files[number % 6]["train_data"].astype(float), (times, 1))
        if number >= 6 or times > 1:
            rows[labels.argsort(kind="stable")] = rows[(labels + random.random(len(labels))).argsort()]
            rows += random.normal(0, 0.02, rows.shape)
        views.append(rows)
    tests, truth = (
        np.vstack([file["test_data"] for file in files]),
        np.hstack([file["test_label"].ravel() for file in files]),
    )
    return views, labels, tests.astype(float), truth


def wide(train: int, test: int) -> tuple[np.ndarray, np.ndarray]:
    """6,144-d rows that are as hard to classify as real ones: a noisy random expansion of the SoundNet features."""
    (views, labels, tests, truth), random = published(), np.random.default_rng(0)
    first, second = random.integers(6 * len(labels), size=train), random.integers(len(tests), size=test)
    rows = np.vstack([np.vstack(views)[first], tests[second]]).astype(np.float32)
    rows = (rows - rows.mean(0)) / rows.std(0).clip(1e-6) @ random.standard_normal((256, 6144), np.float32)
    rows += 4 * random.standard_normal(rows.shape, np.float32)
    return np.maximum(rows, 0, out=rows), np.hstack([np.tile(labels, 6)[first], truth[second]]).astype(int)


def warm_cache(train: int, test: int) -> None:
    """A manifest of tiny files, and a cache that holds `wide` rows as their OpenL3 features."""
    import soundfile

    from sceneviews import Extractor, OpenL3, Separator
    from sceneviews.core.cache import Cache
    from sceneviews.extraction.extractor import SILENT
    from sceneviews.extraction.store import FeatureStore

    (rows, labels), random, cache = wide(train, test), np.random.default_rng(0), Cache(Path("cache"))
    store = FeatureStore(Extractor({"openl3": OpenL3(OPENL3)}, Separator()), cache)
    Path("audio").mkdir(exist_ok=True)
    for number, row in enumerate(rows):
        soundfile.write(path := Path(f"audio/{number}.wav"), random.normal(0, 0.1, 800), 8_000)
        share = random.random(len(row), np.float32)
        streams = {"mixture": row, "foreground": row * share, "background": row * (1 - share)}
        store.save(
            cache.content_key(path),
            {SILENT: np.zeros(1)} | {("openl3", name): vector for name, vector in streams.items()},
        )
    splits = ["train"] * train + ["test"] * test
    _write_manifest(
        [[f"audio/{n}.wav", label, splits[n], n % 9, f"{splits[n]}-{label}-{n % 36}"] for n, label in enumerate(labels)]
    )
