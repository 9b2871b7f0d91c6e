"""Treatments compared at equal accuracy, along the curves that their sweeps trace."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from popbias_pipeline.evaluation.estimate import Estimate, holm

LOSSES = 0.05, 0.1, 0.2  # shares of the baseline's NDCG
BIAS = "opportunity_gini", "opportunity_gap", "ieo"
Draws = Sequence[pd.DataFrame]  # of one system: for each seed, its values and then their resamples


class Curve(NamedTuple):
    """A method's systems, and the one that their losses are counted against."""

    points: Sequence[Draws]
    baseline: Draws


def at_loss(curve: Curve, metric: str, loss: float) -> np.ndarray | None:
    """By seed and draw, the metric where the curve has lost that much. None if it never does.

    The value lies on the line between the two nearest points of the mean curve. Each seed and draw
    moves along that line by its own error in accuracy, so that this error counts too.
    """

    def values(system: Draws, name: str) -> np.ndarray:
        return np.array([table[name] for table in system])

    baseline = values(curve.baseline, "ndcg")
    with np.errstate(divide="ignore", invalid="ignore"):
        losses = [(baseline - values(own, "ndcg")) / baseline.mean(axis=0) for own in curve.points]
    means = np.array([own[:, 0].mean() for own in losses])
    is_below = means <= loss
    if is_below.all() or not (is_below.any() and np.isfinite(means).all()):
        return None
    below = int(np.where(is_below, means, -np.inf).argmax())
    above = int(np.where(is_below, np.inf, means).argmin())
    lower, upper = (values(curve.points[at], metric) for at in (below, above))
    width = means[above] - means[below]
    weight = (loss - means[below]) / width
    slope = (upper[:, 0].mean() - lower[:, 0].mean()) / width
    reached = (1 - weight) * losses[below] + weight * losses[above]
    return (1 - weight) * lower + weight * upper + slope * (loss - reached)


def at_equal_accuracy(
    curves: Mapping[str, Curve], against: Mapping[str, str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each method's bias at each loss that it reaches, and the paired tests between methods.

    Only methods that are `against` the same cell are tested. Holm's correction is by metric.
    """
    rows = []
    tests = []
    for metric in BIAS:
        for loss in LOSSES:
            found = {name: at_loss(curve, metric, loss) for name, curve in curves.items()}
            reached = {name: draws for name, draws in found.items() if draws is not None}
            for name, draws in reached.items():
                rows.append((name, loss, metric, *_with_interval(Estimate.of_seeds(draws))))
            for name, other in combinations(reached, 2):
                if against[name] == against[other]:
                    change = Estimate.of_seeds(reached[name] - reached[other])
                    figures = *_with_interval(change), float(change.p_value)
                    tests.append((name, other, loss, metric, *figures))
    table = _table(rows, ["cell", "loss", "metric", "value", "low", "high"])
    tested = _table(tests, ["cell", "other", "loss", "metric", "change", "low", "high", "p"])
    return table, tested.assign(p_holm=tested.groupby("metric")["p"].transform(holm))


def _with_interval(estimate: Estimate) -> tuple[float, ...]:
    return float(estimate.value), float(estimate.low), float(estimate.high)


def _table(rows: list[tuple[object, ...]], columns: list[str]) -> pd.DataFrame:
    types = {name: "str" if name in ("cell", "other", "metric") else "float64" for name in columns}
    return pd.DataFrame(rows, columns=columns).astype(types)
