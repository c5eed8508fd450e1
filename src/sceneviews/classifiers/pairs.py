"""Solving the support vector machine of every pair of classes, in few calls of libsvm and in bounded memory."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, count
from typing import Literal, NamedTuple

import numpy as np
import torch

from sceneviews.core.cores import map_on_cores
from sceneviews.core.linalg import product, squared_distances

_MAX_KERNEL_ROWS = 8_000
"""Past this many rows in a call, libsvm computes the kernel as it goes, in bounded memory."""
_SMALL_CLASS_ROWS = 64
"""For a pair of smaller classes, a call of libsvm costs far more than the solution, so many pairs share a call."""
_SHARED_CALL_ROWS = 1_024
_PACK_ROWS = 256


@dataclass(frozen=True)
class Kernel:
    """xᵀy, or exp(-gamma ‖x - y‖²)."""

    kind: Literal["linear", "rbf"]
    gamma: float

    def __call__(self, left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
        if self.kind == "linear":
            return product(left, right.T)
        return squared_distances(left, right).mul_(-self.gamma).exp_()


class Solution(NamedTuple):
    """Class i's margin over j is Σ duals[r, j] k(r, x) over i's rows r, less the same for j, plus an offset."""

    duals: torch.Tensor
    """(rows, classes): each row's weight in the machine of its class and another. None is negative."""
    offsets: torch.Tensor
    """(classes, classes), antisymmetric."""


class _Call(NamedTuple):
    """libsvm solves every pair among these classes."""

    large: list[int]
    small: list[int]


def solve_pairs(
    rows: torch.Tensor, sizes: list[int], penalties: torch.Tensor, kernel: Kernel, device: torch.device
) -> Solution:
    """The rows are sorted by class. `sizes` and `penalties` (libsvm's C) have an entry for each class.

    Kernel matrices are computed on the device, and libsvm runs on the CPU's cores.
    """
    from sklearn.svm import SVC

    members, parts = torch.arange(len(rows)).split(sizes), rows.to(device).split(sizes)
    own = {
        label: kernel(part, part)
        for label, part in enumerate(parts)
        if _SMALL_CLASS_ROWS <= len(part) < _MAX_KERNEL_ROWS
    }

    def kernel_matrix(call: _Call) -> torch.Tensor:
        sides = [(parts[label], own[label]) for label in call.large]
        if call.small:
            joined = torch.cat([parts[label] for label in call.small])
            sides.append((joined, kernel(joined, joined)))
        if len(sides) == 1:
            return sides[0][1]
        (first, first_own), (second, second_own) = sides
        cross = kernel(first, second)
        return torch.cat([torch.cat([first_own, cross], 1), torch.cat([cross.T, second_own], 1)])

    def solve(call: _Call) -> tuple[torch.Tensor, torch.Tensor, Solution]:
        classes = call.large + call.small
        chosen = torch.cat([members[label] for label in classes])
        labels = np.repeat(np.arange(len(classes)), [sizes[label] for label in classes])
        machine = SVC(kernel="precomputed", class_weight=dict(enumerate(penalties[classes].tolist())))
        if len(chosen) > _MAX_KERNEL_ROWS:
            machine.set_params(kernel=kernel.kind, gamma=kernel.gamma).fit(rows[chosen].double().numpy(), labels)
        else:
            machine.fit(kernel_matrix(call).cpu().double().numpy(), labels)
        return chosen, torch.tensor(classes), _read(machine.support_, machine.dual_coef_, machine.intercept_, labels)

    whole = Solution(rows.new_zeros(len(rows), len(sizes)), rows.new_zeros(len(sizes), len(sizes)))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes is greater than 50%")
        for chosen, classes, found in map_on_cores(solve, _calls(sizes), rows.device):
            whole.duals[chosen[:, None], classes] = found.duals.to(rows)
            whole.offsets[classes[:, None], classes] = found.offsets.to(rows)
    return whole


def _read(support: np.ndarray, coefficients: np.ndarray, intercepts: np.ndarray, labels: np.ndarray) -> Solution:
    """From libsvm's layout, in which each support vector has a coefficient for every class but its own."""
    classes = len(coefficients) + 1
    others = np.arange(classes - 1)[:, None]
    duals, offsets = np.zeros((len(labels), classes)), np.zeros((classes, classes))
    duals[support, others + (others >= labels[support])] = np.abs(coefficients)
    # With two classes scikit-learn turns the sign, so that a positive margin is a vote for the second.
    offsets[np.triu_indices(classes, 1)] = -intercepts if classes == 2 else intercepts
    return Solution(torch.from_numpy(duals), torch.from_numpy(offsets - offsets.T))


def _calls(sizes: list[int]) -> Iterator[_Call]:
    """Calls that together hold every pair of classes."""
    large = [label for label, size in enumerate(sizes) if size >= _SMALL_CLASS_ROWS]
    small = [label for label, size in enumerate(sizes) if size < _SMALL_CLASS_ROWS]
    small_rows = sum(sizes[label] for label in small)
    for pair in combinations(large, 2):
        yield _Call(list(pair), [])
    packs = min(len(small), -(-small_rows // _PACK_ROWS))
    for label in large:
        for start in range(packs):
            yield _Call([label], small[start::packs])
    for line in _lines(small, small_rows / _SHARED_CALL_ROWS):
        if len(line) > 1:
            yield _Call([], line)


def _lines(classes: list[int], least_side: float) -> Iterator[list[int]]:
    """Subsets that each hold about one class in `least_side`, and in which every two classes meet.

    The classes are dealt onto a square grid with a prime side, which wraps around. Any two of its points lie on exactly
    one straight line, so only classes that share a point meet more than once.
    """
    if least_side <= 1:
        yield classes
        return
    side = next(number for number in count(2) if number >= least_side and all(number % d for d in range(2, number)))
    y, x = np.divmod(np.arange(len(classes)) % side**2, side)
    for line_of_class in [x, *((y - slope * x) % side for slope in range(side))]:
        for line in range(side):
            yield [classes[place] for place in np.flatnonzero(line_of_class == line)]
