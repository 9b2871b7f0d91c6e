"""Score outside lists with the code that scores our own."""

import logging
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.fold import Fold, has
from popbias_pipeline.evaluation.bootstrap import metric_draws
from popbias_pipeline.evaluation.comparison import System, difference
from popbias_pipeline.evaluation.groups import by_group
from popbias_pipeline.evaluation.metrics import evaluate
from popbias_pipeline.evaluation.references import reference_metrics
from popbias_pipeline.evaluation.settings import EvaluationSettings
from popbias_pipeline.io.items import item_groups_of
from popbias_pipeline.io.lists import require_match

log = logging.getLogger(__name__)


class Audited(NamedTuple):
    """Each system's results and checks, the references, and comparisons on shared users."""

    systems: dict[str, System]
    list_checks: dict[str, dict[str, int]]
    references: pd.DataFrame
    on_shared_users: pd.DataFrame | None


def audit_lists(
    dataset: Dataset,
    test: pd.DataFrame,
    lists: Mapping[str, pd.DataFrame],
    settings: EvaluationSettings,
) -> Audited:
    """Check that the files' ids match, and score each system's lists as they are given."""
    against = "test" if len(test) else "training"
    if len(test):
        require_match(
            "item of the test data", test["item_id"], dataset.item_ids, "the training data"
        )
    groups = item_groups_of(dataset.catalog.table)
    if len(groups):
        require_match(
            "item of data.items", groups["item_id"], dataset.item_ids, "the training data"
        )
    users = test["user_id"] if len(test) else dataset.user_ids
    listed = pd.concat([rows["user_id"] for rows in lists.values()])
    fold = Fold(dataset, test, listed)
    systems = {}
    counts = {}
    for name, rows in lists.items():
        require_match(f"user of {name}", rows["user_id"], users, f"the {against} data")
        require_match(
            f"item of {name}", rows["item_id"], fold.item_ids, "the training or test data"
        )
        counts[name] = list_checks(fold, rows, settings.k)
        log.info("%s: %s", name, worded(counts[name]))
        metrics, per_user, per_item = evaluate(fold, rows, settings.cutoffs)
        draws = metric_draws(fold, rows, settings.k, settings.resamples)
        systems[name] = System(
            per_user, per_item, rows, by_group(per_item, groups), [metrics], [draws]
        )

        log.info("%s is scored", name)
    shared = list(_on_shared_users(dataset, test, lists, settings))
    references = reference_metrics(fold, settings.cutoffs)
    return Audited(systems, counts, references, pd.concat(shared) if shared else None)


def _on_shared_users(
    dataset: Dataset,
    test: pd.DataFrame,
    lists: Mapping[str, pd.DataFrame],
    settings: EvaluationSettings,
) -> Iterator[pd.DataFrame]:
    """Where a system has full lists for other users than the first, compare on those of both."""
    full = {}
    for name, rows in lists.items():
        lengths = rows["user_id"][rows["rank"] <= settings.k].value_counts()
        full[name] = set(lengths.index[lengths == lengths.max()])
        full[name] &= set(test["user_id"]) if len(test) else full[name]
    first, *others = lists
    for name in others:
        if (both := full[first] & full[name]) and full[first] != full[name]:
            before = lists[first][lists[first]["user_id"].isin(both)]
            after = lists[name][lists[name]["user_id"].isin(both)]
            fold = Fold(dataset, test[test["user_id"].isin(both)], after["user_id"])
            draws = (
                [metric_draws(fold, t, settings.k, settings.resamples)] for t in (after, before)
            )
            yield difference(*draws).assign(cell=name, against=first, users=len(both))


def among(rated: pd.DataFrame, lists: pd.DataFrame) -> pd.DataFrame:
    """Each list cut down to its user's rated items, which close up."""
    kept = (
        lists.merge(rated).sort_values(["user_id", "rank"]).drop_duplicates(["user_id", "item_id"])
    )
    return kept.assign(rank=kept.groupby("user_id").cumcount() + 1)


def list_checks(fold: Fold, lists: pd.DataFrame, k: int) -> dict[str, int]:
    """Counts of what is odd about a system's lists."""
    shown = fold.match(lists)
    dataset = fold.dataset
    has_list = np.bincount(shown.users, minlength=fold.shape[0]) > 0
    filled = np.bincount(shown.users[shown.ranks <= k], minlength=fold.shape[0])
    found = {
        "repeated_items": shown.repeat,
        "unknown_items": shown.items < 0,
        "items_already_seen": has(dataset.excluded.seen, shown.users, shown.items),
        "users_absent_from_train": has_list[dataset.n_users :],
        "test_users_with_no_list": ~has_list & (fold.per_user > 0),
        "short_lists": has_list & (filled < k),
    }
    return {name: int(flags.sum()) for name, flags in found.items()}


def worded(counts: Mapping[str, int]) -> str:
    """Those counts in a line."""
    found = [f"{name.replace('_', ' ')}: {count:,}" for name, count in counts.items() if count]
    return "; ".join(found) or "no repeated, unknown or seen item, and none short or missing"
