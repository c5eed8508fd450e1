"""Sharing work among the CPU's cores."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from itertools import chain, islice
from typing import Generic, TypeVar

import torch
from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")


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
        with torch_threads(1), threadpool_limits(threads, "blas"), closing(_Team(workers)) as team:
            yield from team.map(function, items, threads, nested=False)


_MEMBER = threading.local()


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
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
                with torch_threads(self._threads), torch.set_grad_enabled(self._gradients):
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
                if count > 1 or not nested:  # A nested caller keeps the first item for its own core.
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
