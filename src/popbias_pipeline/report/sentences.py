"""Plain sentences, computed from the figures: on one system, and on a change with its cost."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from popbias_pipeline.evaluation.budgets import ROUNDING
from popbias_pipeline.report.findings import Findings
from popbias_pipeline.report.names import upper_first
from popbias_pipeline.report.tables import doubt, number, percent

SIMPLER = {
    "buy_again": "showing each user their own purchases",
    "most_popular": "showing everyone the bestsellers",
}


class Sentence(NamedTuple):
    """A sentence whose subject a page sets in bold."""

    subject: str
    rest: str

    def __str__(self) -> str:
        return f"{upper_first(self.subject)} {self.rest}".strip()


def profile(findings: Findings, cell: str, with_coverage: bool) -> str:
    """Where a system's recommendations go, beside what users chose and what chance would do."""
    words = f"It {head_share(findings, cell)}."
    if with_coverage:
        missed = percent(1 - findings.value(cell, "coverage"))
        at_random = percent(1 - findings.value("random", "coverage"))
        words += f" It never shows {missed} of the catalog, where random lists would leave out "
        words += f"{at_random}."
    return words


def better_and_worse(before: pd.DataFrame, after: pd.DataFrame, k: int) -> Sentence:
    """From two systems' results by user: who gets a more accurate list, and who a less."""
    old, new = (
        rows[(rows["k"] == k) & (rows["test_items"] > 0)].set_index("user_id")["ndcg"]
        for rows in (before, after)
    )
    change = (new - old).dropna()
    words = (
        f"{len(change):,} test users, {percent((change > ROUNDING).mean())} get a more accurate "
        f"list and {percent((change < -ROUNDING).mean())} a less accurate one."
    )
    return Sentence("", f"Of the {words}")


def discoveries(changes: pd.DataFrame) -> list[Sentence]:
    """From one comparison's rows: what became of hits on items that their user had not bought."""
    if "discovery_hit_rate" not in changes.index:
        return []
    rate = changes.loc["discovery_hit_rate"]
    change = f"{'rose' if rate.change > 0 else 'fell'} by {size_of_change(rate)}"
    if rate.verdict == "unclear":
        change = f"did not clearly change ({relative_interval(rate)})"
    elif np.isnan(rate.relative):
        change = "rose from none"
    gini = changes.loc["discovery_gini"]
    words = f"the hits on items never bought before, {change}."
    if not np.isnan(gini.change):
        words += f" Their own Gini went from {number(gini.before)} to {number(gini.after)}."
    return [Sentence("Discoveries,", words)]


def relative_interval(row: Any) -> str:
    """The 95% interval of a row of differences, as shares of the figure before."""
    if not row.before > 0:
        return f"{number(row.low, '+')} to {number(row.high, '+')}"
    return f"{percent(row.low / row.before, '+')} to {percent(row.high / row.before, '+')}"


def size_of_change(row: Any) -> str:
    """A clear change as a share, with no sign. A gain is never told without its interval."""
    size = percent(abs(row.relative))
    return f"{size} ({relative_interval(row)})" if row.change > 0 else size


def costs(changes: pd.DataFrame) -> str:
    """The changes of accuracy and of any revenue and profit, as in "with 3% less accuracy"."""
    words = [_cost(changes.loc["ndcg"], "accuracy")]
    if "revenue" in changes.index:
        words.append(_cost(changes.loc["revenue"], "revenue") + _from_reorders(changes))
    if "profit" in changes.index:
        row = changes.loc["profit"]
        words.append(
            f"a profit of {number(row.after)} a user against {number(row.before)} "
            f"({number(row.low, '+')} to {number(row.high, '+')})"
        )
    *first, last = words
    return f"{', '.join(first)}, and {last}" if first else last


def _cost(row: Any, what: str) -> str:
    if row.verdict == "unclear" or np.isnan(row.relative):
        why = ", too few seeds" if doubt(row) != "unclear" else ""
        return f"no clear change in {what} ({relative_interval(row)}{why})"
    if row.change < 0:
        return f"{percent(-row.relative)} less {what}"
    return f"{percent(row.relative)} more {what} ({relative_interval(row)})"


def _from_reorders(changes: pd.DataFrame) -> str:
    """How much of a clear gain in revenue is from what customers had bought before."""
    revenue = changes.loc["revenue"]
    if revenue.verdict != "higher" or "discovery_revenue" not in changes.index:
        return ""
    share = 1 - changes.loc["discovery_revenue", "change"] / revenue.change
    amount = "all" if share >= 1 else "none" if share <= 0 else percent(share)
    return f", {amount} of it from re-orders"


def trade(changes: pd.DataFrame, k: int, against: str) -> Sentence:
    """What a treatment buys beside what it costs, from its rows of differences by metric."""
    rare = changes.loc["tail_discoveries"]
    others = 100 * k * changes.loc["precision", "change"] - rare.change
    span = f"{number(rare.low, '+')} to {number(rare.high, '+')}"
    amounts = {
        "higher": f"{number(rare.change)} more",
        "lower": f"{number(-rare.change)} fewer",
        "unclear": "no clear change in",
    }
    cost = f"for {number(-others)} fewer other hits" if others < 0 else "with no fewer other hits"
    words = (
        f"the treatment brings {amounts[rare.verdict]} first purchases of rare items ({span}) "
        f"{cost}, among 100 users. A hit is not a sale that the list caused, so the online test "
        "decides."
    )
    return Sentence(f"Against {against},", words)


def simpler_lists(name: str, ndcg: float, references: Mapping[str, float]) -> list[Sentence]:
    """Which of the lists that need no model, given by their NDCG, beat a system's."""
    better = [
        f"{words} ({number(references[reference])})"
        for reference, words in SIMPLER.items()
        if references.get(reference, 0) > ndcg + ROUNDING
    ]
    if not better:
        return []
    words = f"is less accurate, at an NDCG of {number(ndcg)}, than {' or '.join(better)}."
    return [Sentence(name, words)]


def new_items(findings: Findings, cell: str) -> list[Sentence]:
    """What was bought of items that training never saw, and what a system did for them."""
    items = findings.item_results
    new = items[(items["cell"] == cell) & (items["popularity"] == 0)]
    wanted = new["test_users"].sum()
    if not wanted:
        return []
    share = wanted / items["test_users"][items["cell"] == cell].sum()
    count = (new["test_users"] > 0).sum()
    shown = new["exposure"].any()
    result = f"{upper_first(cell)} lists none of them"
    if shown:
        result = f"{upper_first(cell)} reached {new['hits'].sum():,} of those choices"
    words = (
        f"that training never saw {'was' if count == 1 else 'were'} chosen {wanted:,} "
        f"time{'s' * int(wanted > 1)}, which is {percent(share)} of the scored choices. {result}."
    )
    return [Sentence(f"{count:,} new item{'s' * int(count > 1)}", words)]


def comparison_of(
    cell: str, rows: pd.DataFrame, on_shared_users: pd.DataFrame | None
) -> tuple[str, pd.DataFrame]:
    """The changes to tell, by metric, and the words that say whom they are of, if not of all."""
    if on_shared_users is None or (own := on_shared_users[on_shared_users["cell"] == cell]).empty:
        return "", rows.set_index("metric")
    users = own["users"].iloc[0]
    return f"On the {users:,} users for whom both have a full list", own.set_index("metric")


def gain_and_cost(changes: pd.DataFrame) -> str:
    """From one comparison's rows, by metric."""
    if "ndcg" not in changes.index:
        tail = changes.loc["aplt"]
        coverage = changes.loc["coverage"]
        words = _fairness(tail, "the long tail's share"), _fairness(coverage, "coverage")
        return f"{' and '.join(words)}, against {tail.against}."
    ieo = changes.loc["ieo"]
    gini = changes.loc["opportunity_gini"]
    ndcg = changes.loc["ndcg"]
    fairness = f"{_fairness(gini, 'the opportunity Gini')}, {_fairness(ieo, 'IEO')},"
    if np.isnan(ieo.change):
        fairness = "has no IEO or opportunity Gini to compare, for lack of hits,"
    return f"{fairness} and {_accuracy(ndcg)}, against {ndcg.against}."


def head_share(findings: Findings, cell: str) -> str:
    """A system's share for the head, against the head's share of users' choices."""
    items = findings.item_results[findings.item_results["cell"] == cell]
    head = items["group"] == "head"
    when = "later" if findings.is_scored else "past"
    choices = items["test_users" if findings.is_scored else "popularity"]
    return (
        f"gives {percent(1 - findings.value(cell, 'aplt'))} of its recommendations to the most "
        f"popular {percent(head.mean())} of the {len(items):,} items, which draw "
        f"{percent(choices[head].sum() / choices.sum())} of users' {when} choices"
    )


def _unclear(row: Any, what: str) -> str:
    span = f"from {number(row.before)} to {number(row.after)}"
    if doubt(row) == "unclear":
        return f"did not clearly change {what} ({span})"
    return f"took {what} {span} (but {row.seeds:.0f} seeds are too few to be sure)"


def _fairness(row: Any, what: str) -> str:
    if row.verdict == "unclear":
        return _unclear(row, what)
    verb = "raised" if row.verdict == "higher" else "lowered"
    return f"{verb} {what} from {number(row.before)} to {number(row.after)}"


def _accuracy(row: Any) -> str:
    if row.verdict == "unclear" or np.isnan(row.relative):
        return _fairness(row, "NDCG")
    verb = "cost" if row.verdict == "lower" else "gained"
    return (
        f"{verb} {percent(abs(row.relative))} of NDCG ({number(row.before)} to {number(row.after)})"
    )
