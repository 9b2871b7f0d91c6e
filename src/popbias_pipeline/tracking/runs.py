"""What goes to MLflow, from the parent process only: one run for each cell and seed."""

import logging
from collections.abc import Callable, Mapping
from itertools import chain, count
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import pandas as pd

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.cells.plan import Job
from popbias_pipeline.core.blocks import progress
from popbias_pipeline.core.overrides import WORDS
from popbias_pipeline.core.spec import Spec
from popbias_pipeline.io.formats.files import digest
from popbias_pipeline.models import Model
from popbias_pipeline.recommender.recommender import Recommender
from popbias_pipeline.recommender.repair import Repair
from popbias_pipeline.rerankers import AutoReranker
from popbias_pipeline.store.manifest import Manifest
from popbias_pipeline.tracking.mlflow_store import Point, Source, Store
from popbias_pipeline.tracking.outbox import Outbox

log = logging.getLogger(__name__)

UNUSED = "-"


LEARNT = "reranker.calibration"  # many numbers, which nobody sets or compares
LONGEST_LABEL = 10
SHORT_WORDS = {"pairwise": "pr", "pointwise": "pt", "baseline": "base", "sam_reg": "s+r"}


class Tracking(Spec):
    """The MLflow experiment, and the cells to log there as models."""

    experiment: str = "popbias"
    log_models: Annotated[tuple[str, ...], WORDS] = ()


class Results(NamedTuple):
    """What is logged of a finished job."""

    cell: Cell  # as it was trained, which may not be as it was declared
    losses: pd.DataFrame
    seconds: float
    metrics: pd.DataFrame | None


def points(metrics: pd.DataFrame) -> list[Point]:
    """`ndcg_at_10` and so on, at each row's `step` if it has one."""
    rows = metrics.itertuples()
    return [(f"{row.metric}_at_{row.k}", row.value, getattr(row, "step", 0)) for row in rows]


def track_audit(
    folder: Path, settings: Tracking, metrics: pd.DataFrame, files: Mapping[str, Path], report: Path
) -> str:
    """One run a system. In a trend, a period's step is its number. Returns where to look."""
    store = Store(folder.absolute(), settings.experiment)
    if "period" in metrics:
        metrics = metrics.assign(step=pd.factorize(metrics["period"], sort=True)[0])
    for name, file in files.items():
        run = store.start(
            _unused(name, store.names()),
            {"pipeline": "audit"},
            Source(file.name, str(file), digest(file)),
        )
        rows = metrics[metrics["cell"] == name]
        periods = {"first_period": metrics["period"].min().date()} if "period" in metrics else {}
        store.log(run, {"cell": name, "lists": file} | periods, points(rows))
        store.attach(run, report)
        store.end(run)
    return store.hint


def track_repair(
    folder: Path, settings: Tracking, repair: Repair, metrics: pd.DataFrame | None
) -> str:
    """Returns the URI of the repair as a model."""
    store = Store(folder.absolute(), settings.experiment)
    run = store.start(_unused("repair", store.names()), {"pipeline": "rerank"})
    params = _flat({"reranker": repair.reranker.model_dump(), "k": repair.k})
    store.log(run, params, () if metrics is None else points(metrics))
    uri = store.log_model(run, "repair", "repair", repair.save)
    store.end(run)
    return uri


class Tracker:
    """The MLflow runs of one run's jobs."""

    def __init__(
        self,
        folder: Path,
        settings: Tracking,
        manifest: Manifest,
        recommender: Callable[[str], Recommender],
    ) -> None:
        self._folder = folder
        self._settings = settings
        self._manifest = manifest
        self.store = Store(folder, settings.experiment)
        self._outbox = Outbox(self.store, folder, manifest.run_id, recommender)
        self._jobs: list[Job] = []
        self.unfinished: tuple[Job, ...] = ()

    def open(self, jobs: list[Job], source: Source) -> None:
        """Start an MLflow run for each job, with the settings that all of them share."""
        manifest = self._manifest
        settings = self._manifest.settings
        shared = _flat({key: settings[key] for key in ("split", "groups")})
        shared |= {"data": source.label, "data.sha256": source.sha256}
        shared |= {
            f"data.{key}": settings["data"][key] for key in ("k_core", "min_rating", "repeats")
        }
        tags = {"run_id": manifest.run_id, "pipeline": "+".join(manifest.pipelines)}
        taken = self.store.names()
        shared["pipeline"] = tags["pipeline"]
        for number, job in enumerate(progress(jobs, "opening MLflow run"), len(taken) + 1):
            run = manifest.mlflow_runs[job.namespace] = self.store.start(
                _unused(job.namespace, taken), tags, source
            )
            self._jobs.append(job)
            self.unfinished += (job,)
            self.store.log(
                run,
                shared | {"cell": job.name, "label": _label(number, job.name), "seed": job.seed},
            )

    def close(self, job: Job, results: Results | None, status: str = "FINISHED") -> None:
        """The cell's settings are logged only now, when it is known which model trained."""
        run = self._manifest.mlflow_runs[job.namespace]
        cell = results.cell if results else job.cell
        # Every cell logs every name, so that the comparison's rows line up.
        names = [key for other in self._manifest.settings["cells"].values() for key in _flat(other)]
        names += [f"model.{key}" for kind in Model.members.values() for key in kind.model_fields]
        names += [f"reranker.{key}" for key in AutoReranker.model_fields]
        params = dict.fromkeys(names, UNUSED) | _flat(cell.model_dump())
        params["chosen"] = cell.label if job.chosen and results else UNUSED
        del params["against"]
        self._outbox.post(
            "log", run, params, _points(results) if results else (), self._versions(job)
        )
        self._outbox.post("end", run, status)
        self.unfinished = tuple(other for other in self.unfinished if other is not job)

    def _versions(self, job: Job) -> dict[str, str]:
        names = ["train", "test", "popularity", f"{job.owner}.examples", f"{job.owner}.weights"]
        names += [f"{job.namespace}.recommendations", f"{job.namespace}.metrics"]
        found = {name: self._manifest.artifacts.get(name) for name in names}
        return {f"version.{n.rpartition('.')[2]}": a.version for n, a in found.items() if a}

    def finish(self) -> None:
        """Attach the report, log the models that were asked for, and send what is waiting."""
        report = self._manifest.artifacts.get("report")
        for job in self._jobs:
            run = self._manifest.mlflow_runs[job.namespace]
            if report:
                self._outbox.post("attach", run, report.path)
            if job in self.unfinished:  # only some of its nodes were asked for
                self.close(job, None)
            elif job.namespace in self._settings.log_models:
                self._outbox.post("log_model", run, job.name)
        self._outbox.flush()

    def abandon(self, failed: bool, namespace: str | None) -> None:
        """The jobs that an error struck have FAILED; those that were only stopped are KILLED."""
        for job in self.unfinished:
            struck = failed and namespace in (None, job.namespace, job.owner)
            self.close(job, None, "FAILED" if struck else "KILLED")

    def catch_up(self, other: Manifest, recommender: Callable[[str], Recommender]) -> None:
        """Log what an ended run could not, if it used this store, and close what it left open."""
        outbox = Outbox(self.store, self._folder, other.run_id, recommender)
        if any(map(self.store.status, {call[1] for call in outbox.waiting})):
            log.info("Logging the rest of run %s", other.run_id)
            outbox.flush()
        for run in other.mlflow_runs.values() if other.status == "running" else ():
            if self.store.status(run) == "RUNNING":
                self.store.end(run, "KILLED")


def _unused(name: str, taken: set[str]) -> str:
    """`cell`, then `cell (2)` and so on, so that MLflow's comparison tells them apart."""
    return next(n for n in chain([name], (f"{name} ({n})" for n in count(2))) if n not in taken)


def _label(number: int, cell: str) -> str:
    """MLflow's Compare plot cuts values at ten characters, and merges those that are alike."""
    for word, short in SHORT_WORDS.items():
        cell = cell.replace(word, short)
    return f"{number} {cell.replace('_', ' ')}"[:LONGEST_LABEL]


def _points(results: Results) -> list[Point]:
    losses = results.losses
    values = [("training_seconds", results.seconds, 0)]
    for term in losses.columns.drop("epoch"):
        # A closed-form model has no loss; NaN keeps its metric names like the others'.
        curve = list(zip(losses[term], losses["epoch"], strict=True)) or [(float("nan"), 0)]
        values += [(f"loss_{term}", value, epoch) for value, epoch in curve]
    return values + ([] if results.metrics is None else points(results.metrics))


def _flat(values: dict[str, Any]) -> dict[str, Any]:
    (flat,) = pd.json_normalize(values).to_dict("records")
    return {key: value for key, value in flat.items() if value is not None and LEARNT not in key}
