"""Swappable parts: their checked settings, and making them from a spec."""

import dataclasses
import itertools
from collections.abc import Callable, Collection, Mapping
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self, TypeVar, dataclass_transform

import pydantic

from sceneviews.core.errors import SceneviewsError, listing
from sceneviews.core.targets import find_class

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
        attributes = vars(self.clone(**settings)) | fitted_state(self)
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
        return any(is_state(name) for name in vars(self))

    def __sklearn_tags__(self) -> "Tags":
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type=None, target_tags=TargetTags(required=False))


Part = TypeVar("Part", bound=Component)


def setting_names(cls: type[Component]) -> list[str]:
    return [field.name for field in dataclasses.fields(cls)]


def is_state(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def fitted_state(part: Component) -> dict[str, Any]:
    return {name: value for name, value in vars(part).items() if is_state(name)}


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
