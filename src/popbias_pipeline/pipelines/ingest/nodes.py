"""The node that reads the input."""

import pandas as pd

from popbias_pipeline.io.items import item_groups_of, read_items, titles_of
from popbias_pipeline.io.log import located, read_log
from popbias_pipeline.io.reading import as_tables
from popbias_pipeline.io.settings import DataSettings


def read_interactions(
    raw_log: pd.DataFrame, settings: DataSettings, candidates: str
) -> tuple[pd.DataFrame, ...]:
    """The clean rows, the user's own validation rows, the account of reading, and the items."""
    log = read_log(raw_log, settings.test, settings, dislikes=candidates == "test")
    rows = log.rows.assign(held_out=False)
    if log.given_test is not None:
        rows = pd.concat([rows, log.given_test.assign(held_out=True)])
    validation = log.rows[:0] if log.given_validation is None else log.given_validation
    reading, dropped = as_tables(log.readings)
    items = read_items(located(settings))
    return rows, validation, dropped, reading, items, titles_of(items), item_groups_of(items)
