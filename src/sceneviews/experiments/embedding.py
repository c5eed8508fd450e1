"""`sceneviews embed`: a data set's vectors and columns, as the .npz file that `dataset=embeddings` reads."""

import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from sceneviews.core.errors import SceneviewsError
from sceneviews.core.files import atomic
from sceneviews.core.records import LAYERS, MIXTURE, STEMS, Corpus
from sceneviews.data.grouping import RECORDING
from sceneviews.experiments import preparation
from sceneviews.experiments.clip_identity import file_names
from sceneviews.experiments.preparation import Plan
from sceneviews.experiments.recipe import Config, Recipe
from sceneviews.views.base import SingleView, StemViews

VECTORS = "embeddings"


def check_data(config: Config) -> Plan:
    """Check the audio. Stems are embedded too, for every clip, if the settings' views are made from them."""
    recipe = Recipe.of(config)
    if LAYERS in recipe.schemes[0].streams:
        raise SceneviewsError(
            "embed writes no layers, recorders or class names; leave out views=, or train on the audio"
        )
    scheme = StemViews() if STEMS[0] in recipe.schemes[0].training_streams else SingleView()
    plan = preparation.check(replace(recipe.baseline(), schemes=[scheme]), training=False)
    if plan.corpus.vectors:
        raise SceneviewsError(f"{plan.corpus.name} holds embeddings already, and no audio")
    return plan


def embed(plan: Plan) -> dict[str, np.ndarray]:
    """The arrays of the file by name. `plan` has been extracted."""
    streams = preparation.load(plan).streams
    arrays = {VECTORS if name == MIXTURE else name: rows.numpy() for name, rows in streams.items()}
    return arrays | _columns(plan.corpus)


def _columns(corpus: Corpus) -> dict[str, np.ndarray]:
    clips = corpus.clips
    columns = {"filename": [clip.id for clip in clips], "label": [clip.label for clip in clips]}
    if any(clip.split for clip in clips):
        columns["split"] = [clip.split or "" for clip in clips]
    if any(clip.fold for clip in clips):
        columns["fold"] = [clip.fold or "" for clip in clips]
    arrays = {name: np.array(values, dtype=str) for name, values in columns.items()}
    if any(clip.stretch for clip in clips):
        times = np.array([clip.stretch or (np.nan, np.nan) for clip in clips], dtype=np.float64)
        arrays |= {RECORDING: np.array(file_names(clips), dtype=str), "start": times[:, 0], "end": times[:, 1]}
    for name, values in corpus.groups().items():
        while name in (VECTORS, *STEMS, *arrays):  # A group `recording` becomes `recording_id`, which still ties clips.
            name = f"{name}_id"
        arrays[name] = values.astype(str)
    return arrays


def write_arrays(path: Path, arrays: dict[str, np.ndarray]) -> None:
    """As `numpy.savez` does, which cannot take an array named `file` or `allow_pickle`."""
    with atomic(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, values, allow_pickle=False)
