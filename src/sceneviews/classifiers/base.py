"""scikit-learn's calls, over tensors."""

from typing import Any, Self

import numpy as np
import torch

from sceneviews.core.component import Component
from sceneviews.core.errors import SceneviewsError
from sceneviews.core.linalg import as_tensor

_CHUNK = 512


class Classifier(Component):
    """The label is always the most probable class. Ties go to the first class, as in scikit-learn."""

    def fit(self, rows: Any, y: Any) -> Self:
        classes, labels = np.unique(np.asarray(y), return_inverse=True)
        rows = as_tensor(rows, "the features").cpu()
        if len(classes) < 2 or rows.ndim != 2 or len(rows) != len(labels):
            raise SceneviewsError("a classifier needs features (rows, dim), a label for each row, and two classes")
        self.classes_ = classes.tolist()
        self.mean_ = rows.mean(0)
        self._fit(rows, torch.from_numpy(labels))
        return self

    def probabilities(self, rows: torch.Tensor) -> torch.Tensor:
        """(rows, dim) to float64 (rows, classes), unchecked and in plain tensor code, which can be exported."""
        return self._probabilities(rows.to(self.mean_) - self.mean_).double()

    @property
    def flexibility(self) -> float:
        """How weakly the classifier is regularised. Among settings of one class, lower is stronger."""
        return 0.0

    def predict_proba(self, rows: Any) -> np.ndarray:
        chunks = as_tensor(rows, "the features").to(self.mean_).split(_CHUNK)
        return torch.cat([self._probabilities(chunk - self.mean_) for chunk in chunks]).double().numpy()

    def predict(self, rows: Any) -> np.ndarray:
        labels: np.ndarray = np.asarray(self.classes_)[self.predict_proba(rows).argmax(1)]
        return labels

    def score(self, rows: Any, y: Any) -> float:
        return float(np.mean(self.predict(rows) == np.asarray(y)))

    def _fit(self, rows: torch.Tensor, labels: torch.Tensor) -> None:
        """Labels count from zero. The rows are the caller's, and not yet centred on `mean_`."""
        raise NotImplementedError

    def _probabilities(self, rows: torch.Tensor) -> torch.Tensor:
        """Of centred rows."""
        raise NotImplementedError
