"""A fold: a data set, the rows that follow it, and who is judged on them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from popbias_pipeline.core.ids import extended, lookup
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.data.popularity import GroupSettings, popularity_stats, with_popularity_now
from popbias_pipeline.data.split import hold_out_again

TASTES = "niche", "mixed", "mainstream"


class Fold:
    """Every user and item of `dataset` and `test`. Those of the data set keep their indices.

    `listed` holds the users of outside lists, some of whom may be in neither. Where the data set
    is of a sample of a log's users, `share` says what part of the log that is.
    """

    def __init__(
        self,
        dataset: Dataset,
        test: pd.DataFrame,
        listed: pd.Series | None = None,
        share: float = 1.0,
    ) -> None:
        self.dataset = dataset
        self.test = test
        self.share = share
        # New items follow the known, as in a model's lists. Last come those that none can list.
        catalog = dataset.catalog.with_new_items.with_new_ids(test["item_id"])
        catalog = catalog.with_new_ids(catalog.table["item_id"])
        self.user_ids = extended(dataset.user_ids, pd.concat([test["user_id"], listed]))
        self.item_ids = catalog.ids
        self.popularity = catalog.popularity
        self.popularity_now = catalog.popularity_now
        self.groups = catalog.groups
        self.shape = len(self.user_ids), len(self.item_ids)

        pairs = lookup(test["user_id"], self.user_ids), lookup(test["item_id"], self.item_ids)
        self.relevant = sparse.csr_array((np.ones(len(test), np.float32), pairs), self.shape)
        self.relevant.data[:] = 1
        self.per_user = np.diff(self.relevant.indptr)
        self.per_item = np.bincount(self.relevant.indices, minlength=self.shape[1])
        # The catalog of the metrics is train's and test's, without items of the item table alone.
        self.in_catalog = (self.popularity > 0) | (self.per_item > 0)
        self.n_new_items = int(np.count_nonzero(self.per_item[self.popularity == 0] > 0))
        released = slice(dataset.catalog.n_known, len(dataset.catalog.with_new_items.ids))
        self.n_new_items += int(np.count_nonzero(self.per_item[released] == 0))

        # What each test row was worth and earned, or None with no prices or costs. A row that
        # lacks one counts as 0.
        self.spent: sparse.csr_array | None = None
        self.profits: sparse.csr_array | None = None
        if (values := values_of(test, catalog.table)) is not None:
            self.spent = sparse.csr_array((np.nan_to_num(values), pairs), self.shape)
            if (costs := costs_of(test, catalog.table)) is not None:
                self.profits = sparse.csr_array((np.nan_to_num(values - costs), pairs), self.shape)

    @property
    def known_test_users(self) -> np.ndarray:
        """The users of the data set who have a test row."""
        return np.flatnonzero(self.per_user[: self.dataset.n_users])

    @cached_property
    def first_purchases(self) -> sparse.csr_array:
        """As `relevant`, for the test rows whose pair is not in train."""
        users, items = self.relevant.nonzero()
        is_first = ~has(self.dataset.seen, users, items)
        entries = np.ones(is_first.sum(), np.float32), (users[is_first], items[is_first])
        return sparse.csr_array(entries, self.shape)

    @cached_property
    def first_purchases_per_item(self) -> np.ndarray:
        """How many of each item's test users had never bought it."""
        return np.bincount(self.first_purchases.indices, minlength=self.shape[1])

    def discoveries(self, shown: "Shown") -> "Shown":
        """The hits on items that their user had never bought."""
        hits = shown.where(shown.hit)
        return hits.where(~has(self.dataset.seen, hits.users, hits.items))

    def of_users(self, users: np.ndarray) -> "Fold":
        """The same data set, with the test rows of these users alone."""
        is_kept = np.isin(lookup(self.test["user_id"], self.user_ids), users)
        return Fold(self.dataset, self.test[is_kept], share=self.share)

    def sampled(self, most: int) -> "Fold":
        """The same for at most so many of the known users."""
        return self.of_users(np.random.default_rng(0).permutation(self.known_test_users)[:most])

    @cached_property
    def taste(self) -> pd.Index:
        """`niche` for the fifth of users with the least head in their history, and so on."""
        head = self.dataset.group_shares[:, 0]
        low, high = np.quantile(head, [0.2, 0.8])
        niche = (head <= low) & (head < high)
        mainstream = (head >= high) & (head > low)
        codes = np.full(self.shape[0], 3)
        codes[: len(head)] = np.select([niche, mainstream], [0, 2], 1)
        return pd.Index([*TASTES, "new"]).take(codes)

    def match(self, lists: pd.DataFrame, anchors: pd.Series | None = None) -> "Shown":
        """Index a table of lists, and mark its hits and repeats.

        Where the lists are of pages, `anchors` has the page that each request viewed.
        """
        keys = self.user_ids if anchors is None else pd.Index(lists["user_id"].unique())
        users = lookup(lists["user_id"], keys)
        order = np.lexsort((lists["rank"], users))
        users = users[order]
        items = lookup(lists["item_id"], self.item_ids)[order]
        ranks = lists["rank"].to_numpy(np.int32)[order]
        pairs = users.astype(np.int64) * (self.shape[1] + 1) + items
        repeat = pd.Series(pairs).duplicated().to_numpy() & (items >= 0)
        if anchors is not None:
            views, rows = _rows_of_pages(lookup(anchors, keys), users)
            users = lookup(anchors.index, self.user_ids)[views]
            items, ranks, repeat = items[rows], ranks[rows], repeat[rows]
        return Shown(users, items, ranks, has(self.relevant, users, items) & ~repeat, repeat)

    def match_indices(self, lists: Lists) -> "Shown":
        """The same for our own lists, which have neither repeats nor unknown items."""
        users, items, ranks = lists.places()
        hit = has(self.relevant, users, items)
        return Shown(users, items, ranks, hit, np.zeros_like(hit))


def _rows_of_pages(viewed: np.ndarray, page_of_row: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each view, once for each row of the page that it `viewed`; and that row. -1 has none."""
    views = np.flatnonzero(viewed >= 0)
    rows = np.arange(len(page_of_row))
    of_pages = sparse.csr_array((np.ones(len(rows), bool), (page_of_row, rows)))
    of_views = of_pages[viewed[views]]
    return views.astype(np.int32).repeat(np.diff(of_views.indptr)), of_views.indices


def has(matrix: sparse.csr_array, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Whether each pair is in `matrix`; one outside its shape is not."""
    inside = (items >= 0) & (items < matrix.shape[1]) & (users < matrix.shape[0])
    found = np.zeros(len(users), bool)
    if inside.any():
        found[inside] = matrix[users[inside], items[inside]] > 0
    return found


def values_of(rows: pd.DataFrame, item_table: pd.DataFrame) -> np.ndarray | None:
    """What was spent on each pair, by the log's prices or else the item table's, if any."""
    return _amounts(rows, "value", item_table, "price")


def costs_of(rows: pd.DataFrame, item_table: pd.DataFrame) -> np.ndarray | None:
    """What each pair's goods cost the shop, by the log or else the item table, if either tells."""
    return _amounts(rows, "cost_of_goods", item_table, "cost")


def _amounts(
    rows: pd.DataFrame, total: str, item_table: pd.DataFrame, per_unit: str
) -> np.ndarray | None:
    if total in rows and rows[total].notna().any():
        return rows[total].to_numpy(float)
    if rows.empty or per_unit not in item_table or item_table[per_unit].isna().all():
        return None
    amounts = rows["item_id"].map(item_table.set_index("item_id")[per_unit])
    return (amounts * rows.get("quantity", rows.get("count", 1))).to_numpy(float)


@dataclass(frozen=True)
class Shown:
    """Recommended rows. An item outside the catalog is -1; it and a repeat are never hits."""

    users: np.ndarray
    items: np.ndarray
    ranks: np.ndarray
    hit: np.ndarray
    repeat: np.ndarray

    def where(self, keep: np.ndarray) -> "Shown":
        """The rows that `keep` marks."""
        return self if keep.all() else Shown(*(array[keep] for array in vars(self).values()))

    def matrix(self, shape: tuple[int, int]) -> sparse.csr_array:
        """How often each user was shown each item."""
        return sparse.csr_array(
            (np.ones(len(self.users), np.float32), (self.users, self.items)), shape
        )

    def top(self, k: int) -> "Shown":
        """The first k places, less the items outside the catalog, which have no popularity."""
        return self.where((self.ranks <= k) & (self.items >= 0))


def cut_fold(
    dataset: Dataset,
    rows: pd.DataFrame,
    groups: GroupSettings,
    given: pd.DataFrame | None = None,
    users: str = "all",
    max_rows: float = np.inf,
    half_life_days: float | None = None,
) -> Fold:
    """Cut a data set's `rows` as it was itself cut, unless the later rows are `given`.

    Past `max_rows` it takes a sample of the users. It raises where nothing is left to score on.
    """
    share = 1.0
    if len(rows) > max_rows:
        codes, ids = pd.factorize(rows["user_id"])
        is_sampled = np.random.default_rng(0).random(len(ids)) < max_rows / len(rows)
        share = float(is_sampled[codes].mean())
        rows = rows[is_sampled[codes]]
        given = None if given is None else given[given["user_id"].isin(ids[is_sampled])]
    parts = hold_out_again(rows, dataset.cut, given, users)
    stats = popularity_stats(parts.train, groups, "keep" if dataset.repeatable else "drop")
    stats = with_popularity_now(stats, parts.train, parts.cut, half_life_days)
    earlier = Dataset.of(parts.train, stats, dataset.catalog.table, parts.cut)
    return Fold(
        earlier.with_requests(parts.requests).with_pool(parts.rated), parts.test, share=share
    )
