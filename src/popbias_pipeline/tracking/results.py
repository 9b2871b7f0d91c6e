"""A command's result in MLflow: one run for each of its systems."""

from collections.abc import Mapping
from pathlib import Path

from popbias_pipeline.evaluation.references import BUY_AGAIN, REFERENCES
from popbias_pipeline.io.formats.databases.table import Location
from popbias_pipeline.io.formats.files import digest
from popbias_pipeline.recommender.repair import Repair
from popbias_pipeline.report.result import REPORT, Result
from popbias_pipeline.tracking.mlflow_store import Source, Store
from popbias_pipeline.tracking.records import flat, points, short_name, unused_name
from popbias_pipeline.tracking.settings import Tracking


def track(
    result: Result,
    command: str,
    folder: Path,
    inputs: Mapping[str, Location],
    settings: Tracking,
    model: Repair | None = None,
) -> list[str]:
    """Log a result that was published in `folder`. Returns lines that say where to find it."""
    store = Store(folder.absolute(), settings.experiment)
    sources = [Source(place.name, str(place), digest(place)) for place in inputs.values()]
    params = flat(result.settings) | {f"input.{name}": place for name, place in inputs.items()}
    lines = [f"MLflow: {store.hint}"]
    names = result.figures["cell"].unique().tolist()
    for name, figures in result.figures.groupby("cell", sort=False):
        if (
            command == "audit"
            and name in (*REFERENCES, BUY_AGAIN)
            and f"lists.{name}" not in inputs
        ):
            continue
        run = store.start(unused_name(str(name), store.names()), {"pipeline": command}, sources)
        status = "FAILED"
        try:
            store.log(run, params | {"cell": short_name(str(name), names)}, points(figures))
            if result.has_report:
                store.attach(run, folder / REPORT)
            if model:
                lines.append(f"Model:  {store.log_model(run, 'repair', model)}")
            status = "FINISHED"
        finally:
            store.end(run, status)
    return lines
