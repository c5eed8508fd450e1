"""From recordings to vectors. Decoding, batching and the device's work each have their threads, and overlap."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import Any

import torch
from pydantic import InstanceOf, NonNegativeInt, PositiveFloat, PositiveInt

from sceneviews.audio import levels, reading
from sceneviews.audio.recorders import Recorders
from sceneviews.audio.waveforms import PIECE_SECONDS, peak_normalise, pieces, resample
from sceneviews.core.component import Component
from sceneviews.core.cores import cores, map_on_cores, ordered_map
from sceneviews.core.errors import AudioError
from sceneviews.core.hardware import resolve_device
from sceneviews.core.records import LAYERS, MAX_RECORDERS, MIXTURE, STEMS, recorder_streams
from sceneviews.embedders.base import Embedder
from sceneviews.extraction.batching import Batch, Job, Need, Piece, Stack, batches, read_ahead
from sceneviews.separation.stems import Separator

Vectors = dict[Need, torch.Tensor]
SILENT: Need = ("audio", "silent")
"""In every result: the share of the clip that lies in silent pieces."""
UNCONVERGED: Need = ("audio", "unconverged")
"""In a result with stems: the share of the clip whose separation did not converge."""
_RECORDER_NUMBERS = {name: number for number, name in enumerate(recorder_streams(MAX_RECORDERS), 1)}
_MAX_DECODERS = 8


def is_silent(result: Vectors) -> bool:
    return bool(result[SILENT] >= 1)


class Extractor(Component):
    """`channel` picks one channel in place of their mean, and `seconds` keeps only the start of each recording.

    Audio of a higher sample rate than `max_rate` is first cut to that rate, so that a model never meets frequencies
    that its training audio lacked. A long recording is handled in pieces, and its vector is their weighted mean.
    """

    embedders: dict[str, InstanceOf[Embedder]]
    separator: InstanceOf[Separator]
    channel: NonNegativeInt | None = None
    seconds: PositiveFloat | None = None
    device: str = "auto"
    max_rate: PositiveInt | None = None
    recorders: InstanceOf[Recorders] | None = None

    def identity(self, need: Need) -> dict[str, Any]:
        """Everything but the audio and `max_rate` that changes this vector."""
        name, stream = need
        settings = None
        if stream in STEMS or need == UNCONVERGED:
            settings = self.separator.get_params()
        elif stream in _RECORDER_NUMBERS and self.recorders is not None:
            settings = self.recorders.identity()
        embedder = {} if need in (SILENT, UNCONVERGED) else self.embedders[name].identity()
        return embedder | {"stream": [stream, settings], "audio": [self.channel, self.seconds]}

    def needs(self, streams: Iterable[str]) -> frozenset[Need]:
        return frozenset((name, stream) for stream in streams for name in self.embedders)

    def layers(self) -> dict[str, int]:
        """The blocks of the layers' stream, with their embedder's name in front if there are several."""
        several = len(self.embedders) > 1
        return {
            f"{name}/{block}" if several else block: width
            for name, embedder in self.embedders.items()
            for block, width in embedder.layout().items()
        }

    def run(self, jobs: Iterable[Job]) -> Generator[tuple[Job, Vectors | AudioError], None, None]:
        """Each job's vectors, or what is wrong with its audio, in order and as soon as they are known."""
        device = resolve_device(self.device)
        decoded = chain.from_iterable(ordered_map(self._open, jobs, min(cores(), _MAX_DECODERS)))
        total: Vectors = {}
        length = 0
        with closing(read_ahead(batches(decoded, device))) as ready:
            for piece, vectors in chain.from_iterable(map_on_cores(self._compute, ready, device)):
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

    def trace(self, samples: torch.Tensor, rate: int, streams: Iterable[str]) -> dict[str, torch.Tensor]:
        """One piece's mixture or layers, (clips, samples) to (clips, dim), as plain tensor code for export."""
        found = {}
        for stream in streams:
            blocks: list[torch.Tensor] = []
            for embedder in self.embedders.values():
                network = embedder.network()
                if stream == LAYERS:
                    blocks += embedder.blocks(
                        resample(levels.at_one_level(samples), rate, network.sample_rate)
                    ).values()
                else:
                    blocks.append(network(resample(samples, rate, network.sample_rate)))
            found[stream] = torch.cat(blocks, 1)
        return found

    def _open(self, job: Job) -> Iterator[Piece]:
        """Decode the first piece now, in a decoder's thread, and any others when they are asked for."""
        stream = self._pieces(job)
        return chain(list(islice(stream, 1)), stream)

    def _pieces(self, job: Job) -> Iterator[Piece]:
        blocks: Iterator[torch.Tensor]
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
                yield Piece(job, current, rate, last=False)
                current = following
            yield Piece(job, current, rate)
        except AudioError as error:
            yield Piece(job, error.with_traceback(None))

    def _compute(self, batch: Batch) -> list[tuple[Piece, Vectors]]:
        """The audio goes to the device once. All the work is queued there before any result is waited for."""
        queued = [(stack, self._vectors(stack)) for stack in batch.stacks]
        results: dict[Piece, Vectors] = {piece: {} for piece in batch.pieces}
        for stack, vectors in queued:
            for need, rows in vectors.items():
                for piece, row in zip(stack.pieces, rows.cpu(), strict=True):
                    results[piece][need] = row
        return list(results.items())

    def _vectors(self, stack: Stack) -> Vectors:
        samples = stack.samples.to(resolve_device(self.device), non_blocking=True)
        rate, needs = stack.pieces[0].rate, stack.pieces[0].job.needs - {SILENT}
        vectors = {SILENT: levels.is_silent(samples).float()[:, None]}
        if self.max_rate is not None and rate > self.max_rate:
            samples, rate = resample(samples, rate, self.max_rate), self.max_rate

        streams = {stream for _, stream in needs}
        plain = {MIXTURE: samples}
        if streams & set(STEMS):
            stems, converged = self.separator.with_convergence(samples)
            plain |= dict(zip(STEMS, map(peak_normalise, stems), strict=True))
            vectors[UNCONVERGED] = (~converged).float()[:, None]
        for stream in sorted(streams):
            heard = plain[stream] if stream in plain else self._levelled(samples, rate, stream, stack)
            for name, embedder in self.embedders.items():
                if (name, stream) in needs:
                    embed = embedder.embed if stream in plain else embedder.embed_layers
                    vectors[name, stream] = embed(heard, rate)
        return vectors

    def _levelled(self, samples: torch.Tensor, rate: int, stream: str, stack: Stack) -> torch.Tensor:
        if stream == LAYERS:
            return levels.at_one_level(samples)
        assert self.recorders is not None
        return self.recorders.play(samples, rate, _RECORDER_NUMBERS[stream], [piece.job.seed for piece in stack.pieces])


def _first_samples(blocks: Iterator[torch.Tensor], count: int) -> Iterator[torch.Tensor]:
    for block in blocks:
        yield block[:count]
        count -= len(block)
        if count <= 0:
            return
