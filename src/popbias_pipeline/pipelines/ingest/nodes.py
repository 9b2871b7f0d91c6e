"""The node that reads the input."""

from datetime import datetime

import pandas as pd

from popbias_pipeline.data.cut import Task
from popbias_pipeline.data.items import item_groups_of
from popbias_pipeline.io.columns.reading import as_tables
from popbias_pipeline.io.formats.cells import Cells
from popbias_pipeline.io.formats.settings import DataSettings
from popbias_pipeline.io.inputs.items import read_items
from popbias_pipeline.io.inputs.log import Log, located, read_log


def read_interactions(
    raw_log: pd.DataFrame,
    settings: DataSettings,
    candidates: str,
    cut_at: datetime | None,
    task: Task,
) -> tuple[pd.DataFrame, ...]:
    """The clean rows, the user's own validation rows, the account of reading, and the items."""
    dislikes = candidates == "test"
    log = read_log(raw_log, settings.test, settings, dislikes=dislikes, task=task).cut_at(cut_at)
    is_ours = isinstance(raw_log, Cells)  # a dataset of the user's must not get the sample's items
    return tables_of(log, located(settings) if is_ours else settings)


def tables_of(log: Log, settings: DataSettings) -> tuple[pd.DataFrame, ...]:
    """This stage's outputs, from a log that was read."""
    rows = log.rows.assign(held_out=False)
    if log.given_test is not None:
        rows = pd.concat([rows, log.given_test.assign(held_out=True)])
    validation = log.rows[:0] if log.given_validation is None else log.given_validation
    items, of_items = read_items(settings, log.rows["item_id"])
    reading, dropped = as_tables(log.readings + of_items)
    return rows, validation, dropped, reading, items, log.titles(items), item_groups_of(items)
