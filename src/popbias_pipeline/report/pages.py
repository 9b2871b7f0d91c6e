"""What a report adds for product pages and carts: their own items, and what no list leads to."""

from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from popbias_pipeline.report.findings import Findings
from popbias_pipeline.report.sentences import Sentence
from popbias_pipeline.workflows.stock import buyers_of

MOST_NAMED = 6  # of a cart's items


class Pages(NamedTuple):
    """`context` has the items of each sample request, in words.

    `unreached` has, for each system, the items that sold in training and are in none of its lists.
    """

    context: dict[str, str]
    unreached: pd.DataFrame

    @classmethod
    def of(
        cls,
        findings: Findings,
        requests: pd.DataFrame,
        titles: pd.DataFrame,
        by_anchor: Mapping[str, pd.DataFrame],
        later: pd.DataFrame,
    ) -> "Pages":
        """`by_anchor` has any system's table of anchors, whose unviewed pages lead to items too."""
        sampled = requests[requests["request_id"].isin(findings.sample_lists["user_id"])]
        sampled = sampled.merge(titles, how="left")
        names = sampled["title"].fillna(sampled["item_id"]).groupby(sampled["request_id"]).agg(list)
        context = {request: _listed(own) for request, own in names.items()}

        tables = []
        for cell, items in findings.item_results.groupby("cell", sort=False):
            is_reached = items["exposure"] > 0
            if (lists := by_anchor.get(str(cell))) is not None:
                is_reached |= items["item_id"].isin(lists["item_id"][lists["rank"] <= findings.k])
            tables.append(items[~is_reached & (items["popularity"] > 0)])
        unreached = pd.concat(tables).merge(titles, how="left", on="item_id")
        unreached["orders"] = unreached["popularity"]
        unreached["later_orders"] = unreached["item_id"].map(buyers_of(later)).fillna(0).astype(int)
        return cls(context, unreached[["cell", "item_id", "title", "orders", "later_orders"]])

    def headline(self, systems: list[str], task: str) -> Sentence:
        """How many items no list leads to, under one system or from the first to the second."""
        counts = [f"{(self.unreached['cell'] == name).sum():,}" for name in systems]
        noun = "page" if task == "together" else "cart"
        if len(counts) == 1:
            return Sentence(f"No {noun} leads to", f"{counts[0]} of the items.")
        return Sentence(f"Items that no {noun} leads to", f"went from {' to '.join(counts)}.")


def _listed(names: list[str]) -> str:
    more = f", and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
    return "; ".join(names[:MOST_NAMED]) + more
