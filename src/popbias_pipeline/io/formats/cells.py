"""A table's cells, with the account of where they came from."""

from typing import NamedTuple, Self

import pandas as pd


class Origin(NamedTuple):
    """What messages call a table. One that we read has its format, and the file's row numbers."""

    name: str = "the DataFrame"
    form: str | None = None
    titles: int = 0  # rows of titles or repeated headers, which were left out
    is_queried: bool = False


class Cells(pd.DataFrame):
    """Still a DataFrame, since Kedro hands one to the user's nodes too. A part of it is plain."""

    _metadata = ["origin"]  # noqa: RUF012
    origin: Origin

    @classmethod
    def of(cls, table: pd.DataFrame, origin: Origin) -> Self:
        """The same cells, from this origin."""
        cells = cls(table)
        cells.origin = origin
        return cells


def origin_of(table: pd.DataFrame) -> Origin:
    """That of a caller's own DataFrame is unknown."""
    return table.origin if isinstance(table, Cells) else Origin()
