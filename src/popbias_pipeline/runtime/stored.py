"""A run that has ended, opened through its manifest."""

import hashlib
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from kedro.io import DataCatalog, Version

from popbias_pipeline.cells.cell import OF_TREATMENT, Cell
from popbias_pipeline.cells.plan import Job, namespace
from popbias_pipeline.config.run import Settings
from popbias_pipeline.data.cut import Cut
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.settings import EvaluationSettings
from popbias_pipeline.io.formats.folders import latest, read_again_if_moved
from popbias_pipeline.recommender.migrations import cut_of_format_4
from popbias_pipeline.recommender.options import Options, Schema
from popbias_pipeline.recommender.recommender import Recommender
from popbias_pipeline.report.notebook import in_a_notebook
from popbias_pipeline.runtime import datasets
from popbias_pipeline.store.manifest import Manifest
from popbias_pipeline.workflows.significance import Results, Stored


class StoredRun:
    """`catalog` is a Kedro catalog of this run's artifacts, each at this run's version.

    It opens without the run's plug-ins: only a cell that is served needs its own.
    """

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self._folder = folder
        self.manifest = manifest

    @cached_property
    def catalog(self) -> DataCatalog:
        """Every artifact of the run, by its name in the DAG."""
        return DataCatalog(
            {
                name: getattr(datasets, artifact.type)(
                    filepath=(self._folder / artifact.path).parents[1].as_posix(),
                    version=Version(artifact.version, None),
                )
                for name, artifact in self.manifest.artifacts.items()
            }
        )

    def __repr__(self) -> str:
        return f"<Run {self.manifest.run_id}: {', '.join(self.manifest.cells)}>"

    def _repr_html_(self) -> str | None:
        if "report" not in self.manifest.artifacts:
            return None
        plot = "trade_off_plot" if "curves" in self.manifest.artifacts else "bands_plot"
        report, picture = (
            (self._folder / self.manifest.artifacts[name].path).read_bytes()
            for name in ("report", plot if plot in self.manifest.artifacts else "exposure_plot")
        )
        return in_a_notebook(report.decode(), picture)

    @datasets.plain_errors()
    def load(self, name: str) -> Any:
        """One artifact, or a message that says why it cannot be read."""
        return self.catalog.load(name)

    @cached_property
    def settings(self) -> Settings:
        """The settings that the run had. They need its plug-ins."""
        return Settings.parse(self.manifest.settings)

    @property
    def cells(self) -> dict[str, Cell]:
        """The run's cells, as they were declared."""
        return {name: self.settings.cells[name] for name in self.manifest.cells}

    def recommender(self, cell: str | None = None) -> Recommender:
        """The named cell, or else the run's last, with the run's first seed."""
        run = self.manifest.run_id
        names = self.manifest.cells
        name = cell or "".join(names[-1:])
        if name not in names:
            raise UserError(f"Run {run} has no cell {cell!r}; it has {', '.join(names) or 'none'}.")
        # Other cells are compared as they are stored: to parse them would need their plug-ins.
        declared = self.manifest.settings["cells"]
        own = declared[name]
        shared = {key: own[key] for key in OF_TREATMENT if key in own}
        owner = next(other for other in names if declared[other] | shared == own)
        job = Job(name, Cell.parse(own), self.manifest.settings["seeds"][0], name, owner)
        for needed in filter(None, [*_served_from(job), job.chosen]):
            if not self.catalog.exists(needed):
                raise UserError(
                    f"Run {run} lacks {needed}. Finish it: popbias run --resume {run}. A stored "
                    "run has no entry that you swapped for a stock dataset."
                )
        stored = self.manifest.settings
        options = Options.parse({name: stored[name] for name in ("data", "groups", "evaluation")})
        return recommender_of(job, self.catalog, options)


def _served_from(job: Job) -> list[str]:
    names = ["train", "popularity", f"{job.owner}.weights"]
    return [*names, f"{job.namespace}.prices"] if job.cell.reranker else names


@datasets.plain_errors()
def recommender_of(job: Job, catalog: DataCatalog, options: Options) -> Recommender:
    """A job's recommender, from the artifacts that its nodes saved."""
    train, popularity, weights, *priced = map(catalog.load, _served_from(job))
    prices = priced[0]["price"].to_numpy() if priced else np.zeros(len(popularity), np.float32)
    cell = catalog.load(job.chosen) if job.chosen else job.cell
    items = catalog.load("items") if "items" in catalog and catalog.exists("items") else None
    cut = Cut.of_table(catalog.load("cut")) if "cut" in catalog else cut_of_format_4(train)
    dataset = Dataset.of(train, popularity, items, cut)
    k = options.evaluation.k
    return Recommender(cell, dataset, weights, prices, k, schema=Schema.of(options))


def open_run(folder: Path | str = ".", run_id: str | None = None) -> StoredRun:
    """Open a stored run.

    Args:
        folder: The run's `--out`, or the Kedro project.
        run_id: By default, that of the latest run that finished.
    """
    folder = Path(folder).absolute()
    return StoredRun(folder, Manifest.read(folder, run_id))


@datasets.plain_errors()
def results_of(folder: Path, run_id: str | None = None) -> Results:
    """What an audit, or else a run, left in a folder. It needs none of their plug-ins."""
    if latest(folder / "summary.parquet").is_file() and not run_id:
        return read_again_if_moved(lambda: _audit_results(folder))
    run = open_run(folder, run_id)
    if "table3" not in run.manifest.artifacts:
        raise UserError(f"Run {run.manifest.run_id} scored nothing, so it has no table.")
    load = run.catalog.load
    seeds = run.manifest.settings["seeds"]

    def tables(cell: str, kind: str) -> list[pd.DataFrame]:
        return [load(f"{namespace(cell, seed, seeds)}.{kind}") for seed in seeds]

    return _results(load("summary"), run.manifest.cells, tables)


def _audit_results(folder: Path) -> Results:
    def load(name: str) -> pd.DataFrame:
        return pd.read_parquet(latest(folder / f"{name}.parquet"))

    summary = load("summary")
    cells = load("checks")["cell"].tolist()

    def tables(cell: str, kind: str) -> list[pd.DataFrame]:
        name = f"{cell}/{kind}" if len(cells) > 1 else kind
        return [load(name)] if latest(folder / f"{name}.parquet").is_file() else []

    found = _results(summary, cells, tables)
    if not load("summary").equals(summary):
        raise ValueError(f"{folder} was written to while it was read")
    return found


def _results(
    summary: pd.DataFrame,
    cells: list[str],
    tables: Callable[[str, str], list[pd.DataFrame]],
) -> Results:
    def scored(cell: str) -> Stored:
        metrics, per_user, draws = (tables(cell, kind) for kind in Stored._fields)
        return Stored(metrics, [own[own["test_items"] > 0] for own in per_user], draws)

    systems = {cell: scored(cell) for cell in cells}
    items = tables(cells[0], "per_item")[0].query("popularity > 0").drop_duplicates("item_id")
    users = systems[cells[0]].per_user[0].drop_duplicates("user_id")
    sizes = items[["item_id", "popularity", "test_users"]], users[["user_id", "test_items"]]
    split = hashlib.sha256("".join(table.to_csv(index=False) for table in sizes).encode())
    return Results(
        summary,
        systems,
        EvaluationSettings(cutoffs=tuple(summary["k"].unique().tolist())).k,
        split.hexdigest(),
    )
