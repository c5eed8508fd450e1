"""Extraction through the cache: each vector is computed once, by whichever job or rank comes to it first."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Never

import numpy as np
import torch
from filelock import BaseFileLock, Timeout
from tqdm import tqdm

from sceneviews.audio import reading
from sceneviews.core.cache import Cache
from sceneviews.core.cores import cores, ordered_map
from sceneviews.core.errors import AudioError, SceneviewsError
from sceneviews.core.files import digest
from sceneviews.core.records import Stretch
from sceneviews.extraction.batching import Job, Need
from sceneviews.extraction.extractor import SILENT, Extractor, Vectors

_MAX_HASHERS = 8


@dataclass(frozen=True)
class Request:
    """The vectors to have of one clip."""

    path: Path
    stretch: Stretch | None
    rate: int
    needs: frozenset[Need]
    length_in_doubt: bool = False


@dataclass
class Outcome:
    """What filling the cache came to. Clips are numbered as the requests were."""

    file_keys: dict[int, str] = field(default_factory=dict)
    """The hash of each clip's file."""
    failures: dict[int, str] = field(default_factory=dict)
    computed: int = 0


@dataclass(frozen=True)
class _File:
    path: Path
    key: str
    requests: dict[int, Request]


@dataclass(frozen=True)
class _Entry:
    """A job's tag."""

    file: _File
    number: int
    key: str
    is_last: bool
    """Of its file's jobs, after which the claim on the file ends."""


class FeatureStore:
    def __init__(self, extractor: Extractor, cache: Cache) -> None:
        self.extractor, self.cache = extractor, cache
        self.shelves: dict[Need, str] = {}

    def key(self, file_key: str, request: Request) -> str:
        """Where a clip's vectors lie on each shelf.

        Under the file's own hash, a cache of release 0.1.0 may hold only the start of a file whose length is in doubt.
        """
        limit = self.extractor.max_rate
        cut_to = limit if limit is not None and request.rate > limit else None
        if request.stretch is None and cut_to is None and not request.length_in_doubt:
            return file_key
        return digest([file_key, request.stretch, cut_to])

    def fill(self, requests: list[Request], rank: int = 0, ranks: int = 1) -> Outcome:
        """Compute what the cache lacks. A rank starts on its own shard, then helps with what is left of the others.

        Files are hashed as their turn comes, so that embedding starts at once and each is read from the disk once.
        """
        by_path: dict[Path, dict[int, Request]] = {}
        for number, request in enumerate(requests):
            by_path.setdefault(request.path, {})[number] = request
        paths = list(by_path)
        in_turn = [path for offset in range(ranks) for path in paths[(rank + offset) % ranks :: ranks]]

        def hashed(path: Path) -> _File:
            return _File(path, self.cache.content_key(path), by_path[path])

        outcome = Outcome()
        files: Iterable[_File] = ordered_map(hashed, in_turn, min(cores(), _MAX_HASHERS))
        with tqdm(total=len(requests), desc="Extracting", unit="clip", delay=1, disable=True if rank else None) as bar:
            while files := self._compute_unclaimed(files, outcome, bar):
                # Others hold these. Wait while holding nothing, so that no two jobs wait for each other.
                with self.cache.lock(files[0].key):
                    pass
        return outcome

    def _compute_unclaimed(self, files: Iterable[_File], outcome: Outcome, bar: "tqdm[Never]") -> list[_File]:
        """Returns the files that another job has claimed."""
        claims: dict[Path, BaseFileLock] = {}
        claimed_by_others = []

        def jobs() -> Iterator[Job]:
            for file in files:
                outcome.file_keys |= dict.fromkeys(file.requests, file.key)
                missing = self._missing(file)
                if missing:
                    lock = self.cache.lock(file.key)
                    try:
                        lock.acquire(blocking=False)
                    except Timeout:
                        claimed_by_others.append(file)
                        continue
                    claims[file.path] = lock
                    missing = self._missing(file)  # Another job may just have finished it.
                    if not missing:
                        claims.pop(file.path).release()
                bar.update(len(file.requests) - len(missing))
                yield from self._jobs(file, missing)

        def write(finished: tuple[Job, Vectors | AudioError]) -> None:
            job, result = finished
            entry: _Entry = job.tag
            if isinstance(result, AudioError):
                outcome.failures[entry.number] = str(result)
            elif self.cache.content_key(entry.file.path) != entry.file.key:
                outcome.failures[entry.number] = "the file changed while it was being read"
            else:
                self.save(entry.key, result)
                if job.needs != {SILENT}:
                    outcome.computed += 1
            if entry.is_last:
                claims.pop(entry.file.path).release()

        try:
            with closing(self.extractor.run(jobs())) as results:
                for _ in ordered_map(write, results, workers=1):
                    bar.update()
        finally:
            for lock in claims.values():
                lock.release()
        return claimed_by_others

    def _missing(self, file: _File) -> dict[int, frozenset[Need]]:
        missing = {}
        for number, request in file.requests.items():
            key = self.key(file.key, request)
            if needs := frozenset(need for need in {SILENT, *request.needs} if self._get(need, key) is None):
                missing[number] = needs
        return missing

    def _jobs(self, file: _File, missing: dict[int, frozenset[Need]]) -> Iterator[Job]:
        requests = {number: file.requests[number] for number in missing}
        for place, (number, source) in enumerate(_sources(file.path, requests, self.extractor.channel), 1):
            key = self.key(file.key, requests[number])
            seed = int.from_bytes(hashlib.sha256(key.encode()).digest()[:4])
            yield Job(source, missing[number], _Entry(file, number, key, place == len(requests)), seed)

    def _get(self, need: Need, key: str) -> bytes | None:
        return self.cache.get(self._shelf(need), key)

    def _shelf(self, need: Need) -> str:
        if need not in self.shelves:
            self.shelves[need] = digest(self.extractor.identity(need))[:32]
        return self.shelves[need]

    def save(self, key: str, vectors: Vectors) -> None:
        for need, vector in vectors.items():
            self.cache.put(self._shelf(need), key, np.asarray(vector).astype("<f4").tobytes())

    def shares(self, keys: list[str], need: Need) -> np.ndarray:
        """One number for each clip, such as its silent share, and zero where none was recorded."""
        payloads = (self._get(need, key) for key in keys)
        return np.array([np.frombuffer(payload, "<f4")[0] if payload else 0 for payload in payloads])

    def load(self, keys: list[str | None], need: Need) -> torch.Tensor:
        """(clips, dim), with zeros where there is no key."""
        rows = None
        for number, key in enumerate(keys):
            if key is None:
                continue
            if (payload := self._get(need, key)) is None:
                raise SceneviewsError(f"an entry vanished from the cache at {self.cache.root}; run again to replace it")
            if rows is None:
                rows = np.zeros((len(keys), len(payload) // 4), np.float32)
            rows[number] = np.frombuffer(payload, "<f4")
        assert rows is not None
        return torch.from_numpy(rows)


def _sources(
    path: Path, requests: dict[int, Request], channel: int | None
) -> Iterator[tuple[int, Path | tuple[torch.Tensor, int] | AudioError]]:
    """What each clip's job reads. All the stretches of a file come from one pass over it."""
    stretches = sorted((request.stretch, number) for number, request in requests.items() if request.stretch)
    for number, request in requests.items():
        if request.stretch is None:
            yield number, path
    if stretches:
        sounds = reading.stretches_or_errors(path, [stretch for stretch, _ in stretches], channel)
        yield from zip([number for _, number in stretches], sounds, strict=True)
