"""Ids are text. These functions turn them into indices without making Python strings."""

from collections.abc import Iterable
from hashlib import md5
from itertools import repeat

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc


def lookup(ids: pd.Series | pd.Index, known: pd.Series | pd.Index) -> np.ndarray:
    """The position of each id in `known`, or -1."""
    text = pa.large_string()
    found = pc.index_in(pa.array(ids, text), value_set=pa.array(known, text))
    return found.fill_null(-1).to_numpy().astype(np.int32)


def extended(known: pd.Index, ids: pd.Series) -> pd.Index:
    """The known ids, and after them the others of `ids`, sorted."""
    return known.append(pd.Index(ids[lookup(ids, known) < 0].unique()).sort_values())


class Indexer:
    """Looks up a few ids at a time, again and again, which a dict does sooner than Arrow."""

    def __init__(self, known: pd.Index) -> None:
        self._indices = dict(zip(known.tolist(), range(len(known)), strict=True))

    def of(self, ids: Iterable[str]) -> np.ndarray:
        """The position of each id, or -1."""
        return np.fromiter(map(self._indices.get, ids, repeat(-1)), np.int32)


def place_in_run(keys: np.ndarray) -> np.ndarray:
    """0, 1, 2, ... within each run of equal keys."""
    position = np.arange(len(keys))
    starts = np.ones(len(keys), bool)
    starts[1:] = keys[1:] != keys[:-1]
    return position - np.maximum.accumulate(np.where(starts, position, 0))


def pair_codes(rows: pd.DataFrame) -> pd.Series:
    """One number for each distinct user and item."""
    users = pd.factorize(rows["user_id"])[0]
    items = pd.factorize(rows["item_id"])[0]
    return pd.Series(users * (len(rows) + 1) + items, rows.index)


def pair_hash(rows: pd.DataFrame, seed: int) -> np.ndarray:
    """A seeded hash of each row's two ids, the same wherever the row stands."""

    def hashed(column: str) -> np.ndarray:
        codes, ids = pd.factorize(rows[column])
        return _hashed(ids.to_numpy(object), seed)[codes]

    return pd.util.hash_array(pd.util.hash_array(hashed("user_id")) ^ hashed("item_id"))


def hash_of_pairs(user: str, items: list[str], seed: int) -> np.ndarray:
    """The same for the few rows of one user."""
    hashes = _hashed(np.array([user, *items], object), seed)
    return pd.util.hash_array(pd.util.hash_array(hashes[:1]) ^ hashes[1:])


def _hashed(ids: np.ndarray, seed: int) -> np.ndarray:
    return pd.util.hash_array(ids, hash_key=f"{seed:016d}", categorize=False)


def tie_breakers(ids: Iterable[str]) -> np.ndarray:
    """A number for each id that orders equal scores. SQL's `md5` orders them alike."""
    digests = b"".join(md5(text.encode(), usedforsecurity=False).digest()[:8] for text in ids)
    return np.frombuffer(digests, ">u8").astype(np.uint64)


def random_times(rows: pd.DataFrame) -> np.ndarray:
    """Times for rows that have none: random, but the same for a pair in any file."""
    return (pair_hash(rows, 1) % 10**9).astype(np.int64)


def has_order(rows: pd.DataFrame) -> bool:
    """Whether the rows have times of their own: not every one is its pair's `random_times`."""
    parts = rows[:1], rows  # the first row nearly always tells
    return any((part["timestamp"] != random_times(part)).any() for part in parts)
