import pandas as pd

from popbias_pipeline.data.ingest import located, read_log, read_titles
from popbias_pipeline.data.settings import DataSettings


def read_interactions(raw_log: pd.DataFrame, settings: DataSettings) -> tuple[pd.DataFrame, ...]:
    """The clean rows, the counts of those dropped, how the log was read, and the items' titles."""
    log = read_log(raw_log, settings.test, settings)
    rows = log.rows.assign(held_out=False)
    if log.given_test is not None:
        rows = pd.concat([rows, log.given_test.assign(held_out=True)])
    dropped = pd.DataFrame(log.dropped.items(), columns=["reason", "rows"])
    reading = pd.DataFrame(log.how.items(), columns=["what", "read_as"])
    titles = read_titles(located(settings))
    return rows, dropped.astype({"reason": "str", "rows": int}), reading, titles
