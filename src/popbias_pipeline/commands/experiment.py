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
@shared.tracked
@shared.settings
def experiment(
    impressions: Path,
    train: Path | None,
    max_click_loss: float | None,
    max_revenue_loss: float | None,
    out: Path,
    fail_if: tuple[str, ...],
    as_json: bool,
    tracked: bool,
    settings: dict[str, Any],
) -> None:
    """Compare the arms of an online test. IMPRESSIONS has a row for each item that was shown."""
    from popbias_pipeline.commands.delivery import deliver
    from popbias_pipeline.config.files import FileOptions
    from popbias_pipeline.io.inputs.impressions import read_impressions
    from popbias_pipeline.recommender.preparation import prepare_files
    from popbias_pipeline.report.experiment import decision, report_experiment
    from popbias_pipeline.report.result import REPORT
    from popbias_pipeline.workflows.experiment import METRICS, read_out
    from popbias_pipeline.workflows.gate import Condition, experiment_verdicts

    conditions = [Condition.parse(text, METRICS) for text in fail_if]
    settings |= shared.given(
        experiment__max_click_loss=max_click_loss, experiment__max_revenue_loss=max_revenue_loss
    )
    options = FileOptions.of(settings)
    rows, reading = read_impressions(impressions, options.experiment)
    prepared = prepare_files(train, None, options) if train else None
    catalog = prepared.dataset.catalog if prepared else None
    found = read_out(rows, catalog, options.groups, options.experiment)
    gate = experiment_verdicts(conditions, found)

    readings = [reading, *prepared.readings] if prepared else [reading]
    result = report_experiment(found, readings, bool(train))
    inputs = {"impressions": impressions, "train": train}
    deliver(result, out, inputs, options.mlflow if tracked else None, quiet=as_json)
    met = [verdict for verdict in gate if verdict["met"]]
    if as_json:
        whole = {"passed": not met, "gate": gate, "report": str(out / REPORT)}
        whole["decision"] = " ".join(decision(found))
        click.echo(shared.as_json(whole | {"arms": found.arms, "differences": found.differences}))
    shared.close_gate(met)
