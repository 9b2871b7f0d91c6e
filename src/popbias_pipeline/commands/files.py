"""Subcommands that look at a log, or split it."""

import json
from pathlib import Path
from typing import Any

import click

from popbias_pipeline.commands import shared


@click.command()
@shared.log_file
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@shared.settings
def inspect(file: Path | None, as_json: bool, settings: dict[str, Any]) -> None:
    """Show how FILE is read, and how long-tailed it is."""
    from popbias_pipeline.core.overrides import nested
    from popbias_pipeline.recommender.options import Options
    from popbias_pipeline.workflows.inspection import inspect

    options = Options.parse(nested(settings | shared.given(data__path=file)))
    facts = inspect(options.data, options.groups)
    if as_json:
        click.echo(json.dumps(facts, indent=1))
        return
    for name, value in facts.items():
        if isinstance(value, dict):
            value = "; ".join(f"{key}: {inner}" for key, inner in value.items()) or None
        click.echo(f"{name.replace('_', ' '):<17}{'none' if value is None else value}")


@click.command()
@shared.log_file
@shared.results
@shared.form
@shared.settings
def split(file: Path | None, out: Path, form: str, settings: dict[str, Any]) -> None:
    """Write train and test files, for another system to train on.

    With split.task=together or cart, it writes the requests too.
    """
    from popbias_pipeline.core.overrides import nested
    from popbias_pipeline.io.formats.folders import publish
    from popbias_pipeline.io.formats.storage import refuse_to_overwrite
    from popbias_pipeline.io.inputs.log import ingest
    from popbias_pipeline.io.inputs.titles import TITLES
    from popbias_pipeline.recommender.options import Options
    from popbias_pipeline.recommender.preparation import cut_log

    options = Options.parse(nested(settings | shared.given(data__path=file)))
    prefix = "validation_" if options.split.score_on == "validation" else ""
    names = ["train", "test"] if options.split.task == "user" else ["train", "test", "requests"]
    paths = [out / f"{prefix}{name}.{form}" for name in names]
    refuse_to_overwrite(paths, [options.data.path, options.data.test, options.data.validation])
    data = ingest(options.data, options.evaluation.keeps_dislikes, options.split.task)
    parts = cut_log(data, options, options.split)
    tables = dict(zip(paths, (parts.train, parts.rated_test, parts.requests), strict=False))
    # They appear together. A folder may hold a split in each format, and a validation split.
    files = {path.name: rows for path, rows in tables.items()}
    if (titles := data.readings[0].titles) is not None and not prefix:
        files[TITLES] = titles
    publish(
        out, {f"{prefix}split-{form}": files}, filter(None, [options.data.path, options.data.items])
    )
    for path, rows in tables.items():
        click.echo(f"{path}: {len(rows):,} rows")


COMMANDS = inspect, split
