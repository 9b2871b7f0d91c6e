"""An estimate with its uncertainty: the one rule for intervals and tests."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

CONFIDENCE = 0.95
ROUNDING = 1e-12


class Estimate(NamedTuple):
    """A value, or an array of them, with its standard error.

    Intervals and tests are Student's, and the normal ones at infinite degrees of freedom.
    """

    value: Any
    error: Any
    degrees_of_freedom: Any = np.inf

    @classmethod
    def of_draws(cls, draws: np.ndarray) -> "Estimate":
        """From the value itself and then its bootstrap draws, along the first axis.

        The interval lies around the value: resampled IEO is biased, so the draws' own percentiles
        would miss it.
        """
        errors = pd.DataFrame(draws[1:]).std().to_numpy()
        return cls(draws[0], errors.reshape(draws.shape[1:]))

    @classmethod
    def of_sample(cls, sample: np.ndarray) -> "Estimate":
        """The mean of independent values, along the first axis. NaN is left out."""
        table = pd.DataFrame(sample)
        figures = table.mean(), table.sem(), table.count() - 1
        return cls(*(figure.to_numpy().reshape(sample.shape[1:]) for figure in figures))

    def margin(self, share: float = (1 + CONFIDENCE) / 2) -> Any:
        """How far above the truth the value stays, in this share of samples."""
        return stdtrit(self.degrees_of_freedom, share) * self.error

    @property
    def low(self) -> Any:
        """The lower end of the 95% interval."""
        return self.value - self.margin()

    @property
    def high(self) -> Any:
        """The upper end of the 95% interval."""
        return self.value + self.margin()

    @property
    def is_clear(self) -> Any:
        """Whether the interval excludes 0. One that cannot be computed does not."""
        return np.abs(self.value) > self.margin() + ROUNDING

    @property
    def p_value(self) -> Any:
        """Of the two-sided test that the truth is 0."""
        with np.errstate(divide="ignore", invalid="ignore"):
            distance = np.abs(self.value) / np.asarray(self.error, float)
        distance = np.where((self.value == 0) & (self.error == 0), 0, distance)
        return 2 * stdtr(self.degrees_of_freedom, -distance)
