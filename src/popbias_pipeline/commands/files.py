"""Subcommands that work on plain files, with no run."""

import json
from pathlib import Path
from typing import Any

import click

from popbias_pipeline.commands import shared
from popbias_pipeline.errors import UserError

train_file = click.option(
    "--train", type=shared.PATH, required=True, help="What the system learnt from."
)
results = click.option("--out", type=shared.FOLDER, required=True, help="The folder to write to.")
form = click.option("--format", "form", type=click.Choice(["parquet", "csv"]), default="parquet")


@click.command()
@shared.log_file
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@shared.settings
def inspect(file: Path | None, as_json: bool, settings: dict[str, Any]) -> None:
    """Show how FILE is read, and how long-tailed it is."""
    from popbias_pipeline.core.overrides import nested
    from popbias_pipeline.runtime.config import Options
    from popbias_pipeline.studies.inspection import inspect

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
@results
@form
@shared.settings
def split(file: Path | None, out: Path, form: str, settings: dict[str, Any]) -> None:
    """Write train and test files, for another system to train on."""
    from popbias_pipeline.core.overrides import nested
    from popbias_pipeline.core.storage import write_table
    from popbias_pipeline.data.ingest import ingest
    from popbias_pipeline.data.split import cut
    from popbias_pipeline.runtime.config import Options

    options = Options.parse(nested(settings | shared.given(data__path=file)))
    prefix = "validation_" * (options.split.score_on == "validation")
    paths = [out / f"{prefix}{name}.{form}" for name in ("train", "test")]
    _spare(paths, options.data.path, options.data.test)
    data = ingest(options.data)
    parts = cut(data.rows, options.split, data.given_test, options.evaluation.users).announced()
    for path, rows in zip(paths, parts[:2], strict=True):
        write_table(path, rows)
        click.echo(f"{path}: {len(rows):,} rows")


@click.command()
@train_file
@click.option("--test", type=shared.PATH, required=True, help="What its users chose later.")
@click.option(
    "--recommendations",
    type=shared.PATH,
    required=True,
    multiple=True,
    help="User, item, and rank or score. Repeat it to compare systems with the first.",
)
@results
@shared.settings
def audit(
    train: Path, test: Path, recommendations: tuple[Path, ...], out: Path, settings: dict[str, Any]
) -> None:
    """Measure the accuracy and bias of any system's lists."""
    _audit(
        train, test, dict(zip(_names(recommendations), recommendations, strict=True)), out, settings
    )


@click.command()
@train_file
@click.option("--candidates", type=shared.PATH, required=True, help="User, item and score.")
@click.option("--reranker", default="exposure", help="exposure, xquad, calibrated or compensation.")
@click.option("-k", "--k", default=10, help="The length of a list.")
@click.option("--test", type=shared.PATH, help="With it, the cost is measured too.")
@results
@form
@shared.settings
def rerank(
    train: Path,
    candidates: Path,
    reranker: str,
    k: int,
    test: Path | None,
    out: Path,
    form: str,
    settings: dict[str, Any],
) -> None:
    """Make fairer lists from any system's scored candidates.

    The re-ranker's own settings go under `reranker`: --set reranker.strength=0.5
    """
    from popbias_pipeline import api
    from popbias_pipeline.core.storage import write_table

    own = [key for key in settings if key.startswith("reranker.")]
    treatment = {"kind": reranker} | {key.partition(".")[2]: settings.pop(key) for key in own}
    path = out / f"recommendations.{form}"
    _spare([path], train, candidates, test)
    lists = api.rerank(train, candidates, treatment, k=k, settings=settings)
    write_table(path, lists)
    click.echo(f"Lists:  {path}")
    if test:
        systems = {"original": candidates, "reranked": lists}
        _audit(train, test, systems, out, {"evaluation.cutoffs": [k]} | settings)


def _audit(
    train: Path, test: Path, systems: dict[str, Any], out: Path, settings: dict[str, Any]
) -> None:
    from popbias_pipeline import api

    found = api.audit(train, test, systems, settings=settings)
    found.save(out)
    click.echo(f"{found}\n\nReport: {out / 'report.html'}")


def _names(paths: tuple[Path, ...]) -> list[str]:
    """Files' own names or, where those are alike, the nearest folders' that differ."""
    from popbias_pipeline.evaluation.references import REFERENCES

    parts = [
        (*p.absolute().parts[1:-1], p.name.removesuffix(".gz").rsplit(".", 1)[0]) for p in paths
    ]
    for level in zip(*map(reversed, parts), strict=False):
        if len(set(level)) == len(paths):
            return [f"{name}_lists" if name in REFERENCES else name or "lists" for name in level]
    return [f"lists_{n}" for n in range(1, len(paths) + 1)]


def _spare(outputs: list[Path], *inputs: Path | None) -> None:
    for path in outputs:
        if path.resolve() in [given.resolve() for given in inputs if given]:
            raise UserError(f"That would overwrite the input {path}. Use another --out.")


COMMANDS = inspect, split, audit, rerank
