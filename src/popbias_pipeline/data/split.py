"""The temporal split."""

from fractions import Fraction
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import Field

from popbias_pipeline.core.spec import Spec
from popbias_pipeline.data.ids import pair_hash, place_in_run
from popbias_pipeline.errors import UserError


class SplitSettings(Spec):
    by: Literal["user", "global"] = "user"
    test_share: float = Field(0.2, gt=0, lt=1)
    seed: int = Field(0, ge=0, lt=2**32)
    score_on: Literal["test", "validation", "nothing"] = "test"


def in_history_order(rows: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Sort by user, then time. A hash orders equal times, so the file's order plays no part."""
    users, _ = pd.factorize(rows["user_id"], sort=True)
    order = np.lexsort((pair_hash(rows, seed), rows["timestamp"].to_numpy(), users))
    return rows.take(order).reset_index(drop=True)


def hold_out(rows: pd.DataFrame, settings: SplitSettings) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Split off the latest share, rounded down: of each user's rows, or of the whole log."""
    rows = in_history_order(rows, settings.seed)
    share = Fraction(settings.test_share).limit_denominator(10**6)
    if settings.by == "user":
        users, _ = pd.factorize(rows["user_id"])
        quota = np.bincount(users) * share.numerator // share.denominator
        late = place_in_run(users[::-1])[::-1] < quota[users]
        cause = f"no user has {-(-1 // share)} or more interactions"
    else:
        times = rows["timestamp"].to_numpy()
        late = times > np.sort(times)[len(rows) - int(len(rows) * share) - 1]
        cause = "the latest interactions all have one time"
    if not late.any():
        raise UserError(
            f"Nothing is left to score on: {cause}. "
            "Give longer histories, or change split.test_share or split.by."
        )
    return rows[~late].reset_index(drop=True), rows[late].reset_index(drop=True)


def split(
    rows: pd.DataFrame, settings: SplitSettings, given_test: pd.DataFrame | None = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows to train on, in history order, and the rows to score on.

    Validation rows are cut from train as test rows are cut from the log.
    """
    if settings.score_on == "nothing":
        everything = pd.concat([rows, given_test]).drop_duplicates(["user_id", "item_id"])
        return in_history_order(everything, settings.seed), rows.iloc[:0]
    if given_test is None:
        train, test = hold_out(rows, settings)
    else:
        train, test = (in_history_order(part, settings.seed) for part in (rows, given_test))
    return hold_out(train, settings) if settings.score_on == "validation" else (train, test)
