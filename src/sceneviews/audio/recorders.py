"""Simulated recorders: what a clip might have sounded like through another microphone and recorder."""

import math
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sceneviews.audio.levels import at_one_level
from sceneviews.audio.waveforms import resample
from sceneviews.core.component import Component, Seed
from sceneviews.core.errors import AudioError, SceneviewsError
from sceneviews.core.files import file_digest

_VERSION = 1
"""Part of the cache key. Raise it with any change to the simulation."""
_FILTER_SECONDS = 0.1
_MAX_RESPONSE_SECONDS = 2
_LOWEST_HZ = 20
_OCTAVES = 12
_EQUALISER_POINTS_AN_OCTAVE = 2
_EQUALISER_DB = 4.0
_TILT_DB_AN_OCTAVE = 1.5
_HIGH_PASS_HZ = (20, 500)
_LOW_PASS_HZ = (2_500, 20_000)
_FILTER_ORDERS = (1, 2, 4, 8, 24)
_FLOOR_DB = -100
_GAIN_DB = 3.0
_NOISE_DB = (-90, -35)
"""Against the clip's own level."""


class Recorders(Component):
    """Each clip meets its own random recorders, which depend only on the clip and on `seed`.

    A recorder is a smooth random equaliser, a tilt, a high-pass and a low-pass filter, some hiss, and a gain. With
    `impulse_responses`, a folder of audio files, every other recorder is one of those in place of the filters.
    """

    impulse_responses: str | Path | None = None
    seed: Seed = 0

    def identity(self) -> dict[str, Any]:
        """All that changes what a recorder does."""
        return {"version": _VERSION, "seed": self.seed, "responses": [file_digest(path) for path in self._files]}

    def play(self, clips: torch.Tensor, rate: int, number: int, clip_seeds: list[int]) -> torch.Tensor:
        """(clips, samples) through each clip's recorder `number`, counted from 1, on the device that holds them."""
        randoms = [np.random.default_rng([self.seed, number, seed]) for seed in clip_seeds]
        if self._files and number % 2:
            filtered = self.through_responses(clips, rate, randoms)
        else:
            filtered = _convolve(clips, _minimum_phase(np.stack([_random_gains(random, rate) for random in randoms])))
        heard = at_one_level(filtered)
        for clip, random in zip(heard, randoms, strict=True):
            generator = torch.Generator(clips.device).manual_seed(int(random.integers(2**32)))
            hiss = torch.randn(len(clip), generator=generator, device=clips.device)
            clip += hiss * (clip.square().mean().sqrt() * 10 ** (random.uniform(*_NOISE_DB) / 20))
            clip *= random.choice([-1, 1]) * 10 ** (random.normal(0, _GAIN_DB) / 20)
        return heard

    @cached_property
    def _files(self) -> list[Path]:
        if self.impulse_responses is None:
            return []
        from sceneviews.audio.finding import find_audio

        if not (files := find_audio(Path(self.impulse_responses).expanduser())):
            raise SceneviewsError(f"{self.impulse_responses} is not a folder of impulse responses in audio files")
        return files

    @cached_property
    def responses(self) -> list[tuple[torch.Tensor, int]]:
        """The user's impulse responses, each with its sample rate."""
        from sceneviews.audio import reading

        found = []
        for path in self._files:
            try:
                rate = reading.probe(path)
                samples = next(reading.read_blocks(path))[: _MAX_RESPONSE_SECONDS * rate]
                if not samples.any():
                    raise AudioError("it is silent")
            except AudioError as error:
                raise SceneviewsError(f"the impulse response {path} cannot be used: {error}") from None
            found.append((samples / samples.norm(), rate))
        return found

    def through_responses(self, clips: torch.Tensor, rate: int, randoms: list[np.random.Generator]) -> torch.Tensor:
        """Each clip through one of the impulse responses, drawn by its own generator."""
        chosen = [self.responses[random.integers(len(self.responses))] for random in randoms]
        at_rate = [resample(samples[None], own_rate, rate)[0] for samples, own_rate in chosen]
        return _convolve(clips, torch.nn.utils.rnn.pad_sequence(at_rate, batch_first=True))


def _random_gains(random: np.random.Generator, rate: int) -> np.ndarray:
    """One recorder's response in decibels, at the frequencies of a real FFT."""
    taps = 2 ** math.ceil(math.log2(_FILTER_SECONDS * rate))
    hertz = np.fft.rfftfreq(taps, 1 / rate).clip(_LOWEST_HZ / 4)
    octaves = np.log2(hertz / _LOWEST_HZ)
    points = np.linspace(0, _OCTAVES, _OCTAVES * _EQUALISER_POINTS_AN_OCTAVE + 1)
    gains = np.interp(octaves, points, random.normal(0, _EQUALISER_DB, len(points)))
    gains += random.normal(0, _TILT_DB_AN_OCTAVE) * np.log2(hertz / 1_000)
    low_edge, high_edge = (np.exp(random.uniform(*np.log(span))) for span in (_HIGH_PASS_HZ, _LOW_PASS_HZ))
    gains -= 10 * np.log10(1 + (low_edge / hertz) ** (2 * random.choice(_FILTER_ORDERS[:2])))
    gains -= 10 * np.log10(1 + (hertz / high_edge) ** (2 * random.choice(_FILTER_ORDERS)))
    floored: np.ndarray = gains.clip(_FLOOR_DB)
    return floored


def _minimum_phase(decibels: np.ndarray) -> torch.Tensor:
    """The impulse responses with these gains that answer soonest, as microphones do. It folds the cepstrum."""
    cepstrum = np.fft.irfft(decibels * math.log(10) / 20)
    half = cepstrum.shape[-1] // 2
    cepstrum[:, 1:half] *= 2
    cepstrum[:, half + 1 :] = 0
    return torch.from_numpy(np.fft.irfft(np.exp(np.fft.rfft(cepstrum))))


def _convolve(clips: torch.Tensor, responses: torch.Tensor) -> torch.Tensor:
    from scipy.fft import next_fast_len

    size = next_fast_len(clips.shape[-1] + responses.shape[-1], real=True)
    spectra = torch.fft.rfft(clips, size) * torch.fft.rfft(responses.to(clips), size)
    filtered: torch.Tensor = torch.fft.irfft(spectra, size)[:, : clips.shape[-1]]
    return filtered
