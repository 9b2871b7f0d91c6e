"""The names, parameters and metrics of an MLflow run."""

from itertools import chain, count
from typing import Any

import pandas as pd

from popbias_pipeline.tracking.mlflow_store import Point


def unused_name(name: str, taken: set[str]) -> str:
    """`cell`, then `cell (2)` and so on, so that MLflow's comparison tells them apart."""
    return next(n for n in chain([name], (f"{name} ({n})" for n in count(2))) if n not in taken)


def points(figures: pd.DataFrame) -> list[Point]:
    """`ndcg_at_10` and so on, at each row's `step` if it has one."""
    figures = figures.dropna(subset="metric")
    names = figures["metric"]
    if "k" in figures:
        names = names + "_at_" + figures["k"].astype("str")
    steps = figures.get("step", [0] * len(figures))
    return list(zip(names, figures["value"], steps, strict=True))


def flat(values: dict[str, Any]) -> dict[str, Any]:
    """Nested settings under dotted keys, without those that are unset."""
    (dotted,) = pd.json_normalize(values).to_dict("records") or [{}]
    return {key: value for key, value in dotted.items() if value is not None}
