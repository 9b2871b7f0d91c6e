"""The modes of `popbias rerank`: a fit, a nightly batch with or without a test, and a backtest."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import click
import pandas as pd

from popbias_pipeline.commands import shared
from popbias_pipeline.commands.delivery import deliver
from popbias_pipeline.config.files import FileOptions
from popbias_pipeline.data.dataset import NO_ROWS
from popbias_pipeline.errors import UserError
from popbias_pipeline.io.formats.databases.table import Location
from popbias_pipeline.io.formats.folders import refuse_other_results, refuse_part_of_result
from popbias_pipeline.io.formats.scratch import scratch_folder
from popbias_pipeline.io.formats.storage import (
    load_blocks,
    refuse_to_overwrite,
    save_blocks,
    write_blocks,
    write_table,
)
from popbias_pipeline.io.inputs.items import read_items
from popbias_pipeline.recommender.fitting import FittedRepair
from popbias_pipeline.recommender.preparation import prepare_files, requests_of
from popbias_pipeline.recommender.reading import candidate_blocks
from popbias_pipeline.recommender.refreshing import refreshed
from popbias_pipeline.recommender.repair import RERANKED, Repair
from popbias_pipeline.recommender.requests import Occasion
from popbias_pipeline.report.audit import report_audit
from popbias_pipeline.report.backtest import report_backtest
from popbias_pipeline.report.rerank import batch_summary, report_batch, report_fit
from popbias_pipeline.report.result import Result
from popbias_pipeline.workflows.backtest import backtest
from popbias_pipeline.workflows.batch import write_lists
from popbias_pipeline.workflows.batch_checks import MEND, Night, require_as_many, size_of
from popbias_pipeline.workflows.repair import (
    Shop,
    audit_repair,
    exclusions_of,
    fit_for,
    read_shop,
    repaired_lists,
)
from popbias_pipeline.workflows.treatment import Treatment

HINT = "With --rescore, a repair also learns from your log, and may cost no accuracy."
INPUTS = "train", "candidates", "test", "validation", "requests", "exclude", "shown"


@dataclass(frozen=True)
class Job:
    """Where the candidates come from, and where their lists go."""

    options: FileOptions
    k: int
    file: Path | None  # of the lists, in the result's folder
    train: Location | None
    candidates: Location
    test: Location | None
    validation: Location | None
    requests: Location | None
    exclude: Location | None
    shown: Location | None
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


def fit(job: Job, treatment: Treatment) -> None:
    """Fit a repair, and write it with its lists and, given a test, its audit."""
    assert job.file
    job.refuse_to_spoil("repair")
    fitted, shop = fit_for(_shop(job, treatment.rescore), treatment, job.k)
    served = repaired_lists(shop, fitted.repair, job.k, job.shown)
    audit = report_audit(*audit_repair(shop, fitted, served)) if job.test else None
    lists = served.systems[RERANKED].table
    result = report_fit(fitted, job.file, lists, audit)
    if not treatment.rescore:
        result.words += f"\n{HINT}"
    _end(job, result, fitted.repair, lists)


def batch(job: Job, saved: Repair) -> None:
    """The nightly batch. Its lists wait on the disk, so that a table is locked only briefly."""
    job.refuse_to_spoil("lists")
    options = job.options
    train = None
    if job.train:
        timed = saved.model.gives_chances
        train = prepare_files(job.train, None, options, timed=timed, requests=job.requests)
    rows = train.parts.train if train else NO_ROWS
    requests = train.parts.requests if train else requests_of(job.requests, options)[0]
    items = train.dataset.catalog.table if train else read_items(options.data, rows["item_id"])[0]
    saved = saved.with_release_dates(items)
    with scratch_folder() as folder:
        waiting = folder / "lists.parquet"
        with candidate_blocks(job.candidates, options, rows, requests, scored=True) as blocks:
            excluded = exclusions_of(job.exclude, blocks.first, saved.dataset.item_ids, options)
            occasion = Occasion(excluded, job.shown)
            night = write_lists(saved, blocks, train, job.k, occasion, job.force, waiting)
        _check(job, night, saved, size_of(load_blocks(waiting), job.k))
        if job.file:
            as_csv = job.file.suffix == ".csv"
            write = partial(save_blocks, blocks=load_blocks(waiting), as_csv=as_csv)
            _deliver(job, report_batch(night.repair, job.file, write), night.repair)
        elif night.repair is not saved:
            click.echo("Give --out to keep the refreshed repair for single requests.")
        if job.to:
            write_blocks(job.to, load_blocks(waiting))
            click.echo(f"Lists:  {job.to}")


def audited_batch(job: Job, saved: Repair) -> None:
    """Apply a saved repair, and tell what it does on the test."""
    assert job.file
    job.refuse_to_spoil("lists")
    shop = _shop(job, saved.model.gives_chances)
    train = shop.prepared
    saved = saved.with_release_dates(train.dataset.catalog.table)
    repair = refreshed(saved, train.dataset, train.until, shop.candidates, shop.excluded, job.force)
    served = repaired_lists(shop, repair, job.k, job.shown)
    night = Night(repair, shop.candidates, job.k)
    night.add(shop.candidates)
    lists = night.add_lists(served.systems[RERANKED].rows)
    _check(job, night, saved, size_of([lists], job.k))
    audit = report_audit(*audit_repair(shop, FittedRepair(repair), served))
    _end(job, report_batch(repair, job.file, lists, audit), repair, lists)


def over_time(job: Job, treatment: Treatment, by: str) -> None:
    """The backtest: choose, refresh, serve and score, period after period."""
    assert job.file and job.train
    job.refuse_to_spoil("backtest")
    found = backtest(
        job.train, job.test, job.candidates, by, treatment, job.k, job.options, job.exclude
    )
    result = report_backtest(found, by, job.file.name)
    _deliver(job, result, None)
    shared.close_budgets(result.broken_budgets)


def _shop(job: Job, rescore: bool) -> Shop:
    assert job.train
    others = {name: job.inputs[name] for name in ("test", "validation", "requests", "exclude")}
    return read_shop(job.train, job.candidates, job.options, rescore=rescore, **others)


def _check(job: Job, night: Night, saved: Repair, size: tuple[int, int]) -> None:
    """Tell a saved repair's counts, and refuse lists that should not replace earlier ones."""
    click.echo(batch_summary(night, saved, size))
    night.require_known_ids()
    if job.force:
        return
    earlier = list(job.file.parent.glob("recommendations.*")) if job.file else []
    for place in filter(None, [*earlier, job.to]):
        require_as_many(size, place, job.k)
    if complaints := " ".join(night.complaints):
        raise UserError(f"{complaints} {MEND}")


def _deliver(job: Job, result: Result, repair: Repair | None) -> None:
    assert job.file
    tracking = job.options.mlflow if job.tracked else None
    deliver(result, job.file.parent, job.inputs, tracking, model=repair)


def _end(job: Job, result: Result, repair: Repair, lists: pd.DataFrame) -> None:
    """Lists that broke a budget do not go `to`."""
    _deliver(job, result, repair)
    if job.to and result.broken_budgets:
        click.echo(f"{job.to} is left as it was, since these lists broke a budget.", err=True)
    elif job.to:
        write_table(job.to, lists)
        click.echo(f"Lists:  {job.to}")
    shared.close_budgets(result.broken_budgets)
