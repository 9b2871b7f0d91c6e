"""How one figure of a trend went: its slope, and the periods that stood out."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from popbias_pipeline.evaluation.estimate import Estimate

FEWEST_PERIODS = 3  # a line through two leaves no scatter to measure
LEAST_ERROR = 1e-4  # so that a figure with no spread does not outweigh all others


class Course(NamedTuple):
    """How one metric went: its slope over `steady` periods, and those that stood out and ended."""

    steady: pd.DataFrame
    slope: Estimate
    peaks: pd.DataFrame
    dips: pd.DataFrame


def course(periods: pd.DataFrame, tests: int = 1) -> Course | None:
    """From one metric's rows. None unless three periods are whole, known and not thin.

    Periods differ by more than their own users' luck, so their scatter around the line counts too.
    A peak allows for so many `tests` of the same page, and for every period.
    """
    periods = periods[periods["whole"] & periods["known"] & ~periods["thin"]]
    periods = periods.dropna(subset=["value", "error"]).reset_index(drop=True)
    if len(periods) < FEWEST_PERIODS:
        return None
    values = periods["value"].to_numpy()
    weights = np.maximum(periods["error"].to_numpy(), LEAST_ERROR) ** -2
    days = ((periods["period"] - periods["period"][0]).dt.days).to_numpy(float)
    sides = np.zeros(len(values))
    for at in range(1, len(values) - 1) if len(values) > FEWEST_PERIODS else ():
        others = np.arange(len(values)) != at
        line = _Line.through(days[others], values[others], weights[others])
        departure = line.departure(days[at], values[at], weights[at])
        if departure.is_clear_among(tests * len(values)):
            sides[at] = np.sign(departure.value)
    is_steady = sides == 0
    if is_steady.sum() < FEWEST_PERIODS:
        return None
    line = _Line.through(days[is_steady], values[is_steady], weights[is_steady])
    return Course(periods[is_steady], line.slope, periods[sides > 0], periods[sides < 0])


class _Line(NamedTuple):
    """A weighted least-squares line, whose errors grow with the scatter that weights leave out."""

    mean_day: float
    level: Estimate  # on that day
    slope: Estimate
    scatter: float  # against what the weights say, and never less

    @classmethod
    def through(cls, days: np.ndarray, values: np.ndarray, weights: np.ndarray) -> "_Line":
        mean_day = np.average(days, weights=weights)
        level = np.average(values, weights=weights)
        centred = days - mean_day
        spread = weights @ centred**2
        slope = weights @ (centred * values) / spread
        freedom = len(days) - 2
        scatter = max(weights @ (values - level - slope * centred) ** 2 / freedom, 1)
        errors = np.sqrt(scatter / np.array([weights.sum(), spread]))
        return cls(
            mean_day,
            Estimate(level, errors[0], freedom),
            Estimate(slope, errors[1], freedom),
            scatter,
        )

    def departure(self, day: float, value: float, weight: float) -> Estimate:
        """How far another period lies above the line."""
        distance = day - self.mean_day
        variance = self.scatter / weight + self.level.error**2 + (distance * self.slope.error) ** 2
        expected = self.level.value + distance * self.slope.value
        return Estimate(value - expected, np.sqrt(variance), self.slope.degrees_of_freedom)
