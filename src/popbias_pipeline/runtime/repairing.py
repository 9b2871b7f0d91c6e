"""Another system's repair: fitted, applied to a batch, and audited against the original lists."""

import logging
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.core.ids import Indexer
from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.settings import checked_length
from popbias_pipeline.io.columns.reading import Reading
from popbias_pipeline.io.columns.tables import source_of
from popbias_pipeline.io.inputs.exclusions import read_exclusions
from popbias_pipeline.io.inputs.log import Kind, last_sales
from popbias_pipeline.io.inputs.serving import read_shown
from popbias_pipeline.models import External
from popbias_pipeline.recommender.fitting import FEWEST_USERS, FittedRepair, fit_repair
from popbias_pipeline.recommender.repair import Repair
from popbias_pipeline.recommender.requests import without_items
from popbias_pipeline.report.audit import Audit
from popbias_pipeline.report.repair import ORIGINAL, RERANKED, RESCORED, RepairFacts
from popbias_pipeline.rerankers import AutoReranker
from popbias_pipeline.runtime.external import CHOSEN_ON, ExternalSystem, Table
from popbias_pipeline.selection.choice import choose_source
from popbias_pipeline.selection.folds import Protocol, halves, validation_fold
from popbias_pipeline.workflows.batch_checks import Tally
from popbias_pipeline.workflows.blocks import batch_of
from popbias_pipeline.workflows.stock import stale_promotion, unreleased_items
from popbias_pipeline.workflows.treatment import Treatment

log = logging.getLogger(__name__)


class RepairedSystem(ExternalSystem):
    """An outside system whose scored candidates are treated."""

    def __init__(
        self,
        train: Table | None,
        test: Table | None,
        settings: Mapping[str, Any] | None,
        validation: Table | None = None,
        kind: Kind = "split",
        exclude: Any = None,
    ) -> None:
        super().__init__(train, test, settings, validation, kind)
        self._exclude = exclude
        self.excluded: list[str] | None = None  # until the candidates' items are known
        self.fitted: FittedRepair | None = None
        self._lowest_is_best = False
        self._left_out: Counter[str] = Counter()  # candidates, by cause

    def candidates(self, table: Table) -> pd.DataFrame:
        """Read the scored candidates, less the items that are excluded or not yet released."""
        rows = self._lists(table, "the candidates", scored=True)
        reading = self.readings[-1]
        self._lowest_is_best = reading.lowest_is_best
        self._read_exclusions(pd.Index(rows["item_id"].unique()).append(self.dataset.item_ids))
        in_stock = without_items(rows, self.excluded or [])
        reading.unused["of excluded items"] += len(rows) - len(in_stock)
        self._left_out["excluded"] = len(rows) - len(in_stock)
        if "released" not in self.dataset.catalog.table:
            return in_stock
        kept = without_items(in_stock, unreleased_items(self.dataset.catalog, self._last_sales))
        reading.unused["of items that are not yet released"] += len(in_stock) - len(kept)
        self._left_out["not yet released"] = len(in_stock) - len(kept)
        return kept

    def fit(self, candidates: pd.DataFrame, treatment: Treatment, k: int) -> Repair:
        """Fit a repair. The rows that it is chosen on, if it needs any, are not scored later."""
        k = checked_length(k, math.inf)
        has_rows = self._has_rows_for(candidates)
        reranker = treatment.reranker_given(has_rows)
        can_learn = treatment.rescore or reranker.needs_later_rows
        needs_rows = isinstance(reranker, AutoReranker) or (can_learn and has_rows)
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
                cell, self.dataset, candidates, k, rows, treatment.kind, self.excluded
            )
        return self.fitted.repair

    def audit_repair(
        self, repair: Repair, candidates: pd.DataFrame, lists: pd.DataFrame, k: int
    ) -> Audit:
        """Score a repair's `lists` against the original ones, which lack what it leaves out."""
        self.leave_out(repair.chosen_on, "the repair")
        train = self.parts.train
        original = candidates
        if repair.leaves_out_bought:
            original = candidates.merge(train[["user_id", "item_id"]], how="left_anti")
            original["rank"] = original.groupby("user_id")["rank"].rank().astype(int)
            self._left_out["already bought"] = len(candidates) - len(original)
        systems = {ORIGINAL: original}
        if repair.model.rescore:
            systems[RESCORED] = repair.apply_to_all(
                candidates, train, k, exclude=self.excluded, treated=False
            )
        systems[RERANKED] = lists
        pairs = ["user_id", "item_id"]
        reachable = self.parts.test[pairs].merge(original[pairs].drop_duplicates())["item_id"]
        fitted = self.fitted or FittedRepair(repair)
        return self.audit(
            systems,
            RepairFacts(fitted, +self._left_out, self.excluded or [], reachable.value_counts()),
        )

    def tally_for(self, repair: Repair) -> Tally:
        """The counts of a batch that has yet to start."""
        return Tally(repair, None if self._train is None else self.parts.train)

    def repaired(self, tally: Tally, table: Table, k: int, shown: Any) -> Iterator[pd.DataFrame]:
        """The lists of the tally's repair, a block of users at a time, which it counts."""
        repair = tally.repair
        showings = None if shown is None else read_shown(shown, needs_users=True)
        readings: list[Reading] = []

        def jobs(blocks: Iterator[pd.DataFrame]) -> Iterator[Any]:
            excluded = 0
            for number, rows in enumerate(blocks):
                if number == 0:  # ids are spelt alike throughout a file
                    self._check_spelling(rows, readings[0])
                    own_items = pd.Index(rows["item_id"].unique())
                    self._read_exclusions(repair.dataset.item_ids.append(own_items))
                tally.add(rows)
                excluded += rows["item_id"].isin(self.excluded or []).sum()
                own = None if showings is None else showings[showings["user"].isin(rows["user_id"])]
                yield repair, rows, self._history(repair, rows), k, self.excluded, own
            readings[0].unused["of excluded items"] += excluded

        with batch_of(source_of(table, "the candidates"), self.options) as batch:
            yield from batch.map(_repaired_block, jobs(batch.lists(readings, scored=True)))
        self.readings += readings

    def warn_of_stale_items(self, candidates: pd.DataFrame, lists: pd.DataFrame, k: int) -> None:
        """Add a caution where the repaired `lists` have more items that stopped selling."""
        before = candidates["item_id"][candidates["rank"] <= k]
        days = self.options.evaluation.stale_days
        if words := stale_promotion(before, lists["item_id"], self._last_sales, days):
            self.readings[0].warn([f"the repair {words}"])

    @cached_property
    def _last_sales(self) -> pd.Series:
        assert self._train is not None
        return last_sales(source_of(self._train, "train"), self.options.data)

    def _read_exclusions(self, known: pd.Index) -> None:
        if self._exclude is not None:
            self.excluded = read_exclusions(self._exclude, known.unique(), self.options.exclude)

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

    def _has_rows_for(self, candidates: pd.DataFrame) -> bool:
        """Whether there are validation rows, or test rows of enough of these users to be halved."""
        if self._log.given_validation is not None:
            return True
        test = self._log.given_test
        if test is None:
            return False
        return candidates["user_id"].drop_duplicates().isin(test["user_id"]).sum() >= FEWEST_USERS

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
    excluded: list[str] | None,
    shown: pd.DataFrame | None,
) -> pd.DataFrame:
    return repair.apply_to_all(candidates, history, k, exclude=excluded, shown=shown)
