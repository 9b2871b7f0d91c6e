"""What a repair would have cost, period after period, with the drift between them included."""

import logging
from itertools import pairwise
from typing import Any, NamedTuple

import pandas as pd
from threadpoolctl import threadpool_limits

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.budgets import outcome
from popbias_pipeline.evaluation.comparison import difference
from popbias_pipeline.evaluation.references import reference_metrics
from popbias_pipeline.io.columns.reading import Reading
from popbias_pipeline.io.columns.tables import source_of
from popbias_pipeline.io.inputs.exclusions import read_exclusions
from popbias_pipeline.io.inputs.items import read_items
from popbias_pipeline.recommender.fitting import fit_repair
from popbias_pipeline.recommender.options import Options, Schema
from popbias_pipeline.recommender.preparation import Table
from popbias_pipeline.recommender.refreshing import refreshed
from popbias_pipeline.recommender.repair import Repair
from popbias_pipeline.recommender.requests import without_items
from popbias_pipeline.workflows.blocks import whole_lists
from popbias_pipeline.workflows.repair import ORIGINAL, RERANKED, as_served
from popbias_pipeline.workflows.stock import BESTSELLERS, are_newly_buried, sales_places, still_sell
from popbias_pipeline.workflows.treatment import Treatment
from popbias_pipeline.workflows.trend import (
    Period,
    Scored,
    fold_between,
    fold_of,
    joined,
    periods_of,
    read_dated_log,
    scored,
)

log = logging.getLogger(__name__)


class Backtest(NamedTuple):
    """The trend of the original and the repaired lists, their differences, and the latter lists.

    `differences` has each `period`'s treatment as `chosen` and, for a metric with a `budget`, the
    `outcome`. `periods` has what a decision needs of each, and leaves out any that is not whole.
    """

    trend: pd.DataFrame
    differences: pd.DataFrame
    lists: pd.DataFrame
    periods: list["Served"]
    readings: list[Reading]


class Served(NamedTuple):
    """One period, served by a repair that was chosen on the one before, and then scored."""

    period: Period
    cell: Cell
    lists: pd.DataFrame
    before: Scored
    after: Scored
    buried_bestsellers: int
    reference_ndcg: dict[str, float]

    @property
    def changes(self) -> pd.DataFrame:
        """Its rows of the table of differences."""
        changes = difference([self.after.draws], [self.before.draws])
        changes["budget"] = changes["metric"].map(self.cell.budgets).astype(float)
        budgeted = changes.dropna(subset=["budget", "change"]).itertuples()
        outcomes = {row.Index: outcome(row, row.budget) for row in budgeted}
        changes["outcome"] = pd.Series(outcomes, dtype="str")
        assert self.cell.reranker
        chosen = self.cell.reranker.label
        return changes.assign(period=self.period.start, whole=self.period.is_whole, chosen=chosen)


def backtest(
    log_table: Table,
    candidates: Table,
    by: str,
    treatment: Treatment,
    k: int,
    options: Options,
    exclude: Any,
) -> Backtest:
    """For each period: choose on the one before, refresh, serve, and score on what followed."""
    rows, readings = read_dated_log(log_table, None, options)
    item_table, of_items = read_items(options.data, rows["item_id"])
    source = source_of(candidates, "the candidates")
    served, reading = whole_lists(source, options, rows, scored=True, dated=True)
    excluded = None
    if exclude is not None:
        known = pd.Index(pd.concat([rows["item_id"], served["item_id"]]).unique())
        excluded = read_exclusions(exclude, known, options.exclude)
    periods = periods_of(rows, served, by, "the candidates")
    if len(periods) < 2:
        raise UserError(
            f"A backtest needs candidates of two {by}s or more, with rows of the log before them: "
            f"the first only chooses. These have {len(periods)}."
        )
    schema = Schema.of(options, reading.lowest_is_best)
    steps = _Steps(rows, item_table, treatment, k, options, schema, excluded)
    found = []
    for before, now in pairwise(periods):
        log.info("The %s of %s, with a repair chosen on the one before", by, now.start.date())
        found.append(steps.served_and_scored(steps.chosen(before, now), now))
    trend = joined([own.table for served in found for own in (served.before, served.after)])
    return Backtest(
        trend.sort_values("cell", kind="stable", ignore_index=True),
        pd.concat([served.changes for served in found], ignore_index=True),
        pd.concat([served.lists for served in found], ignore_index=True),
        [served for served in found if served.period.is_whole],
        [*readings, *of_items, reading],
    )


class _Steps(NamedTuple):
    """What a shop would do by hand, on the whole log's `rows`."""

    rows: pd.DataFrame
    item_table: pd.DataFrame
    treatment: Treatment
    k: int
    options: Options
    schema: Schema
    excluded: list[str] | None

    def chosen(self, period: Period, following: Period) -> Repair:
        """The repair that one period's rows choose. No row of the `following` one is among them."""
        rows = following.past(self.rows)
        waited = period.waited(rows).fillna(rows["timestamp"] - period.since)
        later = rows[(waited >= 0) & (waited < period.length)]
        if later.empty:
            raise UserError(
                f"The log has no row to choose on after the lists of {period.start.date()}."
            )
        fold = fold_between(period, rows, later, self.options.protocol, self.item_table)
        candidates = self._candidates(period)
        arguments = candidates, self.k, self.schema, fold.test, self.excluded
        cell = self.treatment.cell(True, self.schema.options.lists.best == "lowest")
        with threadpool_limits(1):
            return fit_repair(cell, fold.dataset, *arguments).repair

    def served_and_scored(self, chosen: Repair, period: Period) -> Served:
        """Refresh the repair with all rows before a period, and serve that period."""
        protocol = self.options.protocol
        past = fold_between(period, self.rows, self.rows[:0], protocol, self.item_table).dataset
        candidates = self._candidates(period)
        repair = Repair(*refreshed(chosen.fitted, past, past.cut.end, candidates, self.excluded))
        lists = repair.lists_of(candidates, past.train, self.k, exclude=self.excluded)
        original = as_served(candidates, repair, past.train)

        fold = fold_of(period, self.rows, protocol)
        before, after = (
            scored(name, period._replace(lists=own), fold, self.rows, protocol.evaluation)
            for name, own in {ORIGINAL: original, RERANKED: lists}.items()
        )
        times = period.lists.groupby("user_id")["time"].first()
        lists["time"] = pd.to_datetime(lists["user_id"].map(times), unit="s")
        is_buried = are_newly_buried(before.items, after.items, protocol.evaluation)
        is_buried &= still_sell(before.items)
        bestsellers = int(is_buried[sales_places(before.items) <= BESTSELLERS].sum())
        references = reference_metrics(fold, [protocol.evaluation.k]).query("metric == 'ndcg'")
        ndcg = dict(zip(references["cell"], references["value"], strict=True))
        return Served(period, repair.cell, lists, before, after, bestsellers, ndcg)

    def _candidates(self, period: Period) -> pd.DataFrame:
        return without_items(period.lists.drop(columns="time"), self.excluded or [])
