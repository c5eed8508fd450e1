"""From waveforms to stems: STFT, RPCA of the magnitudes, a mask and resynthesis."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

import torch
from pydantic import PositiveFloat, PositiveInt

from sceneviews.audio.arrays import as_clips
from sceneviews.audio.waveforms import as_waveforms, pieces
from sceneviews.core.component import Component, create
from sceneviews.core.cores import map_on_cores
from sceneviews.core.errors import SceneviewsError
from sceneviews.core.hardware import batch_size, in_batches
from sceneviews.separation.rpca import Solver, rpca

_PIECE_FRAMES = 5_625  # 30 s at 48 kHz
_OVERLAP_FRAMES = 192
_BYTES_PER_SAMPLE = 160


class Stems(NamedTuple):
    foreground: torch.Tensor
    background: torch.Tensor


class Block(NamedTuple):
    """A stretch of separated audio."""

    stems: torch.Tensor
    """(clips, 2, samples), foreground first."""
    converged: torch.Tensor
    """(clips,): whether RPCA met its tolerance."""


class Separator(Component):
    """Huang et al.'s RPCA separation, at the recording's own sample rate.

    The `binary` mask gives the foreground each bin where |S| > gain·|L|, and `soft` the share |S| / (|S| + gain·|L|).
    With either the stems add up to the input. `none` resynthesises S and L with the mixture's phase.
    """

    mask: Literal["binary", "soft", "none"] = "binary"
    gain: PositiveFloat = 1.0
    n_fft: PositiveInt = 1024
    hop: PositiveInt = 256
    sparsity: PositiveFloat = 1.0
    tolerance: PositiveFloat = 1e-4
    max_iterations: PositiveInt = 100
    solver: Solver = "auto"
    precision: Literal["float32", "float64"] = "float32"

    def __post_init__(self) -> None:
        if 2 * self.hop > self.n_fft:
            raise SceneviewsError("separation.hop must be at most half of separation.n_fft")

    def __call__(self, waveforms: Any) -> Stems:
        """Separate (..., samples), on the device that holds them. soundfile's (samples, channels) is one clip."""
        return self.with_convergence(as_clips(waveforms))[0]

    def with_convergence(self, waveforms: Any) -> tuple[Stems, torch.Tensor]:
        """The stems, and for each clip whether RPCA met its tolerance. Those of a clip that did not are less exact."""
        waveforms = as_waveforms(waveforms)
        clips = waveforms.reshape(-1, waveforms.shape[-1])

        def separate_whole(group: torch.Tensor) -> Block:
            stems, converged = zip(*self.stream([group], clips.device), strict=True)
            return Block(torch.cat(stems, -1), torch.stack(converged).all(0))

        groups = map_on_cores(separate_whole, clips.split(1 if clips.is_cpu else len(clips)), clips.device)
        stems, converged = (torch.cat(field) for field in zip(*groups, strict=True))
        return Stems(*(stem.reshape(waveforms.shape) for stem in stems.unbind(1))), converged.view(waveforms.shape[:-1])

    def stream(self, blocks: Iterable[torch.Tensor], device: torch.device) -> Iterator[Block]:
        """Separate blocks of (clips, samples), in bounded memory.

        Long audio is separated in overlapping pieces. Their cross-fade sums to one, so the stems still add up.
        """
        overlap = _OVERLAP_FRAMES * self.hop
        fade = torch.linspace(0, torch.pi / 2, overlap, device=device).sin().square()

        def separate_piece(piece: torch.Tensor) -> Block:
            converged = []

            def stems_of(clips: torch.Tensor) -> torch.Tensor:
                block = self._split(clips)
                converged.append(block.converged)
                return block.stems

            stems = in_batches(stems_of, piece.to(device), batch_size(device, _BYTES_PER_SAMPLE * piece.shape[-1]))
            return Block(stems, torch.cat(converged))

        previous = None
        for block in map_on_cores(separate_piece, pieces(blocks, _PIECE_FRAMES * self.hop, overlap), device):
            if previous is not None:
                yield Block(previous.stems[..., :-overlap], previous.converged)
                start = block.stems[..., :overlap]
                start.copy_(torch.lerp(previous.stems[..., -overlap:], start, fade))
            previous = block
        if previous is not None:
            yield previous

    def _split(self, clips: torch.Tensor) -> Block:
        samples = clips.shape[-1]
        clips = clips.to(getattr(torch, self.precision))
        # Scaling by a power of two is exact, and keeps the faintest and loudest clips within float32's range.
        scale = torch.ldexp(clips.new_ones(len(clips), 1), clips.abs().amax(-1, keepdim=True).frexp().exponent - 1)
        clips = clips / scale
        window = torch.hann_window(self.n_fft, dtype=clips.dtype, device=clips.device)
        spectra = torch.stft(clips, self.n_fft, self.hop, window=window, pad_mode="constant", return_complex=True)
        low_rank, sparse, _, converged = rpca(
            torch.hypot(spectra.real, spectra.imag),
            sparsity=self.sparsity,
            tolerance=self.tolerance,
            max_iterations=self.max_iterations,
            solver=self.solver,
        )
        if self.mask == "none":
            parts = [part * spectra.sgn() for part in (sparse, low_rank)]
        else:
            front, back = sparse.abs(), self.gain * low_rank.abs()
            share = front > back if self.mask == "binary" else front / (front + back).clamp_min(torch.finfo().tiny)
            foreground = spectra * share
            parts = [foreground, spectra - foreground]
        stems = [torch.istft(part, self.n_fft, self.hop, window=window, length=samples) for part in parts]
        return Block(torch.stack(stems, 1).mul_(scale[..., None]).float(), converged)


def separate(waveforms: Any, **settings: Any) -> Stems:
    """Split (..., samples) into `.foreground` and `.background`. The settings are those of `Separator`."""
    return create(Separator, settings)(waveforms)
