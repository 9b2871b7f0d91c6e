"""Score outside lists with the code that scores our own."""

import logging
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import pandas as pd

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
from popbias_pipeline.io.columns.tables import Source, source_of
from popbias_pipeline.io.inputs.requests import ANCHOR
from popbias_pipeline.recommender.keyed import read_keyed
from popbias_pipeline.recommender.options import Options
from popbias_pipeline.recommender.preparation import Prepared, Table, prepare_files
from popbias_pipeline.workflows.blocks import list_blocks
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
    pages: Mapping[str, pd.DataFrame]  # lists by anchor, with those of pages that nobody viewed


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
    if prepared.options.split.task != "user":
        return _audit_pages(prepared, sources)
    lists = {}
    deep = {}
    readings = list(prepared.readings)
    needs_every_row = options.evaluation.keeps_dislikes
    for name, source in sources.items():
        with list_blocks(source, options, prepared.log.rows, whole=needs_every_row) as blocks:
            parts: Iterable[pd.DataFrame] = blocks
            if blocks.is_large:
                deep[name] = DeepRows(Fold(prepared.dataset, prepared.parts.test))
                depth = max(options.evaluation.cutoffs)
                parts = (deep[name].cut_off(rows, depth) for rows in blocks)
            lists[name] = pd.concat(list(parts))
        readings.append(blocks.reading)
    return audit_lists(prepared._replace(readings=readings), lists, deep)


def _audit_pages(prepared: Prepared, sources: Mapping[str, Source]) -> Audited:
    """Each request is scored as a user is, with its page's or its cart's list."""
    requests = prepared.parts.requests
    depth = max(prepared.options.evaluation.cutoffs)
    lists = {}
    pages = {}
    readings = list(prepared.readings)
    for name, source in sources.items():
        table = read_keyed(source, prepared.options, requests, scored=False)
        top = table.rows[table.rows["rank"] <= depth]
        lists[name] = table.by_request(top, requests)
        if table.key == ANCHOR:
            pages[name] = top
        readings.append(table.reading)
    return audit_lists(prepared._replace(readings=readings), lists, {})._replace(pages=pages)


def check_names(names: Collection[str]) -> None:
    """Each system gets a folder of its name, and a row beside the references."""
    if not names or any(n in REFERENCES or re.search(r"^\.*$|[/\\:\n]", n) for n in names):
        raise UserError(
            f"Give each system a name that could be a folder's, and is not one of {REFERENCES}."
        )


def audit_lists(
    prepared: Prepared, lists: Mapping[str, pd.DataFrame], deep: Mapping[str, DeepRows]
) -> Audited:
    """Check that the files' ids match, and score each system's lists as they are given.

    `deep` has the counts of any rows that were cut off a system's lists.
    """
    settings = prepared.options.evaluation
    test = prepared.parts.test
    rated = prepared.parts.rated
    dataset = prepared.dataset.with_pool(rated)
    if len(rated):
        lists = {name: _among(rated, rows) for name, rows in lists.items()}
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
    return Audited(prepared, systems, checks, references, on_shared_users, apart, sizes, {})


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


def _among(rated: pd.DataFrame, lists: pd.DataFrame) -> pd.DataFrame:
    """Each list cut down to its user's rated items, which close up."""
    kept = (
        lists.merge(rated).sort_values(["user_id", "rank"]).drop_duplicates(["user_id", "item_id"])
    )
    return kept.assign(rank=kept.groupby("user_id").cumcount() + 1)
