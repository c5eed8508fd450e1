"""Nearest neighbours, Gaussian naive Bayes and logistic regression."""

import warnings
from typing import ClassVar, Literal

import torch
from pydantic import PositiveFloat, PositiveInt
from torch.nn import functional

from sceneviews.classifiers.base import Classifier
from sceneviews.core.linalg import column_moments, product, total_variance


class KNN(Classifier):
    """A vote among the `k` nearest training rows."""

    k: PositiveInt = 5
    metric: Literal["euclidean", "cosine"] = "euclidean"

    tunable = ("k", "metric")
    predicts_on_device: ClassVar[bool] = True

    @property
    def flexibility(self) -> float:
        return 1 / self.k

    def _fit(self, rows: torch.Tensor, labels: torch.Tensor) -> None:
        self.rows_, self.labels_ = self._prepare(rows - self.mean_), labels
        # The nearest row y has the largest xᵀy - ‖y‖² / 2, and among unit rows the largest xᵀy.
        if self.metric == "euclidean":
            self.offsets_ = self.rows_.norm(dim=1).square() / 2
        else:
            self.offsets_ = rows.new_zeros(len(rows))

    def _prepare(self, rows: torch.Tensor) -> torch.Tensor:
        return functional.normalize(rows + self.mean_, eps=1e-30) if self.metric == "cosine" else rows

    def _probabilities(self, rows: torch.Tensor) -> torch.Tensor:
        nearness = product(self._prepare(rows), self.rows_.T).sub_(self.offsets_)
        nearest = nearness.topk(min(self.k, len(self.rows_))).indices
        votes = self.labels_[nearest][..., None] == torch.arange(len(self.classes_), device=rows.device)
        return votes.double().mean(1)


class NaiveBayes(Classifier):
    """Gaussian naive Bayes, with scikit-learn's smoothing of the variances."""

    def _fit(self, rows: torch.Tensor, labels: torch.Tensor) -> None:
        parts = (rows[labels == label].sub_(self.mean_) for label in range(len(self.classes_)))
        centres, variances = torch.stack([column_moments(part) for part in parts], 1).double()
        priors = labels.bincount().double() / len(labels)
        variances += 1e-9 * (float((priors @ (variances + centres.square())).max()) or 1)
        self.linear_, self.quadratic_ = centres / variances, -0.5 / variances
        self.offsets_ = priors.log() - (variances.log() + centres * self.linear_).sum(1) / 2

    def _probabilities(self, rows: torch.Tensor) -> torch.Tensor:
        rows = rows.double()
        linear = self.linear_ @ rows.T
        return ((linear + self.quadratic_ @ rows.mul_(rows).T).T + self.offsets_).softmax(1)


class Logistic(Classifier):
    """Multinomial logistic regression, minimising the mean loss plus `penalty` v ‖W‖² / 2.

    v is the features' total variance, so that one value suits any scale, width and number of rows. With `balanced`,
    each class weighs the same however few its rows.
    """

    penalty: PositiveFloat = 1e-4
    balanced: bool = True

    tunable = ("penalty", "balanced")

    @property
    def flexibility(self) -> float:
        return 1 / self.penalty

    def _fit(self, rows: torch.Tensor, labels: torch.Tensor) -> None:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression

        scale = total_variance(rows) ** 0.5
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            warnings.filterwarnings("ignore", "The number of unique classes is greater than 50%")
            weights = "balanced" if self.balanced else None
            fitted = LogisticRegression(C=1 / self.penalty / len(rows), max_iter=300, class_weight=weights)
            fitted.fit((rows - self.mean_).div_(scale).numpy(), labels.numpy())
        # With two classes scikit-learn keeps only the second's logit.
        missing = len(self.classes_) - len(fitted.coef_)
        self.weights_ = functional.pad(torch.tensor(fitted.coef_).to(rows).T / scale, (missing, 0))
        self.intercepts_ = functional.pad(torch.tensor(fitted.intercept_).to(rows), (missing, 0))

    def _probabilities(self, rows: torch.Tensor) -> torch.Tensor:
        return (rows @ self.weights_ + self.intercepts_).double().softmax(1)
