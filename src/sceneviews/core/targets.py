"""Finding the class that a `_target_` names, in this package or in the user's own module."""

import os
import sys
import traceback
from collections.abc import Collection
from dataclasses import dataclass
from importlib import import_module, invalidate_caches
from types import ModuleType
from typing import Any, Literal

import torch

from sceneviews.core.errors import SceneviewsError

PACKAGE = "sceneviews"
Trusted = Collection[str] | Literal[True]
"""The outside modules that a saved model may import, or True for any."""


class UntrustedError(SceneviewsError):
    """A saved model names an outside class, and the user has not allowed its module to be imported."""


@dataclass(frozen=True)
class Untrusted:
    """Stands for a class that a saved model may name but not import. `find_class` refuses it."""

    name: str


def vet(name: str, trusted: Trusted) -> str | Untrusted:
    """The name itself if a saved model may import it. Trusting a package trusts its modules."""
    module = name.rpartition(".")[0]
    if trusted is True or module == "torch.nn" or _is_ours(module):
        return name
    allowed = [trusted] if isinstance(trusted, str) else trusted
    if any(module == package or module.startswith(f"{package}.") for package in allowed):
        return name
    return Untrusted(name)


def _is_ours(module: str) -> bool:
    """`sceneviews.__main__` is left out, because importing it runs a command."""
    first, *rest = module.split(".")
    return first == PACKAGE and not any(part.startswith("_") for part in rest)


def find_class(target: object, base: type = object, section: str = "") -> Any:
    """Import the subclass of `base` that `target` names as `module.Class`. `section` is for the error messages."""
    if isinstance(target, Untrusted):
        module = target.name.rpartition(".")[0]
        raise UntrustedError(
            f"the model uses {target.name}, which is not part of sceneviews, and importing {module} would run its "
            f"code. If you trust that module, add --trust {module} (in Python, trust=[{module!r}])"
        )
    setting = f"{section}._target_={target}".lstrip(".")
    if not isinstance(target, str) or "." not in target or not all(part.isidentifier() for part in target.split(".")):
        raise SceneviewsError(f"{setting} must name a module and a class in it, as in my_module.MyClass")
    module, _, name = target.rpartition(".")
    found = getattr(_import(module, setting), name, None)
    if not isinstance(found, type):
        raise SceneviewsError(f"{setting}: the module {module} has no class {name}")
    if not issubclass(found, base):
        raise SceneviewsError(f"{setting} is the wrong kind of part: it must be a subclass of {_short_name(base)}")
    return found


def _import(module: str, setting: str) -> ModuleType:
    if module not in sys.modules and not _is_ours(module):
        # Last on the path, so that a file in the working folder cannot stand in for an installed library.
        if os.getcwd() not in sys.path:
            sys.path.append(os.getcwd())
        invalidate_caches()
    try:
        return import_module(module)
    except Exception as error:  # The user's module may raise anything.
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            raise SceneviewsError(
                f"{setting}: there is no module {module} in the working folder or among the installed packages"
            ) from None
        cause = f"{type(error).__name__}: {error}{_place(error)}"
        raise SceneviewsError(f"{setting}: importing {module} failed with {cause}") from error


def _place(error: Exception) -> str:
    """The line of the imported file that failed. A syntax error's own text gives it."""
    for frame in traceback.extract_tb(error.__traceback__):
        if frame.name == "<module>":
            return f" ({frame.filename}, line {frame.lineno})"
    return ""


def _short_name(cls: type) -> str:
    """The public name of a class of ours or of torch.nn, which outlives a move between files; else its full name."""
    for home in (import_module(PACKAGE), torch.nn):
        if cls.__module__.startswith(f"{home.__name__}.") and getattr(home, cls.__name__, None) is cls:
            return f"{home.__name__}.{cls.__name__}"
    return f"{cls.__module__}.{cls.__qualname__}"


def target_of(cls: type) -> str:
    """The name by which `find_class` finds this class again."""
    if getattr(sys.modules.get(cls.__module__), cls.__qualname__, None) is not cls:
        raise SceneviewsError(
            f"the class {cls.__qualname__} could not be imported again; define it at the top level of a module"
        )
    return _short_name(cls)
