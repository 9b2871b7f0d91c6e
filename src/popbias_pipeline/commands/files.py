"""Subcommands that look at a log, or split it."""

import json
import shutil
from functools import partial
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
@click.option("--items", type=shared.TABLE, help="A file of items, with their titles and the like.")
@shared.results
@shared.form
@shared.settings
def split(
    file: Path | None, items: Path | None, out: Path, form: str, settings: dict[str, Any]
) -> None:
    """Write a shop's folder: train and test for another system, and the settings that made them.

    With split.task=together or cart, it writes the requests too.
    """
    from popbias_pipeline.config.files import FileOptions
    from popbias_pipeline.config.shop import SETTINGS, settings_text
    from popbias_pipeline.io.formats.folders import Content, publish
    from popbias_pipeline.io.formats.storage import refuse_to_overwrite
    from popbias_pipeline.io.inputs.items import read_items
    from popbias_pipeline.io.inputs.log import ingest
    from popbias_pipeline.io.inputs.titles import TITLES
    from popbias_pipeline.recommender.preparation import cut_log, split_options
    from popbias_pipeline.workflows.splitting import choices_of, leading_items

    settings = settings | shared.given(data__path=file, data__items=items)
    options = FileOptions.of(settings)
    data = options.data
    prefix = "validation_" if options.split.score_on == "validation" else ""
    flags = ["train", "test"] if options.split.task == "user" else ["train", "test", "requests"]
    names = {flag: f"{prefix}{flag}.{form}" for flag in flags}
    inputs = list(filter(None, [data.path, data.test, data.validation, data.items]))
    refuse_to_overwrite([out / name for name in names.values()], inputs)
    log = ingest(data, options.evaluation.keeps_dislikes, options.split.task)
    item_table, _ = read_items(data, log.rows["item_id"])
    chosen = split_options(log, options)
    parts = cut_log(log, chosen, chosen.split)
    tables = dict(
        zip(names.values(), (parts.train, parts.rated_test, parts.requests), strict=False)
    )

    # They appear together. A folder may hold a split in each format, and a validation split.
    files: dict[str, Content] = dict(tables)
    if not prefix:
        if (titles := log.readings[0].titles) is not None:
            files[TITLES] = titles
        if data.items:
            names["items"], copies = _kept_with_the_shop(data.items, out)
            files |= copies
        files[SETTINGS] = settings_text(names, settings, choices_of(log, parts, chosen))
    publish(out, {f"{prefix}split-{form}": files}, inputs)
    click.echo(leading_items(log.rows, log.titles(item_table)) + "\n")
    for name, rows in tables.items():
        click.echo(f"{out / name}: {len(rows):,} rows")
    if not prefix:
        click.echo(f"{out / SETTINGS}: the choices that were made, and why")


def _kept_with_the_shop(items: Any, out: Path) -> tuple[str, dict[str, Any]]:
    """The name by which a shop's folder finds its items, and the copy to make of a file."""
    if not (isinstance(items, Path) and items.is_file()):
        return str(items), {}
    if items.resolve().parent == out.resolve():
        return items.name, {}
    name = "items" + "".join(items.suffixes[-2 if items.suffix == ".gz" else -1 :])
    return name, {name: partial(shutil.copyfile, items)}


COMMANDS = inspect, split
