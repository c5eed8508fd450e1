"""Swappable parts: checked settings, and fitted state that is stored without pickles."""

import dataclasses
import itertools
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self, TypeVar, dataclass_transform

import pydantic
import torch

from sceneviews.core.errors import SceneviewsError

TARGET = "_target_"
Spec = Mapping[str, Any]
Fraction = Annotated[float, pydantic.Field(ge=0, le=1)]
Seed = Annotated[int, pydantic.Field(ge=0, lt=2**32)]
_CHECKS = pydantic.ConfigDict(extra="forbid", defer_build=True, coerce_numbers_to_str=True, allow_inf_nan=False)


@dataclass_transform(eq_default=False)
class Component:
    """A dataclass of settings. As in scikit-learn, what `fit` learns has a name that ends in `_`."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    tunable: ClassVar[tuple[str, ...]] = ()
    """Settings for which a spec may list several values, to be chosen among on validation data."""

    def __init_subclass__(cls) -> None:
        pydantic.dataclasses.dataclass(cls, config=_CHECKS, eq=False)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def set_params(self, **settings: Any) -> Self:
        vars(self).update(self.clone(**settings).get_params())
        return self

    def clone(self, **settings: Any) -> Self:
        """An unfitted copy, with some settings changed."""
        return type(self)(**self.get_params() | settings)

    def __sklearn_clone__(self) -> Self:
        return self.clone()


Part = TypeVar("Part", bound=Component)


def _class_of(spec: Spec) -> type[Component]:
    package, _, name = str(spec.get(TARGET)).rpartition(".")
    found = getattr(import_module(package), name, None) if package == "sceneviews" else None
    if not (isinstance(found, type) and issubclass(found, Component)):
        raise SceneviewsError(f"unknown kind of part: {spec.get(TARGET)!r}")
    return found


def create(cls: type[Part], settings: Spec, section: str = "") -> Part:
    """Make a part, and word any bad setting as the user typed it."""
    try:
        return cls(**settings)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        if not first["loc"]:
            raise SceneviewsError(first["msg"].removeprefix("Value error, ")) from None
        key = f"{section}.{first['loc'][0]}".lstrip(".")
        raise SceneviewsError(f"{key}={first['input']!r}: {first['msg'].lower()}") from None


def build(spec: Spec, section: str = "", **shared: Any) -> Any:
    """Make the part that `spec["_target_"]` names. It takes those of the `shared` settings that it has."""
    cls = _class_of(spec)
    names = {field.name for field in dataclasses.fields(cls)}
    settings = {key: value for key, value in spec.items() if key != TARGET}
    return create(cls, settings | {key: value for key, value in shared.items() if key in names}, section)


def candidates(spec: Spec, section: str = "", **shared: Any) -> list[Any]:
    """One part for each combination of the values that the spec lists for tunable settings."""
    keys = [key for key in _class_of(spec).tunable if isinstance(spec.get(key), list) and spec[key]]
    grid = itertools.product(*(spec[key] for key in keys))
    return [build({**spec, **dict(zip(keys, values, strict=True))}, section, **shared) for values in grid]


def dump(value: Any, tensors: dict[str, torch.Tensor]) -> Any:
    """Describe a fitted part as JSON, and add its tensors to `tensors`."""
    if isinstance(value, torch.Tensor):
        tensors[key := str(len(tensors))] = value.detach().cpu().clone(memory_format=torch.contiguous_format)
        return {"tensor": key}
    if isinstance(value, Component):
        state = {name: item for name, item in vars(value).items() if _is_state(name)}
        return {
            "kind": type(value).__name__,
            "settings": dump(value.get_params(), tensors),
            "state": dump(state, tensors),
        }
    if isinstance(value, dict):
        return {"dict": {key: dump(item, tensors) for key, item in value.items()}}
    if isinstance(value, list | tuple):
        return [dump(item, tensors) for item in value]
    return str(value) if isinstance(value, Path) else value


def restore(description: Any, tensors: Mapping[str, torch.Tensor], **shared: Any) -> Any:
    """Undo `dump`. Only registered parts can come of it, whatever the description says."""
    if isinstance(description, list):
        return [restore(item, tensors, **shared) for item in description]
    if not isinstance(description, dict):
        return description
    if "tensor" in description:
        return tensors[description["tensor"]]
    if "dict" in description:
        return {key: restore(item, tensors, **shared) for key, item in description["dict"].items()}
    part = build(
        {**restore(description["settings"], tensors, **shared), TARGET: f"sceneviews.{description['kind']}"}, **shared
    )
    state = restore(description["state"], tensors, **shared)
    vars(part).update({name: item for name, item in state.items() if _is_state(name)})
    return part


def _is_state(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")
