"""How a system and its baseline hold when the test clips come through other microphones, rates and levels."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from sceneviews.audio import reading
from sceneviews.audio.recorders import Recorders
from sceneviews.audio.waveforms import resample
from sceneviews.core.errors import AudioError, SceneviewsError
from sceneviews.core.records import MIXTURE, EmbeddingSet
from sceneviews.experiments import preparation, run_folder
from sceneviews.experiments.preparation import Plan
from sceneviews.experiments.recipe import Config, Recipe
from sceneviews.experiments.scoring import evaluate
from sceneviews.experiments.studies import publish
from sceneviews.extraction.batching import Job
from sceneviews.inference.sources import clip_sounds
from sceneviews.reporting import figures
from sceneviews.reporting.page import Section, percent

log = logging.getLogger(__name__)
Change = Callable[[torch.Tensor, int, int], tuple[torch.Tensor, int]]
"""From a clip's samples, rate and number to other samples and their rate."""
UNCHANGED = "unchanged"
_RATES = (16_000, 8_000)
_QUIETER_DB = 20
_MICROPHONE_GAINS_DB = (-12, 0)


def recorder_study(config: Config, microphones: Path | None) -> str:
    """Train on the clips as they are, in every fold, and score changed test clips. Returns the text for a terminal."""
    plan = preparation.check(Recipe.of(config))
    if plan.corpus.vectors:
        raise SceneviewsError(f"this study changes the test clips' audio, and {plan.corpus.name} has only embeddings")
    changes = _changes(plan, microphones, config["seed"])
    with run_folder.claim(config["output_dir"], "study-recorders", config["overwrite"]) as folder:
        plan = preparation.extract(plan)
        data = preparation.load(plan)
        scores: dict[str, list[list[float]]] = {name: [] for name in (UNCHANGED, *changes)}
        for number, split in enumerate(plan.splits, 1):
            log.info("Training and scoring split %d of %d.", number, len(plan.splits))
            fold, test = evaluate(plan.recipe, data, split, lambda stage: None), data.take(split.test)
            for name, found in scores.items():
                heard = test if name == UNCHANGED else _heard(plan, split.test, test, changes[name])
                predicted = [
                    system.score(heard, plan.recipe.adapt, plan.recipe.usual_mix)[0].argmax(1)
                    for system in (fold.pipeline, fold.baseline)
                ]
                found.append([float(np.mean(labels == test.labels.numpy())) for labels in predicted])

        means = {name: np.mean(found, 0).tolist() for name, found in scores.items()}
        table: list[list[object]] = [["Test clips", "System (%)", "Baseline (%)"]]
        table += [[name, percent(own), percent(plain)] for name, (own, plain) in means.items()]
        series = dict(zip(("System", "Baseline"), zip(*means.values(), strict=True), strict=True))
        figure = figures.bars(list(means), series, "Test accuracy (%)", "Test clips")
        guide = "A system that holds on a new recorder has bars of about one length."
        section = Section("Accuracy on changed test clips", guide, figure, table)
        metrics = {
            "synthetic": plan.corpus.synthetic,
            "accuracy": {name: own for name, (own, _) in means.items()},
            "baseline_accuracy": {name: plain for name, (_, plain) in means.items()},
        }
        tested = sum(len(split.test) for split in plan.splits)
        summary = (
            "The system and its baseline were trained without these changes. "
            f"Each row scores the same {tested:,} test clips, so one clip is {100 / tested:.2g} points."
        )
        return publish(folder, config, f"Other recorders: {plan.corpus.name}", summary, section, metrics)


def _changes(plan: Plan, microphones: Path | None, seed: int) -> dict[str, Change]:
    changes: dict[str, Change] = {}
    if microphones is None:
        changes["other simulated recorders"] = partial(_simulated, Recorders(seed=seed))
    else:
        trained_with = plan.recipe.extractor.recorders
        recorders = Recorders(microphones, seed)
        if trained_with and set(trained_with.identity()["responses"]) & set(recorders.identity()["responses"]):
            raise SceneviewsError("--microphones and views.impulse_responses share a response; keep them apart")
        changes["measured microphones"] = partial(_measured, recorders)
    for rate in _RATES:
        if rate < (plan.recipe.extractor.max_rate or 0):
            changes[f"at {rate // 1000} kHz"] = partial(_at_rate, rate)
    changes[f"{_QUIETER_DB} dB quieter"] = lambda samples, rate, number: (samples * 10 ** (-_QUIETER_DB / 20), rate)
    return changes


def _simulated(recorders: Recorders, samples: torch.Tensor, rate: int, number: int) -> tuple[torch.Tensor, int]:
    """Training numbers its recorders from one, so it never meets these. The clip keeps about its own level."""
    heard = recorders.play(samples[None], rate, 0, [number])[0]
    return heard * (samples.norm() / heard.norm().clamp_min(1e-9)), rate


def _measured(recorders: Recorders, samples: torch.Tensor, rate: int, number: int) -> tuple[torch.Tensor, int]:
    random = np.random.default_rng([recorders.seed, number])
    heard = recorders.through_responses(samples[None], rate, [random])[0]
    gain = 10 ** (random.uniform(*_MICROPHONE_GAINS_DB) / 20)
    return heard * (gain * samples.norm() / heard.norm().clamp_min(1e-9)), rate


def _at_rate(lower: int, samples: torch.Tensor, rate: int, number: int) -> tuple[torch.Tensor, int]:
    return (resample(samples[None], rate, lower)[0], lower) if lower < rate else (samples, rate)


def _heard(plan: Plan, rows: np.ndarray, clips: EmbeddingSet, change: Change) -> EmbeddingSet:
    """These clips, embedded after the change."""
    extractor = plan.recipe.extractor
    streams = {MIXTURE, *plan.recipe.schemes[0].streams}

    def jobs() -> Iterator[Job]:
        for place, sound in clip_sounds([plan.corpus.clips[row] for row in rows], extractor.channel):
            if isinstance(sound, Path):
                sound = reading.read(sound, extractor.channel)
            if not isinstance(sound, AudioError):
                sound = change(*sound, int(rows[place.source]))
            yield Job(sound, extractor.needs(streams), place)

    heard = {name: torch.empty_like(clips.streams[name]) for name in streams}
    for job, result in extractor.run(jobs()):
        if isinstance(result, AudioError):
            raise SceneviewsError(f"{job.tag.name}: {result}")
        for name, vectors in heard.items():
            vectors[job.tag.source] = torch.cat([result[embedder, name] for embedder in extractor.embedders])
    return replace(clips, streams=heard)
