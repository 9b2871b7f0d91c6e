"""What the lines of one order share, and in which order they stand."""

import pandas as pd

from popbias_pipeline.io.columns.amounts import currency_column
from popbias_pipeline.io.columns.roles import matches, names_of
from popbias_pipeline.io.columns.tables import Table
from popbias_pipeline.io.formats.settings import DataSettings
from popbias_pipeline.io.formats.values import parse_numbers, without_nulls

OF_THE_ORDER = "user", "time", "event"
BETWEEN_POSITIONS = 0.001  # seconds


def spare_column(others: pd.DataFrame, role: str, settings: DataSettings) -> pd.Series | None:
    """The one column that has this role, among those that a log does not need."""
    found = matches(names_of(others), role, settings)
    return others.iloc[:, found[0]] if len(found) == 1 else None


def with_fields_of_orders(table: Table, orders: pd.Series | None) -> Table:
    """A customer, time, status or currency that stands on one line of each order holds for all.

    With no column of `orders`, a user's rows of one moment are an order.
    """
    rows, others = table.rows, table.others
    if orders is None and "time" not in rows:
        return table
    keys = [rows["user"], rows["time"]] if orders is None else [orders]

    def filled(column: pd.Series) -> pd.Series:
        column = without_nulls(column)
        if not column.hasnans or column.groupby(keys).count().max() != 1:
            return column
        return column.fillna(column.groupby(keys).transform("first"))

    has_gaps = [role for role in OF_THE_ORDER if role in rows and rows[role].hasnans]
    rows = rows.assign(**{role: filled(rows[role]) for role in has_gaps})
    if name := currency_column(others):
        others = others.assign(**{name: filled(others[name])})
    return table._replace(rows=rows, others=others)


def in_order_of_cart(times: pd.Series, orders: pd.Series, positions: pd.Series) -> pd.Series:
    """Times that follow the positions, if those tell each order's lines apart."""
    numbers = parse_numbers(positions)[times.index]
    if numbers.hasnans or pd.concat([orders, numbers], axis=1).duplicated().any():
        return times
    places = numbers.groupby(orders).rank() - 1
    return times.groupby(orders).transform("min") + BETWEEN_POSITIONS * places
