"""The names, parameters and metrics of an MLflow run."""

from collections import Counter
from collections.abc import Collection
from itertools import chain, count
from typing import Any

import pandas as pd

from popbias_pipeline.tracking.mlflow_store import Point

LONGEST_LABEL = 10


def unused_name(name: str, taken: set[str]) -> str:
    """`cell`, then `cell (2)` and so on, so that MLflow's comparison tells them apart."""
    return next(n for n in chain([name], (f"{name} ({n})" for n in count(2))) if n not in taken)


def short_name(name: str, names: Collection[str]) -> str:
    """A name that differs from the others within the characters that MLflow's Compare shows."""
    starts = Counter(other[:LONGEST_LABEL] for other in names)
    taken = {start for start, count in starts.items() if count == 1}
    for other in sorted(other for other in names if starts[other[:LONGEST_LABEL]] > 1):
        short = _abbreviated(other)
        numbered = (f"{short[: LONGEST_LABEL - 1 - len(str(n))]}~{n}" for n in count(2))
        taken.add(own := next(n for n in chain([short], numbered) if n not in taken))
        if other == name:
            return own
    return name


def _abbreviated(name: str) -> str:
    """The longest words lose letters, as in pai_sam_re. Numbers stay whole."""
    words = name.split("_")
    while len("_".join(words)) > LONGEST_LABEL:
        lengths = [0 if word.isdecimal() else len(word) for word in words]
        if max(lengths) <= 1:
            break
        at = len(words) - 1 - lengths[::-1].index(max(lengths))
        words[at] = words[at][:-1]
    return "_".join(words)[-LONGEST_LABEL:]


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
