"""A run that has ended, opened through its manifest."""

from pathlib import Path

import numpy as np
from kedro.io import DataCatalog, Version

from popbias_pipeline.config import Settings
from popbias_pipeline.errors import UserError
from popbias_pipeline.plan import plan
from popbias_pipeline.recommender import Recommender
from popbias_pipeline.runtime import datasets
from popbias_pipeline.runtime.manifest import Manifest


class StoredRun:
    """`catalog` is a Kedro catalog of this run's artifacts, each at this run's version."""

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.manifest, self.settings = manifest, Settings.parse(manifest.settings)
        self.cells = self.settings.cells_of(manifest.pipelines)
        self.catalog = DataCatalog(
            {
                name: getattr(datasets, artifact.type)(
                    filepath=(folder / artifact.path).parents[1].as_posix(),
                    version=Version(artifact.version, None),
                )
                for name, artifact in manifest.artifacts.items()
            }
        )

    def recommender(self, cell: str | None = None) -> Recommender:
        """The named cell, or else the run's last, with the run's first seed."""
        jobs = {job.name: job for job in plan(self.cells, self.settings.seeds[:1])}
        run, job = self.manifest.run_id, jobs.get(cell or list(jobs)[-1])
        if job is None:
            raise UserError(f"Run {run} has no cell {cell!r}; it has {', '.join(jobs)}.")
        names = ["train", "popularity", f"{job.owner}.weights"]
        names += [f"{job.name}.prices"] * bool(job.cell.reranker)
        for name in names:
            if not self.catalog.exists(name):
                raise UserError(f"Run {run} lacks {name}. Finish it: popbias run --resume {run}")
        train, popularity, weights, *priced = map(self.catalog.load, names)
        prices = priced[0]["price"].to_numpy() if priced else np.zeros(len(popularity), np.float32)
        return Recommender(job.cell, train, popularity, weights, prices)


def open_run(folder: Path | str = ".", run_id: str | None = None) -> StoredRun:
    """A run that was stored under `folder`: by default, the latest that finished."""
    folder = Path(folder).absolute()
    return StoredRun(folder, Manifest.read(folder, run_id))
