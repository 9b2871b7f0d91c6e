"""Split, audit and re-rank, over DataFrames or files, with no Kedro project.

`settings` takes the keys of the command line's `--set`, such as `{"data.columns.user": "buyer"}`.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from popbias_pipeline.data.ingest import read_log, read_titles
from popbias_pipeline.data.outside_lists import read_lists
from popbias_pipeline.data.split import SplitSettings, cut
from popbias_pipeline.data.tables import Source
from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.references import REFERENCES
from popbias_pipeline.report.audit import Audit, report_audit
from popbias_pipeline.rerankers import Reranker
from popbias_pipeline.runtime.config import FileOptions
from popbias_pipeline.studies.audit import audit_lists, history_of
from popbias_pipeline.studies.repair import repair

Table: TypeAlias = pd.DataFrame | Path | str


def split(
    interactions: Table, *, settings: Mapping[str, Any] | None = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Train and test, each with `user_id`, `item_id` and `timestamp`."""
    options = FileOptions.of(settings)
    rows = read_log(_source(interactions, "the log"), None, options.data).rows
    return cut(rows, options.split, users=options.evaluation.users)[:2]


def audit(
    train: Table,
    test: Table,
    recommendations: Table | Mapping[str, Table],
    *,
    settings: Mapping[str, Any] | None = None,
) -> Audit:
    """Score one system's lists, or several systems' by name against the first of them."""
    options = FileOptions.of(settings)
    named = recommendations if isinstance(recommendations, Mapping) else {"lists": recommendations}
    if not named or any(n in REFERENCES or re.search(r"^\.*$|[/\\:]", n) for n in named):
        raise UserError(
            f"Give each system a name that could be a folder's, and is not one of {REFERENCES}."
        )
    read = {name: read_lists(_source(table, name), options.lists) for name, table in named.items()}
    data = read_log(_source(train, "train"), _source(test, "test"), options.data, timed=False)
    parts = cut(data.rows, SplitSettings(), data.given_test, options.evaluation.users)
    history = history_of(parts.train, options.groups, options.data.repeats)
    lists = {name: rows for name, (rows, _) in read.items()}
    audited = audit_lists(history, parts.test, lists, options.evaluation)
    readings = data.readings + [reading for _, reading in read.values()]
    return report_audit(audited, parts, readings, read_titles(options.data), options.evaluation.k)


def rerank(
    train: Table,
    candidates: Table,
    reranker: str | Mapping[str, Any] = "exposure",
    *,
    k: int = 10,
    settings: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Lists of k from scored candidates. `reranker` is a kind, or `kind` and its settings."""
    options, treatment = FileOptions.of(settings), Reranker.parse(reranker)
    scored, _ = read_lists(_source(candidates, "the candidates"), options.lists, scored=True)
    rows = read_log(_source(train, "train"), None, options.data, timed=False).rows
    rows = cut(rows, SplitSettings(score_on="nothing")).train
    return repair(history_of(rows, options.groups, options.data.repeats), scored, treatment, k)


def _source(table: Table, name: str) -> Source:
    if not isinstance(table, pd.DataFrame):
        return Path(table).expanduser()
    named = pd.DataFrame(table)
    named.attrs = {"source": name}
    return named
