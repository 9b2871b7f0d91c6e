"""What a run has for MLflow. An outage stops no work: the next run in the folder sends the rest."""

import json
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from popbias_pipeline.io.formats.storage import write_text
from popbias_pipeline.recommender.recommender import Recommender
from popbias_pipeline.store.manifest import RUNS
from popbias_pipeline.tracking.mlflow_store import DELETED, Store, StoreError

log = logging.getLogger(__name__)


class Outbox:
    """Calls of the store, in order, each as `[method, MLflow's run, arguments...]`."""

    def __init__(
        self, store: Store, folder: Path, run_id: str, recommender: Callable[[str], Recommender]
    ) -> None:
        self._store = store
        self._folder = folder
        self._recommender = recommender
        self._file = folder / RUNS / run_id / "unlogged.json"
        self.waiting: list[Any] = json.loads(self._file.read_bytes()) if self._file.exists() else []

    def post(self, *call: Any) -> None:
        """Once the store has failed, calls wait for `flush`: each try takes seconds."""
        self.waiting.append(call)
        if len(self.waiting) == 1:
            self.flush()
        else:
            self._keep()

    def flush(self) -> None:
        """Send what is waiting, in order, and keep whatever the store does not take.

        Calls for a run that was deleted are dropped. Those for another store's run go on waiting.
        """
        try:
            for run in dict.fromkeys(call[1] for call in self.waiting):
                self._flush_run(run)
        except StoreError as error:
            log.warning("%s The work goes on, and the next run here logs what is missing.", error)
        finally:
            self._keep()

    def _flush_run(self, run: str) -> None:
        try:
            for call in [call for call in self.waiting if call[1] == run]:
                self._send(*call)
                self.waiting.remove(call)
        except StoreError:
            status = self._store.status(run)
            if status == DELETED:
                log.info("The MLflow run %s was deleted, so nothing more is logged to it", run)
                self.waiting = [call for call in self.waiting if call[1] != run]
            elif status is not None:
                raise

    def _keep(self) -> None:
        if self.waiting:
            write_text(self._file, json.dumps(self.waiting, default=float))
        else:
            self._file.unlink(missing_ok=True)

    def _send(self, method: str, run: str, *arguments: Any) -> None:
        if method == "log_model":
            (cell,) = arguments
            uri = self._store.log_model(run, cell, "cell", self._recommender(cell).save)
            log.info("%s is logged as the MLflow model %s", cell, uri)
        elif method == "attach":
            self._store.attach(run, self._folder / arguments[0])
        else:
            getattr(self._store, method)(run, *arguments)
