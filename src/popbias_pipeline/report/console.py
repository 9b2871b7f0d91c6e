"""What the terminal shows at the end: each system's figures, and what each treatment did."""

from collections.abc import Sequence

import pandas as pd

from popbias_pipeline.report.glossary import BY_CHANCE, label
from popbias_pipeline.report.groups import Groups
from popbias_pipeline.report.sentences import Sentence, comparison_of, gain_and_cost
from popbias_pipeline.report.tables import number, worded

PRINTED = ("ndcg", "ieo", BY_CHANCE, "opportunity_gap", "coverage", "novelty", "arp", "revenue")
CHANGES = ("ndcg", "ieo", "opportunity_gap", "coverage", "revenue")
NO_LIFT = "is later spending on the listed items, for each user. It is not a causal lift."


def console(
    summary: pd.DataFrame,
    differences: pd.DataFrame,
    k: int,
    cautions: Sequence[Sentence],
    group_results: pd.DataFrame,
    on_shared_users: pd.DataFrame | None = None,
) -> str:
    """The table of systems, each one's change against its first comparison, and the cautions."""
    lines = [worded(summary[summary["k"] == k], PRINTED, changes=False).to_string()]
    first = differences.groupby("cell", sort=False)["against"].transform("first")
    for cell, rows in differences[differences["against"] == first].groupby("cell", sort=False):
        lead, changes = comparison_of(str(cell), rows, on_shared_users)
        lines += ["", f"{lead and lead + ', '}{cell} {gain_and_cost(changes)}"]
        lines += [_interval(changes.loc[metric]) for metric in CHANGES if metric in changes.index]
    more = [*(Groups(group_results).sentences() if len(group_results) else ()), *cautions]
    if (summary["metric"] == "revenue").any():
        more.insert(0, Sentence("Revenue", NO_LIFT))
    if more:
        lines += ["", *map(" ".join, more)]
    return "\n".join(lines)


def _interval(row: pd.Series) -> str:
    span = f"{number(row['low'], '+')} to {number(row['high'], '+')}"
    over = ", over users and seeds" if row["seeds"] > 1 else ""
    return f"  {label(row.name):<9}{number(row['change'], '+'):>8}  (95% interval {span}{over})"
