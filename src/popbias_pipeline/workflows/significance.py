"""Paired tests between stored systems, corrected for their number."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.estimate import Estimate
from popbias_pipeline.evaluation.metrics import USER_MEANS, objective


class Stored(NamedTuple):
    """One system's tables, one of each a seed."""

    metrics: list[pd.DataFrame]
    per_user: list[pd.DataFrame]
    draws: list[pd.DataFrame]


class Results(NamedTuple):
    """A run or an audit. `k` is the cut-off of its draws."""

    summary: pd.DataFrame
    systems: dict[str, Stored]
    k: int


def p_value(results: Results, cell: str, baseline: str, metric: str, k: int) -> float:
    """Two-sided, over users and any seeds together."""
    after = results.systems[cell]
    before = results.systems[baseline]
    estimate: Callable[[np.ndarray], Estimate]
    if metric in USER_MEANS:
        changes = _values(after.per_user, metric, k) - _values(before.per_user, metric, k)
        estimate = Estimate.of_sample
    elif k == results.k and after.draws and metric in after.draws[0]:
        changes = _values(after.draws, metric) - _values(before.draws, metric)
        estimate = Estimate.of_draws
    else:
        return np.nan
    new = [table[table["metric"] == metric] for table in after.metrics]
    old = [table[table["metric"] == metric] for table in before.metrics]
    by_seed = (_values(new, "value", k) - _values(old, "value", k)).ravel()
    mean = changes.mean(axis=0)
    own_errors = np.array([estimate(one - mean).error for one in changes])
    return float(estimate(mean).with_seeds(by_seed, own_errors).p_value)


def _values(tables: list[pd.DataFrame], column: str, k: int | None = None) -> np.ndarray:
    """A column of each seed's table, in the rows of one cut-off if that is given."""
    return np.array([t[column] if k is None else t.loc[t["k"] == k, column] for t in tables], float)


def holm(p: pd.Series) -> pd.Series:
    """The p-values corrected for their number, by Holm's step-down method."""
    ordered = p.dropna().sort_values()
    return (ordered * np.arange(len(ordered), 0, -1)).cummax().clip(upper=1).reindex(p.index)


def comparison(
    sources: Mapping[str, Results],
    metrics: Sequence[str],
    cutoffs: Sequence[int],
    baselines: Sequence[str],
) -> pd.DataFrame:
    """One row a source, system, metric, k and baseline. The references are never `best`."""
    rows = []
    for source, results in sources.items():
        if unknown := [name for name in baselines if name not in results.systems]:
            known = ", ".join(results.systems)
            raise UserError(f"{source} has no system {unknown[0]!r} to test; it has {known}.")
        for metric in metrics:
            for k in cutoffs or [results.k]:
                values = results.summary.query("metric == @metric and k == @k")
                if values.empty:
                    raise UserError(f"{source} has no {metric} at {k}. Check evaluation.cutoffs.")
                is_system = values["cell"].isin(list(results.systems))
                merits = objective(metric, values["value"]).where(is_system)
                values = values.assign(source=source, best=merits == merits.max())
                for name in baselines or list(results.systems)[:1]:
                    tested = results.systems.keys() - {name}
                    p = [
                        p_value(results, c, name, metric, k) if c in tested else np.nan
                        for c in values["cell"]
                    ]
                    rows.append(values.assign(baseline=name, p=p))
    table = pd.concat(rows, ignore_index=True)
    columns = ["source", "cell", "metric", "k", "value", "sd", "seeds", "best", "baseline", "p"]
    return table[columns].assign(p_holm=holm(table["p"]))
