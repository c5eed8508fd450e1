"""Class-balanced batches of paired views, cut from tensors that stay on their device."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import pytorch_lightning as lightning
import torch

from sceneviews.core.errors import SceneviewsError
from sceneviews.models.base import LabelledViews, labelled_views
from sceneviews.models.encoders import stacked

VALIDATION_ROWS = 1_024
_TYPICAL_ROWS = 512
_SEED_STRIDE = 1_000_003
"""More than any fit's epochs, so that no two pairs of seed and epoch draw the same batches."""


class Batch(NamedTuple):
    views: torch.Tensor
    """(views, rows, dim), with zeros beside the narrower views."""
    labels: torch.Tensor
    """(rows,): the classes, numbered from zero in sorted order. Without labels, zeros."""
    view_numbers: torch.Tensor | None = None
    """Which views these are, if not all."""


class PairedViews(lightning.LightningDataModule):
    """Batches of several views of the same rows, in which every class is equally common.

    A batch depends only on the seed, the epoch and the step. So a resumed fit goes on as it would have, and ranks take
    parts of one global batch.

    Args:
        views: A list of (rows, dim) arrays or tensors. They are copied once, into `self.views`.
        labels: (rows,), of any type that sorts. Without them the rows are one class.
        validation: Held-out (views, labels).
        batch_size: Rounded up so that each class in a batch has the same number of rows, and at least two.
        min_steps: An epoch is one pass over the rows, or this many steps if that is more.
        repair: Each view draws its own rows of a class, so the pairing is new in every epoch.
        dropout: The share of inputs that is set to zero in training.
        classes_per_step: With more classes than this, each batch holds a random sample of them.
        views_per_step: The same for views.
        seed: Of the batches and of dropout.

    Example:
        trainer.fit(MvLDANModule(widths=[20, 30], classes=3), PairedViews(views, labels))
    """

    def __init__(
        self,
        views: Sequence[Any],
        labels: Any = None,
        validation: tuple[Sequence[Any], Any] | None = None,
        *,
        batch_size: int = 128,
        min_steps: int = 1,
        repair: bool = False,
        dropout: float = 0,
        classes_per_step: int | None = None,
        views_per_step: int | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__()
        if not 0 <= dropout < 1:
            raise SceneviewsError(f"dropout must be at least 0 and below 1, not {dropout}")
        if repair and labels is None:
            raise SceneviewsError("repair pairs rows within their classes, so it needs labels")
        train, held_out = labelled_views(views, labels, validation)
        self.views, self.labels, _ = _as_batch(train)
        self.validation = None if held_out is None else _as_batch(held_out)
        self.widths = [view.shape[1] for view in train.views]
        if self.validation is not None:  # Lightning validates only if this hook is set.
            self.val_dataloader = self._validation_loader  # type: ignore[method-assign]
        self.repair, self.dropout, self.seed = repair, dropout, int(seed)
        self.class_sizes = self.labels.bincount()
        self.classes_per_step = min(classes_per_step or train.classes, train.classes)
        self.views_per_step = min(views_per_step or len(self.views), len(self.views))
        self.per_class = max(2, min(math.ceil(batch_size / self.classes_per_step), int(self.class_sizes.max())))
        self.steps = max(min_steps, math.ceil(len(self.labels) / (self.per_class * self.classes_per_step)))

    def train_dataloader(self) -> "_Loader":
        if self.trainer is None:
            return _Loader(self.steps, lambda: self.epoch(0))
        trainer = self.trainer
        if trainer.world_size > self.per_class * self.classes_per_step:
            raise SceneviewsError(f"a batch has fewer rows than the {trainer.world_size} ranks; raise the batch size")
        self.views = self.views.to(trainer.strategy.root_device)
        return _Loader(self.steps, lambda: self.epoch(trainer.current_epoch, trainer.global_rank, trainer.world_size))

    def _validation_loader(self) -> "_Loader":
        """Every rank gets all of the rows. Each batch is spread over them, in case they are sorted by class."""
        assert self.validation is not None
        views, labels, _ = self.validation
        count = math.ceil(len(labels) / VALIDATION_ROWS)
        return _Loader(count, lambda: (Batch(views[:, start::count], labels[start::count]) for start in range(count)))

    def epoch(self, number: int, rank: int = 0, ranks: int = 1) -> Iterator[Batch]:
        """This rank's part of each of an epoch's batches."""
        seed, device = self.seed * _SEED_STRIDE + number, self.views.device
        generator = torch.Generator().manual_seed(seed)
        shuffled = self._shuffled_within_classes(generator)
        classes = _samples(self.steps, len(self.class_sizes), self.classes_per_step, generator)
        view_numbers = _samples(self.steps, len(self.views), self.views_per_step, generator)
        rows = shuffled[view_numbers[:, :, None], self._places(classes)[:, None, :]]  # (steps, views, batch)
        labels = classes.repeat_interleave(self.per_class, 1)  # (steps, batch)

        batch_size = labels.shape[1]
        mine = slice(batch_size * rank // ranks, batch_size * (rank + 1) // ranks)
        all_rows = self.views.flatten(0, 1)  # View after view, so that one gather makes a batch.
        positions = (rows + view_numbers[:, :, None] * len(self.labels))[:, :, mine].flatten(1).to(device)
        labels, view_numbers = labels[:, mine].to(device), view_numbers.to(device)
        masks = self._dropout_masks(batch_size, seed + 1)
        for step in range(self.steps):
            inputs = all_rows.index_select(0, positions[step]).unflatten(0, (self.views_per_step, -1))
            if self.dropout:
                inputs.mul_(next(masks)[:, mine])
            yield Batch(inputs, labels[step], view_numbers[step] if self.views_per_step < len(self.views) else None)

    def typical_rows(self) -> Batch:
        """A few training rows of each class, evenly spaced and in order of class."""
        each = max(2, _TYPICAL_ROWS // len(self.class_sizes))
        places = self._class_starts()[:, None] + torch.arange(each) * self.class_sizes[:, None] // each
        rows = self.labels.argsort(stable=True)[places.flatten()]
        return Batch(self.views[:, rows], self.labels[rows])

    def _shuffled_within_classes(self, generator: torch.Generator) -> torch.Tensor:
        """Row numbers (views, rows), in order of class. All views have the same order unless `repair` is set."""
        orders = len(self.views) if self.repair else 1
        below_one = torch.rand(orders, len(self.labels), generator=generator, dtype=torch.float64)
        return (self.labels + below_one).argsort().expand(len(self.views), -1)

    def _places(self, classes: torch.Tensor) -> torch.Tensor:
        """For each step's classes (steps, classes), where its rows are in a list in order of class: (steps, batch).

        A class's rows are taken in turn, and again from the first when they run out.
        """
        present = torch.zeros(self.steps, len(self.class_sizes), dtype=torch.long).scatter_(1, classes, 1)
        earlier_steps = (present.cumsum(0) - 1).gather(1, classes)
        turns = earlier_steps[:, :, None] * self.per_class + torch.arange(self.per_class)
        return (self._class_starts()[classes, None] + turns % self.class_sizes[classes, None]).flatten(1)

    def _class_starts(self) -> torch.Tensor:
        return self.class_sizes.cumsum(0) - self.class_sizes

    def _dropout_masks(self, batch_size: int, seed: int) -> Iterator[torch.Tensor]:
        """Windows at random offsets into one pool of draws, since drawing a mask can cost more than the step."""
        shape, device = torch.Size((self.views_per_step, batch_size, self.views.shape[2])), self.views.device
        generator, kept = torch.Generator(device).manual_seed(seed), 1 - self.dropout
        pool = self.views.new_empty(2 * shape.numel()).bernoulli_(kept, generator=generator).div_(kept)
        for offset in torch.randint(shape.numel(), (self.steps,), generator=generator, device=device).tolist():
            yield pool[offset : offset + shape.numel()].view(shape)


class _Loader:
    def __init__(self, length: int, batches: Callable[[], Iterator[Batch]]) -> None:
        self.length, self.batches = length, batches

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[Batch]:
        # A generator, so that the epoch is read at the first batch: Lightning makes iterators before it restores one.
        yield from self.batches()


def _as_batch(data: LabelledViews) -> Batch:
    labels = torch.zeros(len(data.views[0]), dtype=torch.long) if data.labels is None else data.labels.cpu()
    return Batch(stacked(data.views), labels)


def _samples(steps: int, total: int, count: int, generator: torch.Generator) -> torch.Tensor:
    """For each step, `count` different numbers below `total`, in rising order."""
    return torch.rand(steps, total, generator=generator).argsort()[:, :count].sort().values
