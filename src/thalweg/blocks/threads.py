"""Threads: how many to use, one pool for kernels that release the GIL, and a hold on BLAS's own."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

from thalweg.blocks.limits import core_limit
from thalweg.errors import is_count, require

Result = TypeVar("Result")
MAX_POOL_THREADS = 256  # they start only on demand, so this just has to be more than the cores
LEAST_N_JOBS = -1024  # no machine has so many cores to leave idle

_core_limit = cache(core_limit)  # reading it takes longer than a small prediction


def thread_count(n_jobs: int | None) -> int:
    """`n_jobs` as a count: None and -1 are every core, -2 all but one, and so on."""
    valid = n_jobs is None or (is_count(n_jobs, LEAST_N_JOBS) and n_jobs != 0)
    require(valid, "n_jobs", "a count or -1", n_jobs)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    cores = min(cores, _core_limit() or cores)
    if n_jobs is None:
        return cores
    return n_jobs if n_jobs > 0 else max(1, cores + 1 + n_jobs)


def in_threads(function: Callable[[Any], Result], items: Sequence[Any]) -> list[Result]:
    """`function` of every item at once. The calling thread takes the first."""
    others = [_pool().submit(copy_context().run, function, item) for item in items[1:]]
    return [function(items[0]), *(other.result() for other in others)]


def in_order(function: Callable[[Any], Result], items: Iterable[Any], threads: int) -> Iterator[Result]:
    """`function` of each item of a stream. One spare item is queued, so that no thread waits."""
    with ThreadPoolExecutor(threads) as pool:
        coming: deque[Future[Result]] = deque()
        for item in items:
            coming.append(pool.submit(copy_context().run, function, item))
            if len(coming) > threads:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()


def ahead(items: Iterator[Result], count: int = 1) -> Iterator[Result]:
    """The same items. Another thread makes the next `count` of them while one is in use."""
    thread = ThreadPoolExecutor(1)
    try:
        coming = deque(thread.submit(next, items, None) for _ in range(count))
        while (item := coming.popleft().result()) is not None:
            coming.append(thread.submit(next, items, None))
            yield item
    finally:
        thread.shutdown(cancel_futures=True)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max_workers=MAX_POOL_THREADS, thread_name_prefix="thalweg")


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


class _SerialBlas:
    """BLAS's own threads spin after each call and take the cores from ours, so fits turn them off.

    The setting is the whole process's: the first fit to start changes it, and the last restores it.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock, self._users = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._before = [library.get_num_threads() for library in _blas()]
                for library in _blas():
                    library.set_num_threads(1)
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                for library, count in zip(_blas(), self._before, strict=True):
                    library.set_num_threads(count)


serial_blas = _SerialBlas()

if hasattr(os, "register_at_fork"):
    # A forked child has none of its parent's threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(after_in_child=serial_blas.reset)
