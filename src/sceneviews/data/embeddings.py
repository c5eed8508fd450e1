"""A user's own vectors, with labels and groups."""

import math
import re
import zipfile
from collections import defaultdict
from dataclasses import field, replace
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from sceneviews.core.errors import SceneviewsError, listing
from sceneviews.core.linalg import as_tensor
from sceneviews.core.records import MIXTURE, STEMS, Corpus, column_name
from sceneviews.core.tables import Table
from sceneviews.data.base import Reader, required
from sceneviews.data.columns import find_roles, read_with_columns
from sceneviews.data.grouping import RECORDING
from sceneviews.data.numbers import decimal, unclear_thousands
from sceneviews.data.rows import corpus_of

ARCHIVE_SUFFIXES = (".npz", ".npy")
_VECTORS = ("embeddings", "embedding", "features", "vectors", "x", MIXTURE)
_FEATURE = re.compile(r"(|[defvxz]|dim|emb|embedding|feat|feature)_?\d+")
_DIGITS = re.compile(r"\d+")
_SAMPLED_ROWS = 100


class Embeddings(Reader):
    """An `.npz` of `embeddings` (rows, dim) and an array for each manifest column, or a table of numbered columns.

    `features` names a table's feature columns where they are not all numbered. A name may hold a `*`.
    """

    path: str | Path | None = None
    columns: dict[str, str | None] = field(default_factory=dict)
    features: list[str] | None = None

    def read(self) -> Corpus:
        path = required(self.path, "path", "an .npz file or a table of vectors and labels")
        is_archive = path.suffix.lower() in ARCHIVE_SUFFIXES
        table, vectors, features = self._archive(path) if is_archive else self._table(path)
        named = self.columns
        if is_archive and "y" in table.columns and "label" not in find_roles(table, named):
            named = named | {"label": "y"}
        roles = find_roles(table, named)
        if "label" not in roles:
            raise SceneviewsError(f"{path.name} needs an array 'label'; it has {listing(table.columns)}")
        corpus = corpus_of(table, roles, named, features)

        kept = np.isin([line for line, _ in table.rows], [clip.line or 0 for clip in corpus.clips])
        for name, rows in vectors.items():
            if corpus.clips:
                corpus.vectors[name] = as_tensor(
                    rows if kept.all() else rows[kept], f"the vectors of {path.name}"
                ).float()
        if "filename" in roles:  # Stretches are kept together by the recording that they name.
            corpus.clips = [
                replace(clip, groups={RECORDING: clip.id} | clip.groups) if clip.stretch else clip
                for clip in corpus.clips
            ]
        if features:
            corpus.notes.append(_feature_note(table, features, corpus))
        return corpus

    def _table(self, path: Path) -> tuple[Table, dict[str, np.ndarray], list[int]]:
        table = read_with_columns(path, self.columns, ("label",))
        with_roles = set(find_roles(table, self.columns).values())
        free = {number: column for number, column in enumerate(table.columns) if number not in with_roles}
        features = _named_features(table, free, self.features) if self.features else numbered_features(table, free)
        if not features:
            raise SceneviewsError(
                f"{path.name} has no numbered feature columns, such as f0, f1, … or 0, 1, …; "
                "name yours, as in 'dataset.features=[centroid,mfcc*]'"
            )
        features = _in_counting_order(table.columns, features)
        return table, {MIXTURE: _vectors(table, features)}, features

    def _archive(self, path: Path) -> tuple[Table, dict[str, np.ndarray], list[int]]:
        if self.features:
            raise SceneviewsError(f"dataset.features picks the columns of a table, and {path.name} is none")
        try:
            with zipfile.ZipFile(path), np.load(path, allow_pickle=False) as archive:
                arrays = {column_name(name): archive[name] for name in archive}
        except (ValueError, zipfile.BadZipFile) as error:
            raise SceneviewsError(
                f"{path} is not an .npz of plain arrays ({error}); write it with numpy.savez, and text as dtype=str"
            ) from None
        mixture = next((arrays[name] for name in _VECTORS if name in arrays), None)
        if mixture is None or mixture.ndim != 2:
            raise SceneviewsError(
                f"{path.name} needs arrays 'embeddings' (rows, dim) and 'label'; it has {listing(arrays)}"
            )
        vectors = {MIXTURE: mixture} | {stem: arrays[stem] for stem in STEMS if stem in arrays}
        columns = {
            name: values.ravel()
            for name, values in arrays.items()
            if values.ndim and values.shape[1:] in ((), (1,)) and name not in (*_VECTORS, *STEMS)
        }
        uneven = [name for name, values in columns.items() if len(values) != len(mixture)]
        uneven += [name for name, rows in vectors.items() if rows.shape != mixture.shape]
        if uneven:
            raise SceneviewsError(
                f"{path.name}: {listing(uneven)} must match the {len(mixture)} rows of the embeddings"
            )
        rows = enumerate(map(list, zip(*(_texts(name, values) for name, values in columns.items()), strict=True)), 1)
        return Table(path.name, list(columns), list(rows)), vectors, []


def _vectors(table: Table, features: list[int]) -> np.ndarray:
    if unclear := unclear_thousands(table.cells_of(features)):
        raise SceneviewsError(f"{table.name}, {unclear}")
    vectors = np.empty((len(table.rows), len(features)), np.float32)
    for vector, (line, cells) in zip(vectors, table.cells_of(features), strict=True):
        with np.errstate(over="ignore"):
            vector[:] = [decimal(cell) for cell in cells]
        if not np.isfinite(vector).all():
            place = int(np.isfinite(vector).argmin())
            raise SceneviewsError(
                f"{table.name}, line {line}: the {table.columns[features[place]]} {cells[place]!r} is not a plain, "
                "finite number; correct it, or remove the row"
            )
    return vectors


def _texts(name: str, values: np.ndarray) -> list[str]:
    texts = np.char.decode(values, "utf-8", "replace") if values.dtype.kind == "S" else values.astype(str)
    if name in ("start", "end"):  # An array of times has no other way to leave a whole file's blank.
        texts = np.where(texts == "nan", "", texts)
    return np.char.strip(texts).tolist()


def _is_numeric(table: Table, number: int) -> bool:
    """By most of the first rows, so that a column with a slip in it is still read, and the slip is named."""
    cells = [cells[number] for _, cells in table.rows[:_SAMPLED_ROWS]]
    return 2 * sum(1 for cell in cells if math.isfinite(decimal(cell))) >= len(cells)


def _families(columns: dict[int, str]) -> list[list[int]]:
    """Columns whose names differ only in their numbers, as `mfcc1` and `mfcc2` do."""
    families = defaultdict(list)
    for number, column in columns.items():
        families[_DIGITS.sub("#", column)].append(number)
    return list(families.values())


def numbered_features(table: Table, free: dict[int, str]) -> list[int]:
    in_series = {number for family in _families(free) if len(family) > 1 for number in family}
    return [
        number
        for number, column in free.items()
        if _FEATURE.fullmatch(column) or (number in in_series and _DIGITS.search(column) and _is_numeric(table, number))
    ]


def _named_features(table: Table, free: dict[int, str], patterns: list[str]) -> list[int]:
    found: list[int] = []
    for pattern in patterns:
        matches = [number for number, column in free.items() if fnmatchcase(column, column_name(pattern))]
        if not matches:
            raise SceneviewsError(f"dataset.features names {pattern}, but {table.name} has {listing(free.values())}")
        found += matches
    return list(dict.fromkeys(found))


def _in_counting_order(columns: list[str], features: list[int]) -> list[int]:
    """`f0, f1, f10, f2` becomes `f0, f1, f2, f10`, as in the array that the table came from."""
    replacements: dict[int, int] = {}
    for family in _families({number: columns[number] for number in features}):
        counted = sorted(family, key=lambda number: list(map(int, _DIGITS.findall(columns[number]))))
        replacements |= dict(zip(family, counted, strict=True))
    return [replacements[number] for number in features]


def _feature_note(table: Table, features: list[int], corpus: Corpus) -> str:
    names = table.columns
    series = [
        names[family[0]] if len(family) == 1 else f"{names[family[0]]} to {names[family[-1]]}"
        for family in _families({number: names[number] for number in features})
    ]
    note = f"The {len(features):,} features are the columns {listing(series)}."
    groups = corpus.clips[0].groups if corpus.clips else {}
    if unused := [name for number, name in enumerate(names) if name in groups and _is_numeric(table, number)]:
        return (
            f"{note} These columns of numbers are not features, unless dataset.features names them: {listing(unused)}."
        )
    return note
