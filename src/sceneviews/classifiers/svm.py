"""The one-against-one support vector machine."""

from itertools import combinations
from typing import Literal

import torch
from pydantic import PositiveFloat

from sceneviews.classifiers.base import Classifier
from sceneviews.core.hardware import map_on_cores
from sceneviews.core.linalg import product, squared_distances, total_variance

_MAX_KERNEL_ROWS = 8_000
"""Past this many rows in a pair of classes, libsvm computes the kernel as it goes, in bounded memory."""
_MARGIN_SLOPE = 2.0


class SVM(Classifier):
    """libsvm's solution and vote, with each pair's kernel matrix computed by one matrix product.

    With v the features' total variance, the kernel is xᵀy or exp(-gamma ‖x - y‖² / v). Unless `C` is given, it is
    `relative_c`, over v for the linear kernel, so that one value suits any scale and width.
    """

    C: PositiveFloat | None = None
    relative_c: PositiveFloat = 3.0
    kernel: Literal["linear", "rbf"] = "linear"
    gamma: PositiveFloat = 0.5

    tunable = ("C", "relative_c", "kernel", "gamma")

    def _fit(self, rows: torch.Tensor, labels: torch.Tensor) -> None:
        from sklearn.svm import SVC

        self.variance_ = total_variance(rows)
        penalty = self.C or self.relative_c / (self.variance_ if self.kernel == "linear" else 1)
        labels, order = labels.sort(stable=True)
        rows, sizes = rows[order].sub_(self.mean_), labels.bincount().tolist()
        members, parts = torch.arange(len(rows)).split(sizes), rows.split(sizes)
        own = [self._kernel(part, part) if len(part) < _MAX_KERNEL_ROWS else part[:0] for part in parts]

        def solve(pair: tuple[int, int]) -> tuple[torch.Tensor, torch.Tensor, float]:
            first, second = pair
            chosen = torch.cat([members[first], members[second]])
            if len(chosen) > _MAX_KERNEL_ROWS:
                machine, inputs = SVC(C=penalty, kernel=self.kernel, gamma=self.gamma / self.variance_), rows[chosen]
            else:
                cross = self._kernel(parts[first], parts[second])
                inputs = torch.cat([torch.cat([own[first], cross], 1), torch.cat([cross.T, own[second]], 1)])
                machine = SVC(C=penalty, kernel="precomputed")
            machine.fit(inputs.double().numpy(), (labels[chosen] == second).numpy())
            # Negated, so that a positive decision is a vote for the first class.
            return chosen[machine.support_], -torch.tensor(machine.dual_coef_[0]).to(rows), -machine.intercept_[0]

        solutions = map_on_cores(solve, combinations(range(len(parts)), 2), rows.device)
        supports, coefficients, intercepts = zip(*solutions, strict=True)
        support, duals, self.intercepts_ = torch.cat(supports), torch.cat(coefficients), rows.new_tensor(intercepts)
        pairs = torch.repeat_interleave(torch.tensor([len(dual) for dual in coefficients]))
        if self.kernel == "linear":
            self.weights_ = self._combine(torch.stack([pairs, support]), duals, rows)
        else:
            used, places = support.unique(return_inverse=True)
            self.support_, self.places_, self.duals_ = rows[used], torch.stack([pairs, places]), duals

    def _combine(self, places: torch.Tensor, duals: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        """For each pair of classes, the sum of its rows weighted by their dual coefficients."""
        shape = len(self.intercepts_), len(rows)
        return torch.sparse_coo_tensor(places, duals, shape, check_invariants=True) @ rows

    def _kernel(self, left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
        if self.kernel == "linear":
            return product(left, right.T)
        return squared_distances(left, right).mul_(-self.gamma / self.variance_).exp_()

    def _decisions(self, rows: torch.Tensor) -> torch.Tensor:
        if self.kernel == "linear":
            return rows @ self.weights_.T + self.intercepts_
        return self._combine(self.places_, self.duals_, self._kernel(self.support_, rows)).T + self.intercepts_

    def _probabilities(self, rows: torch.Tensor) -> torch.Tensor:
        count = len(self.classes_)
        first, second = torch.triu_indices(count, count, 1)
        margins = rows.new_zeros((len(rows), count, count), dtype=torch.float64)
        margins[:, first, second] = self._decisions(rows).double()
        margins = margins - margins.mT
        # Price et al.'s coupling of the pairwise odds.
        probabilities = (-(-_MARGIN_SLOPE * margins).logsumexp(2)).softmax(1)
        # Where the pairs contradict each other, the vote's winner trades places with the most probable class.
        winner, likeliest = (margins > 0).sum(2).argmax(1, keepdim=True), probabilities.argmax(1, keepdim=True)
        highest = probabilities.gather(1, likeliest)
        return probabilities.scatter(1, likeliest, probabilities.gather(1, winner)).scatter(1, winner, highest)
