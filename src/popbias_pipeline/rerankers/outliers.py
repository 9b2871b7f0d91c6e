"""Another system's scores, made safe to scale."""

import numpy as np

ROOM_ABOVE = 30  # in spreads
ROOM_BELOW = 5


def without_outliers(scores: np.ndarray) -> np.ndarray:
    """Falling scores whose outliers are drawn in, still in order, so that they set no scale.

    A row's spread is its median step times its number of steps, which no few outliers can move.
    A step far beyond that shrinks: to one spread near the top, where scores often stand apart, and
    to a usual step below.
    """
    if len(scores) == 1 and not _may_have_outliers(scores[0]):
        return scores
    with np.errstate(invalid="ignore"):
        steps = np.nan_to_num(scores[:, :-1] - scores[:, 1:], posinf=0)
    if not steps.size:
        return scores
    count = np.count_nonzero(steps, axis=1, keepdims=True)
    rows = np.arange(len(steps))[:, None]
    usual = np.sort(steps, axis=1)[rows, np.minimum(-count + (count - 1) // 2, -1)]
    upper = np.cumsum(steps > 0, axis=1) <= count // 2
    is_outlier = steps > usual * count * np.where(upper, ROOM_ABOVE, ROOM_BELOW)
    if not is_outlier.any():
        return scores
    drops = np.pad(
        np.cumsum(np.where(is_outlier, usual * np.where(upper, count, 1), steps), axis=1),
        ((0, 0), (1, 0)),
    )
    middle = upper.sum(axis=1, keepdims=True)
    drawn_in = scores[rows, middle] + drops[rows, middle] - drops
    return np.where(is_outlier.any(axis=1, keepdims=True) & (scores > -np.inf), drawn_in, scores)


def _may_have_outliers(scores: np.ndarray) -> bool:
    """A quick look at one user's falling scores. If false, `without_outliers` changes nothing."""
    if scores[-1] == -np.inf:
        scores = scores[scores > -np.inf]
    steps = scores[:-1] - scores[1:]
    steps = steps[steps > 0]
    steps.sort()
    return len(steps) > 0 and steps[-1] > steps[(len(steps) - 1) // 2] * len(steps) * ROOM_BELOW
