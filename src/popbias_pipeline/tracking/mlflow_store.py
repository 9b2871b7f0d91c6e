"""The one module that calls MLflow."""

import json
import os
import re
import shlex
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, NamedTuple
from urllib.parse import quote, urlsplit

import requests
from filelock import FileLock

from popbias_pipeline.errors import UserError
from popbias_pipeline.io.formats.storage import whole_file

PROBE_SECONDS = 5
RUNS_PER_PAGE = 1000
DELETED = "DELETED"  # our own status, beside MLflow's
# Where MLflow's tables hold paths of artifacts.
PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "storage_location"),
    ("model_versions", "source"),
)
Point = tuple[str, float, int]  # a metric's name, value and step


class Source(NamedTuple):
    """The log of a run."""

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
        self._shown = re.sub(r"//[^/@]*@", "//", self._uri)  # without any password
        served = urlsplit(self._uri).scheme in ("http", "https")
        self.hint = (
            self._shown if served else f"mlflow ui --backend-store-uri {shlex.quote(self._shown)}"
        )
        self._artifacts = None if served else (folder / "mlruns").as_uri()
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
            if not self._given:
                _follow_move(self._file, str(self._artifacts))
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
            cause = cause.partition("\n")[0][:200]
            mend = "Move that file away, and a new one is made."
            if "out-of-date database schema" in cause:
                cause = "another version of MLflow wrote it"
                mend = f"Back it up, then run: mlflow db upgrade {shlex.quote(self._shown)}"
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

    def start(self, name: str, tags: Mapping[str, str], source: Source | None = None) -> str:
        """Open a run, and return its id."""
        from mlflow.entities import Dataset, DatasetInput

        with self._reported():
            run = self._client.create_run(self._experiment, tags=tags, run_name=name).info.run_id
            if source:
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
        with self._reported():
            self._client.log_batch(
                run,
                [Metric(key, float(value), now, int(step)) for key, value, step in metrics],
                [Param(key, str(params[key])) for key in sorted(params)],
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

    def log_model(
        self, run: str, name: str, kind: Literal["cell", "repair"], save: Callable[[Path], None]
    ) -> str:
        """`save` writes the model to a folder. Returns the model's URI."""
        import mlflow

        before = mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else None
        with self._reported(), tempfile.TemporaryDirectory() as scratch:
            save(Path(scratch, kind))
            mlflow.set_tracking_uri(self._uri)
            try:
                with mlflow.start_run(run, self._experiment):
                    return mlflow.pyfunc.log_model(
                        name=name,
                        python_model=str(Path(__file__).with_name("model.py")),
                        signature=_signature(kind),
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


def _follow_move(file: Path, new: str) -> None:
    """MLflow stores absolute paths, and has no call that changes them."""
    query = "SELECT DISTINCT artifact_location FROM experiments WHERE artifact_location LIKE ?"
    with closing(sqlite3.connect(file)) as db, db:
        for (old,) in db.execute(query, ["file:%/mlruns"]).fetchall():
            for table, column in PATH_COLUMNS if old != new else ():
                db.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (old, new))


def _sqlite(file: Path) -> str:
    return f"sqlite:///{quote(file.as_posix(), safe='/: ')}"


def _signature(kind: str) -> Any:
    """Ids and scores may be of any type: MLflow would refuse a whole number for text or a float."""
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
    from mlflow.types.schema import AnyType, Array

    values = Array(AnyType())
    if kind == "repair":
        inputs = [ColSpec(values, "items"), ColSpec(values, "scores")]
        inputs.append(ColSpec(values, "history", required=False))
        outputs = inputs[:1]
    else:
        inputs = [ColSpec(values, "items", required=False)]
        inputs.append(ColSpec(AnyType(), "user_id", required=False))
        columns = {"user_id": "string", "item_id": "string", "rank": "integer", "score": "float"}
        columns |= {"fallback": "boolean", "unknown_items": "long"}
        outputs = [ColSpec(type_, name) for name, type_ in columns.items()]
    inputs.append(ColSpec(values, "shown", required=False))
    params = [ParamSpec("k", "long", 10), ParamSpec("exclude", "string", [], (-1,))]
    return ModelSignature(Schema(inputs), Schema(outputs), ParamSchema(params))
