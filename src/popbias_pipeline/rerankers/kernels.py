"""The loop of exposure calibration, compiled since each of its rounds ranks every user anew."""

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
