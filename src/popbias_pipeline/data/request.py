"""What comes with the histories of those who ask for lists."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

NO_ITEMS = np.zeros(0, np.int32)
SUREST_LOOK = 0.99  # even the first place may go unseen


class Basket(NamedTuple):
    """One user's distinct items, oldest first, with their counts and any first and last times."""

    items: np.ndarray
    counts: np.ndarray
    times: tuple[np.ndarray, np.ndarray] | None = None


class Request(NamedTuple):
    """What to leave out, what was shown, and when the lists are asked for, over indices.

    A part is given one argument, `history`, so the request comes as `history.request`.
    """

    unavailable: np.ndarray = NO_ITEMS  # items that nobody may get
    # For pairs that were shown and passed over, the logarithm of the chance that nobody looked.
    passed_over: sparse.csr_array | None = None
    time: float | None = None  # unless given, the end of training or a user's own later row


def passed_over(
    users: np.ndarray, items: np.ndarray, ranks: np.ndarray, shape: tuple[int, int]
) -> sparse.csr_array | None:
    """The matrix of a request, from a row for each showing. An index of -1 is skipped.

    A place is looked at with chance `1 / log2(rank + 1)`, and one of unknown rank half the time.
    """
    is_known = (users >= 0) & (items >= 0)
    if not is_known.any():
        return None
    looks = np.minimum(np.nan_to_num(1 / np.log2(ranks + 1), nan=0.5), SUREST_LOOK)
    entries = np.log1p(-looks[is_known]), (users[is_known], items[is_known])
    return sparse.csr_array(entries, shape)
