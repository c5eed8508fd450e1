"""The saved model: a versioned folder of one JSON file and one safetensors file."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load as load_tensors
from safetensors.torch import save as save_tensors

from sceneviews.core.component import dump, restore
from sceneviews.core.errors import SceneviewsError
from sceneviews.core.files import atomic, read_json, write_json
from sceneviews.extraction.extractor import Extractor
from sceneviews.inference.training_clips import TrainingClips
from sceneviews.pipeline.chain import Pipeline

VERSION = 2
DESCRIPTION, TENSORS = "model.json", "tensors.safetensors"


@dataclass(frozen=True)
class SavedModel:
    """Everything that predicting needs, but the embedders' weights."""

    classes: list[str]
    pipeline: Pipeline
    extractor: Extractor | None
    """None if the model was trained on ready embeddings."""
    weights: dict[str, str | None]
    """The hash of each embedder's weights."""
    trained_on: TrainingClips | None = None
    """None if the model is of format 1, which did not record its clips."""
    silent_classes: list[str] = field(default_factory=list)
    """The classes that were learnt from silence. No other is given to a silent clip."""

    def save(self, folder: Path) -> None:
        tensors: dict[str, torch.Tensor] = {}
        trained_on = None if self.trained_on is None else self.trained_on.to_tensors()
        parts = dump(vars(self) | {"trained_on": trained_on}, tensors)
        content = save_tensors(tensors)
        with atomic(folder / TENSORS) as temporary:
            temporary.write_bytes(content)
        description = {"version": VERSION, "sha256": hashlib.sha256(content).hexdigest(), "parts": parts}
        write_json(folder / DESCRIPTION, description | {"checksum": checksum(description)})


def checksum(description: dict[str, Any]) -> str:
    """The hash of what a description says. Its spacing and line ends may change, as a checkout on Windows does."""
    content = {key: value for key, value in description.items() if key != "checksum"}
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def model_folder(path: Path) -> Path:
    """`path` is a run's folder or the model folder in it."""
    for folder in (path, path / "model"):
        if (folder / DESCRIPTION).is_file():
            return folder
    raise SceneviewsError(f"there is no saved model in {path}; give a run's folder, which holds model/{DESCRIPTION}")


def read_model(path: Path, device: str = "auto") -> SavedModel:
    """Open the model in a run's folder, or in a model folder, and check that it is whole."""
    folder = model_folder(path)
    try:
        description = _read_description(folder / DESCRIPTION)
        content = (folder / TENSORS).read_bytes()
        if hashlib.sha256(content).hexdigest() != description["sha256"]:
            raise ValueError(f"{TENSORS} is damaged or belongs to another model")
        parts = restore(description["parts"], load_tensors(content), device=device)
        if parts.get("trained_on") is not None:
            parts["trained_on"] = TrainingClips.from_tensors(*parts["trained_on"])
        model = SavedModel(**parts)
        if len(model.pipeline.centres_) != len(model.classes):
            raise ValueError("its class names do not match its tensors")
    except Exception as error:  # Whatever a damaged or crafted description leads to.
        cause = error if isinstance(error, ValueError | OSError) else repr(error)
        raise SceneviewsError(f"the model in {folder} cannot be loaded: {cause}") from None
    return model


def _read_description(path: Path) -> dict[str, Any]:
    description: dict[str, Any] = read_json(path)
    version = description["version"]
    if version not in (1, VERSION):
        raise ValueError(f"it has format {version}, and this release reads up to {VERSION}; upgrade sceneviews")
    has_checksum = version > 1 or "checksum" in description
    if has_checksum and description.get("checksum") != checksum(description):
        raise ValueError(f"{DESCRIPTION} is damaged, or was edited after it was saved")
    return description


Bundle, read_bundle = SavedModel, read_model
