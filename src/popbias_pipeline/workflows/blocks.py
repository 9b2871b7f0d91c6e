"""Lists of any size, read and repaired a block of users at a time on a run's workers."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import pandas as pd

from popbias_pipeline.config.run import FileOptions
from popbias_pipeline.core.blocks import cores
from popbias_pipeline.core.workers import executor, in_order
from popbias_pipeline.io.columns.reading import Reading
from popbias_pipeline.io.columns.tables import Source
from popbias_pipeline.io.columns.user_blocks import user_blocks
from popbias_pipeline.io.inputs.lists import read_lists

T = TypeVar("T")


class Batch(NamedTuple):
    """A table's blocks of users, and the workers that they go to."""

    blocks: Iterator[Source]
    is_large: bool
    pool: Executor
    workers: int
    options: FileOptions

    def lists(self, readings: list[Reading], scored: bool = False) -> Iterator[pd.DataFrame]:
        """Each block's lists. The account of the whole table is appended to `readings`."""
        read = partial(read_lists, settings=self.options.lists, scored=scored)
        whole = None
        for rows, reading in self.map(read, ((block,) for block in self.blocks)):
            if whole is None:
                whole = reading
                readings.append(whole)
            else:
                whole.add(reading)
            yield rows
        assert whole
        whole.announce()

    def map(self, function: Callable[..., T], jobs: Iterable[tuple[Any, ...]]) -> Iterator[T]:
        """Each job's result, in turn."""
        return in_order(self.pool, function, jobs, self.workers)


@contextmanager
def batch_of(source: Source, options: FileOptions) -> Iterator[Batch]:
    """A small table is one block, and is not worth starting a worker for."""
    blocks = user_blocks(source, options.lists)
    first = next(blocks)
    is_large = first is not source
    workers = (options.workers or cores()) if is_large else 1
    with executor(workers, options.dask if is_large else None) as pool:
        yield Batch(chain([first], blocks), is_large, pool, workers, options)
