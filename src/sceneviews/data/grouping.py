"""Which clips must stay on one side of a split: copies, stretches of one file, and clips from one place."""

import hashlib
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sceneviews.core.records import LOCATION, Clip, Corpus

RECORDING = "recording"
LOCATION_COLUMNS = (LOCATION, "location_id", "identifier", RECORDING, "recording_id", "src_file", "fsid")
"""Columns that say where a clip was recorded, or what it was cut from."""
_WIDER_COLUMNS = ("group", "groups", "site", "city")
_UNPLACED_SHARE = 0.1
"""Whole cities are held out only if more than this share of the clips have no finer place."""
_WHOLE_NUMBER = re.compile(r"([+-]?\d+)[.,]0+")


def plain_spelling(value: str) -> str:
    """Equal for values that differ only in letter case, width, spacing or a full stop, or as `1` does from `1.0`."""
    plain = " ".join(unicodedata.normalize("NFKC", value).casefold().split())
    whole = _WHOLE_NUMBER.fullmatch(plain)
    return whole[1] if whole else plain.removesuffix(".") or plain


@dataclass(frozen=True)
class Numbering:
    """A number for each clip's value, and -1 where it has none."""

    numbers: np.ndarray
    names: list[str]

    @classmethod
    def of(cls, values: Sequence[str] | np.ndarray) -> "Numbering":
        known = {"": -1}
        numbers = [known.setdefault(value, len(known) - 1) for value in values]
        return cls(np.array(numbers, dtype=np.int64), list(known)[1:])

    def among(self, rows: np.ndarray) -> np.ndarray:
        """The distinct values that these rows have."""
        found = np.unique(self.numbers[rows])
        return found[found >= 0]

    def draws(self, seed: int) -> np.ndarray:
        """A random number for each clip that depends on its value and the seed alone, and so not on other clips."""
        texts = (f"{seed}/{name}".encode(errors="backslashreplace") for name in [*self.names, ""])
        digests = b"".join(hashlib.blake2b(text, digest_size=8).digest() for text in texts)
        return np.frombuffer(digests, "<u8")[self.numbers]


class Grouping:
    """The ties between a corpus's clips. `keep_together` is `auto`, `none` or the name of a group."""

    def __init__(self, corpus: Corpus, contents: list[str], keep_together: str, seed: int) -> None:
        self.keep_together, self.seed = keep_together, seed
        self.copies = Numbering.of(contents)
        groups = corpus.groups()
        if LOCATION in groups and "city" in groups:  # A city may be spelt two ways, so only the bare name counts.
            pairs = zip(groups[LOCATION], groups["city"], strict=True)
            groups[LOCATION] = np.array([name.removeprefix(f"{city}/") for name, city in pairs], dtype=object)
        self.places = {
            name: Numbering.of([plain_spelling(value) for value in values])
            for name, values in groups.items()
            if name in (*LOCATION_COLUMNS, *_WIDER_COLUMNS, keep_together)
        }
        sources = [_source(clip) for clip in corpus.clips]
        cut = {source for source, clip in zip(sources, corpus.clips, strict=True) if clip.stretch}
        self.files = Numbering.of([source if source in cut else "" for source in sources])
        names = [
            self._own_name(clip, source, content, source in cut)
            for clip, source, content in zip(corpus.clips, sources, contents, strict=True)
        ]
        self._own_draws = Numbering.of(names).draws(seed)

    def _own_name(self, clip: Clip, source: str, content: str, is_cut: bool) -> str:
        """What stays the same when rows are added, sorted or relabelled, and when the folder is moved."""
        if clip.line is not None and clip.id == clip.origin and not is_cut:
            return content
        name = source if is_cut and self.keep_together != "none" else clip.id
        return name.replace("\\", "/").rpartition("/")[2].casefold()

    def location_columns(self, rows: np.ndarray) -> list[str]:
        """The finest columns, as many of them as it takes to give every one of these clips a place."""
        return self._covering(LOCATION_COLUMNS, rows, [])

    def columns(self, rows: np.ndarray, fewest: int) -> list[str]:
        """The columns whose equal values stay together. A wider one must have `fewest` values to be of use."""
        if self.keep_together == "none":
            return []
        chosen = self.location_columns(rows)
        if self.keep_together != "auto":
            return list(dict.fromkeys([*chosen, self.keep_together]))
        usable = [
            name for name in _WIDER_COLUMNS if name in self.places and len(self.places[name].among(rows)) >= fewest
        ]
        chosen = self._covering([name for name in usable if name != "city"], rows, chosen)
        if "city" in usable and len(self.unplaced(rows, chosen)) > _UNPLACED_SHARE * len(rows):
            chosen.append("city")
        return chosen

    def _covering(self, candidates: Sequence[str], rows: np.ndarray, chosen: list[str]) -> list[str]:
        for name in candidates:
            if name in self.places and len(self.places[name].among(self.unplaced(rows, chosen))):
                chosen = [*chosen, name]
        return chosen

    def unplaced(self, rows: np.ndarray, columns: list[str]) -> np.ndarray:
        """The rows that are blank in all these columns."""
        for name in columns:
            rows = rows[self.places[name].numbers[rows] < 0]
        return rows

    def units(self, rows: np.ndarray, columns: list[str]) -> np.ndarray:
        """A number for each row, equal for rows that are tied. Units are numbered from 0, in a seeded order."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        ties = [self.copies, *(self.places[name] for name in columns)]
        if self.keep_together != "none":
            ties.append(self.files)
        edges = np.concatenate([_edges(tie.numbers[rows]) for tie in ties], axis=1)
        graph = coo_array((np.ones(edges.shape[1]), tuple(edges)), shape=(len(rows), len(rows)))
        count, units = connected_components(graph, directed=False)

        draws = self._own_draws[rows]
        for name in columns:  # The widest place names the unit, so that more clips from there do not move it.
            place = self.places[name]
            draws = np.where(place.numbers[rows] >= 0, place.draws(self.seed)[rows], draws)
        unit_draws = np.full(count, np.iinfo(np.uint64).max, np.uint64)
        np.minimum.at(unit_draws, units, draws)
        return unit_draws.argsort(kind="stable").argsort()[units]


def _source(clip: Clip) -> str:
    """Ready vectors have no file, and name theirs in a group."""
    return str(clip.path) if clip.path else clip.groups.get(RECORDING, "")


def _edges(numbers: np.ndarray) -> np.ndarray:
    """(2, edges) from each position that has a value to the first position with that value."""
    _, first, inverse = np.unique(numbers, return_index=True, return_inverse=True)
    return np.stack([np.arange(len(numbers)), first[inverse]])[:, numbers >= 0]
