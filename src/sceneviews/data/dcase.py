"""The DCASE 2017 to 2020 scene data sets, from their folders as they unpack."""

from pathlib import Path, PurePosixPath
from typing import Literal

import numpy as np

from sceneviews.core.errors import SceneviewsError
from sceneviews.core.records import LOCATION, Clip, Corpus, Split
from sceneviews.data import archives
from sceneviews.data.base import Reader

FOLDERS = {
    2017: ["TUT-acoustic-scenes-2017-development", "TUT-acoustic-scenes-2017-evaluation"],
    2018: ["TUT-urban-acoustic-scenes-2018-development"],
    2019: ["TAU-urban-acoustic-scenes-2019-development"],
    2020: ["TAU-urban-acoustic-scenes-2020-mobile-development"],
}
LICENCE = "Its licence, from Tampere University, allows experimental, non-commercial use only."
UNLISTED_NOTE = "The 1,030 clips that are in neither official list were added to training, as in paper 2."


class Dcase(Reader):
    """`root` is the official folder or the one above it.

    2017 trains on the development set and tests on the evaluation set, or with `folds` uses the four development folds.
    `unlisted` adds to 2019's training the clips that neither list names, which gives Milan a view.
    """

    year: Literal[2017, 2018, 2019, 2020] = 2018
    root: str | Path = "data"
    download: bool = False
    folds: bool = False
    unlisted: bool = False

    def __post_init__(self) -> None:
        if (self.folds and self.year != 2017) or (self.unlisted and self.year != 2019):
            raise SceneviewsError("dataset.folds is for DCASE 2017 only, and dataset.unlisted for 2019 only")

    def read(self) -> Corpus:
        names = FOLDERS[self.year][: 1 if self.folds else None]
        folders = [self._folder(name, names) for name in names]
        clips = self._read_2017(folders) if self.year == 2017 else self._read_urban(folders[0])
        splits = _development_folds(folders[0], clips) if self.folds else []
        notes = [UNLISTED_NOTE] if self.unlisted else []
        return Corpus(f"DCASE {self.year}", clips, splits, notes=notes, official=True)

    def _folder(self, name: str, names: list[str]) -> Path:
        root = Path(self.root).expanduser().absolute()
        above = root.parent if root.name in FOLDERS[self.year] else root
        if self.download:
            archives.download(name, above)
        places = [above / name]
        if name == names[0]:  # The development set may have been unpacked under another name.
            places.append(root)
        for folder in places:
            if (folder / "evaluation_setup").is_dir():
                return folder
        command = f"  python train.py dataset=dcase{self.year}"
        lines = [
            f"DCASE {self.year} is not at {above / name}. It is {archives.gigabytes(names):.1f} GB. {LICENCE}",
            f"{command} dataset.download=true      # download it",
            f"{command} dataset.root=/path/to/it   # use a copy",
        ]
        if self.year in (2018, 2019):
            lines.append(f"{command}_l3 dataset.download=true views=city   # use paper 2's features, tens of MB")
        raise SceneviewsError("\n".join(lines))

    def _read_2017(self, folders: list[Path]) -> list[Clip]:
        return [
            Clip(name, folder / name, label, {LOCATION: recording}, None if self.folds else split)
            for folder, split in zip(folders, ("train", "test"), strict=False)
            for name, label, recording, *_ in _rows(folder, "meta", 3)
        ]

    def _read_urban(self, folder: Path) -> list[Clip]:
        lists = {"train": "fold1_train", "test": "fold1_evaluate"}
        rows = [(*row[:2], split) for split, name in lists.items() for row in _rows(folder, f"evaluation_setup/{name}")]
        if self.unlisted:
            listed = {row[0] for row in rows}
            rows += [(*row[:2], "train") for row in _rows(folder, "meta") if row[0] not in listed]
        return [Clip(name, folder / name, label, _groups(name), split) for name, label, split in rows]


def _development_folds(folder: Path, clips: list[Clip]) -> list[Split]:
    """These are no partition: a few clips are tested twice, and a few never."""

    def side(name: str) -> np.ndarray:
        listed = {row[0] for row in _rows(folder, f"evaluation_setup/{name}")}
        return np.flatnonzero([clip.id in listed for clip in clips])

    return [Split(number, side(f"fold{number}_train"), side(f"fold{number}_evaluate")) for number in "1234"]


def _groups(name: str) -> dict[str, str]:
    try:
        _, city, location, _, device = PurePosixPath(name).stem.split("-")
    except ValueError:
        raise SceneviewsError(f"{name} is not named <scene>-<city>-<location>-<segment>-<device>") from None
    return {"city": city, "device": device, LOCATION: f"{city}-{location}"}


def _rows(folder: Path, name: str, columns: int = 2) -> list[list[str]]:
    """A tab-separated list, with or without a header, named .csv or .txt."""
    path = next((path for suffix in (".csv", ".txt") if (path := folder / f"{name}{suffix}").is_file()), None)
    if path is None:
        raise SceneviewsError(f"{folder / name}.txt or .csv is missing; dataset.download=true fetches it")
    rows = [line.strip().split("\t") for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
    if any(len(row) < columns for row in rows):
        raise SceneviewsError(f"{path} must have {columns} tab-separated columns, as the official list does")
    return [row for row in rows if row[0] != "filename"]
