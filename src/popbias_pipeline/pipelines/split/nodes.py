import pandas as pd

from popbias_pipeline.data.split import SplitSettings, cut
from popbias_pipeline.io.reading import unused_table


def temporal_split(
    interactions: pd.DataFrame, validation: pd.DataFrame, settings: SplitSettings, users: str
) -> tuple[pd.DataFrame, ...]:
    rows, held_out = interactions.drop(columns="held_out"), interactions["held_out"]
    test, given = (part if len(part) else None for part in (rows[held_out], validation))
    parts = cut(rows[~held_out], settings, test, users, given).announced()
    return *parts[:4], unused_table([("the split", parts.unused)])
