"""The treatment that a cell or a repair strengthens, on validation, until its budget is spent."""

from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import AfterValidator, model_validator

from popbias_pipeline.core.spec import Share
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.budgets import BUDGETS, USUAL_LIMITS
from popbias_pipeline.evaluation.metrics import bias_metric
from popbias_pipeline.rerankers.balance import Balance
from popbias_pipeline.rerankers.base import Reranker
from popbias_pipeline.rerankers.exposure import ExposureCalibration
from popbias_pipeline.rerankers.power import PopularityPower

# For each kind that can be searched: the setting that is its dial, and that at its strongest.
DIALS = {
    "balance": ("strength", 4),
    "exposure": ("strength", 1),
    "power": ("power", 1.6),
    "xquad": ("weight", 1),
    "calibrated": ("weight", 1),
    "compensation": ("alpha", 1.6),
}
OF_SINGLE_ITEMS = "ieo", "isp", "coverage", "aclt", "gini"  # metrics that bands hardly move


class Dial(NamedTuple):
    """A re-ranker at its strongest, and the parameter that weakens it, unless that was given."""

    strongest: Reranker
    parameter: str | None

    def at(self, share: float) -> Reranker:
        """The re-ranker at this share of its strength. At 0 that parameter treats nothing."""
        if self.parameter is None:
            return self.strongest
        value = round(share * getattr(self.strongest, self.parameter), 3)
        return self.strongest.model_copy(update={self.parameter: value})


def dial_setting(reranker: Reranker | None) -> tuple[str, float] | None:
    """The name and the value of the setting that makes a re-ranker stronger, if it has one."""
    if reranker is None or reranker.kind not in DIALS:
        return None
    parameter, _ = DIALS[reranker.kind]
    return parameter, getattr(reranker, parameter)


def strength_of(reranker: Reranker | None) -> float | None:
    """That value alone."""
    setting = dial_setting(reranker)
    return None if setting is None else setting[1]


def kind_with(settings: dict[str, Any]) -> str:
    """The re-ranker that these settings are of, where none is named: `balance`, if it has them."""
    for kind in Balance, PopularityPower:
        if settings.keys() <= kind.model_fields.keys():
            return kind.model_fields["kind"].default
    return ExposureCalibration.model_fields["kind"].default


class AutoReranker(Reranker):
    """`balance`, at the strength that is fairest by `metric` within the budgets.

    The other settings are passed on. One that only `power` or `exposure` has names that re-ranker.
    """

    kind: str = "auto"
    max_ndcg_loss: Share | None = USUAL_LIMITS["ndcg"]
    max_revenue_loss: Share | None = None
    max_discovery_loss: Share | None = None
    metric: Annotated[str, AfterValidator(bias_metric)] | None = None
    reorder: bool | None = None  # type: ignore[assignment]
    by: Literal["popularity", "item", "group"] | None = None
    strength: float | None = None
    value_power: float | None = None

    power: float | None = None
    shrink: float | None = None
    beta: float | None = None
    rounds: int | None = None
    step: float | None = None
    decay: float | None = None

    @model_validator(mode="after")
    def _in_bounds(self) -> Self:
        Reranker.members[kind_with(self.given)](**self.given)
        return self

    @property
    def needs_later_rows(self) -> bool:
        """It does, to choose on."""
        return True

    @property
    def given(self) -> dict[str, Any]:
        """The settings of a re-ranker that the user has fixed."""
        return self.model_dump(exclude={"kind", "metric", *BUDGETS.values()}, exclude_defaults=True)

    def dial(self, kind: str | None = None, of_chances: bool = False) -> Dial:
        """The dial of this kind of re-ranker, or of the kind that the given settings are of."""
        given = self.given
        kind = kind or kind_with(given)
        if kind not in DIALS or not given.keys() <= Reranker.members[kind].model_fields.keys():
            raise UserError(
                f"{kind} cannot be searched with these settings. Leave one of them out."
            )
        parameter, strongest = DIALS[kind]
        usual: dict[str, Any] = {"kind": kind, parameter: strongest}
        if of_chances:
            usual["reorder"] = True
        if kind == "compensation":
            usual["over"] = "candidates"
        if kind == "balance":
            usual["by"] = "item" if self.metric in OF_SINGLE_ITEMS else "popularity"
        return Dial(Reranker.parse(usual | given), None if parameter in given else parameter)

    def powers(self) -> list[Dial]:
        """Powers of popularity to past 1, unless the given settings rule that kind out."""
        if not self.given.keys() <= PopularityPower.model_fields.keys() - {"power"}:
            return []
        shapes = ({"power": 1.6, "shrink": shrink} | self.given for shrink in (1, 10, 60))
        return [Dial(PopularityPower(**shape), "power") for shape in shapes]

    def choose(self, candidates: Lists, history: Dataset, prices: np.ndarray, k: int) -> Lists:
        """Only what it chooses can re-rank."""
        raise UserError("An auto re-ranker must first be chosen, as `popbias run` does.")
