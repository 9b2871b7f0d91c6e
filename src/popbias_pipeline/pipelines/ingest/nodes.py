import pandas as pd

from popbias_pipeline.data.ingest import ingest, located, read_titles
from popbias_pipeline.data.settings import DataSettings


def read_interactions(settings: DataSettings) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """The clean rows, the counts of those dropped, and the items' titles."""
    log = ingest(settings)
    rows = log.rows.assign(held_out=False)
    if log.given_test is not None:
        rows = pd.concat([rows, log.given_test.assign(held_out=True)])
    dropped = pd.DataFrame(log.dropped.items(), columns=["reason", "rows"])
    return rows, dropped.astype({"reason": "str", "rows": int}), read_titles(located(settings))
