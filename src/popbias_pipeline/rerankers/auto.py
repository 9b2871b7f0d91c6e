"""The treatments among which a cell chooses, on validation."""

from itertools import product
from typing import Any, Literal, Self

import numpy as np
from pydantic import field_validator, model_validator

from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.budget import Share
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
BETAS = 1, 0.8, 0.6
OTHERS = (
    (XQuad(weight=1), "weight"),
    (CalibratedPopularity(weight=1), "weight"),
    (Compensation(alpha=1.6), "alpha"),
)
# A re-ranker at its strongest, and the setting that turns it down to nothing, if it may be turned.
Dial = tuple[Reranker, str | None]


class AutoReranker(Reranker):
    """The fairest treatment by `metric` that costs at most `max_ndcg_loss`.

    The other settings are exposure calibration's. One that is given is kept. With `by: group`,
    fairest means the least distance between the groups' exposure and demand.
    """

    kind: str = "auto"
    max_ndcg_loss: Share = 0.1
    metric: str = "ieo"
    by: Literal["item", "group"] | None = None
    power: float | None = None
    shrink: float | None = None
    beta: float | None = None
    strength: float | None = None
    k: int | None = None
    rounds: int | None = None
    step: float | None = None
    decay: float | None = None

    _metric = field_validator("metric")(bias_metric)

    @model_validator(mode="after")
    def _in_bounds(self) -> Self:
        ExposureCalibration(**self.given)
        return self

    @property
    def given(self) -> dict[str, Any]:
        return self.model_dump(exclude={"kind", "max_ndcg_loss", "metric"}, exclude_none=True)

    def dials(self) -> list[Dial]:
        given, dials = self.given, list[Dial]()
        if self.by == "group":
            return [(ExposureCalibration(**given), None if "strength" in given else "strength")]
        if given.keys() <= PopularityPower.model_fields.keys():
            for power, shrink in ALONE:
                alone = PopularityPower(**{"power": power, "shrink": shrink} | given)
                dials.append((alone, None if "power" in given else "power"))
        for (power, shrink), beta in product(UNDER_PRICES, BETAS):
            priced = ExposureCalibration(**{"power": power, "shrink": shrink, "beta": beta} | given)
            dials.append((priced, None if "strength" in given else "strength"))
        return list(dict.fromkeys(dials))

    def choose(self, candidates: Lists, history: Dataset, prices: np.ndarray, k: int) -> Lists:
        raise UserError("An auto re-ranker must first be chosen, as `popbias run` does.")
