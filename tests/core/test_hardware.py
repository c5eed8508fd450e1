import pytest
import torch

from sceneviews.core import hardware


def test_batches_halve_until_they_fit():
    sizes = []

    def double(rows):
        sizes.append(len(rows))
        if len(rows) > limit:
            raise torch.OutOfMemoryError
        return 2 * rows

    limit = 3
    assert torch.equal(hardware.in_batches(double, torch.arange(10), 16), 2 * torch.arange(10))
    assert sizes == [10, 5, 2, 2, 2, 2, 2]
    limit = 0
    with pytest.raises(torch.OutOfMemoryError):
        hardware.in_batches(double, torch.arange(10), 16)
