"""A re-ranker fitted to another system's candidates, ready to be saved and shipped."""

import hashlib
import io
import json
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from popbias_pipeline.core.ids import Places, lookup, place_in_run
from popbias_pipeline.data.dataset import ONE_USER, Dataset
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.data.popularity import GROUPS, TAIL
from popbias_pipeline.errors import UserError
from popbias_pipeline.io.lists import LARGEST, MASK
from popbias_pipeline.io.storage import write_table, write_text
from popbias_pipeline.io.values import as_texts
from popbias_pipeline.rerankers import Reranker
from popbias_pipeline.rerankers.outliers import may_have_outliers, without_outliers

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
MAX_SLOTS = 200_000_000  # users x the longest list
NO_CANDIDATES = "", "-1"


@dataclass(repr=False)
class Repair:
    """`items` has `item_id`, `popularity`, `group` and `price`. A new item is tail, at no price."""

    reranker: Reranker
    items: pd.DataFrame
    k: int
    lowest_is_best: bool = False

    @cached_property
    def _places(self) -> Places:
        return Places(pd.Index(self.items["item_id"]))

    @cached_property
    def _columns(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Popularity, group and price. Place -1 has those of a new item."""
        groups = lookup(self.items["group"], pd.Index(GROUPS))
        popularity, prices = self.items["popularity"], self.items["price"].to_numpy()
        return np.append(popularity, 0), np.append(groups, TAIL), np.pad(prices, (0, 1))

    @cached_property
    def _everyone(self) -> np.ndarray:
        return np.bincount(self._columns[1], self._columns[0], len(GROUPS))

    def apply(
        self,
        items: Sequence[Any],
        scores: Sequence[float],
        history: Iterable[Any] = (),
        k: int = 10,
    ) -> list[Any]:
        """One user's best k of `items`, best first. Only xquad and calibrated use `history`."""
        given = items.tolist() if hasattr(items, "tolist") else list(items)
        ids, values = as_texts(given), np.asarray(scores, float)
        if k < 1 or values.shape != (len(ids),):
            raise UserError("Give one score for each item, and a k of 1 or more.")
        values = np.where(values > MASK, -values, -np.inf) if self.lowest_is_best else values
        order, distinct = (-values).argsort(kind="stable"), set(ids)
        values = values[order]
        is_clean = len(distinct) == len(ids) and distinct.isdisjoint(NO_CANDIDATES)
        if not (ids and is_clean and values[-1] > MASK and values[0] <= LARGEST):
            kept = (values > MASK) & ~pd.Index(ids)[order].duplicated()
            kept &= ~np.isin(ids, NO_CANDIDATES)[order]
            order, values = order[kept], values[kept].clip(max=LARGEST)
            if not len(order):
                return []
        places = self._places.of(ids)[order]
        if places[0] < 0 and places.max() < 0:
            log.warning(
                "The repair knows none of these items, such as %r, so it does little", ids[0]
            )
        values = without_outliers(values[None]) if may_have_outliers(values) else values[None]
        candidates = Lists(np.zeros(1, int), np.arange(len(order))[None], values)
        request: Any = _Request(self, places, history)
        chosen = self.reranker.rerank(candidates, request, self._columns[2][places], k)
        return [given[at] for at in order[chosen.shown].tolist()]

    def apply_to_all(
        self, candidates: pd.DataFrame, train: pd.DataFrame | None, k: int
    ) -> pd.DataFrame:
        """The same for every user of a table that `read_lists` gave."""
        rows = candidates[["user_id", "item_id"]].iloc[:0] if train is None else train
        rows = rows[lookup(rows["item_id"], self.items["item_id"]) >= 0]
        history, lists = indexed(candidates, Dataset.of(rows, self.items))
        prices = np.pad(self.items["price"].to_numpy(), (0, history.n_items - len(self.items)))
        if lists.items.shape[1] <= k:
            log.warning(
                "No user has more than %d candidates, so lists can only change their order", k
            )
        chosen = self.reranker.rerank(lists, history, prices, k)
        return chosen.frame(history.user_ids, history.item_ids)

    def save(self, folder: Path | str) -> None:
        """The JSON goes last, and names the table's digest, so two repairs can never mix."""
        write_table(table := Path(folder, "items.parquet"), self.items)
        about = {
            "format_version": FORMAT_VERSION,
            "reranker": self.reranker.model_dump(mode="json"),
            "k": self.k,
            "best": "lowest" if self.lowest_is_best else "highest",
            "items_sha256": hashlib.sha256(table.read_bytes()).hexdigest(),
        }
        write_text(Path(folder, "repair.json"), json.dumps(about, indent=1))

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            about = json.loads((folder / "repair.json").read_bytes())
            if about["format_version"] > FORMAT_VERSION:
                raise UserError(
                    f"{folder} was written by a newer release. Upgrade popbias-pipeline."
                )
            table = (folder / "items.parquet").read_bytes()
            if hashlib.sha256(table).hexdigest() != about["items_sha256"]:
                raise ValueError
            items, lowest = pd.read_parquet(io.BytesIO(table)), about["best"] == "lowest"
            return cls(Reranker.parse(about["reranker"]), items, about["k"], lowest)
        except OSError:
            raise UserError(f"{folder} has no saved repair. `popbias rerank` writes one.") from None
        except (ValueError, KeyError, TypeError):
            raise UserError(f"{folder} is damaged, or was copied in part. Copy it again.") from None


class _Request:
    """What a re-ranker may ask of a `Dataset`, for one user and over the candidates alone."""

    user_ids, n_users = ONE_USER, 1

    def __init__(self, repair: Repair, places: np.ndarray, history: Iterable[Any]) -> None:
        self._repair, self._history, self.n_items = repair, history, len(places)
        self.popularity, self.groups = repair._columns[0][places], repair._columns[1][places]

    @property
    def group_shares(self) -> np.ndarray:
        repair = self._repair
        places = repair._places.of(set(as_texts(self._history)))
        counts = np.bincount(repair._columns[1][places[places >= 0]], minlength=len(GROUPS))
        counts = counts if counts.any() else repair._everyone
        return (counts / counts.sum())[None]


def open_repair(folder: Path | str) -> Repair:
    """A repair that `popbias rerank` saved: its `--out`, or the folder `repair` in it."""
    inner = Path(folder).expanduser() / "repair"
    return Repair.load(inner if inner.is_dir() else inner.parent)


def indexed(candidates: pd.DataFrame, history: Dataset) -> tuple[Dataset, Lists]:
    """The candidates as arrays, and the history with their new users and items."""
    rows = candidates[candidates["item_id"] != ""].sort_values(["user_id", "rank"])
    rows = rows.drop_duplicates(["user_id", "item_id"])
    history = history.with_new_ids(rows["user_id"], rows["item_id"])
    line, users = pd.factorize(rows["user_id"])
    place = place_in_run(line)
    shape = len(users), int(place.max()) + 1
    if shape[0] * shape[1] > MAX_SLOTS:
        raise UserError(
            f"{shape[0]:,} users with up to {shape[1]:,} candidates are past the limit of "
            f"{MAX_SLOTS:,} places. Keep a few hundred candidates for each user."
        )
    items, scores = np.zeros(shape, np.int32), np.full(shape, -np.inf)
    items[line, place], scores[line, place] = (
        lookup(rows["item_id"], history.item_ids),
        rows["score"],
    )
    return history, Lists(lookup(users, history.user_ids), items, without_outliers(scores))
