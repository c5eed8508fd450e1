"""A data set's splits, with all that is wrong with them."""

from collections.abc import Collection
from dataclasses import dataclass

from sceneviews.core.records import Corpus, Split
from sceneviews.data import checks
from sceneviews.data.leaks import find_leaks
from sceneviews.data.splits import Divider, Splits


@dataclass(frozen=True)
class Protocol:
    splits: list[Split]
    final: Split
    """What the saved model is trained on. With one split, it is that split."""
    problems: list[str]
    notes: list[str]


def make_protocol(corpus: Corpus, contents: list[str], settings: Splits, groups_in_use: Collection[str]) -> Protocol:
    """`contents` names each clip's audio or vector, and is equal for copies."""
    divider = Divider(settings, corpus, contents)
    splits = divider.splits()
    final = splits[0] if len(splits) == 1 else divider.final(splits)
    problems = divider.problems + checks.odd_cells(corpus, groups_in_use) + checks.contradictions(corpus)
    if not divider.problems:  # A slip in a fold or a split would be named again, as a class without training clips.
        problems += checks.classes(corpus, splits)
    notes = [*divider.notes, *checks.untested_classes(corpus, splits)]
    for leak in find_leaks(corpus, divider.grouping, splits):
        if leak.tolerated:
            notes.append(f"{leak.text[0].upper()}{leak.text[1:]}.")
        else:
            problems.append(f"{leak.text}; {leak.remedy}")
    return Protocol(splits, final, list(dict.fromkeys(problems)), notes)
