"""Lists for users, for requests or for anchor items, all brought into the shape of the first."""

from typing import NamedTuple

import pandas as pd

from popbias_pipeline.core.ids import lookup
from popbias_pipeline.data.orders import as_histories
from popbias_pipeline.errors import UserError
from popbias_pipeline.io.columns.matching import require_match
from popbias_pipeline.io.columns.reading import Reading
from popbias_pipeline.io.columns.roles import LISTS
from popbias_pipeline.io.columns.tables import Source, cells_of
from popbias_pipeline.io.formats.files import blamed_on
from popbias_pipeline.io.inputs.lists import read_lists
from popbias_pipeline.io.inputs.requests import ANCHOR, REQUEST, key_by_names
from popbias_pipeline.recommender.options import Options

OWN_ITEMS = "of a page's or a cart's own items"


class Keyed(NamedTuple):
    """Lists whose `user_id` stands for their `key`, and the history of each such user.

    An anchor's history is the anchor alone, and a request's is its items.
    """

    key: str
    rows: pd.DataFrame
    histories: pd.DataFrame | None
    reading: Reading

    def by_request(self, lists: pd.DataFrame, requests: pd.DataFrame) -> pd.DataFrame:
        """These lists, once for each request, so that an anchor weighs as much as its traffic."""
        if self.key != ANCHOR:
            return lists
        views = requests.rename(columns={"item_id": "user_id"}).merge(lists)
        if views.empty:
            require_match(
                "anchor of the lists", lists["user_id"], requests["item_id"], "the requests"
            )
        return views.drop(columns="user_id").rename(columns={REQUEST: "user_id"})

    def named(self, lists: pd.DataFrame) -> pd.DataFrame:
        """Lists with this key, under its own name."""
        return lists.rename(columns={"user_id": self.key})


def read_keyed(source: Source, options: Options, requests: pd.DataFrame, scored: bool) -> Keyed:
    """Lists for pages or carts, less the own items of each, which no shop would show there."""
    with blamed_on(source):
        cells = cells_of(source, LISTS, options.lists)
    key, settings = key_by_names(cells, options.lists)
    rows, reading = read_lists(cells, settings, scored)
    if key is None:
        are_requests = (lookup(rows["user_id"], requests[REQUEST]) >= 0).mean() > 0.5
        key = REQUEST if are_requests or options.split.task == "cart" else ANCHOR
    if key == ANCHOR and options.split.task == "cart":
        raise UserError(
            f"{reading.name} has a list for each anchor item, and a cart needs one for each "
            "request_id. For product pages, set split.task=together."
        )
    if key == ANCHOR:
        anchors = rows["user_id"].drop_duplicates()
        requests = pd.DataFrame({REQUEST: anchors, "item_id": anchors})
    elif requests.empty:
        raise UserError(f"{reading.name} has a list for each request, so give their --requests.")
    require_match("request of the lists", rows["user_id"], requests[REQUEST], "--requests")
    histories = as_histories(requests)
    pairs = ["user_id", "item_id"]
    is_own = pd.MultiIndex.from_frame(rows[pairs]).isin(pd.MultiIndex.from_frame(histories[pairs]))
    if is_own.all():
        raise UserError(f"{reading.name} lists only each page's or cart's own items.")
    if is_own.any():
        rows = reading.keep(rows, ~is_own, OWN_ITEMS)
        rows = rows.assign(rank=rows.groupby("user_id")["rank"].rank().astype(int))
    reading.columns = {
        key if role == "user" else role: name for role, name in reading.columns.items()
    }
    reading.announce()
    return Keyed(key, rows, histories, reading)
