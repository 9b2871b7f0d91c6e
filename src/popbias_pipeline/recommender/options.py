"""The settings that every job shares, and the part of them that a recommender keeps."""

from functools import cached_property
from typing import Any, Self

from pydantic import Field, model_validator

from popbias_pipeline.core.spec import Spec
from popbias_pipeline.data.cut import SplitSettings, Task
from popbias_pipeline.data.popularity import GroupSettings
from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.settings import EvaluationSettings
from popbias_pipeline.io.formats.settings import DataSettings, FileSettings, ListSettings
from popbias_pipeline.io.inputs.exclusions import ExclusionSettings
from popbias_pipeline.io.inputs.log import Log
from popbias_pipeline.selection.folds import Protocol

# Of `data`, these say what a row means. How a file is encoded may differ from night to night.
MEANINGS = {
    *("events", "min_rating", "labels", "repeats", "k_core"),
    *("order", "time_format", "decimal", "rates", "query", "not_products", "checks"),
}
LEAST_CANDIDATES = 0.5  # of those that a repair was fitted on


class Options(Spec):
    """How inputs are read, split and scored, and where the work runs."""

    data: DataSettings = DataSettings()
    lists: ListSettings = ListSettings()
    exclude: ExclusionSettings = ExclusionSettings()
    split: SplitSettings = SplitSettings()
    groups: GroupSettings = GroupSettings()
    evaluation: EvaluationSettings = EvaluationSettings()
    workers: int | None = Field(None, ge=1)
    dask: str | None = None

    @property
    def protocol(self) -> Protocol:
        """The part of these that a validation split follows."""
        shared = {name: getattr(self, name) for name in ("split", "groups", "evaluation")}
        return Protocol(**shared, repeats=self.data.repeats)

    def as_read(self, log: Log) -> Self:
        """The same, with what reading this log has settled."""
        data = self.data.model_copy(update={"repeats": log.repeats})
        return self.model_copy(update={"data": data})

    def for_task(self, task: Task) -> Self:
        """The same, for lists of this kind."""
        return self.parse(dict(self) | {"split": self.split.model_dump() | {"task": task}})

    @model_validator(mode="after")
    def _an_order_has_each_item_once(self) -> Self:
        if self.split.task != "user":
            object.__setattr__(self, "data", self.data.model_copy(update={"repeats": "drop"}))
        return self

    @model_validator(mode="after")
    def _a_date_needs_times(self) -> Self:
        if (self.split.at or self.split.task != "user") and self.data.order != "time":
            raise ValueError("split.at or split.task needs times, so leave data.order at time")
        return self


class Schema(Spec):
    """The inputs that a recommender was fitted on, so that serving reads and requires the like."""

    settings: dict[str, Any] = {}  # nested, with the keys of `--set`  # noqa: RUF012
    candidates: float | None = None  # of a list, on average
    history: float | None = None  # the mean number of those users' training rows
    known_share: float | None = None  # of the candidates, whose item was in train
    spread: float | None = None  # the share of the steps down a list at which the score changed
    needs_exclusions: bool = False
    drops_own: bool = False  # whether what a user bought, or a request holds, is no candidate
    # The Unix times of the last training row when it was fitted, and when it was last refreshed.
    fitted_until: float | None = None
    known_until: float | None = None
    most_pairs: int = 0  # of any train that it has known
    exposure: tuple[float, ...] = ()  # each band's share of the places in the lists of its fit

    @classmethod
    def of(cls, options: Options, lowest_is_best: bool = False, until: float | None = None) -> Self:
        """The names of the columns, and the filters, under these options."""
        data = options.data.model_dump(mode="json", include=MEANINGS, exclude_defaults=True)
        data["repeats"] = options.data.repeats
        of_lists = {"key", "by", "query", "not_products", "checks"}
        lists = options.lists.model_dump(mode="json", include=of_lists, exclude_defaults=True)
        lists |= {"best": "lowest"} if lowest_is_best else {}
        settings = {
            "data": data | {"usual_names": _names(options.data)},
            "lists": lists | {"usual_names": _names(options.lists)},
            "groups": options.groups.model_dump(exclude_defaults=True),
            "evaluation": options.evaluation.model_dump(include={"half_life_days"}),
            "split": {"task": options.split.task},
        }
        return cls(settings=settings, fitted_until=until, known_until=until)

    @cached_property
    def options(self) -> Options:
        """Its settings, with the defaults for all others."""
        return Options.parse(self.settings)

    def require_exclusions(self, exclude: Any) -> None:
        """Stock changes, so the items that were left out in fitting are not saved."""
        if exclude is None and self.needs_exclusions:
            raise UserError(
                "This repair was fitted with items left out, so it needs today's: give --exclude, "
                "or `exclude`. The list may be empty."
            )

    def complaint_of(self, candidates: float) -> str:
        """Words for a caller who gives far fewer candidates a list than it was fitted on."""
        if candidates >= LEAST_CANDIDATES * (self.candidates or 0):
            return ""
        return (
            f"This repair was fitted on {self.candidates:.0f} candidates a user, and is "
            f"given {candidates:.0f}. It can only promote those, so ask your model for as many."
        )


def _names(settings: FileSettings) -> dict[str, str]:
    """The columns that were named. Later rows may have those, or the usual names."""
    named = {role: name for role, name in settings.columns if isinstance(name, str)}
    return settings.usual_names | named
