"""`sceneviews evaluate`: a saved model's scores on a labelled data set."""

import logging
from collections import Counter
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

import numpy as np

from sceneviews.core.cache import Cache, default_folder
from sceneviews.core.component import build
from sceneviews.core.cores import cores, ordered_map
from sceneviews.core.errors import SceneviewsError, listing, refuse
from sceneviews.core.files import digest
from sceneviews.core.records import MIXTURE, Clip, Corpus, Stretch, column_name
from sceneviews.core.tables import composed
from sceneviews.data.base import Reader
from sceneviews.evaluation.metrics import scores
from sceneviews.evaluation.records import EvaluationMetrics, ScoredClips
from sceneviews.experiments.clip_identity import places, sound_key
from sceneviews.experiments.results import Results, pooled_scores, read_results
from sceneviews.experiments.stored_settings import trusted_config
from sceneviews.inference.predictor import Predictor
from sceneviews.inference.saved_model import model_folder
from sceneviews.inference.scores import Prediction
from sceneviews.inference.training_clips import Seen, TrainingClips, vector_key

log = logging.getLogger(__name__)
_SYSTEM = "saved model"
_NO_CLASS = "(no class: silent)"
"""The column of the confusion matrix for the clips that the model gave no class. They count as wrong."""
_SHOWN_GROUPS = ("city", "device", "site", "location")


class LeftOut(StrEnum):
    """Why a clip does not count towards the score."""

    TRAINED_ON = "trained on"
    TRAINING_RECORDING = "from a training recording"
    UNKNOWN_CLASS = "unknown class"


@dataclass(frozen=True)
class _Judged:
    """One clip, with what the model says of it."""

    clip: Clip
    prediction: Prediction
    true_class: str | None
    """Its label as the model spells it, if the model has that class."""
    seen: Seen

    @property
    def left_out(self) -> LeftOut | None:
        if self.seen is Seen.SAME_AUDIO:
            return LeftOut.TRAINED_ON
        if self.true_class is None:
            return LeftOut.UNKNOWN_CLASS
        return LeftOut.TRAINING_RECORDING if self.seen is Seen.SAME_FILE else None


@dataclass(frozen=True)
class Evaluation(Results):
    """`clips` holds the clips that were scored, while predictions.csv lists every one."""

    judged: list[_Judged]

    def prediction_columns(self) -> dict[str, list[Any]]:
        judged = self.judged
        columns: dict[str, list[Any]] = {
            "filename": [entry.clip.id for entry in judged],
            "label": [entry.prediction.label for entry in judged],
            "probability": [
                None if entry.prediction.rejected else round(entry.prediction.probability, 6) for entry in judged
            ],
            "true_label": [entry.true_class or entry.clip.label for entry in judged],
            "left_out": [entry.left_out or "" for entry in judged],
        }
        return columns | {name: [entry.clip.groups.get(name, "") for entry in judged] for name in self.clips.groups}


def evaluate(model: Predictor, run: Path, dataset: dict[str, Any], skip_bad: bool = False) -> Evaluation:
    """Score the model that was loaded from `run`. `dataset` holds the settings of a data set's reader."""
    corpus = _read(dataset)
    refuse(corpus.problems if corpus.clips else [*corpus.problems, f"{corpus.name} lists no clips"])
    true_classes = _true_classes(corpus, model.classes)
    predictions, skipped = _predict(model, corpus, skip_bad)
    usable = [row for row, prediction in enumerate(predictions) if prediction is not None]
    files = _file_keys([corpus.clips[row] for row in usable])
    trained_on = model.saved.trained_on or _training_clips_of_run(run)

    judged = []
    for row, (clip, prediction) in enumerate(zip(corpus.clips, predictions, strict=True)):
        if prediction is not None:
            seen = Seen.NEVER if trained_on is None else trained_on.seen(*_identity(corpus, row, files))
            judged.append(_Judged(clip, prediction, true_classes[clip.label], seen))
    notes = _left_out_notes(judged)
    scored = [entry for entry in judged if entry.left_out is None]
    if not scored:
        raise SceneviewsError(" ".join([f"no clip of {corpus.name} is left to score.", *notes, *skipped.values()]))
    notes += _spelling_notes(true_classes) + _coverage_notes(model.classes, scored, skipped)
    if trained_on is None:
        notes.insert(0, "The model does not record its training clips, so any that are among these flatter its score.")
    elif model.saved.trained_on is None:
        notes.append("The model does not list its training clips, so they were read from its run's data as it is now.")

    classes = [*model.classes, _NO_CLASS] if any(entry.prediction.rejected for entry in scored) else model.classes
    probabilities = _probabilities(scored, classes)
    clips = _scored_clips(scored, classes, probabilities, files)
    found = scores(np.array(clips.label), np.array(clips.predicted))
    metrics = EvaluationMetrics(
        **found,
        **pooled_scores(clips, probabilities),
        baseline_accuracy=None,
        validation_accuracy=None,
        baseline_validation_accuracy=None,
        dataset=corpus.name,
        system=f"the model of {run.resolve().name}",
        synthetic=corpus.synthetic,
        adapted=model.adapted,
        reported=_SYSTEM,
        saved_system=_SYSTEM,
        systems={_SYSTEM: found},
        classes=classes,
        extracted=len(files),
        skipped=skipped,
        notes=[*notes, *corpus.notes],
        data_fingerprint=digest([[entry.clip.label, entry.clip.id] for entry in judged] + list(files.values())),
        folds=[],
        trained_on=_names(judged, LeftOut.TRAINED_ON),
        from_training_recordings=_names(judged, LeftOut.TRAINING_RECORDING),
        unknown_classes=_unknown_classes(judged),
    )
    return Evaluation(metrics, clips, judged)


def _read(dataset: dict[str, Any], **shared: Any) -> Corpus:
    reader: Reader = build(dataset, "dataset", Reader, **shared)
    return reader.read()


def _true_classes(corpus: Corpus, classes: list[str]) -> dict[str, str | None]:
    """The model's class for each label. Case, spaces and underscores count only if they tell two classes apart."""
    alike: dict[str, list[str]] = {}
    for name in classes:
        alike.setdefault(column_name(composed(name)), []).append(name)
    found: dict[str, str | None] = {}
    for label in corpus.classes():
        candidates = [label] if label in classes else alike.get(column_name(composed(label)), [])
        found[label] = candidates[0] if len(candidates) == 1 else None
    if not any(found.values()):
        raise SceneviewsError(
            f"the model knows none of the classes of {corpus.name} ({listing(found)}); it has {listing(classes)}"
        )
    return found


def _predict(model: Predictor, corpus: Corpus, skip_bad: bool) -> tuple[list[Prediction | None], dict[str, str]]:
    """A prediction for each clip, or None. Then why each of those was skipped."""
    if corpus.vectors and model.saved.extractor is not None:
        raise SceneviewsError(f"{corpus.name} holds embeddings, but the model was trained on audio and needs that")
    if corpus.vectors:
        return list(model.predict(corpus.vectors[MIXTURE].numpy())), {}
    if model.saved.extractor is None:
        raise SceneviewsError(
            f"{corpus.name} holds audio, but the model was trained on ready embeddings; "
            "give it an .npz file or a table of those, such as sceneviews embed writes"
        )
    causes: list[str] = []
    predictions = model.predict_clips(corpus.clips, on_error=causes.append if skip_bad else None)
    failed = [clip for clip, prediction in zip(corpus.clips, predictions, strict=True) if prediction is None]
    for cause in causes:
        log.warning("Skipped %s", cause)
    cause_by_name = {cause.partition(": ")[0]: cause for cause in causes}
    return predictions, {clip.id: cause_by_name.get(clip.id, f"{clip.id}: it could not be read") for clip in failed}


def _file_keys(clips: list[Clip]) -> dict[Path, str]:
    """The SHA-256 of each file. The cache remembers it for as long as the file is unchanged."""
    paths = list(dict.fromkeys(clip.path for clip in clips if clip.path is not None))
    return dict(zip(paths, ordered_map(Cache(default_folder()).content_key, paths, cores()), strict=True))


def _identity(corpus: Corpus, row: int, files: dict[Path, str]) -> tuple[str, Stretch | None]:
    """A clip as `TrainingClips` knows it."""
    clip = corpus.clips[row]
    if clip.path is None:
        return vector_key(corpus.vectors[MIXTURE][row]), None
    return files[clip.path], clip.stretch


def _training_clips_of_run(run: Path) -> TrainingClips | None:
    """A model of release 0.1.0 does not record its clips. Its run does, for as long as the data is where it was."""
    folder = model_folder(run).resolve().parent
    try:
        results, config = read_results(folder), trusted_config(folder)
        corpus = _read(config["dataset"], seed=config["seed"], cache_dir=Path(config["cache_dir"] or default_folder()))
        # After several folds, the saved model is trained on all clips.
        tested = set(results.clips.id) if len(results.metrics.folds) == 1 else set()
        untrained = tested | set(results.metrics.skipped)
        rows = [row for row, clip in enumerate(corpus.clips) if clip.id not in untrained]
        files = _file_keys([corpus.clips[row] for row in rows])
    except (SceneviewsError, OSError):
        return None
    return TrainingClips.of(_identity(corpus, row, files) for row in rows) if rows else None


def _probabilities(scored: list[_Judged], classes: list[str]) -> np.ndarray:
    """(clips, classes). A silent clip's column gets so little that it wins only where all pooled clips are silent."""
    probabilities = np.zeros((len(scored), len(classes)))
    for row, entry in zip(probabilities, scored, strict=True):
        if entry.prediction.rejected:
            row[-1] = np.finfo(float).tiny
        else:
            row[: len(entry.prediction.probabilities)] = list(entry.prediction.probabilities.values())
    return probabilities


def _scored_clips(
    scored: list[_Judged], classes: list[str], probabilities: np.ndarray, files: dict[Path, str]
) -> ScoredClips:
    clips, numbers = [entry.clip for entry in scored], {name: number for number, name in enumerate(classes)}
    groups = {name: [clip.groups.get(name, "") for clip in clips] for name in _SHOWN_GROUPS}
    return ScoredClips(
        id=[clip.id for clip in clips],
        fold=["test"] * len(clips),
        label=[numbers[entry.true_class] for entry in scored if entry.true_class is not None],
        predicted=probabilities.argmax(1).tolist(),
        probability=probabilities.max(1).round(6).tolist(),
        baseline=None,
        groups={name: values for name, values in groups.items() if any(values)},
        seen={},
        audio=[sound_key(clip, files[clip.path]) for clip in clips if clip.path] or None,
        **places(clips),
    )


def _names(judged: list[_Judged], reason: LeftOut) -> list[str]:
    return [entry.clip.id for entry in judged if entry.left_out is reason]


def _unknown_classes(judged: list[_Judged]) -> dict[str, int]:
    return dict(Counter(entry.clip.label for entry in judged if entry.true_class is None))


def _left_out_notes(judged: list[_Judged]) -> list[str]:
    notes = []
    for reason, what in [
        (LeftOut.TRAINED_ON, "the model was trained on"),
        (LeftOut.TRAINING_RECORDING, "are other stretches of recordings that the model was trained on"),
    ]:
        if entries := [entry for entry in judged if entry.left_out is reason]:
            right = sum(entry.prediction.label == entry.true_class for entry in entries)
            notes.append(
                f"The score leaves out {len(entries):,} of {len(judged):,} clips, which {what} "
                f"(it gets {right:,} of them right): {listing(_names(judged, reason), 5)}."
            )
    if unknown := _unknown_classes(judged):
        counted = [f"{label} ({count:,})" for label, count in unknown.items()]
        notes.append(f"The score leaves out the clips of classes that the model does not know: {listing(counted, 20)}.")
    return notes


def _spelling_notes(true_classes: dict[str, str | None]) -> list[str]:
    respelt = [f"{label!r} as {name!r}" for label, name in true_classes.items() if name not in (None, label)]
    return [f"Some labels were read in the model's spelling: {listing(respelt)}."] if respelt else []


def _coverage_notes(classes: list[str], scored: list[_Judged], skipped: dict[str, str]) -> list[str]:
    notes, tested = [], {entry.true_class for entry in scored}
    if untested := [name for name in classes if name not in tested]:
        notes.append(f"No clip tests these classes of the model: {listing(untested)}.")
    if silent := [entry.clip.id for entry in scored if entry.prediction.rejected]:
        notes.append(f"Silent clips get no class, and count as wrong: {listing(silent, 5)}.")
    if skipped:
        notes.append(f"{len(skipped):,} clips were skipped; metrics.json names them.")
    return notes
