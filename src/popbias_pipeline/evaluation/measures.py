"""The small formulas that the metrics are made of. A ratio with nothing under it is NaN."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import rel_entr


def ratio(above: ArrayLike, below: ArrayLike) -> np.ndarray:
    """`above / below`, and NaN where `below` is 0."""
    return np.divide(above, np.where(np.equal(below, 0), np.nan, below))


def mean(values: np.ndarray) -> float:
    """The mean of the values that are not NaN."""
    return float(ratio(np.nansum(values), np.count_nonzero(~np.isnan(values))))


def gini(values: np.ndarray) -> np.ndarray:
    """`sum((2j - n - 1) x_j) / (n sum(x))` over ascending x, along the last axis, NaN left out."""
    n = np.count_nonzero(~np.isnan(values), axis=-1)
    ascending = np.nan_to_num(np.sort(values, axis=-1))
    total = ascending.sum(axis=-1)
    weighted = 2 * ascending @ np.arange(1.0, values.shape[-1] + 1) - (n + 1) * total
    return ratio(weighted, n * total)


def disparity(a: ArrayLike, b: ArrayLike) -> np.ndarray:
    """`|a - b| / (a + b)`: for two groups, the deviation over the mean."""
    return ratio(np.abs(np.subtract(a, b)), np.add(a, b))


def jensen_shannon(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    """The divergence in bits, not its square root, along the last axis."""
    middle = (p + q) / 2
    return (rel_entr(p, middle) + rel_entr(q, middle)).sum(axis=-1) / (2 * np.log(2))
