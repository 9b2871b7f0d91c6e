"""`popbias rerank`: its flags, and which mode they ask for."""

from typing import Any

import click

from popbias_pipeline.commands import shared

TREATMENT = (
    *("reranker", "max_ndcg_loss", "max_revenue_loss", "max_discovery_loss"),
    *("rescore", "add_candidates"),
)
# The sections of --help. The flags that none names are for every mode.
SECTIONS = {
    "To fit a repair": (*TREATMENT, "validation"),
    "To apply a saved repair, as the nightly batch": ("saved", "to", "force"),
    "To measure the cost of either": ("test",),
    "To backtest, with the flags of a fit": ("by",),
}
# The flags that a mode has no use for, by the flag that asks for it.
UNUSED = {
    "saved": SECTIONS["To fit a repair"],
    "by": ("saved", "test", "validation", "requests", "shown", "to"),
}


class _InSections(click.Command):
    def format_options(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        lines = {
            option.name: option.get_help_record(context) for option in self.get_params(context)
        }
        sections = {title: [lines.pop(name) for name in own] for title, own in SECTIONS.items()}
        for title, own in ({"Options": list(lines.values())} | sections).items():
            with formatter.section(title):
                formatter.write_dl(list(filter(None, own)))


@click.command(cls=_InSections)
@shared.shop
@shared.train()
@click.option(
    "--candidates", type=shared.TABLE, required=True, help="User, item, and score or rank."
)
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
@shared.results_of_shop
@click.option("--to", type=shared.TABLE, help="A file, or a database's table, for the lists.")
@click.option(
    "--force", is_flag=True, help="Publish a batch that has far fewer lists, candidates or history."
)
@shared.form
@shared.dask
@shared.tracked
@shared.settings
def rerank(**flags: Any) -> None:
    """Make fairer lists from any system's candidates, and save the repair.

    SHOP is a folder that `popbias split` wrote. It gives train, test, requests, items and settings.

    The re-ranker's own settings go under `reranker`: --set reranker.strength=0.5

    The exit status is 3 if the test rows show that a budget is clearly broken.
    """
    from popbias_pipeline.commands import repairs
    from popbias_pipeline.config.files import FileOptions
    from popbias_pipeline.core.overrides import merged, nested
    from popbias_pipeline.evaluation.settings import checked_length
    from popbias_pipeline.recommender.opening import open_repair
    from popbias_pipeline.workflows.treatment import Treatment

    _refuse_misfits(flags)
    result = "backtest" if flags["by"] else "batch" if flags["saved"] else "repaired"
    flags = shared.with_shop(flags, result)
    saved, by, out, form, k = (flags.pop(name) for name in ("saved", "by", "out", "form", "k"))
    repair = open_repair(saved) if saved else None
    if not flags["train"] and (not repair or repair.needs_train or flags["test"]):
        raise click.UsageError("Missing option '--train', with what users bought.")
    if k is None:
        k = repair.k if repair else 10
    settings = flags.pop("settings") | shared.given(dask=flags.pop("dask"))
    if flags["test"] or by or k < 1:
        settings = merged({"evaluation": {"cutoffs": [checked_length(k)]}}, nested(settings))
    wishes = {name: flags.pop(name) for name in TREATMENT}
    treatment, settings = Treatment.of(settings=settings, **wishes)
    if repair:
        repair.schema.require_exclusions(flags["exclude"])
        settings = merged(repair.schema.settings, nested(settings))
    options = FileOptions.of(settings)
    if repair and flags["requests"] and options.split.task == "user":
        raise click.UsageError("This repair is of lists for users, so leave out --requests.")
    job = repairs.Job(options, k, out and out / f"recommendations.{form}", **flags)
    if by:
        repairs.over_time(job, treatment, by)
    elif repair is None:
        repairs.fit(job, treatment)
    elif job.test:
        repairs.audited_batch(job, repair)
    else:
        repairs.batch(job, repair)


def _refuse_misfits(flags: dict[str, Any]) -> None:
    """Refuse flags that the mode has no use for, and a missing --out."""
    spelt = {option.name: max(option.opts, key=len) for option in rerank.params}
    given = {name for name, value in flags.items() if value is not None and value is not False}
    if any(key.partition(".")[0] == "reranker" for key in flags["settings"]):
        given.add("reranker")
    for mode in given & UNUSED.keys():
        if unused := [spelt[name] for name in UNUSED[mode] if name in given]:
            raise click.UsageError(f"With {spelt[mode]}, leave out {' and '.join(unused)}.")
    is_table_enough = {"saved", "to"} <= given and given.isdisjoint({"test", "tracked"})
    if given.isdisjoint({"out", "shop"}) and not is_table_enough:
        raise click.UsageError("Missing option '--out'.")
