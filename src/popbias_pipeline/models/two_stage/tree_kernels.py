"""The kernel that sends rows of signals down the trees."""

import numpy as np

from popbias_pipeline.core.kernels import compiled

ROWS_AT_ONCE = 64  # go through each tree side by side, so that none waits for a load


@compiled
def sum_of_leaves(
    rows: np.ndarray,
    signals: np.ndarray,
    cuts: np.ndarray,
    missing_right: np.ndarray,
    leaves: np.ndarray,
) -> np.ndarray:
    """Send each row down each full tree, and add up the leaves that it reaches.

    A signal that is NaN goes right at the nodes that `missing_right` marks.
    """
    sums = np.zeros(len(rows), np.float32)
    columns = signals.astype(np.uint32)
    inner = np.uint32(cuts.shape[1])
    depth = int(np.log2(leaves.shape[1]))
    nodes = np.empty(ROWS_AT_ONCE, np.uint32)
    for start in range(0, len(rows), ROWS_AT_ONCE):
        block = rows[start : start + ROWS_AT_ONCE]
        totals = sums[start : start + ROWS_AT_ONCE]
        has_missing = np.isnan(block).any()
        for tree in range(len(cuts)):
            nodes[:] = 0
            for _ in range(depth):
                for row in range(len(block)):
                    node = nodes[row]
                    signal = block[row, columns[tree, node]]
                    goes_right = signal >= cuts[tree, node]
                    if has_missing and np.isnan(signal):
                        goes_right = missing_right[tree, node] > 0
                    nodes[row] = 2 * node + 1 + goes_right  # a branch would be mispredicted
            for row in range(len(block)):
                totals[row] += leaves[tree, nodes[row] - inner]
    return sums
