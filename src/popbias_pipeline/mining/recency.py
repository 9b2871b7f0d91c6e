"""Recency. It is a lever on accuracy, not a treatment of bias."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from popbias_pipeline.core.spec import Spec
from popbias_pipeline.data.dataset import Dataset

USUAL = (
    {"half_life": 2, "floor": 0.01},
    {"half_life": 3, "floor": 0},
    {"half_life": 5, "floor": 0.01},
)


class Recency(Spec):
    """Weight an interaction by `0.5 ** (age / half_life) + floor`.

    Age counts places from the end of the user's training history, not clock time.
    """

    half_life: Annotated[float, Field(gt=0)] | Literal["auto"] = 10
    floor: Annotated[float, Field(ge=0)] | Literal["auto"] = 0.03

    @property
    def given(self) -> dict[str, float]:
        """The settings that are not `auto`."""
        return {key: value for key, value in self if value != "auto"}

    @property
    def is_open(self) -> bool:
        """Whether a setting is still to be chosen."""
        return len(self.given) < 2

    def options(self, ordered: bool) -> list["Recency | None"]:
        """What an `auto` setting may become. The first is the safe choice."""
        if not (self.given or ordered):
            return [None]
        filled = [Recency(**(usual | self.given)) for usual in USUAL]
        distinct = list(dict.fromkeys(filled))
        return [*distinct] if self.given else [*distinct, None]

    def weights(self, history: Dataset) -> np.ndarray:
        """The weight of each interaction."""
        half_life = float(self.half_life)
        floor = float(self.floor)
        return (0.5 ** (history.age / half_life) + floor).astype(np.float32)
