"""From recordings to embeddings: decoding in threads, overlapped with separation and embedding."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import torch
from pydantic import InstanceOf, NonNegativeInt, PositiveFloat

from sceneviews.audio import reading
from sceneviews.audio.waveforms import PIECE_SECONDS, peak_normalise, pieces
from sceneviews.core.component import Component
from sceneviews.core.errors import AudioError
from sceneviews.core.hardware import cores, map_on_cores, ordered_map, resolve_device
from sceneviews.core.records import MIXTURE, STEMS
from sceneviews.embedders.base import Embedder
from sceneviews.separation.stems import Separator

Need = tuple[str, str]
"""An embedder's name and a stream."""
Vectors = dict[Need, torch.Tensor]
_GPU_BATCH_SAMPLES = 1 << 25
_MAX_DECODERS = 8


@dataclass(frozen=True, eq=False)
class Job:
    source: Path | tuple[torch.Tensor, int] | AudioError
    """A file, or mono samples and their rate, or the reason why there are none."""
    needs: frozenset[Need]
    tag: Any = None


@dataclass(frozen=True)
class _Piece:
    job: Job
    samples: torch.Tensor | AudioError
    rate: int = 0
    last: bool = True


class Extractor(Component):
    """`channel` picks one channel in place of their mean, and `seconds` keeps only the start of each recording.

    A long recording is handled in pieces, and its embedding is their mean, weighted by length.
    """

    embedders: dict[str, InstanceOf[Embedder]]
    separator: InstanceOf[Separator]
    channel: NonNegativeInt | None = None
    seconds: PositiveFloat | None = None
    device: str = "auto"

    def identity(self, need: Need) -> dict[str, Any]:
        """Everything but the audio that changes this vector."""
        name, stream = need
        separation = None if stream == MIXTURE else self.separator.get_params()
        return self.embedders[name].identity() | {"stream": [stream, separation], "audio": [self.channel, self.seconds]}

    def needs(self, streams: Iterable[str]) -> frozenset[Need]:
        return frozenset((name, stream) for name in self.embedders for stream in streams)

    def run(self, jobs: Iterable[Job]) -> Iterator[tuple[Job, Vectors | AudioError]]:
        """Each job's vectors, or what is wrong with its audio, in order and as soon as they are known."""
        device = resolve_device(self.device)
        decoded = chain.from_iterable(ordered_map(self._open, jobs, min(cores(), _MAX_DECODERS)))
        batches = _batches(decoded, 0 if device.type == "cpu" else _GPU_BATCH_SAMPLES)
        total: Vectors = {}
        length = 0
        for piece, vectors in chain.from_iterable(map_on_cores(self._compute, batches, device)):
            if isinstance(piece.samples, torch.Tensor):
                length += len(piece.samples)
                share = len(piece.samples) / length
                total = {need: total[need].lerp(new, share) if total else new for need, new in vectors.items()}
            if not piece.last:
                continue
            if isinstance(piece.samples, AudioError):
                yield piece.job, piece.samples
            elif not all(vector.isfinite().all() for vector in total.values()):
                yield piece.job, AudioError("its samples are too large to embed")
            else:
                yield piece.job, total
            total, length = {}, 0

    def _open(self, job: Job) -> Iterator[_Piece]:
        """Decode the first piece now, in a decoder's thread, and any others when they are asked for."""
        stream = self._pieces(job)
        return chain(list(islice(stream, 1)), stream)

    def _pieces(self, job: Job) -> Iterator[_Piece]:
        try:
            if isinstance(job.source, AudioError):
                raise job.source
            if isinstance(job.source, Path):
                rate, blocks = reading.probe(job.source, self.channel), reading.read_blocks(job.source, self.channel)
            else:
                rate, blocks = job.source[1], iter([job.source[0]])
            if self.seconds is not None:
                blocks = _first_samples(blocks, max(1, round(self.seconds * rate)))
            stream = pieces(blocks, PIECE_SECONDS * rate)
            current = next(stream)
            for following in stream:
                yield _Piece(job, current, rate, last=False)
                current = following
            yield _Piece(job, current, rate)
        except AudioError as error:
            yield _Piece(job, error.with_traceback(None))

    def _compute(self, batch: list[_Piece]) -> list[tuple[_Piece, Vectors]]:
        """The audio goes to the device once, and only the embeddings come back."""
        results: list[Vectors] = [{} for _ in batch]
        alike: dict[tuple[int, int, frozenset[Need]], dict[int, torch.Tensor]] = {}
        for number, piece in enumerate(batch):
            if isinstance(piece.samples, torch.Tensor):
                alike.setdefault((piece.rate, len(piece.samples), piece.job.needs), {})[number] = piece.samples
        for (rate, _, needs), members in alike.items():
            streams = {MIXTURE: torch.stack(list(members.values())).to(resolve_device(self.device))}
            if any(stream != MIXTURE for _, stream in needs):
                streams |= dict(zip(STEMS, map(peak_normalise, self.separator(streams[MIXTURE])), strict=True))
            vectors = {(name, stream): self.embedders[name].embed(streams[stream], rate) for name, stream in needs}
            for need, rows in vectors.items():
                for number, row in zip(members, rows.cpu(), strict=True):
                    results[number][need] = row
        return list(zip(batch, results, strict=True))


def _first_samples(blocks: Iterator[torch.Tensor], count: int) -> Iterator[torch.Tensor]:
    for block in blocks:
        yield block[:count]
        if (count := count - len(block)) <= 0:
            return


def _batches(stream: Iterable[_Piece], samples: int) -> Iterator[list[_Piece]]:
    batch, size = [], 0
    for piece in stream:
        batch.append(piece)
        size += len(piece.samples) if isinstance(piece.samples, torch.Tensor) else 0
        if size >= samples or len(batch) == 128:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
