"""Subcommands for a paper: its table, and a feedback loop."""

from pathlib import Path
from typing import Any

import click

from popbias_pipeline.commands import shared
from popbias_pipeline.errors import UserError


def _words(context: Any, parameter: Any, values: tuple[str, ...]) -> list[str]:
    return list(dict.fromkeys(" ".join(values).replace(",", " ").split()))


@click.command()
@click.argument("folders", type=shared.FOLDER, nargs=-1)
@click.option(
    "--metrics",
    multiple=True,
    default=["ndcg,opportunity_gini,ieo,opportunity_gap"],
    callback=_words,
)
@click.option(
    "-k", "--k", "cutoffs", multiple=True, callback=_words, help="By default, the report's."
)
@click.option(
    "--baseline", "baselines", multiple=True, help="Up to three. By default, the first system."
)
@click.option(
    "--format", "form", type=click.Choice(["markdown", "latex", "csv"]), default="markdown"
)
@click.option("--alpha", type=click.FloatRange(0, 1), default=0.05, help="The level of the tests.")
@click.option("--run", "run_id", metavar="RUN_ID", help="By default, the latest that finished.")
@click.option("--to", type=shared.PATH, help="A file, in place of standard output.")
def table(
    folders: tuple[Path, ...],
    metrics: list[str],
    cutoffs: list[str],
    baselines: tuple[str, ...],
    form: str,
    alpha: float,
    run_id: str | None,
    to: Path | None,
) -> None:
    """Set the systems of runs or audits side by side, with paired tests.

    Each of FOLDERS is the --out of one. Those with the same split share their columns.
    """
    from popbias_pipeline.evaluation.metrics import ALL_METRICS
    from popbias_pipeline.io.formats.storage import write_text
    from popbias_pipeline.report.export import as_csv
    from popbias_pipeline.report.paper_table import paper_table
    from popbias_pipeline.runtime.stored import results_of
    from popbias_pipeline.workflows.significance import comparison, joined_by_split

    if unknown := [name for name in metrics if name not in ALL_METRICS]:
        raise UserError(f"No metric {unknown[0]!r}; there are {', '.join(ALL_METRICS)}.")
    if len(baselines) > 3 or not all(k.isdecimal() for k in cutoffs):
        raise click.UsageError("Give at most three baselines, and whole numbers as -k.")
    sources = {str(folder): results_of(folder, run_id) for folder in folders or [Path()]}
    found = comparison(joined_by_split(sources), metrics, list(map(int, cutoffs)), baselines)
    text = as_csv(found) if form == "csv" else paper_table(found, form, alpha)
    if to:
        write_text(to, text)
    else:
        click.echo(text.encode(), nl=False)


@click.command()
@click.argument("likes", type=shared.TABLE)
@click.option("--rounds", type=int, help="30 unless set.")
@click.option(
    "--cell",
    "names",
    multiple=True,
    callback=_words,
    help="By default untreated, recommended, most_popular and random; or those of --cells.",
)
@click.option("--seeds", default="0,1,2", help="Repeat every cell with each seed.")
@shared.results
@shared.cells
@shared.tracked
@shared.settings
def simulate(
    likes: Path,
    rounds: int | None,
    names: list[str],
    seeds: str,
    out: Path,
    cells: Path | None,
    tracked: bool,
    settings: dict[str, Any],
) -> None:
    """Let recommenders learn from their own clicks, over a table of true LIKES."""
    import pandas as pd

    from popbias_pipeline.commands.delivery import deliver
    from popbias_pipeline.core.blocks import cores
    from popbias_pipeline.core.overrides import nested
    from popbias_pipeline.core.workers import as_task, executor
    from popbias_pipeline.evaluation.references import REFERENCES
    from popbias_pipeline.io.formats.folders import refuse_other_results
    from popbias_pipeline.io.inputs.log import read_log
    from popbias_pipeline.report.simulation import compared, report_simulation
    from popbias_pipeline.runtime.loader import load_settings
    from popbias_pipeline.workflows.simulation import simulate

    flags = shared.given(cells_file=cells, simulate__rounds=rounds, data__repeats="drop")
    given = load_settings(nested({"seeds": seeds} | settings | flags))
    names = names or [*(given.cells if cells else ("untreated", "recommended")), *REFERENCES]
    if unknown := [name for name in names if name not in (*given.cells, *REFERENCES)]:
        raise UserError(
            f"No cell {unknown[0]!r}; there are {', '.join([*given.cells, *REFERENCES])}."
        )
    refuse_other_results(out, ["simulation"])
    log = read_log(likes, None, given.data, kind="likes")
    how = given.simulate
    jobs = [(name, given.cells.get(name), how, seed) for name in names for seed in given.seeds]
    # The untreated cell runs again with no memory of what was passed over, to tell that gain apart.
    pairs = compared(names, given.cells) if how.impressions == "all" else {}
    forgetful = how.model_copy(update={"impressions": "none"})
    extra = [
        (name, given.cells[name], forgetful, seed)
        for name in list(pairs.values())[:1]
        for seed in given.seeds
    ]
    with executor(min(given.workers or cores(), len(jobs)), given.dask) as pool:
        tasks = [pool.submit(as_task, job[0], simulate, log.rows, *job) for job in jobs + extra]
        tables = [task.result() for task in tasks]
    by_seed = pd.concat(tables[: len(jobs)], ignore_index=True)
    without_memory = pd.concat([by_seed[:0], *tables[len(jobs) :]], ignore_index=True)
    result = report_simulation(by_seed, without_memory, given.cells, how, log.readings)
    deliver(result, out, {"likes": likes}, given.mlflow if tracked else None)


COMMANDS = table, simulate
