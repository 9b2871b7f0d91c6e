"""Which way another system's scores and ranks run."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from popbias_pipeline.core.ids import place_in_run, tie_breakers
from popbias_pipeline.errors import UserError
from popbias_pipeline.io.columns.reading import Reading
from popbias_pipeline.io.columns.roles import DISTANCE, squeezed
from popbias_pipeline.io.columns.shapes import PLACE
from popbias_pipeline.io.formats.settings import ListSettings
from popbias_pipeline.io.formats.values import are_places, refuse_first

MASK = -0.99e9  # an outside score this low is no candidate; float32 rounds -1e9
AGREEMENT = 0.95  # the share of steps that must go one way for scores to rise or fall
FEWEST_STEPS = 10  # for rising scores with no rank to be worth a caution
MEND = "Set lists.best to highest or lowest to say so yourself."


class _Direction(NamedTuple):
    """How scores change down users' lists: by any rank, and else in the file's order."""

    steps: int
    rises: bool
    falls: bool

    @classmethod
    def of(cls, rows: pd.DataFrame) -> "_Direction":
        in_order = rows.sort_values("rank", kind="stable") if "rank" in rows else rows
        steps = in_order["score"].groupby(in_order["user"]).diff().dropna()
        steps = steps[steps != 0]
        return cls(len(steps), (steps > 0).mean() >= AGREEMENT, (steps < 0).mean() >= AGREEMENT)


def with_higher_better(
    rows: pd.DataFrame, settings: ListSettings, reading: Reading
) -> pd.DataFrame:
    """Turn distances round, and take places for the ranks that they are."""
    name = reading.columns["score"]
    real = rows[rows["score"].abs() < -MASK]
    direction = _Direction.of(real)
    meaning = settings.best or _meaning_of_scores(name, real, direction, reading)
    if meaning == "places":
        reading.columns["rank"] = reading.columns.pop("score")
        return rows.rename(columns={"score": "rank"})
    follows_rank = direction.falls
    if meaning == "lowest":
        reading.columns["score"] = f"{name} (lowest first)"
        reading.lowest_is_best = True
        rows = rows.assign(score=-rows["score"].where(rows["score"] > MASK, np.inf))
        follows_rank = direction.rises
    if follows_rank or "rank" not in rows or not direction.steps:
        return rows
    if reading.columns["rank"] == PLACE or settings.best:  # the rank is only the file's order
        del reading.columns["rank"]
        return rows.drop(columns="rank")
    reading.cautions.append(
        f"{reading.columns['rank']} and {name} disagree. An audit follows the rank, and a "
        "re-ranking the score."
    )
    return rows


def _meaning_of_scores(
    name: str, rows: pd.DataFrame, direction: _Direction, reading: Reading
) -> str:
    """`highest` or `lowest` is best, or they are `places`. Any guess comes with a caution."""
    if re.fullmatch(DISTANCE, squeezed(name)):
        return "lowest"
    if "rank" in rows:
        if not direction.rises:
            return "highest"
        reading.cautions.append(f"{name} rises down each list, so lower is taken as better. {MEND}")
        return "lowest"
    if direction.falls:
        return "highest"
    if are_places(rows["score"], rows["user"]):
        if not direction.rises:
            raise UserError(f"{name} holds 1, 2, 3... for each user, which may be places. {MEND}")
        reading.cautions.append(f"{name} holds places, and is taken as the rank. {MEND}")
        return "places"
    if direction.rises and direction.steps >= FEWEST_STEPS:
        reading.cautions.append(
            f"{name} rises down each user's rows, as a distance would, but higher is taken as "
            "better. If lower is, set lists.best=lowest."
        )
    return "highest"


def places_by(rows: pd.DataFrame, keys: list[pd.Series]) -> pd.Series:
    """Each row's place in its list by rising keys, and then by a hash of its item's id."""
    users = pd.factorize(rows["user"])[0]
    items, ids = pd.factorize(rows["item"].fillna(""))
    columns = [users, *(key.to_numpy() for key in keys), tie_breakers(ids)[items]]
    table = pa.table(columns, names=[str(at) for at in range(len(columns))])
    order = pc.sort_indices(table, [(name, "ascending") for name in table.column_names]).to_numpy()
    places = np.empty(len(rows), np.int64)
    places[order] = place_in_run(users[order]) + 1
    return pd.Series(places, rows.index)


def scores_of(places: Any) -> Any:
    """The scores that stand for places from 1, where a system gave no others."""
    return 1 / np.sqrt(places)


def checked_ranks(rows: pd.DataFrame, reading: Reading) -> pd.Series:
    """Whole numbers from 1, of which no user has one twice."""
    ranks = rows["rank"]
    if (empty := ranks.isna()).any():
        raise UserError(f"row {empty.idxmax()} has no rank. Mend that row.")
    from_one = ranks + 1 if ranks.min() == 0 else ranks
    twice = rows.duplicated(["user", "rank"])
    if twice.any() and _are_ties(rows, from_one, twice):
        reading.columns["rank"] += " (ties in the order of a hash)"
        return places_by(rows, [from_one])
    is_bad = (ranks % 1 != 0) | ~ranks.between(0, 2**31)
    if is_bad.any():
        refuse_first(ranks.map("{:g}".format), is_bad, "is not a rank. Mend that row")
    refuse_first(
        ranks.astype(np.int64), twice, "is a rank that its user has twice. Give one list a user"
    )
    if ranks.min() == 0:
        reading.columns["rank"] += " (0 is the first place)"
    return from_one.astype(np.int64)


def _are_ties(rows: pd.DataFrame, ranks: pd.Series, twice: pd.Series) -> bool:
    """Whether equal ranks come from equal scores, as SQL ranks them, and not from two lists."""
    if ranks.nunique() == 1 or rows.duplicated(["user", "item"]).any():
        return False
    if "score" in rows and twice.equals(rows.duplicated(["user", "rank", "score"])):
        return True
    by_user = ranks.groupby(rows["user"])
    return any(ranks.equals(by_user.rank(method=way)) for way in ("min", "max", "average"))
