"""What the terminal shows at the end: each system's figures, and what each treatment did."""

from collections.abc import Sequence

import pandas as pd

from popbias_pipeline.report.glossary import BY_CHANCE, label
from popbias_pipeline.report.groups import groups_of
from popbias_pipeline.report.sentences import Sentence, comparison_of, gain_and_cost
from popbias_pipeline.report.tables import number, worded

PRINTED = ("ndcg", "ieo", BY_CHANCE, "opportunity_gap", "coverage", "novelty", "arp")
CHANGES = ("ndcg", "ieo", "opportunity_gap", "coverage")


def console(
    summary: pd.DataFrame,
    differences: pd.DataFrame,
    k: int,
    cautions: Sequence[Sentence],
    group_results: pd.DataFrame,
    on_shared_users: pd.DataFrame | None = None,
) -> str:
    lines = [worded(summary[summary["k"] == k], PRINTED, changes=False).to_string()]
    first = differences.groupby("cell", sort=False)["against"].transform("first")
    for cell, rows in differences[differences["against"] == first].groupby("cell", sort=False):
        lead, changes = comparison_of(str(cell), rows, on_shared_users)
        lines += ["", f"{lead and lead + ', '}{cell} {gain_and_cost(changes)}"]
        lines += [_interval(changes.loc[metric]) for metric in CHANGES if metric in changes.index]
    more = [*(found.sentence for found in groups_of(group_results)), *cautions]
    lines += [""] * bool(more) + [" ".join(sentence) for sentence in more]
    return "\n".join(lines)


def _interval(row: pd.Series) -> str:
    low, high, seed_low, seed_high = (
        number(row[end], "+") for end in ("low", "high", "seed_low", "seed_high")
    )
    seeds = f"; over seeds, {seed_low} to {seed_high}" * bool(pd.notna(row["seed_low"]))
    change = number(row["change"], "+")
    return f"  {label(row.name):<9}{change:>8}  (95% interval {low} to {high}{seeds})"
