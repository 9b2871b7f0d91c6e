"""Means over seeds, and differences between systems with their 95% intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from popbias_pipeline.evaluation.estimate import Estimate
from popbias_pipeline.evaluation.measures import ratio

DIFFERENCE_COLUMNS = [
    *("cell", "against", "metric", "before", "after", "change", "relative"),
    *("low", "high", "seed_low", "seed_high", "verdict", "seeds", "user_low", "user_high"),
]


@dataclass
class System:
    """A cell, or an outside recommender. Lists have one table a seed; the rest is of the first."""

    per_user: pd.DataFrame
    per_item: pd.DataFrame
    recommendations: pd.DataFrame
    by_group: pd.DataFrame
    metrics: list[pd.DataFrame]
    draws: list[pd.DataFrame]
    pair_accuracy: list[pd.DataFrame] = field(default_factory=list)
    losses: pd.DataFrame | None = None
    item_scores: pd.DataFrame | None = None
    anchors: pd.Series | None = None  # of each request, where the recommendations are by anchor


def summarise(metrics: pd.DataFrame) -> pd.DataFrame:
    """The mean and standard deviation of `value` over the seeds of each cell, metric and k."""
    groups = metrics.groupby(["cell", "metric", "k"], sort=False)["value"]
    return groups.agg(value="mean", sd="std", seeds="size").reset_index()


def difference(after: Sequence[pd.DataFrame], before: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Compare two systems from their bootstrap draws, one table a seed.

    `low` and `high` cover other users and other seeds together, and decide the verdict. Those that
    start with `user_` or `seed_` cover one of the two.
    """
    shared = [name for name in after[0] if name in before[0]]
    new = np.array([table[shared] for table in after])
    old = np.array([table[shared] for table in before])
    changes = new - old  # by seed, draw and metric
    over_users = Estimate.of_draws(changes.mean(axis=0))
    over_seeds = Estimate.of_sample(changes[:, 0])
    whole = Estimate.of_seeds(changes)
    change = whole.value
    return pd.DataFrame(
        {
            "metric": shared,
            "before": old[:, 0].mean(axis=0),
            "after": new[:, 0].mean(axis=0),
            "change": change,
            "relative": ratio(change, old[:, 0].mean(axis=0)),
            "low": whole.low,
            "high": whole.high,
            "seed_low": over_seeds.low,
            "seed_high": over_seeds.high,
            "verdict": np.select([~whole.is_clear, change > 0], ["unclear", "higher"], "lower"),
            "seeds": len(after),
            "user_low": over_users.low,
            "user_high": over_users.high,
        }
    )


def differences(
    draws: Mapping[str, Sequence[pd.DataFrame]], against: Mapping[str, Sequence[str]]
) -> pd.DataFrame:
    """Every cell against each of its `against` cells that is present."""
    tables = [
        difference(draws[cell], draws[other]).assign(cell=cell, against=other)
        for cell in draws
        for other in against.get(cell, ())
        if other in draws
    ]
    if not tables:
        text = dict.fromkeys(("cell", "against", "metric", "verdict"), "str")
        return pd.DataFrame(columns=DIFFERENCE_COLUMNS, dtype=float).astype(text)
    return pd.concat(tables, ignore_index=True)[DIFFERENCE_COLUMNS]
