"""Logging a run to CSV, TensorBoard or Weights & Biases, through Lightning's loggers."""

import io
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

from sceneviews.component import Component
from sceneviews.errors import SceneviewsError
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
    def start(self, folder: Path, config: dict[str, Any], group: str | None) -> Iterator["Log"]:
        """The run is closed, as finished or as failed, when the block ends."""
        from lightning_fabric.loggers import CSVLogger

        loggers: list[Any] = [CSVLogger(folder, "logs", version="")]
        if self.service != "csv":
            loggers.append(self._tensorboard(folder) if self.service == "tensorboard" else self._wandb(folder, group))
            loggers[1].log_hyperparams(config)
        status = "failed"
        try:
            yield Log(self.service, loggers)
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


class Log:
    """With no loggers, as on every rank but the first, it logs nothing."""

    def __init__(self, service: str = "csv", loggers: list[Any] | None = None) -> None:
        self.service, self.loggers, self.step = service, loggers or [], 0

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
