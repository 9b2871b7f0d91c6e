"""`popbias rerank`: fit a repair, or apply a saved one."""

from pathlib import Path
from typing import Any

import click

from popbias_pipeline.commands import shared


@click.command()
@click.option("--train", type=shared.PATH, help="What the system learnt from.")
@click.option("--candidates", type=shared.PATH, required=True, help="User, item and score.")
@click.option(
    "--reranker", help="exposure (the default), power, xquad, calibrated or compensation."
)
@click.option(
    "--max-ndcg-loss", callback=shared.share, help="Search for the fairest within this, such as 3%."
)
@click.option(
    "--validation", type=shared.PATH, help="Rows to choose on; else half of the test's users."
)
@click.option(
    "--repair", "saved", type=shared.FOLDER, help="Apply this saved repair, and fit none."
)
@click.option("-k", "--k", type=int, help="The length of a list: 10, or the saved repair's.")
@click.option("--test", type=shared.PATH, help="With it, the cost is measured too.")
@shared.results
@shared.form
@shared.tracked
@shared.settings
def rerank(
    train: Path | None,
    candidates: Path,
    reranker: str | None,
    max_ndcg_loss: float | None,
    validation: Path | None,
    saved: Path | None,
    k: int | None,
    test: Path | None,
    out: Path,
    form: str,
    tracked: bool,
    settings: dict[str, Any],
) -> None:
    """Make fairer lists from any system's scored candidates, and save the repair.

    The re-ranker's own settings go under `reranker`: --set reranker.strength=0.5
    """
    from popbias_pipeline.evaluation.settings import check_length
    from popbias_pipeline.io.storage import publish, refuse_to_overwrite
    from popbias_pipeline.recommender.repair import open_repair
    from popbias_pipeline.runtime.external import ExternalSystem, parsed
    from popbias_pipeline.runtime.tracking import track_repair

    keys = [key for key in settings if key.startswith("reranker.")]
    treatment = {"kind": reranker} | {key.partition(".")[2]: settings.pop(key) for key in keys}
    if saved and (reranker or keys or validation or max_ndcg_loss is not None):
        raise click.UsageError("A saved repair is applied as it is, with no re-ranker or budget.")
    repair = open_repair(saved) if saved else None
    if not train and (not repair or test or repair.reranker.uses_history):
        raise click.UsageError("Missing option '--train'.")
    parsed(treatment, max_ndcg_loss)
    k = k if k is not None else repair.k if repair else 10
    if test or k < 1:
        check_length(k)
        settings = {"evaluation.cutoffs": [k]} | settings
    if repair and repair.lowest_is_best:
        settings = {"lists.best": "lowest"} | settings
    name, inputs = (
        f"recommendations.{form}",
        list(filter(None, [train, candidates, test, validation])),
    )
    refuse_to_overwrite([out / name], inputs)

    system = ExternalSystem(train, test, settings, validation)
    scored = system.lists(candidates, "the candidates", scored=True)
    if repair is None:
        repair = system.fit(scored, treatment, k, max_ndcg_loss)
        repair.save(out / "repair")
        click.echo(f"Repair: {out / 'repair'}, {repair.reranker.label}")
    lists = repair.apply_to_all(scored, system.parts.train if train else None, k)
    trials = {} if system.trials is None else {"trials.parquet": system.trials}
    publish(out, "lists", {name: lists, **trials}, inputs)
    click.echo(f"Lists:  {out / name}")
    metrics = None
    if test:
        found = system.audit({"original": scored, "reranked": lists})
        found.save(out, inputs)
        metrics = found.metrics[found.metrics["cell"] == "reranked"]
        click.echo(f"{found}\n\nReport: {out / 'report.html'}")
    else:
        publish(out, "audit", {}, inputs)
    if tracked:
        click.echo(f"Model:  {track_repair(out, system.options.mlflow, repair, metrics)}")
