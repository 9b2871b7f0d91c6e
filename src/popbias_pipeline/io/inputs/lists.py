"""Lists that another system made, read as they are."""

import pandas as pd

from popbias_pipeline.errors import UserError
from popbias_pipeline.io.columns.reading import Reading
from popbias_pipeline.io.columns.roles import DATED_LISTS, LISTS, matches, names_of
from popbias_pipeline.io.columns.tables import Source, cells_of, only_products, read_table
from popbias_pipeline.io.columns.times import as_seconds
from popbias_pipeline.io.formats.files import blamed_on
from popbias_pipeline.io.formats.settings import ListSettings
from popbias_pipeline.io.formats.values import as_numbers, refuse_first
from popbias_pipeline.io.inputs.list_order import (
    MASK,
    checked_ranks,
    places_by,
    scores_of,
    with_higher_better,
)
from popbias_pipeline.io.inputs.requests import NEEDS_TASK, key_by_names
from popbias_pipeline.io.inputs.several_lists import one_list_each, times_of_lists

LARGEST = 1e30  # higher scores are cut to this, so that their squares stay finite


def read_lists(
    source: Source, settings: ListSettings, scored: bool = False, dated: bool = False
) -> tuple[pd.DataFrame, Reading]:
    """`user_id`, `item_id` and `rank`. Scores give the ranks if there are none, or `scored`.

    Lists that are to be `scored`, and have only ranks, get scores that fall with the rank.
    Where they are `dated` a user has a list for each `time`, which is a column too.
    """
    with blamed_on(source, "lists"):
        rows, reading = _rows_by_list(source, settings, dated)
        rows = _without_padding(rows, reading)
        rows = _with_numbers(rows, reading)
        if "score" in rows:
            rows = with_higher_better(rows, settings, reading)
        reading.by_rank = scored and (settings.by == "rank" or "score" not in rows)
        if "score" not in rows and ("rank" not in rows or (scored and settings.by == "score")):
            wanted = "score" if "rank" in rows else "rank or score"
            mend = "" if "rank" in rows else "lists.columns.rank or "
            raise UserError(f"it has no {wanted} column. Set {mend}lists.columns.score.")
        by_score = "rank" not in rows or (scored and not reading.by_rank)
        rows = _without_masks(rows, by_score, reading)
        if by_score:
            keys = [-rows["score"], rows["rank"]] if "rank" in rows else [-rows["score"]]
            rows = rows.assign(rank=places_by(rows, keys))
        else:
            rows = rows.assign(rank=checked_ranks(rows, reading))
        rows = _closed_up(rows, settings, reading)

        lists = pd.DataFrame({"user_id": rows["user"], "item_id": rows["item"].fillna("")})
        lists["rank"] = rows["rank"]
        if reading.by_rank:
            lists["rank"] = places_by(rows, [rows["rank"]])
            lists["score"] = scores_of(lists["rank"])
        elif by_score:
            lists["score"] = rows["score"].clip(upper=LARGEST)
        if dated:
            lists = lists.assign(user_id=rows["served_to"], time=rows["time"])
        return lists, reading


def _rows_by_list(
    source: Source, settings: ListSettings, dated: bool
) -> tuple[pd.DataFrame, Reading]:
    """Rows in which `user` names one list. A dated list's own user is `served_to`."""
    layout = DATED_LISTS if dated else LISTS
    cells = cells_of(source, layout, settings)
    has_users = settings.columns.user is not None or matches(names_of(cells), "user", settings)
    if not has_users and (key := key_by_names(cells, settings)[0]):
        raise UserError(
            f"its lists are keyed by {key}, not by user. {NEEDS_TASK}; for carts, cart."
        )
    table = read_table(cells, layout, settings)
    rows = table.rows
    if dated:
        refuse_first(rows["user"], rows["time"].isna(), "has no time. Mend that row")
        times = times_of_lists(rows, as_seconds(rows["time"], settings.time_format))
        names = rows["user"] + " at " + times.astype("str")
        rows = rows.assign(served_to=rows["user"], user=names, time=times)
    rows = one_list_each(table._replace(rows=rows), settings)
    if (empty := rows["user"].isna()).any():
        raise UserError(f"row {empty.idxmax()} has no user. Mend that row.")
    return rows, table.reading


def _closed_up(rows: pd.DataFrame, settings: ListSettings, reading: Reading) -> pd.DataFrame:
    """Without what is no product. The items below it move up."""
    kept = only_products(rows, settings, reading)
    if len(kept) == len(rows):
        return rows
    if kept.empty:
        raise UserError("it lists nothing but what data.not_products names.")
    in_order = rows.sort_values("rank")
    above = in_order["item"].isin(settings.not_products).groupby(in_order["user"]).cumsum()
    return kept.assign(rank=kept["rank"] - above[kept.index])


def _without_padding(rows: pd.DataFrame, reading: Reading) -> pd.DataFrame:
    has_items = rows["item"].notna().groupby(rows["user"]).transform("any")
    rows = reading.keep(rows, has_items, "of users with no item at all")  # such as totals
    has_negative_ids = rows["item"].str.match(r"-([2-9]|1\d)").any()
    if has_negative_ids:
        return rows
    return reading.keep(rows, rows["item"] != "-1", "of padding, with the item -1")


def _with_numbers(rows: pd.DataFrame, reading: Reading) -> pd.DataFrame:
    """With ranks and scores as numbers, and without a rank that tells nothing."""
    numbers = {role: as_numbers(rows[role], role) for role in ("rank", "score") if role in rows}
    rows = rows.assign(**numbers)
    has_one_rank = len(numbers) == 2 and rows["rank"].nunique() == 1
    if has_one_rank and rows["user"].duplicated().any():  # as some tools write TREC runs
        name = reading.columns.pop("rank")
        reading.cautions.append(f"{name} is the same in every row, so scores give the order.")
        return rows.drop(columns="rank")
    return rows


def _without_masks(rows: pd.DataFrame, by_score: bool, reading: Reading) -> pd.DataFrame:
    if "score" in rows:
        is_masked = rows["score"] <= MASK
        if by_score:  # beside a rank, no score may mean a fallback, which was shown all the same
            is_masked |= rows["score"].isna()
        rows = reading.keep(rows, ~is_masked, "with a masked score")
    if rows.empty:
        raise UserError("it has only padding and masked scores. Check lists.columns.score.")
    return rows
