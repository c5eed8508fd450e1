"""Every way of getting one decision from several views."""

from typing import Literal, Self

import torch

from sceneviews.classifiers.base import Classifier
from sceneviews.core.component import Component
from sceneviews.core.errors import listing


class Fusion(Component):
    """One decision from the views.

    `early` concatenates them, `mean` averages them, `late` averages their classifiers' probabilities, and `view` reads
    one alone, by name or by number. With `keep_original`, the result is averaged with the probabilities of a
    classifier on the original features.
    """

    method: Literal["early", "mean", "late", "view"] = "early"
    view: str = "0"
    keep_original: bool | Literal["auto"] = False

    tunable = ("method", "keep_original")

    def suited_to(self, projects: bool) -> Self:
        """`auto` keeps the original features beside a model's projections, and not beside themselves."""
        return self.clone(keep_original=projects) if self.keep_original == "auto" else self

    def problems(self, names: list[str], same_space: bool) -> list[str]:
        if self.method == "view" and self._number(names) is None:
            return [f"fusion.view={self.view} is not among the views: {listing(names)}"]
        if self.method == "mean" and len(names) > 1 and not same_space:
            return ["fusion=mean cannot average views with different features; choose a model, or fusion=early"]
        return []

    def view_among(self, names: list[str]) -> str:
        """The first stands in for a view that validation holds out."""
        return names[self._number(names) or 0]

    def _number(self, names: list[str]) -> int | None:
        if self.view in names:
            return names.index(self.view)
        return int(self.view) if self.view.isdecimal() and int(self.view) < len(names) else None

    def fit(
        self,
        classifier: Classifier,
        views: dict[str, torch.Tensor],
        original: torch.Tensor,
        labels: torch.Tensor,
        fitted: dict[tuple[str, ...], Classifier] | None = None,
    ) -> Self:
        """`fitted` shares classifiers between fusions of the same rows: late fusion needs those of the single views."""
        fitted = {} if fitted is None else fitted
        inputs = self._inputs(views, original)
        for key, rows in inputs.items():
            if key not in fitted:
                fitted[key] = classifier.clone().fit(rows, labels)
        self.classifiers_ = [fitted[key] for key in inputs]
        return self

    def _inputs(self, views: dict[str, torch.Tensor], original: torch.Tensor) -> dict[tuple[str, ...], torch.Tensor]:
        names = list(views)
        inputs: dict[tuple[str, ...], torch.Tensor]
        if self.method == "late" or len(names) == 1:
            inputs = {("view", name): rows for name, rows in views.items()}
        elif self.method == "view":
            name = self.view_among(names)
            inputs = {("view", name): views[name]}
        elif self.method == "early":
            inputs = {("early",): torch.cat(list(views.values()), 1)}
        else:
            inputs = {("mean",): torch.stack(list(views.values())).mean(0)}
        return inputs | ({("original",): original} if self.keep_original else {})

    def probabilities(self, views: dict[str, torch.Tensor], original: torch.Tensor) -> torch.Tensor:
        inputs = self._inputs(views, original).values()
        parts = torch.stack(
            [member.probabilities(rows) for member, rows in zip(self.classifiers_, inputs, strict=True)]
        )
        if self.keep_original:
            return (parts[:-1].mean(0) + parts[-1]) / 2
        return parts.mean(0)

    def name_among(self, views: list[str]) -> str:
        """What the results call this fusion."""
        alone = self.method == "view" or len(views) == 1
        name = f"view {self.view_among(views)}" if alone else f"{self.method} fusion"
        return f"{name} with the original" if self.keep_original else name
