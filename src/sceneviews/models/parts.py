"""Making the encoders, losses and callbacks that a user names in place of ours."""

import copy
from collections.abc import Callable, Mapping
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator

from sceneviews.core.component import TARGET, class_of
from sceneviews.core.errors import SceneviewsError

Made = TypeVar("Made")


def _none_if_unnamed(part: Any) -> Any:
    """The config holds `_target_: null`, so that a class can be named there without Hydra's `+`."""
    return None if part == {TARGET: None} else part


UserPart = Annotated[dict[str, Any] | Callable[..., Any] | None, BeforeValidator(_none_if_unnamed)]
"""A mapping that names a class by `_target_` beside its settings. From Python, also a class, function or object."""


def make_part(part: Any, kind: type[Made], section: str, *arguments: Any) -> Made:
    """A new object of this kind. A class or function is called with `arguments`, and a ready object is copied."""
    if isinstance(part, kind):
        return copy.deepcopy(part)
    maker, settings = part, {}
    if isinstance(part, Mapping) and part.get(TARGET):
        maker = class_of(part, section, kind)
        settings = {key: value for key, value in part.items() if key != TARGET}
    if not callable(maker):
        raise SceneviewsError(f"{section} must name a class, as in {section}.{TARGET}=my_module.MyClass")
    name = getattr(maker, "__name__", section)
    try:
        made = maker(*arguments, **settings)
    except (TypeError, ValueError) as error:
        raise SceneviewsError(f"{section}: {name} cannot be made: {error}") from error
    if not isinstance(made, kind):
        raise SceneviewsError(f"{section}: {name} does not make a {kind.__name__}")
    return made
