"""Extraction through the cache: each vector is computed once, by whichever job or rank comes to it first."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Never

import numpy as np
import torch
from filelock import BaseFileLock, Timeout
from tqdm import tqdm

from sceneviews.core.cache import Cache
from sceneviews.core.errors import AudioError, SceneviewsError
from sceneviews.core.files import digest
from sceneviews.extraction.extractor import Extractor, Job, Need, Vectors

Wanted = dict[str, tuple[Path, frozenset[Need]]]
"""By the hash of a recording: a file that holds it, and the vectors to have of it."""


@dataclass
class Outcome:
    computed: int = 0
    failures: dict[str, str] = field(default_factory=dict)
    """The cause, by the hash of the recording."""


class FeatureStore:
    def __init__(self, extractor: Extractor, cache: Cache) -> None:
        self.extractor, self.cache = extractor, cache
        self.shelves: dict[Need, str] = {}

    def _shelf(self, need: Need) -> str:
        if need not in self.shelves:
            self.shelves[need] = digest(self.extractor.identity(need))[:32]
        return self.shelves[need]

    def _missing(self, key: str, needs: frozenset[Need]) -> frozenset[Need]:
        return frozenset(need for need in needs if self.cache.get(self._shelf(need), key) is None)

    def fill(self, wanted: Wanted, rank: int = 0, ranks: int = 1) -> Outcome:
        """Compute what the cache lacks. A rank starts on its own shard, then helps with what is left of the others."""
        keys = list(wanted)
        ordered = [key for offset in range(ranks) for key in keys[(rank + offset) % ranks :: ranks]]
        waiting = [key for key in ordered if self._missing(key, wanted[key][1])]
        outcome = Outcome()
        with tqdm(
            total=len(waiting), desc="Extracting", unit="clip", disable=None if waiting and not rank else True
        ) as bar:
            while waiting:
                waiting = self._claim_and_compute(waiting, wanted, outcome, bar)
                if waiting:  # Others hold these. Wait while holding nothing, so that no two jobs wait for each other.
                    with self.cache.lock(waiting[0]):
                        pass
        return outcome

    def _claim_and_compute(self, keys: list[str], wanted: Wanted, outcome: Outcome, bar: "tqdm[Never]") -> list[str]:
        claims: dict[str, BaseFileLock] = {}
        deferred = []

        def jobs() -> Iterator[Job]:
            for key in keys:
                lock, (path, needs) = self.cache.lock(key), wanted[key]
                try:
                    lock.acquire(blocking=False)
                except Timeout:
                    deferred.append(key)
                    continue
                claims[key] = lock
                if missing := self._missing(key, needs):
                    yield Job(path, missing, key)
                else:
                    claims.pop(key).release()
                    bar.update()

        try:
            for job, result in self.extractor.run(jobs()):
                if isinstance(result, AudioError):
                    outcome.failures[job.tag] = str(result)
                elif self.cache.content_key(wanted[job.tag][0]) != job.tag:
                    outcome.failures[job.tag] = "the file changed while it was being read"
                else:
                    self.save(job.tag, result)
                    outcome.computed += 1
                claims.pop(job.tag).release()
                bar.update()
        finally:
            for lock in claims.values():
                lock.release()
        return deferred

    def save(self, key: str, vectors: Vectors) -> None:
        for need, vector in vectors.items():
            self.cache.put(self._shelf(need), key, np.asarray(vector).astype("<f4").tobytes())

    def load(self, keys: list[str | None], need: Need) -> torch.Tensor:
        """(clips, dim), with zeros where there is no key."""
        rows = None
        for number, key in enumerate(keys):
            if key is None:
                continue
            if (payload := self.cache.get(self._shelf(need), key)) is None:
                raise SceneviewsError(f"an entry vanished from the cache at {self.cache.root}; run again to replace it")
            if rows is None:
                rows = np.zeros((len(keys), len(payload) // 4), np.float32)
            rows[number] = np.frombuffer(payload, "<f4")
        assert rows is not None
        return torch.from_numpy(rows)
