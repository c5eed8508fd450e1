"""scikit-learn's calls, over tensors."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import torch

from sceneviews.core.component import Component, create
from sceneviews.core.cores import map_on_cores
from sceneviews.core.errors import SceneviewsError
from sceneviews.core.hardware import resolve_device
from sceneviews.core.linalg import as_tensor
from sceneviews.core.precision import float32_precision
from sceneviews.core.repeatable import end_training, seeded

if TYPE_CHECKING:
    from sklearn.utils import Tags

_FLOATS = [np.float64, np.float32]


class Classifier(Component):
    """A scikit-learn classifier whose fitted state is plain tensors.

    A subclass lists its settings as typed fields, and supplies `_fit` and `_probabilities`. The label is always the
    most probable class. Ties go to the first class, as in scikit-learn.
    """

    _: KW_ONLY
    device: str = "auto"

    checks_when_made: ClassVar[bool] = False
    predicts_on_device: ClassVar[bool] = False
    """Whether `_probabilities` is costly enough to run on a GPU, with the fitted tensors moved there."""

    def fit(self, rows: Any, y: Any) -> Self:
        """Learn from features (rows, dim) and a label for each row."""
        checked = create(type(self), self.get_params())
        rows, y = _training_data(rows, y, type(self).__name__)
        classes, labels = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise SceneviewsError("a classifier needs at least two classes, and the labels hold only one class")
        self._forget()
        vars(self).update(vars(checked))
        self.classes_, self.mean_ = classes, rows.mean(0)
        try:
            with float32_precision(), seeded(getattr(self, "seed", 0)):
                self._fit(rows, torch.from_numpy(labels))
            end_training(vars(self))
        except BaseException:
            self._forget()
            raise
        return self

    def _forget(self) -> None:
        """Drop what an earlier fit learnt or cached."""
        for name in list(vars(self)):
            if name.endswith("_") or isinstance(getattr(type(self), name, None), cached_property):
                delattr(self, name)

    def probabilities(self, rows: torch.Tensor) -> torch.Tensor:
        """(rows, dim) to float64 (rows, classes). The rows are not checked, and the call can be exported to ONNX."""
        if torch.compiler.is_compiling():
            return self._probabilities(rows.to(self.mean_) - self.mean_).double()
        device = resolve_device(self.device if self.predicts_on_device else "cpu")
        placed = self if device.type == "cpu" else self._on_device

        def of_chunk(chunk: torch.Tensor) -> torch.Tensor:
            return placed._probabilities(chunk.to(placed.mean_) - placed.mean_).double()

        with float32_precision():
            return torch.cat(list(map_on_cores(of_chunk, rows.split(self._chunk_rows()), device))).to(rows.device)

    @cached_property
    def _on_device(self) -> Self:
        placed, device = copy.copy(self), resolve_device(self.device)
        vars(placed).update({name: value.to(device) for name, value in vars(self).items() if torch.is_tensor(value)})
        return placed

    def predict_proba(self, rows: Any) -> np.ndarray:
        """(rows, classes), with the classes in the order of `classes_`."""
        self.require_fitted()
        rows = _features(rows)
        if rows.shape[1] != self.n_features_in_:
            raise SceneviewsError(
                f"X has {rows.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input"
            )
        return self.probabilities(rows).numpy()

    def predict(self, rows: Any) -> np.ndarray:
        numbers = self.predict_proba(rows).argmax(1)
        labels: np.ndarray = np.asarray(self.classes_)[numbers]
        return labels

    def score(self, rows: Any, y: Any) -> float:
        """The accuracy."""
        predicted = self.predict(rows)
        return float(np.mean(predicted == np.asarray(y).reshape(predicted.shape)))

    @property
    def n_features_in_(self) -> int:
        return len(self.mean_)

    @property
    def flexibility(self) -> float:
        """How weakly the classifier is regularised. Among settings of one class, lower is stronger."""
        return 0.0

    def __sklearn_tags__(self) -> "Tags":
        from sklearn.utils import ClassifierTags

        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        tags.target_tags.required = True
        return tags

    def _fit(self, rows: torch.Tensor, labels: torch.Tensor) -> None:
        """Labels count from zero. The rows are on the CPU, must not be changed, and are not yet centred on `mean_`."""
        raise NotImplementedError

    def _probabilities(self, rows: torch.Tensor) -> torch.Tensor:
        """(rows, classes), for rows that are centred on `mean_`."""
        raise NotImplementedError

    def _chunk_rows(self) -> int:
        """How many rows `_probabilities` gets at once."""
        return 512


def class_weights(labels: torch.Tensor) -> torch.Tensor:
    """A weight for each class's rows, such that all classes weigh the same and the mean weight of a row is one."""
    sizes = labels.bincount().double()
    return len(labels) / (len(sizes) * sizes)


@contextmanager
def _as_plain_errors() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise SceneviewsError(str(error)) from None


def _features(rows: Any) -> torch.Tensor:
    """Tensors are checked here, so that a saved model never imports scikit-learn. Anything else gets its checks."""
    if not isinstance(rows, torch.Tensor):
        from sklearn.utils import check_array

        with _as_plain_errors():
            rows = check_array(rows, dtype=_FLOATS, input_name="X")
    tensor = as_tensor(rows, "the features").detach().cpu()
    if tensor.ndim != 2:
        raise SceneviewsError(f"the features must be shaped (rows, dim), not {tuple(tensor.shape)}")
    return tensor


def _training_data(rows: Any, y: Any, name: str) -> tuple[torch.Tensor, np.ndarray]:
    if y is None:
        raise SceneviewsError(f"{name} requires y to be passed, but the target y is None")
    rows = _features(rows)
    if isinstance(y, torch.Tensor) and y.ndim == 1 and not y.is_floating_point():
        labels = y.cpu().numpy()
    else:
        from sklearn.utils import assert_all_finite, column_or_1d
        from sklearn.utils.multiclass import check_classification_targets

        with _as_plain_errors():
            labels = column_or_1d(y, warn=True)
            assert_all_finite(labels, input_name="y")
            check_classification_targets(labels)
    if len(labels) != len(rows):
        raise SceneviewsError(f"a classifier needs a label for each row, and has {len(labels)} for {len(rows)} rows")
    return rows, labels
