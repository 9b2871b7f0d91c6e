"""The jobs of `popbias rerank`: to fit a repair, and to apply a saved one."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import click
import pandas as pd

from popbias_pipeline.commands import shared
from popbias_pipeline.commands.delivery import deliver
from popbias_pipeline.config.files import FileOptions
from popbias_pipeline.io.formats.databases import Location
from popbias_pipeline.io.formats.folders import refuse_other_results, refuse_part_of_result
from popbias_pipeline.io.formats.scratch import scratch_folder
from popbias_pipeline.io.formats.storage import (
    load_blocks,
    refuse_to_overwrite,
    save_blocks,
    write_blocks,
    write_table,
)
from popbias_pipeline.recommender.fitting import FittedRepair
from popbias_pipeline.recommender.preparation import (
    Prepared,
    prepare_files,
    requests_of,
)
from popbias_pipeline.recommender.repair import Repair
from popbias_pipeline.report.audit import report_audit
from popbias_pipeline.report.backtest import report_backtest
from popbias_pipeline.report.rerank import batch_summary, report_batch, report_fit
from popbias_pipeline.report.result import Result
from popbias_pipeline.workflows.backtest import backtest
from popbias_pipeline.workflows.batch import Batch
from popbias_pipeline.workflows.batch_checks import Tally, require_as_many, size_of
from popbias_pipeline.workflows.repair import Shop, audit_repair, fit_for, read_shop, repaired_lists
from popbias_pipeline.workflows.treatment import Treatment

HINT = "With --rescore, a repair also learns from your log, and may cost no accuracy."
INPUTS = "train", "candidates", "test", "validation", "requests", "exclude", "shown"


@dataclass(frozen=True)
class Job:
    """Where the candidates come from, and where their lists go."""

    options: FileOptions
    train: Location | None
    candidates: Location
    test: Location | None
    validation: Location | None
    requests: Location | None
    exclude: Location | None
    shown: Location | None
    k: int
    file: Path | None  # of the lists, in the result's folder
    to: Location | None
    force: bool
    tracked: bool

    @property
    def inputs(self) -> dict[str, Location | None]:
        """Each input by the name of its flag."""
        return {name: getattr(self, name) for name in INPUTS}

    def refuse_to_spoil(self, part: str) -> None:
        """Refuse to write over an input, or over a result of another kind than this `part`."""
        refuse_to_overwrite(filter(None, [self.file, self.to]), self.inputs.values())
        if self.to:
            refuse_part_of_result(self.to)
        if self.file:
            refuse_other_results(self.file.parent, [part], ["lists", "audit", "repair"])

    def fit(self, treatment: Treatment) -> None:
        """Fit a repair, and write it with its lists and, given a test, its audit."""
        assert self.file
        fitted, shop = fit_for(self._shop(treatment.rescore), treatment, self.k)
        lists = repaired_lists(shop, fitted.repair, self.k, self.shown)
        audit = report_audit(*audit_repair(shop, fitted, lists, self.k)) if self.test else None
        lists = shop.table.named(lists)
        result = report_fit(fitted, self.file, lists, audit)
        if not treatment.rescore:
            result.words += f"\n{HINT}"
        self._end(result, fitted.repair, lists)

    def apply_and_audit(self, saved: Repair) -> None:
        """Apply a saved repair, and tell what it does on the test."""
        assert self.file
        shop = self._shop(saved.model.gives_chances)
        batch = self._batch(shop.prepared)
        repair = batch.refreshed(saved, shop.candidates) if batch.is_newer_than(saved) else saved
        lists = repaired_lists(shop, repair, self.k, self.shown)
        tally = Tally(repair, shop.table.histories)
        tally.add(shop.table.rows)
        tally.add_lists(shop.by_request(lists))
        self._check(tally, saved, size_of([lists], self.k))
        audit = report_audit(*audit_repair(shop, FittedRepair(repair), lists, self.k))
        lists = shop.table.named(lists)
        self._end(report_batch(repair, self.file, lists, audit), repair, lists)

    def apply(self, saved: Repair) -> None:
        """The nightly batch. Its lists wait on the disk, so that a table is locked only briefly."""
        if self.train:
            prepared = prepare_files(
                self.train, None, self.options, kind=saved.kind_of_train, requests=self.requests
            )
            batch = self._batch(prepared)
        else:
            batch = self._batch(None)
        with scratch_folder() as folder:
            waiting = folder / "lists.parquet"
            tally = batch.write_lists(saved, self.candidates, waiting)
            self._check(tally, saved, size_of(load_blocks(waiting), self.k))
            if self.file:
                as_csv = self.file.suffix == ".csv"
                write = partial(save_blocks, blocks=load_blocks(waiting), as_csv=as_csv)
                self._deliver(report_batch(tally.repair, self.file, write), tally.repair)
            elif tally.repair is not saved:
                click.echo("Give --out to keep the refreshed repair for single requests.")
            if self.to:
                write_blocks(self.to, load_blocks(waiting))
                click.echo(f"Lists:  {self.to}")

    def backtest(self, treatment: Treatment, by: str) -> None:
        """Choose, refresh, serve and score, period after period."""
        assert self.file and self.train
        found = backtest(
            self.train, self.candidates, by, treatment, self.k, self.options, self.exclude
        )
        result = report_backtest(found, by, self.file.name)
        self._deliver(result, None)
        shared.close_budgets(result.broken_budgets)

    def _batch(self, prepared: Prepared | None) -> Batch:
        until = prepared.until if prepared else None
        requests = (
            prepared.parts.requests if prepared else requests_of(self.requests, self.options)[0]
        )
        return Batch(
            self.options, prepared, until, requests, self.k, self.exclude, self.shown, self.force
        )

    def _shop(self, rescore: bool) -> Shop:
        assert self.train
        later = {"test": self.test, "validation": self.validation, "requests": self.requests}
        return read_shop(
            self.train,
            self.candidates,
            self.options,
            rescore=rescore,
            exclude=self.exclude,
            **later,
        )

    def _check(self, tally: Tally, saved: Repair, size: tuple[int, int]) -> None:
        """Tell a saved repair's counts, and refuse lists that should not replace earlier ones."""
        click.echo(batch_summary(tally, saved, size))
        tally.require_known_ids()
        if self.force:
            return
        tally.require_history()
        earlier = list(self.file.parent.glob("recommendations.*")) if self.file else []
        for place in filter(None, [*earlier, self.to]):
            require_as_many(size, place, self.k)
        tally.require_candidates()

    def _deliver(self, result: Result, repair: Repair | None) -> None:
        assert self.file
        tracking = self.options.mlflow if self.tracked else None
        deliver(result, self.file.parent, self.inputs, tracking, model=repair)

    def _end(self, result: Result, repair: Repair, lists: pd.DataFrame) -> None:
        """Lists that broke a budget do not go `to`."""
        self._deliver(result, repair)
        if self.to and result.broken_budgets:
            click.echo(f"{self.to} is left as it was, since these lists broke a budget.", err=True)
        elif self.to:
            write_table(self.to, lists)
            click.echo(f"Lists:  {self.to}")
        shared.close_budgets(result.broken_budgets)
