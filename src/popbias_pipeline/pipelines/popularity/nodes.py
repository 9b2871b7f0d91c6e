"""The node that counts popularity."""

import pandas as pd

from popbias_pipeline.data.cut import Cut
from popbias_pipeline.data.popularity import GroupSettings, popularity_stats, with_popularity_now


def count_popularity(
    train: pd.DataFrame,
    cut: pd.DataFrame,
    groups: GroupSettings,
    repeats: str,
    half_life_days: float | None,
) -> pd.DataFrame:
    """Each item's popularity and group and, after a cut at a date, its popularity now."""
    stats = popularity_stats(train, groups, repeats)
    return with_popularity_now(stats, train, Cut.of_table(cut), half_life_days)
