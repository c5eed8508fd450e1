"""The LITIS Rouen audio scene data set."""

from pathlib import Path

import numpy as np
from pydantic import PositiveInt

from sceneviews.audio.finding import find_audio
from sceneviews.core.errors import SceneviewsError
from sceneviews.core.records import Clip, Corpus, Split
from sceneviews.data.base import Reader
from sceneviews.data.splits import Splits

HOME = "https://sites.google.com/site/alainrakotomamonjy/home/audio-scene"
_LISTS = ("relation_wav_examples.txt", "fold3026-matrices_Learn.txt", "fold3026-matrices_Test.txt")
_SEEDED_SPLITS = 5


class Litis(Reader):
    """`root` is `data_rouen` or the folder above it. `repeats` keeps only the first of the splits."""

    root: str | Path = "data"
    repeats: PositiveInt | None = None

    def read(self) -> Corpus:
        root = Path(self.root).expanduser().absolute()
        folder = root if root.name == "data_rouen" else root / "data_rouen"
        if not (files := find_audio(folder)):
            raise SceneviewsError(
                f"LITIS Rouen is not at {folder}. It is 3,026 clips, about 4 GB unpacked, and has no fixed download "
                f"address; get it and its terms of use from {HOME}\n"
                "  python train.py dataset=litis dataset.root=/path/to/it   # use a copy"
            )
        clips = [Clip(path.name, path, path.stem.rstrip("0123456789").replace("_", "-")) for path in files]
        corpus = Corpus("LITIS Rouen", clips, official=True)
        home = next(
            (place for place in (folder.parent, folder) if all((place / name).exists() for name in _LISTS)), None
        )
        if home is not None:
            parts = _official(home, clips)
        else:
            names = [clip.id for clip in clips]
            seeded = [Splits(seed=seed).make(corpus, names)[0] for seed in range(self.repeats or _SEEDED_SPLITS)]
            parts = [(split.train, split.test) for split in seeded]
            corpus.notes.append("The official split files were not found, so these are seeded stratified 80/20 splits.")
        corpus.splits = [Split(str(number), *part) for number, part in enumerate(parts[: self.repeats], 1)]
        return corpus


def _official(home: Path, clips: list[Clip]) -> list[tuple[np.ndarray, np.ndarray]]:
    relation, *sides = (
        [line.split() for line in (home / name).read_text().splitlines() if line.strip()] for name in _LISTS
    )
    by_name = {Path(clip.id).stem: row for row, clip in enumerate(clips)}
    try:
        by_id = {float(number): by_name[Path(name).stem] for name, number in relation}
        train, test = ([np.array([by_id[float(number)] for number in line]) for line in side] for side in sides)
        return list(zip(train, test, strict=True))
    except (KeyError, ValueError) as error:
        raise SceneviewsError(f"the split files in {home} do not match the audio: {error}") from None
