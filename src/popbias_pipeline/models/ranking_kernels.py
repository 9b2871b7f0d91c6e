"""The kernels that score items, and pick and order each user's best."""

import numpy as np

from popbias_pipeline.core.kernels import Rows, compiled, compiled_for_sums, offer

RUN = 256  # scores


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


@compiled_for_sums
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
def best_of_candidates(
    found: np.ndarray, chances: np.ndarray, edges: np.ndarray, columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The best of each band among each row's candidates, as a `Shortlister` gives them."""
    items = np.zeros((len(found), columns[-1]), np.int32)
    scores = np.full(items.shape, -np.inf, np.float32)
    for row in range(len(found)):
        for at in range(found.shape[1]):
            if chances[row, at] > -np.inf:
                band = np.searchsorted(edges, found[row, at], side="right") - 1
                places = slice(columns[band], columns[band + 1])
                offer(scores[row, places], items[row, places], chances[row, at], found[row, at])
    return items, scores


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
