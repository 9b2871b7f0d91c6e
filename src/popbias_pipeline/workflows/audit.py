"""Score outside lists with the code that scores our own."""

import logging
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import pandas as pd

from popbias_pipeline.core.ids import lookup
from popbias_pipeline.core.workers import free_unused_memory
from popbias_pipeline.data.candidates import USER, Candidates
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.fold import Fold
from popbias_pipeline.data.items import item_groups_of
from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.bootstrap import metric_draws
from popbias_pipeline.evaluation.comparison import System, difference
from popbias_pipeline.evaluation.groups import by_group
from popbias_pipeline.evaluation.metrics import evaluate
from popbias_pipeline.evaluation.references import REFERENCES, reference_metrics
from popbias_pipeline.evaluation.settings import EvaluationSettings
from popbias_pipeline.io.columns.matching import require_match
from popbias_pipeline.io.columns.reading import Reading
from popbias_pipeline.io.columns.tables import source_of
from popbias_pipeline.recommender.options import Options
from popbias_pipeline.recommender.preparation import Prepared, Table, prepare_files
from popbias_pipeline.recommender.reading import candidate_blocks
from popbias_pipeline.workflows.checks import DeepRows, list_checks, worded
from popbias_pipeline.workflows.chosen_rows import chosen_on_beside, without_chosen_rows

log = logging.getLogger(__name__)
MOST_SHARED = 0.2  # of the smaller system's users, for two systems that are apart


class Audited(NamedTuple):
    """Each system's results and checks, the references, and comparisons on shared users.

    Where systems serve other users, as the arms of an online test do, they are `apart`: each is
    scored on its own users alone.
    """

    prepared: Prepared
    systems: dict[str, System]
    checks: dict[str, dict[str, int]]
    references: pd.DataFrame
    on_shared_users: pd.DataFrame | None
    apart: bool
    rows: dict[str, int]  # of each system's lists


def audit_files(
    train: Table,
    test: Table | None,
    tables: Mapping[str, Table],
    options: Options,
    requests: Table | None = None,
) -> Audited:
    """Read another recommender's files, and score each system's lists against the first's."""
    check_names(tables)
    prepared = prepare_files(train, test, options, requests=requests)
    sources = {name: source_of(table, name) for name, table in tables.items()}
    for name, source in sources.items():
        prepared = without_chosen_rows(prepared, chosen_on_beside(source), name)
    options = prepared.options
    parts = prepared.parts
    depth = max(options.evaluation.cutoffs)
    whole = options.evaluation.keeps_dislikes  # a rated item may stand anywhere in a list
    lists = {}
    deep = {}
    readings = list(prepared.readings)
    for name, source in sources.items():
        with candidate_blocks(source, options, parts.train, parts.requests, whole=whole) as blocks:
            rows: Iterable[pd.DataFrame] = (block.rows for block in blocks)
            if blocks.first.key != USER:
                rows = [_without_own_items(blocks.first, blocks.reading, depth) for _ in blocks]
            elif blocks.pool:
                deep[name] = DeepRows(Fold(prepared.dataset, parts.test))
                rows = map(partial(deep[name].cut_off, depth=depth), rows)
            lists[name] = blocks.first.with_rows(pd.concat(list(rows)))
        readings.append(blocks.reading)
    return audit_lists(prepared._replace(readings=readings), lists, deep)


def _without_own_items(lists: Candidates, reading: Reading, depth: int) -> pd.DataFrame:
    """No shop would show a page's or a cart's own items there. The first `depth` others count."""
    pair = ["user_id", "item_id"]
    is_own = pd.MultiIndex.from_frame(lists.rows[pair]).isin(
        pd.MultiIndex.from_frame(lists.histories[pair])
    )
    if is_own.all():
        raise UserError(f"{reading.name} lists only each page's or cart's own items.")
    rows = reading.keep(lists.rows, ~is_own, "of a page's or a cart's own items")
    if is_own.any():
        rows = rows.assign(rank=rows.groupby("user_id")["rank"].rank().astype(int))
    return rows[rows["rank"] <= depth]


def check_names(names: Collection[str]) -> None:
    """Each system gets a folder of its name, and a row beside the references."""
    if not names or any(n in REFERENCES or re.search(r"^\.*$|[/\\:\n]", n) for n in names):
        raise UserError(
            f"Give each system a name that could be a folder's, and is not one of {REFERENCES}."
        )


def audit_lists(
    prepared: Prepared, lists: Mapping[str, Candidates], deep: Mapping[str, DeepRows]
) -> Audited:
    """Check that the files' ids match, and score each system's lists as they are given.

    `deep` has the counts of any rows that were cut off a system's lists.
    """
    settings = prepared.options.evaluation
    test = prepared.parts.test
    rated = prepared.parts.rated
    dataset = prepared.dataset.with_pool(rated)
    if len(rated):
        lists = {name: own.with_rows(_among(rated, own.rows)) for name, own in lists.items()}
    if len(test):
        require_match(
            "item of the test data", test["item_id"], dataset.item_ids, "the training data"
        )
    users = test["user_id"] if len(test) else dataset.user_ids
    against = "the test data" if len(test) else "the training data"
    askers = {name: own.askers for name, own in lists.items()}
    everyone = pd.concat([test["user_id"].drop_duplicates(), *askers.values()])
    whole = Fold(dataset, test, everyone)
    groups = item_groups_of(dataset.catalog.table)
    apart = _are_apart(list(askers.values()))
    systems = {}
    checks = {}
    sizes = {}
    for name, own in lists.items():
        require_match(f"user of {name}", askers[name], users, against)
        where = "the training or test data"
        require_match(f"item of {name}", own.rows["item_id"], whole.item_ids, where)
        fold = Fold(dataset, _of_users(test, askers[name]), everyone) if apart else whole
        shown = fold.match(own.rows, own.anchors)
        checks[name] = list_checks(fold, shown, settings.k)
        sizes[name] = len(shown.users)
        if name in deep:
            sizes[name] += deep[name].rows
            for check, count in deep[name].counts.items():
                checks[name][check] += count
        log.info("%s: %s", name, worded(checks[name]))
        metrics, per_user, per_item = evaluate(fold, shown, settings.cutoffs)
        draws = metric_draws(fold, shown.top(settings.k), settings.k, settings.resamples)
        tables = per_user, per_item, own.rows, by_group(per_item, groups)
        systems[name] = System(*tables, [metrics], [draws], anchors=own.anchors)
        log.info("%s is scored", name)
        del shown
        free_unused_memory()
    shared = [] if apart else list(_on_shared_users(dataset, test, lists, settings))
    references = reference_metrics(whole, settings.cutoffs)
    on_shared_users = pd.concat(shared) if shared else None
    return Audited(prepared, systems, checks, references, on_shared_users, apart, sizes)


def _are_apart(users: list[pd.Series]) -> bool:
    """Whether some system and the first have few of their users in common."""
    first, *others = users
    shared = [(lookup(own, first) >= 0).sum() / min(len(first), len(own)) for own in others]
    return min(shared, default=1) < MOST_SHARED


def _of_users(rows: pd.DataFrame, users: pd.Series) -> pd.DataFrame:
    return rows[lookup(rows["user_id"], users) >= 0]


def _on_shared_users(
    dataset: Dataset,
    test: pd.DataFrame,
    lists: Mapping[str, Candidates],
    settings: EvaluationSettings,
) -> Iterator[pd.DataFrame]:
    """Where a system has full lists for other users than the first, compare on those of both."""
    k = settings.k
    full = {}
    for name, own in lists.items():
        top = own.rows[own.rows["rank"] <= k]
        lengths = top.groupby("user_id")["rank"].transform("size")
        users = own.with_rows(top[lengths == lengths.max()]).askers
        full[name] = users[lookup(users, test["user_id"]) >= 0] if len(test) else users
    first, *others = lists
    for name in others:
        both = full[name][lookup(full[name], full[first]) >= 0]
        if 0 < len(both) < max(len(full[name]), len(full[first])):
            fold = Fold(dataset, _of_users(test, both), both)
            after, before = (
                metric_draws(fold, fold.match(own.rows, own.anchors).top(k), k, settings.resamples)
                for own in (lists[name].only(both), lists[first].only(both))
            )
            yield difference([after], [before]).assign(cell=name, against=first, users=len(both))


def _among(rated: pd.DataFrame, lists: pd.DataFrame) -> pd.DataFrame:
    """Each list cut down to its user's rated items, which close up."""
    kept = (
        lists.merge(rated).sort_values(["user_id", "rank"]).drop_duplicates(["user_id", "item_id"])
    )
    return kept.assign(rank=kept.groupby("user_id").cumcount() + 1)
