"""From a recipe to checked splits, and from those to embeddings."""

import logging
import zlib
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from sceneviews.audio import reading
from sceneviews.core import ranks
from sceneviews.core.cache import Cache
from sceneviews.core.errors import AudioError, refuse
from sceneviews.core.files import digest
from sceneviews.core.hardware import cores, ordered_map
from sceneviews.core.records import MIXTURE, STEMS, Clip, Corpus, EmbeddingSet, Split
from sceneviews.data import checks
from sceneviews.data.protocol import make_protocol
from sceneviews.experiments.recipe import Recipe
from sceneviews.extraction.store import FeatureStore, Wanted
from sceneviews.views.base import Material

log = logging.getLogger(__name__)


@dataclass
class Plan:
    """A data set that passed the check, with a recipe that suits it."""

    recipe: Recipe
    corpus: Corpus
    contents: list[str]
    """The hash of each clip's audio."""
    splits: list[Split]
    final: Split
    """What the saved model is trained on."""
    separated: np.ndarray
    skipped: dict[str, str] = field(default_factory=dict)
    computed: int = 0

    def fingerprint(self) -> str:
        """Changes with the audio, the labels, the groups or the weights."""
        clips = [(clip.label, clip.groups, clip.split, clip.fold) for clip in self.corpus.clips]
        sums = [zlib.crc32(rows.numpy().data) for rows in self.corpus.vectors.values()]
        embedders = self.recipe.extractor.embedders.values()
        return digest([clips, self.contents, sums or [embedder.fingerprint for embedder in embedders]])


def check(recipe: Recipe, training: bool = True) -> Plan:
    """Read the data set and raise one error with every problem. Without `training`, only the audio must be sound."""
    corpus = recipe.reader.read()
    if not corpus.clips:
        refuse([*corpus.problems, f"{corpus.name} lists no clips"])
    if corpus.vectors:
        return _plan(recipe, corpus, [f"row {number}" for number in range(len(corpus.clips))], {}, training)

    cache, found = Cache(recipe.cache_dir), [clip.path is not None and clip.path.exists() for clip in corpus.clips]

    def inspect(clip: Clip) -> str | AudioError:
        assert clip.path is not None
        try:
            reading.probe(clip.path, recipe.extractor.channel)
            return cache.content_key(clip.path)
        except AudioError as error:
            return error

    present = [clip for clip, exists in zip(corpus.clips, found, strict=True) if exists]
    results = iter(tqdm(ordered_map(inspect, present, cores()), "Checking", len(present), False, delay=2, disable=None))
    keys = [next(results) if exists else AudioError("the file is missing") for exists in found]
    bad = {row: str(key) for row, key in enumerate(keys) if isinstance(key, AudioError)}
    contents = [str(clip.path) if row in bad else str(keys[row]) for row, clip in enumerate(corpus.clips)]
    if len(bad) == len(keys) or not recipe.skip_bad:
        if missing := [clip for clip, exists in zip(corpus.clips, found, strict=True) if not exists]:
            corpus.problems.append(checks.missing_files(missing, len(found)))
        if unreadable := {corpus.clips[row].id: cause for row, cause in bad.items() if found[row]}:
            corpus.problems.append(checks.bad_files(unreadable))
        bad = {}
    return _plan(recipe, corpus, contents, bad, training)


def without(corpus: Corpus, rows: Collection[int]) -> tuple[Corpus, np.ndarray]:
    """A corpus without some clips, and the rows that remain."""
    kept = np.ones(len(corpus.clips), bool)
    kept[list(rows)] = False
    places = kept.cumsum() - 1
    splits = [
        Split(split.name, *(places[side[kept[side]]] for side in (split.train, split.test))) for split in corpus.splits
    ]
    remaining = np.flatnonzero(kept)
    vectors = {name: stream[remaining] if rows else stream for name, stream in corpus.vectors.items()}
    clips = [corpus.clips[row] for row in remaining]
    return replace(corpus, clips=clips, splits=splits, vectors=vectors, notes=list(corpus.notes)), remaining


def _plan(recipe: Recipe, corpus: Corpus, contents: list[str], bad: dict[int, str], training: bool) -> Plan:
    skipped = {corpus.clips[row].id: cause for row, cause in bad.items()}
    corpus, remaining = without(corpus, bad)
    contents = [contents[row] for row in remaining]
    if not corpus.clips:
        refuse([checks.bad_files(skipped)])
    used = [recipe.adapt, recipe.splits.leave_out, recipe.schemes[0].get_params().get("group")]
    protocol = make_protocol(corpus, contents, recipe.splits, [name for name in used if name])
    corpus = replace(corpus, notes=[*corpus.notes, *protocol.notes])
    splits, groups = protocol.splits, corpus.groups()
    labels = np.array([clip.label for clip in corpus.clips], dtype=object)
    embedders = [] if corpus.vectors else list(recipe.extractor.embedders)
    separable = not corpus.vectors or set(STEMS) <= set(corpus.vectors)

    def material(rows: np.ndarray) -> Material:
        return Material({name: values[rows] for name, values in groups.items()}, separable, embedders)

    recipe = replace(recipe, schemes=[scheme.suited_to(material(splits[0].train)) for scheme in recipe.schemes])
    scheme, problems = recipe.schemes[0], corpus.problems
    if training:
        problems = problems + protocol.problems
        problems += [
            problem for split in splits for problem in recipe.problems(material(split.train), len(set(labels)))
        ]
    refuse(list(dict.fromkeys(problems)))
    for name in embedders:  # Missing or wrong weights, before any work.
        recipe.extractor.embedders[name].identity()

    fits = splits if len(splits) == 1 else [*splits, protocol.final]
    separated = np.full(len(labels), STEMS[0] in scheme.streams or bool(corpus.vectors))
    for number, split in enumerate(fits):
        usable = tuple(part for part in split.validation if not scheme.problems(material(part[0])))
        fits[number] = replace(split, validation=usable)
        for rows in [fit for fit, _ in usable] or [split.train]:
            separated[rows] |= scheme.to_separate(labels[rows])
    return Plan(recipe, corpus, contents, fits[: len(splits)], fits[-1], separated, skipped)


def extract(plan: Plan, training: bool = True) -> Plan:
    """Fill the cache. Clips that prove bad only now are an error or, if they may be skipped, leave the plan."""
    if plan.corpus.vectors:
        return plan
    recipe = plan.recipe
    needs = {False: recipe.extractor.needs([MIXTURE]), True: recipe.extractor.needs([MIXTURE, *STEMS])}
    wanted: Wanted = {}
    for clip, key, stems in zip(plan.corpus.clips, plan.contents, plan.separated.tolist(), strict=True):
        if stems or key not in wanted:
            wanted[key] = Path(clip.path or ""), needs[stems]
    outcome = FeatureStore(recipe.extractor, Cache(recipe.cache_dir)).fill(wanted, ranks.rank(), ranks.ranks())
    plan.computed += sum(ranks.gather(outcome.computed))
    bad = {row: outcome.failures[key] for row, key in enumerate(plan.contents) if key in outcome.failures}
    if not bad:
        log.info(
            "Features: %d recordings extracted, %d from the cache.", plan.computed, max(0, len(wanted) - plan.computed)
        )
        return plan
    if not recipe.skip_bad:
        refuse([checks.bad_files({plan.corpus.clips[row].id: cause for row, cause in bad.items()})])
    smaller = _plan(recipe, plan.corpus, plan.contents, bad, training)
    return extract(replace(smaller, skipped=plan.skipped | smaller.skipped, computed=plan.computed), training)


def load(plan: Plan) -> EmbeddingSet:
    """The embeddings of a plan that has been extracted."""
    numbers = {label: number for number, label in enumerate(plan.corpus.classes())}
    labels = torch.tensor([numbers[clip.label] for clip in plan.corpus.clips])
    if plan.corpus.vectors:
        return EmbeddingSet(plan.corpus.vectors, labels, plan.corpus.groups())
    extractor = plan.recipe.extractor
    store, streams = FeatureStore(extractor, Cache(plan.recipe.cache_dir)), {}
    for stream in plan.recipe.schemes[0].training_streams:
        keys = [
            key if stems or stream == MIXTURE else None
            for key, stems in zip(plan.contents, plan.separated, strict=True)
        ]
        blocks = {name: store.load(keys, (name, stream)) for name in extractor.embedders}
        streams[stream] = torch.cat(list(blocks.values()), 1)
    widths = {name: block.shape[1] for name, block in blocks.items()}
    return EmbeddingSet(streams, labels, plan.corpus.groups(), widths, plan.separated)
