"""The compiled loops that score one user's history by each view, and gather their candidates.

Each item that the history reaches gets a slot, and a view's scores lie in the order of the slots.
So all later passes run over adjacent numbers, many at a time, however large the catalog is.
Indices are made unsigned in the hot loops, which spares numba its test for negative ones, and
loops stand for NumPy's expressions, which take it seconds to compile.
"""

import numpy as np

from popbias_pipeline.core.kernels import Rows, compiled
from popbias_pipeline.models.two_stage.signals import (
    ANY,
    FEWEST,
    FEWEST_NEW,
    MOST_IN_DEMAND,
    MOST_OWN,
    NEW,
    RARE,
)

LISTED, OWN, UNAVAILABLE = 1, 2, 4  # the bits of an item's state
BARRED = OWN | UNAVAILABLE
NO_SLOT = -1
TINY_BITS = np.float32(1e-12).view(np.int32)
REACH = 100  # about how many items one item of a history leads to

# Views x slots of scores; each item's slot; each slot's item; and each item's state.
Scratch = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


@compiled
def score_by_views(
    latest: np.ndarray,
    counts: np.ndarray,
    sources: Rows,
    views: tuple[np.ndarray, np.ndarray],
    scratch: Scratch,
) -> int:
    """Score what a history reaches, given latest first. Returns the number of slots in use."""
    starts, targets, weights = sources
    source_of, by_age = views
    scores, slots, reached, _ = scratch
    n_items = len(slots)
    n_slots = 0
    # A long history reaches most of a small catalog, and then it is quicker to take all of it.
    takes_all = len(latest) * REACH >= n_items
    if takes_all:
        for item in range(n_items):
            slots[item] = item
            reached[item] = item
        n_slots = n_items
    for view in range(len(source_of)):
        totals = scores[view]
        for age, own in enumerate(latest):
            share = by_age[view, age] * np.sqrt(counts[age])
            if share == 0:
                break
            if own >= n_items:
                continue
            row = source_of[view] * n_items + own
            entries = range(np.uint64(starts[row]), np.uint64(starts[row + 1]))
            if takes_all:
                for entry in entries:
                    totals[np.uint32(targets[entry])] += share * weights[entry]
                continue
            for entry in entries:
                target = np.uint32(targets[entry])
                is_first = slots[target] == NO_SLOT
                slot = n_slots if is_first else slots[target]
                slots[target] = slot
                reached[np.uint32(n_slots)] = target  # kept only if first, with no branch
                n_slots += is_first
                totals[np.uint32(slot)] += share * weights[entry]
    return n_slots


@compiled
def best_by_view(n_slots: int, scratch: Scratch) -> np.ndarray:
    """Set the scores of barred items to 0, and return each view's highest, or a tiny number."""
    scores, _, reached, state = scratch
    for slot in range(n_slots):
        if state[np.uint32(reached[slot])] & BARRED:
            for view in range(len(scores)):
                scores[view, slot] = 0
    best_bits = np.empty(len(scores), np.int32)
    for view in range(len(scores)):
        bits = scores[view].view(np.int32)  # positive floats are in the order of their bits
        highest = TINY_BITS
        for slot in range(n_slots):
            highest = max(highest, bits[slot])
        best_bits[view] = highest
    return best_bits.view(np.float32)


@compiled
def clear(n_slots: int, scratch: Scratch) -> None:
    """Free the slots for the next user."""
    scores, slots, reached, _ = scratch
    for slot in range(n_slots):
        slots[np.uint32(reached[slot])] = NO_SLOT
    for view in range(len(scores)):
        for slot in range(n_slots):
            scores[view, slot] = 0


@compiled
def _count_above(keys: np.ndarray, least: int) -> int:
    bound = np.int32(least)
    count = np.int32(0)
    for at in range(len(keys)):
        count = np.int32(count + (keys[at] > bound))
    return int(count)


@compiled
def _threshold(keys: np.ndarray, count: int) -> tuple[int, int]:
    """A whole number from 0 up that at most `count` keys exceed, and how many do.

    Where they are fewer, the next best keys equal it, unless it is 0. Halving the range takes a
    dozen passes with no branch, which is far quicker than a heap.
    """
    positive = _count_above(keys, 0)
    if positive <= count:
        return 0, positive
    low = 1
    high = 2**31 - 1
    above_high = 0
    while low < high and above_high < count:
        middle = (low + high) // 2
        above = _count_above(keys, middle)
        if above > count:
            low = middle + 1
        else:
            high = middle
            above_high = above
    return high, above_high


@compiled
def _add(item: int, found: np.ndarray, size: int, state: np.ndarray) -> int:
    """Append an item to the candidates, unless it is among them or barred. Returns their number."""
    if state[item] & (LISTED | BARRED):
        return size
    state[item] |= LISTED
    found[size] = item
    return size + 1


@compiled
def best_places(keys: np.ndarray, count: int) -> np.ndarray:
    """Where the `count` highest of the positive keys are, in no order. Earlier ones win ties."""
    bits = keys.view(np.int32)
    least, above = _threshold(bits, count)
    places = np.empty(count + 1, np.int32)
    size = np.uint32(0)
    for at in range(len(bits) if above else 0):
        places[size] = at  # kept only if high enough, with no branch
        size = np.uint32(size + (bits[at] > least))
    for at in range(len(bits) if least > 0 and above < count else 0):
        if bits[at] == least and size < count:
            places[size] = at
            size = np.uint32(size + 1)
    return places[:size]


@compiled
def add_from_sources(
    found: np.ndarray,
    size: int,
    n_slots: int,
    picks: np.ndarray,
    rarity: np.ndarray,
    n_known: int,
    scratch: Scratch,
) -> int:
    """Append each pick's best items: by one view's score, times rarity or among new items alone."""
    scores, _, reached, state = scratch
    rarities = np.empty(n_slots, np.float32)
    for slot in range(n_slots):
        rarities[slot] = rarity[np.uint32(reached[slot])]
    weighted = np.empty(n_slots, np.float32)
    for view, count, among in picks:
        keys = scores[view, :n_slots]
        if among == RARE:
            for slot in range(n_slots):
                weighted[slot] = keys[slot] * rarities[slot]
        elif among == NEW:
            for slot in range(n_slots):
                weighted[slot] = keys[slot] * (reached[slot] >= n_known)
        for slot in best_places(keys if among == ANY else weighted, count):
            size = _add(int(reached[slot]), found, size, state)
    return size


@compiled
def add_own(
    found: np.ndarray, size: int, own: np.ndarray, counts: np.ndarray, state: np.ndarray
) -> int:
    """Append the items of a history, given latest first, that were bought most and most lately."""
    keys = np.zeros(len(own), np.float32)
    for age, item in enumerate(own):
        if item < len(state):
            keys[age] = counts[age] / (age + 10)
    for age in best_places(keys, MOST_OWN):
        size = _add(own[age], found, size, state)
    return size


@compiled
def add_in_demand(found: np.ndarray, size: int, in_demand: np.ndarray, state: np.ndarray) -> int:
    """Append the items that are most in demand, and more of them while there are too few."""
    wanted = MOST_IN_DEMAND
    for item in in_demand:
        if wanted <= 0 and size >= FEWEST:
            break
        if not state[item] & BARRED:
            wanted -= 1
        size = _add(item, found, size, state)
    return size


@compiled
def add_new(found: np.ndarray, size: int, own: np.ndarray, n_known: int, state: np.ndarray) -> int:
    """Append new items, where text found too few."""
    full = size + FEWEST_NEW
    for item in found[:size]:
        full -= item >= n_known
    first = own[own < len(state)].sum() * 7919  # so that users are spread over them
    n_new = len(state) - n_known
    for step in range(n_new):
        if size >= full:
            break
        size = _add(n_known + (first + step) % n_new, found, size, state)
    return size
