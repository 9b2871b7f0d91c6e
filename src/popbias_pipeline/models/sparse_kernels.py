"""The kernels that fit the sparse models."""

import numpy as np

from popbias_pipeline.core.kernels import Rows, compiled, compiled_for_sums, offer

STEPS = 40
TOLERANCE = 1e-5  # of the squared residual, against the first


@compiled
def count_pairs(
    first: int,
    room: np.ndarray,
    places: Rows,
    sequence: Rows,
    by_lag: np.ndarray,
    scale: np.ndarray,
    lower: bool,
) -> Rows:
    """For each item from `first` on, its weighted counts of the items near it in a history.

    `places` has each item's places in `sequence`, and their users. `sequence` has each user's
    items, oldest first, and one weight a user. `by_lag[0]` and `[1]` weight the items before and
    after; `by_lag[2]` times the user's weight is added to both. An item keeps the `room` counts
    that are highest under `scale` and, if `lower`, only those of more popular items.
    """
    (item_starts, spots, users) = places
    (starts, items, weights) = sequence
    sums = np.zeros(len(scale), np.float32)
    touched = np.empty(len(scale), np.int32)
    sizes = np.zeros(len(room), np.int64)
    found = np.empty(room.sum(), np.int32)
    counts = np.empty(room.sum(), np.float32)
    end = 0
    for row in range(len(room)):
        item = first + row
        n = 0
        for at in range(item_starts[item], item_starts[item + 1]):
            spot = spots[at]
            user = users[at]
            for side in range(2):
                reach = starts[user + 1] - 1 - spot if side else spot - starts[user]
                for lag in range(min(reach, by_lag.shape[1])):
                    other = items[spot + (2 * side - 1) * (lag + 1)]
                    weight = by_lag[side, lag] + by_lag[2, lag] * weights[user]
                    if weight > 0 and not (lower and other > item):
                        if sums[other] == 0:
                            touched[n] = other
                            n += 1
                        sums[other] += weight
        size = sizes[row] = min(n, room[row])
        ids = found[end : end + size]
        keys = counts[end : end + size]
        for at in range(size):
            ids[at] = touched[at]
            keys[at] = -np.inf
        if size < n:
            for other in touched[:n]:
                offer(keys, ids, sums[other] * scale[other], other)
        for at in range(size):
            keys[at] = sums[ids[at]]
        for other in touched[:n]:
            sums[other] = 0
        end += size
    return sizes, found[:end].copy(), counts[:end].copy()


@compiled_for_sums
def solve_ridge(first: int, last: int, targets: Rows, gram: Rows, diagonal: np.ndarray) -> None:
    """Replace each row c of `targets` by b, with `(G[N, N] + diag(d[N])) b = c` on its items N.

    `gram` is G's lower triangle. Items go by popularity, so none of those rows is long: a popular
    item has few before it, and a rare one has few pairs. It solves by conjugate gradients.
    """
    (starts, sources, values) = targets
    (gram_starts, gram_items, gram_values) = gram
    most = 0
    for item in range(first, last):
        most = max(most, starts[item + 1] - starts[item])
    place = np.full(len(diagonal), -1, np.int16)
    matrix = np.empty((most, most), np.float32)
    vectors = np.empty((4, most), np.float32)
    residual = vectors[0]
    direction = vectors[1]
    product = vectors[2]
    damping = vectors[3]
    for item in range(first, last):
        own = sources[starts[item] : starts[item + 1]]
        b = values[starts[item] : starts[item + 1]]
        n = len(own)
        size = np.float32(0)
        for i in range(n):
            place[own[i]] = i
            damping[i] = diagonal[own[i]]
            residual[i] = b[i]
            direction[i] = b[i] / damping[i]
            b[i] = 0
            size += residual[i] * direction[i]
            for j in range(n):
                matrix[i, j] = 0
        for i in range(n):
            matrix[i, i] = damping[i]
            for at in range(gram_starts[own[i]], gram_starts[own[i] + 1]):
                other = place[gram_items[at]]
                if other >= 0:
                    matrix[i, other] = gram_values[at]
                    matrix[other, i] = gram_values[at]
        enough = size * TOLERANCE
        for _ in range(STEPS):
            curvature = np.float32(0)
            for i in range(n):
                total = np.float32(0)
                for j in range(n):
                    total += matrix[i, j] * direction[j]
                product[i] = total
                curvature += total * direction[i]
            if size <= enough or curvature <= 0:
                break
            step = size / curvature
            before = size
            size = np.float32(0)
            for i in range(n):
                b[i] += step * direction[i]
                residual[i] -= step * product[i]
                size += residual[i] ** 2 / damping[i]
            for i in range(n):
                direction[i] = residual[i] / damping[i] + size / before * direction[i]
        for source in own:
            place[source] = -1


@compiled
def strongest(matrix: Rows, keep: int) -> None:
    """Set all but the `keep` largest magnitudes of each row to 0."""
    starts, _, values = matrix
    keys = np.empty(keep, np.float32)
    ids = np.empty(keep, np.int32)
    for row in range(len(starts) - 1):
        own = values[starts[row] : starts[row + 1]]
        if len(own) > keep:
            keys[:] = -np.inf
            for at in range(len(own)):
                offer(keys, ids, abs(own[at]), at)
            for at in range(len(own)):
                if abs(own[at]) < keys[0] or (abs(own[at]) == keys[0] and at > ids[0]):
                    own[at] = 0
