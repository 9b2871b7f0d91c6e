"""Settings as the command line gives them, laid over those of the files."""

from collections.abc import Mapping
from typing import Any

from pydantic import AfterValidator, BeforeValidator


def _words(value: Any) -> Any:
    return str(value).replace(",", " ").split() if isinstance(value, int | str) else value


# A list may be written `5 10`, since Kedro's --params cuts at every comma.
WORDS = BeforeValidator(_words)
DISTINCT = AfterValidator(lambda values: tuple(dict.fromkeys(values)))


def merged(base: Any, changes: Any) -> Any:
    """`changes` laid over `base`, at every depth. A part given another kind starts afresh."""
    if not isinstance(changes, Mapping):
        return changes
    base = {"kind": base} if isinstance(base, str) and "kind" not in changes else base
    if not isinstance(base, Mapping) or changes.get("kind", base.get("kind")) != base.get("kind"):
        base = {}
    return {**base, **{key: merged(base.get(key), value) for key, value in changes.items()}}


def nested(dotted: Mapping[str, Any]) -> dict[str, Any]:
    """`{"a.b": 1}` as `{"a": {"b": 1}}`."""
    values: dict[str, Any] = {}
    for key, value in dotted.items():
        *path, last = key.split(".")
        inner = values
        for step in path:
            if not isinstance(inner.get(step), dict):
                inner[step] = {}
            inner = inner[step]
        inner[last] = merged(inner.get(last), value) if isinstance(value, Mapping) else value
    return values
