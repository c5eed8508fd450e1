"""Paper 1's analyses of separation and of nuisance attribute projection."""

import io
from collections.abc import Iterator

import numpy as np
import soundfile

from sceneviews.audio import reading
from sceneviews.core.records import STEMS
from sceneviews.evaluation.similarity import mutual_information
from sceneviews.reporting import figures
from sceneviews.reporting.analyses.subject import Subject, sample
from sceneviews.reporting.page import Section
from sceneviews.views.nuisance import NuisanceViews, remove

_EXAMPLE_SECONDS = 10
_CLIPS = 300
_MAX_COMPONENTS = 64


def separation(subject: Subject) -> Iterator[Section]:
    clip, extractor = subject.corpus.clips[subject.train_rows[0]], subject.extractor
    if clip.path is None or STEMS[0] not in subject.pipeline.scheme_.training_streams:
        return
    rate = reading.probe(clip.path)
    mixture = next(reading.read_blocks(clip.path, extractor.channel))[: _EXAMPLE_SECONDS * rate]
    stems = extractor.separator(mixture)
    signals = {
        "Recording": mixture.numpy(),
        "Background": stems.background.numpy(),
        "Foreground": stems.foreground.numpy(),
    }
    peak, sounds = max(np.abs(signal).max() for signal in signals.values()) or 1, {}
    for name, signal in signals.items():
        soundfile.write(buffer := io.BytesIO(), 0.9 * signal / peak, rate, format="WAV")
        sounds[name] = buffer.getvalue()
    guide = (
        "Steady sound should stay in the background, and brief events move to the foreground. "
        f"This is {clip.id} ({clip.label})."
    )
    yield Section("Before and after RPCA", guide, figures.spectrograms(signals, rate), audio=sounds)


def singular_values(subject: Subject) -> Iterator[Section]:
    if not isinstance(scheme := subject.pipeline.scheme_, NuisanceViews):
        return
    series = {
        f"{stem.capitalize()} basis": values[:_MAX_COMPONENTS].numpy()
        for stem, values in scheme.singular_values_.items()
    }
    figure = figures.curves(range(1, 1 + max(map(len, series.values()))), {"Singular value": series}, "Direction")
    yield Section(
        "The bases' singular values",
        "A sharp bend means that a few directions hold most of a stem's variation.",
        figure,
    )


def information(subject: Subject) -> Iterator[Section]:
    if not isinstance(scheme := subject.pipeline.scheme_, NuisanceViews):
        return
    rows = sample(len(subject.train), _CLIPS)
    centred = subject.known.original[rows] - scheme.mean_
    whole = NuisanceViews(_MAX_COMPONENTS, _MAX_COMPONENTS, scheme.basis)
    whole.fit(subject.pipeline.scaling_.transform(subject.data.take(subject.train_rows), subject.adapt))
    removal = {}
    for view, stem in zip(STEMS, reversed(STEMS), strict=True):
        basis = whole.bases_[stem]
        removal[f"{view.capitalize()} view"] = [
            mutual_information(centred.numpy(), remove(centred, basis[:, :count]).numpy()).mean()
            for count in range(basis.shape[1] + 1)
        ]
    figure = figures.curves(
        range(max(map(len, removal.values()))), {"Mutual information with the original": removal}, "Directions removed"
    )
    guide = "The fall shows how much of a clip's embedding each further direction takes away: 1 is nothing lost."
    yield Section("Mutual information against NAP components", guide, figure)

    front, back = subject.views(subject.train, rows)[:2]
    after = [view[rows].numpy() for view in list(subject.known.views.values())[:2]]
    pairs = {
        "Original, foreground view": (centred.numpy(), front),
        "Original, background view": (centred.numpy(), back),
        "The views, before the model": (front, back),
        "The views, after the model": (after[0], after[1]),
    }
    figure = figures.histograms(
        {name: mutual_information(*pair) for name, pair in pairs.items()}, "Mutual information of a clip's two vectors"
    )
    guide = (
        "Further right, the two representations of a clip share more. "
        "Short vectors, as after the model, give coarse values."
    )
    yield Section("Mutual information between representations", guide, figure)
