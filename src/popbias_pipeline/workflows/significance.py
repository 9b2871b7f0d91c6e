"""Paired tests between stored systems, corrected for their number."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.estimate import Estimate, holm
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
    split: str  # a digest of the rows that it was trained and scored on


def joined_by_split(sources: Mapping[str, Results]) -> dict[str, Results]:
    """Sources with one split become one. A name that is taken gets its source's before it."""
    joined: dict[tuple[str, int], tuple[str, Results]] = {}
    for source, own in sources.items():
        label, first = joined.setdefault((own.split, own.k), (source, own))
        if first is own:
            continue
        taken = set(first.summary["cell"])
        names = {name: f"{source}/{name}" if name in taken else name for name in own.systems}
        rows = own.summary[own.summary["cell"].isin(list(names))].replace({"cell": names})
        is_system = first.summary["cell"].isin(list(first.systems))
        summary = pd.concat([first.summary[is_system], rows, first.summary[~is_system]])
        systems = first.systems | {names[name]: own.systems[name] for name in names}
        joined[own.split, own.k] = label, first._replace(summary=summary, systems=systems)
    return dict(joined.values())


def p_value(results: Results, cell: str, baseline: str, metric: str, k: int) -> float:
    """Two-sided, over users and any seeds together."""
    after = results.systems[cell]
    before = results.systems[baseline]
    if len({1, len(after.metrics), len(before.metrics)}) > 2:  # their seeds cannot be paired
        return np.nan
    estimate: Callable[[np.ndarray], Estimate]
    if metric in USER_MEANS:
        changes = _values(after.per_user, metric, k) - _values(before.per_user, metric, k)
        estimate = Estimate.of_sample
    elif k == results.k and _are_paired(after.draws, before.draws, metric):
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


def _are_paired(after: list[pd.DataFrame], before: list[pd.DataFrame], metric: str) -> bool:
    firsts = after[:1] + before[:1]
    return len(firsts) == 2 and all(metric in own and len(own) == len(after[0]) for own in firsts)


def _values(tables: list[pd.DataFrame], column: str, k: int | None = None) -> np.ndarray:
    """A column of each seed's table, in the rows of one cut-off if that is given."""
    return np.array([t[column] if k is None else t.loc[t["k"] == k, column] for t in tables], float)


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
