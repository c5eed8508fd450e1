"""Swappable parts: checked settings, and fitted state that is stored without pickles."""

import dataclasses
import inspect
import itertools
from collections.abc import Callable, Collection, Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self, TypeVar, dataclass_transform

import numpy as np
import pydantic
import torch

from sceneviews.core.errors import SceneviewsError, listing
from sceneviews.core.targets import PACKAGE, Trusted, Untrusted, find_class, target_of, vet

if TYPE_CHECKING:
    from sklearn.utils import Tags

TARGET = "_target_"
Spec = Mapping[str, Any]
"""A class's name under `_target_`, beside its settings."""
Fraction = Annotated[float, pydantic.Field(ge=0, le=1)]
Seed = Annotated[int, pydantic.Field(ge=0, lt=2**32)]
_CHECKS = pydantic.ConfigDict(
    extra="forbid", defer_build=True, coerce_numbers_to_str=True, allow_inf_nan=False, arbitrary_types_allowed=True
)


@dataclass_transform(eq_default=False)
class Component:
    """A part of a system. A subclass lists its settings as typed fields, as a dataclass does, and has no `__init__`.

    As in scikit-learn, what `fit` learns has a name that ends in `_`. Those attributes and the settings are what a
    saved model keeps.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]

    tunable: ClassVar[tuple[str, ...]] = ()
    """Settings for which a spec may list several values, to be chosen among on validation data."""

    checks_when_made: ClassVar[bool] = True
    """False where the constructor only stores its arguments, as scikit-learn asks, and `fit` checks them."""

    def __init_subclass__(cls) -> None:
        if "__init__" in vars(cls):
            raise TypeError(
                f"{cls.__name__} must not define __init__; list its settings as typed fields, as in `width: int = 8`"
            )
        if cls.checks_when_made:
            pydantic.dataclasses.dataclass(cls, config=_CHECKS, eq=False)
        else:
            pydantic.with_config(_CHECKS)(dataclasses.dataclass(cls, eq=False))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def set_params(self, **settings: Any) -> Self:
        """Change settings. What was fitted stays, and what was cached under the old settings is dropped."""
        _refuse_unknown(type(self), settings, setting_names(type(self)), "")
        attributes = vars(self.clone(**settings)) | _fitted_state(self)
        vars(self).clear()
        vars(self).update(attributes)
        return self

    def clone(self, **settings: Any) -> Self:
        """An unfitted copy, with some settings changed."""
        return type(self)(**self.get_params() | settings)

    def unused_settings(self) -> tuple[str, ...]:
        """Tunable settings that have no effect beside the others. They are neither tuned nor reported."""
        return ()

    def upgrade_state(self) -> None:
        """Called after loading, to bring fitted state that an earlier release saved into today's form."""

    def require_fitted(self) -> None:
        """Raise scikit-learn's `NotFittedError` before `fit`."""
        if not self.__sklearn_is_fitted__():
            from sklearn.exceptions import NotFittedError

            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit first")

    def __sklearn_clone__(self) -> Self:
        return self.clone()

    def __sklearn_is_fitted__(self) -> bool:
        return any(_is_state(name) for name in vars(self))

    def __sklearn_tags__(self) -> "Tags":
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type=None, target_tags=TargetTags(required=False))


Part = TypeVar("Part", bound=Component)


def setting_names(cls: type[Component]) -> list[str]:
    return [field.name for field in dataclasses.fields(cls)]


def _is_state(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def _fitted_state(part: Component) -> dict[str, Any]:
    return {name: value for name, value in vars(part).items() if _is_state(name)}


def _refuse_unknown(cls: type, settings: Collection[str], known: Collection[str], section: str) -> None:
    for name in settings:
        if name not in known:
            key = f"{section}.{name}".lstrip(".")
            raise SceneviewsError(f"{key} is not a setting of {cls.__name__}, which has {listing(known, 30) or 'none'}")


_checker: Callable[[type], pydantic.TypeAdapter[Any]] = cache(pydantic.TypeAdapter)


def create(cls: type[Part], settings: Spec, section: str = "") -> Part:
    """Make a part with checked settings, and word any bad one as the user typed it."""
    _refuse_unknown(cls, settings, setting_names(cls), section)
    try:
        return cls(**settings) if cls.checks_when_made else _checker(cls).validate_python(dict(settings))
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        if not first["loc"]:
            raise SceneviewsError(first["msg"].removeprefix("Value error, ")) from None
        key = f"{section}.{first['loc'][0]}".lstrip(".")
        if first["type"] == "missing":
            raise SceneviewsError(f"{cls.__name__} needs a value for {key}") from None
        raise SceneviewsError(f"{key}={first['input']!r}: {first['msg'].lower()}") from None


def class_of(spec: Spec, section: str = "", base: type = Component) -> Any:
    """The class that `spec["_target_"]` names, which must be a subclass of `base`."""
    return find_class(spec.get(TARGET), base, section)


def build(spec: Spec, section: str = "", base: type = Component, **shared: Any) -> Any:
    """Make the part that `spec["_target_"]` names, which must be a subclass of `base`.

    `shared` holds the run's own settings, such as the seed. The part takes those that it has and the spec leaves unset.
    """
    cls = class_of(spec, section, base)
    settings = {key: value for key, value in spec.items() if key != TARGET}
    for name in setting_names(cls):
        if name in shared and settings.get(name) is None:
            settings[name] = shared[name]
    return create(cls, settings, section)


def candidates(spec: Spec, section: str = "", base: type = Component, **shared: Any) -> list[Any]:
    """One part for each combination of the values that the spec lists for tunable settings."""
    tunable = class_of(spec, section, base).tunable
    lists = {key: spec[key] for key in tunable if isinstance(spec.get(key), list) and spec[key]}
    parts = []
    for values in itertools.product(*lists.values()):
        chosen = dict(zip(lists, values, strict=True))
        part = build({**spec, **chosen}, section, base, **shared)
        if all(chosen[key] == lists[key][0] for key in part.unused_settings() if key in lists):
            parts.append(part)
    return parts


def build_module(spec: Spec, section: str = "", **offered: Any) -> torch.nn.Module:
    """Make the plain `nn.Module` that a spec names. It also gets the `offered` arguments that it names."""
    cls = class_of(spec, section, torch.nn.Module)
    settings = {key: value for key, value in spec.items() if key != TARGET}
    signature = inspect.signature(cls)
    arguments = {name: value for name, value in offered.items() if name in signature.parameters} | settings
    try:
        signature.bind(**arguments)
        module: torch.nn.Module = cls(**arguments)
    except (TypeError, ValueError) as error:
        raise SceneviewsError(f"{section or 'the module'}: {spec[TARGET]} cannot be made: {error}") from error
    return module


def dump(value: Any, tensors: dict[str, torch.Tensor], where: str = "the model") -> Any:
    """Describe a fitted part as JSON, and add its tensors to `tensors`. `where` names the value in an error."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, Path):
        return str(value)
    if isinstance(value, Untrusted):
        return value.name
    if isinstance(value, torch.dtype):
        return {"dtype": str(value).removeprefix("torch.")}
    if isinstance(value, torch.Tensor) and value.layout == torch.strided:
        key = str(len(tensors))
        tensors[key] = value.detach().cpu().clone(memory_format=torch.contiguous_format)
        return {"parameter" if isinstance(value, torch.nn.Parameter) else "tensor": key}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return {"array": dump(torch.from_numpy(value.copy()), tensors)}
    if isinstance(value, np.ndarray) and value.dtype.kind in "UO":
        return {"array": dump(value.tolist(), tensors, where)}
    if isinstance(value, Component):
        name = type(value).__name__
        return {
            "kind": _kind(target_of(type(value))),
            "settings": dump(value.get_params(), tensors, name),
            "state": dump(_fitted_state(value), tensors, name),
        }
    if isinstance(value, torch.nn.Module):
        return {"module": target_of(type(value)), "state": dump(_module_state(value), tensors, where)}
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {"dict": {key: dump(item, tensors, f"{where}.{key}") for key, item in value.items()}}
    if isinstance(value, dict):
        return {"pairs": dump(list(value.items()), tensors, where)}
    if isinstance(value, list):
        return [dump(item, tensors, where) for item in value]
    if isinstance(value, tuple) and not hasattr(value, "_fields"):
        return {"tuple": dump(list(value), tensors, where)}
    if isinstance(value, set):
        return {"set": dump(sorted(value, key=str), tensors, where)}
    raise SceneviewsError(
        f"{where} holds a {type(value).__name__}, which cannot be saved without a pickle. Settings and attributes "
        "that end in _ may hold tensors, NumPy arrays, numbers, text, nn.Modules, and lists, tuples and dicts of these"
    )


def _kind(target: str) -> str:
    """Our public classes are saved by their bare names."""
    module, _, name = target.rpartition(".")
    return name if module == PACKAGE else target


def _module_state(module: torch.nn.Module) -> dict[str, Any]:
    """Its attributes, less torch's private bookkeeping where that is empty, which differs between releases."""
    bookkeeping = vars(torch.nn.Module()).keys() - {"training"}
    return {name: value for name, value in module.__getstate__().items() if name not in bookkeeping or value}


def restore(description: Any, tensors: Mapping[str, torch.Tensor], trusted: Trusted = (), **shared: Any) -> Any:
    """Undo `dump`. The `shared` settings, such as the device, replace the saved ones.

    Whatever the description says, only this package and torch.nn are imported, and the modules that are `trusted`.
    """

    def inner(item: Any) -> Any:
        return restore(item, tensors, trusted, **shared)

    match description:
        case list():
            return [inner(item) for item in description]
        case {"tensor": key}:
            return tensors[key]
        case {"parameter": key}:
            return torch.nn.Parameter(tensors[key], requires_grad=False)
        case {"array": values}:
            return np.asarray(inner(values))
        case {"dtype": name} if isinstance(vars(torch).get(name), torch.dtype):
            return getattr(torch, name)
        case {"tuple": items}:
            return tuple(inner(items))
        case {"set": items}:
            return set(inner(items))
        case {"pairs": pairs}:
            return _vetted(dict(inner(pairs)), trusted)
        case {"dict": items}:
            return _vetted({key: inner(item) for key, item in items.items()}, trusted)
        case {"module": str(name), "state": state}:
            cls = find_class(vet(name, trusted), torch.nn.Module)
            module = cls.__new__(cls)
            torch.nn.Module.__init__(module)
            module.__setstate__(inner(state))
            return module
        case {"kind": str(kind), "settings": settings, "state": state}:
            cls = find_class(vet(kind if "." in kind else f"{PACKAGE}.{kind}", trusted), Component)
            replaced = {name: shared[name] for name in setting_names(cls) if name in shared}
            part = create(cls, inner(settings) | replaced)
            vars(part).update({name: item for name, item in inner(state).items() if _is_state(name)})
            part.upgrade_state()
            return part
        case dict():
            raise SceneviewsError(f"the description holds an entry of no known form, with {listing(description)}")
    return description


def _vetted(entries: dict[Any, Any], trusted: Trusted) -> dict[Any, Any]:
    """A nested spec is refused only if it is built, so predicting needs no trust in a loss that only training used."""
    if entries.get(TARGET) is not None:
        entries[TARGET] = vet(str(entries[TARGET]), trusted)
    return entries
