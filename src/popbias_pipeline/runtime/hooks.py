"""Kedro's hooks: they turn its events into the bookkeeping of a `Run`."""

import atexit
import time
from typing import Any

from kedro.framework.hooks import hook_impl
from kedro.framework.project import pipelines
from kedro.pipeline import Pipeline
from kedro.pipeline.node import Node

from popbias_pipeline.errors import UserError
from popbias_pipeline.pipelines import build_pipeline
from popbias_pipeline.runtime.context import Context
from popbias_pipeline.runtime.run import Run

SELECTORS = (
    "tags",
    "from_nodes",
    "to_nodes",
    "node_names",
    "from_inputs",
    "to_outputs",
    "namespaces",
)


def _for_validation(catalog: dict[str, Any]) -> dict[str, Any]:
    """These four file names always mean the test split, so validation gets its own."""
    for name in ("train", "test", "{cell}.recommendations", "{cell}.metrics"):
        folder, _, file = catalog[name]["filepath"].rpartition("/")
        catalog[name]["filepath"] = f"{folder}/validation_{file}"
    return catalog


class RunHooks:
    def __init__(self) -> None:
        self._run: Run | None = None
        atexit.register(self.interrupt)

    @hook_impl
    def after_context_created(self, context: Context) -> None:
        """The registry sees no run-time settings, so the DAG is built again from those."""
        self._context = context
        if context.settings.split.score_on == "validation":
            context.config_loader["catalog"] = _for_validation(context.config_loader["catalog"])
        for name in pipelines._requested_pipelines or ["__default__"]:
            if "+" in name or name in (*context.settings.pipelines, "__default__"):
                cells = context.settings.cells_of(name.split("+"))
                pipelines[name] = build_pipeline(cells, context.settings)

    @hook_impl
    def before_pipeline_run(
        self, run_params: dict[str, Any], pipeline: Pipeline, catalog: Any
    ) -> None:
        if not any(name in run_params["runner"] for name in ("ExecutorRunner", "SequentialRunner")):
            raise UserError(
                "Leave --runner out: cells run side by side, and workers=N sets how many."
            )
        resumes = self._context.settings.from_run
        if run_params["load_versions"] or (run_params["only_missing_outputs"] and not resumes):
            raise UserError(
                "That could mix the artifacts of two runs. Use --params from_run=RUN_ID."
            )
        self._run = Run(self._context, run_params, pipeline, catalog)

    @hook_impl
    def before_node_run(self, node: Node) -> None:
        if self._run:
            self._run.started[node.name] = time.time()

    @hook_impl
    def after_dataset_saved(self, dataset_name: str, node: Node) -> None:
        if self._run:
            self._run.record(dataset_name, node)

    @hook_impl
    def on_node_error(self, node: Node) -> None:
        if self._run:
            self._run.failed_in = node.namespace

    @hook_impl
    def on_pipeline_error(self) -> None:
        self._end("failed")

    @hook_impl
    def after_pipeline_run(self) -> None:
        self._end("finished")

    def interrupt(self) -> None:
        self._end("interrupted")

    def _end(self, status: Any) -> None:
        run, self._run = self._run, None
        if run:
            run.end(status)
