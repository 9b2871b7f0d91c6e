"""Audits of outside lists. Each file is read once, and its reading is kept."""

import logging
import re
from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from popbias_pipeline.config.run import FileOptions
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.fold import Fold
from popbias_pipeline.data.items import titles_of
from popbias_pipeline.data.split import Split, cut
from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.references import REFERENCES
from popbias_pipeline.io.columns.matching import mismatches
from popbias_pipeline.io.columns.reading import Reading, as_tables
from popbias_pipeline.io.columns.tables import Source, source_of
from popbias_pipeline.io.inputs.items import read_items
from popbias_pipeline.io.inputs.lists import read_lists
from popbias_pipeline.io.inputs.log import Kind, Log, read_log
from popbias_pipeline.report.audit import Audit, report_audit
from popbias_pipeline.report.inputs import Inputs, changed_settings
from popbias_pipeline.report.page import Wording
from popbias_pipeline.report.repair import RepairFacts
from popbias_pipeline.workflows.audit import among, audit_lists
from popbias_pipeline.workflows.blocks import batch_of
from popbias_pipeline.workflows.checks import DeepRows
from popbias_pipeline.workflows.chosen_rows import chosen_on_beside, were_chosen_on
from popbias_pipeline.workflows.stock import buried_items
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
    ) -> None:
        self._kind = kind
        self.options = FileOptions.of(settings)
        self.readings: list[Reading] = []
        self._train = train
        self._test = test
        self._validation = validation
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

    def systems(self, tables: Mapping[str, Table], dated: bool = False) -> dict[str, pd.DataFrame]:
        """Read each system's lists."""
        if not tables or any(n in REFERENCES or re.search(r"^\.*$|[/\\:\n]", n) for n in tables):
            raise UserError(
                f"Give each system a name that could be a folder's, and is not one of {REFERENCES}."
            )
        for name, table in () if dated else tables.items():
            self.leave_out(chosen_on_beside(source_of(table, name)), name)
        if dated or self.options.evaluation.keeps_dislikes:  # both need every row
            return {name: self._lists(table, name, dated=dated) for name, table in tables.items()}
        return {name: self._first_places(table, name) for name, table in tables.items()}

    def audit(
        self, systems: Mapping[str, pd.DataFrame], repair: RepairFacts | None = None
    ) -> Audit:
        """Score the systems against the first. The last may be what a `repair` made of that."""
        evaluation = self.options.evaluation
        test = self.parts.test
        if len(rated := self.parts.rated):
            systems = {name: among(rated, lists) for name, lists in systems.items()}
        audited = audit_lists(self.dataset.with_pool(rated), test, systems, evaluation, self._deep)
        per_item = [system.per_item for system in audited.systems.values()]
        buried = buried_items(per_item, self.dataset, test, evaluation)
        if repair:  # an item that is out of stock is not buried
            buried = buried[~buried["item_id"].isin(repair.excluded)].reset_index(drop=True)
        return report_audit(
            audited,
            self.parts,
            self.readings,
            titles=titles_of(self.dataset.catalog.table),
            buried=buried,
            evaluation=evaluation,
            wording=Wording.of(self.options.data, self.options.groups),
            settings=changed_settings({name: getattr(self.options, name) for name in TOLD}),
            repair=repair,
        )

    def leave_out(self, hashes: np.ndarray, name: str) -> None:
        """Take the rows with these hashes, which a repair was chosen on, out of the test."""
        parts = self.parts
        is_chosen_on = were_chosen_on(parts.test, hashes)
        if not (count := int(is_chosen_on.sum())):
            return
        if is_chosen_on.all():
            raise UserError(
                f"These test rows are the ones that {name} was chosen on, so they would flatter "
                "it. Give rows that had no part in its choice, such as later ones."
            )
        unused = parts.unused + Counter({CHOSEN_ON: count})
        self.parts = parts._replace(test=parts.test[~is_chosen_on], unused=unused)
        caution = (
            f"{name} was chosen on {count:,} of these rows, which would flatter it. They are left "
            "out for every system."
        )
        self._log.readings[-1].warn([caution])

    def trend(self, tables: Mapping[str, Table], by: str) -> tuple[pd.DataFrame, Inputs]:
        """Audit dated lists period by period."""
        if self.options.data.order != "time":
            raise UserError("--by needs the log's times, so leave data.order at time.")
        served = self.systems(tables, dated=True)
        table = trend(
            pd.concat([self._log.rows, self._log.given_test]), served, by, self.options.protocol
        )
        return table, Inputs(*as_tables(self.readings))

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
