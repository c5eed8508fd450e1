"""`sceneviews.train`: what the `train` command does, as a function."""

import logging
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
from hydra.core.hydra_config import HydraConfig

from sceneviews.cli import console
from sceneviews.cli.settings import Settings, quoted
from sceneviews.core.component import TARGET, Component
from sceneviews.core.errors import SceneviewsError
from sceneviews.core.targets import target_of
from sceneviews.evaluation.records import RunMetrics
from sceneviews.experiments import run
from sceneviews.inference.predictor import Predictor, load

_SET_BY_THE_RUN = ("seed", "device", "cache_dir")
_BARE_WORD = re.compile(r"(?!(true|false|null|inf|nan)\Z)[a-z_][\w./-]*", re.ASCII | re.IGNORECASE)


@dataclass(frozen=True, repr=False)
class TrainingResult:
    """What `sceneviews.train` returns."""

    metrics: RunMetrics
    """The contents of `metrics.json`. Read them as `metrics.accuracy` or `metrics["accuracy"]`."""
    model: Predictor
    """The saved model, as `sceneviews.load` gives it."""
    folder: Path
    """The run's folder, with the model, the predictions and `report.html`."""

    def __repr__(self) -> str:
        return f"TrainingResult(accuracy={self.metrics.accuracy:.4f}, folder={str(self.folder)!r})"


def train(*settings: str | Sequence[str] | Mapping[str, Any], **keywords: Any) -> TrainingResult:
    """Train, score and save a classifier, as `sceneviews train` does with the same settings.

    Settings may be `"KEY=VALUE"` strings, lists of them, dictionaries with dotted or nested keys, and keyword
    arguments, in which `__` stands for a dot. Later ones replace earlier ones. A class or an unfitted part may stand
    for a choice. `config_dir` names a folder of your own config files.

        result = sceneviews.train("dataset=folders", {"dataset.root": Path("recordings")}, model="mcca", seed=1)
        print(result.metrics.accuracy, result.folder)
        result.model.predict("new.wav")

    Bad settings or data raise `SceneviewsError`. Progress goes to the `sceneviews` logger, and is printed only if the
    program has not set up logging.
    """
    parsed = Settings.parse(_arguments([*settings, keywords]))
    if parsed.multirun or parsed.cfg or parsed.info:
        raise SceneviewsError("sceneviews.train makes one run; call it in a loop, or sweep from the command line")
    has_logging = logging.getLogger("sceneviews").hasHandlers()
    # Libraries add warning filters when they are first imported.
    with warnings.catch_warnings(), nullcontext() if has_logging else console.speaking():
        try:
            with parsed.single_job() as config:
                fit_in_folder = bool(HydraConfig.get().job.chdir)
            finished = run.run(config, run.start(config), fit_in_folder=fit_in_folder)
            model = load(finished.folder, device=config["device"], trust=True)  # It names only what just ran.
        except OSError as error:
            raise SceneviewsError(console.describe(error)) from error
    return TrainingResult(finished.metrics, model, finished.folder)


def _arguments(settings: Iterable[object]) -> list[str]:
    """The command line that says the same."""
    arguments: list[str] = []
    for item in settings:
        if isinstance(item, str):
            arguments += _words(item)
        elif isinstance(item, Mapping):
            for key, value in item.items():
                arguments += _overrides(str(key).replace("__", "."), value)
        elif isinstance(item, Sequence) and not isinstance(item, bytes):
            arguments += _arguments(item)
        else:
            raise SceneviewsError(f'{item!r} is not a setting; give "KEY=VALUE", a dictionary or keyword arguments')
    return arguments


def _words(text: str) -> list[str]:
    """Several settings may share a string, as on a command line. One value may also hold spaces."""
    if len(text.split()) > 1 and all("=" in word for word in text.split()):
        return text.split()
    return [text]


def _overrides(key: str, value: object) -> Iterator[str]:
    if key == "config_dir":
        if value is not None:
            yield f"--config-dir={value}"
    elif isinstance(value, type):
        yield f"{key}.{TARGET}={target_of(value)}"
    elif isinstance(value, Component):
        yield from _overrides(key, type(value))
        for field in fields(value):
            setting = getattr(value, field.name)
            if field.name not in _SET_BY_THE_RUN or setting != field.default:
                yield from _overrides(f"{key}.{field.name}", setting)
    elif isinstance(value, Mapping):
        for name, item in value.items():
            yield from _overrides(f"{key}.{name}", item)
    else:
        yield f"{key}={_text(key, value)}"


def _text(key: str, value: object) -> str:
    """A value in the grammar of Hydra's overrides."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if value is None:
        return "null"
    if isinstance(value, bool | int | float):
        return str(value).lower()
    if isinstance(value, os.PathLike):
        return quoted(os.fsdecode(value))
    if isinstance(value, str):
        return value if _BARE_WORD.fullmatch(value) else quoted(value)
    if isinstance(value, Sequence):
        return f"[{','.join(_text(key, item) for item in value)}]"
    raise SceneviewsError(f"{key} cannot be a {type(value).__name__}; give text, a number, a path, a list or a class")
