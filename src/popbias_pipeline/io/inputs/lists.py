"""Lists that another system made, read as they are."""

import re

import numpy as np
import pandas as pd

from popbias_pipeline.errors import UserError
from popbias_pipeline.io.columns.reading import Reading
from popbias_pipeline.io.columns.roles import DATED_LISTS, DISTANCE, LISTS, squeezed
from popbias_pipeline.io.columns.shapes import PLACE
from popbias_pipeline.io.columns.tables import Source, Table, read_table
from popbias_pipeline.io.columns.times import as_seconds
from popbias_pipeline.io.formats.files import blamed_on
from popbias_pipeline.io.formats.nested import is_nested
from popbias_pipeline.io.formats.settings import ListSettings
from popbias_pipeline.io.formats.values import are_places, as_ids, as_numbers, refuse_first

MASK = -0.99e9  # an outside score this low is no candidate; float32 rounds -1e9
LARGEST = 1e30  # higher scores are cut to this, so that their squares stay finite
AGREEMENT = 0.95  # the share of steps that must go one way for scores to rise or fall
SECONDS_BETWEEN_ROWS = 30  # of one dated list, at most
SYSTEMS = (
    r"(algo(rithm)?|model|system|method|recommender|run|variant|arm|strategy)(id|name|version)?"
)
DATES = r"\w*(date|day|week|month|time|timestamp|snapshot|batch|request)(id)?|dt|ds|ts|\w+edat"


def read_lists(
    source: Source, settings: ListSettings, scored: bool = False, dated: bool = False
) -> tuple[pd.DataFrame, Reading]:
    """`user_id`, `item_id` and `rank`. Scores give the ranks if there are none, or `scored`.

    Where they are `dated` a user has a list for each `time`, which is a column too.
    """
    with blamed_on(source):
        try:
            table = read_table(source, DATED_LISTS if dated else LISTS, settings)
            users = table.rows["user"]
            if dated:  # until the end, each list stands for a user
                refuse_first(users, table.rows["time"].isna(), "has no time. Mend that row")
                times = as_seconds(table.rows["time"], settings.time_format)
                times = _times_of_lists(table.rows, times)
                table.rows["user"] = users + " at " + times.astype("str")
            rows = _one_list_each(table, settings)
            reading = table.reading
        except UserError as error:
            raise UserError(re.sub(r"\bdata\.(?=\w)", "lists.", error.message)) from None
        if (empty := rows["user"].isna()).any():
            raise UserError(f"row {empty.idxmax()} has no user. Mend that row.")
        has_items = rows["item"].notna().groupby(rows["user"]).transform("any")
        rows = reading.keep(rows, has_items, "of users with no item at all")  # such as totals
        numbers = {role: as_numbers(rows[role], role) for role in ("rank", "score") if role in rows}
        rows = rows.assign(**numbers)
        is_one_rank = len(numbers) == 2 and rows["rank"].nunique() == 1
        if is_one_rank and rows["user"].duplicated().any():  # as some tools write TREC runs
            name = reading.columns.pop("rank")
            reading.cautions.append(f"{name} is the same in every row, so scores give the order.")
            rows = rows.drop(columns="rank")
        if not rows["item"].str.match(r"-([2-9]|1\d)").any():
            rows = reading.keep(rows, rows["item"] != "-1", "of padding, with the item -1")
        if "score" in rows:
            rows = _with_higher_better(rows, settings, reading)
        if "score" not in rows and (scored or "rank" not in rows):
            raise UserError(
                f"it has no {'' if scored else 'rank or '}score column. "
                f"Set {'' if scored else 'lists.columns.rank or '}lists.columns.score."
            )
        if "score" in rows:
            # Beside a rank, a missing score may only mean a fallback, which was shown all the same.
            unscored = rows["score"].isna() & (scored or "rank" not in rows)
            rows = reading.keep(rows, ~(unscored | (rows["score"] <= MASK)), "with a masked score")
        if rows.empty:
            raise UserError("it has only padding and masked scores. Check lists.columns.score.")
        lists = pd.DataFrame({"user_id": rows["user"], "item_id": rows["item"].fillna("")})
        if "rank" in rows and not scored:
            lists["rank"] = _ranks(rows, reading)
        else:
            ranks = rows["score"].groupby(rows["user"]).rank(method="first", ascending=False)
            lists = lists.assign(
                rank=ranks.astype(np.int64), score=rows["score"].clip(upper=LARGEST)
            )
        if dated:
            lists = lists.assign(user_id=users, time=times)
        return lists, reading


def _times_of_lists(rows: pd.DataFrame, times: pd.Series) -> pd.Series:
    """The time of each row's list. A server may stamp a list's rows one by one, moments apart."""
    key = "rank" if "rank" in rows else "item"
    table = pd.DataFrame({"user": rows["user"], "time": times, "key": rows[key]})
    table = table.sort_values(["user", "time"])
    is_near = table.groupby("user")["time"].diff() <= SECONDS_BETWEEN_ROWS
    table["burst"] = (~is_near).cumsum()
    # A burst holds several lists where a rank or an item comes again, at another time.
    table["list"] = table.groupby(["burst", "key"], dropna=False)["time"].rank(method="dense")
    if key == "item":  # that does not tell which list the other items are of
        has_several = table.groupby("burst")["list"].transform("max") > 1
        table["list"] = table["time"].where(has_several, 0)
    return table.groupby(["burst", "list"])["time"].transform("min")[rows.index]


def _one_list_each(table: Table, settings: ListSettings) -> pd.DataFrame:
    """The rows that `lists.where` selects. Two systems' lists, or two days', must not merge."""
    rows, others, lines, reading = table
    rows = rows if lines is None else rows.assign(line=lines)
    others = others.set_axis([str(name) for name in others], axis=1)
    for name, value in settings.where.items():
        if name not in others:
            raise UserError(f"it has no column {name} for lists.where; it has {list(others)}.")
        wanted = as_ids(others[name], name)[rows.index] == value
        if not wanted.any():
            raise UserError(f"no row has the {name} {value!r}. Check lists.where.")
        rows = reading.keep(rows, wanted, f"with another {name} (lists.where)")
    users = rows["user"]
    if lines is not None:
        suspect = rows.pop("line").groupby(users).nunique().max() > 1
    else:
        suspect = "rank" not in rows or rows.duplicated(["user", "rank"]).any()
    if not suspect or settings.shape == "rows":
        return rows
    repeats = rows.dropna(subset="item").query("item != '-1'").duplicated(["user", "item"]).sum()
    for name, column in others.loc[rows.index].items():
        if name == PLACE or is_nested(column):
            continue
        codes = pd.Series(pd.factorize(column)[0], rows.index)
        parts = codes.groupby(users).nunique()
        # A column of lists has few values a user, and is not an attribute of the item.
        if not users.nunique() < parts.sum() <= len(rows) / 2:
            continue
        if codes.groupby(rows["item"]).nunique().max() == 1:
            continue
        explains = (
            repeats
            and not rows.assign(code=codes)
            .query("item != '-1'")
            .duplicated(["user", "item", "code"])
            .any()
        )
        if explains or re.fullmatch(f"{SYSTEMS}|{DATES}", squeezed(str(name))):
            raise UserError(
                f"a user has several lists, which {name} tells apart. Choose one, as in "
                f"lists.where.{name}={column.dropna().iloc[0]}, or set lists.shape=rows if they "
                "are one."
            )
    if lines is not None:
        raise UserError("a user has lists in several rows. Keep one list a user.")
    if repeats > len(rows) / 10:
        reading.cautions.append(
            f"{repeats:,} rows repeat a user and item. Are these several lists?"
        )
    return rows


def _with_higher_better(
    rows: pd.DataFrame, settings: ListSettings, reading: Reading
) -> pd.DataFrame:
    """Turn distances round, and take places for the ranks that they are."""
    name = reading.columns["score"]
    best = settings.best
    ranked = "rank" in rows
    real = rows[rows["score"].abs() < -MASK]
    in_order = real.sort_values("rank", kind="stable") if ranked else real
    steps = in_order["score"].groupby(in_order["user"]).diff().dropna()
    steps = steps[steps != 0]
    rising = (steps > 0).mean() >= AGREEMENT
    falling = (steps < 0).mean() >= AGREEMENT
    told = "Set lists.best to highest or lowest to say so yourself."
    if best is None and re.fullmatch(DISTANCE, squeezed(name)):
        best = "lowest"
    elif best is None and ranked and rising:
        best = "lowest"
        reading.cautions.append(f"{name} rises down each list, so lower is taken as better. {told}")
    elif best is None and not ranked and not falling and are_places(real["score"], real["user"]):
        if not rising:
            raise UserError(f"{name} holds 1, 2, 3... for each user, which may be places. {told}")
        reading.cautions.append(f"{name} holds places, and is taken as the rank. {told}")
        reading.columns["rank"] = reading.columns.pop("score")
        return rows.rename(columns={"score": "rank"})
    elif best is None and rising and len(steps) > 9:
        reading.cautions.append(
            f"{name} rises down each user's rows, as a distance would, but higher is taken as "
            "better. If lower is, set lists.best=lowest."
        )
    if best == "lowest":
        reading.columns["score"] = f"{name} (lowest first)"
        reading.lowest_is_best = True
        rows = rows.assign(score=-rows["score"].where(rows["score"] > MASK, np.inf))
        falling = rising
    if ranked and len(steps) and not falling:
        if reading.columns["rank"] == PLACE or settings.best:
            del reading.columns["rank"]
            return rows.drop(columns="rank")
        reading.cautions.append(
            f"{reading.columns['rank']} and {name} disagree. An audit follows the rank, and a "
            "re-ranking the score."
        )
    return rows


def _ranks(rows: pd.DataFrame, reading: Reading) -> pd.Series:
    ranks = rows["rank"]
    users = rows["user"]
    if (empty := ranks.isna()).any():
        raise UserError(f"row {empty.idxmax()} has no rank. Mend that row.")
    from_one = ranks + 1 if ranks.min() == 0 else ranks
    if (twice := rows.duplicated(["user", "rank"])).any():
        by_user = from_one.groupby(users)
        as_sql = any(from_one.equals(by_user.rank(method=way)) for way in ("min", "max", "average"))
        same_scores = "score" in rows and twice.equals(rows.duplicated(["user", "rank", "score"]))
        repeated = rows.duplicated(["user", "item"]).any()
        if (as_sql or same_scores) and ranks.nunique() > 1 and not repeated:
            reading.columns["rank"] += " (ties in the file's order)"
            return by_user.rank(method="first").astype(np.int64)
    bad = (ranks % 1 != 0) | ~ranks.between(0, 2**31)
    refuse_first(
        ranks.map("{:g}".format) if bad.any() else ranks, bad, "is not a rank. Mend that row"
    )
    refuse_first(
        ranks.astype(np.int64), twice, "is a rank that its user has twice. Give one list a user"
    )
    if ranks.min() == 0:
        reading.columns["rank"] += " (0 is the first place)"
    return from_one.astype(np.int64)
