"""Paper 2's own features of DCASE 2018 and 2019, one MATLAB file for each city."""

from collections import defaultdict
from pathlib import Path
from typing import Literal

import numpy as np
import torch

from sceneviews.core.download import fetch
from sceneviews.core.errors import SceneviewsError
from sceneviews.core.records import MIXTURE, Clip, Corpus
from sceneviews.data import archives
from sceneviews.data.base import Reader
from sceneviews.data.dcase import FOLDERS, LICENCE, UNLISTED_NOTE, Dcase

URL = "https://github.com/AkanshaTyagi-06/eusipco_2022/raw/a831df5ddc5105f629de4e859783a1ec5669d3fe/View-data"
CLASSES = (
    "airport metro metro_station bus park public_square shopping_mall street_pedestrian tram street_traffic".split()
)
CITIES = {
    "b": "barcelona", "h": "helsinki", "l": "london", "lo": "london", "p": "paris", "pa": "paris", "s": "stockholm",
    "v": "vienna", "li": "lisbon", "ly": "lyon", "m": "milan", "pr": "prague",
}  # fmt: skip
_DEPENDENT = 1e-5


class Published(Reader):
    """The files name no clips. With `lists`, the folder of the official lists, rows get their names and locations.

    Without it, validation holds out whole cities, since a location cannot then be kept on one side. The authors' mixup
    rows are left out unless `mixup_rows` is set, and even then they enter only the final fit.
    """

    year: Literal[2018, 2019] = 2018
    network: Literal["L3-net", "Soundnet"] = "Soundnet"
    root: str | Path = "data"
    download: bool = False
    lists: str | Path | None = None
    mixup_rows: bool = False
    unlisted: bool = False

    def read(self) -> Corpus:
        name = f"dcase{self.year}_{'l3' if self.network == 'L3-net' else 'soundnet'}"
        network = self.network.replace("Soundnet", "SoundNet")
        corpus = Corpus(f"DCASE {self.year}, paper 2's {network} features", [], official=True, class_order=CLASSES)
        corpus.notes = ["The authors scaled each city's training rows and test rows by their own minimum and maximum."]
        if self.unlisted:
            corpus.notes.append(UNLISTED_NOTE)
        files, official, blocks = self._files(name), self._official(), []
        for city, path in files.items():
            for split, (rows, labels) in _read_file(path).items():
                if (city, split) == ("milan", "train") and not self.unlisted:
                    continue
                for label in np.unique(labels):
                    block, scene = rows[labels == label], CLASSES[label]
                    real = _count_real(block) if split == "train" else len(block)
                    clips = [
                        Clip(f"{split}/{city}/{scene}/{n}", None, scene, {"city": city}, split) for n in range(real)
                    ]
                    if official:
                        clips = [Clip(c.id, None, scene, c.groups, split) for c in official[split, city, scene]]
                    if len(clips) != real:
                        raise SceneviewsError(
                            f"{path.name} has {real} {split} clips of {scene}, and the lists {len(clips)}; "
                            "unset dataset.lists"
                        )
                    mixed = range(real, len(block) if self.mixup_rows else real)
                    clips += [
                        Clip(f"mixup/{city}/{scene}/{n}", None, scene, {"city": city}, split, derived=True)
                        for n in mixed
                    ]
                    corpus.clips += clips
                    blocks.append(block[: len(clips)])
        corpus.vectors = {MIXTURE: torch.from_numpy(np.concatenate(blocks)).float()}
        return corpus

    def _files(self, name: str) -> dict[str, Path]:
        root, remote = Path(self.root).expanduser(), f"DCASE{self.year}/{self.network}"
        places = (root / name, root / "View-data" / remote, root)
        folder = next((place for place in places if (place / "view_b.mat").exists()), places[0])
        files = {}
        for letters, blob in archives.CATALOGUE["published"][remote].items():
            files[CITIES[letters]] = path = folder / f"view_{letters}.mat"
            if self.download:
                fetch(f"{URL}/{remote}/{path.name}", path, f"git:{blob}")
            elif not path.exists():
                raise SceneviewsError(
                    f"{path} is missing. These features are tens of MB, and derive from DCASE {self.year}. {LICENCE}\n"
                    f"  python train.py dataset={name} dataset.download=true      # download them\n"
                    f"  python train.py dataset={name} dataset.root=/path/to/it   # use a copy"
                )
        return files

    def _official(self) -> dict[tuple[str | None, str, str], list[Clip]]:
        cells = defaultdict(list)
        if self.lists is not None:
            if self.download:
                archives.download(FOLDERS[self.year][0], Path(self.lists).expanduser(), only="meta")
            for clip in Dcase(self.year, self.lists, unlisted=self.unlisted).read().clips:
                cells[clip.split, clip.groups["city"], clip.label].append(clip)
        return cells


def _read_file(path: Path) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    try:
        arrays = loadmat(path)
        return {
            side: (arrays[f"{side}_data"], arrays[f"{side}_label"].ravel().astype(int)) for side in ("train", "test")
        }
    except (MatReadError, OSError, KeyError, ValueError, IndexError) as error:
        raise SceneviewsError(f"{path} is damaged ({error!r}); dataset.download=true replaces it") from None


def _count_real(block: np.ndarray) -> int:
    """A block's real clips come first, and each mixup row after them lies in their span."""
    novelty = np.abs(np.diagonal(np.linalg.qr(block.T.astype(np.float64), mode="r")))
    return int(np.flatnonzero(novelty > _DEPENDENT * novelty.max()).max(initial=0)) + 1
