"""Paper 1's analyses of separation and of nuisance attribute projection."""

from collections.abc import Iterator

import numpy as np
import torch

from sceneviews.audio import reading
from sceneviews.core.records import STEMS
from sceneviews.evaluation.similarity import mutual_information
from sceneviews.reporting import figures
from sceneviews.reporting.analyses.fitted_split import FittedSplit, sample
from sceneviews.reporting.page import Section
from sceneviews.reporting.sounds import openings, playable
from sceneviews.views.nuisance import NuisanceViews, remove

_EXAMPLE_SECONDS = 10
_CLIPS = 300
_MAX_COMPONENTS = 64


def separation(split: FittedSplit, audio: bool) -> Iterator[Section]:
    """Spectrograms of one training clip and its stems. Only with `audio` does the page hold their sound."""
    clip, extractor = split.corpus.clips[split.train_rows[0]], split.extractor
    if clip.path is None or STEMS[0] not in split.scheme.training_streams:
        return
    rate = reading.probe(clip.path)
    ((_, mixture),) = openings(clip.path, [clip.stretch], _EXAMPLE_SECONDS, extractor.channel)
    stems = extractor.separator(torch.from_numpy(mixture))
    signals = {
        "Recording": mixture,
        "Background": stems.background.numpy(),
        "Foreground": stems.foreground.numpy(),
    }
    guide = (
        "Steady sound should stay in the background, and brief events move to the foreground. "
        f"This is {clip.id} ({clip.label})."
    )
    sounds = {}
    if audio:
        peak = max(np.abs(signal).max() for signal in signals.values())
        sounds = {name: playable(signal, rate, peak) for name, signal in signals.items()}
    else:
        guide += " The page holds none of its sound, unless it is made with sceneviews report --audio."
    yield Section("Before and after RPCA", guide, figures.spectrograms(signals, rate), audio=sounds)


def singular_values(split: FittedSplit) -> Iterator[Section]:
    if not isinstance(scheme := split.scheme, NuisanceViews):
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


def information(split: FittedSplit) -> Iterator[Section]:
    if not isinstance(scheme := split.scheme, NuisanceViews):
        return
    rows = sample(len(split.train), _CLIPS)
    centred = split.known.original[rows] - scheme.mean_
    whole = NuisanceViews(_MAX_COMPONENTS, _MAX_COMPONENTS, scheme.basis)
    whole.fit(split.scaled_training_clips())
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

    before, after = split.paired_views(rows)
    front, back = before[:2]
    pairs = {
        "Original, foreground view": (centred.numpy(), front),
        "Original, background view": (centred.numpy(), back),
        "The views, before the model": (front, back),
    }
    if split.pipeline.projection.model.projects:
        pairs["The views, after the model"] = after[0], after[1]
    figure = figures.histograms(
        {name: mutual_information(*pair) for name, pair in pairs.items()}, "Mutual information of a clip's two vectors"
    )
    guide = (
        "Further right, the two representations of a clip share more. "
        "Short vectors, as after the model, give coarse values."
    )
    yield Section("Mutual information between representations", guide, figure)
