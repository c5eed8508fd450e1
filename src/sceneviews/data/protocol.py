"""A data set's splits, with all that is wrong with them."""

from collections.abc import Collection
from dataclasses import dataclass

from sceneviews.core.records import LOCATION, Corpus, Split
from sceneviews.data import checks
from sceneviews.data.splits import Splits


@dataclass(frozen=True)
class Protocol:
    splits: list[Split]
    final: Split
    """What the saved model is trained on. With one split, it is that split."""
    problems: list[str]
    notes: list[str]


def make_protocol(corpus: Corpus, contents: list[str], settings: Splits, groups_in_use: Collection[str]) -> Protocol:
    """`contents` names each clip's audio or vector, and is equal for copies."""
    splits = settings.make(corpus, contents)
    spelt = [name for name in corpus.groups() if name in {LOCATION, "city", "device", *groups_in_use}]
    problems = checks.spellings(corpus, spelt) + checks.classes(corpus, splits) + checks.leaks(corpus, contents, splits)
    final = splits[0] if len(splits) == 1 else settings.final(corpus, contents, splits)
    return Protocol(splits, final, problems, [])
