"""Nearest neighbours, Gaussian naive Bayes and logistic regression."""

import warnings
from typing import Literal

import torch
from pydantic import PositiveFloat, PositiveInt
from torch.nn import functional

from sceneviews.classifiers.base import Classifier
from sceneviews.linalg import class_means, product, total_variance


class KNN(Classifier):
    """A vote among the `k` nearest training rows."""

    k: PositiveInt = 5
    metric: Literal["euclidean", "cosine"] = "euclidean"

    tunable = ("k", "metric")

    def _fit(self, rows: torch.Tensor, labels: torch.Tensor) -> None:
        self.rows_, self.labels_ = self._prepare(rows), labels
        self.offsets_ = self.rows_.square().sum(1) / 2 * (self.metric == "euclidean")

    def _prepare(self, rows: torch.Tensor) -> torch.Tensor:
        return functional.normalize(rows + self.mean_, eps=1e-30) if self.metric == "cosine" else rows

    def _probabilities(self, rows: torch.Tensor) -> torch.Tensor:
        nearness = product(self._prepare(rows), self.rows_.T).sub_(self.offsets_)
        nearest = nearness.topk(min(self.k, len(self.rows_))).indices
        return functional.one_hot(self.labels_[nearest], len(self.classes_)).double().mean(1)


class NaiveBayes(Classifier):
    """Gaussian naive Bayes, with scikit-learn's smoothing of the variances."""

    def _fit(self, rows: torch.Tensor, labels: torch.Tensor) -> None:
        rows = rows.double()
        self.centres_ = class_means(rows, labels)
        floor = 1e-9 * (float(rows.var(0, correction=0).max()) or 1)
        self.variances_ = class_means((rows - self.centres_[labels]).square_(), labels) + floor
        self.offsets_ = labels.bincount().double().log() - self.variances_.log().sum(1) / 2

    def _probabilities(self, rows: torch.Tensor) -> torch.Tensor:
        pairs = zip(self.centres_, self.variances_, strict=True)
        distances = torch.stack([(rows - centre).square_() @ (1 / variance) for centre, variance in pairs], 1)
        return (self.offsets_ - distances / 2).softmax(1)


class Logistic(Classifier):
    """Multinomial logistic regression, minimising the mean loss plus `penalty` v ‖W‖² / 2.

    v is the features' total variance, so that one value suits any scale, width and number of rows.
    """

    penalty: PositiveFloat = 1e-3

    tunable = ("penalty",)

    def _fit(self, rows: torch.Tensor, labels: torch.Tensor) -> None:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression

        scale = total_variance(rows) ** 0.5
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            fitted = LogisticRegression(C=1 / self.penalty / len(rows), max_iter=300)
            fitted.fit((rows / scale).numpy(), labels.numpy())
        # With two classes scikit-learn keeps only the second's logit.
        missing = len(self.classes_) - len(fitted.coef_)
        self.weights_ = functional.pad(torch.tensor(fitted.coef_).to(rows).T / scale, (missing, 0))
        self.intercepts_ = functional.pad(torch.tensor(fitted.intercept_).to(rows), (missing, 0))

    def _probabilities(self, rows: torch.Tensor) -> torch.Tensor:
        return (rows @ self.weights_ + self.intercepts_).double().softmax(1)
