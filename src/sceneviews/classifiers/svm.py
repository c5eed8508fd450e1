"""The one-against-one support vector machine."""

from collections.abc import Iterator
from typing import ClassVar, Literal

import torch
from pydantic import PositiveFloat

from sceneviews.classifiers.base import Classifier, class_weights
from sceneviews.classifiers.pairs import Kernel, solve_pairs
from sceneviews.core.hardware import resolve_device
from sceneviews.core.linalg import product, total_variance

_MARGIN_SLOPE = 2.0
_MARGINS_AT_ONCE = 2**25
_MARGINS_IN_CACHE = 2**19


class SVM(Classifier):
    """libsvm's solution and vote, with the kernel matrices computed by matrix products.

    With v the features' total variance, the kernel is xᵀy or exp(-gamma ‖x - y‖² / v). Unless `C` is given, it is
    `relative_c`, over v for the linear kernel, so that one value suits any scale and width. With `balanced`, each class
    weighs the same however few its rows.

    >>> SVM(kernel="rbf").fit(rows, labels).predict_proba(new_rows)  # (new rows, classes)
    """

    C: PositiveFloat | None = None
    relative_c: PositiveFloat = 3.0
    kernel: Literal["linear", "rbf"] = "linear"
    gamma: PositiveFloat = 0.5
    balanced: bool = True

    tunable = ("C", "relative_c", "kernel", "gamma", "balanced")
    predicts_on_device: ClassVar[bool] = True

    def unused_settings(self) -> tuple[str, ...]:
        unused = []
        if self.C is not None:
            unused.append("relative_c")
        if self.kernel == "linear":
            unused.append("gamma")
        return tuple(unused)

    @property
    def flexibility(self) -> float:
        penalty = self.C or self.relative_c
        return penalty if self.kernel == "linear" else penalty * (1 + self.gamma)

    def _fit(self, rows: torch.Tensor, labels: torch.Tensor) -> None:
        self.variance_ = total_variance(rows)
        penalty = self.C or self.relative_c / (self.variance_ if self.kernel == "linear" else 1)
        labels, order = labels.sort(stable=True)
        rows, sizes = rows[order].sub_(self.mean_), labels.bincount().tolist()
        weights = class_weights(labels) if self.balanced else torch.ones(len(sizes), dtype=torch.float64)
        duals, offsets = solve_pairs(rows, sizes, penalty * weights, self._kernel(), resolve_device(self.device))

        used = duals.any(1)
        first, second = torch.triu_indices(len(sizes), len(sizes), 1)
        # A linear machine is kept as a vector for each pair, unless its support vectors take less room.
        if self.kernel == "linear" and len(first) * rows.shape[1] <= int(used.sum()) * (rows.shape[1] + len(sizes)):
            pulls = _sums_by_class(duals, rows, sizes)
            self.weights_, self.intercepts_ = pulls[first, second] - pulls[second, first], offsets[first, second]
        else:
            self.support_, self.duals_, self.offsets_ = rows[used], duals[used], offsets
            self.sizes_ = labels[used].bincount(minlength=len(sizes)).tolist()

    def upgrade_state(self) -> None:
        """Release 0.1.0 kept an RBF machine's signed coefficients as a list, each with its pair and support vector."""
        if "places_" not in vars(self):
            return
        classes, (pairs, vectors) = len(self.classes_), vars(self).pop("places_")
        first, second = torch.triu_indices(classes, classes, 1)[:, pairs]
        owners = torch.zeros(len(self.support_), dtype=torch.long)
        owners[vectors] = torch.where(self.duals_ > 0, first, second)
        duals = self.duals_.new_zeros(len(owners), classes)
        duals[vectors, first + second - owners[vectors]] = self.duals_.abs()
        self.duals_, self.sizes_ = duals, owners.bincount(minlength=classes).tolist()
        self.offsets_ = _antisymmetric(vars(self).pop("intercepts_")[:, None], classes)[..., 0]

    def _kernel(self) -> Kernel:
        return Kernel(self.kernel, self.gamma / self.variance_)

    def _margins(self, rows: torch.Tensor) -> Iterator[torch.Tensor]:
        """(classes, classes, rows), positive where the first class beats the second, in slices of the first axis."""
        classes = len(self.classes_)
        if "weights_" in vars(self):
            yield _antisymmetric(product(self.weights_, rows.T) + self.intercepts_[:, None], classes)
            return
        pulls = _sums_by_class(self.duals_, self._kernel()(self.support_, rows), self.sizes_)
        size = max(1, _MARGINS_IN_CACHE // (classes * self._chunk_rows()))
        for start in range(0, classes, size):
            some = slice(start, start + size)
            yield (pulls[some] - pulls[:, some].transpose(0, 1)).add_(self.offsets_[some, :, None])

    def _probabilities(self, rows: torch.Tensor) -> torch.Tensor:
        votes, logits = [], []
        for margins in self._margins(rows):
            votes.append(margins.sign().relu_().sum(1))
            logits.append(-margins.mul_(-_MARGIN_SLOPE).logsumexp(1))  # Price et al.'s coupling of the pairwise odds.
        winner = torch.cat(votes).T.argmax(1, keepdim=True)
        probabilities = torch.cat(logits).T.double().softmax(1)
        # Where the pairs contradict each other, the vote's winner trades places with the most probable class.
        likeliest = probabilities.argmax(1, keepdim=True)
        highest = probabilities.gather(1, likeliest)
        return probabilities.scatter(1, likeliest, probabilities.gather(1, winner)).scatter(1, winner, highest)

    def _chunk_rows(self) -> int:
        return max(1, min(super()._chunk_rows(), _MARGINS_AT_ONCE // len(self.classes_) ** 2))


def _sums_by_class(duals: torch.Tensor, values: torch.Tensor, sizes: list[int]) -> torch.Tensor:
    """(classes, classes, width): at [i, j], the `values` of class i's rows, weighted by their duals against class j."""
    return torch.stack(
        [weights.T @ part for weights, part in zip(duals.split(sizes), values.split(sizes), strict=True)]
    )


def _antisymmetric(pairs: torch.Tensor, classes: int) -> torch.Tensor:
    """From (pairs, width), in the order (0, 1), (0, 2), …, (1, 2), …, to (classes, classes, width)."""
    first = torch.arange(classes, device=pairs.device)[:, None]
    second = first.T
    low, high = torch.minimum(first, second), torch.maximum(first, second)
    pairs_before_low = low * (2 * classes - low - 1) // 2
    places = (pairs_before_low + high - low - 1).clamp_min(0)
    return pairs[places] * (second - first).sign().to(pairs.dtype)[..., None]
