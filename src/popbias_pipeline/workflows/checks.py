"""What is odd about a system's lists, and what of that a reader must know to trust a figure."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
import pandas as pd

from popbias_pipeline.core.ids import Indexer
from popbias_pipeline.data.fold import Fold, Shown, has

NOTABLE = 0.1  # of the listed rows
ODDITIES = {  # for one, and for several
    "repeated_items": ("repeated item", "repeated items"),
    "unknown_items": ("unknown item", "unknown items"),
    "items_already_seen": ("item that its user already had", "items that their user already had"),
    "users_absent_from_train": ("user whom train lacks", "users whom train lacks"),
    "test_users_with_no_list": ("missing list", "missing lists"),
    "short_lists": ("short list", "short lists"),
}
REORDERS = "slots", "reorder_slots", "hits", "reorder_hits"


def list_checks(fold: Fold, shown: Shown, k: int) -> dict[str, int]:
    """Counts of what is odd. Where buying again counts, also of re-orders in the first k."""
    dataset = fold.dataset
    is_top = shown.ranks <= k
    has_list = np.bincount(shown.users, minlength=fold.shape[0]) > 0
    filled = np.bincount(shown.users[is_top], minlength=fold.shape[0])
    found = {
        "repeated_items": shown.repeat,
        "unknown_items": shown.items < 0,
        "items_already_seen": has(dataset.excluded.seen, shown.users, shown.items),
        "users_absent_from_train": has_list[dataset.n_users :],
        "test_users_with_no_list": ~has_list & (fold.per_user > 0),
        "short_lists": has_list & (filled < k),
    }
    if dataset.repeatable:
        is_reorder = has(dataset.seen, shown.users, shown.items) & is_top
        flags = is_top, is_reorder, shown.hit & is_top, shown.hit & is_reorder
        found |= dict(zip(REORDERS, flags, strict=True))
    return {name: int(flags.sum()) for name, flags in found.items()}


class DeepRows:
    """The counts of `list_checks` among rows past every cut-off, which need not be kept."""

    def __init__(self, fold: Fold) -> None:
        self.counts: Counter[str] = Counter()
        self.rows = 0
        self._dataset = fold.dataset
        self._users = Indexer(fold.dataset.user_ids)
        self._items = Indexer(fold.item_ids)

    def cut_off(self, lists: pd.DataFrame, depth: int) -> pd.DataFrame:
        """The rows of these users' lists down to `depth`. The others are counted."""
        is_deep = lists["rank"].to_numpy() > depth
        users, user_ids = pd.factorize(lists["user_id"])
        items, item_ids = pd.factorize(lists["item_id"])
        order = np.argsort(lists["rank"].to_numpy(), kind="stable")
        is_repeat = np.empty(len(lists), bool)
        is_repeat[order] = pd.Series((users * len(item_ids) + items)[order]).duplicated()
        users = self._users.of(user_ids)[users[is_deep]]
        items = self._items.of(item_ids)[items[is_deep]]
        is_seen = has(self._dataset.excluded.seen, users, np.where(users < 0, -1, items))
        self.counts["repeated_items"] += int(np.sum(is_repeat[is_deep] & (items >= 0)))
        self.counts["unknown_items"] += int(np.sum(items < 0))
        self.counts["items_already_seen"] += int(is_seen.sum())
        self.rows += len(items)
        return lists[~is_deep]


def worded(counts: Mapping[str, int]) -> str:
    """Those counts in a sentence."""
    odd = [
        f"{count:,} {ODDITIES[name][count != 1]}"
        for name, count in counts.items()
        if count and name in ODDITIES
    ]
    if not odd:
        return "None is short or missing, and none has a repeated, unknown or seen item."
    return f"They come with {' and '.join(filter(None, [', '.join(odd[:-1]), odd[-1]]))}."


def reorders(counts: Mapping[str, int]) -> str:
    """How slots and hits divide into items that the user had bought, and discoveries."""
    share = counts["reorder_slots"] / max(counts["slots"], 1)
    words = f"{share:.0%} of the slots are re-orders of items already bought"
    if hits := counts["hits"]:
        again = counts["reorder_hits"]
        words += f", and of {hits:,} hits {again:,} are re-orders and {hits - again:,} discoveries"
    return words


def faults(counts: Mapping[str, int], rows: int, test_users: int, k: int) -> list[str]:
    """What costs accuracy, and may be no fault of the model. The lists have so many `rows`."""
    words = []
    if missing := counts["test_users_with_no_list"]:
        words.append(f"no list for {missing:,} of {test_users:,} test users, who score 0")
    if short := counts["short_lists"]:
        words.append(f"{short:,} list{'s' * (short > 1)} shorter than {k}")
    if (share := counts["unknown_items"] / rows) >= NOTABLE:
        words.append(f"unknown items in {share:.0%} of its rows, which are misses (are ids alike?)")
    return words
