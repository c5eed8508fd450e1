"""Using the machine well: the device, one job per core, and batches that fit in memory."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar

import torch
from threadpoolctl import threadpool_limits

from sceneviews.core.errors import SceneviewsError

Item = TypeVar("Item")
Result = TypeVar("Result")
Precision = Literal["auto", "bfloat16", "float32"]
_NVIDIA_DEVICE = Path("/dev/nvidiactl")


def resolve_device(name: str | torch.device = "auto") -> torch.device:
    """`auto` is this process's GPU where there is one."""
    kind, _, index = str(name).partition(":")
    if kind == "auto":
        kind = "cuda" if torch.cuda.is_available() else "cpu"
    if kind in ("cpu", "meta"):
        return torch.device(kind)
    if kind != "cuda" or not (index or "0").isdigit():
        raise SceneviewsError(f"device={name} is not known; use auto, cpu, cuda or cuda:N")
    if int(index or 0) >= torch.cuda.device_count():
        raise SceneviewsError(f"device={name}, but torch finds no such GPU; use device=cpu")
    return torch.device("cuda", int(index) if index else torch.cuda.current_device())


def describe_device(device: str | torch.device = "auto") -> str:
    """Name the device, and say why a GPU that is present is not used."""
    device = resolve_device(device)
    if device.type == "cuda":
        return f"{device} ({torch.cuda.get_device_name(device)})"
    name = "the CPU (1 core)" if cores() == 1 else f"the CPU ({cores()} cores)"
    reason = _why_no_gpu()
    return f"{name}. A GPU is present but not used: {reason}" if reason else name


def _why_no_gpu() -> str | None:
    if torch.cuda.is_available():
        return "device=cpu was chosen"
    if not _NVIDIA_DEVICE.exists():
        return None
    if not torch.backends.cuda.is_built():
        return f"torch {torch.__version__} was built without CUDA; install a CUDA build of torch"
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "CUDA_VISIBLE_DEVICES hides it"
    try:
        torch.cuda.init()
    except RuntimeError as error:  # Such as a driver that is too old for this torch.
        return str(error).strip().splitlines()[0]
    return "torch cannot reach it"


def resolve_precision(precision: Precision, device: torch.device) -> torch.dtype:
    """`auto` is bfloat16 only where the hardware multiplies it natively; emulation is slower than float32."""
    if precision != "auto":
        native = precision == "bfloat16"
    elif device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def layer_precision(precision: Precision, device: torch.device, weights: int) -> torch.dtype:
    """For training a layer. Only from a million weights do its products outweigh the casts to bfloat16."""
    return resolve_precision(precision, device) if weights >= 1_000_000 else torch.float32


class _Float32Switches:
    """torch's precision switches, which all threads share. TF32 is on only while every open request allows it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._requests: dict[int, list[bool]] = {}  # For each thread, innermost last: whether TF32 is allowed.
        self._undo = ExitStack()

    @contextmanager
    def request(self, tf32: bool) -> Iterator[None]:
        thread = threading.get_ident()
        with self._lock:
            if not self._requests:
                self._remember()
            self._requests.setdefault(thread, []).append(tf32)
            self._apply()
        try:
            yield
        finally:
            with self._lock:
                self._requests[thread].pop()
                if not self._requests[thread]:
                    del self._requests[thread]
                self._apply()

    def _remember(self) -> None:
        for switch in (*_GPU_SWITCHES, *_CPU_SWITCHES):
            self._undo.callback(setattr, switch, "fp32_precision", switch.fp32_precision)
        # torch also has two older switches. It refuses to read them once a program has set the newer ones otherwise.
        matmul, cudnn = "highest", True
        with suppress(RuntimeError):
            matmul = torch.get_float32_matmul_precision()
        with suppress(RuntimeError):
            cudnn = torch.backends.cudnn.allow_tf32
        self._undo.callback(_set_older_switches, matmul, cudnn)

    def _apply(self) -> None:
        if not self._requests:
            self._undo.close()
            return
        tf32 = all(requests[-1] for requests in self._requests.values())
        _set_older_switches("high" if tf32 else "highest", tf32)
        for switch in _GPU_SWITCHES:
            switch.fp32_precision = "tf32" if tf32 else "ieee"
        for switch in _CPU_SWITCHES:
            switch.fp32_precision = "ieee"


def _set_older_switches(matmul: str, cudnn: bool) -> None:
    torch.set_float32_matmul_precision(matmul)
    torch.backends.cudnn.allow_tf32 = cudnn


_BACKENDS: Any = torch.backends
_GPU_SWITCHES = (_BACKENDS.cuda.matmul, _BACKENDS.cudnn.conv, _BACKENDS.cudnn.rnn)
_CPU_SWITCHES = (_BACKENDS.mkldnn.matmul, _BACKENDS.mkldnn.conv)
_SWITCHES = _Float32Switches()


@contextmanager
def float32_precision(*, tf32: bool = False) -> Iterator[None]:
    """Inside, float32 products and convolutions are exact, whatever `torch.set_float32_matmul_precision` was given.

    `tf32` lets a GPU round their inputs to ten bits, which is several times as fast. The innermost request of a thread
    counts, and where threads disagree all get the exact form. It also serves as a decorator.
    """
    if torch.compiler.is_compiling():
        yield
        return
    with _SWITCHES.request(tf32):
        yield


def true_float32(device: torch.device) -> AbstractContextManager[None]:
    return float32_precision()


def cores() -> int:
    """The cores that this process may use."""
    return min(torch.get_num_threads(), os.cpu_count() or 1)


def ordered_map(function: Callable[[Item], Result], items: Iterable[Item], workers: int) -> Iterator[Result]:
    """Map in threads, keeping the order and reading only a little ahead of the consumer."""
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(workers)
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            while pending and (len(pending) > 2 * workers or pending[0].done()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def map_on_cores(function: Callable[[Item], Result], items: Iterable[Item], device: torch.device) -> Iterator[Result]:
    """Give each core an item of its own, which beats sharing each item among the cores. The order is kept.

    Calls may nest: a core that has no outer item left takes inner ones. With fewer items than cores, each item gets
    several, and a GPU takes the items in turn.
    """
    team: _Team | None = getattr(_MEMBER, "team", None)
    workers = team.workers if team else cores()
    if device.type != "cpu" or workers == 1 or torch.compiler.is_compiling():
        yield from map(function, items)
        return
    items = iter(items)
    head = deque(islice(items, workers))
    count = len(head)
    items = chain((head.popleft() for _ in range(count)), items)  # Popped, so that each is freed once it is done.
    if count < 2:
        yield from map(function, items)
    elif team:
        yield from team.map(function, items, threads=1, nested=True)
    else:
        threads = workers // count
        with _torch_threads(1), threadpool_limits(threads, "blas"), closing(_Team(workers)) as team:
            yield from team.map(function, items, threads, nested=False)


_MEMBER = threading.local()


@contextmanager
def _torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


class _Task(Generic[Result]):
    """A call that runs once, in whichever thread claims it first.

    A pool's queue may hold a task long after another thread ran it, so it lets go of its call and its result.
    """

    def __init__(self, call: Callable[[], Result], threads: int) -> None:
        self._unclaimed = [call]
        self._threads, self._gradients = threads, torch.is_grad_enabled()
        self.claimed = threading.Event()
        self.outcome: Future[Result] = Future()

    def claim(self) -> Callable[[], Result] | None:
        self.claimed.set()
        try:
            return self._unclaimed.pop()
        except IndexError:
            return None

    def run(self, after: "_Task[Result] | None" = None) -> None:
        if after:
            after.claimed.wait()
        if call := self.claim():
            try:
                with _torch_threads(self._threads), torch.set_grad_enabled(self._gradients):
                    result = call()
                self.outcome.set_result(result)
            except BaseException as error:
                self.outcome.set_exception(error)

    def collect(self) -> Result:
        result = self.outcome.result()
        del self.outcome
        return result


class _Team:
    """One thread a core, shared by a call of `map_on_cores` and all the calls that are nested in it."""

    def __init__(self, workers: int) -> None:
        self.workers = workers
        self._pool, self._spare = (ThreadPoolExecutor(workers, initializer=self._join) for _ in range(2))

    def _join(self) -> None:
        _MEMBER.team = self

    def close(self) -> None:
        self._spare.shutdown()
        self._pool.shutdown()

    def map(
        self, function: Callable[[Item], Result], items: Iterable[Item], threads: int, nested: bool
    ) -> Iterator[Result]:
        pending: deque[_Task[Result]] = deque()

        def oldest() -> Result:
            # A nested caller holds a core, so it works while it waits. That also rules out a deadlock.
            for task in pending:
                if not nested or pending[0].outcome.done():
                    break
                task.run()
            return pending.popleft().collect()

        try:
            count = 0
            for item in items:
                count += 1
                pending.append(_Task(partial(function, item), threads))
                self._pool.submit(pending[-1].run)
                while pending and (len(pending) > 2 * self.workers or pending[0].outcome.done()):
                    yield oldest()
            if not nested and count > self.workers:
                self._start_early(list(pending), count % self.workers)
            while pending:
                yield oldest()
        finally:
            for task in pending:
                task.claim()

    def _start_early(self, tasks: list[_Task[Result]], leftover: int) -> None:
        """A last round with too few items would leave cores idle, so they share the cores with the round before."""
        if 0 < leftover < len(tasks):
            for task in tasks[-leftover:]:
                self._spare.submit(task.run, tasks[-leftover - 1])


def batch_size(device: torch.device, bytes_each: float, limit: int = 256) -> int:
    """How many items go in one call: one on a CPU, whose caches it fits, or what half of a GPU holds."""
    if device.type != "cuda":
        return 1
    memory = torch.cuda.get_device_properties(device).total_memory
    return max(1, min(limit, int(memory / 2 / bytes_each)))


def in_batches(function: Callable[[torch.Tensor], torch.Tensor], rows: torch.Tensor, size: int) -> torch.Tensor:
    """Apply a function to slices of `rows`, halving the slices whenever the device runs out of memory."""
    results, start = [], 0
    while start < len(rows):
        try:
            results.append(function(rows[start : start + size]))
            start += size
        except torch.OutOfMemoryError:
            if min(size, len(rows) - start) == 1:
                raise
            size = min(size, len(rows) - start) // 2
    return torch.cat(results)
