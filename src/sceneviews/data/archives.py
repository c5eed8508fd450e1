"""The official downloads: their addresses, sizes and checksums, and fetching only what is missing."""

import logging
from pathlib import Path
from typing import Any

from filelock import FileLock

from sceneviews.core.download import fetch, unpack
from sceneviews.core.files import read_json, write_json

ZENODO = "https://zenodo.org/record"
CATALOGUE: dict[str, Any] = read_json(Path(__file__).with_name("catalogue.json"))
log = logging.getLogger(__name__)


def gigabytes(folders: list[str]) -> float:
    return float(sum(size for folder in folders for size, _ in CATALOGUE["dcase"][folder]["archives"].values()) / 1e9)


def download(folder: str, root: Path, only: str | None = None) -> None:
    """Fetch and unpack a set's archives into `root/folder`. A receipt of its files replaces each unpacked archive."""
    entry, downloads = CATALOGUE["dcase"][folder], root / ".downloads"
    with FileLock(downloads / f"{folder}.lock"):
        for part, (_, md5) in entry["archives"].items():
            name = f"{folder}.{part}.zip"
            receipt = downloads / f"{name}.json"
            unpacked = receipt.exists() and all((root / file).exists() for file in read_json(receipt))
            if unpacked or only not in (None, part):
                continue
            log.info("Downloading %s", name)
            archive = fetch(f"{ZENODO}/{entry['record']}/files/{name}", downloads / name, f"md5:{md5}")
            write_json(receipt, unpack(archive, root))
            archive.unlink()
