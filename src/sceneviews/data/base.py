"""What a data set reader is, and the words that users have for the splits."""

from pathlib import Path

from sceneviews.core.component import Component
from sceneviews.core.errors import SceneviewsError
from sceneviews.core.records import Corpus

SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "validate", "valid", "val", "dev", "devel", "development"), "validation"),
    **dict.fromkeys(("test", "testing", "eval", "evaluate", "evaluation"), "test"),
}


class Reader(Component):
    def read(self) -> Corpus:
        raise NotImplementedError


def required(value: str | Path | None, setting: str, what: str) -> Path:
    if value is None:
        raise SceneviewsError(f"set dataset.{setting} to {what}")
    return Path(value).expanduser()
