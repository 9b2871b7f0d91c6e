"""Long work, cut into blocks, with a line of progress now and then."""

import logging
import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

log = logging.getLogger(__name__)
T = TypeVar("T")

SECONDS_BETWEEN_LINES = 10


def blocks(total: int, size: int) -> list[slice]:
    """Consecutive slices of at most `size` that cover `range(total)`."""
    size = max(size, 1)
    return [slice(start, min(start + size, total)) for start in range(0, total, size)]


def progress(steps: Sequence[T], what: str) -> Iterator[T]:
    """Yield the steps. Log lines, unlike bars, stay readable when cells run side by side."""
    start = last = time.monotonic()
    for done, step in enumerate(steps, 1):
        yield step
        now = time.monotonic()
        if now - last > SECONDS_BETWEEN_LINES and done < len(steps):
            left = (now - start) / done * (len(steps) - done)
            log.info("%s %d of %d, about %.0f s to go", what, done, len(steps), left)
            last = now


def cores() -> int:
    """The number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads(work: Callable[[slice], T], total: int, size: int, what: str) -> list[T]:
    """`work` on each block, on all cores. It gains only where it frees the GIL."""
    if total <= size:
        return [work(slice(0, total))]
    pool = ThreadPoolExecutor(cores())
    try:
        futures = [pool.submit(work, block) for block in blocks(total, size)]
        return [future.result() for future in progress(futures, what)]
    finally:
        pool.shutdown(cancel_futures=True)
