"""Audits and repairs of outside lists. Each file is read once, and its reading is kept."""

import logging
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.popularity import popularity_stats
from popbias_pipeline.data.split import Split, SplitSettings, cut
from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.references import REFERENCES
from popbias_pipeline.io.items import read_items
from popbias_pipeline.io.lists import read_lists
from popbias_pipeline.io.log import Log, read_log
from popbias_pipeline.io.reading import Reading, as_tables
from popbias_pipeline.io.tables import Source
from popbias_pipeline.recommender.repair import Repair
from popbias_pipeline.report.audit import Audit, report_audit
from popbias_pipeline.report.inputs import Inputs, changed_settings
from popbias_pipeline.rerankers import AutoReranker, Reranker
from popbias_pipeline.runtime.config import FileOptions
from popbias_pipeline.workflows.audit import among, audit_lists
from popbias_pipeline.workflows.repair import fit_repair, halves
from popbias_pipeline.workflows.trend import trend

log = logging.getLogger(__name__)

CHOSEN_ON = "test rows that the repair was chosen on"
Table: TypeAlias = pd.DataFrame | Path | str


def source_of(table: Table, name: str) -> Source:
    """A DataFrame goes by `name` in messages."""
    if not isinstance(table, pd.DataFrame):
        return Path(table).expanduser()
    named = pd.DataFrame(table)
    named.attrs = {"source": name}
    return named


class ExternalSystem:
    def __init__(
        self,
        train: Table | None,
        test: Table | None,
        settings: Mapping[str, Any] | None,
        validation: Table | None = None,
    ) -> None:
        self._validation = validation
        self.options, self._train, self._test = FileOptions.of(settings), train, test
        self.readings: list[Reading] = []
        self.trials: pd.DataFrame | None = None

    def _read_log(self, timed: bool, validation: Table | None = None) -> Log:
        assert self._train is not None
        train, given = (
            source_of(self._train, "train"),
            {"test": self._test, "validation": validation},
        )
        test, held = (
            None if rows is None else source_of(rows, name) for name, rows in given.items()
        )
        dislikes = self.options.evaluation.keeps_dislikes and not timed
        found = read_log(train, test, self.options.data, timed, dislikes, held)
        self.readings[:0] = found.readings
        return found

    def _cut(self, held_out: pd.DataFrame | None) -> Split:
        rows, users = self._log.rows, self.options.evaluation.users
        return cut(rows, SplitSettings(), rows[:0] if held_out is None else held_out, users)

    @cached_property
    def _log(self) -> Log:
        return self._read_log(timed=False, validation=self._validation)

    @cached_property
    def parts(self) -> Split:
        return self._cut(self._log.given_test).announced()

    @cached_property
    def items(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        return read_items(self.options.data)

    @cached_property
    def history(self) -> Dataset:
        train, options = self.parts.train, self.options
        stats = popularity_stats(train, options.groups, options.data.repeats)
        return Dataset.of(train, stats, self.items[1])

    def lists(self, table: Table, name: str, **how: bool) -> pd.DataFrame:
        rows, reading = read_lists(source_of(table, name), self.options.lists, **how)
        self.readings.append(reading)
        return rows

    def systems(self, tables: Mapping[str, Table], **how: bool) -> dict[str, pd.DataFrame]:
        if not tables or any(n in REFERENCES or re.search(r"^\.*$|[/\\:\n]", n) for n in tables):
            raise UserError(
                f"Give each system a name that could be a folder's, and is not one of {REFERENCES}."
            )
        return {name: self.lists(table, name, **how) for name, table in tables.items()}

    def audit(self, systems: Mapping[str, pd.DataFrame]) -> Audit:
        evaluation = self.options.evaluation
        if len(rated := self.parts.rated):
            systems = {name: among(rated, lists) for name, lists in systems.items()}
        audited = audit_lists(self.history.with_pool(rated), self.parts.test, systems, evaluation)
        changed = changed_settings(dict(self.options))
        return report_audit(
            audited, self.parts, self.readings, self.items[0], evaluation.k, changed
        )

    def trend(self, tables: Mapping[str, Table], by: str) -> tuple[pd.DataFrame, Inputs]:
        data, groups, evaluation = self.options.data, self.options.groups, self.options.evaluation
        if data.order != "time":
            raise UserError("--by needs the log's times, so leave data.order at time.")
        served, found = self.systems(tables, dated=True), self._read_log(timed=True)
        rows = pd.concat([found.rows, found.given_test])
        table = trend(rows, served, by, groups=groups, evaluation=evaluation, repeats=data.repeats)
        return table, Inputs(*as_tables(self.readings))

    def fit(
        self,
        candidates: pd.DataFrame,
        reranker: str | Mapping[str, Any] | None,
        k: int,
        max_ndcg_loss: float | str | None = None,
    ) -> Repair:
        """With a budget, the rows that it is chosen on are not scored."""
        (treatment, only), lowest = (
            parsed(reranker, max_ndcg_loss),
            self.readings[-1].lowest_is_best,
        )
        rows = self._to_choose_on().test if isinstance(treatment, AutoReranker) else None
        if self._validation is not None and rows is None:
            raise UserError("Validation rows serve only to meet a budget. Give max_ndcg_loss too.")
        repair, self.trials = fit_repair(self.history, candidates, treatment, k, rows, only)
        return replace(repair, lowest_is_best=lowest)

    def _to_choose_on(self) -> Split:
        if self._log.given_validation is not None:
            return self._cut(self._log.given_validation)
        if not len((parts := self.parts).test):
            raise UserError("A budget needs rows to choose on. Give --validation or --test.")
        first, rest = halves(parts.test)
        self.parts = parts._replace(
            test=rest, unused=parts.unused + Counter({CHOSEN_ON: len(first)})
        )
        log.info("Choosing on half of the test's users; the others tell the cost")
        return parts._replace(test=first)


def parsed(
    reranker: str | Mapping[str, Any] | None, max_ndcg_loss: float | str | None
) -> tuple[Reranker, str | None]:
    """The re-ranker and, where it is to be searched for, the one kind that it may be."""
    given = dict(reranker) if isinstance(reranker, Mapping) else {"kind": reranker}
    kind = given.pop("kind", None)
    if max_ndcg_loss is None:
        return Reranker.parse({"kind": kind or "exposure"} | given), None
    goal = AutoReranker.parse(given | {"max_ndcg_loss": max_ndcg_loss})
    return goal, None if kind == "auto" else kind
