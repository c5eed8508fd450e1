"""Paper 1's studies that are not sweeps: separation quality (Fig. 6) and classes held out of training (Fig. 11)."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sceneviews.core.errors import SceneviewsError, listing
from sceneviews.core.files import write_json
from sceneviews.core.hardware import resolve_device
from sceneviews.core.records import STEMS, Split
from sceneviews.data import synthesis
from sceneviews.evaluation.metrics import ranking_area
from sceneviews.evaluation.similarity import si_snr
from sceneviews.experiments import preparation, run_folder
from sceneviews.experiments.recipe import Config, Recipe
from sceneviews.experiments.selection import train
from sceneviews.pipeline.novelty import DEFAULT_SHARE
from sceneviews.reporting import figures
from sceneviews.reporting.page import Page, Section, percent, plain_table

LEVELS = {"Low": 10, "Medium": 0, "High": -10}
"""Difficulty, as the foreground's level over the background's in decibels."""
_MIXTURES_A_SCENE = 4
_SECONDS = 10


def publish(folder: Path, config: Config, title: str, summary: str, section: Section, metrics: dict[str, Any]) -> str:
    with run_folder.new_results(folder, config) as draft:
        Page(title, summary, [section]).write(draft / run_folder.REPORT)
        write_json(draft / run_folder.METRICS, metrics)
    return "\n\n".join([title, plain_table(section.table), f"{summary}\nReport: {folder / run_folder.REPORT}"])


def separation(config: Config) -> str:
    """Separate synthetic mixtures with known stems. Returns the text for a terminal."""
    separator = Recipe.of(config).extractor.separator
    with run_folder.claim(config["output_dir"], "study-separation", config["overwrite"]) as folder:
        scenes = [(scene, number) for scene in synthesis.SCENES for number in range(_MIXTURES_A_SCENE)]
        stems = np.array(
            [synthesis.soundscape(scene, number, 0, 0, _SECONDS, config["seed"]) for scene, number in scenes]
        )
        stems *= 0.02 / stems.std(-1, keepdims=True)
        gains = {}
        for level, decibels in LEVELS.items():
            truth = stems * np.array([[10 ** (decibels / 20)], [1]])
            mixtures = truth.sum(1)
            found = (
                torch.stack(separator(torch.from_numpy(mixtures).to(resolve_device(config["device"]))), 1).cpu().numpy()
            )
            gains[level] = si_snr(found, truth) - si_snr(mixtures[:, None], truth)
        medians = {
            level: dict(zip(STEMS, np.median(values, 0).tolist(), strict=True)) for level, values in gains.items()
        }
        table: list[list[object]] = [
            ["Difficulty", "Foreground level (dB)", *(f"Median gain, {stem} (dB)" for stem in STEMS)]
        ]
        table += [
            [level, LEVELS[level], *(f"{gain:.1f}" for gain in found.values())] for level, found in medians.items()
        ]
        panels = {
            f"SI-SNR improvement, {stem} (dB)": [values[:, n] for values in gains.values()]
            for n, stem in enumerate(STEMS)
        }
        guide = (
            "Above zero, a stem is closer to its source than the mixture was. A stem that dominates has little to gain."
        )
        section = Section("SI-SNR improvement", guide, figures.boxes(list(LEVELS), panels, "Difficulty"), table)
        summary = f"{len(scenes)} synthetic mixtures of {_SECONDS} s at each level."
        return publish(
            folder,
            config,
            "Separation of synthetic mixtures",
            summary,
            section,
            {"synthetic": True, "median_gain_db": medians},
        )


def open_set(config: Config, held_out: list[str] | None) -> str:
    """Train without some classes, and measure how far their test clips lie from the known ones, on the first split."""
    plan = preparation.check(Recipe.of(config))
    classes = plan.corpus.classes()
    held_out = held_out or sorted(
        np.random.default_rng(config["seed"]).permutation(classes)[: max(1, len(classes) // 5)].tolist()
    )
    if not set(held_out) <= set(classes) or len(set(classes) - set(held_out)) < 2:
        raise SceneviewsError(f"--hold-out must leave at least two of these classes: {listing(classes, 30)}")
    with run_folder.claim(config["output_dir"], "study-open-set", config["overwrite"]) as folder:
        plan = preparation.extract(plan)
        data, split = preparation.load(plan), plan.splits[0]
        unseen = np.array([clip.label in held_out for clip in plan.corpus.clips])
        labels = data.labels.where(torch.from_numpy(~unseen), len(classes)).unique(return_inverse=True)[1]
        known = [number for number, name in enumerate(classes) if name not in held_out]
        data = replace(data, labels=labels, names=None if data.names is None else data.names[known])
        rounds = tuple(
            (fit[~unseen[fit]], held[~unseen[held]]) for fit, held in split.validation if not unseen[held].all()
        )
        strange = unseen[split.test]
        if not rounds or strange.all() or not strange.any():
            raise SceneviewsError(
                "this study needs validation clips, and test clips of both known and held-out classes"
            )
        pipeline = train(
            plan.recipe, data, Split(split.name, split.train[~unseen[split.train]], split.test, rounds)
        ).pipeline
        distances = pipeline.score(data.take(split.test), plan.recipe.adapt, plan.recipe.usual_mix)[1]
        threshold = pipeline.threshold(DEFAULT_SHARE)
        far = distances > threshold
        metrics: dict[str, Any] = {
            "held_out": held_out,
            "synthetic": plan.corpus.synthetic,
            "threshold": threshold,
            "held_out_marked_unknown": float(far[strange].mean()),
            "known_marked_unknown": float(far[~strange].mean()),
            "area_under_roc": ranking_area(distances[strange], distances[~strange]),
        }
        shown = ("held_out_marked_unknown", "known_marked_unknown", "area_under_roc")
        table = [["Measure", "%"], *([key.replace("_", " ").capitalize(), percent(metrics[key])] for key in shown)]
        figure = figures.histograms(
            {"Known classes": distances[~strange], "Held-out classes": distances[strange]},
            "Distance to the nearest class mean",
        )
        guide = f"Held-out clips should lie further right. The threshold, set on validation clips, is {threshold:.2f}."
        section = Section("Out-of-set distances", guide, figure, table)
        return publish(
            folder,
            config,
            f"Open set: {plan.corpus.name}",
            f"Held out of training: {listing(held_out)}.",
            section,
            metrics,
        )
