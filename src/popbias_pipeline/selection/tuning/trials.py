"""Cells scored on the validation split. Each step's result is a file, and is never made twice."""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import pandas as pd

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.core.code import fingerprint
from popbias_pipeline.core.workers import as_task
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.fold import Fold
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.data.split import Split
from popbias_pipeline.evaluation.metrics import metric_values, user_ndcg
from popbias_pipeline.io import arrays
from popbias_pipeline.io.storage import whole_file, write_table, write_text
from popbias_pipeline.models.ranking import rank
from popbias_pipeline.rerankers import Reranker


class Scores(NamedTuple):
    metrics: dict[str, float]
    user_ndcg: list[float]


@dataclass(frozen=True)
class Trials:
    folder: Path
    k: int
    seed: int

    @classmethod
    def on(
        cls,
        split: Split,
        popularity: pd.DataFrame,
        home: Path,
        k: int,
        seed: int,
    ) -> Self:
        """Their folder is named after all that a score depends on, but for the cell."""
        parts = {
            "fit": split.train,
            "validation": split.test,
            "rated": split.rated,
            "items": popularity,
        }
        hashes = (pd.util.hash_pandas_object(rows).to_numpy() for rows in parts.values())
        folder = home / fingerprint([hashlib.sha256(h).hexdigest() for h in hashes], k, seed)
        for name, rows in parts.items():
            write_table(folder / f"{name}.parquet", rows)
        return cls(folder, k, seed)

    def scores(self, cells: Sequence[Cell], pool: Executor) -> list[Scores]:
        new = [cell for cell in cells if not self._result(cell).exists()]
        steps = (
            (self._train, self._weights),
            (self._rank, self._candidates),
            (self._score, self._result),
        )
        for step, file in steps:
            _run_all(pool, step, {file(c): c for c in new if not file(c).exists()}.values())
        return [Scores(**json.loads(self._result(cell).read_bytes())) for cell in cells]

    def tidy(self) -> None:
        """Drop the large files. The scores stay, for a search with more trials."""
        for path in self.folder.glob("*.parquet"):
            path.unlink()

    def _result(self, cell: Cell) -> Path:
        return self.folder / f"{fingerprint(cell)}.json"

    def _depth(self, cell: Cell) -> int:
        usual = Reranker.model_fields["candidates"].default
        return max(self.k, cell.reranker.candidates if cell.reranker else usual)

    def _weights(self, cell: Cell) -> Path:
        return self.folder / f"weights-{fingerprint(cell.trained)}.parquet"

    def _candidates(self, cell: Cell) -> Path:
        rescorer = cell.reranker if cell.reranker and cell.reranker.rescores else None
        key = fingerprint(cell.trained, self._depth(cell), rescorer)
        return self.folder / f"candidates-{key}.parquet"

    def _history(self) -> Dataset:
        train = pd.read_parquet(self.folder / "fit.parquet")
        return Dataset.of(train, pd.read_parquet(self.folder / "items.parquet")).with_pool(
            pd.read_parquet(self.folder / "rated.parquet")
        )

    def _train(self, cell: Cell) -> None:
        history = self._history()
        weights = cell.fit(history, list(cell.examples(history, self.seed)), self.seed).weights
        with whole_file(self._weights(cell)) as scratch:
            arrays.write_matrices(scratch, weights)

    def _rank(self, cell: Cell) -> None:
        history = self._history()
        scorer = cell.scorer(history, arrays.read_matrices(self._weights(cell)))
        scorer = cell.reranker.rescorer(scorer, history) if cell.reranker else scorer
        candidates = rank(scorer, history, self._depth(cell), banded=True)
        with whole_file(self._candidates(cell)) as scratch:
            arrays.write_ranked(scratch, *candidates)

    def _score(self, cell: Cell) -> None:
        history, lists = self._history(), Lists(*arrays.read_ranked(self._candidates(cell)))
        if cell.reranker:
            lists = cell.rerank(lists, history, cell.prices(lists, history, self.k), self.k)
        fold = Fold(history, pd.read_parquet(self.folder / "validation.parquet"))
        top = fold.match_indices(lists.first(self.k))
        ndcg = user_ndcg(fold, top, self.k)[fold.per_user > 0].tolist()
        found = Scores(metric_values(fold, top, self.k), ndcg)
        write_text(self._result(cell), json.dumps(found._asdict()))


def _run_all(pool: Executor, step: Callable[[Cell], None], cells: Iterable[Cell]) -> None:
    for future in [pool.submit(as_task, "tune", step, cell) for cell in cells]:
        future.result()
