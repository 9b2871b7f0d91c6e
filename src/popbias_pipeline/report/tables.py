"""The paper's three tables, and the items whose exposure is most out of line."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from popbias_pipeline.evaluation.metrics import BY_LOT, MONEY
from popbias_pipeline.evaluation.pairs import PAIRS
from popbias_pipeline.report.findings import Findings
from popbias_pipeline.report.glossary import BY_CHANCE, GINI_BY_CHANCE, label

TABLES = {
    "table1": ("opportunity_gini", GINI_BY_CHANCE, "opportunity_gap", "ndcg", "ieo", BY_CHANCE),
    "table2": PAIRS,
    "table3": ("novelty", "coverage", "ieo"),
}
# These are on the page alone, where they apply.
MORE_TABLES = {
    "revenue": MONEY,
    "discoveries": ("discovery_hit_rate", "discovery_gini", "tail_discoveries", "reorder_share"),
    "new_items": ("new_item_share", "new_item_hit_rate", BY_LOT),
}
EXTREMES = 5
ENOUGH_SEEDS = 5


def metric_table(findings: Findings, metrics: Sequence[str]) -> pd.DataFrame:
    """One row a cell and metric, with its change against the untreated cell."""
    summary = findings.summary
    changes = findings.differences
    rows = summary[(summary["k"] == findings.k) & summary["metric"].isin(metrics)]
    changes = changes[changes["against"] == changes["cell"].map(findings.untreated).astype("str")]
    return rows.merge(changes.drop(columns=["after", "seeds"]), how="left", on=["cell", "metric"])


def exposure_table(findings: Findings, titles: pd.DataFrame) -> pd.DataFrame:
    """The items that each cell shows most beyond, and most short of, their share of demand."""
    tables = []
    for _, items in findings.item_results.groupby("cell", sort=False):
        demand = items["test_users" if findings.is_scored else "popularity"]
        due = demand / demand.sum() * items["exposure"].sum()
        items = items.assign(due=due, surplus=items["exposure"] - due)
        tables.append(items.nlargest(EXTREMES, "surplus").query("surplus > 0").assign(side="over"))
        tables.append(
            items.nsmallest(EXTREMES, "surplus").query("surplus < 0").assign(side="under")
        )
    table = pd.concat(tables).merge(titles, how="left", on="item_id")
    return table[["cell", "side", "item_id", "title", "group", "popularity", "exposure", "due"]]


def all_tables(findings: Findings, titles: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The paper's three tables and the table of exposure, by name."""
    tables = {name: metric_table(findings, metrics) for name, metrics in TABLES.items()}
    return tables | {"exposure_table": exposure_table(findings, titles)}


def number(value: float, sign: str = "") -> str:
    """A figure with three digits that tell something. `sign` may be "+"."""
    if np.isnan(value):
        return "n/a"
    digits = 0 if abs(value) >= 100 else 1 if abs(value) > 1 else 4 if 0 < abs(value) < 0.01 else 3
    return f"{value:{sign},.{digits}f}"


def percent(share: float, sign: str = "") -> str:
    """A share as a percentage, with the decimals that keep it from reading as none or all."""
    if np.isnan(share):
        return "n/a"
    from_an_end = min(abs(share), abs(1 - abs(share)))
    digits = int(abs(share) < 0.1)
    while 1e-9 < from_an_end <= 0.005 / 10**digits:
        digits += 1
    return f"{share:{sign},.{digits}%}"


def doubt(row: Any) -> str:
    """Why a change is unclear: it may be clear over users, with too few seeds to be sure of it."""
    is_clear_over_users = row.user_low * row.user_high > 0
    return "too few seeds" if is_clear_over_users and row.seeds < ENOUGH_SEEDS else "unclear"


def worded(table: pd.DataFrame, metrics: Sequence[str], changes: bool = True) -> pd.DataFrame:
    """Cells down and metrics across, as `mean ± deviation (change)`.

    As in the paper, changes of pair-wise accuracy are differences. So are those of the gap
    and of profit, which may pass 0. All others are relative.
    """

    def entry(row: pd.Series) -> str:
        text = number(row["value"])
        if not np.isnan(row["sd"]):
            text += f" ± {number(row['sd'])}"
        if not changes or pd.isna(row["against"]) or row["before"] == row["value"] == 0:
            return text
        in_points = row["metric"] in (*PAIRS, "opportunity_gap", "profit") or row["before"] == 0
        change = number(row["change"], "+") if in_points else percent(row["relative"], "+")
        if row["verdict"] == "unclear":
            change += f", {doubt(row)}"
        return f"{text} ({change})"

    if table.empty:
        return pd.DataFrame()
    entries = table.assign(entry=[entry(row) for _, row in table.iterrows()])
    wide = entries.pivot(index="cell", columns="metric", values="entry")
    wide = wide.reindex(index=table["cell"].unique(), columns=[m for m in metrics if m in wide])
    if changes and table["against"].notna().any():
        wide["Compared with"] = table.groupby("cell")["against"].first().fillna("")
    return wide.rename(columns=label).rename_axis(index=None, columns=None)
