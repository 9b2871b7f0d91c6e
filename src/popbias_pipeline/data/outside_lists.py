"""Lists that another system made, read as they are."""

import logging
import re

import numpy as np
import pandas as pd

from popbias_pipeline.data.columns import LISTS, as_numbers, read_table, refuse_first
from popbias_pipeline.data.files import blamed_on
from popbias_pipeline.data.ids import lookup
from popbias_pipeline.data.ingest import Source
from popbias_pipeline.data.settings import FileSettings
from popbias_pipeline.errors import UserError

log = logging.getLogger(__name__)


def read_lists(source: Source, settings: FileSettings, scored: bool = False) -> pd.DataFrame:
    """`user_id`, `item_id` and `rank`. Scores give the ranks if there are none, or `scored`."""
    with blamed_on(source):
        try:
            table = read_table(source, LISTS.without("rank") if scored else LISTS, settings)
        except UserError as error:
            raise UserError(re.sub(r" data\.(?=\w)", " lists.", error.message)) from None
        rows = table.rows
        role = next((role for role in ("rank", "score") if role in rows), None)
        if role is None:
            raise UserError(
                f"it has no {'' if scored else 'rank or '}score column. "
                f"Set {'' if scored else 'lists.columns.rank or '}lists.columns.score."
            )
        for needed in ("user", role):
            if (empty := rows[needed].isna()).any():
                raise UserError(f"row {empty.idxmax()} has no {needed}. Mend that row.")
        itemless = rows["item"].notna().groupby(rows["user"]).transform("sum") == 0
        if itemless.any():  # such as a row of totals
            log.info("Dropped %d rows of users with no item at all", itemless.sum())
            rows = rows[~itemless]
        numbers = as_numbers(rows[role], role)
        lists = pd.DataFrame({"user_id": rows["user"], "item_id": rows["item"].fillna("")})
        if role == "rank":
            return lists.assign(rank=_ranks(rows, numbers))
        ranks = numbers.groupby(rows["user"]).rank(method="first", ascending=False)
        return lists.assign(rank=ranks.astype(np.int64), score=numbers)


def _ranks(rows: pd.DataFrame, ranks: pd.Series) -> pd.Series:
    refuse_first(
        rows["rank"], (ranks % 1 != 0) | ~ranks.between(0, 2**31), "is not a rank. Mend that row"
    )
    twice = rows[["user"]].assign(rank=ranks).duplicated()
    refuse_first(rows["rank"], twice, "is a rank that its user has twice. Give one list a user")
    if ranks.min() == 0:
        log.info("Ranks start at 0, which is taken as the first place")
    return ranks.astype(np.int64) + int(ranks.min() == 0)


def require_match(what: str, ids: pd.Series, known: pd.Series | pd.Index, where: str) -> None:
    """Ids that never match would score zero, which looks like a result."""
    if not (lookup(ids, known) >= 0).any():
        theirs, ours = (list(pd.Series(side).drop_duplicates().head(3)) for side in (ids, known))
        raise UserError(
            f"No {what} is in {where}: {theirs} against {ours}. "
            "Use the same ids in every file, and not a model's own indices."
        )
