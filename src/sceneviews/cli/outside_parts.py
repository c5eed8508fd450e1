"""Settings that name a class of the user's own, as in `model._target_=my_module.MyModel`."""

import inspect
from collections.abc import Callable
from typing import Any

from hydra.conf import HydraConf

_TARGET = "_target_"
_OPEN_SECTIONS = ("trainer.", "callbacks.")


def with_new_keys_allowed(overrides: list[str]) -> list[str]:
    """Let the user leave out Hydra's `+` where no config file can list the keys.

    That is under `trainer` and `callbacks`, and beside a `_target_` that was typed. The class checks those keys.
    """
    keys = [text.partition("=")[0].lstrip("+") for text in overrides]
    prefixes = (*_OPEN_SECTIONS, *(key.removesuffix(_TARGET) for key in keys if key.endswith(f".{_TARGET}")))
    return [
        f"++{text.lstrip('+')}" if key.startswith(prefixes) and "=" in text and not key.startswith("~") else text
        for key, text in zip(keys, overrides, strict=True)
    ]


def drop_replaced_defaults(
    config: dict[str, Any], job: HydraConf, default_of: Callable[[str, str], dict[str, Any]]
) -> None:
    """Where a part's class was replaced, take out the settings that were meant for the class before it.

    Settings that the user typed stay, so that the class accepts or refuses them. `default_of` gives a section's
    settings under a choice such as `model=mvldan`.
    """
    typed = {text.partition("=")[0].lstrip("+") for text in job.overrides.task}
    for group, choice in job.runtime.choices.items():
        section = group.rpartition("@")[2]
        part = config.get(section)
        if choice is None or not isinstance(part, dict) or _TARGET not in part:
            continue
        if f"{section}.{_TARGET}" not in typed and str(part[_TARGET]).startswith("sceneviews."):
            continue
        default = default_of(section, f"{group}={choice}")
        if default.get(_TARGET) == part[_TARGET]:
            continue
        for key in (default.keys() & part.keys()) - {_TARGET}:
            was_typed = any(f"{name}.".startswith(f"{section}.{key}.") for name in typed)
            if not was_typed and not _applies(part, section, key, was_changed=part[key] != default[key]):
                del part[key]


def _applies(part: dict[str, Any], section: str, key: str, was_changed: bool) -> bool:
    """Whether a setting of the replaced class is also one for the class that `part` names.

    It is if the class inherits it from this package, or if a config file gave it a new value. A setting that only
    shares its name keeps the default that the user's class gives it.
    """
    from sceneviews.core.component import class_of, setting_names

    cls = class_of(part, section)
    if key not in setting_names(cls):
        return False
    owner = next((base for base in inspect.getmro(cls) if key in inspect.get_annotations(base)), cls)
    return was_changed or owner.__module__.startswith("sceneviews.")
