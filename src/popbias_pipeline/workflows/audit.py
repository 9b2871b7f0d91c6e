"""Score outside lists with the code that scores our own."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import pandas as pd

from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.fold import Fold
from popbias_pipeline.data.items import item_groups_of
from popbias_pipeline.evaluation.bootstrap import metric_draws
from popbias_pipeline.evaluation.comparison import System, difference
from popbias_pipeline.evaluation.groups import by_group
from popbias_pipeline.evaluation.metrics import evaluate
from popbias_pipeline.evaluation.references import reference_metrics
from popbias_pipeline.evaluation.settings import EvaluationSettings
from popbias_pipeline.io.columns.matching import require_match
from popbias_pipeline.workflows.checks import DeepRows, list_checks, worded

log = logging.getLogger(__name__)
MOST_SHARED = 0.2  # of the smaller system's users, for two systems that are apart


class Audited(NamedTuple):
    """Each system's results and checks, the references, and comparisons on shared users.

    Where systems serve other users, as the arms of an online test do, they are `apart`: each is
    scored on its own users alone.
    """

    systems: dict[str, System]
    checks: dict[str, dict[str, int]]
    references: pd.DataFrame
    on_shared_users: pd.DataFrame | None
    apart: bool
    rows: dict[str, int]  # of each system's lists


def audit_lists(
    dataset: Dataset,
    test: pd.DataFrame,
    lists: Mapping[str, pd.DataFrame],
    settings: EvaluationSettings,
    deep: Mapping[str, DeepRows],
) -> Audited:
    """Check that the files' ids match, and score each system's lists as they are given.

    `deep` has the counts of any rows that were cut off a system's lists.
    """
    if len(test):
        require_match(
            "item of the test data", test["item_id"], dataset.item_ids, "the training data"
        )
    users = test["user_id"] if len(test) else dataset.user_ids
    against = "the test data" if len(test) else "the training data"
    everyone = pd.concat([rows["user_id"].drop_duplicates() for rows in (test, *lists.values())])
    whole = Fold(dataset, test, everyone)
    groups = item_groups_of(dataset.catalog.table)
    apart = _are_apart([set(rows["user_id"].unique()) for rows in lists.values()])
    systems = {}
    checks = {}
    sizes = {name: len(rows) for name, rows in lists.items()}
    for name, rows in lists.items():
        require_match(f"user of {name}", rows["user_id"], users, against)
        require_match(
            f"item of {name}", rows["item_id"], whole.item_ids, "the training or test data"
        )
        fold = Fold(dataset, _of_users(test, rows["user_id"]), everyone) if apart else whole
        checks[name] = list_checks(fold, rows, settings.k)
        if name in deep:
            sizes[name] += deep[name].rows
            for check, count in deep[name].counts.items():
                checks[name][check] += count
        log.info("%s: %s", name, worded(checks[name]))
        metrics, per_user, per_item = evaluate(fold, rows, settings.cutoffs)
        draws = metric_draws(fold, rows, settings.k, settings.resamples)
        systems[name] = System(
            per_user, per_item, rows, by_group(per_item, groups), [metrics], [draws]
        )
        log.info("%s is scored", name)
    shared = [] if apart else list(_on_shared_users(dataset, test, lists, settings))
    references = reference_metrics(whole, settings.cutoffs)
    on_shared_users = pd.concat(shared) if shared else None
    return Audited(systems, checks, references, on_shared_users, apart, sizes)


def _are_apart(users: list[set[str]]) -> bool:
    """Whether some system and the first have few of their users in common."""
    first, *others = users
    return any(len(first & own) < MOST_SHARED * min(len(first), len(own)) for own in others)


def _of_users(rows: pd.DataFrame, users: Iterable[str]) -> pd.DataFrame:
    return rows[rows["user_id"].isin(users)]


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
            fold = Fold(dataset, _of_users(test, both), pd.Series(list(both), dtype="str"))
            draw = partial(metric_draws, fold, k=settings.k, resamples=settings.resamples)
            after = draw(_of_users(lists[name], both))
            before = draw(_of_users(lists[first], both))
            yield difference([after], [before]).assign(cell=name, against=first, users=len(both))


def among(rated: pd.DataFrame, lists: pd.DataFrame) -> pd.DataFrame:
    """Each list cut down to its user's rated items, which close up."""
    kept = (
        lists.merge(rated).sort_values(["user_id", "rank"]).drop_duplicates(["user_id", "item_id"])
    )
    return kept.assign(rank=kept.groupby("user_id").cumcount() + 1)
