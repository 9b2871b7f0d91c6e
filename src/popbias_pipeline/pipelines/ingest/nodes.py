import pandas as pd

from popbias_pipeline.data.ingest import located, read_log
from popbias_pipeline.data.items import read_items
from popbias_pipeline.data.reading import as_tables
from popbias_pipeline.data.settings import DataSettings


def read_interactions(raw_log: pd.DataFrame, settings: DataSettings) -> tuple[pd.DataFrame, ...]:
    """The clean rows, those dropped, how the log was read, and the items' titles and groups."""
    log = read_log(raw_log, settings.test, settings)
    rows = log.rows.assign(held_out=False)
    if log.given_test is not None:
        rows = pd.concat([rows, log.given_test.assign(held_out=True)])
    reading, dropped = as_tables(log.readings)
    return rows, dropped, reading, *read_items(located(settings))
