"""The one reader of another system's lists. A large table comes in blocks of whole users."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from popbias_pipeline.core.blocks import cores
from popbias_pipeline.core.ids import lookup
from popbias_pipeline.core.workers import executor, in_order
from popbias_pipeline.data.candidates import ANCHOR, REQUEST, Candidates
from popbias_pipeline.data.dataset import NO_ROWS
from popbias_pipeline.data.orders import NO_REQUESTS, as_histories
from popbias_pipeline.errors import UserError
from popbias_pipeline.io.columns.matching import mismatches, require_match
from popbias_pipeline.io.columns.reading import Reading
from popbias_pipeline.io.columns.roles import LISTS
from popbias_pipeline.io.columns.tables import Source, cells_of
from popbias_pipeline.io.columns.user_blocks import user_blocks
from popbias_pipeline.io.formats.files import blamed_on
from popbias_pipeline.io.inputs.checks import check_both_directions
from popbias_pipeline.io.inputs.lists import read_lists
from popbias_pipeline.io.inputs.requests import NEEDS_TASK, key_by_names
from popbias_pipeline.recommender.options import Options

T = TypeVar("T")

FEWEST_ANCHORS = 3
NEARLY_ALL = 0.9
FEW = 0.25  # of the keys, which may be other ids too by chance


@dataclass
class Blocks:
    """A table of lists, to be gone through once. `reading` accounts for the blocks so far."""

    first: Candidates
    reading: Reading
    others: Iterator[tuple[pd.DataFrame, Reading]] = field(default_factory=lambda: iter(()))
    pool: Executor | None = None  # where the table is large
    workers: int = 1

    def __iter__(self) -> Iterator[Candidates]:
        yield self.of(self.first.rows)
        for rows, reading in self.others:
            self.reading.add(reading)
            yield self.of(rows)
        self.reading.announce()

    def of(self, rows: pd.DataFrame) -> Candidates:
        """Some of the table's rows. A large table's come with only their own stretch of train."""
        train = self.first.histories
        if self.pool is None:
            return self.first.with_rows(rows)
        own = np.flatnonzero(lookup(train["user_id"], pd.Index(rows["user_id"].unique())) >= 0)
        return Candidates(rows, train.take(own))

    def map(self, function: Callable[..., T], jobs: Iterable[tuple[Any, ...]]) -> Iterator[T]:
        """Each job's result, in turn, from the workers that read the blocks."""
        if self.pool is None:
            return (function(*job) for job in jobs)
        return in_order(self.pool, function, jobs, self.workers)


@contextmanager
def candidate_blocks(
    source: Source,
    options: Options,
    train: pd.DataFrame = NO_ROWS,
    requests: pd.DataFrame = NO_REQUESTS,
    *,
    whole: bool = False,
    **how: bool,
) -> Iterator[Blocks]:
    """A small table is one block, as is one of pages or carts, and any that is wanted `whole`.

    `train` has the users' histories, and `requests` those of pages and carts. `how` is for
    `read_lists`.
    """
    if options.split.task != "user":
        yield Blocks(*_of_requests(source, options, requests, **how))
        return
    read = partial(read_lists, settings=options.lists, **how)
    sources = iter([source]) if whole else user_blocks(source, options.lists)
    first = next(sources)
    if first is source:
        yield Blocks(*_of_users(*read_lists(source, options.lists, **how), train))
        return
    workers = options.workers or cores()
    with executor(workers, options.dask) as pool:
        blocks = in_order(pool, read, ((block,) for block in chain([first], sources)), workers)
        yield Blocks(*_of_users(*next(blocks), train), blocks, pool, workers)


def read_candidates(
    source: Source,
    options: Options,
    train: pd.DataFrame = NO_ROWS,
    requests: pd.DataFrame = NO_REQUESTS,
    **how: bool,
) -> tuple[Candidates, Reading]:
    """The same for a job that needs every row at once."""
    with candidate_blocks(source, options, train, requests, whole=True, **how) as blocks:
        (candidates,) = blocks
    return candidates, blocks.reading


def _of_users(
    rows: pd.DataFrame, reading: Reading, train: pd.DataFrame
) -> tuple[Candidates, Reading]:
    """Users who are plainly items are refused: no users of the log, or first in their own lists."""
    keys = rows["user_id"].drop_duplicates()
    are_items = len(keys) >= FEWEST_ANCHORS and _share_in(keys, train["item_id"]) > NEARLY_ALL
    lead_themselves = (rows["user_id"] == rows["item_id"])[rows["rank"] == 1].mean() > NEARLY_ALL
    if are_items and (lead_themselves or _share_in(keys, train["user_id"]) <= FEW):
        raise UserError(f"The lists of {reading.name} are keyed by items, not users. {NEEDS_TASK}.")
    for role in "user", "item":  # ids are spelt alike throughout a file
        ids = f"{role}_id"
        reading.cautions += mismatches(role, rows[ids], train[ids], "the training data")
    return Candidates(rows, train), reading


def _of_requests(
    source: Source, options: Options, requests: pd.DataFrame, scored: bool = False
) -> tuple[Candidates, Reading]:
    with blamed_on(source, "lists"):
        cells = cells_of(source, LISTS, options.lists)
    named, settings = key_by_names(cells, options.lists)
    rows, reading = read_lists(cells, settings, scored)
    keys = rows["user_id"].drop_duplicates()
    key = _key_of(keys, named, options, requests, reading.name)
    reading.columns[key] = reading.columns.pop("user")
    if key == ANCHOR:
        if options.lists.checks:
            with blamed_on(source):
                check_both_directions(rows)
        is_product = ~rows["user_id"].isin(options.lists.not_products)
        rows = reading.keep(rows, is_product, "on the page of what is not a product")
        anchors = requests.set_index(REQUEST)["item_id"]
        if len(requests):
            require_match("anchor of the lists", keys, anchors, "the requests")
        histories = as_histories(pd.DataFrame({REQUEST: keys, "item_id": keys}))
        candidates = Candidates(rows, histories, key, anchors)
    elif requests.empty:
        raise UserError(f"{reading.name} has a list for each request, so give their --requests.")
    else:
        require_match("request of the lists", keys, requests[REQUEST], "--requests")
        candidates = Candidates(rows, as_histories(requests), key)
    return candidates, reading


def _key_of(
    keys: pd.Series, named: str | None, options: Options, requests: pd.DataFrame, name: str
) -> str:
    """The key that is set, or that a column is `named` for, or that the ids leave no doubt of."""
    key = f"{options.lists.key}_id" if options.lists.key else named
    if options.split.task == "cart":
        if key == ANCHOR:
            raise UserError(
                f"{name} has a list for each anchor item, and a cart needs one for each "
                "request_id. For product pages, set split.task=together."
            )
        return REQUEST
    if key or not _share_in(keys, requests[REQUEST]):
        return key or ANCHOR
    if _share_in(requests["item_id"], keys) <= FEW:
        return REQUEST
    raise UserError(
        f"The lists of {name} could be keyed by anchor items or by requests. Name that column "
        "anchor_id or request_id, or set lists.key to anchor or request."
    )


def _share_in(ids: pd.Series, known: pd.Series) -> float:
    return float((lookup(ids, known) >= 0).sum() / max(len(ids), 1))
