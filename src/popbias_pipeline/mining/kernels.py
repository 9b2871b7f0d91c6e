"""The compiled loop of mining."""

import numpy as np

from popbias_pipeline.core.kernels import compiled


@compiled
def past_the_cuts(
    users: np.ndarray, places: np.ndarray, starts: np.ndarray, cuts: np.ndarray, taken: np.ndarray
) -> None:
    """Move each place on by the width that was `taken` at its user's `cuts` up to there."""
    low = 0
    while low < len(users):
        high = low
        first = starts[users[low]]
        while high < len(users) and users[high] == users[low]:
            high += 1
        own = places[low:high]
        passed = np.full(high - low, first, np.uint64)
        size = starts[users[low] + 1] - first
        while size > 0:  # one user's binary searches go in step, so that none waits for a load
            half = (size + 1) // 2
            ahead = cuts[half - 1 :]
            for at in range(len(own)):
                # A product, since a branch here would be mispredicted half of the time.
                passed[at] += np.uint64(half * (ahead[passed[at]] <= own[at]))
            size -= half
        for at in range(len(own)):
            own[at] += taken[passed[at]] - taken[first]
        low = high
