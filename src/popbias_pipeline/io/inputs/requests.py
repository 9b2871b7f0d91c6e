"""The columns that pages and carts bring: a log's order, and a request or an anchor item."""

import re

import pandas as pd

from popbias_pipeline.data.candidates import ANCHOR, REQUEST
from popbias_pipeline.errors import UserError
from popbias_pipeline.io.columns.reading import Reading
from popbias_pipeline.io.columns.roles import Layout, matches, names_of, squeezed
from popbias_pipeline.io.columns.tables import Source, cells_of, only_products, read_table
from popbias_pipeline.io.formats.files import blamed_on
from popbias_pipeline.io.formats.settings import DataSettings, FileSettings, ListSettings

REQUESTS = Layout(("user", "item"), ())
_ITEM = "(item|product|sku|stock)"
_ID = "(id|code|no)?"
REQUEST_NAMES = f"(request|cart|basket|order|invoice){_ID}"
ANCHOR_NAMES = (
    f"(anchor|source|seed|base|context|from|query|antecedent){_ITEM}?{_ID}|{_ITEM}{_ID}[a1]"
)
RELATED_NAMES = (
    f"(similar|related|recommended|rec|other|target|to|neighbou?r|consequent){_ITEM}?{_ID}"
    f"|{_ITEM}{_ID}[b2]"
)
NEEDS_TASK = (
    "For product pages, set split.task=together and give the --requests that `popbias split` writes"
)


def _named(pattern: str, names: list[str]) -> str | None:
    return next((name for name in names if re.fullmatch(pattern, squeezed(name))), None)


def by_order(cells: pd.DataFrame, settings: DataSettings, is_raw_log: bool) -> DataSettings:
    """The settings under which the order is read as the user, so that a guest's counts too.

    A file that was split already may have its orders or requests as its users.
    """
    names = names_of(cells)
    column = settings.columns.session
    if not isinstance(column, int):
        found = matches(names, "session", settings)
        if len(found) > 1:
            rivals = " or ".join(names[at] for at in found)
            raise UserError(f"the order could be {rivals}. Set data.columns.session.")
        column = names[found[0]] if found else _named(REQUEST_NAMES, names)
    if column is None and is_raw_log:
        raise UserError(
            "it has no column of orders, which pages and carts need. Set data.columns.session to a "
            f"name, or a position from 0. Its columns are {', '.join(names) or 'not named'}. "
            "A field within a record can be made a column by data.query."
        )
    return settings if column is None else settings.with_columns(user=column)


def read_requests(source: Source, settings: DataSettings) -> tuple[pd.DataFrame, Reading]:
    """`request_id` and `item_id`: the item of each page view, or the items of each cart."""
    shared = {"encoding", "max_megabytes", "max_rows", "not_products"}
    plain = FileSettings(**settings.model_dump(include=shared))
    with blamed_on(source):
        cells = cells_of(source, REQUESTS, plain)
        names = names_of(cells)
        request = _named(REQUEST_NAMES, names)
        if names and not (request or matches(names, "user", plain)):
            raise UserError(f"it needs the columns request_id and item_id, and has {names}.")
        keyed = plain.with_columns(user=request, item=_named(ANCHOR_NAMES, names))
        rows, _, _, reading = read_table(cells, REQUESTS, keyed)
        rows = reading.keep(rows, rows.notna().all(axis=1), "with no request or no item")
        rows = only_products(rows, plain, reading)
        rows = reading.keep(rows, ~rows.duplicated(), "repeats of a request and item")
        if rows.empty:
            raise UserError("it has no row with both a request and an item.")
    reading.announce()
    return rows.rename(columns={"user": REQUEST, "item": "item_id"}), reading


def key_by_names(cells: pd.DataFrame, settings: ListSettings) -> tuple[str | None, ListSettings]:
    """What the names of its columns say that lists are keyed by, and how they are then read.

    A column that is just named `order` may be a rank, so it is the request only if no other is.
    """
    taken = {name for role, name in settings.columns if role != "user"}
    names = [name for name in names_of(cells) if name not in taken - {settings.columns.item}]
    related = _named(RELATED_NAMES, names)
    anchor = _named(ANCHOR_NAMES, names)
    items = [names[at] for at in matches(names, "item", settings) if names[at] != related]
    if anchor is None and related and items:  # as in item_id, similar_item_id
        anchor = items[0]
    request = _named(REQUEST_NAMES, [name for name in names if squeezed(name) != "order"])
    if not (request or anchor or matches(names, "user", settings)):
        request = _named("order", names)
    if request and not (anchor and settings.key == "anchor"):
        key, found = REQUEST, {"user": request}
    elif anchor:
        key, found = ANCHOR, {"user": anchor} | ({"item": related} if related else {})
    else:
        return None, settings
    return key, settings.model_copy(update={"usual_names": settings.usual_names | found})
