"""`sceneviews review`: a run's clips, ranked by how likely their labels are to be wrong."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sceneviews.audio import reading
from sceneviews.core.errors import SceneviewsError, listing
from sceneviews.core.records import LAYERS, Clip
from sceneviews.core.tables import write_csv
from sceneviews.evaluation.label_doubt import label_doubts
from sceneviews.experiments import preparation
from sceneviews.experiments.preparation import Plan
from sceneviews.experiments.recipe import Config, Recipe
from sceneviews.models.base import NoModel
from sceneviews.pipeline.projection import fit_projection
from sceneviews.reporting.page import Page, Section, Sound, Table, one_line, plain_table, table_of
from sceneviews.reporting.sounds import openings, playable
from sceneviews.views.base import SingleView
from sceneviews.views.layers import LayerViews

_FOLDS = 5
_PLAYED_SECONDS = 30
_PAGE_SECONDS = 3_000
"""All the sound of a page, which bounds it at about 32 MB."""
_PRINTED_CLIPS = 10


@dataclass(frozen=True)
class RankedClip:
    clip: Clip
    other_class: str
    """The likeliest class but the clip's own label, or "" if the clip cannot be judged."""
    doubt: float
    """The log odds of that class against the label."""
    label_probability: float
    other_probability: float


@dataclass(frozen=True)
class Review:
    """All clips of a data set, the most doubtful first."""

    dataset: str
    ranking: list[RankedClip]
    channel: int | None
    notes: list[str]

    def write_csv(self, path: Path) -> None:
        def number(value: float) -> float | None:
            return None if math.isnan(value) else round(value, 4)

        ranking = self.ranking
        columns: dict[str, list[object]] = {
            "rank": list(range(1, len(ranking) + 1)),
            "filename": [entry.clip.id for entry in ranking],
            "label": [entry.clip.label for entry in ranking],
            "label_probability": [number(entry.label_probability) for entry in ranking],
            "other_class": [entry.other_class for entry in ranking],
            "other_probability": [number(entry.other_probability) for entry in ranking],
            "doubt": [number(entry.doubt) for entry in ranking],
            "line": [entry.clip.line for entry in ranking],
        }
        write_csv(path, list(columns), zip(*columns.values(), strict=True))

    def page(self, top: int) -> Page:
        """The `top` most doubtful clips, each with its sound."""
        shown = self._judged()[:top]
        columns, notes = _columns(shown), list(self.notes)
        if any(entry.clip.path for entry in shown):
            seconds = min(_PLAYED_SECONDS, _PAGE_SECONDS / len(shown))
            columns["Listen"] = list(_sounds([entry.clip for entry in shown], seconds, self.channel))
            notes.append(
                f"Each player holds up to the first {seconds:.0f} seconds of its clip, raised to one level. "
                "The page holds this sound itself, so mind that before you share it."
            )
        else:
            notes.append("The data set holds ready embeddings, so there is nothing to listen to.")
        guide = (
            f"The first {len(shown):,} of {len(self.ranking):,} clips; review.csv ranks them all. A clip can be here "
            "because its label is wrong, because it holds two sounds, or only because it is unusual. Listen, correct "
            "your labels, and review again."
        )
        section = Section("The most doubtful labels", guide, table=table_of(columns), scrolls=False)
        return Page(f"Review of the labels of {self.dataset}", self._summary(), [section], notes)

    def terminal_summary(self) -> str:
        table: Table = table_of(_columns(self._judged()[:_PRINTED_CLIPS]))
        notes = [f"Note: {one_line(note)}" for note in self.notes]
        return "\n\n".join([plain_table(table), "\n".join([self._summary(), *notes])])

    def _judged(self) -> list[RankedClip]:
        return [entry for entry in self.ranking if entry.other_class]

    def _summary(self) -> str:
        judged = self._judged()
        doubted = sum(entry.doubt > 0 for entry in judged)
        return f"For {doubted:,} of {len(judged):,} clips, a classifier that never saw them prefers another class."


def _columns(entries: list[RankedClip]) -> dict[str, list[object]]:
    return {
        "Rank": list(range(1, len(entries) + 1)),
        "Clip": [entry.clip.id for entry in entries],
        "Label": [f"{entry.clip.label} ({entry.label_probability:.0%})" for entry in entries],
        "Likeliest other class": [f"{entry.other_class} ({entry.other_probability:.0%})" for entry in entries],
    }


def _sounds(clips: list[Clip], seconds: float, channel: int | None) -> list[Sound]:
    by_file: dict[Path, list[int]] = defaultdict(list)
    for row, clip in enumerate(clips):
        assert clip.path is not None
        by_file[clip.path].append(row)
    sounds = {}
    for path, rows in by_file.items():
        rate = reading.probe(path, channel)
        for place, samples in openings(path, [clips[row].stretch for row in rows], seconds, channel):
            sounds[rows[place]] = playable(samples, rate, np.abs(samples).max())
    return [sounds[row] for row in range(len(clips))]


def check_data(config: Config) -> Plan:
    """A run's data set as it is now, so that corrected labels count.

    Clips are judged by the embedder's layers if the run has put those in the cache, and else by the plain embedding.
    """
    plan = preparation.check(Recipe.of(config), training=False)
    scheme = LayerViews(joined=True) if LAYERS in plan.recipe.schemes[0].streams else SingleView()
    return replace(plan, recipe=replace(plan.recipe, schemes=[scheme]))


def review(plan: Plan) -> Review:
    """Cross-validate over all the clips, whatever their split."""
    plan = preparation.extract(plan, training=False)
    classes, clips = plan.corpus.classes(), plan.corpus.clips
    rows = np.array([row for row, clip in enumerate(clips) if not clip.derived])
    data = preparation.load(plan).take(rows)
    vectors = fit_projection(plan.recipe.scaling, plan.recipe.schemes[0], NoModel(device="cpu"), data)[1].embedding
    folds = plan.recipe.splits.folds(plan.corpus, plan.contents, _FOLDS, rows)
    doubts = label_doubts(vectors, data.labels, folds)

    ranking = []
    for place in doubts.ranking():
        entry = RankedClip(
            clips[rows[place]],
            classes[doubts.rival[place]],
            float(doubts.odds[place]),
            float(doubts.label_probability[place]),
            float(doubts.rival_probability[place]),
        )
        ranking.append(replace(entry, other_class="") if math.isnan(entry.doubt) else entry)
    unjudged = [entry.clip for entry in ranking if not entry.other_class]
    if len(unjudged) == len(ranking):
        raise SceneviewsError(
            "no label can be judged: that takes two classes, and clips of a class from two locations or recordings"
        )
    notes = [
        f"The clips were dealt into {len(set(folds))} folds, with each location, recording and copy kept whole. "
        "Each fold was predicted by a linear classifier that was fitted on the others' embeddings."
    ]
    if unjudged:
        notes.append(
            f"{len(unjudged):,} clips cannot be judged and come last, because their class has no clips from anywhere "
            f"else: {listing(sorted({clip.label for clip in unjudged}))}. Is one of these a misspelling?"
        )
    if plan.skipped:
        notes.append(f"{len(plan.skipped):,} clips were skipped: {listing(plan.skipped)}.")
    return Review(plan.corpus.name, ranking, plan.recipe.extractor.channel, notes)
