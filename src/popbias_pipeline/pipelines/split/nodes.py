"""The node that splits the log."""

import pandas as pd

from popbias_pipeline.data.cut import SplitSettings
from popbias_pipeline.data.split import hold_out
from popbias_pipeline.io.columns.reading import unused_table


def temporal_split(
    interactions: pd.DataFrame, validation: pd.DataFrame, settings: SplitSettings, users: str
) -> tuple[pd.DataFrame, ...]:
    """The tables of a `Split`, and the counts of the rows that it left out."""
    rows = interactions.drop(columns="held_out")
    held_out = interactions["held_out"]
    test = rows[held_out] if held_out.any() else None
    given = validation if len(validation) else None
    parts = hold_out(rows[~held_out], settings, test, users, given).announced()
    return (
        *parts[:4],
        unused_table([("the split", parts.unused)]),
        parts.cut.as_table(),
        parts.requests,
    )
