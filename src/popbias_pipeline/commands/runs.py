"""Subcommands that make, use and remove runs."""

import csv
from pathlib import Path
from typing import Any

import click

from popbias_pipeline.commands import shared
from popbias_pipeline.errors import UserError


@click.command()
@shared.log_file
@click.option(
    "--pipeline",
    "pipelines",
    multiple=True,
    metavar="NAME",
    help="One of conf/base/cells.yml, such as sam_reg (the default), paper or recommended.",
)
@shared.home
@shared.settings
@shared.own_test
@shared.cells
@click.option("--seeds", metavar="0,1,2", help="Repeat every cell with each seed.")
@click.option(
    "--search", type=click.IntRange(1), metavar="TRIALS", help="Let each cell choose its settings."
)
@click.option("--resume", metavar="RUN_ID", help="Reuse what that run, or `latest`, finished.")
@shared.dask
def run(
    file: Path | None,
    pipelines: tuple[str, ...],
    out: Path,
    settings: dict[str, Any],
    test: Path | None,
    cells: Path | None,
    seeds: str | None,
    search: int | None,
    resume: str | None,
    dask: str | None,
) -> None:
    """Train, rank, score and report, on FILE or the bundled sample.

    The exit status is 3 if the test rows show that a cell's budget is clearly broken.
    """
    from popbias_pipeline.core.overrides import nested
    from popbias_pipeline.runtime.launch import launch

    flags = shared.given(
        data__path=file,
        data__test=test,
        cells_file=cells,
        seeds=seeds,
        search__trials=search,
        from_run=resume,
        dask=dask,
    )
    manifest = launch(out, pipelines, nested(settings | flags))
    shared.close_budgets(manifest.broken_budgets if manifest else [])


@click.command()
@shared.log_file
@click.option(
    "--max-ndcg-loss",
    default="5%",
    callback=shared.share,
    help="The accuracy that you can give up.",
)
@shared.revenue_budget
@click.option("--metric", default="opportunity_gini", help="The measure of bias to improve.")
@click.option("--trials", default=40, type=click.IntRange(1))
@click.option("--cell", default="untreated", help="The cell whose model and recency are treated.")
@shared.home
@shared.settings
@shared.own_test
@shared.cells
@shared.dask
def tune(
    file: Path | None,
    max_ndcg_loss: float,
    max_revenue_loss: float | None,
    metric: str,
    trials: int,
    cell: str,
    out: Path,
    settings: dict[str, Any],
    test: Path | None,
    cells: Path | None,
    dask: str | None,
) -> None:
    """Find the fairest recommender that you can afford.

    The search sees only a validation split. Its choice goes to tuned.yml, and is then trained on
    all of train and scored on test. To resume a search, run the same command again.
    """
    from popbias_pipeline.core.overrides import nested
    from popbias_pipeline.evaluation.metrics import bias_metric
    from popbias_pipeline.report.tuning import write_choice
    from popbias_pipeline.runtime.launch import launch
    from popbias_pipeline.runtime.loader import load_settings
    from popbias_pipeline.selection.goal import Goal
    from popbias_pipeline.workflows.tuning import tune

    flags = shared.given(data__path=file, data__test=test, cells_file=cells, dask=dask)
    overrides = nested(settings | flags)
    given = load_settings(overrides)
    try:
        goal = Goal(bias_metric(metric), max_ndcg_loss, max_revenue_loss)
    except ValueError as error:
        raise UserError(f"--metric {error}.") from None
    if cell not in given.cells:
        raise UserError(f"No cell {cell!r}; there are {', '.join(given.cells)}.")
    tried = tune(given.cells[cell], given.tune, goal, trials, given, given.seeds[0], out)
    chosen = write_choice(tried, out, given.data.label)
    # The chosen cells already have these.
    for key in ("cells", "pipelines", "every_model", "reranker", "search"):
        overrides.pop(key, None)
    manifest = launch(out, [], overrides | {"cells_file": str(chosen)})
    click.echo(f"Chosen:    {chosen.absolute()}\nFrontier:  {out.absolute() / 'frontier.png'}")
    shared.close_budgets(manifest.broken_budgets if manifest else [])


@click.command()
@click.argument("users", nargs=-1)
@click.option(
    "--items", metavar="A,B,C", multiple=True, help="A basket, oldest first, in place of USERS."
)
@click.option("-k", "--k", default=10, help="The length of a list.")
@shared.exclude
@shared.shown
@click.option("--cell", help="By default, the run's last.")
@click.option("--run", "run_id", metavar="RUN_ID", help="By default, the latest that finished.")
@shared.home
@click.option(
    "--to",
    type=shared.TABLE,
    help="A .parquet or .csv file, or a table, in place of standard output.",
)
def recommend(
    users: tuple[str, ...],
    items: tuple[str, ...],
    k: int,
    exclude: Path | None,
    shown: Path | None,
    cell: str | None,
    run_id: str | None,
    out: Path,
    to: Path | None,
) -> None:
    """List the top items for USERS, for a basket or for everyone, from a stored run."""
    from popbias_pipeline.io.formats.folders import refuse_part_of_result
    from popbias_pipeline.io.formats.storage import write_table
    from popbias_pipeline.runtime.stored import open_run

    if users and items:
        raise click.UsageError("Give USERS or --items, with commas between the items; not both.")
    if to:
        refuse_part_of_result(to)
    stored = open_run(out, run_id)
    recommender = stored.recommender(cell)
    basket = [item for row in csv.reader(items) for item in row]
    if items:
        lists = recommender.recommend_for(basket, k, exclude=exclude, shown=shown)
    else:
        lists = recommender.recommend(users or None, k, exclude=exclude, shown=shown)
    click.echo(f"{cell or stored.manifest.cells[-1]} of run {stored.manifest.run_id}", err=True)
    if to:
        write_table(to, lists)
    else:
        click.echo(lists.to_csv(index=False, lineterminator="\n").encode(), nl=False)


@click.command()
@click.option("--keep", default=3, type=click.IntRange(1), help="How many finished runs to keep.")
@click.option("--yes", is_flag=True, help="Delete. Without it, nothing changes.")
@shared.home
def prune(keep: int, yes: bool, out: Path) -> None:
    """Remove the artifacts of old runs. MLflow's records stay."""
    from popbias_pipeline.store.pruning import prune

    pruned = prune(out, keep, dry_run=not yes)
    words = f"{len(pruned.runs)} runs and {pruned.bytes / 1e6:,.1f} MB"
    last = f"Removed {words}." if yes else f"Add --yes to remove {words}."
    click.echo("\n".join([*pruned.runs, last]))


COMMANDS = run, tune, recommend, prune
