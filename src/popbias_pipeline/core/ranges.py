"""Ranges of a part's settings: `[low, high]`, `{log: [low, high]}` or `{choice: [a, b, c]}`.

A range of a whole-number setting gives whole numbers. Anything else is a fixed value.
"""

from collections.abc import Mapping
from typing import Any, get_args

from popbias_pipeline.core.spec import Part


def _as_range(value: Any) -> tuple[str, list[Any]] | None:
    if isinstance(value, list):
        return "even", value
    if isinstance(value, dict) and list(value) in (["log"], ["choice"]):
        ((scale, values),) = value.items()
        return scale, list(values)
    return None


def has_ranges(settings: Any) -> bool:
    """Whether any of a part's settings is a range."""
    return isinstance(settings, dict) and any(map(_as_range, settings.values()))


def check_ranges(family: type[Part], settings: Any) -> Part:
    """The part at the ranges' low ends, once every end is known to be valid."""
    if not has_ranges(settings):
        return family.model_validate(settings)
    ranges = {key: found for key, value in settings.items() if (found := _as_range(value))}
    for key, (scale, ends) in ranges.items():
        is_pair = len(ends) == 2 and all(isinstance(end, int | float) for end in ends)
        if not ends or (scale != "choice" and not (is_pair and ends[0] <= ends[1])):
            raise ValueError(f"a range is [low, high], unlike {key} in {settings}")
        if scale == "log" and ends[0] <= 0:
            raise ValueError(f"a log range starts above 0, unlike {key} in {settings}")
    lows = settings | {key: ends[0] for key, (_, ends) in ranges.items()}
    for key, (_, ends) in ranges.items():
        for end in ends[1:]:
            family.model_validate(lows | {key: end})
    return family.model_validate(lows)


def suggested(trial: Any, name: str, family: type[Part], settings: Mapping[str, Any]) -> Any:
    """The part that an Optuna trial picks. Its parameters are called `name.KEY`."""
    fields = type(check_ranges(family, settings)).model_fields
    values = dict(settings)
    for key, value in settings.items():
        if not (found := _as_range(value)):
            continue
        (scale, ends) = found
        kind = fields[key].annotation
        if scale == "choice":
            values[key] = trial.suggest_categorical(f"{name}.{key}", ends)
        elif int in (kinds := (kind, *get_args(kind))) and float not in kinds:
            values[key] = trial.suggest_int(f"{name}.{key}", *ends, log=scale == "log")
        else:
            drawn = trial.suggest_float(f"{name}.{key}", *ends, log=scale == "log")
            values[key] = min(max(float(f"{drawn:.3g}"), ends[0]), ends[1])
    return family.parse(values)
