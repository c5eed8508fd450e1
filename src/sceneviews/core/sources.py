"""The source files of a user's own classes. A run or a fit whose code was edited is a new one."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sceneviews.core.component import TARGET
from sceneviews.core.files import file_digest
from sceneviews.core.targets import PACKAGE, find_class


def source_digests(settings: Any) -> list[str]:
    """A hash of each outside file behind the classes that the settings name by `_target_`, at any depth."""
    found = []
    if isinstance(settings, Mapping):
        target = settings.get(TARGET)
        if target and not str(target).startswith(f"{PACKAGE}."):
            found += class_digests(find_class(target))
        settings = list(settings.values())
    if isinstance(settings, list | tuple):
        for item in settings:
            found += source_digests(item)
    return found


def class_digests(cls: type) -> list[str]:
    """A hash of each outside file that defines the class, or a class that it inherits from."""
    modules = dict.fromkeys(base.__module__ for base in cls.__mro__)
    outside = [sys.modules.get(name) for name in modules if name.partition(".")[0] != PACKAGE]
    files = [getattr(module, "__file__", None) for module in outside]
    return [file_digest(Path(file)) for file in files if file and Path(file).is_file()]
