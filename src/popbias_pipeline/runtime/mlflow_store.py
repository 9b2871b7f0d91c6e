"""The one module that calls MLflow."""

import json
import os
import re
import shlex
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, NamedTuple
from urllib.parse import quote, urlsplit

import requests

from popbias_pipeline.errors import UserError

PROBE_SECONDS = 5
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
        self._file, self._given = folder / "mlflow.db", os.environ.get("MLFLOW_TRACKING_URI")
        self._uri = self._given or _sqlite(self._file)
        self._shown = re.sub(r"//[^/@]*@", "//", self._uri)  # without any password
        served = urlsplit(self._uri).scheme in ("http", "https")
        self.hint = (
            self._shown if served else f"mlflow ui --backend-store-uri {shlex.quote(self._shown)}"
        )
        self._artifacts = None if served else (folder / "mlruns").as_uri()
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")  # the default takes minutes
        os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
        with self._reported():
            if served:
                with suppress(requests.exceptions.SSLError):  # MLflow has its own settings for that
                    requests.get(f"{self._uri.rstrip('/')}/health", timeout=PROBE_SECONDS)
            import mlflow

            self._client = mlflow.MlflowClient(self._uri)
            found = self._client.get_experiment_by_name(experiment)
            if found and found.lifecycle_stage == "deleted":
                raise UserError(
                    "That MLflow experiment was deleted. Restore it, or set mlflow.experiment."
                )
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
            raise StoreError(
                f"Cannot log to MLflow at {self._shown}: {cause.partition(chr(10))[0][:200]}. "
                "Check the store, or unset MLFLOW_TRACKING_URI to use a local mlflow.db."
            ) from None

    def start(self, name: str, tags: Mapping[str, str], source: Source | None = None) -> str:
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
        from mlflow.entities import Metric, Param, RunTag

        now = int(time.time() * 1000)
        with self._reported():
            self._client.log_batch(
                run,
                [Metric(key, float(value), now, int(step)) for key, value, step in metrics],
                [Param(key, str(params[key])) for key in sorted(params)],
                [RunTag(*tag) for tag in (tags or {}).items()],
            )

    def attach(self, run: str, file: Path) -> None:
        with self._reported():
            self._client.log_artifact(run, str(file))

    def end(self, run: str, status: str = "FINISHED") -> None:
        with self._reported():
            self._client.set_terminated(run, status)

    def is_running(self, run: str) -> bool:
        from mlflow.exceptions import MlflowException

        with self._reported(), suppress(MlflowException):  # that run may have used another store
            return self._client.get_run(run).info.status == "RUNNING"
        return False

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
                        python_model=str(Path(__file__).with_name("mlflow_model.py")),
                        signature=_signature(kind),
                        artifacts={kind: str(Path(scratch, kind))},
                        pip_requirements=[f"popbias-pipeline=={version('popbias-pipeline')}"],
                    ).model_uri
            finally:
                mlflow.set_tracking_uri(before)


def _sqlite(file: Path) -> str:
    return f"sqlite:///{quote(file.as_posix(), safe='/: ')}"


def _signature(kind: str) -> Any:
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, DataType, ParamSchema, ParamSpec, Schema
    from mlflow.types.schema import Array

    ids, needed = Array(DataType.string), kind == "repair"
    inputs = [ColSpec(ids, "items", required=needed)]
    if kind == "repair":
        inputs += [
            ColSpec(Array(DataType.double), "scores"),
            ColSpec(ids, "history", required=False),
        ]
        outputs = inputs[:1]
    else:
        inputs += [ColSpec("string", "user_id", required=False)]
        columns = {"user_id": "string", "item_id": "string", "rank": "integer", "score": "float"}
        columns |= {"fallback": "boolean", "unknown_items": "long"}
        outputs = [ColSpec(type_, name) for name, type_ in columns.items()]
    return ModelSignature(
        Schema(inputs), Schema(outputs), ParamSchema([ParamSpec("k", "long", 10)])
    )
