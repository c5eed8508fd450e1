"""Everything that can be found wrong with a data set before the slow work."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from sceneviews.core.errors import listing
from sceneviews.core.records import LOCATION, Clip, Corpus, Split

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


def spellings(corpus: Corpus, groups: Iterable[str]) -> list[str]:
    """Labels, or values of a group in use, that differ only in letter case or spacing."""
    columns = {"labels": [clip.label for clip in corpus.clips]}
    columns |= {f"{group} values": [clip.groups.get(group, "") for clip in corpus.clips] for group in groups}
    problems = []
    for what, values in columns.items():
        variants = defaultdict(list)
        for value in dict.fromkeys(values):
            variants[" ".join(value.casefold().split())].append(value)
        for rivals in [rivals for rivals in variants.values() if len(rivals) > 1][:10]:
            places = {
                rival: listing(
                    (clip.origin for clip, value in zip(corpus.clips, values, strict=True) if value == rival), 4
                )
                for rival in rivals
            }
            found = " and ".join(f"{rival!r} ({where})" for rival, where in places.items())
            problems.append(f"the {what} {found} differ only in case or spacing; spell them alike")
    return problems


def classes(corpus: Corpus, splits: list[Split]) -> list[str]:
    labels = np.array([clip.label for clip in corpus.clips], dtype=object)
    if not 2 <= len(set(labels)) <= MAX_CLASSES:
        return [f"there must be 2 to {MAX_CLASSES:,} classes, not {len(set(labels)):,}; check the label column"]
    problems = []
    for split in splits:
        where, counts = _where(split, splits), Counter(labels[split.train])
        if not len(split.test):
            problems.append(
                f"no clip is left to test on{where}; record more locations, or set splits.keep_together=none"
            )
        if absent := sorted(set(labels) - set(counts)):
            problems.append(f"these classes have no training clips{where}: {listing(absent)}")
        if small := sorted(label for label, count in counts.items() if count < 2):
            problems.append(f"these classes are too small, with one training clip{where}: {listing(small)}")
    return problems


def leaks(corpus: Corpus, contents: list[str], splits: list[Split]) -> list[str]:
    """Clips and locations on both sides of a split. Copies under other names count."""
    clips, problems = corpus.clips, list[str]()
    for split in splits:
        sides = [("test", split.train, split.test)]
        sides += [("validation", fit, held) for fit, held in split.validation if clips[held[0]].split == "validation"]
        for side, train, held in sides:
            where = f"both training and {side}{_where(split, splits)}"
            trained = {contents[row]: clips[row] for row in train}
            copies = [(trained[contents[row]], clips[row]) for row in held if contents[row] in trained]
            names = [first.id if first.id == second.id else f"{first.id} = {second.id}" for first, second in copies]
            if names:
                (corpus.notes if corpus.official else problems).append(
                    f"the same audio is in {where}: {listing(names)}"
                )
            places = [{clips[row].groups.get(LOCATION, "") for row in rows} for rows in (train, held)]
            if shared := sorted(places[0] & places[1] - {""}):
                problems.append(f"these locations are in {where}: {listing(shared)}; keep each on one side")
    return problems


def _where(split: Split, splits: list[Split]) -> str:
    return f" in fold {split.name}" if len(splits) > 1 else ""
