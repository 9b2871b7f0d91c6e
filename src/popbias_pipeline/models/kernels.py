"""The compiled loops of the sparse models and of ranking.

They are compiled since NumPy could do them only through arrays of items times items, or of users
times items. Each does a block of rows and frees the GIL. A row's result never depends on its block,
so any number of threads gives the same bits. Sparse matrices arrive as `(indptr, indices, data)`.
"""

import numba
import numpy as np

compiled = numba.njit(cache=True, nogil=True)
Rows = tuple[np.ndarray, np.ndarray, np.ndarray]

RUN = 256  # scores
STEPS = 40
TOLERANCE = 1e-5  # of the squared residual, against the first


@compiled
def offer(keys: np.ndarray, ids: np.ndarray, key: float, new: int) -> None:
    """Keep the best of what is offered, in a heap whose root is the worst. Low ids win ties."""
    if key < keys[0] or (key == keys[0] and new > ids[0]):
        return
    at = 0
    size = len(keys)
    while 2 * at + 1 < size:
        child = 2 * at + 1
        other = 2 * at + 2
        if other < size and (
            keys[other] < keys[child] or (keys[other] == keys[child] and ids[other] > ids[child])
        ):
            child = other
        if key < keys[child] or (key == keys[child] and new > ids[child]):
            break
        keys[at] = keys[child]
        ids[at] = ids[child]
        at = child
    keys[at] = key
    ids[at] = new


@compiled
def sort_rows(items: np.ndarray, scores: np.ndarray) -> None:
    """Order each row by falling score, and equal scores by item, in place."""
    keys = np.empty(items.shape[1], np.int64)
    bits = scores.view(np.int32)
    for row in range(len(items)):
        for at in range(len(keys)):  # one sort of whole numbers, which fall as the scores rise
            scores[row, at] += 0  # -0 is 0
            own = np.int64(bits[row, at])
            keys[at] = ~(own ^ 0x7FFFFFFF if own < 0 else own) << 32 | items[row, at]
        keys.sort()
        for at in range(len(keys)):
            own = ~(keys[at] >> 32)
            items[row, at] = keys[at]
            bits[row, at] = own ^ 0x7FFFFFFF if own < 0 else own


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


@numba.njit(cache=True, nogil=True, fastmath=True)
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


@numba.njit(cache=True, nogil=True, fastmath=True)
def row_products(users: np.ndarray, vectors: np.ndarray, items: np.ndarray) -> np.ndarray:
    """The dot product of each row of `users` with the vector of each of that row's items."""
    products = np.empty(items.shape, np.float32)
    for row in range(len(items)):
        for column, item in enumerate(items[row]):
            total = np.float32(0)
            for factor in range(vectors.shape[1]):
                total += users[row, factor] * vectors[item, factor]
            products[row, column] = total
    return products


@compiled
def best_of_rows(
    dense: np.ndarray, edges: np.ndarray, columns: np.ndarray, items: np.ndarray, scores: np.ndarray
) -> None:
    """Fill `items` and `scores` with the best of each band of a dense block."""
    for row in range(len(dense)):
        for band in range(len(edges) - 1):
            keys = scores[row, columns[band] : columns[band + 1]]
            ids = items[row, columns[band] : columns[band + 1]]
            keys.fill(-np.inf)
            ids.fill(0)
            for start in range(edges[band], edges[band + 1], RUN):
                run = dense[row, start : min(start + RUN, edges[band + 1])]
                least = keys[0]
                better = 0
                for at in range(len(run)):  # the processor does this one many at a time
                    better += run[at] > least
                for at in range(len(run) if better else 0):
                    if run[at] > keys[0]:
                        offer(keys, ids, run[at], start + at)


@compiled
def best_items(
    users: np.ndarray,
    past: Rows,
    weights: Rows,
    excludes_own: bool,
    unavailable: np.ndarray,
    prior: float,
    popularity: np.ndarray,
    edges: np.ndarray,
    columns: np.ndarray,
    items: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Fill `items` and `scores` with the best of each band.

    Scores are `past @ weights + prior * popularity`. The bands have `edges` among the items, and
    `columns` in the result. `popularity` falls with the index, so of the items that a history does
    not reach only the first few of a band can count.
    """
    (starts, sources, shares) = past
    (weight_starts, targets, values) = weights
    n_items = len(popularity)
    band_of = np.empty(n_items, np.int8)
    for band in range(len(edges) - 1):
        band_of[edges[band] : edges[band + 1]].fill(band)
    sums = np.zeros(n_items, np.float32)
    state = np.zeros(n_items, np.int8)
    touched = np.empty(n_items + 1, np.int32)
    for item in unavailable:  # taken as reached already, these are never offered
        state[item] = 2
    for row, user in enumerate(users):
        own = sources[starts[user] : starts[user + 1 if excludes_own else user]]
        n = 0
        for item in own:
            state[item] |= 1
        for at in range(starts[user], starts[user + 1]):
            share = shares[at]
            if share == 0:
                continue
            for entry in range(weight_starts[sources[at]], weight_starts[sources[at] + 1]):
                item = targets[entry]
                sums[item] += share * values[entry]
                touched[n] = item  # kept only if new, with no branch to mispredict
                n += state[item] == 0
                state[item] |= 1
        keys = scores[row]
        ids = items[row]
        for band in range(len(edges) - 1):
            column = columns[band + 1]
            item = edges[band]
            for at in range(columns[band], column):
                keys[at] = -np.inf
                ids[at] = 0
            while column > columns[band] and item < edges[band + 1]:
                if not state[item]:  # falling scores, laid from the back, are a heap
                    column -= 1
                    keys[column] = prior * popularity[item]
                    ids[column] = item
                item += 1
        for item in touched[:n]:
            score = sums[item] + prior * popularity[item]
            low = columns[band_of[item]]
            if score >= keys[low]:
                high = columns[band_of[item] + 1]
                offer(keys[low:high], ids[low:high], score, item)
            sums[item] = 0
            state[item] = 0
        for item in own:
            sums[item] = 0
            state[item] &= 2


@compiled
def multiply_rows(matrix: Rows, dense: np.ndarray, start: int, out: np.ndarray) -> None:
    """Add to `out` the rows of a sparse matrix from `start` on, times a dense one."""
    starts, columns, values = matrix
    for row in range(len(out)):
        total = out[row]
        for entry in range(starts[start + row], starts[start + row + 1]):
            other = dense[columns[entry]]
            value = values[entry]
            for at in range(len(total)):
                total[at] += value * other[at]
