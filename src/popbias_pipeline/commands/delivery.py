"""The one step that ends a command: publish its result, and track it if that is asked for."""

from collections.abc import Mapping
from pathlib import Path

import click

from popbias_pipeline.io.formats.databases.table import Location
from popbias_pipeline.recommender.repair import Repair
from popbias_pipeline.report.result import REPORT, Result
from popbias_pipeline.tracking.results import track
from popbias_pipeline.tracking.settings import Tracking


def deliver(
    result: Result,
    out: Path,
    inputs: Mapping[str, Location | None],
    tracking: Tracking | None,
    *,
    quiet: bool = False,
    model: Repair | None = None,
) -> None:
    """Write a result's folder and print its words. When `quiet`, standard output is left empty."""
    given = {name: place for name, place in inputs.items() if place is not None}
    result.save(out, given.values())
    if not quiet:
        click.echo(f"{result}\n\nReport: {out / REPORT}" if result.has_report else result)
    if tracking:
        command = str(click.get_current_context().command.name)
        click.echo("\n".join(track(result, command, out, given, tracking, model)), err=quiet)
