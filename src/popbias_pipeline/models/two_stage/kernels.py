"""The compiled loops of the two-stage model.

They work a user at a time in scratch arrays of one entry an item, so that no array of users times
items is made, and a user's result does not depend on the others. They free the GIL.
"""

import numpy as np

from popbias_pipeline.models.kernels import Rows, compiled, offer
from popbias_pipeline.models.two_stage.signals import OF_PAIR, OF_USER

FORGOTTEN = 1e-3  # of the latest interaction's weight
LONGEST_MEMORY = 300  # items of a history
RECENT = 3  # the half-life, in places, of a user's recent taste
UNKNOWN = -1  # a time that may not be read
ROWS_AT_ONCE = 64  # go through each tree side by side, so that none waits for a load
REACHED, LISTED, BARRED = 1, 2, 4  # the bits of an item's state
N_OF_PAIR = len(OF_PAIR)
N_OF_USER = len(OF_USER)

# Each user's stretch of the others: the items, and each one's age, count, and first and last day.
Histories = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]
# By item: each view's score, the item's state, its place in the history, and room for a list.
Scratch = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


@compiled
def sum_of_leaves(
    rows: np.ndarray, signals: np.ndarray, cuts: np.ndarray, leaves: np.ndarray
) -> np.ndarray:
    """Send each row down each full tree, and add up the leaves that it reaches."""
    sums = np.zeros(len(rows), np.float32)
    columns = signals.astype(np.uint32)
    inner = np.uint32(cuts.shape[1])
    depth = int(np.log2(leaves.shape[1]))
    nodes = np.empty(ROWS_AT_ONCE, np.uint32)
    for start in range(0, len(rows), ROWS_AT_ONCE):
        block = rows[start : start + ROWS_AT_ONCE]
        totals = sums[start : start + ROWS_AT_ONCE]
        for tree in range(len(cuts)):
            nodes[:] = 0
            for _ in range(depth):
                for row in range(len(block)):
                    node = nodes[row]
                    goes_right = block[row, columns[tree, node]] >= cuts[tree, node]
                    nodes[row] = 2 * node + 1 + goes_right  # a branch would be mispredicted
            for row in range(len(block)):
                totals[row] += leaves[tree, nodes[row] - inner]
    return sums


@compiled
def _score_by_views(
    user: int, histories: Histories, sources: Rows, views: np.ndarray, scratch: Scratch
) -> int:
    """Fill in each view's score of the items that the history reaches. Returns their number."""
    starts, items, ages, counts, _, _ = histories
    source_starts, targets, weights = sources
    scores, state, _, reached = scratch
    n_items = len(state)
    n_reached = 0
    for view in range(len(views)):
        source, half_life, floor = views[view]
        for at in range(starts[user], starts[user + 1]):
            share = np.float32((0.5 ** (ages[at] / half_life) + floor) * np.sqrt(counts[at]))
            if share <= FORGOTTEN or ages[at] >= LONGEST_MEMORY or items[at] >= n_items:
                continue
            row = int(source) * n_items + items[at]
            for entry in range(source_starts[row], source_starts[row + 1]):
                item = targets[entry]
                scores[item, view] += share * weights[entry]
                reached[n_reached] = item  # kept only if new, with no branch to mispredict
                n_reached += 1 - (state[item] & REACHED)
                state[item] |= REACHED
    return n_reached


@compiled
def _add(item: int, found: np.ndarray, size: int, state: np.ndarray) -> int:
    """Append an item to the candidates, unless it is among them or barred. Returns their number."""
    if state[item] & (LISTED | BARRED):
        return size
    state[item] |= LISTED
    found[size] = item
    return size + 1


@compiled
def _add_from_sources(
    found: np.ndarray,
    size: int,
    reached: np.ndarray,
    picks: np.ndarray,
    rarity: np.ndarray,
    n_known: int,
    scratch: Scratch,
) -> int:
    """Append each pick's best items: by one view's score, times rarity or among new items alone."""
    scores, state, _, _ = scratch
    for view, count, favours_rare, only_new in picks:
        keys = np.zeros(count, np.float32)
        ids = np.full(count, -1, np.int32)
        for item in reached:
            key = scores[item, view] * rarity[item] if favours_rare else scores[item, view]
            if key > keys[0] and not state[item] & BARRED and (item >= n_known or not only_new):
                offer(keys, ids, key, item)
        for item in ids:
            if item >= 0:
                size = _add(item, found, size, state)
    return size


@compiled
def _add_unreached(
    found: np.ndarray,
    size: int,
    own: np.ndarray,
    in_demand: np.ndarray,
    limits: np.ndarray,
    n_known: int,
    state: np.ndarray,
) -> int:
    """Append the user's own items, those in demand, and new items where text found too few."""
    most_own, most_in_demand, fewest, fewest_new = limits
    for item in own[:most_own]:
        size = _add(item, found, size, state)
    wanted = most_in_demand
    for item in in_demand:
        if wanted <= 0 and size >= fewest:
            break
        if not state[item] & BARRED:
            wanted -= 1
        size = _add(item, found, size, state)
    n_new = len(state) - n_known
    full = size + fewest_new - np.count_nonzero(found[:size] >= n_known)
    first = own.sum() * 7919  # so that users are spread over them
    for step in range(n_new):
        if size >= full:
            break
        size = _add(n_known + (first + step) % n_new, found, size, state)
    return size


@compiled
def _describe_user(user: int, histories: Histories, by_item: np.ndarray) -> np.ndarray:
    """The signals of OF_USER."""
    starts, items, ages, counts, _, last_days = histories
    span = slice(starts[user], starts[user + 1])
    length = len(items[span])
    signals = np.zeros(N_OF_USER, np.float32)
    if length == 0:
        signals[4] = UNKNOWN
        return signals
    popularity = by_item[np.minimum(items[span], len(by_item) - 1), 0]
    recency = 0.5 ** (ages[span] / RECENT)
    signals[0] = length
    signals[1] = counts[span].mean()
    signals[2] = popularity.mean()
    signals[3] = np.sum(recency * popularity) / np.sum(recency)
    signals[4] = last_days[span].min()
    return signals


@compiled
def candidates_and_signals(
    users: np.ndarray,
    histories: Histories,
    sources: Rows,
    views: np.ndarray,
    by_item: np.ndarray,
    rules: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, int, bool, bool],
    scratch: Scratch,
    found: np.ndarray,
    sizes: np.ndarray,
    signals: np.ndarray,
) -> int:
    """Add our candidates to each row of `found`, which has `sizes` given ones, and describe all.

    Their signals fill the first rows of `signals`, whose number is returned. An item past the end
    of the scratch arrays is one that we know nothing of, and has the last row of `by_item`.
    """
    starts, items, ages, counts, first_days, last_days = histories
    picks, limits, rarity, in_demand, n_known, bars_own, adds_ours = rules
    scores, state, places, reached = scratch
    n_items = len(state)
    n_views = len(views)
    best = np.empty(n_views, np.float32)
    end = 0
    for row, user in enumerate(users):
        n_reached = _score_by_views(user, histories, sources, views, scratch)
        span = np.arange(starts[user], starts[user + 1])
        span = span[items[span] < n_items]
        was_barred = state[items[span]] & BARRED
        for at in span:
            places[items[at]] = at + 1
            state[items[at]] |= BARRED if bars_own else 0
        best[:] = 1e-12
        for item in reached[:n_reached]:
            if not state[item] & BARRED:
                for view in range(n_views):
                    best[view] = max(best[view], scores[item, view])

        own = found[row]
        size = sizes[row]
        if adds_ours:
            for item in own[:size]:
                if item < n_items:
                    state[item] |= LISTED
            size = _add_from_sources(
                own, size, reached[:n_reached], picks, rarity, n_known, scratch
            )
            strongest = items[span[np.argsort((ages[span] + 10) / counts[span], kind="mergesort")]]
            size = _add_unreached(own, size, strongest, in_demand, limits, n_known, state)
        sizes[row] = size

        of_user = _describe_user(user, histories, by_item)
        for item in own[:size]:
            out = signals[end]
            end += 1
            out[:] = 0
            at = -1
            if item < n_items:
                at = places[item] - 1
                state[item] &= ~LISTED
                for view in range(n_views):
                    out[2 * view] = scores[item, view]
                    out[2 * view + 1] = scores[item, view] / best[view]
            of_item = by_item[min(item, len(by_item) - 1)]
            column = 2 * n_views  # from here, those of OF_PAIR
            out[column] = of_item[0] - of_user[3]
            if at >= 0:
                out[column + 1] = counts[at]
                out[column + 2] = counts[at] / of_user[1]
                out[column + 3] = 1 / (1 + ages[at])
                out[column + 4] = last_days[at]
                out[column + 5] = first_days[at]
                out[column + 6] = (last_days[at] + 1) / (of_user[4] + 3)
            column += N_OF_PAIR
            for at in range(N_OF_USER):
                out[column + at] = of_user[at]
            for at in range(len(of_item)):
                out[column + N_OF_USER + at] = of_item[at]

        for item in reached[:n_reached]:
            state[item] &= ~REACHED
            for view in range(n_views):
                scores[item, view] = 0
        for number, at in enumerate(span):
            places[items[at]] = 0
            state[items[at]] = was_barred[number]
    return end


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
