import threading
import weakref

import pytest
import torch

from sceneviews.core import cores, hardware, precision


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


CPU = torch.device("cpu")
PATIENCE = 30  # Seconds. Only a failing test waits this long.


def use_cores(monkeypatch, count):
    monkeypatch.setattr(cores, "cores", lambda: count)


def test_nested_maps_use_every_core_for_two_items(monkeypatch):
    use_cores(monkeypatch, 6)
    all_at_once = threading.Barrier(6, timeout=PATIENCE)

    def window(number):
        all_at_once.wait()
        return number, torch.get_num_threads()

    def clip(start):
        return list(cores.map_on_cores(window, range(start, start + 3), CPU))

    threads = torch.get_num_threads()
    assert list(cores.map_on_cores(clip, [0, 10], CPU)) == [[(start + n, 1) for n in range(3)] for start in (0, 10)]
    assert torch.get_num_threads() == threads


@pytest.mark.parametrize("count", [3, 7])
def test_a_leftover_item_shares_the_cores_with_the_round_before(monkeypatch, count):
    use_cores(monkeypatch, 2)
    last_three = threading.Barrier(3, timeout=PATIENCE)

    def work(number):
        if number >= count - 3:
            last_three.wait()
        return number

    assert list(cores.map_on_cores(work, range(count), CPU)) == list(range(count))


def test_nested_maps_free_their_items_and_pass_on_errors(monkeypatch):
    use_cores(monkeypatch, 2)

    def most_alive(_):
        alive = weakref.WeakSet()

        def blocks():
            for _ in range(200):
                block = torch.zeros(1)
                alive.add(block)
                yield block

        return max(len(alive) for _ in cores.map_on_cores(lambda block: block, blocks(), CPU))

    assert max(cores.map_on_cores(most_alive, range(4), CPU)) < 12
    with pytest.raises(ZeroDivisionError):
        list(cores.map_on_cores(lambda n: list(cores.map_on_cores(lambda m: 1 / m, range(n), CPU)), [9] * 9, CPU))


def switches():
    backends = torch.backends
    return [part.fp32_precision for part in (backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul)]


def test_a_stage_gets_its_precision_whatever_the_program_and_other_threads_ask():
    entered, leave = threading.Event(), threading.Event()

    def exact_stage():
        with precision.float32_precision():
            entered.set()
            leave.wait(PATIENCE)

    torch.set_float32_matmul_precision("medium")
    try:
        before = switches()
        other = threading.Thread(target=exact_stage)
        with precision.float32_precision():
            assert switches() == ["ieee"] * 3
            with precision.float32_precision(tf32=True):
                assert switches() == ["tf32", "tf32", "ieee"]
                other.start()
                entered.wait(PATIENCE)
                assert switches() == ["ieee"] * 3
        assert switches() == ["ieee"] * 3
        leave.set()
        other.join()
        assert (switches(), torch.get_float32_matmul_precision()) == (before, "medium")
    finally:
        leave.set()
        torch.set_float32_matmul_precision("highest")


def test_a_gpu_that_is_not_used_is_explained(monkeypatch, tmp_path):
    def old_driver():
        raise RuntimeError("The NVIDIA driver on your system is too old\nMore")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(hardware, "_NVIDIA_DEVICE", tmp_path / "nvidiactl")
    assert "GPU" not in hardware.describe_device("auto")
    (tmp_path / "nvidiactl").touch()
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    assert "built without CUDA" in hardware.describe_device("auto")
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "CUDA_VISIBLE_DEVICES" in hardware.describe_device("auto")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    monkeypatch.setattr(torch.cuda, "init", old_driver)
    assert hardware.describe_device("auto").endswith("driver on your system is too old")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert "device=cpu was chosen" in hardware.describe_device("cpu")
