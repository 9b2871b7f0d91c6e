"""What the trees are told of a candidate, and where candidates come from."""

from typing import NamedTuple

import numpy as np

from popbias_pipeline.data.cut import DAY
from popbias_pipeline.data.dataset import Dataset

DEMAND_HALF_LIVES = 3, 14, 60  # days
LATE = 5  # the half-life, in places, of an item's share of what users chose last

# The item-to-item matrices, in the order in which they are stacked.
MAIN, PRECEDES, FOLLOWS, TOGETHER, TEXT = range(5)


class View(NamedTuple):
    """A source's score of the `memory` latest items, each by `0.5 ** (age / half_life) + floor`."""

    source: int
    half_life: float
    memory: int
    floor: float = 0.0


VIEWS = {
    "main": View(MAIN, 3, 15),
    "main, short memory": View(MAIN, 1, 4),
    "main, long memory": View(MAIN, 20, 40, 0.1),
    "precedes the last items": View(PRECEDES, 5, 12),
    "follows the last items": View(FOLLOWS, 1, 6),
    "together": View(TOGETHER, np.inf, 30),
    "text of the last items": View(TEXT, 2, 20),
    "text": View(TEXT, np.inf, 100),
}
LONGEST_MEMORY = 300  # of each view, where a history has no order and so no latest items


ANY, RARE, NEW = range(3)


class Pick(NamedTuple):
    """So many candidates by one view: of any item, with rare ones favoured, or only new ones."""

    view: str
    size: int
    among: int = ANY


PICKS = (
    Pick("main", 80),
    Pick("main", 80, RARE),
    Pick("main, long memory", 40),
    Pick("follows the last items", 30),
    Pick("together", 30, RARE),
    Pick("text of the last items", 20),
    Pick("text", 20),
    Pick("text", 20, NEW),
)
MOST_OWN = 100  # of the user's own items, where those may come again
MOST_IN_DEMAND = 30
FEWEST = 100  # candidates of a user
FEWEST_NEW = 10
MOST_CANDIDATES = sum(pick.size for pick in PICKS) + MOST_OWN + MOST_IN_DEMAND + FEWEST_NEW

# Each signal in the order of the columns, and whether more of it can only help.
OF_VIEWS = {
    f"{name}{suffix}": view.source != PRECEDES
    for name, view in VIEWS.items()
    for suffix in ("", ", share of the best")
}
OF_PAIR = {
    "low-rank score": True,
    "low-rank cosine": True,
    "popularity against the user's recent items": False,
    "times bought": True,
    "times bought, against the user's mean": False,
    "how late in the history": False,
    "days since last bought": False,
    "days since first bought": False,
    "days since last bought, against the user's absence": False,
}
OF_USER = {
    "items in the history": False,
    "mean times bought": False,
    "mean popularity": False,
    "mean popularity of the recent items": False,
    "days since the user's last row": False,
}
OF_ITEM = {
    "popularity": False,
    "share of users' last choices": False,
    "mean times bought by a buyer": False,
    "mean history of its buyers": False,
    **{f"demand over {days} days": True for days in DEMAND_HALF_LIVES},
    "rise in demand": False,
    "days since its first row": False,
    "days since its last row": False,
}
SIGNALS = OF_VIEWS | OF_PAIR | OF_USER | OF_ITEM


def view_weights(ordered: bool) -> np.ndarray:
    """Views x ages: what an item of a history weighs in each view."""
    ages = np.arange(LONGEST_MEMORY)
    weights = np.ones((len(VIEWS), LONGEST_MEMORY), np.float32)
    for row, view in enumerate(VIEWS.values()):
        if ordered:
            weights[row] = 0.5 ** (ages / view.half_life) + view.floor
            weights[row, view.memory :] = 0
    return weights


def item_signals(history: Dataset, now: float | None) -> np.ndarray:
    """The signals of OF_ITEM for each known item, and a last row for any item with no interaction.

    Counts are taken against the size of the log, which grows between teaching and use. With no
    `now`, the clock is not read, and its signals are 0.
    """
    size = history.catalog.n_known + 1
    items = history.items

    def total(weights: np.ndarray) -> np.ndarray:
        return np.bincount(items, weights, size)

    buyers = np.bincount(items, minlength=size)
    lengths = np.diff(history.starts)[history.users]
    late = 0.5 ** (history.age / LATE)
    signals = {
        "popularity": np.log1p(buyers * 1e6 / len(items)),
        "share of users' last choices": (total(late) / late.mean() + 5) / (buyers + 5),
        "mean times bought by a buyer": (total(history.counts) + 5 * history.counts.mean())
        / (buyers + 5),
        "mean history of its buyers": total(np.log(lengths / lengths.mean())) / (buyers + 2),
    }
    if now is not None:
        signals |= _by_the_clock(history, now, size)
    columns = [signals.get(name, np.zeros(size)) for name in OF_ITEM]
    return np.column_stack(columns).astype(np.float32)


def _by_the_clock(history: Dataset, now: float, size: int) -> dict[str, np.ndarray]:
    first_days = (now - history.first_times) / DAY
    last_days = (now - history.last_times) / DAY
    demand = {}
    for half_life in DEMAND_HALF_LIVES:
        weights = 0.5 ** (last_days / half_life)
        shares = np.bincount(history.items, weights, size) / weights.sum()
        demand[half_life] = shares.astype(np.float32)
    since_first = np.zeros(size)
    np.maximum.at(since_first, history.items, first_days)
    since_last = np.append(np.full(size - 1, np.inf), 0)
    np.minimum.at(since_last, history.items, last_days)
    return {
        **{f"demand over {days} days": shares for days, shares in demand.items()},
        "rise in demand": (demand[14] + 1e-5) / (demand[60] + 1e-5),
        "days since its first row": since_first,
        "days since its last row": since_last,
    }
