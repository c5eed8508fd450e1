"""The saved model: a versioned folder of one JSON file and one safetensors file."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load as load_tensors
from safetensors.torch import save as save_tensors

from sceneviews.core.errors import SceneviewsError
from sceneviews.core.files import atomic, read_json, write_json
from sceneviews.core.storing import dump, restore
from sceneviews.core.targets import Trusted, UntrustedError
from sceneviews.extraction.extractor import Extractor
from sceneviews.inference.migration import from_format_1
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


def read_model(path: Path, device: str = "auto", trust: Trusted = ()) -> SavedModel:
    """Open the model in a run's folder, or in a model folder, and check that it is whole.

    It may import classes only from this package and from the modules in `trust`.
    """
    folder = model_folder(path)
    try:
        description = _read_description(folder / DESCRIPTION)
        content = (folder / TENSORS).read_bytes()
        if hashlib.sha256(content).hexdigest() != description["sha256"]:
            raise ValueError(f"{TENSORS} is damaged or belongs to another model")
        tensors, parts = load_tensors(content), description["parts"]
        if description["version"] == 1:
            fields = from_format_1(parts, tensors, trust, device)
        else:
            fields = restore(parts, tensors, trust, device=device)
        if fields.get("trained_on") is not None:
            fields["trained_on"] = TrainingClips.from_tensors(*fields["trained_on"])
        model = SavedModel(**fields)
        _try_out(model)
    except UntrustedError:
        raise
    except Exception as error:  # Whatever a damaged or crafted description leads to.
        cause = error if isinstance(error, ValueError | OSError) else f"it is damaged ({error!r})"
        raise SceneviewsError(f"the model in {folder} cannot be loaded: {cause}") from None
    return model


def _read_description(path: Path) -> dict[str, Any]:
    try:
        description: dict[str, Any] = read_json(path)
    except ValueError as error:
        raise ValueError(f"{DESCRIPTION} is damaged ({error})") from None
    version = description["version"]
    if version not in (1, VERSION):
        raise ValueError(f"it has format {version}, and this release reads up to {VERSION}; upgrade sceneviews")
    has_checksum = version > 1 or "checksum" in description
    if has_checksum and description.get("checksum") != checksum(description):
        raise ValueError(f"{DESCRIPTION} is damaged, or was edited after it was saved")
    return description


def _try_out(model: SavedModel) -> None:
    """Parts that do not fit each other fail here, and not after hours of audio."""
    names = model.classes
    if not (isinstance(names, list) and all(isinstance(name, str) for name in names) and len(set(names)) == len(names)):
        raise ValueError("its class names are damaged")
    if set(model.weights) != set(model.extractor.embedders if model.extractor is not None else ()):
        raise ValueError("its list of embedders is damaged")
    streams = {name: torch.ones(1, width) for name, width in model.pipeline.widths.items()}
    probabilities, distances = model.pipeline.forward(streams)
    if probabilities.shape != (1, len(names)):
        raise ValueError("its class names do not match its tensors")
    if not (probabilities.isfinite().all() and distances.isfinite().all()):
        raise ValueError("it is damaged, and gives no probabilities")
