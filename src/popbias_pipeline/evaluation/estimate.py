"""An estimate with its uncertainty: the one rule for intervals and tests."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtr, stdtrit

CONFIDENCE = 0.95
POWER = 0.8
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
    def of_interval(cls, value: float, high: float) -> "Estimate":
        """From a value and the upper end of its normal interval."""
        return cls(value, (high - value) / cls(0, 1).margin())

    @classmethod
    def of_sample(cls, sample: np.ndarray) -> "Estimate":
        """The mean of independent values, along the first axis. NaN is left out."""
        table = pd.DataFrame(sample)
        figures = table.mean(), table.sem(), table.count() - 1
        return cls(*(figure.to_numpy().reshape(sample.shape[1:]) for figure in figures))

    @classmethod
    def of_seeds(cls, draws: np.ndarray) -> "Estimate":
        """The mean over seeds, from each seed's value and draws, along the first two axes."""
        over_users = cls.of_draws(draws.mean(axis=0))
        own = [cls.of_draws(one - draws.mean(axis=0)).error for one in draws]
        return over_users.with_seeds(draws[:, 0], np.array(own))

    def with_seeds(self, values: np.ndarray, own_errors: np.ndarray) -> "Estimate":
        """This estimate over users, with the variance between the seeds' `values` added.

        `own_errors` are those over users of each seed's departure from the mean. That part is in
        both variances, and counts once. The degrees of freedom are Satterthwaite's.
        """
        if (seeds := len(values)) == 1:
            return self
        between = np.var(values, axis=0, ddof=1) / seeds
        in_both = np.mean(own_errors**2, axis=0) / (seeds - 1)
        variance = self.error**2 + np.maximum(between - in_both, 0)
        spread = between**2 / (seeds - 1) + self.error**4 / self.degrees_of_freedom
        with np.errstate(divide="ignore", invalid="ignore"):
            freedom = np.where(spread > 0, variance**2 / spread, np.inf)
        return Estimate(self.value, np.sqrt(variance), np.maximum(freedom, seeds - 1))

    @classmethod
    def of_ratio(cls, above: np.ndarray, below: np.ndarray) -> "Estimate":
        """The ratio of two sums over independent units, with its error by the delta method."""
        if not below.any():
            return cls(np.nan, np.nan)
        value = above.sum() / below.sum()
        return cls(value, pd.Series(above - value * below).sem() / below.mean())

    def less(self, other: "Estimate") -> "Estimate":
        """The difference from an independent estimate."""
        return Estimate(self.value - other.value, np.hypot(self.error, other.error))

    def against(self, other: "Estimate") -> "Estimate":
        """The change from an independent estimate as a share of it, by the delta method."""
        if not other.value:
            return Estimate(np.nan, np.nan)
        times = self.value / other.value
        return Estimate(times - 1, np.hypot(self.error, times * other.error) / abs(other.value))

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
        return self.is_clear_among(1)

    def is_clear_among(self, tests: int) -> Any:
        """The same with Bonferroni's wider interval, so that so many tests err as rarely as one."""
        return np.abs(self.value) > self.margin(1 - (1 - CONFIDENCE) / 2 / tests) + ROUNDING

    @property
    def p_value(self) -> Any:
        """Of the two-sided test that the truth is 0."""
        with np.errstate(divide="ignore", invalid="ignore"):
            distance = np.abs(self.value) / np.asarray(self.error, float)
        distance = np.where((self.value == 0) & (self.error == 0), 0, distance)
        return 2 * stdtr(self.degrees_of_freedom, -distance)


def units_to_tell(found: Estimate, limit: float, units: float, expected: float = 0.0) -> float:
    """How many units tell an estimate's side of a limit, four times in five. It rests on `units`.

    That is for a truth of `expected`, such as no change; or, where there are enough units for that
    already, for the value that was found. It is NaN where no number would tell.
    """
    detectable = found.margin() + ndtri(POWER) * found.error
    distance = abs(expected - limit)
    if not 0 < distance < detectable:
        distance = abs(found.value - limit)
    if not (distance > 0 and detectable > 0):
        return np.nan
    return float(np.ceil(units * (detectable / distance) ** 2))


def holm(p: pd.Series) -> pd.Series:
    """The p-values corrected for their number, by Holm's step-down method."""
    ordered = p.dropna().sort_values()
    return (ordered * np.arange(len(ordered), 0, -1)).cummax().clip(upper=1).reindex(p.index)
