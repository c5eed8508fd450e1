"""Nearest neighbours, Gaussian naive Bayes and logistic regression."""

import warnings
from typing import Literal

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

    def _fit(self, rows: torch.Tensor, labels: torch.Tensor) -> None:
        self.rows_, self.labels_ = self._prepare(rows - self.mean_), labels
        self.offsets_ = self.rows_.norm(dim=1).square() / 2 * (self.metric == "euclidean")

    def _prepare(self, rows: torch.Tensor) -> torch.Tensor:
        return functional.normalize(rows + self.mean_, eps=1e-30) if self.metric == "cosine" else rows

    def _probabilities(self, rows: torch.Tensor) -> torch.Tensor:
        nearness = product(self._prepare(rows), self.rows_.T).sub_(self.offsets_)
        nearest = nearness.topk(min(self.k, len(self.rows_))).indices
        return functional.one_hot(self.labels_[nearest], len(self.classes_)).double().mean(1)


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
        return ((linear + self.quadratic_ @ rows.square_().T).T + self.offsets_).softmax(1)


class Logistic(Classifier):
    """Multinomial logistic regression, minimising the mean loss plus `penalty` v ‖W‖² / 2.

    v is the features' total variance, so that one value suits any scale, width and number of rows.
    """

    penalty: PositiveFloat = 1e-4

    tunable = ("penalty",)

    def _fit(self, rows: torch.Tensor, labels: torch.Tensor) -> None:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression

        scale = total_variance(rows) ** 0.5
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            fitted = LogisticRegression(C=1 / self.penalty / len(rows), max_iter=300)
            fitted.fit((rows - self.mean_).div_(scale).numpy(), labels.numpy())
        # With two classes scikit-learn keeps only the second's logit.
        missing = len(self.classes_) - len(fitted.coef_)
        self.weights_ = functional.pad(torch.tensor(fitted.coef_).to(rows).T / scale, (missing, 0))
        self.intercepts_ = functional.pad(torch.tensor(fitted.intercept_).to(rows), (missing, 0))

    def _probabilities(self, rows: torch.Tensor) -> torch.Tensor:
        return (rows @ self.weights_ + self.intercepts_).double().softmax(1)
