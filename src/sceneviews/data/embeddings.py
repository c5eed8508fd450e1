"""A user's own vectors, with labels and groups."""

import re
import zipfile
from dataclasses import field
from pathlib import Path

import numpy as np

from sceneviews.core.errors import SceneviewsError, listing
from sceneviews.core.linalg import as_tensor
from sceneviews.core.records import MIXTURE, STEMS, Corpus, column_name
from sceneviews.core.tables import Table
from sceneviews.data.base import Reader, required
from sceneviews.data.manifest import ROLES, corpus_of, read_roles

_NUMBERED = re.compile(r"(|[defvxz]|dim|emb|embedding|feat|feature)_?\d+")
_VECTORS = ("embeddings", "embedding", "features", "vectors", "x", MIXTURE)


class Embeddings(Reader):
    """An `.npz` of `embeddings` (rows, dim) and an array for each manifest column, or a table of numbered columns."""

    path: str | Path | None = None
    columns: dict[str, str | None] = field(default_factory=dict)

    def read(self) -> Corpus:
        path = required(self.path, "path", "an .npz file or a table of vectors and labels")
        corpus, vectors = self._archive(path) if path.suffix.lower() in (".npz", ".npy") else self._table(path)
        corpus.vectors = {
            name: as_tensor(rows, f"the vectors of {path.name}").float() for name, rows in vectors.items()
        }
        return corpus

    def _table(self, path: Path) -> tuple[Corpus, dict[str, np.ndarray]]:
        table = read_roles(path, self.columns, ("label",))
        numbered = [number for number, column in enumerate(table.columns) if _NUMBERED.fullmatch(column)]
        if not numbered:
            raise SceneviewsError(f"{path.name} has no feature columns; name them f0, f1, … or 0, 1, …")
        vectors = np.empty((len(table.rows), len(numbered)), np.float32)
        for vector, (line, cells) in zip(vectors, table.rows, strict=True):
            try:
                vector[:] = [float(cells[number].replace(",", ".")) for number in numbered]
            except ValueError as error:
                raise SceneviewsError(f"{path.name}, line {line}: {error}") from None
        return corpus_of(path.name, table, None, numbered), {MIXTURE: vectors}

    def _archive(self, path: Path) -> tuple[Corpus, dict[str, np.ndarray]]:
        try:
            with zipfile.ZipFile(path), np.load(path, allow_pickle=False) as archive:
                arrays = {column_name(name): archive[name] for name in archive}
        except (ValueError, zipfile.BadZipFile) as error:
            raise SceneviewsError(
                f"{path} is not an .npz of plain arrays ({error}); write it with numpy.savez, and text as dtype=str"
            ) from None
        mixture = next((arrays[name] for name in _VECTORS if name in arrays), None)
        columns = {name: values for name, values in arrays.items() if values.ndim == 1}
        roles: dict[str, int] = {}
        for role, names in ROLES.items():
            chosen = self.columns.get(role)
            wanted = [column_name(chosen)] if chosen else [*names.split(), f"{role}s", *["y"] * (role == "label")]
            if found := [name for name in wanted if name in columns]:
                roles[role] = list(columns).index(found[0])
        if mixture is None or mixture.ndim != 2 or "label" not in roles:
            raise SceneviewsError(
                f"{path.name} needs arrays 'embeddings' (rows, dim) and 'label'; it has {listing(arrays)}"
            )
        vectors = {MIXTURE: mixture} | {stem: arrays[stem] for stem in STEMS if stem in arrays}
        uneven = [name for name, values in columns.items() if len(values) != len(mixture)]
        if uneven := uneven + [name for name, rows in vectors.items() if rows.shape != mixture.shape]:
            raise SceneviewsError(
                f"{path.name}: {listing(uneven)} must match the {len(mixture)} rows of the embeddings"
            )
        texts = zip(*(np.char.strip(values.astype(str)).tolist() for values in columns.values()), strict=True)
        table = Table(list(columns), roles, [(number, list(row)) for number, row in enumerate(texts, 1)], ",", [])
        return corpus_of(path.name, table, None), vectors
