"""The feature cache: one small checksummed file per entry.

Plain files and renames are safe on the network file systems of clusters, where a database's locks are not.
"""

import os
import time
import zlib
from pathlib import Path

from filelock import FileLock

from sceneviews.core.files import atomic, digest, file_digest

VERSION = 1
_SETTLED_NS = 2_000_000_000


def default_folder() -> Path:
    """Where features, weights and downloads go unless told otherwise."""
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("SCENEVIEWS_CACHE") or base / "sceneviews")


class Cache:
    def __init__(self, folder: Path) -> None:
        self.root = folder / f"features-v{VERSION}"

    def _path(self, shelf: str, key: str) -> Path:
        return self.root.joinpath(shelf, key[:2], key)

    def get(self, shelf: str, key: str) -> bytes | None:
        """An entry, or None if it is missing or damaged."""
        try:
            entry = self._path(shelf, key).read_bytes()
        except FileNotFoundError:
            return None
        return entry[4:] if entry[:4] == _checksum(shelf, key, entry[4:]) else None

    def put(self, shelf: str, key: str, payload: bytes) -> None:
        with atomic(self._path(shelf, key)) as temporary:
            temporary.write_bytes(_checksum(shelf, key, payload) + payload)

    def lock(self, key: str) -> FileLock:
        """The claim on computing a key. The system releases it when its holder dies."""
        return FileLock(self.root / "locks" / key[:3], thread_local=False)

    def content_key(self, path: Path) -> str:
        """The hash of a file's bytes, remembered for as long as the file is untouched."""
        status = path.stat()
        stamp = digest([os.path.abspath(path), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns])
        if known := self.get("files", stamp):
            return known.decode()
        key = file_digest(path)
        # A file that has only just changed could change again within one tick of its timestamps.
        if time.time_ns() - status.st_ctime_ns > _SETTLED_NS:
            self.put("files", stamp, key.encode())
        return key


def _checksum(shelf: str, key: str, payload: bytes) -> bytes:
    return zlib.crc32(payload, zlib.crc32(f"{shelf}/{key}".encode())).to_bytes(4, "little")
