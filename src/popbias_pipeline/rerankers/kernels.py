"""The loops that fit prices, compiled since each of their rounds ranks every user anew."""

import numpy as np

from popbias_pipeline.core.kernels import compiled, offer


@compiled
def shown_items(items: np.ndarray, scores: np.ndarray, prices: np.ndarray, k: int) -> np.ndarray:
    """The items of every row's top k under `scores - prices`, less the filler of short lists."""
    shown = np.empty(len(items) * k, np.int32)
    n = 0
    keys = np.empty(k, np.float32)
    columns = np.zeros(k, np.int32)
    for row in range(len(items)):
        keys[:] = -np.inf
        for column in range(items.shape[1]):
            value = scores[row, column] - prices[items[row, column]]
            if value > keys[0]:
                offer(keys, columns, value, column)
        for place in range(k):
            if keys[place] > -np.inf:
                shown[n] = items[row, columns[place]]
                n += 1
    return shown[:n]


@compiled
def shown_worth(
    items: np.ndarray,
    log_worth: np.ndarray,
    is_reorder: np.ndarray,
    slots: np.ndarray,
    prices: np.ndarray,
    k: int,
) -> np.ndarray:
    """Each item's worth in all rows' top k under `log_worth - prices`, and its number of lists.

    The result's rows are its worth as a discovery, its worth as a re-order, and that number. A list
    first takes its best discoveries for its `slots`, and then the best of the rest.
    """
    shown = np.zeros((3, len(prices)))
    values = np.empty(items.shape[1], np.float32)
    keys = np.empty(k, np.float32)
    columns = np.zeros(k, np.int32)
    for row in range(len(items)):
        if k >= len(values):  # all are shown, so none need be compared
            for column in range(len(values)):
                kind = 1 if is_reorder[row, column] else 0
                shown[kind, items[row, column]] += np.exp(log_worth[row, column])
            continue
        for column in range(len(values)):
            values[column] = log_worth[row, column] - prices[items[row, column]]
        reserved = min(slots[row], k)
        if reserved > 0:
            keys[:] = -np.inf
            for column in range(len(values)):
                if values[column] > keys[0] and not is_reorder[row, column]:
                    offer(keys[:reserved], columns[:reserved], values[column], column)
            for place in range(reserved):
                if keys[place] > -np.inf:
                    values[columns[place]] = np.inf
        keys[:] = -np.inf
        for column in range(len(values)):
            if values[column] > keys[0]:
                offer(keys, columns, values[column], column)
        for place in range(k):
            if keys[place] > -np.inf:
                column = columns[place]
                kind = 1 if is_reorder[row, column] else 0
                shown[kind, items[row, column]] += np.exp(log_worth[row, column])
                shown[2, items[row, column]] += 1
    return shown
