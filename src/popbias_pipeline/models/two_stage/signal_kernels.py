"""The kernels that describe candidates by their signals.

They work a user at a time in scratch arrays of one entry an item, so that no array of users times
items is made, and a user's result does not depend on the others. They free the GIL.
"""

import numpy as np

from popbias_pipeline.core.kernels import Rows, compiled, compiled_for_sums
from popbias_pipeline.models.two_stage.candidate_kernels import (
    LISTED,
    NO_SLOT,
    OWN,
    UNAVAILABLE,
    Scratch,
    add_from_sources,
    add_in_demand,
    add_new,
    add_own,
    best_by_view,
    clear,
    score_by_views,
)
from popbias_pipeline.models.two_stage.signals import (
    LONGEST_MEMORY,
    OF_ITEM,
    SIGNALS,
    VIEWS,
)

RECENT = 3  # the half-life, in places, of a user's recent taste
UNKNOWN = -1  # a time that may not be read
N_VIEWS = len(VIEWS)
N_SIGNALS = len(SIGNALS)

# The column of each signal. Those of the views come first, two for each.
column_of = list(SIGNALS).index
LOW_RANK_SCORE = column_of("low-rank score")
LOW_RANK_COSINE = column_of("low-rank cosine")
POPULARITY_AGAINST_RECENT = column_of("popularity against the user's recent items")
TIMES_BOUGHT = column_of("times bought")
TIMES_AGAINST_MEAN = column_of("times bought, against the user's mean")
LATENESS = column_of("how late in the history")
DAYS_SINCE_LAST = column_of("days since last bought")
DAYS_SINCE_FIRST = column_of("days since first bought")
DAYS_AGAINST_ABSENCE = column_of("days since last bought, against the user's absence")
HISTORY_LENGTH = column_of("items in the history")
MEAN_TIMES_BOUGHT = column_of("mean times bought")
MEAN_POPULARITY = column_of("mean popularity")
RECENT_POPULARITY = column_of("mean popularity of the recent items")
ABSENCE = column_of("days since the user's last row")
# The item's own signals come last, and POPULARITY is a column of their table.
FIRST_OF_ITEM = N_SIGNALS - len(OF_ITEM)
POPULARITY = list(OF_ITEM).index("popularity")

# The items of a history, latest first, and each one's count, and first and last day.
History = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
# A row an item: its signals, its low-rank vector and its rarity. Those past the end have the last.
Items = tuple[np.ndarray, np.ndarray, np.ndarray]


@compiled
def _describe_user(history: History, by_item: np.ndarray) -> np.ndarray:
    """The row that each of a user's candidates starts from: the user's own signals, and else 0."""
    items, counts, _, last_days = history
    bought = 0.0
    popularity = 0.0
    recent_popularity = 0.0
    recency = 0.0
    weight = 1.0
    absence = last_days[0] if len(items) else UNKNOWN
    for age, item in enumerate(items):
        own = by_item[min(item, len(by_item) - 1), POPULARITY]
        bought += counts[age]
        popularity += own
        recent_popularity += weight * own
        recency += weight
        weight *= 0.5 ** (1 / RECENT)
        absence = min(absence, last_days[age])
    signals = np.zeros(FIRST_OF_ITEM, np.float32)
    signals[HISTORY_LENGTH] = len(items)
    signals[MEAN_TIMES_BOUGHT] = bought / max(len(items), 1)
    signals[MEAN_POPULARITY] = popularity / max(len(items), 1)
    signals[RECENT_POPULARITY] = recent_popularity / max(recency, 1)
    signals[ABSENCE] = absence
    return signals


@compiled_for_sums
def _describe_taste(own: np.ndarray, found: np.ndarray, by_items: Items, out: np.ndarray) -> None:
    """Fill in the low-rank signals, which alone read the whole of a long history."""
    _, vectors, rarity = by_items
    taste = np.zeros(vectors.shape[1], np.float32)
    for item in own:
        row = np.uint32(min(item, len(vectors) - 1))
        weight = rarity[min(item, len(rarity) - 1)]
        for factor in range(len(taste)):
            taste[factor] += weight * vectors[row, factor]
    taste_square = np.float32(0)
    for value in taste:
        taste_square += value * value
    for place, item in enumerate(found):
        row = np.uint32(min(item, len(vectors) - 1))
        product = np.float32(0)
        square = np.float32(0)
        for factor in range(len(taste)):
            product += taste[factor] * vectors[row, factor]
            square += vectors[row, factor] * vectors[row, factor]
        out[place, LOW_RANK_SCORE] = product / rarity[min(item, len(rarity) - 1)]
        out[place, LOW_RANK_COSINE] = product / max(np.sqrt(square * taste_square), 1e-12)


@compiled
def _describe(
    found: np.ndarray,
    history: History,
    by_items: Items,
    best: np.ndarray,
    scratch: Scratch,
    ages: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill a row of `out` for each candidate. `ages` is scratch by item, and is left at -1."""
    items, counts, first_days, last_days = history
    scores, slots, _, _ = scratch
    by_item = by_items[0]
    of_user = _describe_user(history, by_item)
    for age, item in enumerate(items):
        if item < len(ages):
            ages[item] = age
    for place, item in enumerate(found):
        for column in range(FIRST_OF_ITEM):
            out[place, column] = of_user[column]
        is_listed = item < len(slots)
        if is_listed and slots[item] != NO_SLOT:
            slot = np.uint32(slots[item])
            for view in range(N_VIEWS):
                out[place, 2 * view] = scores[view, slot]
                out[place, 2 * view + 1] = scores[view, slot] / best[view]
        row = np.uint32(min(item, len(by_item) - 1))
        out[place, POPULARITY_AGAINST_RECENT] = (
            by_item[row, POPULARITY] - of_user[RECENT_POPULARITY]
        )
        if is_listed and ages[item] >= 0:
            age = ages[item]
            out[place, TIMES_BOUGHT] = counts[age]
            out[place, TIMES_AGAINST_MEAN] = counts[age] / of_user[MEAN_TIMES_BOUGHT]
            out[place, LATENESS] = 1 / (1 + age)
            out[place, DAYS_SINCE_LAST] = last_days[age]
            out[place, DAYS_SINCE_FIRST] = first_days[age]
            out[place, DAYS_AGAINST_ABSENCE] = (last_days[age] + 1) / (of_user[ABSENCE] + 3)
        for column in range(N_SIGNALS - FIRST_OF_ITEM):
            out[place, FIRST_OF_ITEM + column] = by_item[row, column]
    for item in items:
        if item < len(ages):
            ages[item] = -1
    _describe_taste(items, found, by_items, out)


@compiled
def _history_of(user: int, histories: tuple[np.ndarray, ...]) -> History:
    """From each user's stretch of the items, and of their ages, counts, and first and last days."""
    starts, items, ages, counts, first_days, last_days = histories
    length = starts[user + 1] - starts[user]
    latest = np.empty(length, np.int32)
    numbers = np.empty((3, length), np.float32)
    for at in range(starts[user], starts[user + 1]):
        latest[ages[at]] = items[at]
        numbers[0, ages[at]] = counts[at]
        numbers[1, ages[at]] = first_days[at]
        numbers[2, ages[at]] = last_days[at]
    return latest, numbers[0], numbers[1], numbers[2]


@compiled
def _mark(items: np.ndarray, bit: int, state: np.ndarray) -> None:
    for item in items:
        if item < len(state):
            state[item] |= bit


@compiled
def _unmark(items: np.ndarray, state: np.ndarray) -> None:
    for item in items:
        if item < len(state):
            state[item] &= UNAVAILABLE


@compiled
def candidates_and_signals(
    users: np.ndarray,
    histories: tuple[np.ndarray, ...],
    sources: Rows,
    views: tuple[np.ndarray, np.ndarray],
    by_items: Items,
    rules: tuple[np.ndarray, np.ndarray, bool, bool],
    scratch: Scratch,
    ages: np.ndarray,
    found: np.ndarray,
    sizes: np.ndarray,
    signals: np.ndarray,
) -> int:
    """Add our candidates to each row of `found`, which has `sizes` given ones, and describe all.

    Their signals fill the first rows of `signals`, whose number is returned. An item past the end
    of the scratch arrays is one that we know nothing of.
    """
    picks, in_demand, bars_own, adds_ours = rules
    by_item, _, rarity = by_items
    state = scratch[3]
    n_known = len(by_item) - 1
    end = 0
    for row, user in enumerate(users):
        history = _history_of(user, histories)
        own, counts, _, _ = history
        n_slots = score_by_views(own[:LONGEST_MEMORY], counts, sources, views, scratch)
        if bars_own:
            _mark(own, OWN, state)
        best = best_by_view(n_slots, scratch)

        listed = found[row]
        size = sizes[row]
        if adds_ours:
            _mark(listed[:size], LISTED, state)
            size = add_from_sources(listed, size, n_slots, picks, rarity, n_known, scratch)
            size = add_own(listed, size, own, counts, state)
            size = add_in_demand(listed, size, in_demand, state)
            size = add_new(listed, size, own, n_known, state)
        sizes[row] = size
        _describe(listed[:size], history, by_items, best, scratch, ages, signals[end : end + size])
        end += size

        clear(n_slots, scratch)
        _unmark(listed[:size], state)
        _unmark(own, state)
    return end
