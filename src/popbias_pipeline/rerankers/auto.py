"""The treatments among which a cell chooses, on validation."""

from itertools import product
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import AfterValidator, model_validator

from popbias_pipeline.core.spec import Share
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.metrics import bias_metric
from popbias_pipeline.rerankers.base import Reranker
from popbias_pipeline.rerankers.calibrated import CalibratedPopularity
from popbias_pipeline.rerankers.compensation import Compensation
from popbias_pipeline.rerankers.exposure import ExposureCalibration
from popbias_pipeline.rerankers.power import PopularityPower
from popbias_pipeline.rerankers.xquad import XQuad

# Pairs of a power and its shrink. A large shrink spends less on items too rare to be hits.
ALONE = (1, 5), (1.6, 60), (3.2, 200)
UNDER_PRICES = (0, 5), (0.1, 5), (0.2, 5), (0.3, 60)
UNDER_CHANCES = (0.1, 5), (0.3, 20), (0.45, 20), (0.8, 60)  # a chance bears a stronger power
BETAS = 1, 0.8, 0.6


class Sweep(NamedTuple):
    """A re-ranker at its strongest, and the parameter that weakens it, unless that was given."""

    strongest: Reranker
    parameter: str | None

    def at(self, share: float) -> Reranker:
        """The re-ranker at this share of its strength. At 0 that parameter treats nothing."""
        if self.parameter is None:
            return self.strongest
        value = round(share * getattr(self.strongest, self.parameter), 3)
        return self.strongest.model_copy(update={self.parameter: value})


class AutoReranker(Reranker):
    """The fairest treatment by `metric` that costs at most `max_ndcg_loss` and `max_revenue_loss`.

    Unless set, the metric is IEO or, for a model that gives chances, IEO less the gap's size.

    The other settings are exposure calibration's. One that is given is kept. With `by: group`,
    fairest means the least distance between the groups' exposure and demand.
    """

    kind: str = "auto"
    max_ndcg_loss: Share | None = 0.1
    max_revenue_loss: Share | None = None
    metric: Annotated[str, AfterValidator(bias_metric)] | None = None
    reorder: bool | None = None  # type: ignore[assignment]
    by: Literal["item", "group"] | None = None
    power: float | None = None
    shrink: float | None = None
    beta: float | None = None
    strength: float | None = None

    rounds: int | None = None
    step: float | None = None
    decay: float | None = None

    @model_validator(mode="after")
    def _in_bounds(self) -> Self:
        ExposureCalibration(**self.given)
        return self

    @property
    def given(self) -> dict[str, Any]:
        """The settings of a re-ranker that the user has fixed."""
        return self.model_dump(
            exclude={"kind", "max_ndcg_loss", "max_revenue_loss", "metric"}, exclude_defaults=True
        )

    def sweeps(self, of_chances: bool = False) -> list[Sweep]:
        """Each kind of re-ranker that has all of the given settings, in a few shapes."""
        given = {"reorder": True} | self.given if of_chances else self.given

        def sweep(kind: type[Reranker], parameter: str, **shape: Any) -> Sweep:
            return Sweep(kind(**shape | given), None if parameter in given else parameter)

        if self.by == "group":
            return [sweep(ExposureCalibration, "strength")]
        found = []
        if given.keys() <= PopularityPower.model_fields.keys():
            for power, shrink in ALONE:
                found.append(sweep(PopularityPower, "power", power=power, shrink=shrink))
        for (power, shrink), beta in product(UNDER_CHANCES if of_chances else UNDER_PRICES, BETAS):
            found.append(
                sweep(ExposureCalibration, "strength", power=power, shrink=shrink, beta=beta)
            )
        if given.keys() <= Reranker.model_fields.keys():
            found.append(sweep(XQuad, "weight", weight=1))
            found.append(sweep(CalibratedPopularity, "weight", weight=1))
            found.append(sweep(Compensation, "alpha", alpha=1.6, over="candidates"))
        return list(dict.fromkeys(found))

    def powers(self) -> list[Sweep]:
        """Powers of popularity to past 1, unless the given settings rule that kind out."""
        if not self.given.keys() <= PopularityPower.model_fields.keys() - {"power"}:
            return []
        shapes = ({"power": 1.6, "shrink": shrink} | self.given for shrink in (1, 10, 60))
        return [Sweep(PopularityPower(**shape), "power") for shape in shapes]

    def choose(self, candidates: Lists, history: Dataset, prices: np.ndarray, k: int) -> Lists:
        """Only what it chooses can re-rank."""
        raise UserError("An auto re-ranker must first be chosen, as `popbias run` does.")
