"""What the results record of a clip besides its name: its sound's hash, and where it was recorded."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sceneviews.core.records import LOCATION, Clip
from sceneviews.data.grouping import LOCATION_COLUMNS, RECORDING, plain_spelling

_SITE = "site"
_KEY_LENGTH = 16
"""Hexadecimal digits. These 64 bits tell any two files of a data set apart."""


def sound_key(clip: Clip, file_key: str) -> str:
    """A text that is equal for the same stretch of the same file under any name. `file_key` is the file's hash."""
    stretch = f"@{clip.stretch.start:.3f}-{clip.stretch.end:.3f}" if clip.stretch else ""
    return file_key[:_KEY_LENGTH] + stretch


def file_names(clips: Sequence[Clip]) -> list[str]:
    """The name of each clip's file, which is one for all its stretches. Their own names end in `@start-end`."""
    names: dict[Path | str, str] = {}
    return [
        names.setdefault(clip.path or clip.id, clip.id.rsplit("@", 1)[0] if clip.stretch else clip.id) for clip in clips
    ]


def places(clips: Sequence[Clip]) -> dict[str, Any]:
    """The fields `place` and `place_kind` of `ScoredClips`, if any clip's place is known."""
    found = [_place(clip, file) for clip, file in zip(clips, file_names(clips), strict=True)]
    kinds = Counter(kind for kind, name in found if name)
    if not kinds:
        return {}
    return {
        "place": [f"{kind} {name}" if name else "" for kind, name in found],
        "place_kind": kinds.most_common()[0][0],
    }


def _place(clip: Clip, file: str) -> tuple[str, str]:
    """The kind and the name of a clip's place: its location, else the recording that it was cut from, else its site."""
    for column in LOCATION_COLUMNS:
        if value := clip.groups.get(column):
            is_location = column in (LOCATION, "location_id", "identifier")
            return LOCATION if is_location else RECORDING, plain_spelling(value)
    if clip.stretch:
        return RECORDING, file
    return _SITE, plain_spelling(clip.groups.get(_SITE, ""))
