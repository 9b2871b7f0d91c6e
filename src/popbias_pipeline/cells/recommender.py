"""A trained cell, ready to serve. It needs no TensorFlow."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.data import arrays
from popbias_pipeline.data.history import History
from popbias_pipeline.data.ids import lookup
from popbias_pipeline.data.values import as_ids
from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.settings import MAX_K
from popbias_pipeline.models import Weights
from popbias_pipeline.models.ranking import whole_blocks

FORMAT_VERSION = 2


@dataclass
class Recommender:
    cell: Cell
    train: pd.DataFrame
    popularity: pd.DataFrame
    weights: Weights
    prices: np.ndarray

    @cached_property
    def history(self) -> History:
        return History.of(self.train, self.popularity)

    def recommend(self, users: Iterable[Any] | None = None, k: int = 10) -> pd.DataFrame:
        """The top k of the named users, or of all.

        A user whom training never saw gets the most popular items, with `fallback` true.
        """
        if not 1 <= k <= MAX_K:
            raise UserError(f"k must be from 1 to {MAX_K}, not {k}.")
        history, reranker = self.history, self.cell.reranker
        ids = history.user_ids if users is None else _distinct(users)
        known = lookup(ids, history.user_ids)
        with threadpool_limits(1):  # as in a run
            lists = self.cell.rank(
                history, self.weights, k, whole_blocks(known[known >= 0], history)
            )
        lists = lists.block(np.isin(lists.users, known))
        if reranker and len(lists.users):
            lists = self.cell.rerank(lists, history, self.prices, k)
        personal = lists.frame(history.user_ids, history.item_ids).assign(fallback=False)
        top = self.popularity[["item_id"]].head(k)
        top = top.assign(rank=np.arange(1, len(top) + 1, dtype=np.int32), score=np.float32("nan"))
        general = pd.DataFrame({"user_id": ids[known < 0]}).merge(top, how="cross")
        rows = pd.concat([personal, general.assign(fallback=True)])
        return rows.take(np.argsort(lookup(rows["user_id"], ids), kind="stable")).reset_index(
            drop=True
        )

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        about = {"format_version": FORMAT_VERSION, "cell": self.cell.model_dump(mode="json")}
        (folder / "cell.json").write_text(json.dumps(about, indent=1))
        self.train.to_parquet(folder / "history.parquet")
        self.popularity.assign(price=self.prices).to_parquet(folder / "items.parquet")
        arrays.write_matrices(folder / "weights.parquet", self.weights)

    @classmethod
    def load(cls, folder: Path) -> Self:
        about = json.loads((folder / "cell.json").read_bytes())
        if about["format_version"] > FORMAT_VERSION:
            raise UserError(f"{folder} was written by a newer release. Upgrade popbias-pipeline.")
        train, items = (
            pd.read_parquet(folder / f"{name}.parquet") for name in ("history", "items")
        )
        weights = arrays.read_matrices(folder / "weights.parquet")
        return cls(Cell.parse(about["cell"]), train, items, weights, items.pop("price").to_numpy())


def _distinct(users: Iterable[Any]) -> pd.Index:
    column = pd.Series([users] if isinstance(users, str) else list(users), dtype=object)
    return pd.Index(as_ids(column, "users").dropna().unique(), dtype="str")
