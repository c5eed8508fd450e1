"""Lightning's side of a run: its Trainer settings and callbacks, and logging to CSV, TensorBoard or wandb."""

import io
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

from sceneviews.core import ranks
from sceneviews.core.component import TARGET, Component, candidates, create
from sceneviews.core.errors import SceneviewsError
from sceneviews.core.hardware import resolve_device
from sceneviews.core.quiet import quiet_lightning
from sceneviews.models.base import MultiViewModel, Training
from sceneviews.reporting.page import Page

FITS = "fits"
"""The folder of a run in which a user's own callbacks keep their files."""


class Tracker(Component):
    """CSV is always written. `project`, `entity` and `offline` are for wandb."""

    service: Literal["csv", "tensorboard", "wandb"] = "csv"
    project: str = "sceneviews"
    entity: str | None = None
    offline: bool = False

    def __post_init__(self) -> None:
        if self.service != "csv" and find_spec(self.service) is None:
            raise SceneviewsError(
                f"logger={self.service} is not installed: pip install '.[{self.service}]' in the project's folder"
            )

    @contextmanager
    def start(self, folder: Path, config: dict[str, Any], group: str | None) -> Iterator[list[Any]]:
        """The run is closed, as finished or as failed, when the block ends."""
        loggers: list[Any] = [self._csv(folder)]
        if self.service != "csv":
            loggers.append(self._tensorboard(folder) if self.service == "tensorboard" else self._wandb(folder, group))
            loggers[1].log_hyperparams(config)
        status = "failed"
        try:
            yield loggers
            status = "success"
        finally:
            for logger in loggers:
                logger.finalize(status)
            if self.service == "wandb":
                loggers[1].experiment.finish(exit_code=int(status == "failed"))

    def _csv(self, folder: Path) -> Any:
        """The file begins afresh. A resumed fit logs its earlier rows again, from its checkpoint."""
        from lightning_fabric.loggers import CSVLogger

        logger = CSVLogger(folder, "logs", version="")
        with quiet_lightning():
            _ = logger.experiment
        return logger

    def _tensorboard(self, folder: Path) -> Any:
        from lightning_fabric.loggers import TensorBoardLogger

        # `purge_step` hides what an interrupted run logged here, since it is all logged again.
        return TensorBoardLogger(folder, "tensorboard", version="", default_hp_metric=False, purge_step=0)

    def _wandb(self, folder: Path, group: str | None) -> Any:
        os.environ.setdefault("WANDB_QUIET", "true")
        import wandb
        from pytorch_lightning.loggers import WandbLogger

        mode: Any = "offline" if self.offline else None
        try:
            run = wandb.init(
                self.entity, self.project, folder, name=folder.name, group=group, mode=mode, reinit="create_new"
            )
        except wandb.Error as error:
            raise SceneviewsError(
                f"wandb did not start ({error}); run 'wandb login', or set logger.offline=true"
            ) from None
        # wandb's own step only ever rises, so a chart's axis must be the step that Lightning's logger sends.
        run.define_metric("*", step_metric="trainer/global_step")
        return WandbLogger(experiment=run)


class Tracking:
    """A run's checked `trainer`, `callbacks` and `logger` settings."""

    def __init__(self, config: dict[str, Any]) -> None:
        self.config = config
        ours = ranks.Cluster().get_params()
        settings = {key: value for key, value in config["trainer"].items() if value is not None}
        self.cluster = create(ranks.Cluster, {key: settings[key] for key in settings if key in ours}, "trainer")
        self.tracker = create(Tracker, config["logger"], "logger")
        self.training = Training(
            {key: value for key, value in settings.items() if key not in ours},
            _callback_specs(config.get("callbacks") or {}),
            **self.cluster.get_params(),
        )
        if self.training.trainer or self.training.callbacks:
            self._check_fit_settings()

    def _check_fit_settings(self) -> None:
        """Make the callbacks and a Trainer once now, so that a mistake is not found only after extraction."""
        from sceneviews.models import deep, trainers

        models = candidates(self.config["model"], "model", MultiViewModel)
        if not any(model.uses_trainer for model in models):
            given = [f"trainer.{key}" for key in self.training.trainer] or ["callbacks"]
            raise SceneviewsError(
                f"{given[0]} would have no effect, since {type(models[0]).__name__} is not trained by Lightning; "
                "leave it out, or choose a deep model such as model=mvldan or model=dmcca. A model of your own "
                "says that it takes these settings with `uses_trainer = True`"
            )
        deep.check_one_precision(getattr(models[0], "precision", "auto"), self.training)
        with quiet_lightning():
            callbacks = trainers.make_callbacks(self.training)
            if type(models[0]).__module__.startswith("sceneviews."):
                trainers.check_monitors(callbacks)
            alone = replace(self.training, devices=1, num_nodes=1)
            trainers.make_trainer(alone, resolve_device(self.config["device"]), callbacks, max_epochs=1)

    def launch(self) -> None:
        """Start or join the other ranks."""
        self.cluster.launch(self.config["device"])

    @contextmanager
    def start(self, folder: Path, group: str | None) -> Iterator["Log"]:
        """Every rank calls this, and only the first gets loggers."""
        if ranks.rank():
            yield Log(self.training, folder, "csv", [])
            return
        with self.tracker.start(folder, self.config, group) as loggers:
            yield Log(self.training, folder, self.tracker.service, loggers)


def _callback_specs(callbacks: Any) -> list[dict[str, Any]]:
    """A callback that is set to null is left out."""
    example = f"+callbacks.mine.{TARGET}=my_module.MyCallback"
    if not isinstance(callbacks, dict):
        raise SceneviewsError(f"callbacks is a group of named callbacks; add one, as in {example}")
    for name, spec in callbacks.items():
        if spec is not None and not (isinstance(spec, dict) and spec.get(TARGET)):
            raise SceneviewsError(f"callbacks.{name} names no class; write it as in {example}")
    return [spec for spec in callbacks.values() if spec is not None]


class Log:
    """With no loggers, as on every rank but the first, it logs nothing."""

    def __init__(self, training: Training, folder: Path, service: str, loggers: list[Any]) -> None:
        self.settings, self.folder, self.service, self.loggers = training, folder, service, loggers
        self.fits: Counter[str] = Counter()
        self.steps: Counter[tuple[str, ...]] = Counter()

    def training(self, fold: str | None, stage: str, checkpoints: Path) -> Training:
        """How to run one deep fit. `stage` is `validation` or `final`."""
        name = f"{stage} fit" if fold is None else f"fold {fold}/{stage} fit"
        return replace(self.settings, checkpoints=checkpoints, make_logger=partial(self._fit_logger, name))

    def _fit_logger(self, name: str) -> Any:
        """A stage may fit several candidates. From the second on they are numbered, so each has its own curves."""
        from sceneviews.experiments.fit_logger import FitLogger

        self.fits[name] += 1
        numbered = name if self.fits[name] == 1 else f"{name} {self.fits[name]}"
        return FitLogger(self.loggers, numbered, self.folder / FITS / re.sub(r"\W+", "-", numbered))

    def numbers(self, values: Mapping[str, float | None], prefix: str = "") -> None:
        """Each call with the same names is the next step of their series, from step 0."""
        row = {prefix + key: value for key, value in values.items() if value is not None}
        for logger in self.loggers:
            logger.log_metrics(row, self.steps[tuple(row)])
        self.steps[tuple(row)] += 1

    def figures(self, page: Page) -> None:
        if self.service == "csv":
            return
        from matplotlib.image import imread

        from sceneviews.reporting.figures import render

        logger = self.loggers[1]
        for section in page.sections:
            if section.figure is not None:
                image = (255 * imread(io.BytesIO(render(section.figure, "png")))[..., :3]).astype("uint8")
                if self.service == "wandb":
                    logger.log_image(section.title, [image])
                else:
                    logger.experiment.add_image(section.title, image, 0, dataformats="HWC")
            if section.table and self.service == "wandb":
                logger.log_table(
                    section.title, list(section.table[0]), [list(map(str, row)) for row in section.table[1:]]
                )
