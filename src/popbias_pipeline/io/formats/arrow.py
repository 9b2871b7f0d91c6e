"""Arrow's tables, from Parquet or a database, as cells that pandas can work on."""

import pandas as pd
import pyarrow as pa

from popbias_pipeline.io.formats.values import as_ids


def cells_of(table: pa.Table) -> pd.DataFrame:
    """An Arrow table's cells. Arrow's types keep a whole-number column whole where it has gaps."""
    table = table.cast(pa.schema([_plain(field) for field in table.schema]))
    return table.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)


def as_text(cells: pd.DataFrame) -> pd.DataFrame:
    """With one type for each column in every batch of a table, which a SQL column need not have."""

    def spelt(column: pd.Series) -> pd.Series:
        kind = column.dtype.pyarrow_dtype
        if pa.types.is_nested(kind):
            return column
        is_binary = pa.types.is_binary(kind) or pa.types.is_fixed_size_binary(kind)
        return as_ids(column, str(column.name)) if is_binary else column.astype("str")

    return cells.apply(spelt)


def _plain(field: pa.Field) -> pa.Field:
    """The field without the types that pandas has no operations for."""
    kind = field.type
    if pa.types.is_struct(kind):
        return field.with_type(pa.struct([_plain(inner) for inner in kind]))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return field.with_type(pa.large_list(_plain(kind.value_field)))
    if pa.types.is_dictionary(kind) or isinstance(kind, pa.BaseExtensionType):
        inner = kind.value_type if pa.types.is_dictionary(kind) else kind.storage_type
        return _plain(pa.field(field.name, inner))
    views = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    return field.with_type(views.get(kind, kind))
