"""Examples and matrices as Parquet, written and read a piece at a time."""

import json
import math
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import sparse

from popbias_pipeline.core.blocks import blocks, progress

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


def write_matrices(path: Path, matrices: Mapping[str, Any]) -> None:
    """Columns `name`, `row`, `values` and, where a matrix is sparse, its values' `columns`.

    The last two are lists. The shapes, and the names of the sparse, are in the metadata.
    """
    shapes = {name: matrix.shape for name, matrix in matrices.items()}
    thin = [name for name, matrix in matrices.items() if sparse.issparse(matrix)]
    fields = {"name": pa.string(), "row": pa.int32(), "values": pa.list_(pa.float32())}
    fields |= {"columns": pa.list_(pa.int32())}
    schema = pa.schema(fields, {"shapes": json.dumps(shapes), "sparse": json.dumps(thin)})
    with pq.ParquetWriter(path, schema, use_dictionary=["name"], compression="none") as writer:
        for name, matrix in matrices.items():
            matrix = sparse.csr_array(matrix) if name in thin else matrix.reshape(len(matrix), -1)
            width = np.diff(matrix.indptr).max(initial=1) if name in thin else matrix.shape[1]
            for block in blocks(matrix.shape[0], VALUES_PER_GROUP // width):
                rows = np.arange(block.start, block.stop, dtype=np.int32)
                columns = [[name] * len(rows), rows, *_as_lists(matrix[block])]
                writer.write_table(pa.table(columns, schema=schema))


def _as_lists(rows: Any) -> list[pa.Array]:
    if sparse.issparse(rows):
        starts = rows.indptr.astype(np.int32)
        return [pa.ListArray.from_arrays(starts, part) for part in (rows.data, rows.indices)]
    return [pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1]), pa.nulls(len(rows))]


def read_matrices(source: Path | BinaryIO) -> dict[str, Any]:
    """The matrices that `write_matrices` wrote, by name."""
    with pq.ParquetFile(source) as file:
        about = file.schema_arrow.metadata
        shapes = json.loads(about[b"shapes"])
        thin = json.loads(about.get(b"sparse", "[]"))
        groups: dict[str, list[int]] = {name: [] for name in shapes}
        for group in range(file.num_row_groups):
            groups[file.read_row_group(group, ["name"])["name"][0].as_py()].append(group)
        return {
            name: (_read_sparse if name in thin else _read_dense)(file, groups[name], shape)
            for name, shape in shapes.items()
        }


def _read_dense(file: pq.ParquetFile, groups: list[int], shape: list[int]) -> np.ndarray:
    matrix = np.empty((shape[0], math.prod(shape[1:])), np.float32)
    for group in groups:
        table = file.read_row_group(group, ["row", "values"])
        matrix[table["row"].to_numpy()] = _flat(table["values"]).reshape(len(table), -1)
    return matrix.reshape(shape)


def _read_sparse(file: pq.ParquetFile, groups: list[int], shape: list[int]) -> sparse.csr_array:
    """Each group goes straight to its place, since stacking them would take twice the memory."""
    at = file.schema_arrow.get_field_index("values")
    room = sum(file.metadata.row_group(group).column(at).num_values for group in groups)
    values = np.empty(room, np.float32)  # an empty row is counted in `room` too
    columns = np.empty(room, np.int32)
    starts = np.zeros(shape[0] + 1, sparse.get_index_dtype(maxval=room))
    end = 0
    for group in groups:
        table = file.read_row_group(group, ["row", "values", "columns"])
        ends = end + table["values"].combine_chunks().offsets.to_numpy()[1:].astype(starts.dtype)
        values[end : ends[-1]] = _flat(table["values"])
        columns[end : ends[-1]] = _flat(table["columns"])
        starts[table["row"].to_numpy() + 1] = ends
        end = ends[-1]
    return sparse.csr_array((values[:end], columns[:end], starts), tuple(shape))


def _flat(lists: pa.ChunkedArray) -> np.ndarray:
    return lists.combine_chunks().flatten().to_numpy()


def write_ranked(path: Path, users: np.ndarray, items: np.ndarray, scores: np.ndarray) -> None:
    """Write the columns `user`, `items` and `scores`; the last two are lists of one length."""
    width = items.shape[1]
    columns = {
        "user": users.astype(np.int32),
        "items": pa.FixedSizeListArray.from_arrays(items.ravel(), width),
        "scores": pa.FixedSizeListArray.from_arrays(scores.ravel(), width),
    }
    pq.write_table(pa.table(columns), path, row_group_size=max(VALUES_PER_GROUP // width, 1))


def read_ranked(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The users, items and scores that `write_ranked` wrote."""
    table = pq.read_table(path)

    def matrix(name: str) -> np.ndarray:
        return _flat(table[name]).reshape(len(table), -1)

    return table["user"].to_numpy(), matrix("items"), matrix("scores")
