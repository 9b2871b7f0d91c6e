"""Split, audit and re-rank, over DataFrames or files, with no Kedro project.

`settings` takes the keys of the command line's `--set`, such as `{"data.columns.user": "buyer"}`.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self, TypeAlias

import pandas as pd

from popbias_pipeline.data import split as splitting
from popbias_pipeline.data.ingest import Source, read_log
from popbias_pipeline.data.settings import FileSettings
from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.references import REFERENCES
from popbias_pipeline.options import Options, merged, nested
from popbias_pipeline.outside.audit import Audit, audit_lists, history_of
from popbias_pipeline.outside.lists import read_lists
from popbias_pipeline.outside.repair import repair
from popbias_pipeline.rerankers import Reranker

Table: TypeAlias = pd.DataFrame | Path | str


class _Options(Options):
    lists: FileSettings

    @classmethod
    def of(cls, settings: Mapping[str, Any] | None) -> Self:
        """Lists are read as the data is, but for what `lists` sets."""
        values = nested(settings or {})
        own = values.pop("lists", {})
        inherited = Options.parse(values).data.model_dump(include=set(FileSettings.model_fields))
        return cls.parse(values | {"lists": merged(inherited, own)})


def split(
    interactions: Table, *, settings: Mapping[str, Any] | None = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Train and test, each with `user_id`, `item_id` and `timestamp`."""
    options = _Options.of(settings)
    return splitting.split(read_log(_source(interactions), None, options.data).rows, options.split)


def audit(
    train: Table,
    test: Table,
    recommendations: Table | Mapping[str, Table],
    *,
    settings: Mapping[str, Any] | None = None,
) -> Audit:
    """Score one system's lists, or several systems' by name against the first of them."""
    options = _Options.of(settings)
    named = recommendations if isinstance(recommendations, Mapping) else {"lists": recommendations}
    if not named or any(n in REFERENCES or re.search(r"^\.*$|[/\\:]", n) for n in named):
        raise UserError(
            f"Give each system a name that could be a folder's, and is not one of {REFERENCES}."
        )
    lists = {name: read_lists(_source(table), options.lists) for name, table in named.items()}
    data = read_log(_source(train), _source(test), options.data, timed=False)
    return audit_lists(data, lists, options)


def rerank(
    train: Table,
    candidates: Table,
    reranker: str | Mapping[str, Any] = "exposure",
    *,
    k: int = 10,
    settings: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Lists of k from scored candidates. `reranker` is a kind, or `kind` and its settings."""
    options, treatment = _Options.of(settings), Reranker.parse(reranker)
    scored = read_lists(_source(candidates), options.lists, scored=True)
    rows = read_log(_source(train), None, options.data, timed=False).rows
    return repair(history_of(rows, options), scored, treatment, k)


def _source(table: Table) -> Source:
    return table if isinstance(table, pd.DataFrame) else Path(table).expanduser()
