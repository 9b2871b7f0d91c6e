"""Whether a table's columns can take our rows, with no value changed on the way."""

import re
import uuid
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from popbias_pipeline.errors import UserError

IS_A_VIEW = "it is a view, not a table. Name another table."
# Each kind of column, by the names that databases have for it.
KINDS = {
    "integer": r"u?(tiny|small|medium|big|huge)?int(eger|\d)?\b",
    "decimal": r"numeric|decimal",
    "float": r"real|float|double",
    "boolean": r"bool|bit\b",
    "text": r"n?(var)?char|(tiny|medium|long|ci)?text|string|clob|$",
    "uuid": r"uuid",
    "binary": r"binary\(16\)",
}
# The kinds of column that each kind of value can be stored in.
FITS = {
    "text": {"text", "integer", "decimal", "uuid", "binary"},
    "integer": {"integer", "decimal", "float", "text"},
    "float": {"float", "decimal", "text"},
    "boolean": {"boolean", "integer"},
}


class Column(NamedTuple):
    """A column of a table. `type` is as the database writes it."""

    name: str
    type: str
    has_default: bool

    @property
    def kind(self) -> str:
        """One of KINDS, or else `other`."""
        found = (kind for kind, names in KINDS.items() if re.match(names, self.type.lower()))
        return "other" if "[" in self.type else next(found, "other")


def kind_of_values(arrow_type: pa.DataType) -> str:
    """The key of FITS that a column of ours has."""
    if pa.types.is_boolean(arrow_type):
        return "boolean"
    if pa.types.is_integer(arrow_type):
        return "integer"
    return "float" if pa.types.is_floating(arrow_type) else "text"


def matched(ours: pa.Schema, columns: list[Column]) -> list[Column]:
    """The table's column for each of ours. It raises, with the difference, unless they fit.

    The table may have more columns if it fills them itself, as with a serial key or a date.
    """
    by_name = {column.name.lower(): column for column in columns}
    faults = []
    for field in ours:
        column = by_name.get(field.name.lower())
        kind = kind_of_values(field.type)
        if column is None:
            faults.append(f"it has no column {field.name}")
        elif column.kind not in FITS[kind]:
            faults.append(f"its {column.name} is {column.type}, where ours is {kind}")
    wanted = [name.lower() for name in ours.names]
    if others := [c.name for name, c in by_name.items() if not (name in wanted or c.has_default)]:
        faults.append(f"it also has {', '.join(others)}")
    if faults:
        raise UserError(
            f"that table is left as it is, since {'; '.join(faults)}. Name a new table, or one "
            f"with the columns {', '.join(ours.names)}."
        )
    return [by_name[name] for name in wanted]


def converted(rows: pa.Table, columns: list[Column]) -> pa.Table:
    """The rows under the columns' names, with our ids as numbers or bytes where those are."""
    arrays = [_converted(values, column) for values, column in zip(rows, columns, strict=True)]
    return pa.table(arrays, [column.name for column in columns])


def _converted(values: pa.ChunkedArray, column: Column) -> pa.ChunkedArray | pa.Array:
    if kind_of_values(values.type) != "text" or column.kind == "text":
        return values
    if column.kind in ("uuid", "binary"):  # any other spelling would come back as this one
        _require(values, r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", column)
        if column.kind == "uuid":
            return values
        return pa.array([uuid.UUID(text).bytes for text in values.to_pylist()], pa.binary())
    _require(values, r"0|-?[1-9][0-9]*", column)  # 007 would come back as another id
    try:
        return values.cast(pa.int64())
    except pa.ArrowInvalid:  # past 63 bits: the database knows whether its column holds that
        return values


def _require(ids: pa.ChunkedArray, pattern: str, column: Column) -> None:
    misfits = ids.filter(pc.invert(pc.match_substring_regex(ids, f"^({pattern})$")))
    if len(misfits):
        raise UserError(
            f"its {column.name} is {column.type}, which cannot hold the id "
            f"{misfits[0].as_py()!r} as it is. The table is left as it was."
        )
