"""The Lightning logger of one fit among a run's many."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pytorch_lightning.loggers import Logger

from sceneviews.models.modules import LOSS, VALIDATION_LOSS


class FitLogger(Logger):
    """Passes a fit's numbers on to the run's loggers, under the fit's name.

    A row of an epoch's numbers has the epoch as its step, so every fit's curves start at step 0. The run's loggers stay
    open when the fit ends. `rows` goes into the fit's checkpoints, to be logged again if the fit is resumed.
    """

    def __init__(self, loggers: list[Any], prefix: str, folder: Path) -> None:
        super().__init__()
        self.loggers, self.prefix, self.folder = loggers, prefix, folder
        self.rows: list[tuple[dict[str, float], int | None]] = []

    @property
    def save_dir(self) -> str:
        """With `name`, this is where a user's own ModelCheckpoint writes by default."""
        return str(self.folder.parent)

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def version(self) -> str:
        return ""

    @property
    def experiment(self) -> Any:
        """TensorBoard's writer or wandb's run, for callbacks that log more than numbers."""
        return self.loggers[-1].experiment if self.loggers else None

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        row = {name: float(value) for name, value in metrics.items()}
        self.rows.append((dict(row), step))
        if "epoch" in row:
            if LOSS in row or VALIDATION_LOSS in row:
                step = int(row["epoch"])
            row["epoch"] = int(row["epoch"]) + 1  # Counted from 1, as in the report.
        for logger in self.loggers:
            logger.log_metrics({f"{self.prefix}/{name}": value for name, value in row.items()}, step)

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        """The run has logged all of its settings."""

    def save(self) -> None:
        for logger in self.loggers:
            logger.save()
