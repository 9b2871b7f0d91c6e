"""The one module that calls MLflow."""

import json
import os
import re
import shlex
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlsplit

import click
import requests
from filelock import FileLock

from popbias_pipeline.errors import UserError
from popbias_pipeline.io.formats.databases import urls
from popbias_pipeline.io.formats.storage import whole_file
from popbias_pipeline.recommender import Recommender
from popbias_pipeline.recommender.repair import Repair

PROBE_SECONDS = 5
RUNS_PER_PAGE = 1000
NO_PART_OF_A_KEY = re.compile(r"[^\w. -]")  # which a file's name may have
DELETED = "DELETED"  # our own status, beside MLflow's
Point = tuple[str, float, int]  # a metric's name, value and step


class Source(NamedTuple):
    """An input of a run."""

    label: str
    uri: str
    sha256: str


class StoreError(UserError):
    """MLflow did not take what it was given."""


class Store:
    """An experiment at MLFLOW_TRACKING_URI, or else in the folder's own `mlflow.db`."""

    def __init__(self, folder: Path, experiment: str) -> None:
        self._file = folder / "mlflow.db"
        self._given = os.environ.get("MLFLOW_TRACKING_URI")
        self._uri = self._given or _sqlite(self._file)
        self._shown = urls.shown(self._uri) if "://" in self._uri else self._uri
        served = urlsplit(self._uri).scheme in ("http", "https")
        self.hint = (
            self._shown if served else f"mlflow ui --backend-store-uri {shlex.quote(self._shown)}"
        )
        self._artifacts = _artifacts_of(self._uri) if self._given else (folder / "mlruns").as_uri()
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")  # the default takes minutes
        os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
        for name in ("MLFLOW_UV_AUTO_DETECT", "MLFLOW_LOG_UV_FILES"):  # of the working folder
            os.environ.setdefault(name, "false")
        with self._reported():
            if served:
                with suppress(requests.exceptions.SSLError):  # MLflow has its own settings for that
                    requests.get(f"{self._uri.rstrip('/')}/health", timeout=PROBE_SECONDS)
            import mlflow

            if not self._given and not self._file.exists():
                _create(self._file)
            self._client = mlflow.MlflowClient(self._uri)
            found = self._client.get_experiment_by_name(experiment)
            if found and found.lifecycle_stage == "deleted":
                raise UserError(
                    "That MLflow experiment was deleted. Restore it, or set mlflow.experiment."
                )
            # MLflow stores absolute paths, and has no call that changes them. So in a folder that
            # was moved or copied, the old experiment is renamed, and its runs are logged to a new
            # one.
            self._left_behind = None
            if found and not self._given and _is_elsewhere(found.artifact_location, folder):
                self._left_behind = found.experiment_id
                name = f"{experiment} (before move {found.experiment_id})"
                self._client.rename_experiment(found.experiment_id, name)
                found = None
            create = self._client.create_experiment
            self._experiment = found.experiment_id if found else create(experiment, self._artifacts)

    @contextmanager
    def _reported(self) -> Iterator[None]:
        try:
            yield
        except UserError:
            raise
        except Exception as error:  # each kind of store raises its own
            cause = "no answer" if isinstance(error, requests.RequestException) else str(error)
            cause = urls.without_secrets(cause.partition("\n")[0], self._uri)[:200]
            mend = "Move that file away, and a new one is made."
            if "out-of-date database schema" in cause:
                cause = "another version of MLflow wrote it"
                mend = f"Back it up, then run: mlflow db upgrade {shlex.quote(self._shown)}"
            elif getattr(error, "error_code", None) == "INVALID_PARAMETER_VALUE":
                mend = "The store itself is sound."
            elif self._given:
                mend = "Check the store, or unset MLFLOW_TRACKING_URI to use a local mlflow.db."
            elif "full" in cause:
                mend = "Free some space."
            raise StoreError(f"Cannot log to MLflow at {self._shown}: {cause}. {mend}") from None

    def names(self) -> set[str]:
        """Of all the experiment's runs."""
        names: set[str] = set()
        token = None
        with self._reported():
            while True:
                page = self._client.search_runs(
                    [self._experiment], max_results=RUNS_PER_PAGE, page_token=token
                )
                names |= {run.info.run_name for run in page}
                if not (token := page.token):
                    return names

    def start(self, name: str, tags: Mapping[str, str], sources: Iterable[Source] = ()) -> str:
        """Open a run, and return its id."""
        from mlflow.entities import Dataset, DatasetInput

        with self._reported():
            run = self._client.create_run(self._experiment, tags=tags, run_name=name).info.run_id
            for source in sources:
                uri = json.dumps({"uri": source.uri})
                dataset = Dataset(source.label, source.sha256[:32], "local", uri)
                self._client.log_inputs(run, [DatasetInput(dataset)])
        return run

    def log(
        self,
        run: str,
        params: Mapping[str, Any],
        metrics: Iterable[Point] = (),
        tags: Mapping[str, str] | None = None,
    ) -> None:
        """Log parameters, metrics and tags in one call."""
        from mlflow.entities import Metric, Param, RunTag

        now = int(time.time() * 1000)
        named = {NO_PART_OF_A_KEY.sub("_", key)[:250]: str(value) for key, value in params.items()}
        with self._reported():
            self._client.log_batch(
                run,
                [Metric(key, float(value), now, int(step)) for key, value, step in metrics],
                [Param(key, value) for key, value in sorted(named.items())],
                [RunTag(*tag) for tag in (tags or {}).items()],
            )

    def attach(self, run: str, file: Path | str) -> None:
        """Copy a file to the run's artifacts."""
        with self._reported():
            self._client.log_artifact(run, str(file))

    def end(self, run: str, status: str = "FINISHED") -> None:
        """Close a run with this status."""
        with self._reported():
            self._client.set_terminated(run, status)

    def status(self, run: str) -> str | None:
        """A run's status, or None if this store does not have it: it may be another store's."""
        from mlflow.exceptions import MlflowException

        with self._reported():
            try:
                info = self._client.get_run(run).info
            except MlflowException as error:
                if error.error_code == "RESOURCE_DOES_NOT_EXIST":
                    return None
                raise
        return DELETED if info.lifecycle_stage == "deleted" else info.status

    def was_left_behind(self, run: str) -> bool:
        """Whether the folder was just found moved, and this run's artifacts are at its old path."""
        if self._left_behind is None or self.status(run) in (None, DELETED):
            return False
        with self._reported():
            return self._client.get_run(run).info.experiment_id == self._left_behind

    def log_model(self, run: str, name: str, recommender: Recommender | Repair) -> str:
        """Returns the model's URI."""
        import mlflow

        kind = "repair" if isinstance(recommender, Repair) else "cell"
        before = mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else None
        with self._reported(), tempfile.TemporaryDirectory() as scratch:
            recommender.save(Path(scratch, kind))
            mlflow.set_tracking_uri(self._uri)
            try:
                with mlflow.start_run(run, self._experiment):
                    return mlflow.pyfunc.log_model(
                        name=name,
                        python_model=str(Path(__file__).with_name("model.py")),
                        signature=_signature(recommender),
                        artifacts={kind: str(Path(scratch, kind))},
                        pip_requirements=[f"popbias-pipeline=={version('popbias-pipeline')}"],
                    ).model_uri
            finally:
                mlflow.set_tracking_uri(before)


def _create(file: Path) -> None:
    """MLflow builds its tables one by one, and cannot mend a store that was cut short."""
    import mlflow

    with (
        FileLock(f"{file}.lock"),
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
    ):
        if not file.exists():
            mlflow.MlflowClient(_sqlite(built := Path(folder, file.name))).search_experiments()
            with whole_file(file) as scratch:
                shutil.copyfile(built, scratch)


def _artifacts_of(uri: str) -> str | None:
    """A shared SQL store's artifacts lie in one place, which is no run's own folder."""
    parts = urlsplit(uri)
    if parts.scheme == "sqlite":
        return Path(unquote(parts.path[1:])).absolute().with_name("mlruns").as_uri()
    is_sql = parts.scheme.partition("+")[0] in ("postgresql", "mysql", "mssql")
    return Path(click.get_app_dir("popbias"), "mlruns").as_uri() if is_sql else None


def _is_elsewhere(artifacts: str, folder: Path) -> bool:
    """Whether an experiment that we made keeps its artifacts beside another copy of the store."""
    is_ours = artifacts.startswith("file:") and artifacts.endswith("/mlruns")
    return is_ours and artifacts != (folder / "mlruns").as_uri()


def _sqlite(file: Path) -> str:
    return f"sqlite:///{quote(file.as_posix(), safe='/: ')}"


def _signature(recommender: Recommender | Repair) -> Any:
    """Ids and scores may be of any type: MLflow would refuse a whole number for text or a float."""
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
    from mlflow.types.schema import AnyType, Array

    values = Array(AnyType())
    if isinstance(recommender, Repair):
        inputs = [ColSpec(values, "items"), ColSpec(values, "scores")]
        inputs.append(ColSpec(values, "history", required=recommender.uses_history))
        outputs = inputs[:1]
    else:
        inputs = [ColSpec(values, "items", required=False)]
        inputs.append(ColSpec(AnyType(), "user_id", required=False))
        columns = {"user_id": "string", "item_id": "string", "rank": "integer", "score": "float"}
        columns |= {"fallback": "boolean", "unknown_items": "long"}
        outputs = [ColSpec(type_, name) for name, type_ in columns.items()]
    inputs.append(ColSpec(values, "shown", required=False))
    inputs.append(ColSpec(AnyType(), "time", required=False))
    params = [ParamSpec("k", "long", 10), ParamSpec("exclude", "string", [], (-1,))]
    return ModelSignature(Schema(inputs), Schema(outputs), ParamSchema(params))
