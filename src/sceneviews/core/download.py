"""Verified downloads and safe unpacking."""

import hashlib
import zipfile
from pathlib import Path, PureWindowsPath

from filelock import FileLock

from sceneviews.core.errors import SceneviewsError
from sceneviews.core.files import atomic

_ATTEMPTS = 3
_TIMEOUT_SECONDS = 60


def checksum(path: Path, kind: str) -> str:
    """`md5`, or `git` for the SHA-1 that git gives a blob."""
    start = hashlib.md5() if kind == "md5" else hashlib.sha1(b"blob %d\0" % path.stat().st_size)
    with path.open("rb") as file:
        return f"{kind}:{hashlib.file_digest(file, lambda: start).hexdigest()}"


def fetch(url: str, path: Path, expected: str) -> Path:
    """Download to `path` unless the right file is there. `expected` is as `checksum` gives it."""
    kind = expected.partition(":")[0]
    if path.is_file() and checksum(path, kind) == expected:
        return path
    with FileLock(path.with_name(f".{path.name}.lock")):
        if path.is_file() and checksum(path, kind) == expected:
            return path
        with atomic(path) as temporary:
            _transfer(url, temporary)
            if (found := checksum(temporary, kind)) != expected:
                raise SceneviewsError(f"{url} has the checksum {found}, not {expected}; the download was discarded")
    return path


def _transfer(url: str, path: Path) -> None:
    import pooch
    import requests

    for attempt in range(1, _ATTEMPTS + 1):
        try:
            pooch.HTTPDownloader(progressbar=True, timeout=_TIMEOUT_SECONDS)(url, str(path), None)
        except requests.RequestException as error:
            if attempt == _ATTEMPTS or isinstance(error, requests.HTTPError):
                cause = f"HTTP {error.response.status_code}" if error.response is not None else type(error).__name__
                raise SceneviewsError(
                    f"could not download {url} ({cause}); run again to fetch what is missing"
                ) from None
        else:
            return


def unpack(archive: Path, folder: Path) -> list[str]:
    """Unpack a zip file, unless a name in it leads outside the folder. Returns the files' names."""
    with zipfile.ZipFile(archive) as zipped:
        for name in zipped.namelist():
            parts = PureWindowsPath(name)
            if parts.anchor or ".." in parts.parts:
                raise SceneviewsError(f"{archive.name} was not unpacked: {name!r} leads outside {folder}")
        zipped.extractall(folder)
        return [member.filename for member in zipped.infolist() if not member.is_dir()]
