"""Split, train, audit and re-rank, over DataFrames or files, with no Kedro project.

`settings` takes the keys of the command line's `--set`, such as `{"data.columns.user": "buyer"}`.
The examples use `log`, a DataFrame with `user_id`, `item_id` and `timestamp`.
"""

import logging
from collections.abc import Mapping
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

from popbias_pipeline.config.files import FileOptions
from popbias_pipeline.config.layers import settings_of_cell
from popbias_pipeline.io.columns.tables import source_of
from popbias_pipeline.recommender import Recommender
from popbias_pipeline.recommender.fitting import chosen_cell
from popbias_pipeline.recommender.options import Schema
from popbias_pipeline.recommender.preparation import (
    Table,
    cut_log,
    prepare,
    read_whole_log,
    split_options,
)
from popbias_pipeline.recommender.repair import RERANKED, Repair
from popbias_pipeline.report.audit import Audit, report_audit
from popbias_pipeline.workflows.audit import audit_files
from popbias_pipeline.workflows.repair import fit_for, read_shop, repaired_lists
from popbias_pipeline.workflows.treatment import Treatment


def split(
    interactions: Table, *, settings: Mapping[str, Any] | None = None
) -> tuple[pd.DataFrame, ...]:
    """Train and test, with one row for each user and item; and the requests of pages or carts.

    Both have `user_id`, `item_id` and `timestamp`, and the counts and values that the log has.

    Args:
        interactions: The log: a DataFrame, a path, or a database's `URL#TABLE`.
        settings: Values by the keys of `--set`, such as `{"data.columns.user": "buyer"}`.

    >>> train, test = split(log)
    >>> len(test) / len(log)
    0.2
    """
    options = FileOptions.of(settings)
    log = read_whole_log(interactions, options)
    parts = cut_log(log, options, split_options(log, options).split)
    if options.split.task == "user":
        return parts.train, parts.rated_test
    return parts.train, parts.rated_test, parts.requests


def fit(
    interactions: Table,
    cell: str | Mapping[str, Any] = "recommended",
    *,
    items: Table | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Recommender:
    """Train a cell on all the rows given.

    Its `auto` parts are chosen on a validation split, which follows the `split` settings.
    On a run's `train`, with the same settings, it gives that run's lists.

    Args:
        interactions: The log: a DataFrame, a path, or a database's `URL#TABLE`.
        cell: The name of one, or a mapping of its parts.
        items: A table of items, in place of `data.items`.
        settings: Values by the keys of `--set`, such as `{"data.columns.user": "buyer"}`.

    >>> recommender = fit(log, {"model": "counts", "reranker": "exposure"})
    >>> len(recommender.recommend(["u0", "u1"], k=3))
    6
    >>> list(recommender.recommend_for(["000", "004"]))
    ['item_id', 'rank', 'score']
    >>> recommender.save("shop")
    >>> open_recommender("shop").recommend().equals(recommender.recommend())
    True
    """
    item_source = None if items is None else source_of(items, "the items")
    options, declared = settings_of_cell(cell, settings or {}, has_items=items is not None)
    found = read_whole_log(interactions, options)
    everything = options.split.model_copy(update={"score_on": "nothing"})
    # Validation rows only choose, so they are kept out of what is trained on.
    training = prepare(found._replace(given_validation=None), options, everything, item_source)
    prepared = training._replace(log=found)
    dataset = prepared.dataset
    for caution in declared.cautions(dataset.ordered):
        logging.getLogger(__name__).warning("%s", caution)
    k = options.evaluation.k
    seed = options.seeds[0]
    with threadpool_limits(1):  # as in a run, so that sums round alike
        chosen = chosen_cell(declared, dataset, prepared.validation_fold, k, seed)
        return Recommender.fit(chosen, dataset, k, seed, Schema.of(options))


def audit(
    train: Table,
    test: Table | None,
    recommendations: Table | Mapping[str, Table],
    *,
    requests: Table | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Audit:
    """Score one system's lists, or several systems' by name against the first of them.

    Args:
        train: The rows that the system learnt from.
        test: What its users chose later. With None, only what is shown can be measured.
        recommendations: A table of user, item, and rank or score; or several, by name.
        requests: For pages and carts, the `request_id` and `item_id` of each request.
        settings: Values by the keys of `--set`, such as `{"data.columns.user": "buyer"}`.

    >>> train, test = split(log)
    >>> lists = {"plain": fit(train, {"model": "most_popular"}).recommend()}
    >>> lists["counts"] = fit(train, {"model": "counts"}).recommend()
    >>> found = audit(train, test, lists)
    >>> found.differences.set_index("metric")["verdict"]["coverage"]
    'higher'
    """
    named = recommendations if isinstance(recommendations, Mapping) else {"lists": recommendations}
    return report_audit(audit_files(train, test, named, FileOptions.of(settings), requests))


def rerank(
    train: Table,
    candidates: Table,
    reranker: str | Mapping[str, Any] | None = None,
    *,
    k: int = 10,
    requests: Table | None = None,
    exclude: Any = None,
    settings: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Lists of k from scored candidates.

    Args:
        train: The rows that the system learnt from.
        candidates: A table of user, item, and score or rank.
        reranker: `balance` unless set; another kind; or a mapping of a kind's settings.
        k: The length of a list.
        requests: For pages and carts, the `request_id` and `item_id` of each request.
        exclude: The ids, or a table of ids, that no list may have.
        settings: Values by the keys of `--set`, such as `{"data.columns.user": "buyer"}`.

    >>> candidates = fit(log, {"model": "counts"}).recommend(k=40)
    >>> lists = rerank(log, candidates, {"kind": "xquad", "weight": 0.8}, k=5)
    >>> int(lists["rank"].max())
    5
    """
    treatment, others = Treatment.of(reranker, settings)
    shop = read_shop(train, candidates, FileOptions.of(others), requests=requests, exclude=exclude)
    fitted, _ = fit_for(shop, treatment, k)
    return repaired_lists(shop, fitted.repair, k).systems[RERANKED].table


def fit_repair(
    train: Table,
    candidates: Table,
    reranker: str | Mapping[str, Any] | None = None,
    *,
    k: int = 10,
    max_ndcg_loss: float | str | None = None,
    max_revenue_loss: float | str | None = None,
    max_discovery_loss: float | str | None = None,
    validation: Table | None = None,
    requests: Table | None = None,
    rescore: bool = False,
    add_candidates: bool = False,
    exclude: Any = None,
    settings: Mapping[str, Any] | None = None,
) -> Repair:
    """A repair to `apply` and `save`. With a budget, it is the fairest that `validation` allows.

    Args:
        train: The rows that the system learnt from.
        candidates: A table of user, item, and score or rank.
        reranker: `balance` unless set; another kind; or a mapping of a kind's settings.
        k: The length of a list.
        max_ndcg_loss: The share of accuracy that it may cost, as 0.03 or "3%".
        max_revenue_loss: The same for revenue, where prices are known.
        max_discovery_loss: The same for hits on items never bought before; 20% unless set.
        validation: Rows that came after train, on which its strength is chosen.
        requests: For pages and carts, the `request_id` and `item_id` of each request.
        rescore: Whether to learn each candidate's chance of a hit from `train`.
        add_candidates: With `rescore`, whether our candidates join yours.
        exclude: Items to leave out. Each request must then name that day's.
        settings: Values by the keys of `--set`, such as `{"data.columns.user": "buyer"}`.

    Item 000 is the most popular of the log, and loses its narrow lead to a rare one:

    >>> candidates = fit(log, {"model": "counts"}).recommend(k=40)
    >>> repair = fit_repair(log, candidates, "power")
    >>> repair.apply(["000", "079"], [0.9, 0.8], k=1)
    ['079']
    >>> repair.save("repair")
    >>> open_repair("repair").reranker.kind
    'power'
    """
    treatment, others = Treatment.of(
        reranker,
        settings,
        max_ndcg_loss=max_ndcg_loss,
        max_revenue_loss=max_revenue_loss,
        max_discovery_loss=max_discovery_loss,
        rescore=rescore,
        add_candidates=add_candidates,
    )
    options = FileOptions.of(others)
    shop = read_shop(
        train,
        candidates,
        options,
        rescore=rescore,
        validation=validation,
        requests=requests,
        exclude=exclude,
    )
    return fit_for(shop, treatment, k)[0].repair
