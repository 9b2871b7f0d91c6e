"""Read, cut, index and fold: the steps from the user's files to a data set, outside the DAG."""

from collections import Counter
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from popbias_pipeline.data.cut import SplitSettings
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.fold import Fold
from popbias_pipeline.data.split import Split, hold_out
from popbias_pipeline.io.columns.reading import Reading
from popbias_pipeline.io.columns.tables import Source, source_of
from popbias_pipeline.io.inputs.items import read_items
from popbias_pipeline.io.inputs.log import Kind, Log, last_sales, read_log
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


def cut_log(log: Log, options: Options, split: SplitSettings) -> Split:
    """The split of a log and of any held-out files that came with it."""
    log.cut_at(split.at)
    users = options.evaluation.users
    return hold_out(log.rows, split, log.given_test, users, log.given_validation).announced()


def prepare(
    log: Log, options: Options, split: SplitSettings, items: Source | None = None
) -> Prepared:
    """Cut a log, and index its train with the item table: `items`, or else that of `data.items`."""
    parts = cut_log(log, options, split)
    item_table, of_items = read_items(options.data, parts.train["item_id"], items)
    dataset = options.protocol.dataset_of(parts, item_table)
    return Prepared(log, parts, dataset, [*log.readings, *of_items], options)


def prepare_files(
    train: Table,
    test: Table | None,
    options: Options,
    validation: Table | None = None,
    kind: Kind = "split",
) -> Prepared:
    """The same for another system's own split. All of `train` is for training."""
    log = read_log(
        source_of(train, "train"),
        None if test is None else source_of(test, "test"),
        options.data,
        kind=kind,
        dislikes=options.evaluation.keeps_dislikes,
        validation=None if validation is None else source_of(validation, "validation"),
    )
    split = options.split.within_train
    if log.given_test is None and log.given_validation is None:
        split = split.model_copy(update={"score_on": "nothing"})
    elif log.given_test is None:
        log = log._replace(given_test=log.rows[:0])
    return prepare(log, options, split)


def last_sales_of(train: Table, options: Options) -> pd.Series:
    """The Unix time of each item's last row. It is empty where train has no dates."""
    return last_sales(source_of(train, "train"), options.data)


def end_of(last_sales: pd.Series) -> float | None:
    """The time of a train's last row, if it has dates."""
    return float(last_sales.max()) if len(last_sales) else None


def validation_rows(prepared: Prepared) -> pd.DataFrame:
    """The rows of the validation file, made into a test as those of a test file are."""
    log = prepared.log._replace(given_test=prepared.log.given_validation)
    return cut_log(log, prepared.options, prepared.options.split.within_train).test
