"""Conditions on an audit, for a job that must stop a biased model."""

import operator
import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.metrics import METRICS, NEED_TEST

SIGNS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Condition(NamedTuple):
    """A limit on a metric's level, or on its change against the first lists."""

    text: str
    metric: str
    sign: str
    limit: float
    is_change: bool

    @classmethod
    def parse(cls, text: str, systems: int, scored: bool) -> "Condition":
        """Read a condition, and refuse one that these inputs cannot decide."""
        found = re.fullmatch(r"(\w+)([<>]=?)([-+]?(?:\d+\.?\d*|\.\d+))(%?)", text.replace(" ", ""))
        if not found or (metric := found[1].lower()) not in METRICS:
            raise UserError(
                f"{text!r} is not a condition such as coverage<0.3 or ieo<-10%. "
                f"The metrics are {', '.join(METRICS)}."
            )
        if metric in NEED_TEST and not scored:
            raise UserError(f"{text!r} needs --test.")
        if found[4] and systems < 2:
            raise UserError(f"{text!r} is a change against the first lists, so give two or more.")
        return cls(
            text, metric, found[2], float(found[3]) / (100 if found[4] else 1), bool(found[4])
        )


def verdicts(
    conditions: list[Condition], values: pd.DataFrame, differences: pd.DataFrame, cells: list[str]
) -> list[dict[str, Any]]:
    """Each condition for each system but the first, or for the only one.

    A change is met only if its whole interval is. A metric that cannot be computed never passes.
    """
    levels = values.set_index(["cell", "metric"])["value"]
    changes = differences.set_index(["cell", "metric"])
    found = []
    for cell in cells[1:] or cells:
        for text, metric, sign, limit, is_change in conditions:
            figures = {"value": levels[cell, metric]}
            if is_change:
                row = changes.loc[cell, metric]
                shares = row[["change", "low", "high"]].astype(float) / abs(row["before"])
                figures = dict(
                    zip(("value", "low", "high"), shares.fillna(row["change"]), strict=True)
                )
            met = np.isnan(figures["value"]) or all(SIGNS[sign](x, limit) for x in figures.values())
            found.append({"cell": cell, "condition": text, "met": bool(met), **figures})
    return found
