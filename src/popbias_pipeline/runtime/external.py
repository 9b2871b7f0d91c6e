"""Audits and repairs of outside lists. Each file is read once, and its reading is kept."""

import logging
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, TypeAlias

import pandas as pd
from threadpoolctl import threadpool_limits

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.core.ids import Indexer
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.fold import Fold
from popbias_pipeline.data.split import Split, cut
from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.references import REFERENCES
from popbias_pipeline.evaluation.settings import checked_length
from popbias_pipeline.io.items import read_items, titles_of
from popbias_pipeline.io.lists import read_lists
from popbias_pipeline.io.log import Kind, Log, last_sales, read_log
from popbias_pipeline.io.matching import mismatches
from popbias_pipeline.io.reading import Reading, as_tables
from popbias_pipeline.io.serving import read_ids, read_shown
from popbias_pipeline.io.tables import Source, source_of
from popbias_pipeline.models import External
from popbias_pipeline.recommender.fitting import FittedRepair, fit_repair
from popbias_pipeline.recommender.repair import Repair
from popbias_pipeline.recommender.requests import without_items
from popbias_pipeline.report.audit import Audit, report_audit
from popbias_pipeline.report.inputs import Inputs, changed_settings
from popbias_pipeline.report.page import Wording
from popbias_pipeline.rerankers import AutoReranker, PopularityPower
from popbias_pipeline.runtime.batch import batch_of
from popbias_pipeline.runtime.config import FileOptions
from popbias_pipeline.runtime.treatment import Treatment
from popbias_pipeline.selection.choice import choose_source
from popbias_pipeline.selection.folds import Protocol, halves, validation_fold
from popbias_pipeline.workflows.audit import among, audit_lists
from popbias_pipeline.workflows.checks import DeepRows
from popbias_pipeline.workflows.stock import buried_items, stale_promotion
from popbias_pipeline.workflows.trend import trend

log = logging.getLogger(__name__)

TOLD = "data", "split", "groups", "evaluation", "lists"  # the settings that a report shows
CHOSEN_ON = "test rows that the repair was chosen on"
Table: TypeAlias = Source | str


class ExternalSystem:
    """Another recommender, known by its files: what it learnt from, what came next, its lists."""

    def __init__(
        self,
        train: Table | None,
        test: Table | None,
        settings: Mapping[str, Any] | None,
        validation: Table | None = None,
        kind: Kind = "split",
        exclude: Any = None,
    ) -> None:
        self._kind = kind
        self.options = FileOptions.of(settings)
        self.readings: list[Reading] = []
        self.fitted: FittedRepair | None = None
        self.excluded = [] if exclude is None else read_ids(exclude)
        self._train = train
        self._test = test
        self._validation = validation
        self._lowest_is_best = False
        self._deep: dict[str, DeepRows] = {}

    @cached_property
    def parts(self) -> Split:
        """Train and test."""
        return self._cut(self._log.given_test).announced()

    @cached_property
    def dataset(self) -> Dataset:
        """Train, with the item table."""
        train = self.parts.train
        item_table, readings = read_items(self.options.data, train["item_id"])
        self.readings += readings
        return self.options.protocol.dataset_of(train, item_table)

    def candidates(self, table: Table) -> pd.DataFrame:
        """Read the scored candidates of a repair, less the excluded items."""
        rows = self._lists(table, "the candidates", scored=True)
        self._lowest_is_best = self.readings[-1].lowest_is_best
        kept = without_items(rows, self.excluded)
        self._count_excluded(len(rows) - len(kept), self.readings[-1])
        return kept

    def systems(self, tables: Mapping[str, Table], dated: bool = False) -> dict[str, pd.DataFrame]:
        """Read each system's lists."""
        if not tables or any(n in REFERENCES or re.search(r"^\.*$|[/\\:\n]", n) for n in tables):
            raise UserError(
                f"Give each system a name that could be a folder's, and is not one of {REFERENCES}."
            )
        if dated or self.options.evaluation.keeps_dislikes:  # both need every row
            return {name: self._lists(table, name, dated=dated) for name, table in tables.items()}
        return {name: self._first_places(table, name) for name, table in tables.items()}

    def audit(self, systems: Mapping[str, pd.DataFrame], repair: Repair | None = None) -> Audit:
        """Score the systems against the first. The last may be what a `repair` made of that."""
        evaluation = self.options.evaluation
        test = self.parts.test
        if len(rated := self.parts.rated):
            systems = {name: among(rated, lists) for name, lists in systems.items()}
        audited = audit_lists(self.dataset.with_pool(rated), test, systems, evaluation, self._deep)
        per_item = [system.per_item for system in audited.systems.values()]
        buried = buried_items(per_item, self.dataset, test, evaluation)
        return report_audit(
            audited,
            self.parts,
            self.readings,
            titles=titles_of(self.dataset.catalog.table),
            buried=buried[~buried["item_id"].isin(self.excluded)].reset_index(drop=True),
            evaluation=evaluation,
            wording=Wording.of(self.options.data, self.options.groups),
            settings=changed_settings({name: getattr(self.options, name) for name in TOLD}),
            repair=(self.fitted or FittedRepair(repair)) if repair else None,
        )

    def repaired(self, repair: Repair, table: Table, k: int, shown: Any) -> Iterator[pd.DataFrame]:
        """A saved repair's lists, a block of users at a time."""
        showings = None if shown is None else read_shown(shown, needs_users=True)
        readings: list[Reading] = []

        def jobs(blocks: Iterator[pd.DataFrame]) -> Iterator[Any]:
            excluded = 0
            for number, rows in enumerate(blocks):
                if number == 0:  # ids are spelt alike throughout a file
                    self._check_spelling(rows, readings[0])
                excluded += rows["item_id"].isin(self.excluded).sum()
                own = None if showings is None else showings[showings["user"].isin(rows["user_id"])]
                yield repair, rows, self._history(repair, rows), k, self.excluded, own
            self._count_excluded(excluded, readings[0])

        with batch_of(source_of(table, "the candidates"), self.options) as batch:
            yield from batch.map(_repaired_block, jobs(batch.lists(readings, scored=True)))
        self.readings += readings

    def warn_of_stale_items(self, candidates: pd.DataFrame, lists: pd.DataFrame, k: int) -> None:
        """Add a caution where the repaired `lists` have more items that stopped selling."""
        assert self._train is not None
        dates = last_sales(source_of(self._train, "train"), self.options.data)
        before = candidates["item_id"][candidates["rank"] <= k]
        days = self.options.evaluation.stale_days
        if words := stale_promotion(before, lists["item_id"], dates, days):
            self.readings[0].warn([f"the repair {words}"])

    def trend(self, tables: Mapping[str, Table], by: str) -> tuple[pd.DataFrame, Inputs]:
        """Audit dated lists period by period."""
        if self.options.data.order != "time":
            raise UserError("--by needs the log's times, so leave data.order at time.")
        served = self.systems(tables, dated=True)
        table = trend(
            pd.concat([self._log.rows, self._log.given_test]), served, by, self.options.protocol
        )
        return table, Inputs(*as_tables(self.readings))

    def fit(self, candidates: pd.DataFrame, treatment: Treatment, k: int) -> Repair:
        """Fit a repair. The rows that it is chosen on, if it needs any, are not scored later.

        Re-scoring with no other wish means the fairest lists that are no less accurate.
        """
        k = checked_length(k, math.inf)
        has_rows = self._log.given_validation is not None or self._log.given_test is not None
        reranker = treatment.reranker
        if reranker is None:
            reranker = AutoReranker(max_ndcg_loss=0) if has_rows else PopularityPower(reorder=True)
        needs_rows = isinstance(reranker, AutoReranker) or (treatment.rescore and has_rows)
        if self._validation is not None and not needs_rows:
            raise UserError("Validation rows serve only to meet a budget. Give max_ndcg_loss too.")
        rows = self._rows_to_choose_on() if needs_rows else None
        model = External(best="lowest" if self._lowest_is_best else "highest")
        with threadpool_limits(1):  # so that sums round alike on any machine
            if treatment.rescore:
                rescore = choose_source(self.dataset, validation_fold(self.dataset, Protocol()), k)
                model = External(
                    best=model.best, rescore=rescore, add_candidates=treatment.add_candidates
                )
            cell = Cell(model=model, reranker=reranker)
            self.fitted = fit_repair(
                cell, self.dataset, candidates, k, rows, treatment.only, self.excluded
            )
        return self.fitted.repair

    @cached_property
    def _log(self) -> Log:
        assert self._train is not None
        train = source_of(self._train, "train")
        test = None if self._test is None else source_of(self._test, "test")
        validation = None if self._validation is None else source_of(self._validation, "validation")
        dislikes = self.options.evaluation.keeps_dislikes and self._kind != "log"
        data = self.options.data
        found = read_log(
            train, test, data, kind=self._kind, dislikes=dislikes, validation=validation
        )
        self.readings[:0] = found.readings
        return found

    def _cut(self, held_out: pd.DataFrame | None) -> Split:
        """Train, with the `split` settings by which a fold of it would be cut."""
        rows = self._log.rows
        rule = self.options.split.within_train
        if held_out is None and self._log.given_validation is None:
            return cut(rows, rule.model_copy(update={"score_on": "nothing"}))
        return cut(
            rows, rule, rows[:0] if held_out is None else held_out, self.options.evaluation.users
        )

    def _lists(self, table: Table, name: str, **how: bool) -> pd.DataFrame:
        rows, reading = read_lists(source_of(table, name), self.options.lists, **how)
        reading.announce()
        self._check_spelling(rows, reading)
        self.readings.append(reading)
        return rows

    def _first_places(self, table: Table, name: str) -> pd.DataFrame:
        """A system's lists. Those of a large table end at the largest cut-off."""
        with batch_of(source_of(table, name), self.options) as batch:
            readings: list[Reading] = []
            blocks = batch.lists(readings)
            if batch.is_large:
                deep = self._deep[name] = DeepRows(Fold(self.dataset, self.parts.test))
                depth = max(self.options.evaluation.cutoffs)
                blocks = (deep.cut_off(rows, depth) for rows in blocks)
            rows = pd.concat(blocks)
        self._check_spelling(rows, readings[0])
        self.readings += readings
        return rows

    def _check_spelling(self, rows: pd.DataFrame, reading: Reading) -> None:
        if self._train is not None:
            known = self._log.rows
            for role in ("user", "item"):
                ids = f"{role}_id"
                reading.warn(mismatches(role, rows[ids], known[ids], "the training data"))

    def _count_excluded(self, rows: int, reading: Reading) -> None:
        if self.excluded and not rows:
            example = self.excluded[-1]
            reading.warn([f"no candidate is among the items to exclude, such as {example}."])
        reading.unused["of excluded items"] += rows

    def _history(self, repair: Repair, block: pd.DataFrame) -> pd.DataFrame | None:
        """The stretch of train that has a block's users, if the repair needs it."""
        if not repair.uses_history:
            return None
        users = self._users.of(block["user_id"].unique())
        users = users[users >= 0]
        if not len(users):
            return None
        starts = self.dataset.starts
        return self.parts.train[starts[users.min()] : starts[users.max() + 1]]

    @cached_property
    def _users(self) -> Indexer:
        return Indexer(self.dataset.user_ids)

    def _rows_to_choose_on(self) -> pd.DataFrame:
        if self._log.given_validation is not None:
            return self._cut(self._log.given_validation).test
        parts = self.parts
        if parts.test.empty:
            raise UserError("A budget needs rows to choose on. Give --validation or --test.")
        first, rest = halves(parts.test)
        unused = parts.unused + Counter({CHOSEN_ON: len(first)})
        self.parts = parts._replace(test=rest, unused=unused)
        log.info("Choosing on half of the test's users; the others tell the cost")
        return first


def _repaired_block(
    repair: Repair,
    candidates: pd.DataFrame,
    history: pd.DataFrame | None,
    k: int,
    excluded: list[str],
    shown: pd.DataFrame | None,
) -> pd.DataFrame:
    return repair.apply_to_all(candidates, history, k, exclude=excluded, shown=shown)
