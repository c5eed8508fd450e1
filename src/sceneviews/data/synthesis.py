"""Seeded synthetic soundscapes with known stems: a steady background, sparse events, and a city's colouring."""

import numpy as np

RATE = 16_000
# The background's resonance in Hz and its spectral slope, then the two kinds of event with their pitches in Hz.
# Each scene shares its background with one scene and its events with another, so both stems matter.
SCENES = {
    "harbour": (300, 1.0, (("chirp", 2400), ("horn", 330))),
    "park": (1500, 0.7, (("chirp", 2400), ("knock", 900))),
    "square": (700, 0.9, (("bell", 1100), ("knock", 900))),
    "station": (700, 1.0, (("bell", 1100), ("horn", 330))),
    "street": (300, 1.1, (("knock", 700), ("horn", 400))),
    "workshop": (1500, 0.8, (("knock", 700), ("bell", 1400))),
}


def soundscape(
    scene: str, city: int, location: int, take: int, seconds: float, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """The foreground and the background of one clip."""
    resonance, slope, events = SCENES[scene]
    key = [seed, city + 1, list(SCENES).index(scene) + 1, location + 1, take + 1]
    town, place, clip = (np.random.default_rng(key[:depth]) for depth in (2, 4, 5))
    samples = round(seconds * RATE)
    octaves = np.log2(np.fft.rfftfreq(samples, 1 / RATE).clip(40) / 40)
    time = np.arange(samples) / RATE

    def colouring(random: np.random.Generator, decibels: float) -> np.ndarray:
        gains: np.ndarray = 10 ** (np.interp(octaves, np.arange(9), random.normal(0, decibels, 9)) / 20)
        return gains

    centre = np.log2(resonance / 40) + place.normal(0, 0.25)
    shape = 2 ** (-slope * octaves / 2) * (1 + 2 * np.exp(-(((octaves - centre) / 0.5) ** 2)))
    noise = np.fft.rfft(clip.normal(size=samples)) * shape * colouring(place, 2) * colouring(clip, 1.5)
    background = np.fft.irfft(noise, samples)
    background *= 0.02 / background.std()

    foreground = np.zeros(samples)
    strays = [event for _, _, pair in SCENES.values() for event in pair]
    for _ in range(1 + clip.poisson(0.9 * seconds)):
        pool = strays if clip.random() < 0.2 else events
        kind, pitch = pool[clip.integers(len(pool))]
        sound = _event(kind, pitch * 2 ** clip.normal(0, 0.15), time[: RATE // 2], clip)
        start = clip.integers(max(1, samples - len(sound)))
        foreground[start : start + len(sound)] += 0.1 * 10 ** clip.normal(0, 0.2) * sound

    channel = colouring(town, 4) * 10 ** (place.normal(0, 3) / 20)
    return np.fft.irfft(np.fft.rfft(foreground) * channel, samples), np.fft.irfft(
        np.fft.rfft(background) * channel, samples
    )


def _event(kind: str, pitch: float, time: np.ndarray, random: np.random.Generator) -> np.ndarray:
    phase = 2 * np.pi * pitch * time
    sounds: dict[str, np.ndarray] = {
        "chirp": np.sin(phase * (1 + 1.5 * time)) * np.exp(-(((time - 0.1) / 0.05) ** 2)),
        "horn": sum(np.sin(n * phase) / n for n in range(1, 6)) * np.exp(-(((time - 0.2) / 0.12) ** 4)) / 2,
        "bell": (np.sin(phase) + np.sin(2.76 * phase) / 2) * np.exp(-time / 0.1),
        "knock": (np.sin(phase) + random.normal(size=len(time))) * np.exp(-time / 0.015) * 1.5,
    }
    return sounds[kind]
