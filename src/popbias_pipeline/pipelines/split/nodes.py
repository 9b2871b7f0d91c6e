import pandas as pd

from popbias_pipeline.data.reading import unused_table
from popbias_pipeline.data.split import SplitSettings, cut


def temporal_split(
    interactions: pd.DataFrame, settings: SplitSettings, users: str
) -> tuple[pd.DataFrame, ...]:
    rows, held_out = interactions.drop(columns="held_out"), interactions["held_out"]
    parts = cut(
        rows[~held_out], settings, rows[held_out] if held_out.any() else None, users
    ).announced()
    return parts.train, parts.test, parts.repeats, unused_table([("the split", parts.unused)])
