"""Independent batches on separate cores, which beats sharing each small operation among them."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import torch

# More than this would wait on each other for the interpreter.
_MOST_WORKERS = 4


def worker_count() -> int:
    return min(torch.get_num_threads(), _MOST_WORKERS)


@cache
def _pool(workers: int, threads: int) -> ThreadPoolExecutor:
    all_started = threading.Barrier(workers)

    def take_share(_: int) -> None:
        torch.get_num_threads()  # A thread's first call applies the process's count: let it.
        torch.set_num_threads(threads // workers)
        all_started.wait()

    pool = ThreadPoolExecutor(workers, "gmnmt")
    list(pool.map(take_share, range(workers)))
    # Each worker keeps its own count. This puts back the default that it also changed.
    torch.set_num_threads(threads)
    return pool


def _after_fork() -> None:
    """A child has none of its parent's threads, ours or OpenMP's, and would wait for them."""
    _pool.cache_clear()
    torch.set_num_threads(1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def map_on_cores[T, R](function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    if (workers := min(len(items), worker_count())) < 2:
        return [function(item) for item in items]
    return list(_pool(workers, torch.get_num_threads()).map(function, items))
