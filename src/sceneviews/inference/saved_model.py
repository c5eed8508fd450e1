"""The saved model: a versioned folder of one JSON file and one safetensors file."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load as load_tensors
from safetensors.torch import save as save_tensors

from sceneviews.core.component import dump, restore
from sceneviews.core.errors import SceneviewsError
from sceneviews.core.files import atomic, read_json, write_json
from sceneviews.extraction.extractor import Extractor
from sceneviews.pipeline.chain import Pipeline

VERSION = 1
DESCRIPTION, TENSORS = "model.json", "tensors.safetensors"


@dataclass(frozen=True)
class Bundle:
    classes: list[str]
    pipeline: Pipeline
    extractor: Extractor | None
    """None if the model was trained on ready embeddings."""
    weights: dict[str, str | None]
    """The hash of each embedder's weights."""

    def save(self, folder: Path) -> None:
        tensors: dict[str, torch.Tensor] = {}
        parts = dump(vars(self), tensors)
        content = save_tensors(tensors)
        with atomic(folder / TENSORS) as temporary:
            temporary.write_bytes(content)
        write_json(
            folder / DESCRIPTION, {"version": VERSION, "sha256": hashlib.sha256(content).hexdigest(), "parts": parts}
        )


def read_bundle(path: Path, device: str = "auto") -> Bundle:
    """`path` is a run's folder or the model folder in it."""
    folder = next((place for place in (path, path / "model") if (place / DESCRIPTION).is_file()), None)
    if folder is None:
        raise SceneviewsError(
            f"there is no saved model in {path}; give a run's folder, which holds model/{DESCRIPTION}"
        )
    try:
        description: dict[str, Any] = read_json(folder / DESCRIPTION)
        if description["version"] != VERSION:
            raise ValueError(
                f"it has format {description['version']}, and this release reads {VERSION}; upgrade sceneviews"
            )
        content = (folder / TENSORS).read_bytes()
        if hashlib.sha256(content).hexdigest() != description["sha256"]:
            raise ValueError(f"{TENSORS} is damaged or belongs to another model")
        bundle = Bundle(**restore(description["parts"], load_tensors(content), device=device))
        if len(bundle.pipeline.centres_) != len(bundle.classes):
            raise ValueError("its class names do not match its tensors")
    except Exception as error:  # Whatever a damaged or crafted description leads to.
        cause = error if isinstance(error, ValueError | OSError) else repr(error)
        raise SceneviewsError(f"the model in {folder} cannot be loaded: {cause}") from None
    return bundle
