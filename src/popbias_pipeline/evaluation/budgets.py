"""What a treatment may cost, and whether held-out rows show that it kept to that."""

from collections.abc import Mapping
from typing import Any, Literal

# Each metric that a budget can be on, and the setting that holds it.
BUDGETS = {
    "ndcg": "max_ndcg_loss",
    "revenue": "max_revenue_loss",
    "discovery_hit_rate": "max_discovery_loss",
}
# What a treatment may cost where the user has set no budget.
USUAL_LIMITS = {"ndcg": 0.1, "revenue": 0.1, "discovery_hit_rate": 0.2}
ROUNDING = 1e-9
Outcome = Literal["held", "unclear", "broken"]


def limits_of(holder: Any) -> dict[str, float]:
    """The budgets that are set on a cell, a goal or an `auto` re-ranker, by their metrics."""
    limits = {metric: getattr(holder, setting) for metric, setting in BUDGETS.items()}
    return {metric: limit for metric, limit in limits.items() if limit is not None}


def tolerated_loss(metric: str, budgets: Mapping[str, float]) -> float:
    """The clear loss past which a metric with no budget of its own stops a treatment.

    Whoever gives up much accuracy must expect to lose as much of anything else.
    """
    return max(USUAL_LIMITS[metric], budgets.get("ndcg", 0))


def as_settings(limits: dict[str, float]) -> dict[str, float]:
    """The same budgets, by the names of their settings."""
    return {BUDGETS[metric]: limit for metric, limit in limits.items()}


def outcome(row: Any, limit: float) -> Outcome:
    """From a row of differences: `broken` only if its whole interval is past the limit."""
    least = -(limit + ROUNDING) * row.before
    if not row.change < least:
        return "held"
    return "broken" if row.high < least else "unclear"
