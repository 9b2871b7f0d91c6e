"""What is odd about a system's lists, and what of that a reader must know to trust a figure."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from popbias_pipeline.data.fold import Fold, has

NOTABLE = 0.1  # of the listed rows
REORDERS = "slots", "reorder_slots", "hits", "reorder_hits"


def list_checks(fold: Fold, lists: pd.DataFrame, k: int) -> dict[str, int]:
    """Counts of what is odd. Where buying again counts, also of re-orders in the first k."""
    shown = fold.match(lists)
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


def worded(counts: Mapping[str, int]) -> str:
    """Those counts in a line."""
    odd = {name: count for name, count in counts.items() if count and name not in REORDERS}
    words = "; ".join(f"{name.replace('_', ' ')}: {count:,}" for name, count in odd.items())
    if "slots" in counts:
        return f"{words or 'no repeated or unknown item'}; {reorders(counts)}"
    return words or "no repeated, unknown or seen item, and none short or missing"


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
        words.append(f"{short:,} lists shorter than {k}")
    if (share := counts["unknown_items"] / rows) >= NOTABLE:
        words.append(f"unknown items in {share:.0%} of its rows, which are misses (are ids alike?)")
    return words
