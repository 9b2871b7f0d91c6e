"""`popbias experiment`: read out an online test."""

from pathlib import Path
from typing import Any

import click

from popbias_pipeline.commands import shared


@click.command()
@click.argument("impressions", type=shared.TABLE)
@click.option(
    "--train", type=shared.TABLE, help="For popularity; else the control's clicks tell it."
)
@click.option("--max-click-loss", callback=shared.share, help="The budget: 3% unless set.")
@click.option("--max-revenue-loss", callback=shared.share, help="The same for revenue.")
@shared.results
@click.option(
    "--fail-if",
    multiple=True,
    metavar="CONDITION",
    help="A change against the control, 'click_rate<-3%', or a level. The exit status is 3 if it "
    "is met, and 4 if the data cannot tell.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@shared.settings
def experiment(
    impressions: Path,
    train: Path | None,
    max_click_loss: float | None,
    max_revenue_loss: float | None,
    out: Path,
    fail_if: tuple[str, ...],
    as_json: bool,
    settings: dict[str, Any],
) -> None:
    """Compare the arms of an online test. IMPRESSIONS has a row for each item that was shown."""
    from popbias_pipeline.io.columns.reading import as_tables
    from popbias_pipeline.io.formats.folders import Files, publish
    from popbias_pipeline.io.inputs.impressions import read_impressions
    from popbias_pipeline.report.experiment import experiment_page, in_words
    from popbias_pipeline.report.inputs import Inputs
    from popbias_pipeline.runtime.external import ExternalSystem
    from popbias_pipeline.workflows.experiment import METRICS, read_out
    from popbias_pipeline.workflows.gate import Condition, experiment_verdicts

    conditions = [Condition.parse(text, METRICS) for text in fail_if]
    settings |= shared.given(
        experiment__max_click_loss=max_click_loss, experiment__max_revenue_loss=max_revenue_loss
    )
    system = ExternalSystem(train, None, settings)
    options = system.options
    rows, reading = read_impressions(impressions, options.experiment)
    catalog = system.dataset.catalog if train else None
    found = read_out(rows, catalog, options.groups, options.experiment)
    gate = experiment_verdicts(conditions, found)

    inputs = Inputs(*as_tables([reading, *system.readings]))
    files: Files = {
        "differences.parquet": found.differences,
        "arms.parquet": found.arms,
        "report.html": experiment_page(found, inputs, bool(train)),
    }
    publish(out, {"experiment": files}, filter(None, [impressions, train]))
    met = [verdict for verdict in gate if verdict["met"]]
    report = out / "report.html"
    if as_json:
        tables = {"arms": found.arms, "differences": found.differences}
        click.echo(
            shared.as_json({"passed": not met, "gate": gate, "report": str(report), **tables})
        )
    else:
        click.echo(f"{in_words(found, bool(train))}\n\nReport: {report}")
    shared.close_gate(met)
