"""The optional file of items: their titles, groups, content, prices and dates of release."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from popbias_pipeline.core.ids import lookup
from popbias_pipeline.data.items import no_items
from popbias_pipeline.errors import UserError
from popbias_pipeline.io.columns.amounts import as_money, decimal_mark
from popbias_pipeline.io.columns.matching import keyed_as_the_log, mismatches, require_match
from popbias_pipeline.io.columns.reading import Reading
from popbias_pipeline.io.columns.roles import ITEMS
from popbias_pipeline.io.columns.tables import Source, cells_of, only_products, read_table
from popbias_pipeline.io.columns.times import as_seconds
from popbias_pipeline.io.formats import nested
from popbias_pipeline.io.formats.files import blamed_on
from popbias_pipeline.io.formats.settings import DataSettings
from popbias_pipeline.io.formats.values import as_ids, parse_numbers, without_nulls
from popbias_pipeline.io.inputs.item_text import content_of

WELL_COVERED = 0.9  # of the log's rows
OTHER_SEPARATORS = ",", ";", "/", " "


def read_items(
    settings: DataSettings, chosen: pd.Series, source: Source | None = None
) -> tuple[pd.DataFrame, list[Reading]]:
    """The item table, and the account of its file if there is one.

    The table has one row an item, with `item_id`, `title` and a list of its `groups`; and, where
    the file has them, `text` or `vector`, `price`, `cost` and `released`. `chosen` has the item of
    each row of the log, to tell how much of the log the file covers. It may be empty.
    """
    source = settings.items if source is None else source
    if source is None:
        return no_items(), []
    with blamed_on(source, "data.item_file"):
        own = settings.of_file("item_file")
        cells = cells_of(source, ITEMS, own)
        rows, others, _, reading = read_table(cells, ITEMS, keyed_as_the_log(cells, own, chosen))
        named = {name: rows[role] for role, name in reading.columns.items() if role != "item"}
        cells = pd.concat([others, pd.DataFrame(named, others.index)], axis=1)
        title = cells[reading.columns["title"]] if "title" in rows else None
        content = content_of(cells, title, own.columns.text)
        if len(reading.columns) == 1 and content.isna().all():
            raise UserError(
                "it has no title column, nor any other that is used. Set data.columns.title, "
                f".text or .group. Its other columns are {', '.join(map(str, others))}."
            )
        facts = rows.reindex(columns=["item", "title"]).astype("str").join(content)
        money = rows.columns.intersection(["price", "cost"])
        mark = decimal_mark((rows[role] for role in money), own)
        for role in money:
            facts[role] = as_money(rows[role], role, mark, others, own)
        if "released" in rows:
            facts["released"] = _release_times(rows["released"], own.time_format)
        facts = reading.keep(facts, rows["item"].notna(), "with no item")
        facts = only_products(facts, own, reading)
        table = facts.groupby("item", sort=False).first().rename_axis("item_id")
        table.insert(1, "groups", None)
        if "group" in rows:
            rows = rows.loc[facts.index].rename(columns={"item": "item_id"})
            if len(chosen):
                require_match("item of it", rows["item_id"], chosen, "the log")
            groups = _one_a_row(rows, settings.group_separator, reading)
            table["groups"] = groups.groupby("item_id")["group"].agg(list)
    table = table.reset_index()
    if len(chosen):
        _tell_coverage(table, chosen, reading)
    if "price" in table and (unpriced := table["price"].isna().sum()):
        reading.cautions.append(f"{unpriced:,} items have no price, and add nothing to revenue.")
    if "cost" in table and (unknown := table["cost"].isna().sum()):
        reading.cautions.append(f"{unknown:,} items have no cost, and add nothing to profit.")
    if 0 < (blank := table[content.name].isna().sum()) < len(table):
        reading.remark += f"; {blank:,} items have no {content.name}"
    reading.announce()
    return table, [reading]


def _release_times(column: pd.Series, time_format: str | None) -> pd.Series:
    """Unix seconds. A year alone stands for its first day."""
    dates = without_nulls(column).dropna()
    if dates.empty:
        return pd.Series(np.nan, column.index)
    if time_format is None and (years := parse_numbers(dates)).between(1000, 3000).all():
        dates = years.astype(int).astype("str") + "-01-01"
    return as_seconds(dates, time_format).reindex(column.index).astype(float)


def _tell_coverage(table: pd.DataFrame, chosen: pd.Series, reading: Reading) -> None:
    counts = chosen.value_counts()

    def shares(ids: pd.Series) -> tuple[float, str]:
        is_covered = lookup(counts.index, ids) >= 0
        of_rows = counts[is_covered].sum() / counts.sum()
        return of_rows, f"{is_covered.mean():.1%} of the log's items and {of_rows:.1%} of its rows"

    share, words = shares(table["item_id"])
    reading.remark = f"it covers {words}"
    reading.cautions += mismatches("item", table["item_id"], chosen, "the log")
    if share < WELL_COVERED:
        reading.cautions.append(
            f"it covers only {words}. If its ids are in another column than "
            f"{reading.columns['item']}, set data.item_file.columns.item."
        )
    if "price" in table:
        share, words = shares(table["item_id"][table["price"].notna()])
        if share < 1:
            reading.cautions.append(
                f"only {words} have a price here. Unless the log has prices, the others add "
                "nothing to revenue."
            )
    if "group" in reading.columns:
        share, words = shares(table["item_id"][table["groups"].notna()])
        reading.remark += f", and gives a group to {words}"
        if share < WELL_COVERED:
            reading.cautions.append(
                f"only {words} have a group. Items with no group count as one group, within which "
                "no bias shows."
            )


def _one_a_row(rows: pd.DataFrame, separator: str | None, reading: Reading) -> pd.DataFrame:
    """Several groups may come as several rows, as a list, or with a separator between them."""
    name = reading.columns["group"]
    column = without_nulls(rows["group"])
    is_text = not nested.is_nested(column)
    if is_text:
        usual = " " if name.endswith(":token_seq") else "|"  # RecBole's type for several values
        text = pa.table({"groups": as_ids(column, name)})[0]
        lists = pc.split_pattern(text, separator or usual).combine_chunks()
    else:
        lists = nested.as_arrow(column)
    if not isinstance(lists.type, nested.LISTS) or pa.types.is_nested(lists.type.value_type):
        raise UserError(f"{name} holds records, not names. Take those out by data.query.")
    at, [(_, entries)] = nested.entries_of(name, lists)
    names = without_nulls(as_ids(entries.to_pandas(), name))
    if is_text and separator is None:
        reading.cautions += _other_separators(pd.Series(names.dropna().unique()), name)
    items = rows["item_id"].take(at).reset_index(drop=True)
    return pd.DataFrame({"item_id": items, "group": names}).dropna().drop_duplicates()


def _other_separators(groups: pd.Series, name: str) -> list[str]:
    """A caution if many groups are other groups joined together."""
    for separator in OTHER_SEPARATORS:
        joined = groups[groups.str.contains(separator, regex=False)]
        parts = joined.str.split(separator, regex=False).explode().str.strip()
        is_shared = parts.isin(groups) | parts.duplicated(keep=False)
        combined = is_shared.groupby(level=0).all()
        if combined.sum() >= max(len(groups) / 4, 3):
            return [
                f"{name} seems to hold several groups in a cell, such as "
                f"{joined[combined.idxmax()]!r}, and each cell is read as one. To part them, set "
                f"data.group_separator={separator!r}."
            ]
    return []
