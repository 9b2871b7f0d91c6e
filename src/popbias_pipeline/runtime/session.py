"""Kedro's session, set to run cells side by side and to resume."""

from typing import Any

from kedro.framework.project import settings as project
from kedro.framework.session import KedroSession
from kedro.runner import SequentialRunner

from popbias_pipeline import logs
from popbias_pipeline.runtime.hooks import SELECTORS, RunHooks
from popbias_pipeline.runtime.runner import ExecutorRunner


class Session(KedroSession):
    def run(self, pipeline_name: str | None = None, **options: Any) -> dict[str, Any]:  # type: ignore[override]
        logs.set_up()  # Kedro has reset the loggers since it read settings.py
        settings = self.load_context().settings  # type: ignore[attr-defined]
        names = sorted(options.get("pipeline_names") or [pipeline_name or "__default__"])
        settings.cells_of(names)
        # Several pipelines run as one, so that they share their report.
        options["pipeline_names"] = ["+".join(names)]
        # `kedro run` passes the sequential runner when none is asked for.
        if type(options.get("runner") or SequentialRunner()) is SequentialRunner:
            options["runner"] = ExecutorRunner(settings.workers, settings.dask)
        if settings.from_run and not any(options.get(selector) for selector in SELECTORS):
            options["only_missing_outputs"] = True
        try:
            return super().run(**options)
        except KeyboardInterrupt:  # Kedro tells hooks of Exceptions only
            for hooks in project.HOOKS:
                if isinstance(hooks, RunHooks):
                    hooks.interrupt()
            raise
