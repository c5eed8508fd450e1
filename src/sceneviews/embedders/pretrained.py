"""Loading a model's folder through transformers, which takes seconds to import."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from sceneviews.core.errors import SceneviewsError


def import_transformers() -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.set_tqdm_hook(_no_bar)
    return transformers


def _no_bar(factory: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    return factory(*arguments, **options | {"disable": True})


def load_pretrained(class_name: str, folder: Path, dtype: torch.dtype, attention: str) -> Any:
    """The class and the kind of attention are named here, so that nothing in the folder can choose code to run."""
    model, report = getattr(import_transformers(), class_name).from_pretrained(
        folder, dtype=dtype, attn_implementation=attention, output_loading_info=True
    )
    if report["missing_keys"]:
        raise ValueError(f"its weights lack {min(report['missing_keys'])}")
    return model


def front_end_settings(class_name: str, folder: Path) -> dict[str, Any]:
    """The settings of the folder's feature extractor, with transformers' defaults for those that it leaves out."""
    settings: dict[str, Any] = getattr(import_transformers(), class_name).from_pretrained(folder).to_dict()
    return settings


@contextmanager
def unusable(name: str | Path) -> Iterator[None]:
    """Word whatever goes wrong with a model's files for the user. The libraries that read them raise many kinds."""
    try:
        yield
    except KeyError as error:
        raise SceneviewsError(f"{name} cannot be used: its settings lack {error}") from None
    except Exception as error:
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise SceneviewsError(f"{name} cannot be used: {cause}") from None
