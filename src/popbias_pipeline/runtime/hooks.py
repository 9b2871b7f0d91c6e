"""Kedro's hooks: they turn its events into the bookkeeping of a `Run`."""

import atexit
import time
from typing import Any

from kedro.framework.hooks import hook_impl
from kedro.framework.project import pipelines
from kedro.pipeline import Pipeline
from kedro.pipeline.node import Node

from popbias_pipeline.errors import UserError
from popbias_pipeline.pipelines import own_nodes
from popbias_pipeline.runtime import versions
from popbias_pipeline.runtime.context import Context
from popbias_pipeline.runtime.dag import DEFAULT, select
from popbias_pipeline.runtime.datasets import LogDataset, plain_errors
from popbias_pipeline.runtime.run import Run

RUNNERS = "ExecutorRunner", "SequentialRunner", "None"


def _for_validation(catalog: dict[str, Any]) -> dict[str, Any]:
    """These four file names always mean the test split, so validation gets its own."""
    for name, entry in catalog.items():
        scored = name.rpartition(".")[2] in ("train", "test", "recommendations", "metrics")
        if scored and "filepath" in entry:
            folder, slash, file = entry["filepath"].rpartition("/")
            entry["filepath"] = f"{folder}{slash}validation_{file}"
    return catalog


class RunHooks:
    """The hooks that `settings.py` registers."""

    def __init__(self) -> None:
        self._run: Run | None = None
        self.session_registers = False
        atexit.register(self.interrupt)

    @hook_impl
    def after_context_created(self, context: Context) -> None:
        """Fit the catalog and the registry to the run-time settings."""
        self._context = context
        settings = context.settings
        if settings.split.score_on == "validation":
            context.config_loader["catalog"] = _for_validation(context.config_loader["catalog"])
        # The registry has not seen the overrides. Our Session registers the one DAG that it runs.
        if context.overrides and not self.session_registers:
            for name in (DEFAULT, *settings.pipelines):
                pipelines[name] = select([name], settings, pipelines)

    @hook_impl
    def after_catalog_created(self, catalog: Any, parameters: dict[str, Any]) -> None:
        """Give the reader of the log its settings."""
        with plain_errors():
            if isinstance(raw_log := catalog["raw_log"], LogDataset):
                raw_log.settings = parameters["params:data"]

    @hook_impl
    def before_pipeline_run(
        self, run_params: dict[str, Any], pipeline: Pipeline, catalog: Any
    ) -> None:
        """Start a `Run`, unless only the user's own nodes are to run."""
        with plain_errors():
            if (
                len(own_nodes(pipeline).nodes) == len(pipeline.nodes)
                and not self._context.overrides
            ):
                versions.pin_to_latest(pipeline, catalog, self._context.project_path)
                return
            if not any(name in run_params["runner"] for name in RUNNERS):
                raise UserError(
                    "Leave --runner out, and workers=N sets how many cells run side by side; "
                    "or use SequentialRunner."
                )
            resumes = self._context.settings.from_run
            if run_params["load_versions"] or (run_params["only_missing_outputs"] and not resumes):
                raise UserError(
                    "That could mix the artifacts of two runs. Use --params from_run=RUN_ID."
                )
            self._run = Run(self._context, run_params, pipeline, catalog)

    @hook_impl
    def before_node_run(self, node: Node) -> None:
        """Start the node's clock."""
        if self._run:
            self._run.started[node.name] = time.time()

    @hook_impl
    def after_dataset_saved(self, dataset_name: str, node: Node) -> None:
        """Put the artifact on record."""
        if self._run:
            self._run.record(dataset_name, node)

    @hook_impl
    def on_node_error(self, node: Node) -> None:
        """Note which node the error struck."""
        if self._run:
            self._run.failed = node

    @hook_impl
    def on_pipeline_error(self) -> None:
        """End the run as failed."""
        self._end("failed")

    @hook_impl
    def after_pipeline_run(self) -> None:
        """End the run as finished."""
        self._end("finished")

    def interrupt(self) -> None:
        """End the run as interrupted, if one is still going on."""
        self._end("interrupted")

    def _end(self, status: Any) -> None:
        run = self._run
        self._run = None
        if run:
            run.end(status)
