"""Split, audit and re-rank, over DataFrames or files, with no Kedro project.

`settings` takes the keys of the command line's `--set`, such as `{"data.columns.user": "buyer"}`.
"""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from popbias_pipeline.data.split import cut
from popbias_pipeline.io.log import read_log
from popbias_pipeline.recommender.repair import Repair
from popbias_pipeline.report.audit import Audit
from popbias_pipeline.runtime.config import FileOptions
from popbias_pipeline.runtime.external import ExternalSystem, Table, source_of


def split(
    interactions: Table, *, settings: Mapping[str, Any] | None = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Train and test, each with `user_id`, `item_id` and `timestamp`."""
    options = FileOptions.of(settings)
    dislikes, users = options.evaluation.keeps_dislikes, options.evaluation.users
    log = read_log(source_of(interactions, "the log"), None, options.data, dislikes=dislikes)
    parts = cut(log.rows, options.split, None, users, log.given_validation).announced()
    return parts.train, parts.rated_test


def audit(
    train: Table,
    test: Table | None,
    recommendations: Table | Mapping[str, Table],
    *,
    settings: Mapping[str, Any] | None = None,
) -> Audit:
    """Score one system's lists, or several systems' by name against the first of them."""
    system = ExternalSystem(train, test, settings)
    named = recommendations if isinstance(recommendations, Mapping) else {"lists": recommendations}
    return system.audit(system.systems(named))


def rerank(
    train: Table,
    candidates: Table,
    reranker: str | Mapping[str, Any] = "exposure",
    *,
    k: int = 10,
    settings: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Lists of k from scored candidates. `reranker` is a kind, or `kind` and its settings."""
    system = ExternalSystem(train, None, settings)
    scored = system.lists(candidates, "the candidates", scored=True)
    return system.fit(scored, reranker, k).apply_to_all(scored, system.parts.train, k)


def fit_repair(
    train: Table,
    candidates: Table,
    reranker: str | Mapping[str, Any] | None = None,
    *,
    k: int = 10,
    max_ndcg_loss: float | str | None = None,
    validation: Table | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Repair:
    """A repair to `apply` and `save`. With a budget, it is the fairest that `validation` allows."""
    system = ExternalSystem(train, None, settings, validation)
    scored = system.lists(candidates, "the candidates", scored=True)
    return system.fit(scored, reranker, k, max_ndcg_loss)
