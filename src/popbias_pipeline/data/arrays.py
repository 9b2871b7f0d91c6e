"""Examples and matrices as Parquet, written and read a piece at a time."""

import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from popbias_pipeline.core.blocks import blocks, progress
from popbias_pipeline.data.lists import Lists

VALUES_PER_GROUP = 2**22


def write_examples(path: Path, rounds: Sequence[np.ndarray]) -> None:
    """Columns `round`, `user`, `item`, `unobserved_1`...; one row group a round."""
    with ExitStack() as stack:
        writer = None
        for index in progress(range(len(rounds)), "round"):
            rows = rounds[index]
            table = _example_table(np.full(len(rows), index, np.int32), *rows.T)
            writer = writer or stack.enter_context(
                pq.ParquetWriter(path, table.schema, compression="none", write_statistics=False)
            )
            writer.write_table(table, row_group_size=len(rows))
        if writer is None:
            pq.write_table(_example_table(*np.empty((3, 0), np.int32)), path)


def _example_table(*columns: np.ndarray) -> pa.Table:
    names = ["round", "user", "item", *(f"unobserved_{n}" for n in range(1, len(columns) - 2))]
    return pa.table(columns, names)


class StoredExamples(Sequence[np.ndarray]):
    """The rounds of an examples file, each read when it is asked for."""

    def __init__(self, path: Path) -> None:
        self._file = pq.ParquetFile(path)

    def __len__(self) -> int:
        return self._file.num_row_groups if self._file.metadata.num_rows else 0

    def __getitem__(self, index: Any) -> Any:
        names = self._file.schema.names[1:]
        table = self._file.read_row_group(range(len(self))[index], names, use_threads=False)
        return np.column_stack([column.to_numpy() for column in table.columns])


def write_matrices(path: Path, matrices: Mapping[str, np.ndarray]) -> None:
    """Columns `name`, `row` and `values`, a list of float32. The shapes are in the metadata."""
    shapes = {name: matrix.shape for name, matrix in matrices.items()}
    fields = {"name": pa.string(), "row": pa.int32(), "values": pa.list_(pa.float32())}
    schema = pa.schema(fields, {"shapes": json.dumps(shapes)})
    with pq.ParquetWriter(path, schema, use_dictionary=["name"], compression="none") as writer:
        for name, matrix in matrices.items():
            height, width = matrix.shape
            for block in blocks(height, VALUES_PER_GROUP // width):
                rows = np.arange(block.start, block.stop, dtype=np.int32)
                values = pa.FixedSizeListArray.from_arrays(matrix[block].ravel(), width)
                writer.write_table(pa.table([[name] * len(rows), rows, values], schema=schema))


def read_matrices(path: Path) -> dict[str, np.ndarray]:
    with pq.ParquetFile(path) as file:
        shapes = json.loads(file.schema_arrow.metadata[b"shapes"])
        matrices = {name: np.empty(shape, np.float32) for name, shape in shapes.items()}
        for group in range(file.num_row_groups):
            table = file.read_row_group(group)
            values = table["values"].combine_chunks().flatten().to_numpy()
            matrices[table["name"][0].as_py()][table["row"].to_numpy()] = values.reshape(
                len(table), -1
            )
    return matrices


def write_lists(path: Path, lists: Lists) -> None:
    """Columns `user`, `items` and `scores`; the last two are lists of one length."""
    width = lists.items.shape[1]
    items, scores = (pa.FixedSizeListArray.from_arrays(a.ravel(), width) for a in lists[1:])
    table = pa.table({"user": lists.users.astype(np.int32), "items": items, "scores": scores})
    pq.write_table(table, path, row_group_size=max(VALUES_PER_GROUP // width, 1))


def read_lists(path: Path) -> Lists:
    table = pq.read_table(path)
    items, scores = (
        table[name].combine_chunks().flatten().to_numpy().reshape(len(table), -1)
        for name in ("items", "scores")
    )
    return Lists(table["user"].to_numpy(), items, scores)
