"""Measure a recommender's popularity bias, treat it, and see what the treatment costs."""

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from popbias_pipeline.api import audit, fit_repair, rerank, split
    from popbias_pipeline.errors import UserError
    from popbias_pipeline.recommender.repair import open_repair
    from popbias_pipeline.runtime.stored import open_run

__all__ = ["UserError", "audit", "fit_repair", "open_repair", "open_run", "rerank", "split"]

os.environ.setdefault("KEDRO_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `popbias --help` does not wait for pandas.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = {
        "UserError": "errors",
        "open_run": "runtime.stored",
        "open_repair": "recommender.repair",
    }.get(name, "api")
    return getattr(importlib.import_module(f"{__name__}.{home}"), name)
