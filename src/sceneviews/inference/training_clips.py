"""What a saved model remembers of its training clips: enough to recognise them, and no name or sound."""

import hashlib
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum
from typing import Self

import torch

from sceneviews.core.records import Stretch

_WHOLE_FILE = Stretch(0, math.inf)
_TOLERANCE = 1e-3
"""In seconds. Stretches that share less than this only touch."""


class Seen(Enum):
    """How much of a clip a model met in training."""

    NEVER = "never"
    SAME_FILE = "same file"
    """Only other stretches of its recording."""
    SAME_AUDIO = "same audio"
    """The clip itself, or a part of it."""


@dataclass(frozen=True)
class TrainingClips:
    """For each training clip, 64 bits of the hash of its file, and its stretch of that file."""

    stretches: dict[int, list[Stretch]] = field(default_factory=dict)

    @classmethod
    def of(cls, clips: Iterable[tuple[str, Stretch | None]]) -> Self:
        """Each clip is its file's SHA-256 in hexadecimal, or its `vector_key`, and its stretch if it has one."""
        stretches: dict[int, list[Stretch]] = {}
        for key, stretch in clips:
            stretches.setdefault(_shortened(key), []).append(stretch or _WHOLE_FILE)
        return cls(stretches)

    def seen(self, key: str, stretch: Stretch | None = None) -> Seen:
        """Look up a clip, which is given as in `of`."""
        trained = self.stretches.get(_shortened(key))
        if trained is None:
            return Seen.NEVER
        start, end = stretch or _WHOLE_FILE
        if any(min(end, other.end) - max(start, other.start) > _TOLERANCE for other in trained):
            return Seen.SAME_AUDIO
        return Seen.SAME_FILE

    def to_tensors(self) -> list[torch.Tensor]:
        """The keys (clips,) and the stretches (clips, 2), sorted so that the order of the clips leaves no trace."""
        rows = sorted((key, stretch) for key, stretches in self.stretches.items() for stretch in stretches)
        keys = torch.tensor([key for key, _ in rows], dtype=torch.int64)
        return [keys, torch.tensor([stretch for _, stretch in rows], dtype=torch.float64).reshape(-1, 2)]

    @classmethod
    def from_tensors(cls, keys: torch.Tensor, times: torch.Tensor) -> Self:
        stretches: dict[int, list[Stretch]] = {}
        for key, (start, end) in zip(keys.tolist(), times.tolist(), strict=True):
            stretches.setdefault(key, []).append(Stretch(start, end))
        return cls(stretches)


def vector_key(vector: torch.Tensor) -> str:
    """What stands for a file's hash where the clips are ready embeddings."""
    return hashlib.sha256(vector.numpy().astype("<f4").tobytes()).hexdigest()


def _shortened(key: str) -> int:
    return int.from_bytes(bytes.fromhex(key[:16]), "big", signed=True)
