"""What earlier formats of a saved recommender or repair say, as the next format says it."""

from typing import Any

import pandas as pd

from popbias_pipeline.core.ids import has_order
from popbias_pipeline.core.overrides import merged
from popbias_pipeline.data.cut import DAY, Cut
from popbias_pipeline.models import Weights


def to_format_6(about: dict[str, Any]) -> dict[str, Any]:
    """A schema now says what was taken for granted, or was among the model's settings."""
    drops_own = about["model"].get("drops_bought", False)
    granted = {"data": {"repeats": "drop"}, "lists": {"by": "score"}}
    settings = merged(granted, about["schema"].get("settings", {}))
    return about | {"schema": about["schema"] | {"drops_own": drops_own, "settings": settings}}


def to_format_5(
    about: dict[str, Any], train: pd.DataFrame, repeatable: bool, weights: Weights
) -> dict[str, Any]:
    """With the cut and the schema, whose parts lay in the weights and the model's settings."""
    cut = cut_of_format_4(train)
    if "clock" in weights:
        has_clock, day, second = weights.pop("clock")[0].tolist()
        cut = Cut(in_time=True, end=day * DAY + second) if has_clock else Cut(ordered=cut.ordered)
    model = dict(about["model"])
    settings = {"data": {"repeats": "keep" if repeatable else "drop"}}
    if model.get("best") == "lowest":
        settings["lists"] = {"best": "lowest"}
    schema = {
        "settings": settings,
        "history": model.pop("usual_history", None),
        "needs_exclusions": model.pop("needs_exclusions", False),
    }
    return about | {"model": model, "cut": cut.model_dump(), "schema": schema}


def cut_of_format_4(train: pd.DataFrame) -> Cut:
    """The cut of a training table from before format 5, which Parquet kept in its `attrs`."""
    if train.empty:
        return Cut()
    return Cut(
        ordered=has_order(train),
        in_time=train.attrs.get("popbias_in_time", False),
        end=float(train.get("last_time", train["timestamp"]).max()),
        at=train.attrs.get("popbias_until"),
    )


def to_format_3(about: dict[str, Any]) -> dict[str, Any]:
    """The JSON of an earlier logged model or repair, as format 3 has it."""
    if "cell" in about:
        unchecked = dict.fromkeys(("items.parquet", "history.parquet", "weights.parquet"))
        return about | about["cell"] | {"k": 10, "sha256": unchecked}
    model = {"kind": "external", "best": about["best"]}
    return about | {"model": model, "sha256": {"items.parquet": about["items_sha256"]}}
