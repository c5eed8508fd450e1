"""Verified downloads and safe unpacking."""

import hashlib
import zipfile
from http import HTTPStatus
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING

from filelock import FileLock

from sceneviews import __version__
from sceneviews.core.errors import SceneviewsError

if TYPE_CHECKING:
    import requests

_RETRIES = 4
_BACKOFF_SECONDS = 1.0
_BUSY_STATUSES = (408, 429, *range(500, 600))
_CHUNK_BYTES = 1 << 16
_TIMEOUT_SECONDS = 60


def checksum(path: Path, kind: str) -> str:
    """`md5`, or `git` for the SHA-1 that git gives a blob."""
    start = hashlib.md5() if kind == "md5" else hashlib.sha1(b"blob %d\0" % path.stat().st_size)
    with path.open("rb") as file:
        return f"{kind}:{hashlib.file_digest(file, lambda: start).hexdigest()}"


def fetch(url: str, path: Path, expected: str) -> Path:
    """Download to `path` unless the right file is there. `expected` is as `checksum` gives it.

    What has arrived is kept beside `path` until it is whole, so a later call goes on from there.
    """
    if _is_right(path, expected):
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        if _is_right(path, expected):
            return path
        partial = path.with_name(f".{path.name}.{expected[-8:]}.partial")
        _transfer(url, partial, path.name)
        found = checksum(partial, expected.partition(":")[0])
        if found != expected:
            partial.unlink()
            raise SceneviewsError(f"{url} has the checksum {found}, not {expected}; the download was discarded")
        partial.replace(path)
    return path


def _is_right(path: Path, expected: str) -> bool:
    return path.is_file() and checksum(path, expected.partition(":")[0]) == expected


def _transfer(url: str, partial: Path, name: str) -> None:
    """urllib3 retries until an answer begins. An answer that breaks off is asked for again from where it did."""
    import requests
    from urllib3.util import Retry

    retry = Retry(_RETRIES, backoff_factor=_BACKOFF_SECONDS, status_forcelist=_BUSY_STATUSES, raise_on_status=False)
    with requests.Session() as session:
        session.headers.update({"User-Agent": f"sceneviews/{__version__}", "Accept-Encoding": "identity"})
        for scheme in ("http://", "https://"):
            session.mount(scheme, requests.adapters.HTTPAdapter(max_retries=retry))
        fruitless, furthest = 0, _size(partial)
        try:
            while not _receive(session, url, partial, name):
                fruitless = 0 if _size(partial) > furthest else fruitless + 1
                furthest = max(furthest, _size(partial))
                if fruitless > _RETRIES:
                    raise _failure(url, "the connection keeps breaking off")
        except requests.RequestException as error:
            cause = type(error).__name__ if error.response is None else f"HTTP {error.response.status_code}"
            raise _failure(url, cause) from None


def _receive(session: "requests.Session", url: str, partial: Path, name: str) -> bool:
    """Add one answer to the file, and say whether it ran to its end."""
    import requests
    from tqdm import tqdm

    start = _size(partial)
    headers = {"Range": f"bytes={start}-"} if start else {}
    with session.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS) as response:
        if start and response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return True  # Nothing is left to send.
        response.raise_for_status()
        if response.status_code != HTTPStatus.PARTIAL_CONTENT:
            start = 0
        length = response.headers.get("Content-Length", "")
        total = start + int(length) if length.isdigit() else None
        with (
            partial.open("ab" if start else "wb") as file,
            tqdm(desc=name, total=total, initial=start, unit="B", unit_scale=True, leave=False, disable=None) as bar,
        ):
            try:
                for chunk in response.iter_content(_CHUNK_BYTES):
                    bar.update(file.write(chunk))
            except requests.RequestException:
                return False
    return True


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _failure(url: str, cause: str) -> SceneviewsError:
    return SceneviewsError(f"could not download {url} ({cause}); run again to fetch what is missing")


def unpack(archive: Path, folder: Path) -> list[str]:
    """Unpack a zip file, unless a name in it leads outside the folder. Returns the files' names."""
    with zipfile.ZipFile(archive) as zipped:
        for name in zipped.namelist():
            parts = PureWindowsPath(name)
            if parts.anchor or ".." in parts.parts:
                raise SceneviewsError(f"{archive.name} was not unpacked: {name!r} leads outside {folder}")
        zipped.extractall(folder)
        return [member.filename for member in zipped.infolist() if not member.is_dir()]
