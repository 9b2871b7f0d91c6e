import pandas as pd

from popbias_pipeline.data.split import SplitSettings, split


def temporal_split(
    interactions: pd.DataFrame, settings: SplitSettings
) -> tuple[pd.DataFrame, pd.DataFrame]:
    rows, held_out = interactions.drop(columns="held_out"), interactions["held_out"]
    return split(rows[~held_out], settings, rows[held_out] if held_out.any() else None)
