"""Recency. It is a lever on accuracy, not a treatment of bias."""

import numpy as np
from pydantic import Field

from popbias_pipeline.core.spec import Spec
from popbias_pipeline.data.history import History


class Recency(Spec):
    """Weight an interaction by `0.5 ** (age / half_life) + floor`.

    Age counts places from the end of the user's training history, not clock time.
    """

    half_life: float = Field(10, gt=0)
    floor: float = Field(0.03, ge=0)

    def weights(self, history: History) -> np.ndarray:
        return (0.5 ** (history.age / self.half_life) + self.floor).astype(np.float32)
