"""Each stage on a GPU beside its plain form, and the two papers' whole commands on a stand-in for DCASE 2018."""

import csv
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks import embedders
from benchmarks.measure import call, command, reference

SCENES = (
    "airport bus metro metro_station park public_square shopping_mall street_pedestrian street_traffic tram".split()
)
CITIES = "barcelona helsinki london paris stockholm vienna".split()
_LOCATIONS, _TEST_LOCATIONS = 24, 7
_COMMANDS = ("dataset=dcase2018 views=city model=dmcca", "experiment=paper1_dcase2018")


def stand_in(clips_a_location: int = 6) -> None:
    """8,640 stereo 24-bit files of 10 s, which is 25 GB, in DCASE 2018's layout. Each is a sample clip, rotated."""
    import soundfile

    from benchmarks.inputs import RATE, clips
    from sceneviews.data.dcase import FOLDERS

    root, sounds = Path("data", FOLDERS[2018][0]), clips(60)
    for folder in ("audio", "evaluation_setup"):
        (root / folder).mkdir(parents=True)
    names, lists = [], {"train": [], "evaluate": []}
    for number, (scene, city, place) in enumerate(product(SCENES, CITIES, range(_LOCATIONS))):
        for take in range(clips_a_location):
            names.append(f"audio/{scene}-{city}-{number}-{take}-a.wav")
            lists["evaluate" if place < _TEST_LOCATIONS else "train"].append([names[-1], scene])
    for side, rows in lists.items():
        with (root / f"evaluation_setup/fold1_{side}.txt").open("w", newline="") as file:
            csv.writer(file, delimiter="\t").writerows(rows)

    def write(number: int) -> None:
        sound = np.roll(sounds[number * len(sounds) // len(names)], 50 * number)
        soundfile.write(root / names[number], np.stack([sound, sound], 1), RATE, "PCM_24")

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, range(len(names))))


def suite() -> Iterator[str]:
    loop = call("sound.separate", 4, 0, "cuda", "svd").each(4)
    yield loop.row("RPCA by a loop of torch.linalg.svd, a clip")
    for solver in ("products", "eigh"):
        yield call("sound.separate", 32, 1, "cuda", solver).each(32).row(f"RPCA by {solver}, each of 32 clips", loop)
    plain = embedders.plain("openl3", 32, "cuda")
    yield plain.row("OpenL3, the plain float32 network, a clip")
    yield embedders.ours("openl3", 64, "cuda").row("OpenL3, each of 64 clips", plain)
    yield embedders.ours("openl3", 64, "cuda", fused=False).row("OpenL3 without fused convolutions", plain)
    yield from whole_commands(f"features.weights={reference('reference/openl3/openl3_audio_seeded-v0_4_0.h5.gz')}")


def whole_commands(*settings: str, clips_a_location: int = 6) -> Iterator[str]:
    call("gpu.stand_in", clips_a_location)
    for typed in _COMMANDS:
        shutil.rmtree("cache", ignore_errors=True)
        yield command("train", *typed.split(), *settings).row(f"train {typed}, from the files to a saved model")
