"""`popbias audit`: of one moment, as a gate, or over time."""

import re
from pathlib import Path
from typing import Any

import click

from popbias_pipeline.commands import shared


@click.command()
@shared.shop
@shared.train()
@click.option("--test", type=shared.TABLE, help="What its users chose later, for accuracy and IEO.")
@click.option(
    "--recommendations",
    type=shared.TABLE,
    required=True,
    multiple=True,
    help="User, item, and rank or score. Repeat it to compare systems with the first.",
)
@shared.requests
@shared.results_of_shop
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
def audit(**flags: Any) -> None:
    """Measure the accuracy and bias of any system's lists.

    SHOP is a folder that `popbias split` wrote. It gives train, test, requests, items and settings.
    """
    flags = shared.with_shop(flags, "trend" if flags["by"] else "audit")
    for name in "train", "out":
        if flags[name] is None:
            raise click.UsageError(f"Missing option '--{name}', or a shop's folder.")
    _audit(**flags)


def _audit(
    train: Path,
    test: Path | None,
    recommendations: tuple[Path, ...],
    requests: Path | None,
    out: Path,
    fail_if: tuple[str, ...],
    by: str | None,
    as_json: bool,
    dask: str | None,
    tracked: bool,
    settings: dict[str, Any],
) -> None:
    from popbias_pipeline.commands.delivery import deliver
    from popbias_pipeline.config.files import FileOptions
    from popbias_pipeline.report.audit import report_audit
    from popbias_pipeline.report.result import REPORT
    from popbias_pipeline.report.trend import report_trend
    from popbias_pipeline.workflows.audit import audit_files
    from popbias_pipeline.workflows.gate import Condition, refuse_if_apart, verdicts
    from popbias_pipeline.workflows.trend import trend_of_files

    if by and (fail_if or requests):
        raise click.UsageError("--fail-if and --requests are for one audit, so leave out --by.")
    files = dict(zip(_names(recommendations), recommendations, strict=True))
    conditions = [Condition.parse(text) for text in fail_if]
    for condition in conditions:
        condition.check_inputs(len(files), bool(test))
    options = FileOptions.of(settings | shared.given(dask=dask))
    k = options.evaluation.k
    gate = []
    if by:
        trend, readings = trend_of_files(train, test, files, by, options)
        result = report_trend(trend, by, readings)
        tables = {"trend": trend}
    else:
        result = found = report_audit(audit_files(train, test, files, options, requests))
        if conditions:
            refuse_if_apart(found.audited)
        gate = verdicts(conditions, found.audited, found.differences, k)
        tables = {name: getattr(found, name) for name in ("metrics", "differences", "checks")}
    result.settings["fail_if"] = " ".join(fail_if) or None
    inputs = {"train": train, "test": test, "requests": requests}
    inputs |= {f"lists.{name}": files[name] for name in files}
    deliver(result, out, inputs, options.mlflow if tracked else None, quiet=as_json)
    met = [verdict for verdict in gate if verdict["met"]]
    if as_json:
        whole = {"k": k, "passed": not met, "gate": gate, "report": str(out / REPORT), **tables}
        click.echo(shared.as_json(whole))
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
