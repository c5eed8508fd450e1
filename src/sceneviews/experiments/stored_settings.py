"""A finished run's settings, for the commands that read its data again."""

from collections.abc import Iterator
from pathlib import Path

from sceneviews.core.component import TARGET
from sceneviews.core.targets import Trusted, Untrusted, find_class, vet
from sceneviews.experiments import run_folder
from sceneviews.experiments.recipe import Config

_ONLY_FOR_FITTING = ("trainer", "callbacks", "logger")


def trusted_config(folder: Path, trust: Trusted = ()) -> Config:
    """A run's folder may come from anyone, so its settings import an outside module only as its model would."""
    config = run_folder.read_config(folder)
    for target in _targets([part for section, part in config.items() if section not in _ONLY_FOR_FITTING]):
        if isinstance(vetted := vet(target, trust), Untrusted):
            find_class(vetted)  # It refuses, and says how to allow the module.
    return config


def _targets(settings: object) -> Iterator[str]:
    if isinstance(settings, dict):
        if isinstance(settings.get(TARGET), str):
            yield settings[TARGET]
        settings = list(settings.values())
    if isinstance(settings, list):
        for value in settings:
            yield from _targets(value)
