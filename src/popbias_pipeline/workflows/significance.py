"""Paired tests between stored systems, corrected for their number."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtr

from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.metrics import USER_MEANS, objective
from popbias_pipeline.evaluation.references import REFERENCES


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


def _paired_t(changes: np.ndarray) -> float:
    changes = changes[~np.isnan(changes)]
    if len(changes) < 2 or not changes.any():
        return np.nan if len(changes) < 2 else 1.0
    error = changes.std(ddof=1) / np.sqrt(len(changes))
    return 2 * stdtr(len(changes) - 1, -abs(changes.mean()) / error) if error else 0.0


def p_value(results: Results, cell: str, baseline: str, metric: str, k: int) -> float:
    """Two-sided. With several seeds it is the larger of two: over users, and over seeds."""
    after, before = results.systems[cell], results.systems[baseline]

    def changes(field: str, column: str, query: str | None) -> np.ndarray:
        sides = (
            [t.query(query) if query else t for t in getattr(s, field)] for s in (after, before)
        )
        new, old = (np.array([table[column] for table in side], float) for side in sides)
        return new - old

    if metric in USER_MEANS:
        over_users = _paired_t(changes("per_user", metric, f"k == {k}").mean(axis=0))
    elif k == results.k and after.draws and metric in after.draws[0]:
        draws = changes("draws", metric, None).mean(axis=0)
        error = np.nanstd(draws[1:], ddof=1)
        over_users = 2 * ndtr(-abs(draws[0]) / error) if error else float(draws[0] == 0)
    else:
        return np.nan
    over_seeds = _paired_t(
        changes("metrics", "value", f"metric == '{metric}' and k == {k}").ravel()
    )
    return float(np.maximum(over_users, np.nan_to_num(over_seeds)))


def holm(p: pd.Series) -> pd.Series:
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
                merits = objective(metric, values["value"]).where(~values["cell"].isin(REFERENCES))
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
