"""What every multi-view model offers, and what a new one must supply."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import torch
from pydantic import PositiveInt

from sceneviews.core.component import Component, Seed
from sceneviews.core.errors import SceneviewsError, refuse
from sceneviews.core.hardware import resolve_device
from sceneviews.core.linalg import as_tensor
from sceneviews.core.precision import float32_precision
from sceneviews.core.repeatable import end_training, seeded

if TYPE_CHECKING:
    from pytorch_lightning import Trainer

CHUNK_ROWS = 1_024
"""Rows are projected so many at a time, which bounds the memory."""


@dataclass(frozen=True)
class Training:
    """How Lightning runs a deep model's fit. Closed-form models have no use for it.

    Example:
        MvLDAN().fit(views, labels, training=Training(trainer={"max_epochs": 5}, callbacks=[MyCallback()]))
    """

    trainer: Mapping[str, Any] = field(default_factory=dict)
    """Arguments of Lightning's Trainer."""
    callbacks: Sequence[Any] = ()
    """Lightning callbacks, or mappings that name one by `_target_`."""
    devices: int = 1
    num_nodes: int = 1
    checkpoints: Path | None = None
    """A folder to save into, and to resume the same fit from."""
    checkpoint_seconds: float = 30
    make_logger: Callable[[], Any] | None = None
    """Gives the fit its Lightning logger."""


@dataclass(frozen=True)
class LabelledViews:
    """Views of equal length, each (rows, dim), and their classes numbered from zero if they are known."""

    views: list[torch.Tensor]
    labels: torch.Tensor | None

    @property
    def classes(self) -> int:
        return 1 if self.labels is None else int(self.labels.max()) + 1


class MultiViewModel(Component):
    """Learns one projection for each view, into a common space.

    Views are a list of (rows, dim) arrays, and so are their projections. Tensors give tensors back, and anything else
    NumPy arrays. scikit-learn's pipelines and searches pass one (rows, dim) array instead: `view_widths` then says how
    its columns divide into views, and the projections come back side by side in one array.

    A subclass supplies `_fit` and `_project`. It keeps what it learns as tensors, in attributes whose names end in `_`.
    """

    _: KW_ONLY
    view_widths: tuple[PositiveInt, ...] | None = None
    seed: Seed = 0
    device: str = "auto"

    min_views: ClassVar[int] = 1
    needs_labels: ClassVar[bool] = False
    projects: ClassVar[bool] = True
    """False if the views come out as they went in."""
    uses_trainer: ClassVar[bool] = False
    """True if the fit runs the Trainer that `training` describes. Otherwise settings for a Trainer are refused."""

    def fit(
        self, views: Any, y: Any = None, validation: tuple[Any, Any] | None = None, training: Training | None = None
    ) -> Self:
        """Row i of every view has the class `y[i]`.

        `validation` is held-out (views, y), for curves and early stopping.
        """
        name, device = type(self).__name__, resolve_device(self.device)
        if y is None and self.needs_labels:
            raise SceneviewsError(f"{name} needs class labels: fit(views, y)")
        separate = self._separate(views)
        if len(separate) < self.min_views:
            remedy = "; give a list of arrays, or set view_widths to divide one array" if _is_one_array(views) else ""
            raise SceneviewsError(f"{name} needs at least {self.min_views} views, not {len(separate)}{remedy}")
        held_out = None if validation is None else (self._separate(validation[0]), validation[1])
        train, checked = labelled_views(separate, y, held_out, device)
        refuse(self.problems(train.classes))
        self.widths_ = [view.shape[1] for view in train.views]
        self.eigenvalues_ = torch.empty(0)
        self.history_: list[dict[str, float]] = []
        with seeded(self.seed):
            self._fit(train, checked, training or Training())
        end_training(vars(self))
        return self

    def trainer(self, training: Training, **defaults: Any) -> "Trainer":
        """For a `_fit` that runs its own LightningModule: a Trainer with the run's settings, callbacks and logger.

        `defaults` are arguments of the Trainer, which the user's `trainer.*` settings replace.
        """
        from sceneviews.models import trainers

        if training.make_logger:
            defaults["logger"] = training.make_logger()
        callbacks = trainers.make_callbacks(training)
        return trainers.make_trainer(training, resolve_device(self.device), callbacks, **defaults)

    def transform(self, views: Any) -> Any:
        """Every view's projection, (rows, components): as a list, or side by side if the views were."""
        projected = self._transform_each(views)
        if self.view_widths is None and not _is_one_array(views):
            return projected
        return torch.cat(projected, 1) if isinstance(projected[0], torch.Tensor) else np.hstack(projected)

    @torch.no_grad()
    @float32_precision()
    def transform_view(self, view: Any, number: int) -> Any:
        """Project one view alone, on the device that holds it. On a tensor this is plain tensor code, and exports."""
        widths, rows = self._fitted_widths(), _matrix(view)
        if not 0 <= number < len(widths):
            raise SceneviewsError(f"the views are numbered 0 to {len(widths) - 1}; there is no view {number}")
        if rows.shape[1] != widths[number]:
            raise SceneviewsError(f"view {number} must have {widths[number]} columns, not {rows.shape[1]}")
        # An exported graph must take any number of rows, so it cannot count its chunks.
        if torch.compiler.is_exporting() or not self.projects:
            projected = self._project(rows, number).to(rows.dtype)
        else:
            projected = torch.cat([self._project(chunk, number).to(rows.dtype) for chunk in rows.split(CHUNK_ROWS)])
        return projected if isinstance(view, torch.Tensor) else projected.numpy()

    def fit_transform(self, views: Any, y: Any = None, **options: Any) -> Any:
        return self.fit(views, y, **options).transform(views)

    def score(self, views: Any, y: Any = None) -> float:
        """The correlation between the views' projections, averaged over components and pairs of views."""
        projected = [torch.as_tensor(view).double() for view in self._transform_each(views)]
        if len(projected) < 2 or not self.projects:
            raise SceneviewsError("a score needs two projected views; put a classifier after the model, and score that")
        centred = [view - view.mean(0) for view in projected]
        pairs = [torch.cosine_similarity(first, second, 0) for first, second in combinations(centred, 2)]
        return float(torch.stack(pairs).mean())

    def suited_to(self, views: int) -> "MultiViewModel":
        """The model to fit on so many views, which is this one unless it stands for a choice."""
        return self

    def problems(self, classes: int) -> list[str]:
        """Why these settings cannot fit so many classes. Data without labels counts as one class."""
        return []

    def learnt_settings(self) -> dict[str, Any]:
        """What a fit with validation data found out, for a second fit on all the data."""
        return {}

    @property
    def n_features_in_(self) -> int:
        return sum(self.widths_)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import TransformerTags

        tags = super().__sklearn_tags__()
        tags.target_tags.required = self.needs_labels
        tags.transformer_tags = TransformerTags(["float64", "float32"])
        return tags

    def _fit(self, train: LabelledViews, validation: LabelledViews | None, training: Training) -> None:
        """Learn from tensors that are checked and on the model's device. Do not change them."""
        raise NotImplementedError

    def _project(self, rows: torch.Tensor, number: int) -> torch.Tensor:
        """Rows (rows, dim) of the view with this number, to (rows, components) on the same device."""
        raise NotImplementedError

    def _transform_each(self, views: Any) -> list[Any]:
        count, separate = len(self._fitted_widths()), self._separate(views)
        if len(separate) != count:
            raise SceneviewsError(f"the model was fitted on {count} views, not {len(separate)}")
        return [self.transform_view(view, number) for number, view in enumerate(separate)]

    def _separate(self, views: Any) -> list[Any]:
        """The views as a list, whether they came as one or side by side."""
        if not _is_one_array(views):
            return list(views)
        if self.view_widths is None:
            return [views]
        rows = views if isinstance(views, torch.Tensor) else np.asarray(views)
        if rows.shape[1] != sum(self.view_widths):
            raise SceneviewsError(
                f"view_widths add up to {sum(self.view_widths)}, but the array has {rows.shape[1]} columns"
            )
        ends = np.cumsum(self.view_widths)
        return [rows[:, end - width : end] for width, end in zip(self.view_widths, ends, strict=True)]

    def _fitted_widths(self) -> list[int]:
        if not hasattr(self, "widths_"):
            raise SceneviewsError(f"this {type(self).__name__} is not fitted yet; call fit first")
        return self.widths_


class NoModel(MultiViewModel):
    """The views as they are."""

    projects = False

    def _fit(self, train: LabelledViews, validation: LabelledViews | None, training: Training) -> None:
        """There is nothing to learn."""

    def _project(self, rows: torch.Tensor, number: int) -> torch.Tensor:
        return rows


def labelled_views(
    views: Sequence[Any], y: Any, validation: tuple[Sequence[Any], Any] | None, device: torch.device | None = None
) -> tuple[LabelledViews, LabelledViews | None]:
    """Check training and validation data, and number their classes alike.

    Validation rows of a class that has no training rows are left out.
    """
    tensors, labels = _same_length(views, y, device)
    if len(tensors[0]) < 2:
        raise SceneviewsError("fitting needs at least two rows")
    classes = None if labels is None else np.unique(labels)
    if classes is not None and len(classes) < 2:
        raise SceneviewsError("the labels must hold at least two classes")

    def numbered(tensors: list[torch.Tensor], labels: np.ndarray | None) -> LabelledViews:
        if classes is None or labels is None:
            return LabelledViews(tensors, None)
        known = np.isin(labels, classes)
        if not known.all():
            tensors, labels = [view[torch.from_numpy(known)] for view in tensors], labels[known]
        return LabelledViews(tensors, torch.from_numpy(classes.searchsorted(labels)).to(tensors[0].device))

    train = numbered(tensors, labels)
    if validation is None:
        return train, None
    if labels is not None and validation[1] is None:
        raise SceneviewsError("the training views have labels, so the validation views need them too")
    held_out = numbered(*_same_length(*validation, device))
    widths, held_widths = ([view.shape[1] for view in data.views] for data in (train, held_out))
    if held_widths != widths:
        raise SceneviewsError(f"the validation views must be {widths} wide, like the training views, not {held_widths}")
    return train, held_out if len(held_out.views[0]) else None


def _same_length(
    views: Sequence[Any], y: Any, device: torch.device | None
) -> tuple[list[torch.Tensor], np.ndarray | None]:
    tensors = [_matrix(view).to(device) for view in views]
    if not tensors:
        raise SceneviewsError("there are no views; give a list of (rows, dim) arrays")
    lengths, labels = [len(view) for view in tensors], None
    if y is not None:
        labels = np.asarray(y.cpu() if isinstance(y, torch.Tensor) else y)
        if labels.ndim != 1:
            raise SceneviewsError(f"the labels must be shaped (rows,), not {labels.shape}")
        lengths.append(len(labels))
    if len(set(lengths)) > 1:
        raise SceneviewsError(f"the views and labels must have the same number of rows, not {lengths}")
    return tensors, labels


def _is_one_array(views: Any) -> bool:
    return getattr(views, "ndim", None) == 2


def _matrix(view: Any) -> torch.Tensor:
    rows = as_tensor(view, "a view").detach()
    if rows.ndim != 2 or not rows.shape[1]:
        raise SceneviewsError(f"each view must be shaped (rows, dim), not {tuple(rows.shape)}")
    return rows
