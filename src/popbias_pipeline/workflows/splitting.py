"""What `popbias split` tells of its work: the choices that it made, and the items that lead."""

from typing import Any

import pandas as pd

from popbias_pipeline.data.split import Split
from popbias_pipeline.io.inputs.log import Log, share_bought_again
from popbias_pipeline.recommender.options import Options

SHOWN = 10
LONGEST_TITLE = 50
HINT = (
    "If any of these is postage, a fee or the like, name it and split again: "
    "--set data.not_products=ID,ID"
)


def choices_of(log: Log, parts: Split, options: Options) -> dict[str, tuple[Any, str]]:
    """By dotted key, each setting that a shop should know of, with the reason for its value."""
    split = options.split
    repeats = "few rows repeat a purchase on a later day, so buying again does not count"
    if log.repeats == "keep":
        share = share_bought_again(log.rows)
        repeats = f"{share:.0%} of the rows repeat a purchase on a later day, so that counts"
    choices: dict[str, tuple[Any, str]] = {
        "data.repeats": (log.repeats, repeats if split.task == "user" else "once in an order"),
        "data.not_products": ([], "the ids of postage, fees and the like"),
        "split.task": (
            split.task,
            "lists are for users; `together` is for pages, `cart` for carts",
        ),
    }
    if log.given_test is not None or split.last or split.balanced:
        return choices
    if parts.cut.date:
        end = pd.Timestamp(parts.cut.date, unit="s")
        choices["split.by"] = "global", f"one cut in time, so train ends on {end:%Y-%m-%d}"
    elif not split.is_by_time:
        choices["split.by"] = "user", "each user's latest rows are the test"
    if split.at is None:
        choices["split.test_share"] = split.test_share, "the share of the rows that are the test"
    return choices


def leading_items(rows: pd.DataFrame, titles: pd.DataFrame) -> str:
    """The items with most rows and with most revenue, among which postage would show."""
    by_item = rows.groupby("item_id")
    totals = {"rows": by_item.size()}
    if "value" in rows:
        totals["revenue"] = by_item["value"].sum()
    title_of = titles.set_index("item_id")["title"].dropna()
    lines = []
    for what, total in totals.items():
        top = total.nlargest(SHOWN)
        width = top.index.str.len().max()
        lines.append(f"\nThe items with most {what}:")
        for item, value in top.items():
            title = " ".join(title_of.get(item, "").split())[:LONGEST_TITLE]
            lines.append(f"{value:>12,.0f}  {item:<{width}}  {title}".rstrip())
    return "\n".join([*lines, HINT])
