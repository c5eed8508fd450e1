"""Everything that can be found wrong with a data set before the slow work. Each check returns its findings."""

from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

import numpy as np

from sceneviews.core.errors import listing
from sceneviews.core.records import LOCATION, Clip, Corpus, Split
from sceneviews.data import cells

MAX_CLASSES = 1_000
_NAMED_FILES = 200


def missing_files(missing: list[Clip], total: int) -> str:
    example = Path(missing[0].path or "").absolute()
    text = (
        f"{total - len(missing):,} of {total:,} audio files found: {missing[0].id} was looked for in {example.parent}"
    )
    doubled = next(
        (first for first, second in zip(example.parts, example.parts[1:], strict=False) if first == second), None
    )
    if doubled:
        return f"{text}, where {doubled!r} is doubled; point dataset.root one folder higher"
    if len(missing) == total:
        return f"{text}; set dataset.root to the folder that the names start from"
    return f"{text}. Missing: {listing((clip.id for clip in missing), _NAMED_FILES)}"


def bad_files(causes: dict[str, str]) -> str:
    lines = listing((f"{name}: {cause}" for name, cause in causes.items()), _NAMED_FILES, "\n    ")
    return f"{len(causes)} recordings cannot be used; mend them, or set audio.skip_bad=true:\n    {lines}"


def odd_cells(corpus: Corpus, groups_in_use: Collection[str]) -> list[str]:
    """Slips in the labels, and in the groups that decide anything."""
    clips, groups = corpus.clips, corpus.groups()
    columns: dict[str, cells.Values] = {"label": [clip.label for clip in clips]}
    columns |= {name: groups[name] for name in groups if name in {LOCATION, "city", "device", *groups_in_use}}
    problems = []
    for name, values in columns.items():
        problems += cells.spellings(clips, values, name)
        if name == "label" or name in groups_in_use:
            problems += cells.failed_formulas(clips, values, name)
            if len(set(values)) <= MAX_CLASSES and name != LOCATION:
                problems += cells.slips(clips, values, name)
    return problems


def contradictions(corpus: Corpus) -> list[str]:
    """Whole files that are listed under several labels, as they are when a table's times were not recognised."""
    listed = defaultdict(list)
    for clip in corpus.clips:
        if clip.path and not clip.stretch:
            listed[clip.path].append(clip)
    torn = [clips for clips in listed.values() if len({clip.label for clip in clips}) > 1]
    if not torn:
        return []
    files = listing((f"{clips[0].id} ({listing((clip.origin for clip in clips), 3)})" for clips in torn), 4)
    return [
        f"these files are listed under more than one label: {files}. Give each one label or, if the rows are "
        "stretches of them, name the columns of seconds with dataset.columns.start and dataset.columns.end"
    ]


def classes(corpus: Corpus, splits: list[Split]) -> list[str]:
    labels = np.array([clip.label for clip in corpus.clips], dtype=object)
    names = set(labels)
    if not 2 <= len(names) <= MAX_CLASSES:
        return [f"there must be 2 to {MAX_CLASSES:,} classes, not {len(names):,}; check the label column"]
    problems, origins = [], {clip.label: clip.origin for clip in reversed(corpus.clips)}
    for split in splits:
        if not len(split.test):
            problems.append(
                f"no clip is left to test on{in_fold(split, splits)}, since each class has only one clip, file or "
                "location. Add more, give a test split or, at the risk of a flattering score, set "
                "splits.keep_together=none"
            )
        if absent := sorted(names - set(labels[split.train])):
            named = listing(f"{label} ({origins[label]})" for label in absent)
            problems.append(f"these classes have no training clips{in_fold(split, splits)}: {named}")
    return problems


def untested_classes(corpus: Corpus, splits: list[Split]) -> list[str]:
    tested = {corpus.clips[row].label for split in splits for row in split.test}
    untested = [label for label in corpus.classes() if label not in tested]
    return [f"These classes have no test clips, so no score covers them: {listing(untested)}."] if untested else []


def in_fold(split: Split, splits: list[Split]) -> str:
    return f" in fold {split.name}" if len(splits) > 1 else ""
