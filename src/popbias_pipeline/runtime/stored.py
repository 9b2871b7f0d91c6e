"""A run that has ended, opened through its manifest."""

from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from kedro.io import DataCatalog, Version

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.cells.plan import Job, namespace
from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.references import REFERENCES
from popbias_pipeline.recommender.recommender import Recommender
from popbias_pipeline.runtime import datasets
from popbias_pipeline.runtime.config import Settings
from popbias_pipeline.runtime.manifest import Manifest
from popbias_pipeline.workflows.significance import Results, Stored


class StoredRun:
    """`catalog` is a Kedro catalog of this run's artifacts, each at this run's version.

    It opens without the run's plug-ins: only a cell that is served needs its own.
    """

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self._folder, self.manifest = folder, manifest

    @cached_property
    def catalog(self) -> DataCatalog:
        return DataCatalog(
            {
                name: getattr(datasets, artifact.type)(
                    filepath=(self._folder / artifact.path).parents[1].as_posix(),
                    version=Version(artifact.version, None),
                )
                for name, artifact in self.manifest.artifacts.items()
            }
        )

    @cached_property
    def settings(self) -> Settings:
        return Settings.parse(self.manifest.settings)

    @property
    def cells(self) -> dict[str, Cell]:
        return {name: self.settings.cells[name] for name in self.manifest.cells}

    def recommender(self, cell: str | None = None) -> Recommender:
        """The named cell, or else the run's last, with the run's first seed."""
        run, names, declared = self.manifest.run_id, self.manifest.cells, self.manifest.settings
        name = cell or "".join(names[-1:])
        if name not in names:
            raise UserError(f"Run {run} has no cell {cell!r}; it has {', '.join(names) or 'none'}.")
        own = declared["cells"][name]
        shared = {key: own[key] for key in ("reranker", "against")}
        owner = next(other for other in names if declared["cells"][other] | shared == own)
        job = Job(name, Cell.parse(own), declared["seeds"][0], name, owner)
        for needed in filter(None, [*_served_from(job), job.chosen]):
            if not self.catalog.exists(needed):
                raise UserError(
                    f"Run {run} lacks {needed}. Finish it: popbias run --resume {run}. A stored "
                    "run has no entry that you swapped for a stock dataset."
                )
        return recommender_of(job, self.catalog)


def _served_from(job: Job) -> list[str]:
    prices = [f"{job.namespace}.prices"] * bool(job.cell.reranker)
    return ["train", "popularity", f"{job.owner}.weights", *prices]


@datasets.plain_errors()
def recommender_of(job: Job, catalog: DataCatalog) -> Recommender:
    train, popularity, weights, *priced = map(catalog.load, _served_from(job))
    prices = priced[0]["price"].to_numpy() if priced else np.zeros(len(popularity), np.float32)
    cell = catalog.load(job.chosen) if job.chosen else job.cell
    return Recommender(cell, train, popularity, weights, prices)


def open_run(folder: Path | str = ".", run_id: str | None = None) -> StoredRun:
    """A run that was stored under `folder`: by default, the latest that finished."""
    folder = Path(folder).absolute()
    return StoredRun(folder, Manifest.read(folder, run_id))


@datasets.plain_errors()
def results_of(folder: Path, run_id: str | None = None) -> Results:
    """What an audit, or else a run, left in a folder. It needs none of their plug-ins."""
    if (folder / "summary.parquet").is_file() and not run_id:
        summary = pd.read_parquet(folder / "summary.parquet")
        names = [name for name in summary["cell"].unique() if name not in REFERENCES]
        homes = {name: folder / name if len(names) > 1 else folder for name in names}
        systems = {
            name: Stored(
                *(
                    list(map(pd.read_parquet, home.glob(f"{kind}.parquet")))
                    for kind in Stored._fields
                )
            )
            for name, home in homes.items()
        }
        return Results(summary, systems, int(pd.read_parquet(folder / "table3.parquet")["k"][0]))
    run = open_run(folder, run_id)
    if "table3" not in run.manifest.artifacts:
        raise UserError(f"Run {run.manifest.run_id} scored nothing, so it has no table.")
    load, seeds = run.catalog.load, run.manifest.settings["seeds"]
    systems = {
        name: Stored(
            *(
                [load(f"{namespace(name, s, seeds)}.{kind}") for s in seeds]
                for kind in Stored._fields
            )
        )
        for name in run.manifest.cells
    }
    return Results(load("summary"), systems, int(load("table3")["k"][0]))
