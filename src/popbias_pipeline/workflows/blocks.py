"""Lists of any size, read a block of users at a time on a run's workers."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any, TypeVar

import pandas as pd

from popbias_pipeline.core.blocks import cores
from popbias_pipeline.core.ids import lookup
from popbias_pipeline.core.workers import executor, in_order
from popbias_pipeline.errors import UserError
from popbias_pipeline.io.columns.matching import mismatches
from popbias_pipeline.io.columns.reading import Reading
from popbias_pipeline.io.columns.tables import Source
from popbias_pipeline.io.columns.user_blocks import user_blocks
from popbias_pipeline.io.inputs.lists import read_lists
from popbias_pipeline.io.inputs.requests import NEEDS_TASK
from popbias_pipeline.recommender.options import Options

T = TypeVar("T")

FEWEST_ANCHORS = 3
NEARLY_ALL = 0.9
FEW = 0.25  # of the keys, which may be users' ids too by chance


@dataclass
class ListBlocks:
    """A table of lists, to be gone through once. `reading` accounts for the blocks so far."""

    sources: Iterator[Source]
    read: Callable[[Source], tuple[pd.DataFrame, Reading]]
    known: pd.DataFrame | None  # rows whose ids the lists' should be spelt like
    is_large: bool
    pool: Executor
    workers: int
    reading: Reading = field(init=False)

    def __iter__(self) -> Iterator[pd.DataFrame]:
        blocks: Iterator[tuple[pd.DataFrame, Reading]] = map(self.read, self.sources)
        if self.is_large:
            blocks = self.map(self.read, ((source,) for source in self.sources))
        rows, self.reading = next(blocks)
        if self.known is not None:  # ids are spelt alike throughout a file
            _refuse_anchors(rows, self.known, self.reading)
            for role in "user", "item":
                ids = f"{role}_id"
                respelt = mismatches(role, rows[ids], self.known[ids], "the training data")
                self.reading.cautions += respelt
        yield rows
        for rows, reading in blocks:
            self.reading.add(reading)
            yield rows
        self.reading.announce()

    def map(self, function: Callable[..., T], jobs: Iterable[tuple[Any, ...]]) -> Iterator[T]:
        """Each job's result, in turn, from the workers that read the blocks."""
        return in_order(self.pool, function, jobs, self.workers)


def _refuse_anchors(lists: pd.DataFrame, known: pd.DataFrame, reading: Reading) -> None:
    """Refuse users who are plainly items: no users of the log, or first in their own lists."""
    keys = lists["user_id"].drop_duplicates()
    if len(keys) < FEWEST_ANCHORS:
        return
    are_items = (lookup(keys, known["item_id"]) >= 0).mean() > NEARLY_ALL
    are_users = (lookup(keys, known["user_id"]) >= 0).mean() > FEW
    lead_themselves = (lists["user_id"] == lists["item_id"])[lists["rank"] == 1].mean() > NEARLY_ALL
    if are_items and (lead_themselves or not are_users):
        raise UserError(f"The lists of {reading.name} are keyed by items, not users. {NEEDS_TASK}.")


@contextmanager
def list_blocks(
    source: Source,
    options: Options,
    known: pd.DataFrame | None,
    *,
    whole: bool = False,
    **how: bool,
) -> Iterator[ListBlocks]:
    """A small table is one block, as is any that is wanted `whole`. `how` is for `read_lists`."""
    sources = iter([source]) if whole else user_blocks(source, options.lists)
    first = next(sources)
    is_large = first is not source
    workers = (options.workers or cores()) if is_large else 1
    read = partial(read_lists, settings=options.lists, **how)
    with executor(workers, options.dask if is_large else None) as pool:
        yield ListBlocks(chain([first], sources), read, known, is_large, pool, workers)


def whole_lists(
    source: Source, options: Options, known: pd.DataFrame, **how: bool
) -> tuple[pd.DataFrame, Reading]:
    """For a job that needs every row at once."""
    with list_blocks(source, options, known, whole=True, **how) as blocks:
        (rows,) = blocks
    return rows, blocks.reading
