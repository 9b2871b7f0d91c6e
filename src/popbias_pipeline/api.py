"""Split, audit and re-rank, over DataFrames or files, with no Kedro project.

`settings` takes the keys of the command line's `--set`, such as `{"data.columns.user": "buyer"}`.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from popbias_pipeline.data import split as splitting
from popbias_pipeline.data.ingest import Source, read_log, read_titles
from popbias_pipeline.data.outside_lists import read_lists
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
    return splitting.split(read_log(_source(interactions), None, options.data).rows, options.split)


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
    lists = {name: read_lists(_source(table), options.lists) for name, table in named.items()}
    data = read_log(_source(train), _source(test), options.data, timed=False)
    audited = audit_lists(data, lists, options.groups, options.evaluation)
    return report_audit(audited, data, read_titles(options.data), options.evaluation.k)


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
    scored = read_lists(_source(candidates), options.lists, scored=True)
    rows = read_log(_source(train), None, options.data, timed=False).rows
    return repair(history_of(rows, options.groups), scored, treatment, k)


def _source(table: Table) -> Source:
    return table if isinstance(table, pd.DataFrame) else Path(table).expanduser()
