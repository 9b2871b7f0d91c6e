"""MLflow, called from this module and from the parent process only: one run for each job."""

import json
import logging
import os
import re
import shlex
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, NamedTuple
from urllib.parse import quote, urlsplit

import pandas as pd
import requests

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.cells.plan import Job
from popbias_pipeline.cells.recommender import Recommender
from popbias_pipeline.core.overrides import WORDS
from popbias_pipeline.core.spec import Spec
from popbias_pipeline.errors import UserError
from popbias_pipeline.models import Model
from popbias_pipeline.runtime.manifest import Manifest

log = logging.getLogger(__name__)

PROBE_SECONDS = 5
UNUSED = "-"


class Tracking(Spec):
    experiment: str = "popbias"
    log_models: Annotated[tuple[str, ...], WORDS] = ()


class Source(NamedTuple):
    """The log of a run."""

    label: str
    uri: str
    sha256: str


class Results(NamedTuple):
    cell: Cell  # as it was trained, which may not be as it was declared
    losses: pd.DataFrame
    seconds: float
    metrics: pd.DataFrame | None


class Tracker:
    def __init__(self, folder: Path, settings: Tracking, manifest: Manifest) -> None:
        self._folder, self._settings, self._manifest = folder, settings, manifest
        self._jobs: list[Job] = []
        self.unfinished: tuple[Job, ...] = ()
        given = os.environ.get("MLFLOW_TRACKING_URI")
        self._uri = given or f"sqlite:///{quote((folder / 'mlflow.db').as_posix(), safe='/: ')}"
        self._shown = re.sub(r"//[^/@]*@", "//", self._uri)  # without any password
        served = urlsplit(self._uri).scheme in ("http", "https")
        self.hint = (
            self._shown if served else f"mlflow ui --backend-store-uri {shlex.quote(self._shown)}"
        )
        os.environ.setdefault(
            "MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2"
        )  # the default waits for minutes
        with self._reported():
            if served:
                with suppress(requests.exceptions.SSLError):  # MLflow has its own settings for that
                    requests.get(f"{self._uri.rstrip('/')}/health", timeout=PROBE_SECONDS)
            import mlflow

            self._client = mlflow.MlflowClient(self._uri)
            found = self._client.get_experiment_by_name(settings.experiment)
            if found and found.lifecycle_stage == "deleted":
                raise UserError(
                    "That MLflow experiment was deleted. Restore it, or set mlflow.experiment."
                )
            store = None if served else (folder / "mlruns").as_uri()
            self._experiment = (
                found.experiment_id
                if found
                else self._client.create_experiment(settings.experiment, store)
            )

    @contextmanager
    def _reported(self) -> Iterator[None]:
        try:
            yield
        except UserError:
            raise
        except Exception as error:  # each kind of store raises its own
            cause = "no answer" if isinstance(error, requests.RequestException) else str(error)
            raise UserError(
                f"Cannot log to MLflow at {self._shown}: {cause.partition(chr(10))[0][:200]}. "
                "Check the store, or unset MLFLOW_TRACKING_URI to use a local mlflow.db."
            ) from None

    def open(self, jobs: list[Job], source: Source) -> None:
        from mlflow.entities import Dataset, DatasetInput

        manifest, settings = self._manifest, self._manifest.settings
        uri = json.dumps({"uri": source.uri})
        dataset = Dataset(source.label, source.sha256[:32], "local", uri)
        shared = _flat({key: settings[key] for key in ("split", "groups")})
        shared |= {"data": source.label, "data.sha256": source.sha256}
        shared |= {f"data.{key}": settings["data"][key] for key in ("k_core", "min_rating")}
        tags = {"run_id": manifest.run_id, "pipeline": "+".join(manifest.pipelines)}
        with self._reported():
            for job in jobs:
                created = self._client.create_run(
                    self._experiment, tags=tags, run_name=job.namespace
                )
                run = manifest.mlflow_runs[job.namespace] = created.info.run_id
                self._jobs.append(job)
                self.unfinished += (job,)
                self._log_params(run, shared | {"cell": job.name, "seed": job.seed})
                self._client.log_inputs(run, [DatasetInput(dataset)])

    def _log_params(self, run: str, params: dict[str, Any]) -> None:
        from mlflow.entities import Param

        self._client.log_batch(run, params=[Param(key, str(params[key])) for key in sorted(params)])

    def close(self, job: Job, results: Results | None, status: str = "FINISHED") -> None:
        """The cell's settings are logged only now, when it is known which model trained."""
        run, cell = self._manifest.mlflow_runs[job.namespace], results.cell if results else job.cell
        # Every cell logs every name, so that the comparison's rows line up.
        names = [key for other in self._manifest.settings["cells"].values() for key in _flat(other)]
        names += [f"model.{key}" for kind in Model.members.values() for key in kind.model_fields]
        params = dict.fromkeys(names, UNUSED) | _flat(cell.model_dump())
        params["chosen"] = cell.label if job.chosen and results else UNUSED
        del params["against"]
        with self._reported():
            self._log_params(run, params)
            if results:
                self._log_results(run, job, results)
            self._client.set_terminated(run, status)
        self.unfinished = tuple(other for other in self.unfinished if other is not job)

    def _log_results(self, run: str, job: Job, results: Results) -> None:
        from mlflow.entities import Metric, RunTag

        now = int(time.time() * 1000)
        losses, values = results.losses, [("training_seconds", results.seconds, 0)]
        for term in losses.columns.drop("epoch"):
            # A closed-form model has no loss; NaN keeps its metric names like the others'.
            curve = list(zip(losses[term], losses["epoch"], strict=True)) or [(float("nan"), 0)]
            values += [(f"loss_{term}", value, epoch) for value, epoch in curve]
        if (scores := results.metrics) is not None:
            values += [(f"{row.metric}_at_{row.k}", row.value, 0) for row in scores.itertuples()]
        names = ["train", "test", "popularity", f"{job.owner}.examples", f"{job.owner}.weights"]
        names += [f"{job.namespace}.recommendations", f"{job.namespace}.metrics"]
        tags = [
            RunTag(f"version.{name.rpartition('.')[2]}", artifact.version)
            for name in names
            if (artifact := self._manifest.artifacts.get(name))
        ]
        metrics = [Metric(key, float(value), now, int(step)) for key, value, step in values]
        self._client.log_batch(run, metrics=metrics, tags=tags)

    def finish(self, recommender: Callable[[Job], Recommender]) -> None:
        report = self._manifest.artifacts.get("report")
        with self._reported():
            for job in self._jobs:
                run = self._manifest.mlflow_runs[job.namespace]
                if report:
                    self._client.log_artifact(run, str(self._folder / report.path))
                if job in self.unfinished:  # only some of its nodes were asked for
                    self.close(job, None)
                elif job.namespace in self._settings.log_models:
                    self._log_model(run, job, recommender(job))

    def _log_model(self, run: str, job: Job, recommender: Recommender) -> None:
        import mlflow

        columns = {"user_id": "string", "item_id": "string", "rank": "integer"}
        columns |= {"score": "float", "fallback": "boolean"}
        outputs = [mlflow.types.ColSpec(kind, name) for name, kind in columns.items()]
        signature = mlflow.models.ModelSignature(
            mlflow.types.Schema(outputs[:1]),
            mlflow.types.Schema(outputs),
            mlflow.types.ParamSchema([mlflow.types.ParamSpec("k", "long", 10)]),
        )
        before = mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else None
        mlflow.set_tracking_uri(self._uri)
        try:
            with tempfile.TemporaryDirectory() as scratch, mlflow.start_run(run, self._experiment):
                recommender.save(Path(scratch, "cell"))
                logged = mlflow.pyfunc.log_model(
                    name=job.name,
                    python_model=str(Path(__file__).with_name("mlflow_model.py")),
                    signature=signature,
                    artifacts={"cell": str(Path(scratch, "cell"))},
                    pip_requirements=[f"popbias-pipeline=={version('popbias-pipeline')}"],
                )
        finally:
            mlflow.set_tracking_uri(before)
        log.info("%s is logged as the MLflow model %s", job.name, logged.model_uri)

    def abandon(self, failed: bool, namespace: str | None) -> None:
        """The jobs that an error struck have FAILED; those that were only stopped are KILLED."""
        for job in self.unfinished:
            struck = failed and namespace in (None, job.namespace, job.owner)
            self.close(job, None, "FAILED" if struck else "KILLED")

    def close_dead(self, other: Manifest) -> None:
        from mlflow.exceptions import MlflowException

        for run in other.mlflow_runs.values():
            with suppress(MlflowException):  # that run may have used another store
                if self._client.get_run(run).info.status == "RUNNING":
                    self._client.set_terminated(run, "KILLED")


def _flat(values: dict[str, Any]) -> dict[str, Any]:
    (flat,) = pd.json_normalize(values).to_dict("records")
    return {key: value for key, value in flat.items() if value is not None}
