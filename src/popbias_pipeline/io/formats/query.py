"""The general way out for a file of any shape: one SELECT over its cells."""

import duckdb
import pandas as pd

from popbias_pipeline.errors import UserError
from popbias_pipeline.io.formats.arrow import cells_of
from popbias_pipeline.io.formats.cells import Cells, origin_of
from popbias_pipeline.io.formats.duck import OFFLINE
from popbias_pipeline.io.formats.settings import FileSettings

SEALED = OFFLINE | {
    "enable_external_access": "false",
    "python_enable_replacements": "false",  # or a name could find a DataFrame of the caller's
    "lock_configuration": "true",
}
NUMBERS = "BIGINT", "DOUBLE", "DECIMAL(18, 2)"


def queried(cells: pd.DataFrame, settings: FileSettings) -> pd.DataFrame:
    """What the query of these settings makes of the cells, unless it has made them already."""
    origin = origin_of(cells)
    if settings.query is None or origin.is_queried or cells.empty:
        return cells
    names = [f"column{name}" if isinstance(name, int) else name for name in cells]
    with duckdb.connect(config=dict(SEALED)) as db:
        try:
            statements = db.extract_statements(settings.query)
            if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
                raise UserError("data.query must be one SELECT over the table `file`.")
            db.register("file", _with_numbers(db.from_df(cells.set_axis(names, axis=1))))
            result = db.sql(settings.query).limit(settings.max_rows + 1).to_arrow_table()
        except duckdb.Error as error:
            cause = " ".join(str(error).partition("\nLINE")[0].split())[:300]
            raise UserError(
                f"data.query failed. {cause} The table `file` has {', '.join(names)}."
            ) from None
    settings.check("max_rows", len(result))
    rows = cells_of(result).set_axis(pd.RangeIndex(1, len(result) + 1))
    form = f"{origin.form or 'DataFrame'} through its query"
    return Cells.of(rows, origin._replace(form=form, titles=0, is_queried=True))


def _with_numbers(table: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
    """A column of text becomes numbers if each would be spelt the same again, as 007 is not."""
    columns = []
    for at, (name, kind) in enumerate(zip(table.columns, table.types, strict=True), 1):
        column = f"#{at}"
        for number in NUMBERS if kind == "VARCHAR" else ():
            is_same = f"bool_and(try_cast(#{at} AS {number})::VARCHAR IS NOT DISTINCT FROM #{at})"
            if table.aggregate(f"{is_same} AND count(#{at}) > 0").fetchall()[0][0]:
                column = f"#{at}::{number}"
                break
        columns.append(duckdb.SQLExpression(column).alias(name))
    return table.select(*columns)
