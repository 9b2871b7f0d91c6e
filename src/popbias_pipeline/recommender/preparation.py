"""Read, cut, index and fold: the steps from the user's files to a data set, outside the DAG."""

import logging
from collections import Counter
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from popbias_pipeline.data.cut import SplitSettings
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.fold import Fold
from popbias_pipeline.data.orders import NO_REQUESTS
from popbias_pipeline.data.split import Split, hold_out
from popbias_pipeline.errors import UserError
from popbias_pipeline.io.columns.matching import require_match
from popbias_pipeline.io.columns.reading import Reading
from popbias_pipeline.io.columns.tables import Source, source_of
from popbias_pipeline.io.inputs.items import read_items
from popbias_pipeline.io.inputs.log import COMMON, Log, read_log, share_bought_again
from popbias_pipeline.io.inputs.requests import read_requests
from popbias_pipeline.recommender.options import Options
from popbias_pipeline.selection.folds import validation_fold

Table: TypeAlias = Source | str


class Prepared(NamedTuple):
    """A log with its split, its data set, and the account of each file that was read for them."""

    log: Log
    parts: Split
    dataset: Dataset
    readings: list[Reading]
    options: Options

    @property
    def until(self) -> float | None:
        """The time of train's last row, if it has dates."""
        return float(self.log.last_sales.max()) if len(self.log.last_sales) else None

    @property
    def all_later_rows(self) -> pd.DataFrame:
        """Every choice in the test file, scored or not. Facts about the shop rest on these."""
        rows = self.parts.test if self.log.given_test is None else self.log.given_test
        return rows[rows["liked"]] if "liked" in rows else rows

    def validation_fold(self, sample: bool = True) -> Fold | None:
        """The fold of train that choices are made on, if one can be cut."""
        given = self.log.given_validation
        protocol = self.options.protocol
        return validation_fold(self.dataset, protocol, self.parts.set_aside, given, sample)

    def without_test_rows(self, is_left_out: np.ndarray, reason: str) -> "Prepared":
        """The same, less these rows of the test, which are counted under `reason`."""
        unused = self.parts.unused + Counter({reason: int(is_left_out.sum())})
        parts = self.parts._replace(test=self.parts.test[~is_left_out], unused=unused)
        return self._replace(parts=parts)


def read_whole_log(table: Table, options: Options) -> Log:
    """A log that is yet to be split."""
    dislikes = options.evaluation.keeps_dislikes
    source = source_of(table, "the log")
    return read_log(source, None, options.data, dislikes=dislikes, task=options.split.task)


def split_options(log: Log, options: Options) -> Options:
    """A shop's log, in which customers buy again, is cut in time unless another cut is set."""
    split = options.split
    options = options.as_read(log)
    has_rule = split.is_by_time or split.by or split.last or split.balanced
    if has_rule or log.given_test is not None or share_bought_again(log.rows) < COMMON:
        return options
    logging.getLogger(__name__).info("Customers buy again, so the log is cut in time (split.by)")
    return options.model_copy(update={"split": split.model_copy(update={"by": "global"})})


def cut_log(log: Log, options: Options, split: SplitSettings) -> Split:
    """The split of a log and of any held-out files that came with it."""
    log.cut_at(split.at)
    users = options.evaluation.users
    return hold_out(log.rows, split, log.given_test, users, log.given_validation).announced()


def prepare(
    log: Log, options: Options, split: SplitSettings, items: Source | None = None
) -> Prepared:
    """Cut a log, and index its train with the item table: `items`, or else that of `data.items`."""
    return _indexed(log, cut_log(log, options, split), options, items)


def _indexed(log: Log, parts: Split, options: Options, items: Source | None) -> Prepared:
    item_table, of_items = read_items(options.data, parts.train["item_id"], items)
    dataset = options.protocol.dataset_of(parts, item_table)
    return Prepared(log, parts, dataset, [*log.readings, *of_items], options)


def prepare_files(
    train: Table,
    test: Table | None,
    options: Options,
    validation: Table | None = None,
    timed: bool = False,
    requests: Table | None = None,
) -> Prepared:
    """The same for another system's own split. All of `train` is for training.

    Times that cannot be read are refused where the order of train is needed: if it is `timed`.
    With `requests`, the users of the held-out rows are those requests, and the task follows them.
    """
    asked, of_requests = requests_of(requests, options)
    options = with_task_of(asked, options)
    log = read_log(
        source_of(train, "train"),
        None if test is None else source_of(test, "test"),
        options.data,
        kind="timed split" if timed or options.split.task != "user" else "split",
        dislikes=options.evaluation.keeps_dislikes,
        validation=None if validation is None else source_of(validation, "validation"),
        task=options.split.task,
    )
    options = options.as_read(log)
    parts = _cut_as_given(log, options, log.given_test)
    if len(asked):
        parts = parts._replace(requests=asked)
    if options.split.task != "user":
        _require_requests(asked, log)
    prepared = _indexed(log, parts, options, None)
    return prepared._replace(readings=[*prepared.readings, *of_requests])


def _cut_as_given(log: Log, options: Options, held_out: pd.DataFrame | None) -> Split:
    split = options.split.within_train
    users = options.evaluation.users
    if log.given_test is None and log.given_validation is None:
        return hold_out(log.rows, split.model_copy(update={"score_on": "nothing"})).announced()
    held_out = log.rows[:0] if held_out is None else held_out
    if split.task == "user":
        return hold_out(log.rows, split, held_out, users).announced()
    # The held-out rows are those of requests already, and must not be parted again.
    parts = hold_out(log.rows, split.model_copy(update={"task": "user"}), held_out).announced()
    return parts._replace(cut=parts.cut.model_copy(update={"rule": split}))


def requests_of(requests: Table | None, options: Options) -> tuple[pd.DataFrame, list[Reading]]:
    """A table of requests and the account of it, both empty if there is none."""
    if requests is None:
        return NO_REQUESTS, []
    rows, reading = read_requests(source_of(requests, "the requests"), options.data)
    if options.split.task == "together" and rows["request_id"].duplicated().any():
        raise UserError(f"{reading.name} has requests with several items. Set split.task=cart.")
    return rows, [reading]


def with_task_of(requests: pd.DataFrame, options: Options) -> Options:
    """Unless a task is set, requests of one item each are pages, and any others are carts."""
    if requests.empty or options.split.task != "user":
        return options
    return options.for_task("cart" if requests["request_id"].duplicated().any() else "together")


def _require_requests(requests: pd.DataFrame, log: Log) -> None:
    """The held-out rows of pages and carts mean nothing without their requests."""
    for rows in log.given_test, log.given_validation:
        if rows is None:
            continue
        if requests.empty:
            raise UserError("Pages and carts need --requests, which `popbias split` writes.")
        require_match(
            "request of the held-out rows", rows["user_id"], requests["request_id"], "--requests"
        )


def validation_rows(prepared: Prepared) -> pd.DataFrame:
    """The rows of the validation file, made into a test as those of a test file are."""
    return _cut_as_given(prepared.log, prepared.options, prepared.log.given_validation).test
