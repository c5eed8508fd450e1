"""The two calls that every multi-view model offers."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch

from sceneviews.core.component import Component, Seed
from sceneviews.core.errors import SceneviewsError
from sceneviews.core.hardware import resolve_device
from sceneviews.core.linalg import as_tensor


@dataclass(frozen=True)
class Training:
    """How a deep model's fit is run. Closed-form models have no use for it."""

    devices: int = 1
    num_nodes: int = 1
    checkpoints: Path | None = None
    """A folder to save into, and to resume the same fit from."""
    checkpoint_seconds: float = 30
    on_epoch: Callable[[dict[str, float]], None] | None = None


@dataclass(frozen=True)
class Rows:
    """Views of equal length, and their classes numbered from zero if they are known."""

    views: list[torch.Tensor]
    labels: torch.Tensor | None

    @property
    def classes(self) -> int:
        return 1 if self.labels is None else int(self.labels.max()) + 1


class MultiViewModel(Component):
    """Views are lists of (rows, dim) arrays. Tensors give tensors back, and anything else NumPy arrays."""

    _: KW_ONLY
    seed: Seed = 0
    device: str = "auto"

    min_views: ClassVar[int] = 1
    needs_labels: ClassVar[bool] = False

    def fit(
        self,
        views: Sequence[Any],
        y: Any = None,
        validation: tuple[Sequence[Any], Any] | None = None,
        training: Training | None = None,
    ) -> Self:
        """Row i of every view has the class `y[i]`.

        `validation` is held-out (views, y), for curves and early stopping.
        """
        if len(views) < self.min_views:
            raise SceneviewsError(f"{type(self).__name__} needs at least {self.min_views} views, not {len(views)}")
        if y is None and self.needs_labels:
            raise SceneviewsError(f"{type(self).__name__} needs class labels: fit(views, y)")
        classes = None if y is None else np.unique(np.asarray(y))
        if classes is not None and len(classes) < 2:
            raise SceneviewsError("the labels must hold at least two classes")
        train = self._rows(views, y, classes)
        if len(train.views[0]) < 2:
            raise SceneviewsError("fitting needs at least two rows")
        self.widths_ = [view.shape[1] for view in train.views]
        self.eigenvalues_ = torch.empty(0)
        self.history_: list[dict[str, float]] = []
        held_out = None if validation is None or classes is None else self._rows(*validation, classes)
        self._fit(train, held_out, training or Training())
        return self

    def _rows(self, views: Sequence[Any], y: Any, classes: np.ndarray | None) -> Rows:
        device = resolve_device(self.device)
        tensors = [_matrix(view).to(device) for view in views]
        lengths = [len(view) for view in tensors] + ([] if y is None else [len(y)])
        if len(set(lengths)) > 1:
            raise SceneviewsError(f"the views and labels must have the same number of rows, not {lengths}")
        return Rows(
            tensors, None if classes is None else torch.from_numpy(classes.searchsorted(np.asarray(y))).to(device)
        )

    def transform(self, views: Sequence[Any]) -> list[Any]:
        if len(views) != len(self._fitted_widths()):
            raise SceneviewsError(f"the model was fitted on {len(self.widths_)} views, not {len(views)}")
        return [self.transform_view(view, number) for number, view in enumerate(views)]

    @torch.no_grad()
    def transform_view(self, view: Any, number: int) -> Any:
        """Project one view alone, on the device that holds it."""
        rows, width = _matrix(view), self._fitted_widths()[number]
        if rows.shape[1] != width:
            raise SceneviewsError(f"view {number} must have {width} columns, not {rows.shape[1]}")
        projected = self._project(rows, number).to(rows.dtype)
        return projected if isinstance(view, torch.Tensor) else projected.numpy()

    def fit_transform(self, views: Sequence[Any], y: Any = None) -> list[Any]:
        return self.fit(views, y).transform(views)

    def _fitted_widths(self) -> list[int]:
        if not hasattr(self, "widths_"):
            raise SceneviewsError(f"this {type(self).__name__} is not fitted yet; call fit first")
        return self.widths_

    def problems(self, classes: int) -> list[str]:
        """Why these settings cannot fit so many classes."""
        return []

    def learnt_settings(self) -> dict[str, Any]:
        """What a fit with validation data found out, for a second fit on all the data."""
        return {}

    def _fit(self, train: Rows, validation: Rows | None, training: Training) -> None:
        raise NotImplementedError

    def _project(self, rows: torch.Tensor, number: int) -> torch.Tensor:
        raise NotImplementedError


class NoModel(MultiViewModel):
    """The views as they are."""

    def _fit(self, train: Rows, validation: Rows | None, training: Training) -> None:
        """There is nothing to learn."""

    def _project(self, rows: torch.Tensor, number: int) -> torch.Tensor:
        return rows


def _matrix(view: Any) -> torch.Tensor:
    rows = as_tensor(view, "a view").detach()
    if rows.ndim != 2 or not rows.shape[1]:
        raise SceneviewsError(f"each view must be shaped (rows, dim), not {tuple(rows.shape)}")
    return rows
