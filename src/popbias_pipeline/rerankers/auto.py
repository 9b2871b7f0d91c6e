"""The treatment that a cell or a repair strengthens, on validation, until its budget is spent."""

from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import AfterValidator, BeforeValidator, model_validator

from popbias_pipeline.core.spec import Share
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.budgets import BUDGETS, USUAL_LIMITS
from popbias_pipeline.evaluation.metrics import bias_metric
from popbias_pipeline.rerankers.base import Reranker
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


def _as_settings(value: Any) -> Any:
    return {"kind": value} if isinstance(value, str) else value


class AutoReranker(Reranker):
    """A re-ranker at the strength that is fairest by `metric` within the budgets.

    That is `balance`, unless `of` has the `kind` of another, with any of its settings.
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
    of: Annotated[dict[str, Any], BeforeValidator(_as_settings)] = {}  # noqa: RUF012

    @model_validator(mode="after")
    def _in_bounds(self) -> Self:
        if self.of.get("kind", "balance") not in DIALS:
            raise ValueError(f"only {', '.join(DIALS)} can be searched, not {self.of['kind']}")
        self.dial()
        return self

    @property
    def needs_later_rows(self) -> bool:
        """It does, to choose on."""
        return True

    @property
    def given(self) -> dict[str, Any]:
        """The settings of a re-ranker that the user has fixed."""
        own = {"kind", "metric", "of", *BUDGETS.values()}
        return self.model_dump(exclude=own, exclude_defaults=True) | self.of

    def dial(self, of_chances: bool = False) -> Dial:
        """The dial of the re-ranker that is searched."""
        given = self.given
        kind = given.get("kind", "balance")
        parameter, strongest = DIALS[kind]
        usual: dict[str, Any] = {"kind": kind, parameter: strongest}
        if of_chances:
            usual["reorder"] = True
        if kind == "compensation":
            usual["over"] = "candidates"
        if kind == "balance":
            usual["by"] = "item" if self.metric in OF_SINGLE_ITEMS else "popularity"
        reranker = Reranker.model_validate(usual | given)
        return Dial(reranker, None if parameter in given else parameter)

    def powers(self) -> list[Dial]:
        """Powers of popularity to past 1, unless the given settings rule that kind out."""
        if not self.given.keys() <= Reranker.model_fields.keys() - {"kind"}:
            return []
        shapes = ({"power": 1.6, "shrink": shrink} | self.given for shrink in (1, 10, 60))
        return [Dial(PopularityPower(**shape), "power") for shape in shapes]

    def choose(self, candidates: Lists, history: Dataset, prices: np.ndarray, k: int) -> Lists:
        """Only what it chooses can re-rank."""
        raise UserError("An auto re-ranker must first be chosen, as `popbias run` does.")
