"""The items that a treatment newly buries, and the words that name them."""

import pandas as pd

from popbias_pipeline.evaluation.measures import ratio
from popbias_pipeline.evaluation.settings import EvaluationSettings
from popbias_pipeline.report.findings import Findings
from popbias_pipeline.report.sentences import Sentence
from popbias_pipeline.report.tables import number, percent
from popbias_pipeline.workflows.stock import (
    BESTSELLERS,
    are_newly_buried,
    due_of,
    sales_places,
    still_sell,
)

MOST_NAMED = 3
LONGEST_NAME = 60
COLUMNS = (
    *("cell", "against", "item_id", "title"),
    *("place", "buyers", "due", "slots", "slots_after", "still_sells"),
)


def newly_buried(
    findings: Findings, titles: pd.DataFrame, settings: EvaluationSettings
) -> pd.DataFrame:
    """For each system, the items that it buries and the one that it is compared with does not.

    `place` is an item's rank by popularity now.
    """
    by_cell = {
        cell: rows.set_index("item_id") for cell, rows in findings.item_results.groupby("cell")
    }
    tables = []
    for cell, other in findings.untreated.items():
        before = by_cell[other]
        after = by_cell[cell].reindex(before.index)
        table = pd.DataFrame(
            {
                "place": sales_places(before),
                "buyers": before["popularity"],
                "due": due_of(before),
                "slots": before["exposure"],
                "slots_after": after["exposure"],
                "still_sells": still_sell(before),
            }
        )
        is_new = are_newly_buried(before, after, settings)
        tables.append(table[is_new].reset_index().assign(cell=cell, against=other))
    if not tables:
        text = dict.fromkeys(COLUMNS[:4], "str")
        return pd.DataFrame(columns=list(COLUMNS), dtype=float).astype(text)
    return pd.concat(tables).merge(titles, how="left", on="item_id")[list(COLUMNS)]


def buried_bestsellers(buried: pd.DataFrame, cell: str) -> int:
    """How many of a system's rows in that table are bestsellers that went on selling."""
    rows = buried[(buried["cell"] == cell) & (buried["place"] <= BESTSELLERS)]
    return int(rows["still_sells"].sum())


def newly_buried_words(buried: pd.DataFrame, cell: str, subject: str = "") -> list[Sentence]:
    """One sentence on a system's rows of that table, with its best sellers by name; or none."""
    rows = buried[buried["cell"] == cell].sort_values("place", kind="stable")
    if rows.empty:
        return []
    names = rows["title"].fillna(rows["item_id"]).astype("str").str.strip().str[:LONGEST_NAME]
    named = "; ".join(names[:MOST_NAMED])
    count = "1 item" if len(rows) == 1 else f"{len(rows):,} items"
    bestsellers = (rows["place"] <= BESTSELLERS).sum() or "none"
    words = f"newly buries {count}, with {bestsellers} of the {BESTSELLERS} bestsellers among them"
    lead = ". The most popular of them are" if len(rows) > MOST_NAMED else ":"
    return [Sentence(subject or cell, f"{words}{lead} {named}.")]


def buried_words(
    buried: pd.DataFrame,
    names: list[str],
    settings: EvaluationSettings,
    period: str,
    total: float,
) -> Sentence:
    """On an audit's table of buried items: the first system's, and what the last one changes.

    `period` names the rows that its `sales` are from, and `total` is all sales in them.
    """
    own = buried[~buried["newly_buried"]]
    words = (
        f"buries {len(own):,} items: each has {settings.buried_buyers} buyers or more, and gets "
        f"under {percent(settings.buried_share)} of its fair share, which is all places in the "
        "lists times its share of popularity."
    )
    if own["sales"].notna().any():
        sales = own["sales"].sum()
        words += f" They sold for {number(sales)} {period}, which is "
        words += f"{percent(float(ratio(sales, total)))} of all sales in those rows."
    if len(names) > 1:
        left = (own["slots_after"] < settings.buried_share * own["due"]).sum()
        others = len(buried) - len(own)
        words += f" {names[-1]} leaves {left:,} of them buried, and newly buries {others:,}."
    return Sentence(names[0], f"{words} All are in buried.csv.")
