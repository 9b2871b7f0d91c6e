"""How a file was read, and how long-tailed it is."""

from typing import Any

import pandas as pd

from popbias_pipeline.data.popularity import GROUPS, GroupSettings, popularity_stats
from popbias_pipeline.evaluation.measures import gini
from popbias_pipeline.io.formats.settings import DataSettings
from popbias_pipeline.io.inputs.log import ingest


def inspect(settings: DataSettings, cuts: GroupSettings) -> dict[str, Any]:
    """The log's sizes, times and concentration after cleaning, and how it was read."""
    log = ingest(settings)
    rows = log.rows
    stats = popularity_stats(log.rows.drop_duplicates(["user_id", "item_id"]), cuts)
    reading = log.readings[0]
    per_user = rows["user_id"].value_counts()

    def time(seconds: float) -> str | None:
        if settings.order != "time":
            return None
        return pd.Timestamp(seconds, unit="s", tz="UTC").round("us").isoformat()

    return {
        "interactions": len(rows),
        "users": len(per_user),
        "items": len(stats),
        "first_time": time(rows["timestamp"].min()),
        "last_time": time(rows["timestamp"].max()),
        "read_as": {"format": reading.form, "shape": reading.shape, **reading.columns},
        "dropped": dict(log.dropped),
        "median_per_user": float(per_user.median()),
        "median_per_item": float(stats["popularity"].median()),
        "popularity_gini": round(float(gini(stats["popularity"].to_numpy(float))), 3),
        "items_by_group": {group: int((stats["group"] == group).sum()) for group in GROUPS},
    }
