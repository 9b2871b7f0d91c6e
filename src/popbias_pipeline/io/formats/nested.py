"""Cells that hold lists or records, whether typed so or spelt as text, taken apart by Arrow."""

import json
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from popbias_pipeline.errors import UserError
from popbias_pipeline.io.formats.duck import offline

MOST_FIELDS = 12  # a record with more is a map from items to scores
LISTS = pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.MapType


def is_nested(column: pd.Series) -> bool:
    """Whether a column's cells are lists or records, by their type or their spelling."""
    if isinstance(column.dtype, pd.ArrowDtype) and pa.types.is_nested(column.dtype.pyarrow_dtype):
        return True
    sample = column.head(100).dropna().tolist()
    return bool(sample) and all(
        isinstance(cell, list | tuple | dict | np.ndarray)
        or (isinstance(cell, str) and cell[:1] + cell[-1:] in ("[]", "{}"))
        for cell in sample
    )


def as_arrow(column: pd.Series) -> pa.Array:
    """A nested column as an Arrow array, parsed where it is text."""
    if column.dtype == object and not isinstance(column.dropna().iloc[0], str):
        column = column.map(lambda cell: json.dumps(cell, default=_plain), na_action="ignore")
    array = pa.table({"cell": column})[0].combine_chunks()
    if pa.types.is_nested(array.type):
        return array
    try:
        return _parsed(array)
    except duckdb.Error:
        example = column.dropna().iloc[0][:60]
        raise UserError(
            f"{column.name} has cells that are not whole lists, such as {example!r}. "
            "Export one row for each user and item."
        ) from None


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def _parsed(text: pa.Array) -> pa.Array:
    """JSON, or what Python, NumPy and PostgreSQL print. Every id and number stays text."""
    if pc.any(pc.match_substring_regex(text, r"[ ,]\.\.\.")).as_py():
        raise UserError("its lists were cut short with '...' when printed. Export them whole.")
    with offline(duckdb.connect()) as db:
        db.register("given", pa.table({"cell": text}))

        def column(sql: str) -> pa.Array:
            return db.sql(f"SELECT {sql} FROM given").to_arrow_table()[0].combine_chunks()

        if not pc.all(column("json_valid(cell)")).as_py():
            text = pc.replace_substring_regex(text, r"np\.\w+\(([^()]*)\)", r"\1")
            if not pc.any(pc.match_substring_regex(text, r"^.\s*[\[({]|^\{\s*['\d][^,]*:")).as_py():
                return _flat(text, db)
            for python, as_json in (("'", '"'), ("(", "["), (")", "]")):
                text = pc.replace_substring(text, python, as_json)
            text = pc.replace_substring_regex(text, r"([{,]\s*)(\d+):", r'\1"\2":')
            db.register("given", pa.table({"cell": text}))
        structure = _of_text(json.loads(column("json_group_structure(cell::JSON)")[0].as_py()))
        query = "SELECT json_transform(cell, ?) FROM given"
        return db.sql(query, params=[json.dumps(structure)]).to_arrow_table()[0].combine_chunks()


def _flat(text: pa.Array, db: duckdb.DuckDBPyConnection) -> pa.Array:
    inner = pc.utf8_slice_codeunits(text, 1, -1)
    if not pc.any(pc.match_substring(inner, ",")).as_py():  # NumPy has only spaces between them
        between = r"('[^']*'|\S+)\s+"
        inner = pc.replace_substring_regex(pc.utf8_trim_whitespace(inner), between, r"\1,")
    db.register("given", pa.table({"cell": inner}))
    query = "SELECT ('[' || cell || ']')::VARCHAR[] FROM given"
    return db.sql(query).to_arrow_table()[0].combine_chunks()


def _of_text(structure: Any) -> Any:
    if isinstance(structure, list):
        return [_of_text(structure[0])]
    if not isinstance(structure, dict):
        return "VARCHAR"
    if len(structure) > MOST_FIELDS or any(key.isdecimal() for key in structure):
        return "MAP(VARCHAR, VARCHAR)"
    return {key: _of_text(inner) for key, inner in structure.items()}


def fields_of(name: str, array: pa.Array) -> list[tuple[str, pa.Array]]:
    """A record's fields, at any depth, under their own names. Anything else is its only field."""
    if not pa.types.is_struct(array.type):
        return [(name, array)]
    inner = zip(array.type, array.flatten(), strict=True)
    return [found for field, values in inner for found in fields_of(field.name, values)]


def entries_of(name: str, lists: pa.Array) -> tuple[np.ndarray, list[tuple[str, pa.Array]]]:
    """Each entry's row, and the entries' fields. A pair is an item and a score."""
    if pa.types.is_map(lists.type):
        lists = lists.cast(pa.list_(lists.type.field(0).type))
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    rows = np.arange(len(lists)).repeat(lengths)
    entries = pc.list_flatten(lists)
    if isinstance(entries.type, LISTS):
        if set(pc.unique(pc.list_value_length(entries)).to_pylist()) != {2}:
            raise UserError(
                f"{name} has lists within lists. Export one row for each user and item."
            )
        return rows, [
            (role, pc.list_element(entries, n)) for n, role in enumerate(("item", "score"))
        ]
    pairs = {"key": "item", "value": "score", "_1": "item", "_2": "score"}
    return rows, [(pairs.get(field, field), values) for field, values in fields_of(name, entries)]
