"""Kedro's session, set to run cells side by side and to resume."""

from functools import cached_property
from pathlib import Path
from typing import Any

from kedro.framework.project import pipelines
from kedro.framework.project import settings as project
from kedro.framework.session import KedroSession
from kedro.runner import AbstractRunner, SequentialRunner
from kedro.utils import find_kedro_project

from popbias_pipeline.core import logs
from popbias_pipeline.core.code import CONF
from popbias_pipeline.core.workers import interruptible
from popbias_pipeline.errors import UserError
from popbias_pipeline.pipelines import own_nodes
from popbias_pipeline.runtime.context import Context
from popbias_pipeline.runtime.dag import DEFAULT, select, upstream
from popbias_pipeline.runtime.hooks import RunHooks
from popbias_pipeline.runtime.runner import ExecutorRunner
from popbias_pipeline.store.manifest import Manifest

SELECTORS = "tags from_nodes to_nodes node_names from_inputs to_outputs namespaces".split()  # noqa: SIM905


def _our_hooks() -> list[RunHooks]:
    return [hooks for hooks in project.HOOKS if isinstance(hooks, RunHooks)]


class Session(KedroSession):
    """The session of `kedro run` and `popbias run` alike."""

    def __init__(self, session_id: str, **options: Any) -> None:
        """Outside a Kedro project, the package's own `conf` serves."""
        folder = Path(options.get("project_path") or find_kedro_project(Path.cwd()) or Path.cwd())
        if "{" in str(folder.absolute()) or "}" in str(folder.absolute()):
            raise UserError(
                f"Kedro's catalog takes the braces in {folder} for a pattern. Rename it."
            )
        if not (options.get("conf_source") or (folder / project.CONF_SOURCE / "base").is_dir()):
            options["conf_source"] = str(CONF)
        super().__init__(session_id, **options)

    @cached_property
    def context(self) -> Any:
        """The context, made once."""
        for hooks in _our_hooks():
            hooks.session_registers = True
        try:
            return super().load_context()
        finally:
            for hooks in _our_hooks():
                hooks.session_registers = False

    def load_context(self) -> Context:
        """That same context, wherever Kedro asks for one."""
        return self.context

    def run(self, pipeline_name: str | None = None, **options: Any) -> dict[str, Any]:  # type: ignore[override]
        """Build the DAG from the run-time settings, and run it on our runner."""
        logs.set_up()  # Kedro has reset the loggers since it read settings.py
        names = sorted(options.get("pipeline_names") or [pipeline_name or DEFAULT])
        options["pipeline_names"] = [self._register(names)]
        options["runner"] = self._runner(options.get("runner"))
        if self.context.settings.from_run and not any(map(options.get, SELECTORS)):
            options["only_missing_outputs"] = True
        try:
            with interruptible():
                return super().run(**options)
        except KeyboardInterrupt:  # Kedro tells hooks of Exceptions only
            for hooks in _our_hooks():
                hooks.interrupt()
            raise

    def _register(self, names: list[str]) -> str:
        """Several pipelines run as one, under one name."""
        name = "+".join(names)
        pipelines.set_requested([name])  # else Kedro does, and forgets what is registered here
        context = self.context
        dag = select(names, context.settings, pipelines)
        if len(own_nodes(dag).nodes) == len(dag.nodes):
            # Alone, the user's nodes read the latest run, if it can stand for these settings.
            ours = upstream(dag, context.settings)
            needed = dag.inputs() & ours.all_outputs()
            if context.overrides or not Manifest.latest_with(context.project_path, needed):
                dag += ours
        pipelines[name] = dag
        return name

    def _runner(self, given: AbstractRunner | None) -> AbstractRunner:
        # `kedro run` passes a SequentialRunner also when none is asked for.
        unasked = not self.store.get("cli", {}).get("params", {}).get("runner", True)
        if given is None or unasked:
            return ExecutorRunner(self.context.settings.workers, self.context.settings.dask)
        return ExecutorRunner(workers=1) if type(given) is SequentialRunner else given
