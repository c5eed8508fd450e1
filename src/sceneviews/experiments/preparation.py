"""From a recipe to checked splits, and from those to embeddings."""

import logging
import zlib
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch

from sceneviews.core import ranks
from sceneviews.core.cache import Cache
from sceneviews.core.errors import SceneviewsError, listing, refuse
from sceneviews.core.files import digest
from sceneviews.core.records import LAYERS, MIXTURE, STEMS, Corpus, EmbeddingSet, Split
from sceneviews.data import checks
from sceneviews.data.inspection import MISSING, Finding, inspect_clips
from sceneviews.data.protocol import make_protocol
from sceneviews.experiments.recipe import Recipe
from sceneviews.extraction.class_names import embed_names
from sceneviews.extraction.extractor import SILENT, UNCONVERGED
from sceneviews.extraction.store import FeatureStore, Request
from sceneviews.inference.rejection import may_be_silent
from sceneviews.views.base import DataOffer, ViewScheme

log = logging.getLogger(__name__)
_RATE_SHARE = 0.9
"""The model's bandwidth is that which this share of the training clips does not exceed."""


@dataclass(frozen=True)
class Plan:
    """A data set that passed the check, with a recipe that suits it."""

    recipe: Recipe
    corpus: Corpus
    findings: list[Finding]
    splits: list[Split]
    final: Split
    """What the saved model is trained on."""
    skipped: dict[str, str] = field(default_factory=dict)
    # `extract` fills in the rest.
    keys: list[str] = field(default_factory=list)
    """The hash of each clip's whole file."""
    silent: np.ndarray = field(default_factory=lambda: np.empty(0, bool))
    unconverged: int = 0
    computed: int = 0

    @property
    def contents(self) -> list[str]:
        """A quick hash of each clip's audio or vector, which is equal for copies."""
        return [finding.content for finding in self.findings]

    @property
    def labels(self) -> torch.Tensor:
        numbers = {label: number for number, label in enumerate(self.corpus.classes())}
        return torch.tensor([numbers[clip.label] for clip in self.corpus.clips])

    def silent_classes(self, split: Split) -> list[str]:
        """Those of which half or more of the training clips are silent. A stray dead clip does not make a class so."""
        labels, silent, classes = self.labels.numpy()[split.train], self.silent[split.train], self.corpus.classes()
        return [classes[label] for label in np.unique(labels) if silent[labels == label].mean() >= 0.5]

    def key(self) -> str:
        """Like `fingerprint`, but known before extraction. A large file's time stands in for its unread parts."""
        return self._digest([[finding.content, finding.changed] for finding in self.findings])

    def fingerprint(self) -> str:
        """Changes with the audio, the labels, the groups or the weights. It needs `extract`."""
        if self.corpus.vectors:
            return self._digest([f"row {number}" for number in range(len(self.findings))])
        stretches = [clip.stretch for clip in self.corpus.clips]
        return self._digest([self.keys, stretches] if any(stretches) else self.keys)

    def _digest(self, contents: object) -> str:
        clips = [(clip.label, clip.groups, clip.split, clip.fold) for clip in self.corpus.clips]
        sums = [zlib.crc32(rows.numpy().data) for rows in self.corpus.vectors.values()]
        embedders = self.recipe.extractor.embedders.values()
        return digest([clips, contents, sums or [embedder.fingerprint for embedder in embedders]])


def check(recipe: Recipe, training: bool = True) -> Plan:
    """Read the data set and raise one error with every problem. Without `training`, only the audio must be sound."""
    corpus = recipe.reader.read()
    if not corpus.clips:
        refuse([*corpus.problems, f"{corpus.name} lists no clips"])
    findings = inspect_clips(corpus, recipe.extractor.channel, Cache(recipe.cache_dir))
    bad = {row: finding.problem for row, finding in enumerate(findings) if finding.problem}
    if recipe.skip_bad and len(bad) < len(findings):
        return _plan(recipe, corpus, findings, bad, training)
    problems = list(corpus.problems)
    if missing := [corpus.clips[row] for row, cause in bad.items() if cause == MISSING]:
        problems.append(checks.missing_files(missing, len(findings)))
    if unreadable := {corpus.clips[row].id: cause for row, cause in bad.items() if cause != MISSING}:
        problems.append(checks.bad_files(unreadable))
    return _plan(recipe, replace(corpus, problems=problems), findings, {}, training)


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


def _plan(recipe: Recipe, corpus: Corpus, findings: list[Finding], bad: dict[int, str], training: bool) -> Plan:
    """Leave out the `bad` rows, split the rest, and fit the recipe to them."""
    skipped = {corpus.clips[row].id: cause for row, cause in bad.items()}
    corpus, remaining = without(corpus, bad)
    findings = [findings[row] for row in remaining]
    if not corpus.clips:
        refuse([checks.bad_files(skipped)])

    groups_in_use = [name for name in (recipe.adapt, recipe.splits.leave_out, recipe.schemes[0].group_name) if name]
    protocol = make_protocol(corpus, [finding.content for finding in findings], recipe.splits, groups_in_use)
    corpus = replace(corpus, notes=[*corpus.notes, *protocol.notes])
    offer = _offer(recipe, corpus)
    rates = [findings[row].rate for row in protocol.final.train if findings[row].rate]
    max_rate = int(np.quantile(rates, _RATE_SHARE, method="higher")) if rates else None
    recipe = recipe.suited_to(offer.of_rows(protocol.splits[0].train), max_rate)

    problems = list(corpus.problems)
    if training:
        problems += protocol.problems
        for split in protocol.splits:
            problems += recipe.problems(offer.of_rows(split.train), len(corpus.classes()))
    refuse(list(dict.fromkeys(problems)))
    if not corpus.vectors:
        for need in recipe.extractor.needs(recipe.schemes[0].training_streams):
            recipe.extractor.identity(need)  # Missing or wrong weights are named before any work.

    splits = [_with_usable_validation(split, recipe.schemes[0], offer) for split in protocol.splits]
    final = splits[0] if len(splits) == 1 else _with_usable_validation(protocol.final, recipe.schemes[0], offer)
    return Plan(recipe, corpus, findings, splits, final, skipped)


def _offer(recipe: Recipe, corpus: Corpus) -> DataOffer:
    if corpus.vectors:
        return DataOffer(corpus.groups(), set(STEMS) <= set(corpus.vectors), [])
    embedders = recipe.extractor.embedders
    return DataOffer(
        corpus.groups(),
        separable=True,
        embedders=list(embedders),
        layers=recipe.extractor.layers,
        recorders=min(embedder.affordable_recorders for embedder in embedders.values()),
        reads_text=any(embedder.reads_text for embedder in embedders.values()),
    )


def _with_usable_validation(split: Split, scheme: ViewScheme, offer: DataOffer) -> Split:
    """Holding clips out can leave too few groups for the views."""
    rounds = tuple((fit, held) for fit, held in split.validation if not scheme.problems(offer.of_rows(fit)))
    return replace(split, validation=rounds)


def _rows_by_stream(plan: Plan) -> dict[str, np.ndarray]:
    """Which clips need each stream. What only training reads is never made of a clip that is only tested."""
    scheme, labels = plan.recipe.schemes[0], plan.labels.numpy()
    trained, separated = np.zeros((2, len(labels)), bool)
    for split in (*plan.splits, plan.final):
        trained[split.train] = True
        separated |= scheme.rows_to_separate(labels, split)
    rows = {stream: separated if stream in STEMS else trained for stream in scheme.training_streams}
    return rows | {stream: np.ones(len(labels), bool) for stream in (MIXTURE, *scheme.streams)}


def _requests(plan: Plan) -> list[Request]:
    rows_by_stream, requests = _rows_by_stream(plan), []
    for row, (clip, finding) in enumerate(zip(plan.corpus.clips, plan.findings, strict=True)):
        needs = plan.recipe.extractor.needs(stream for stream, rows in rows_by_stream.items() if rows[row])
        requests.append(Request(Path(clip.path or ""), clip.stretch, finding.rate, needs, finding.length_in_doubt))
    return requests


def _store(plan: Plan) -> FeatureStore:
    return FeatureStore(plan.recipe.extractor, Cache(plan.recipe.cache_dir))


def extract(plan: Plan, training: bool = True) -> Plan:
    """Fill the cache. Clips that prove bad only now are an error or, if they may be skipped, leave the plan."""
    if plan.corpus.vectors:
        return replace(plan, silent=np.zeros(len(plan.findings), bool))
    store, requests = _store(plan), _requests(plan)
    outcome = store.fill(requests, ranks.rank(), ranks.ranks())
    computed = plan.computed + sum(ranks.gather(outcome.computed))
    if outcome.failures:
        if not plan.recipe.skip_bad:
            refuse([checks.bad_files({plan.corpus.clips[row].id: cause for row, cause in outcome.failures.items()})])
        smaller = _plan(plan.recipe, plan.corpus, plan.findings, outcome.failures, training)
        return extract(replace(smaller, skipped=plan.skipped | smaller.skipped, computed=computed), training)

    log.info("Features: %d clips extracted, %d from the cache.", computed, max(0, len(requests) - computed))
    keys = [outcome.file_keys[row] for row in range(len(requests))]
    entries = [store.key(key, request) for key, request in zip(keys, requests, strict=True)]
    separates = STEMS[0] in plan.recipe.schemes[0].training_streams
    unconverged = int(np.count_nonzero(store.shares(entries, UNCONVERGED))) if separates else 0
    silent = store.shares(entries, SILENT) >= 1
    plan = replace(plan, keys=keys, silent=silent, unconverged=unconverged, computed=computed)
    return _without_dead_test_clips(plan) if training and silent.any() else plan


def _without_dead_test_clips(plan: Plan) -> Plan:
    """The saved model gives silence no class, so a classifier's lucky guess at it must not be scored."""
    splits, left_out = [], []
    for split in plan.splits:
        allowed, clips = plan.silent_classes(split), plan.corpus.clips
        silent = split.test[plan.silent[split.test]]
        dead = [row for row in silent if not may_be_silent(clips[row].label, allowed)]
        if len(dead) == len(split.test):
            raise SceneviewsError(f"every test clip is silent: {listing(clips[row].id for row in dead)}")
        splits.append(replace(split, test=split.test[~np.isin(split.test, dead)]))
        left_out += [clips[row].id for row in dead]
    if not left_out:
        return plan
    note = f"Silent test clips get no class from the saved model, and were not scored: {listing(left_out)}."
    corpus = replace(plan.corpus, notes=[*plan.corpus.notes, note])
    return replace(plan, corpus=corpus, splits=splits, final=splits[0] if len(splits) == 1 else plan.final)


def load(plan: Plan) -> EmbeddingSet:
    """The embeddings of a plan that has been extracted."""
    if plan.corpus.vectors:
        return EmbeddingSet(plan.corpus.vectors, plan.labels, plan.corpus.groups())
    extractor, store, rows_by_stream = plan.recipe.extractor, _store(plan), _rows_by_stream(plan)
    entries = [store.key(key, request) for key, request in zip(plan.keys, _requests(plan), strict=True)]
    streams, widths = {}, {}
    for stream, rows in rows_by_stream.items():
        wanted = [entry if is_wanted else None for entry, is_wanted in zip(entries, rows, strict=True)]
        blocks = {name: store.load(wanted, (name, stream)) for name in extractor.embedders}
        streams[stream] = torch.cat(list(blocks.values()), 1) if len(blocks) > 1 else next(iter(blocks.values()))
        if stream == MIXTURE:
            widths = {name: block.shape[1] for name, block in blocks.items()}
    reads_names = plan.recipe.schemes[0].reads_names
    return EmbeddingSet(
        streams,
        plan.labels,
        plan.corpus.groups(),
        widths,
        separated=rows_by_stream.get(STEMS[0]),
        layers=extractor.layers() if LAYERS in streams else {},
        names=embed_names(plan.corpus.classes(), extractor, store.cache) if reads_names else None,
        resolution=min(embedder.resolution for embedder in extractor.embedders.values()),
    )
