"""The settings that every command shares: reading, splitting and scoring."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from popbias_pipeline.data.popularity import GroupSettings
from popbias_pipeline.data.settings import DataSettings
from popbias_pipeline.data.split import SplitSettings
from popbias_pipeline.spec import Spec


def words(value: Any) -> Any:
    """A list may be written `5 10`, since Kedro's --params cuts at every comma."""
    return str(value).replace(",", " ").split() if isinstance(value, int | str) else value


_LIST = BeforeValidator(words), AfterValidator(lambda values: tuple(dict.fromkeys(values)))
Seeds = Annotated[tuple[Annotated[int, Field(ge=0)], ...], Field(min_length=1), *_LIST]
Cutoffs = Annotated[tuple[Annotated[int, Field(ge=1, le=1000)], ...], Field(min_length=1), *_LIST]


class EvaluationSettings(Spec):
    cutoffs: Cutoffs = (5, 10, 20)
    resamples: int = Field(500, ge=20, le=100_000)

    @property
    def k(self) -> int:
        """The cut-off of the report and the printed table."""
        return 10 if 10 in self.cutoffs else self.cutoffs[0]


class Options(Spec):
    data: DataSettings = DataSettings()
    split: SplitSettings = SplitSettings()
    groups: GroupSettings = GroupSettings()
    evaluation: EvaluationSettings = EvaluationSettings()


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
        inner[last] = value
    return values
