"""A table of recordings and labels."""

from dataclasses import field, replace
from pathlib import Path

from sceneviews.core.errors import SceneviewsError
from sceneviews.core.records import Corpus
from sceneviews.data import stretches
from sceneviews.data.annotations import is_annotation, read_annotation
from sceneviews.data.base import Reader, required
from sceneviews.data.columns import find_roles, read_with_columns
from sceneviews.data.locating import Locator, with_paths
from sceneviews.data.rows import corpus_of

_URBANSOUND8K = {"slice_file_name", "fsid", "salience", "fold", "classid"}
_ESC50 = {"fold", "target", "category", "esc10", "src_file"}


class Manifest(Reader):
    """A table with a row for each recording or stretch of one, an Audacity label file, or a Raven selection table.

    Columns other than filename, label, split, fold, start and end are groups. `columns` maps a role to another column
    name. `root` is where the file names start from, and `segment` cuts the rows into clips of so many seconds.
    """

    path: str | Path | None = None
    root: str | Path | None = None
    columns: dict[str, str | None] = field(default_factory=dict)
    segment: stretches.SegmentSeconds | None = None

    def read(self) -> Corpus:
        path = required(self.path, "path", "a table with filename and label columns")
        root = Path(self.root).expanduser() if self.root else None
        if path.is_dir():
            raise SceneviewsError(f"{path} is a folder; read it with dataset=folders dataset.root={path}")
        if is_annotation(path):
            corpus = read_annotation(path, self.columns, root, Locator())
        else:
            corpus = self._read_table(path, root)
        return stretches.as_clips(corpus, self.segment)

    def _read_table(self, path: Path, root: Path | None) -> Corpus:
        table = read_with_columns(path, self.columns, ("filename", "label"))
        corpus = corpus_of(table, find_roles(table, self.columns), self.columns)
        found = Locator().locate(dict.fromkeys(clip.id for clip in corpus.clips), path.parent, root)
        corpus = with_paths(corpus, found, root or path.parent)
        if _URBANSOUND8K.issubset(table.columns):  # Its start and end are times in a source recording.
            return replace(stretches.whole_files(corpus), official=True)
        return replace(stretches.checked_against_files(corpus), official=_ESC50.issubset(table.columns))
