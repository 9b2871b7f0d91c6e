"""Which suppliers or categories are favoured and buried, and how small ones fare."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from popbias_pipeline.data.membership import NO_GROUP
from popbias_pipeline.evaluation.groups import distance, rate_interval
from popbias_pipeline.report.sentences import Sentence
from popbias_pipeline.report.tables import percent

MOST_NAMED = 5
MOST_LISTED = 300
MOST_UNGROUPED = 0.5
TIMES = 2  # a favoured group has this many times its share of demand, and a buried one as few
SUMMED = ["items", "demand", "exposure", "hits", "test_rows"]


class Groups(NamedTuple):
    """Every system's `by_group` at one cut-off, and what the user calls a group."""

    results: pd.DataFrame
    name: str = "group"

    def sentences(self) -> list[Sentence]:
        """One for each system."""
        return [
            Sentence(str(cell), self._in_words(rows))
            for cell, rows in self.results.groupby("cell", sort=False)
        ]

    def headline(self, cell: str, other: str | None) -> list[Sentence]:
        """How many groups a system buries and favours, against the `other` if there is one."""
        states = self.states()
        rows = self.results[self.results["cell"] == cell]
        if _sums(rows, [NO_GROUP])["demand"] > MOST_UNGROUPED:
            return []
        buried = states.index[states[cell] == "buried"]
        favoured = (states[cell] == "favoured").sum()
        words = f"{cell} buries {len(buried):,} of the {len(states):,} and favours {favoured:,}"
        if other:
            counts = states[other].value_counts()
            words += f", where {other} buries {counts.get('buried', 0):,} and favours "
            words += f"{counts.get('favoured', 0):,}"
        verb, named = "buries", buried
        if buried.empty and other:
            verb, named = "no longer buries", states.index[states[other] == "buried"]
        if named.empty:
            verb, named = "favours", states.index[states[cell] == "favoured"]
        if len(named):
            more = ", and others" * (len(named) > MOST_NAMED)
            words += f". It {verb} {', '.join(named[:MOST_NAMED])}{more}"
        return [Sentence(f"By {self.name},", f"{words}.")]

    def states(self) -> pd.DataFrame:
        """Groups down, by falling demand, and systems across: `buried`, `favoured` or neither."""
        named = self.results[self.results["group"] != NO_GROUP]
        named = named.sort_values("demand", ascending=False, kind="stable")
        is_favoured = named["exposure"] > TIMES * named["demand"]
        is_buried = named["exposure"] < named["demand"] / TIMES
        named = named.assign(state=np.select([is_buried, is_favoured], ["buried", "favoured"], ""))
        states = named.pivot(index="group", columns="cell", values="state")
        return states.reindex(
            index=named["group"].unique(), columns=self.results["cell"].unique()
        ).fillna("")

    def out_of_line(self) -> pd.DataFrame:
        """The states of every group that any system buries or favours."""
        states = self.states()
        return states[(states != "").any(axis=1)]

    def table(self, of_hits: bool = False) -> pd.DataFrame:
        """Every system's exposure or hits in all groups by size, and in those out of line."""
        entry = _hits if of_hits else lambda sums: percent(sums["exposure"])
        first = self.results[self.results["cell"] == self.results["cell"].iloc[0]]
        members = {_count(len(own), size): own for size, own in _by_size(first).items()}
        if ungrouped := first["items"][first["group"] == NO_GROUP].sum():
            members[f"{ungrouped:,} item{'s' * int(ungrouped > 1)} with no {self.name}"] = [
                NO_GROUP
            ]
        states = self.out_of_line()[:MOST_LISTED]

        def sums_of(rows: pd.DataFrame) -> list[pd.Series]:
            alone = rows.set_index("group")[SUMMED].reindex(states.index, fill_value=0)
            return [_sums(rows, own) for own in members.values()] + [
                row for _, row in alone.iterrows()
            ]

        columns = {"Demand": [percent(sums["demand"]) for sums in sums_of(first)]}
        for cell, rows in self.results.groupby("cell", sort=False):
            marks = [""] * len(members) + [state and f" ({state})" for state in states[cell]]
            pairs = zip(sums_of(rows), marks, strict=True)
            columns[f"{cell} "] = [entry(sums) + mark for sums, mark in pairs]
        return pd.DataFrame(columns, [*members, *states.index])

    def _in_words(self, rows: pd.DataFrame) -> str:
        if (ungrouped := _sums(rows, [NO_GROUP])["demand"]) > MOST_UNGROUPED:
            return f"cannot be judged by {self.name}: {percent(ungrouped)} of demand has none."
        apart = distance(rows["demand"].to_numpy(), rows["exposure"].to_numpy())
        named = rows[rows["group"] != NO_GROUP]
        words = (
            f"would have to move {percent(apart)} of its recommendations to give each {self.name} "
            f"its share of demand. It never shows {(named['exposure'] == 0).sum():,} of the "
            f"{len(named):,}."
        )
        for verb, groups in zip(("favours", "buries"), _extremes(rows), strict=True):
            words += f" It {verb} {groups[0]} most." if groups else ""
        if small := _by_size(rows).get("small"):
            sums = _sums(rows, small)
            words += f" Small ones have {percent(sums['demand'])} of demand"
            words += f" and get {percent(sums['exposure'])}."
        return words


def _count(groups: int, size: str) -> str:
    return f"The one {size} group" if groups == 1 else f"The {groups:,} {size} groups together"


def _extremes(rows: pd.DataFrame) -> tuple[list[str], list[str]]:
    """The favoured groups and the buried ones, each with the largest surplus or lack first."""
    named = rows[rows["group"] != NO_GROUP]
    named = named.iloc[np.argsort(-(named["exposure"] - named["demand"]).abs(), kind="stable")]
    is_favoured = named["exposure"] > TIMES * named["demand"]
    is_buried = named["exposure"] < named["demand"] / TIMES
    return named["group"][is_favoured].tolist(), named["group"][is_buried].tolist()


def _by_size(rows: pd.DataFrame) -> dict[str, list[str]]:
    """Large groups are the fewest that hold half of the named groups' demand."""
    named = rows[rows["group"] != NO_GROUP].sort_values("demand", ascending=False, kind="stable")
    above = named["demand"].cumsum() - named["demand"]
    sizes = np.where(above < named["demand"].sum() / 2, "large", "small")
    return named["group"].groupby(sizes).agg(list).to_dict()


def _sums(rows: pd.DataFrame, groups: list[str]) -> pd.Series:
    return rows.loc[rows["group"].isin(groups), SUMMED].sum()


def _hits(sums: pd.Series) -> str:
    hits = sums["hits"]
    wanted = sums["test_rows"]
    if not wanted:
        return "n/a"
    low, high = rate_interval(hits, wanted)
    return f"{hits:,.0f} of {wanted:,.0f} ({max(low, 0):.1%} to {high:.1%})"
