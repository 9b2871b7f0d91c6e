"""Means over seeds, and differences between systems with their 95% intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from popbias_pipeline.evaluation.measures import ratio

UPPER = 0.975
DIFFERENCE_COLUMNS = [
    *("cell", "against", "metric", "before", "after", "change", "relative"),
    *("low", "high", "seed_low", "seed_high", "verdict", "seeds"),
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


def summarise(metrics: pd.DataFrame) -> pd.DataFrame:
    """The mean and standard deviation of `value` over the seeds of each cell, metric and k."""
    groups = metrics.groupby(["cell", "metric", "k"], sort=False)["value"]
    return groups.agg(value="mean", sd="std", seeds="size").reset_index()


def difference(after: Sequence[pd.DataFrame], before: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Compare two systems from their bootstrap draws, one table a seed.

    `low` and `high` cover other users. They lie around the estimate, with the draws' deviation:
    resampled IEO is biased, so the draws' own percentiles would miss it. `seed_low` and
    `seed_high` cover other seeds, by Student's t. A verdict needs both to exclude 0.
    """
    shared = [name for name in after[0] if name in before[0]]
    new, old = (np.array([table[shared] for table in side]) for side in (after, before))
    changes, seeds = new - old, len(after)
    change = changes[:, 0].mean(axis=0)
    over_users = ndtri(UPPER) * pd.DataFrame(changes[:, 1:].mean(axis=0)).std().to_numpy()
    over_seeds = stdtrit(seeds - 1, UPPER) * pd.DataFrame(changes[:, 0]).sem().to_numpy()
    clear = np.abs(change) > np.fmax(over_users, over_seeds) + 1e-12
    return pd.DataFrame(
        {
            "metric": shared,
            "before": old[:, 0].mean(axis=0),
            "after": new[:, 0].mean(axis=0),
            "change": change,
            "relative": ratio(change, old[:, 0].mean(axis=0)),
            "low": change - over_users,
            "high": change + over_users,
            "seed_low": change - over_seeds,
            "seed_high": change + over_seeds,
            "verdict": np.select([~clear, change > 0], ["unclear", "higher"], "lower"),
            "seeds": seeds,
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
