"""`popbias rerank`: fit a repair, or apply a saved one."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from popbias_pipeline.commands import shared

if TYPE_CHECKING:
    import pandas as pd

    from popbias_pipeline.io.formats.databases import Location
    from popbias_pipeline.io.formats.folders import Files
    from popbias_pipeline.recommender.repair import Repair
    from popbias_pipeline.report.audit import Audit
    from popbias_pipeline.runtime.repairing import RepairedSystem
    from popbias_pipeline.workflows.batch_checks import Tally

HELD_OUT = "held_out.parquet"  # the test rows that had no part in the choice
HINT = "With --rescore, a repair also learns from your log, and may cost no accuracy."


class _Job(NamedTuple):
    """Where the candidates come from, and where their lists go."""

    candidates: "Location"
    shown: "Location | None"
    k: int
    out: Path | None
    name: str  # of the lists' file in `out`
    to: "Location | None"
    inputs: list["Location"]
    force: bool


@click.command()
@click.option("--train", type=shared.TABLE, help="What the system learnt from.")
@click.option("--candidates", type=shared.TABLE, required=True, help="User, item and score.")
@click.option(
    "--reranker", help="balance (the default), exposure, power, xquad, calibrated or compensation."
)
@click.option(
    "--max-ndcg-loss", callback=shared.share, help="Search for the fairest within this, such as 3%."
)
@shared.revenue_budget
@click.option(
    "--max-discovery-loss",
    callback=shared.share,
    help="The hits on items never bought before that you can give up.",
)
@click.option(
    "--rescore", is_flag=True, help="Learn each candidate's chance of a hit, and treat that."
)
@click.option("--add-candidates", is_flag=True, help="With --rescore, our candidates join yours.")
@shared.exclude
@shared.shown
@click.option(
    "--validation", type=shared.TABLE, help="Rows to choose on; else half of the test's users."
)
@click.option(
    "--repair", "saved", type=shared.FOLDER, help="Apply this saved repair, and fit none."
)
@click.option("-k", "--k", type=int, help="The length of a list: 10, or the saved repair's.")
@click.option("--test", type=shared.TABLE, help="With it, the cost is measured too.")
@click.option("--out", type=shared.FOLDER, help="The folder to write to.")
@click.option("--to", type=shared.TABLE, help="A file, or a database's table, for the lists.")
@click.option(
    "--force", is_flag=True, help="Publish a batch that has far fewer lists, or little history."
)
@shared.form
@shared.dask
@shared.tracked
@shared.settings
def rerank(
    train: "Location | None",
    candidates: "Location",
    exclude: "Location | None",
    shown: "Location | None",
    validation: "Location | None",
    saved: Path | None,
    k: int | None,
    test: "Location | None",
    out: Path | None,
    to: "Location | None",
    force: bool,
    form: str,
    dask: str | None,
    tracked: bool,
    settings: dict[str, Any],
    **wishes: Any,
) -> None:
    """Make fairer lists from any system's scored candidates, and save the repair.

    The re-ranker's own settings go under `reranker`: --set reranker.strength=0.5

    The exit status is 3 if the test rows show that a budget is clearly broken.
    """
    from popbias_pipeline.evaluation.settings import checked_length
    from popbias_pipeline.io.formats.folders import refuse_other_results, refuse_part_of_result
    from popbias_pipeline.io.formats.storage import refuse_to_overwrite
    from popbias_pipeline.recommender.repair import open_repair
    from popbias_pipeline.runtime.repairing import RepairedSystem
    from popbias_pipeline.tracking.runs import track_repair
    from popbias_pipeline.workflows.treatment import Treatment

    has_settings = any(key.partition(".")[0] == "reranker" for key in settings)
    has_wishes = any(wish is not None and wish is not False for wish in wishes.values())
    if saved and (has_settings or has_wishes or validation):
        raise click.UsageError("A saved repair is applied as it is, with no re-ranker or budget.")
    if not out and (test or tracked or not (saved and to)):
        raise click.UsageError("Missing option '--out'.")
    repair = open_repair(saved) if saved else None
    if not train and (not repair or test):
        raise click.UsageError("Missing option '--train'.")
    if not train and repair and repair.uses_history:
        raise click.UsageError("Missing option '--train': this repair needs what users bought.")
    if k is None:
        k = repair.k if repair else 10
    if test or k < 1:
        settings = {"evaluation.cutoffs": [checked_length(k)]} | settings
    if repair:
        repair.require_exclusions(exclude)
        settings = _settings_of(repair) | settings
        wishes["rescore"] = repair.model.rescore is not None
    treatment, settings = Treatment.of(settings=settings | shared.given(dask=dask), **wishes)
    inputs = list(filter(None, [train, candidates, test, validation, exclude, shown]))
    job = _Job(candidates, shown, k, out, f"recommendations.{form}", to, inputs, force)
    refuse_to_overwrite(filter(None, [out and out / job.name, to]), inputs)
    if to:
        refuse_part_of_result(to)
    if out:  # before the work, which may be long
        refuse_other_results(out, ["lists" if saved else "repair"], ["lists", "audit", "repair"])

    system = RepairedSystem(train, test, settings, validation, treatment.kind_of_files, exclude)
    parts: dict[str, Files] = {"audit": {}, "repair": {}}
    found = None
    if repair and not test:
        _apply(system, repair, job, parts)
    else:
        scored = system.candidates(candidates)
        repair = repair or system.fit(scored, treatment, k)
        found = _apply_and_audit(system, repair, scored, job, parts, bool(test))
    if not saved and not treatment.rescore:
        click.echo(HINT)
    if tracked and out:
        metrics = found.metrics[found.metrics["cell"] == "reranked"] if found else None
        click.echo(f"Model:  {track_repair(out, system.options.mlflow, repair, metrics)}")
    shared.close_budgets(found.broken_budgets if found else [])


def _settings_of(repair: "Repair") -> dict[str, str]:
    """How files were read when the repair was fitted."""
    settings = {"lists.best": "lowest"} if repair.lowest_is_best else {}
    return settings | ({"data.repeats": "keep"} if repair.dataset.repeatable else {})


def _apply(
    system: "RepairedSystem", repair: "Repair", job: _Job, parts: "dict[str, Files]"
) -> None:
    """The nightly batch. Its lists wait on the disk, so that a table is locked only briefly."""
    from popbias_pipeline.io.formats.folders import publish
    from popbias_pipeline.io.formats.scratch import scratch_folder
    from popbias_pipeline.io.formats.storage import load_blocks, save_blocks, write_blocks
    from popbias_pipeline.recommender.saving import chosen_on_file
    from popbias_pipeline.workflows.batch_checks import size_of

    with scratch_folder() as folder:
        lists = folder / "lists.parquet"
        tally = system.tally_for(repair)
        write_blocks(lists, system.repaired(tally, job.candidates, job.k, job.shown))
        _check(tally, size_of(load_blocks(lists), job.k), job)
        if job.out:
            write = partial(save_blocks, blocks=load_blocks(lists), as_csv=job.name.endswith("csv"))
            files = {job.name: write} | chosen_on_file(repair.chosen_on)
            publish(job.out, parts | {"lists": files}, job.inputs)
            click.echo(f"Lists:  {job.out / job.name}")
        if job.to:
            write_blocks(job.to, load_blocks(lists))
            click.echo(f"Lists:  {job.to}")


def _check(tally: "Tally", size: tuple[int, int], job: _Job) -> None:
    """Tell a saved repair's counts, and refuse lists that should not replace the earlier ones."""
    from popbias_pipeline.workflows.batch_checks import require_as_many

    click.echo(f"Read:   {tally}\nMade:   {size[1]:,} rows for {size[0]:,} users")
    tally.require_known_ids()
    if job.force:
        return
    tally.require_history()
    earlier = list(job.out.glob("recommendations.*")) if job.out else []
    for place in filter(None, [*earlier, job.to]):
        require_as_many(size, place, job.k)


def _apply_and_audit(
    system: "RepairedSystem",
    repair: "Repair",
    scored: "pd.DataFrame",
    job: _Job,
    parts: "dict[str, Files]",
    has_test: bool,
) -> "Audit | None":
    """Write the lists, a new repair, and any audit. Lists that broke a budget do not go `to`."""
    from popbias_pipeline.io.formats.folders import Content, publish
    from popbias_pipeline.io.formats.storage import write_table
    from popbias_pipeline.recommender.saving import chosen_on_file
    from popbias_pipeline.workflows.batch_checks import size_of

    out = job.out
    assert out
    train = system.parts.train
    lists = repair.apply_to_all(scored, train, job.k, exclude=system.excluded, shown=job.shown)
    system.warn_of_stale_items(scored, lists, job.k)
    if not system.fitted:
        tally = system.tally_for(repair)
        tally.add(scored)
        _check(tally, size_of([lists], job.k), job)
    files: dict[str, Content] = {job.name: lists} | chosen_on_file(repair.chosen_on)
    lines = [f"Lists:  {out / job.name}"]
    if system.fitted:
        parts["repair"] = {f"repair/{file}": content for file, content in repair.files().items()}
        lines.insert(0, f"Repair: {out / 'repair'}, {repair.reranker.label}")
        if system.fitted.trials is not None:
            files["trials.parquet"] = system.fitted.trials
    found = system.audit_repair(repair, scored, lists, job.k) if has_test else None
    if found:
        parts["audit"] = found.files()
        lines.append(f"{found}\n\nReport: {out / 'report.html'}")
    if found and system.fitted:
        files[HELD_OUT] = system.parts.rated_test
    publish(out, parts | {"lists": files}, job.inputs)
    click.echo("\n".join(lines))
    if job.to and found and found.broken_budgets:
        click.echo(f"{job.to} is left as it was, since these lists broke a budget.", err=True)
    elif job.to:
        write_table(job.to, lists)
        click.echo(f"Lists:  {job.to}")
    return found
