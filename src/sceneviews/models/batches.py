"""Class-balanced batches of paired views, cut from tensors that stay on their device."""

import math
from collections.abc import Callable, Iterator

import pytorch_lightning as lightning
import torch
from torch.nn import functional

Batch = tuple[torch.Tensor, torch.Tensor]


class PairedViews(lightning.LightningDataModule):
    """Yields views (views, rows, dim) and one-hot classes (rows, classes).

    Every batch is full and holds every class equally, in at least two rows each. With `repair`, each view draws its own
    rows of a class, so the pairing is new in every epoch. `dropout` zeroes inputs. A batch depends only on the seed,
    the epoch and the step, so a resumed fit goes on as it would have, and ranks take slices of one global batch.
    """

    def __init__(
        self,
        views: torch.Tensor,
        labels: torch.Tensor,
        batch_size: int,
        min_steps: int = 1,
        repair: bool = False,
        dropout: float = 0,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.views, self.labels, self.repair, self.dropout, self.seed = views, labels.cpu(), repair, dropout, seed
        self.sizes = self.labels.bincount()
        self.per_class = max(2, min(math.ceil(batch_size / len(self.sizes)), int(self.sizes.max())))
        self.steps = max(min_steps, math.ceil(len(labels) / (self.per_class * len(self.sizes))))

    def epoch(self, number: int, rank: int = 0, ranks: int = 1) -> Iterator[Batch]:
        count, device = len(self.views), self.views.device
        seed = self.seed * 1_000_003 + number
        noise = torch.rand(
            (count if self.repair else 1, len(self.labels)),
            generator=torch.Generator().manual_seed(seed),
            dtype=torch.float64,
        )
        by_class = (noise + self.labels).argsort()
        classes = torch.arange(len(self.sizes)).repeat_interleave(self.per_class)
        draws = torch.arange(self.steps)[:, None] * self.per_class + torch.arange(len(classes)) % self.per_class
        places = (self.sizes.cumsum(0) - self.sizes)[classes] + draws % self.sizes[classes]
        rows = by_class[:, places] + torch.arange(count)[:, None, None] * len(self.labels)  # (views, steps, rows)
        members = functional.one_hot(classes)[rank::ranks].to(device, torch.float32)
        masks = self._masks(len(classes), seed)
        for step, chosen in enumerate(rows[..., rank::ranks].transpose(0, 1).flatten(1).to(device)):
            inputs = self.views.flatten(0, 1).index_select(0, chosen).unflatten(0, (count, -1))
            yield inputs.mul_(masks(step)[:, rank::ranks]) if self.dropout else inputs, members

    def _masks(self, rows: int, seed: int) -> Callable[[int], torch.Tensor]:
        """Windows at random offsets into one pool of draws, since drawing a mask can cost more than the step."""
        shape = torch.Size((len(self.views), rows, self.views.shape[2]))
        generator = torch.Generator().manual_seed(seed + 1)
        size = 2 * shape.numel() if self.dropout else 0
        pool = torch.empty(size).bernoulli_(1 - self.dropout, generator=generator).div_(1 - self.dropout).to(self.views)
        offsets = torch.randint(shape.numel(), (self.steps,), generator=generator).tolist()
        return lambda step: pool[offsets[step] : offsets[step] + shape.numel()].view(shape)

    def train_dataloader(self) -> "_Epochs":
        assert self.trainer is not None
        return _Epochs(self, self.trainer)


class _Epochs:
    def __init__(self, data: PairedViews, trainer: lightning.Trainer) -> None:
        self.data, self.trainer = data, trainer

    def __len__(self) -> int:
        return self.data.steps

    def __iter__(self) -> Iterator[Batch]:
        # A generator, so that the epoch is read at the first batch: Lightning makes iterators before it restores one.
        yield from self.data.epoch(self.trainer.current_epoch, self.trainer.global_rank, self.trainer.world_size)
