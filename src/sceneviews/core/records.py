"""The records that pass between the stages."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch

MIXTURE = "mixture"
STEMS = ("foreground", "background")
LAYERS = "layers"
"""The embedder's layers, of the clip at one level."""
MAX_RECORDERS = 32
LOCATION = "location"
"""The group that may never be on both sides of a split."""


def recorder_streams(count: int) -> tuple[str, ...]:
    """The layers of the clip as so many simulated recorders hear it."""
    return tuple(f"recorder {number}" for number in range(1, count + 1))


def space_of(stream: str) -> str:
    """The stream whose features mean the same as this one's."""
    if stream == MIXTURE or stream in STEMS:
        return MIXTURE
    return LAYERS if stream.startswith("recorder ") else stream


def column_name(text: str) -> str:
    """One spelling for a column or group, however it was typed."""
    return "_".join(text.casefold().replace("-", " ").split())


class Stretch(NamedTuple):
    """In seconds from the start of a recording."""

    start: float
    end: float


@dataclass(frozen=True, slots=True)
class Clip:
    id: str
    path: Path | None
    label: str
    groups: dict[str, str] = field(default_factory=dict)
    split: str | None = None
    """`train`, `validation` or `test`."""
    fold: str | None = None
    derived: bool = False
    """Mixed from other clips, so fit for a final fit and for nothing that is scored on validation data."""
    line: int | None = None
    stretch: Stretch | None = None
    """The part of the file that is the clip, if not all of it."""

    @property
    def origin(self) -> str:
        return self.id if self.line is None else f"line {self.line}"


@dataclass(frozen=True)
class Split:
    """Row numbers. Each round of `validation` divides `train` into rows to fit and rows held out."""

    name: str
    train: np.ndarray
    test: np.ndarray
    validation: tuple[tuple[np.ndarray, np.ndarray], ...] = ()


@dataclass
class Corpus:
    """What a data set reader yields."""

    name: str
    clips: list[Clip]
    splits: list[Split] = field(default_factory=list)
    """Only for a protocol that the clips' own `split` and `fold` cannot express."""
    vectors: dict[str, torch.Tensor] = field(default_factory=dict)
    """Ready embeddings by stream, in place of audio."""
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    synthetic: bool = False
    official: bool = False
    """The split is a published protocol, which the user cannot be asked to mend."""
    class_order: list[str] = field(default_factory=list)
    """Where the source numbers its classes. The order breaks ties, so published results depend on it."""

    def classes(self) -> list[str]:
        present = {clip.label for clip in self.clips}
        return [name for name in self.class_order or sorted(present) if name in present]

    def groups(self) -> dict[str, np.ndarray]:
        names = dict.fromkeys(name for clip in self.clips for name in clip.groups)
        return {name: np.array([clip.groups.get(name, "") for clip in self.clips], dtype=object) for name in names}


@dataclass(frozen=True)
class EmbeddingSet:
    """Embeddings (clips, dim) by stream. New clips have neither labels nor groups.

    The streams are `mixture`, which is the ordinary embedding, `foreground`, `background`, `layers` and `recorder 1`
    onwards. A view scheme gets those that it asks for.
    """

    streams: dict[str, torch.Tensor]
    labels: torch.Tensor = field(default_factory=lambda: torch.empty(0, dtype=torch.long))
    groups: dict[str, np.ndarray] = field(default_factory=dict)
    widths: dict[str, int] = field(default_factory=dict)
    """The embedders whose vectors lie side by side in each stream."""
    separated: np.ndarray | None = None
    """Which clips have stems, if not all do."""
    layers: dict[str, int] = field(default_factory=dict)
    """The widths of the blocks that lie side by side in the layers' and the recorders' streams."""
    names: torch.Tensor | None = None
    """The class names' text embeddings, (classes, dim), laid out as the layers are. A name without words has zeros."""
    resolution: float = 0.0
    """See `Embedder.resolution`."""

    def __len__(self) -> int:
        return len(next(iter(self.streams.values())))

    @property
    def mixture(self) -> torch.Tensor:
        return self.streams[MIXTURE]

    def take(self, rows: np.ndarray) -> Self:
        return replace(
            self,
            streams={name: stream[rows] for name, stream in self.streams.items()},
            labels=self.labels[rows] if len(self.labels) else self.labels,
            groups={name: values[rows] for name, values in self.groups.items()},
            separated=None if self.separated is None else self.separated[rows],
        )

    def sites(self, group: str) -> list[np.ndarray]:
        """The rows of each value of a group."""
        return [np.flatnonzero(self.groups[group] == site) for site in np.unique(self.groups[group])]

    def only(self, streams: tuple[str, ...]) -> Self:
        return replace(self, streams={name: self.streams[name] for name in streams})
