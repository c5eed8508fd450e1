"""A table of recordings and labels."""

import os
import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import field
from pathlib import Path

from sceneviews.core.errors import SceneviewsError, listing
from sceneviews.core.records import LOCATION, Clip, Corpus, column_name
from sceneviews.core.tables import Table, composed, read_table
from sceneviews.data.base import SPLIT_WORDS, Reader, required

ROLES = {
    "filename": "filename path file file_name filepath file_path fname audio audio_path audio_file wav slice_file_name",
    "label": "label scene_label class scene category class_name class_label labels target",
    "split": "split set subset partition",
    "fold": "fold",
    LOCATION: "location location_id identifier recording recording_id src_file",
    "city": "city",
    "device": "device source_label",
}
"""The names that a role's column may have."""
_GROUPS = (LOCATION, "city", "device")
_WHOLE_NUMBER = re.compile(r"0*(\d+)([.,]0+)?")


class Manifest(Reader):
    """Columns other than filename, label, split and fold are groups. `columns` maps a role to another column name."""

    path: str | Path | None = None
    root: str | Path | None = None
    columns: dict[str, str | None] = field(default_factory=dict)

    def read(self) -> Corpus:
        path = required(self.path, "path", "a table with filename and label columns")
        table = read_roles(path, self.columns, ("filename", "label"))
        return corpus_of(path.name, table, Path(self.root).expanduser() if self.root else path.parent)


def read_roles(path: Path, columns: dict[str, str | None], needed: tuple[str, ...]) -> Table:
    named = {role: (column_name(name),) for role, name in columns.items() if name is not None}
    taken = {names[0] for names in named.values()}
    # A column that was named as the label is not also the split, but one may be both the city and the location.
    roles = {
        role: [name for name in names.split() if name not in taken or role in _GROUPS] for role, names in ROLES.items()
    }
    table = read_table(path, {role: names for role, names in (roles | named).items() if names}, needed)
    for role, (name,) in named.items():
        if role not in table.roles and name != "none":
            raise SceneviewsError(f"dataset.columns.{role}={name}, but {path.name} has only {listing(table.columns)}")
    return table


def corpus_of(name: str, table: Table, folder: Path | None, features: Collection[int] = ()) -> Corpus:
    """Without a folder, the rows stand for ready embeddings."""
    roles = table.roles
    spent = {roles.get(role) for role in ("filename", "label", "split", "fold")} | set(features)
    groups = {
        column: number
        for number, column in enumerate(table.columns)
        if column and number not in spent and column not in ROLES
    }
    groups |= {role: roles[role] for role in _GROUPS if role in roles}
    flaws: dict[str, list[int]] = defaultdict(list)
    finder, clips = _Finder(folder) if folder else None, []
    for line, cells in table.rows:
        row = {role: cells[number] for role, number in roles.items()}
        if blank := [role for role in ("filename", "label") if row.get(role) == ""]:
            flaws[f"no {' and no '.join(blank)}"].append(line)
            continue
        split = SPLIT_WORDS.get(row.get("split", "").casefold())
        if row.get("split") and not split:
            flaws[f"the split {row['split']!r} is not train, validation or test"].append(line)
            continue
        filename, fold = row.get("filename", f"line {line}").replace("\\", "/"), row.get("fold", "").casefold()
        clips.append(
            Clip(
                filename,
                finder.find(filename) if finder else None,
                composed(row["label"]),
                {group: composed(cells[number]) for group, number in groups.items()},
                split,
                (whole[1] if (whole := _WHOLE_NUMBER.fullmatch(fold)) else fold) or None,
                line=line,
            )
        )
    problems = [f"{name}, lines {listing(lines)}: {flaw}" for flaw, lines in list(flaws.items())[:10]]
    return Corpus(name, clips, problems=table.problems + problems)


class _Finder:
    """Finds files as the system that wrote the list would: whatever the letter case or the spelling of accents."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.listings: dict[Path, dict[str, list[Path]]] = {}

    def find(self, filename: str) -> Path:
        path = self.folder / filename
        return path if os.path.exists(path) else self._respell(path)

    def _respell(self, path: Path) -> Path:
        if path.parent not in self.listings:
            parent = path.parent if os.path.exists(path.parent) else self._respell(path.parent)
            names = self.listings[path.parent] = defaultdict[str, list[Path]](list)
            for entry in parent.iterdir() if os.path.isdir(parent) else ():
                names[composed(entry.name).casefold()].append(entry)
        matches = self.listings[path.parent].get(composed(path.name).casefold(), ())
        return matches[0] if len(matches) == 1 else path
