"""`popbias audit`: of one moment, as a gate, or over time."""

import re
from pathlib import Path
from typing import Any

import click

from popbias_pipeline.commands import shared


@click.command()
@click.option(
    "--train",
    "--log",
    "train",
    type=shared.TABLE,
    required=True,
    help="What the system learnt from. With --by, the whole log.",
)
@click.option("--test", type=shared.TABLE, help="What its users chose later, for accuracy and IEO.")
@click.option(
    "--recommendations",
    type=shared.TABLE,
    required=True,
    multiple=True,
    help="User, item, and rank or score. Repeat it to compare systems with the first.",
)
@shared.results
@click.option(
    "--fail-if",
    multiple=True,
    metavar="CONDITION",
    help="A level, 'opportunity_gini>0.3', or a change, 'ndcg<-5%'. The exit status is 3 if it is "
    "met, and 4 if the data cannot tell.",
)
@click.option(
    "--by",
    type=click.Choice(["day", "week", "month"]),
    help="Draw the trend of lists that have a time.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@shared.dask
@shared.tracked
@shared.settings
def audit(
    train: Path,
    test: Path | None,
    recommendations: tuple[Path, ...],
    out: Path,
    fail_if: tuple[str, ...],
    by: str | None,
    as_json: bool,
    dask: str | None,
    tracked: bool,
    settings: dict[str, Any],
) -> None:
    """Measure the accuracy and bias of any system's lists."""
    from popbias_pipeline.io.formats.folders import publish
    from popbias_pipeline.report.trend import cautions, opening, trend_page, trend_table
    from popbias_pipeline.runtime.external import ExternalSystem
    from popbias_pipeline.tracking.runs import track_audit
    from popbias_pipeline.workflows.gate import Condition, refuse_if_apart, verdicts

    if by and fail_if:
        raise click.UsageError("--fail-if judges one audit, so leave out --by.")
    files = dict(zip(_names(recommendations), recommendations, strict=True))
    conditions = [Condition.parse(text) for text in fail_if]
    for condition in conditions:
        condition.check_inputs(len(files), bool(test))
    settings |= shared.given(dask=dask)
    system = ExternalSystem(train, test, settings, kind="log" if by else "split")
    inputs = [train, *filter(None, [test]), *files.values()]
    k = system.options.evaluation.k
    gate = []
    if by:
        metrics, read = system.trend(files, by)
        page = trend_page(metrics, by, read)
        publish(out, {"audit": {"trend.parquet": metrics, "report.html": page}}, inputs)
        sentences = map(" ".join, opening(metrics) + cautions(metrics, by) + read.cautions())
        tables = {"trend": metrics}
        words = "\n".join([trend_table(metrics).to_string(), "", *sentences])
    else:
        found = system.audit(system.systems(files))
        if conditions:
            refuse_if_apart(found.audited)
        found.save(out, inputs)
        metrics = found.metrics
        words = str(found)
        gate = verdicts(conditions, found.audited, found.differences, k)
        tables = {"metrics": metrics, "differences": found.differences, "checks": found.checks}
    report = out / "report.html"
    met = [verdict for verdict in gate if verdict["met"]]
    if tracked:
        hint = track_audit(out, system.options.mlflow, metrics, files, report)
        click.echo(f"MLflow: {hint}", err=True)
    if as_json:
        whole = {"k": k, "passed": not met, "gate": gate, "report": str(report), **tables}
        click.echo(shared.as_json(whole))
    else:
        click.echo(f"{words}\n\nReport: {report}")
    shared.close_gate(met)


def _names(paths: tuple[Any, ...]) -> list[str]:
    """Files' own names or, where those are alike, the nearest folders' that differ."""
    from popbias_pipeline.evaluation.references import REFERENCES

    parts = [
        (*path.absolute().parts[1:-1], path.name.removesuffix(".gz").rsplit(".", 1)[0])
        if isinstance(path, Path)
        else (path.name,)
        for path in paths
    ]
    for level in zip(*map(reversed, parts), strict=False):
        names = [re.sub(r"^\.+$|[/\\:\n]", "_", name) for name in level]  # as a folder's may be
        if len(set(names)) == len(paths):
            return [f"{name}_lists" if name in REFERENCES else name or "lists" for name in names]
    return [f"lists_{n}" for n in range(1, len(paths) + 1)]
