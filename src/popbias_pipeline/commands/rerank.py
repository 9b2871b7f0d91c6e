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
@shared.revenue_budget
@click.option(
    "--rescore", is_flag=True, help="Learn each candidate's chance of a hit, and treat that."
)
@click.option("--add-candidates", is_flag=True, help="With --rescore, our candidates join yours.")
@shared.exclude
@shared.shown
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
    max_revenue_loss: float | None,
    rescore: bool,
    add_candidates: bool,
    exclude: Path | None,
    shown: Path | None,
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
    from popbias_pipeline.core.overrides import merged
    from popbias_pipeline.evaluation.settings import checked_length
    from popbias_pipeline.io.folders import Files, publish
    from popbias_pipeline.io.storage import refuse_to_overwrite
    from popbias_pipeline.recommender.repair import open_repair
    from popbias_pipeline.runtime.external import ExternalSystem, Treatment
    from popbias_pipeline.runtime.tracking import track_repair

    has_settings = any(key.partition(".")[0] == "reranker" for key in settings)
    has_budget = max_ndcg_loss is not None or max_revenue_loss is not None
    if saved and (
        reranker or has_settings or validation or has_budget or rescore or add_candidates
    ):
        raise click.UsageError("A saved repair is applied as it is, with no re-ranker or budget.")
    repair = open_repair(saved) if saved else None
    if not train and (not repair or test or repair.uses_history):
        raise click.UsageError("Missing option '--train'.")
    if k is None:
        k = repair.k if repair else 10
    if test or k < 1:
        settings = {"evaluation.cutoffs": [checked_length(k)]} | settings
    if repair and repair.lowest_is_best:
        settings = {"lists.best": "lowest"} | settings
    treatment, settings = Treatment.of(
        reranker,
        settings,
        max_ndcg_loss=max_ndcg_loss,
        max_revenue_loss=max_revenue_loss,
        rescore=rescore or bool(repair and repair.model.rescore),
        add_candidates=add_candidates,
    )
    if repair and repair.dataset.repeatable:
        settings = merged({"data": {"repeats": "keep"}}, settings)
    name = f"recommendations.{form}"
    inputs = list(filter(None, [train, candidates, test, validation, exclude, shown]))
    refuse_to_overwrite([out / name], inputs)

    system = ExternalSystem(train, test, settings, validation, treatment.kind_of_files, exclude)
    scored = system.candidates(candidates)
    parts: dict[str, Files] = {}
    lines = []
    if repair is None:
        repair = system.fit(scored, treatment, k)
        lines.append(f"Repair: {out / 'repair'}, {repair.reranker.label}")
        parts["repair"] = {f"repair/{file}": content for file, content in repair.files().items()}
    elif saved and saved.resolve() not in (out.resolve(), out.resolve() / "repair"):
        parts["repair"] = {}  # the one that the folder may hold did not give these lists
    rows = system.parts.train if train else None
    lists = repair.apply_to_all(scored, rows, k, exclude=system.excluded, shown=shown)
    trials = {}
    if system.fitted and system.fitted.trials is not None:
        trials["trials.parquet"] = system.fitted.trials
    parts |= {"lists": {name: lists, **trials}, "audit": {}}
    lines.append(f"Lists:  {out / name}")
    metrics = None
    if test:
        compared = {"original": scored}
        if treatment.rescore:
            compared["rescored"] = repair.apply_to_all(
                scored, rows, k, exclude=system.excluded, treated=False
            )
        found = system.audit(compared | {"reranked": lists}, repair)
        parts["audit"] = found.files()
        metrics = found.metrics[found.metrics["cell"] == "reranked"]
        lines.append(f"{found}\n\nReport: {out / 'report.html'}")
    if not saved and not rescore:
        lines.append(
            "With --rescore, a repair also learns from your log, and may cost no accuracy."
        )
    publish(out, parts, inputs)
    click.echo("\n".join(lines))
    if tracked:
        click.echo(f"Model:  {track_repair(out, system.options.mlflow, repair, metrics)}")
