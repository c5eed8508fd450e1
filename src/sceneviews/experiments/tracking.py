"""Logging a run to CSV, TensorBoard or Weights & Biases, through Lightning's loggers."""

import io
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

from sceneviews.core import ranks
from sceneviews.core.component import Component, create
from sceneviews.core.errors import SceneviewsError
from sceneviews.models.base import Training
from sceneviews.reporting.page import Page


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
        from lightning_fabric.loggers import CSVLogger

        loggers: list[Any] = [CSVLogger(folder, "logs", version="")]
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

    def _tensorboard(self, folder: Path) -> Any:
        from lightning_fabric.loggers import TensorBoardLogger

        return TensorBoardLogger(folder, "tensorboard", version="", default_hp_metric=False)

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
        return WandbLogger(experiment=run)


class Tracking:
    """Lightning's side of a run: its checked `trainer` and `logger` settings."""

    def __init__(self, config: dict[str, Any]) -> None:
        self.config = config
        self.cluster = create(ranks.Cluster, config["trainer"], "trainer")
        self.tracker = create(Tracker, config["logger"], "logger")

    def launch(self) -> None:
        """Start or join the other ranks."""
        self.cluster.launch(self.config["device"])

    @contextmanager
    def start(self, folder: Path, group: str | None) -> Iterator["Log"]:
        """Every rank calls this, and only the first gets loggers."""
        if ranks.rank():
            yield Log(self.cluster, "csv", [])
            return
        with self.tracker.start(folder, self.config, group) as loggers:
            yield Log(self.cluster, self.tracker.service, loggers)


class Log:
    """With no loggers, as on every rank but the first, it logs nothing."""

    def __init__(self, cluster: ranks.Cluster, service: str, loggers: list[Any]) -> None:
        self.cluster, self.service, self.loggers, self.step = cluster, service, loggers, 0

    def training(self, fold: str | None, stage: str, checkpoints: Path) -> Training:
        """How to run one deep fit. `stage` is `validation` or `final`."""
        prefix = f"{stage} fit/" if fold is None else f"fold {fold}/{stage} fit/"
        return Training(
            **self.cluster.get_params(), checkpoints=checkpoints, on_epoch=partial(self.numbers, prefix=prefix)
        )

    def numbers(self, values: Mapping[str, float | None], prefix: str = "") -> None:
        for logger in self.loggers:
            logger.log_metrics({prefix + key: value for key, value in values.items() if value is not None}, self.step)
        self.step += 1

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
                    logger.experiment.add_image(section.title, image, self.step, dataformats="HWC")
            if section.table and self.service == "wandb":
                logger.log_table(
                    section.title, list(section.table[0]), [list(map(str, row)) for row in section.table[1:]]
                )
