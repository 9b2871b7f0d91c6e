"""What a repair would have cost, period after period, with the drift between them included."""

import logging
from itertools import pairwise
from typing import Any, NamedTuple

import pandas as pd

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.data.candidates import Candidates
from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.budgets import outcome
from popbias_pipeline.evaluation.comparison import difference
from popbias_pipeline.evaluation.references import reference_metrics
from popbias_pipeline.io.columns.reading import Reading
from popbias_pipeline.io.columns.tables import source_of
from popbias_pipeline.io.inputs.items import read_items
from popbias_pipeline.recommender.fitting import fit_repair
from popbias_pipeline.recommender.options import Options, Schema
from popbias_pipeline.recommender.preparation import Table
from popbias_pipeline.recommender.reading import read_candidates
from popbias_pipeline.recommender.refreshing import refreshed
from popbias_pipeline.recommender.repair import ORIGINAL, RERANKED, Repair
from popbias_pipeline.recommender.requests import Occasion
from popbias_pipeline.workflows.repair import exclusions_of
from popbias_pipeline.workflows.stock import BESTSELLERS, are_newly_buried, sales_places, still_sell
from popbias_pipeline.workflows.treatment import Treatment
from popbias_pipeline.workflows.trend import (
    Period,
    Scored,
    fold_between,
    fold_of,
    joined,
    on_the_logs_clock,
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
    later: Table | None,
    candidates: Table,
    by: str,
    treatment: Treatment,
    k: int,
    options: Options,
    exclude: Any,
) -> Backtest:
    """For each period: choose on the one before, refresh, serve, and score on what followed.

    The log may come in two parts, as a split wrote it.
    """
    rows, readings, options = read_dated_log(log_table, later, options)
    item_table, of_items = read_items(options.data, rows["item_id"])
    source = source_of(candidates, "the candidates")
    dated, reading = read_candidates(source, options, rows, scored=True, dated=True)
    excluded = exclusions_of(exclude, dated, pd.Index(rows["item_id"].unique()), options)
    periods = periods_of(rows, on_the_logs_clock(dated.rows, readings[0]), by, "the candidates")
    if len(periods) < 2:
        raise UserError(
            f"A backtest needs candidates of two {by}s or more, with rows of the log before them: "
            f"the first only chooses. These have {len(periods)}."
        )
    cell = treatment.cell(True, reading.lowest_is_best)
    steps = _Steps(rows, item_table, cell, k, options, excluded)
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
    cell: Cell
    k: int
    options: Options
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
        fold = fold_between(period, rows, later, self.options, self.item_table)
        past = fold.dataset
        schema = Schema.of(self.options, until=past.cut.end)
        candidates = Candidates(period.lists, past.train)
        return fit_repair(
            self.cell, past, candidates, self.k, schema, fold.test, self.excluded
        ).repair

    def served_and_scored(self, chosen: Repair, period: Period) -> Served:
        """Refresh the repair with all rows before a period, and serve that period."""
        evaluation = self.options.evaluation
        past = fold_between(period, self.rows, self.rows[:0], self.options, self.item_table).dataset
        candidates = Candidates(period.lists, past.train)
        repair = refreshed(chosen, past, past.cut.end, candidates, self.excluded)
        systems, _ = repair.lists_of(candidates, self.k, Occasion(self.excluded), evaluation.k)

        fold = fold_of(period, self.rows, self.options)
        before, after = (
            scored(name, period._replace(lists=systems[name].rows), fold, self.rows, evaluation)
            for name in (ORIGINAL, RERANKED)
        )
        lists = systems[RERANKED].rows
        times = period.lists.groupby("user_id")["made"].first()
        lists["time"] = pd.to_datetime(lists["user_id"].map(times), unit="s")
        is_buried = are_newly_buried(before.items, after.items, evaluation, is_retrained=False)
        is_buried &= still_sell(before.items)
        bestsellers = int(is_buried[sales_places(before.items) <= BESTSELLERS].sum())
        references = reference_metrics(fold, [evaluation.k]).query("metric == 'ndcg'")
        ndcg = dict(zip(references["cell"], references["value"], strict=True))
        return Served(period, repair.cell, lists, before, after, bestsellers, ndcg)
