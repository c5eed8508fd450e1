"""A run's results as typed records. Their fields are the keys of `metrics.json` and `clips.json`."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Self

import numpy as np
from pydantic import TypeAdapter

from sceneviews.core.records import LOCATION

BASELINE = "baseline"
"""The name of the plain classifier's row among a run's systems."""


@dataclass(frozen=True, kw_only=True)
class JsonRecord(Mapping[str, Any]):
    """A record whose fields can also be read by key: `metrics["accuracy"]` is `metrics.accuracy`."""

    def __getitem__(self, key: str) -> Any:
        if key not in self.__dataclass_fields__:
            raise KeyError(key)
        return getattr(self, key)

    def __iter__(self) -> Iterator[str]:
        return (entry.name for entry in fields(self))

    def __len__(self) -> int:
        return len(fields(self))

    def to_json(self) -> dict[str, Any]:
        """Plain dictionaries and lists, as `json.dumps` takes them."""
        return asdict(self)

    @classmethod
    def from_json(cls, stored: Any) -> Self:
        """Check stored data and build the record. Raises a `ValueError` if a key is missing or has the wrong type."""
        return TypeAdapter(cls).validate_python(stored)


@dataclass(frozen=True, kw_only=True)
class SystemScores(JsonRecord):
    """One system's clip accuracy, as a share from 0 to 1. With several folds, it is the mean over them."""

    accuracy: float
    macro_accuracy: float
    """The mean recall of the classes that have test clips."""
    accuracy_std: float | None
    """The standard deviation over folds, if there are several."""


@dataclass(frozen=True, kw_only=True)
class FoldTraining(JsonRecord):
    """What training on one split chose and learnt."""

    name: str
    train_clips: int
    test_clips: int
    reported: str
    """The system that gives the fold's headline score."""
    saved_system: str | None = None
    """The system that the saved model is when it is loaded, if that is not the reported one."""
    validation_accuracy: float | None
    baseline_validation_accuracy: float | None
    chosen: dict[str, Any]
    """The settings that validation chose."""
    baseline_chosen: dict[str, Any]
    views: dict[str, Any]
    """The view scheme's summary of its fit."""
    eigenvalues: list[float]
    history: list[dict[str, int | float]]
    """A deep model's curves, with an entry for each epoch."""
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class FoldResult(FoldTraining):
    """One split's training, with its scores on the test clips."""

    accuracy: float
    macro_accuracy: float
    baseline_accuracy: float


@dataclass(frozen=True, kw_only=True)
class RunMetrics(SystemScores):
    """The scores of a run, or of a saved model on new clips. The headline scores are those of the `reported` system."""

    baseline_accuracy: float | None
    validation_accuracy: float | None
    baseline_validation_accuracy: float | None
    pooled_accuracy: float | None = None
    """The accuracy of one verdict for each place whose test clips are of one class, if any has several."""
    pooled_by: str | None = None
    """`location`, `recording` or `site`."""
    pooled_verdicts: int | None = None
    dataset: str
    system: str
    """The names of the parts."""
    synthetic: bool
    adapted: bool
    reported: str
    saved_system: str | None = None
    """The row of `systems` that scores the saved model as it is when loaded."""
    systems: dict[str, SystemScores]
    classes: list[str]
    extracted: int
    """How many recordings were not in the feature cache."""
    unconverged: int = 0
    """How many clips' separation stopped before it converged."""
    skipped: dict[str, str]
    """Why each unusable clip was left out."""
    notes: list[str]
    data_fingerprint: str
    folds: list[FoldResult]

    @classmethod
    def from_json(cls, stored: Any) -> Self:
        # Release 0.1.0 has no `saved_system`, and did not score an adapted run's model as it is when loaded.
        if isinstance(stored, dict) and "saved_system" not in stored and not stored.get("adapted"):
            stored = stored | {"saved_system": stored.get("reported")}
        return super().from_json(stored)

    @property
    def is_evaluation(self) -> bool:
        """Whether these are the scores of a model that was trained earlier."""
        return not self.folds

    @property
    def has_baseline(self) -> bool:
        """Whether there is a baseline that is not the reported system itself."""
        return self.baseline_accuracy is not None and self.reported != BASELINE


@dataclass(frozen=True, kw_only=True)
class ScoredClips(JsonRecord):
    """The test clips, as columns with an entry for each. Classes are given by their place in the metrics' `classes`."""

    id: list[str]
    fold: list[str]
    label: list[int]
    predicted: list[int]
    probability: list[float]
    """Of the predicted class."""
    baseline: list[int] | None
    groups: dict[str, list[str]]
    seen: dict[str, list[bool]]
    """For each group, whether the clip's value of it also had training clips."""
    audio: list[str] | None = None
    """A hash of the clip's sound, by which it is known under any name. Ready embeddings have none."""
    place: list[str] | None = None
    """What the clip shares with others that were recorded with it, or "" if that is not known."""
    place_kind: str | None = None
    """What most of the places are: `location`, `recording` or `site`."""

    def __post_init__(self) -> None:
        columns = [column for column in self.values() if isinstance(column, list)]
        lengths = {len(column) for column in [*columns, *self.groups.values(), *self.seen.values()]}
        if len(lengths) > 1 or not self.id:
            raise ValueError("the columns of the test clips are empty, or differ in length")

    def correct(self) -> np.ndarray:
        correct: np.ndarray = np.equal(self.predicted, self.label)
        return correct

    def _places(self) -> list[str]:
        return self.place or self.groups.get(LOCATION) or [""] * len(self.id)

    @property
    def unit(self) -> str:
        """What holds clips together: their `location`, `recording` or `site` or, if nothing does, the `clip` alone."""
        return (self.place_kind or LOCATION) if any(self._places()) else "clip"

    def units(self) -> np.ndarray:
        """A number for each clip, shared by the clips of one place."""
        numbers: dict[tuple[str, str], int] = {}
        keys = [
            ("place", place) if place else ("clip", name) for place, name in zip(self._places(), self.id, strict=True)
        ]
        return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


@dataclass(frozen=True, kw_only=True)
class EvaluationMetrics(RunMetrics):
    """A saved model's scores on a data set. They leave out the clips that the fields below name."""

    trained_on: list[str]
    """The clips whose sound, or some of it, the model was trained on."""
    from_training_recordings: list[str]
    """Other stretches of the files that it was trained on."""
    unknown_classes: dict[str, int]
    """The number of clips of each class that the model does not have."""
