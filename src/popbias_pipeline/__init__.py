"""Measure a recommender's popularity bias, treat it, and see what the treatment costs."""

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from popbias_pipeline.api import audit, fit, fit_repair, rerank, split
    from popbias_pipeline.errors import UserError
    from popbias_pipeline.recommender import open_recommender, open_repair
    from popbias_pipeline.runtime.launch import run
    from popbias_pipeline.runtime.stored import open_run

__all__ = [
    "UserError",
    "audit",
    "fit",
    "fit_repair",
    "open_recommender",
    "open_repair",
    "open_run",
    "rerank",
    "run",
    "split",
]
# The modules of those that are not in `api`.
_HOMES = {
    "UserError": "errors",
    "open_recommender": "recommender",
    "open_repair": "recommender",
    "open_run": "runtime.stored",
    "run": "runtime.launch",
}

os.environ.setdefault("KEDRO_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `popbias --help` does not wait for pandas.
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("popbias-pipeline")
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES.get(name, 'api')}"), name)
