"""The items that a treatment newly buries, and the words that name them."""

from collections.abc import Collection

import pandas as pd

from popbias_pipeline.evaluation.settings import EvaluationSettings
from popbias_pipeline.report.findings import Findings
from popbias_pipeline.report.names import upper_first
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
    findings: Findings,
    titles: pd.DataFrame,
    settings: EvaluationSettings,
    retrained: Collection[str],
) -> pd.DataFrame:
    """For each system, the items that it buries and the one that it is compared with does not.

    `place` is an item's rank by popularity now. The `retrained` have another model than that one.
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
        is_new = are_newly_buried(before, after, settings, cell in retrained)
        tables.append(table[is_new].reset_index().assign(cell=cell, against=other))
    if not tables:
        text = dict.fromkeys(COLUMNS[:4], "str")
        return pd.DataFrame(columns=list(COLUMNS), dtype=float).astype(text)
    return pd.concat(tables).merge(titles, how="left", on="item_id")[list(COLUMNS)]


def buried_bestsellers(buried: pd.DataFrame, cell: str) -> int:
    """How many of a system's rows in that table are bestsellers that went on selling."""
    rows = buried[(buried["cell"] == cell) & (buried["place"] <= BESTSELLERS)]
    return int(rows["still_sells"].sum())


def newly_buried_words(buried: pd.DataFrame, cell: str) -> list[Sentence]:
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
    return [Sentence(cell, f"{words}{lead} {named}.")]


def meaning(settings: EvaluationSettings) -> Sentence:
    """What it is to bury an item."""
    words = (
        f"items have {settings.buried_buyers} buyers or more, and under "
        f"{percent(settings.buried_share)} of the places that their popularity warrants."
    )
    return Sentence("Buried", words)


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
    new = buried[buried["newly_buried"]]
    has_sales = total > 0
    words = f"buries {len(own):,}" if len(own) else "buries none"
    if has_sales and len(own):
        sales = own["sales"].sum()
        words += f", which sold for {number(sales)} {period} ({percent(sales / total)} of sales)"
    if len(names) > 1:
        left = (own["slots_after"] < settings.buried_share * own["due"]).sum()
        words += f". {upper_first(names[-1])} leaves {left:,} buried, and newly buries {len(new):,}"
        if has_sales and len(new):
            words += f", which sold for {number(new['sales'].sum())}"
    return Sentence(names[0], f"{words}. See buried.csv.")
