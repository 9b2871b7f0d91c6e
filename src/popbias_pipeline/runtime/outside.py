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

from popbias_pipeline.data.history import History
from popbias_pipeline.data.ingest import read_log
from popbias_pipeline.data.items import read_items
from popbias_pipeline.data.outside_lists import read_lists
from popbias_pipeline.data.popularity import popularity_stats
from popbias_pipeline.data.reading import Reading, as_tables
from popbias_pipeline.data.split import Split, SplitSettings, cut
from popbias_pipeline.data.tables import Source
from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.references import REFERENCES
from popbias_pipeline.report.audit import Audit, report_audit
from popbias_pipeline.report.inputs import Inputs
from popbias_pipeline.rerankers import AutoReranker, Reranker
from popbias_pipeline.runtime.config import FileOptions
from popbias_pipeline.studies.audit import audit_lists
from popbias_pipeline.studies.fitting import fit_repair, halves
from popbias_pipeline.studies.repair import Repair
from popbias_pipeline.studies.trend import trend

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


class Outside:
    def __init__(
        self, train: Table | None, test: Table | None, settings: Mapping[str, Any] | None
    ) -> None:
        self.options, self._train, self._test = FileOptions.of(settings), train, test
        self.readings: list[Reading] = []
        self.trials: pd.DataFrame | None = None

    def _read_log(self, timed: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
        assert self._train is not None
        test = None if self._test is None else source_of(self._test, "test")
        found = read_log(source_of(self._train, "train"), test, self.options.data, timed)
        self.readings[:0] = found.readings
        return found.rows, found.rows.iloc[:0] if found.given_test is None else found.given_test

    @cached_property
    def parts(self) -> Split:
        train, test = self._read_log(timed=False)
        return cut(train, SplitSettings(), test, self.options.evaluation.users).announced()

    @cached_property
    def items(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        return read_items(self.options.data)

    @cached_property
    def history(self) -> History:
        train, options = self.parts.train, self.options
        stats = popularity_stats(train, options.groups, options.data.repeats)
        return History.of(train, stats, self.items[1])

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
        audited = audit_lists(self.history, self.parts.test, systems, evaluation)
        return report_audit(audited, self.parts, self.readings, self.items[0], evaluation.k)

    def trend(self, tables: Mapping[str, Table], by: str) -> tuple[pd.DataFrame, Inputs]:
        data, groups, evaluation = self.options.data, self.options.groups, self.options.evaluation
        if data.order != "time":
            raise UserError("--by needs the log's times, so leave data.order at time.")
        served, rows = self.systems(tables, dated=True), pd.concat(self._read_log(timed=True))
        table = trend(rows, served, by, groups=groups, evaluation=evaluation, repeats=data.repeats)
        return table, Inputs(*as_tables(self.readings))

    def fit(
        self,
        candidates: pd.DataFrame,
        reranker: str | Mapping[str, Any] | None,
        k: int,
        max_ndcg_loss: float | str | None = None,
        validation: Table | None = None,
    ) -> Repair:
        """With a budget, the rows that it is chosen on leave the test."""
        treatment, only = parsed(reranker, max_ndcg_loss)
        rows = self._to_choose_on(validation) if isinstance(treatment, AutoReranker) else None
        if validation is not None and rows is None:
            raise UserError("Validation rows serve only to meet a budget. Give max_ndcg_loss too.")
        reading = self.readings[-1]
        repair, self.trials = fit_repair(self.history, candidates, treatment, k, rows, only)
        return replace(repair, lowest_is_best=reading.lowest_is_best)

    def _to_choose_on(self, validation: Table | None) -> pd.DataFrame:
        parts = self.parts
        if validation is not None:
            assert self._train is not None
            train = source_of(self._train, "train")
            found = read_log(train, source_of(validation, "validation"), self.options.data, False)
            self.readings[-1:-1] = found.readings[1:]
            rows = cut(
                found.rows, SplitSettings(), found.given_test, self.options.evaluation.users
            ).test
            rest = parts.test.merge(rows[["user_id", "item_id"]], how="left_anti")
            if len(parts.test) and rest.empty:
                raise UserError("Every test row is a validation row. Leave the validation out.")
        elif len(parts.test):
            rows, rest = halves(parts.test)
        else:
            raise UserError("A budget needs rows to choose on. Give --validation or --test.")
        unused = parts.unused + Counter({CHOSEN_ON: len(parts.test) - len(rest)})
        self.parts = parts._replace(test=rest, unused=unused)
        log.info(
            "Choosing on %d rows; %d test rows are kept to tell the cost", len(rows), len(rest)
        )
        return rows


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
