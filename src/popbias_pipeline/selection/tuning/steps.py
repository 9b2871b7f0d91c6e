"""Cells trained and ranked on workers. Each step's result is a file, and is never made twice."""

import hashlib
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.core.code import fingerprint
from popbias_pipeline.core.workers import as_task
from popbias_pipeline.data.cut import Cut
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.io.formats import arrays
from popbias_pipeline.io.formats.storage import whole_file, write_table
from popbias_pipeline.models.ranking import rank
from popbias_pipeline.models.sampled import DivergedError
from popbias_pipeline.rerankers import Reranker


@dataclass(frozen=True)
class Steps:
    """A folder with one data set, and the weights, candidates and lists that were made from it."""

    folder: Path
    k: int
    seed: int

    @classmethod
    def on(cls, dataset: Dataset, home: Path, k: int, seed: int) -> Self:
        """Their folder is named after all that a list depends on, but for the cell."""
        users, items = ([], []) if dataset.pool is None else dataset.pool.nonzero()
        pool = {"user_id": dataset.user_ids[users], "item_id": dataset.item_ids[items]}
        tables = {
            "rows": dataset.train,
            "stats": dataset.stats,
            "item_table": dataset.catalog.table,
            "cut": dataset.cut.as_table(),
            "pool": pd.DataFrame(pool),
        }
        digests = [
            hashlib.sha256(pd.util.hash_pandas_object(table.astype("str")).to_numpy()).hexdigest()
            for table in tables.values()
        ]
        folder = home / fingerprint(digests, k, seed)
        for name, table in tables.items():
            write_table(folder / f"{name}.parquet", table)
        return cls(folder, k, seed)

    def lists(self, cells: Sequence[Cell], pool: Executor) -> list[Lists | None]:
        """Each cell's lists for all users, or None where its training diverged."""
        new = [cell for cell in cells if not self._lists(cell).exists()]
        self._run(pool, self._train, self._weights, new)
        new = [cell for cell in new if self._weights(cell).exists()]
        self._run(pool, self._rank, self._candidates, new)
        self._run(pool, self._rerank, self._lists, new)
        paths = map(self._lists, cells)
        return [Lists(*arrays.read_ranked(path)) if path.exists() else None for path in paths]

    def tidy(self) -> None:
        """Drop the large files. The lists stay, for a search with more trials."""
        for path in self.folder.glob("*.parquet"):
            path.unlink()

    def _run(
        self,
        pool: Executor,
        step: Callable[[Cell], None],
        file: Callable[[Cell], Path],
        cells: list[Cell],
    ) -> None:
        missing = {file(cell): cell for cell in cells if not file(cell).exists()}
        for future in [pool.submit(as_task, "tune", step, cell) for cell in missing.values()]:
            future.result()

    def _depth(self, cell: Cell) -> int:
        usual = Reranker.model_fields["candidates"].default
        return max(self.k, cell.reranker.candidates if cell.reranker else usual)

    def _weights(self, cell: Cell) -> Path:
        return self.folder / f"weights-{fingerprint(cell.trained)}.parquet"

    def _candidates(self, cell: Cell) -> Path:
        rescorer = cell.reranker if cell.reranker and cell.reranker.rescores else None
        key = fingerprint(cell.trained, self._depth(cell), rescorer)
        return self.folder / f"candidates-{key}.parquet"

    def _lists(self, cell: Cell) -> Path:
        return self.folder / "lists" / f"{fingerprint(cell)}.parquet"

    def _dataset(self) -> Dataset:
        def table(name: str) -> pd.DataFrame:
            return pd.read_parquet(self.folder / f"{name}.parquet")

        cut = Cut.of_table(table("cut"))
        dataset = Dataset.of(table("rows"), table("stats"), table("item_table"), cut)
        return dataset.with_pool(table("pool"))

    def _train(self, cell: Cell) -> None:
        try:
            weights = cell.learn(self._dataset(), self.seed)
        except DivergedError:
            return
        with whole_file(self._weights(cell)) as scratch:
            arrays.write_matrices(scratch, weights)

    def _rank(self, cell: Cell) -> None:
        dataset = cell.own(self._dataset())
        scorer = cell.scorer(dataset, arrays.read_matrices(self._weights(cell)))
        scorer = cell.reranker.rescorer(scorer, dataset) if cell.reranker else scorer
        candidates = rank(scorer, dataset, self._depth(cell), banded=True)
        with whole_file(self._candidates(cell)) as scratch:
            arrays.write_ranked(scratch, *candidates)

    def _rerank(self, cell: Cell) -> None:
        dataset = self._dataset()
        candidates = Lists(*arrays.read_ranked(self._candidates(cell)))
        prices = cell.prices(candidates, dataset, self.k)
        with whole_file(self._lists(cell)) as scratch:
            arrays.write_ranked(scratch, *cell.rerank(candidates, dataset, prices, self.k))
