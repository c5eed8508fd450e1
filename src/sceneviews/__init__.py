"""Acoustic scene classification by multi-view learning."""

from typing import Any

from sceneviews.errors import SceneviewsError
from sceneviews.registry import COMPONENTS, FUNCTIONS, load_name

__version__ = "0.1.0"
__all__ = ["SceneviewsError"]
__all__ += [*COMPONENTS, *FUNCTIONS]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'sceneviews' has no attribute {name!r}")
    return load_name(name)


def __dir__() -> list[str]:
    return __all__
