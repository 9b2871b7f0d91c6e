"""`popbias rerank`: fit a repair, or apply a saved one."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from popbias_pipeline.commands import shared

if TYPE_CHECKING:
    from popbias_pipeline.io.formats.databases import Location


@click.command()
@shared.train()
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
    help="The hits on items never bought before that you can give up; 20% unless set.",
)
@click.option(
    "--rescore", is_flag=True, help="Learn each candidate's chance of a hit, and treat that."
)
@click.option("--add-candidates", is_flag=True, help="With --rescore, our candidates join yours.")
@shared.exclude
@shared.shown
@shared.requests
@click.option(
    "--validation", type=shared.TABLE, help="Rows to choose on; else half of the test's users."
)
@click.option(
    "--repair",
    "saved",
    type=shared.FOLDER,
    help="Apply this saved repair. A newer --train refreshes it.",
)
@click.option(
    "--by",
    type=click.Choice(["day", "week", "month"]),
    help="Backtest on candidates with a time: choose on each period, and serve the next.",
)
@click.option("-k", "--k", type=int, help="The length of a list: 10, or the saved repair's.")
@click.option("--test", type=shared.TABLE, help="With it, the cost is measured too.")
@click.option("--out", type=shared.FOLDER, help="The folder to write to.")
@click.option("--to", type=shared.TABLE, help="A file, or a database's table, for the lists.")
@click.option(
    "--force", is_flag=True, help="Publish a batch that has far fewer lists, candidates or history."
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
    requests: "Location | None",
    validation: "Location | None",
    saved: Path | None,
    by: str | None,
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
    from popbias_pipeline.commands.repairs import Job
    from popbias_pipeline.config.files import FileOptions
    from popbias_pipeline.core.overrides import merged, nested
    from popbias_pipeline.evaluation.settings import checked_length
    from popbias_pipeline.recommender.opening import open_repair
    from popbias_pipeline.workflows.treatment import Treatment

    has_settings = any(key.partition(".")[0] == "reranker" for key in settings)
    has_wishes = any(wish is not None and wish is not False for wish in wishes.values())
    if saved and (has_settings or has_wishes or validation):
        raise click.UsageError("A saved repair is applied as it is, with no re-ranker or budget.")
    if by and (saved or test or validation or requests or shown or to):
        raise click.UsageError(
            "--by cuts the log by itself, so leave out --repair, --test, --validation, "
            "--requests, --shown and --to."
        )
    if not out and (test or tracked or not (saved and to)):
        raise click.UsageError("Missing option '--out'.")
    repair = open_repair(saved) if saved else None
    if repair and requests and repair.task == "user":
        raise click.UsageError(
            "This repair was fitted on lists for users, so leave out --requests."
        )
    if not train and (not repair or test):
        raise click.UsageError("Missing option '--train'.")
    if not train and repair and repair.needs_train:
        raise click.UsageError("Missing option '--train': this repair needs what users bought.")
    if k is None:
        k = repair.k if repair else 10
    if test or by or k < 1:
        settings = {"evaluation.cutoffs": [checked_length(k)]} | settings
    treatment, settings = Treatment.of(settings=settings | shared.given(dask=dask), **wishes)
    if repair:
        repair.schema.require_exclusions(exclude)
        settings = merged(repair.schema.settings, nested(settings))
    job = Job(
        options=FileOptions.of(settings),
        train=train,
        candidates=candidates,
        test=test,
        validation=validation,
        exclude=exclude,
        shown=shown,
        requests=requests,
        k=k,
        file=out and out / f"recommendations.{form}",
        to=to,
        force=force,
        tracked=tracked,
    )
    part = "lists" if saved else "repair"
    job.refuse_to_spoil("backtest" if by else part)  # before the work, which may be long
    if by:
        job.backtest(treatment, by)
    elif repair is None:
        job.fit(treatment)
    elif test:
        job.apply_and_audit(repair)
    else:
        job.apply(repair)
