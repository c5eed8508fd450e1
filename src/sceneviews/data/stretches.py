"""Stretches of long files as clips: checked against their files, cut to length, and each given a name."""

import math
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pydantic import Field

from sceneviews.audio import reading
from sceneviews.core.errors import AudioError, SceneviewsError, listing
from sceneviews.core.records import Clip, Corpus, Stretch

SegmentSeconds = Annotated[float, Field(ge=0.1)]
MAX_SEGMENTS = 1_000_000
_CUT_LENGTH_TOLERANCE = 0.1


def _length(path: Path, needed: float = math.inf) -> float | None:
    """In seconds. The header's word will do if it reaches `needed`. A file that cannot be read is named later."""
    try:
        stated = reading.stated_frames(path) / reading.probe(path)
        return stated if stated >= needed else reading.duration(path)
    except AudioError:
        return None


def checked_against_files(corpus: Corpus) -> Corpus:
    """Names the rows whose times lie outside their files, unless the files are those stretches, already cut out."""
    by_file: dict[Path, list[tuple[Clip, Stretch]]] = defaultdict(list)
    for clip in corpus.clips:
        if clip.stretch and clip.path:
            by_file[clip.path].append((clip, clip.stretch))
    outside, already_cut = [], 0
    for path, rows in by_file.items():
        length = _length(path, max(stretch.end for _, stretch in rows) - reading.END_TOLERANCE_SECONDS)
        if length is None:
            continue
        for clip, (start, end) in rows:
            if start >= length or end > length + reading.END_TOLERANCE_SECONDS:
                outside.append(f"{clip.origin} ({_span(start, end)} s of {clip.id}, which lasts {length:.2f} s)")
                if len(rows) == 1 and abs(end - start - length) < _CUT_LENGTH_TOLERANCE * length:
                    already_cut += 1
    if not outside:
        return corpus
    if all(len(rows) == 1 for rows in by_file.values()) and already_cut > max(len(outside), len(by_file)) / 2:
        note = "Each file is as long as its row's start and end say, so those are times in a source recording."
        return replace(whole_files(corpus), notes=[*corpus.notes, f"{note} The whole files are the clips."])
    problem = (
        f"{corpus.name}: these times lie outside their files: {listing(outside, 4)}. "
        "If they are not times within the files, set dataset.columns.start=none"
    )
    return replace(corpus, problems=[*corpus.problems, problem])


def whole_files(corpus: Corpus) -> Corpus:
    return replace(corpus, clips=[replace(clip, stretch=None) for clip in corpus.clips])


def as_clips(corpus: Corpus, segment: float | None) -> Corpus:
    """Cut to `segment` seconds if that is given, and name each stretch, as in `night.flac@60-65`."""
    clips = corpus.clips if segment is None else _segments(corpus.clips, segment)
    if not any(clip.stretch for clip in clips):
        return corpus
    real_paths = {path: path.resolve() for path in {clip.path for clip in clips} if path}
    distinct: dict[tuple[object, ...], Clip] = {}
    for clip in clips:  # Raven lists a selection once for each view of it.
        path = real_paths[clip.path] if clip.path else None
        name = f"{clip.id}@{_span(*clip.stretch)}" if clip.stretch else clip.id
        distinct.setdefault((path, clip.stretch, clip.label, clip.split, clip.fold), replace(clip, id=name, path=path))

    named, uses = [], Counter[str]()
    for clip in distinct.values():
        uses[clip.id] += 1
        named.append(clip if uses[clip.id] == 1 else replace(clip, id=f"{clip.id}#{uses[clip.id]}"))
    notes = list(corpus.notes)
    if repeated := [name for name, count in uses.items() if count > 1]:
        notes.append(f"These stretches have several labels, and a model gives only one: {listing(repeated, 4)}.")
    return replace(corpus, clips=named, notes=notes)


def _segments(clips: list[Clip], seconds: float) -> list[Clip]:
    """The last piece of a stretch takes up to half a segment more, so that none is a scrap."""
    pieces: list[Clip] = []
    for clip in clips:
        length = _length(clip.path) if clip.path and not clip.stretch else None
        start, end = clip.stretch or Stretch(0, length or 0)
        count = round((end - start) / seconds)
        if len(pieces) + count > MAX_SEGMENTS:
            raise SceneviewsError(f"dataset.segment={seconds:g} gives more than the limit of {MAX_SEGMENTS:,} clips")
        if count <= 1:
            pieces.append(clip)
            continue
        starts = [round(start + number * seconds, 6) for number in range(count)]
        pieces += [replace(clip, stretch=Stretch(*times)) for times in zip(starts, [*starts[1:], end], strict=True)]
    return pieces


def _span(start: float, end: float) -> str:
    return "-".join(f"{time:.6f}".rstrip("0").rstrip(".") for time in (start, end))
