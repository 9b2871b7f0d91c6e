"""Prices and quantities as people write them, read by price-parser.

That library reads one cell alone, drops its sign, and finds a price in any text. So we give it the
file's decimal mark, and refuse a cell that holds more than it has read.
"""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype
from price_parser import Price

from popbias_pipeline.errors import UserError
from popbias_pipeline.io.columns.roles import squeezed
from popbias_pipeline.io.formats.settings import FileSettings
from popbias_pipeline.io.formats.values import parse_numbers, refuse_first, without_nulls

PLAIN = r"-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?"
GROUPED = r"([0-9]*|[0-9]{1,3}(_[0-9]{2,3})*_[0-9]{3})([.,][0-9]+)?"  # with _ between thousands
NEGATIVE = re.compile(r"^\(.*\)$|^[^0-9]*[-\u2212\u2013]|(?<![.,])[-\u2212]$")
OF_A_NUMBER = re.compile(r"[-+\u2212\u2013()'\u2019.,\s0-9]")
IN_DOUBT = r"[1-9][0-9]{0,2}[.,][0-9]{3}"  # 1,200 may be over a thousand, or just over one
CURRENCY_NAMES = r"\w*(currency|ccy)(code|id|iso)?"


def decimal_mark(columns: Iterable[pd.Series], settings: FileSettings) -> str | None:
    """The decimal mark that is set, or that these columns of one file show, if they show one."""
    if settings.decimal:
        return settings.decimal
    texts = (c.dropna().astype("str").unique() for c in columns if not is_numeric_dtype(c))
    shown = {_own_mark(_number_in(cell)) for cells in texts for cell in cells} - {None}
    return shown.pop() if len(shown) == 1 else None


def as_amounts(column: pd.Series, what: str, mark: str | None) -> tuple[pd.Series, pd.Series]:
    """The numbers, NaN where a cell is empty, and the currency that each cell names, if any."""
    if is_numeric_dtype(column):
        numbers = column.astype("float64")
        refuse_first(column, np.isinf(numbers), f"is no {what}. Mend that row")
        return numbers, pd.Series(None, column.index, "str")
    text = without_nulls(column.astype("str").str.strip())
    codes, distinct = pd.factorize(text)
    cells = pd.Series(distinct, dtype="str")
    digits = cells.map(_number_in).astype("str")
    marks = digits.map(_own_mark)
    is_in_doubt = digits.str.fullmatch(IN_DOUBT)
    is_plain = cells.str.fullmatch(PLAIN) & ~(is_in_doubt & (mark == ","))
    if mark is None:
        # A comma alone parts thousands. So may a dot, where it is dressed as money.
        is_unclear = is_in_doubt & ~is_plain & digits.str.contains(".", regex=False)
        is_unclear |= is_in_doubt & (marks.nunique() > 1)
        complaint = "may have a decimal mark or a mark of thousands. Set data.decimal to . or ,"
        refuse_first(text, text.isin(cells[is_unclear]), complaint)
    read = pd.DataFrame({"amount": parse_numbers(cells.where(is_plain)), "currency": None})
    for at in cells.index[~is_plain]:
        read.loc[at] = _read(cells[at], marks[at] if pd.notna(marks[at]) else mark or ".")
    complaint = f"is no {what}. Mend that row, or set data.columns.{what} to another column or none"
    refuse_first(text, text.isin(cells[read["amount"].isna()]), complaint)
    by_row = read.reindex(codes).set_axis(column.index)
    return by_row["amount"].astype("float64"), by_row["currency"].astype("str")


def as_money(
    column: pd.Series, what: str, mark: str | None, others: pd.DataFrame, settings: FileSettings
) -> pd.Series:
    """Amounts in one currency. A file of several, by its cells or by a column, needs `rates`."""
    amounts, currencies = as_amounts(column, what, mark)
    if name := currency_column(others):
        currencies = without_nulls(others[name].astype("str").str.strip()).reindex(column.index)
    currencies = currencies.str.upper().where(amounts.fillna(0) != 0)
    found = sorted(currencies.dropna().unique())
    rates = {name.upper(): rate for name, rate in settings.rates.items()}
    if len(found) < 2 and not rates:
        return amounts
    if lacking := [name for name in found if name not in rates]:
        example = ", ".join(f'"{name}": 1' for name in found[:3])
        raise UserError(
            f"its amounts are in several currencies, and {lacking[0]} has no rate. Give what one "
            f"of each is worth, as in data.rates={{{example}}}."
        )
    return amounts * currencies.map(rates).astype("float64").fillna(1)


def currency_column(others: pd.DataFrame) -> str | None:
    """The name of the first column that names each row's currency, if there is one."""
    names = others.columns.drop_duplicates(keep=False)
    return next((n for n in names if re.fullmatch(CURRENCY_NAMES, squeezed(str(n)))), None)


def _price_in(cell: str, mark: str | None = None) -> Price:
    cell = re.sub(r"(?<=[^\W\d]|/)\.(?=[0-9])", ". ", cell)  # Rs.499 and S/.50 have no fraction
    return Price.fromstring(cell.replace("\u2019", "'"), decimal_separator=mark)


def _number_in(cell: str) -> str:
    return cell.lstrip("-") if re.fullmatch(PLAIN, cell) else _price_in(cell).amount_text or ""


def _own_mark(number: str) -> str | None:
    """The decimal mark that a number shows by itself, as 3,5 and 1.200.000 both show a comma."""
    marks = re.findall("[.,]", number)
    if not marks or re.fullmatch(IN_DOUBT, number):
        return None
    last = marks[-1]
    other = "," if last == "." else "."
    return last if marks.count(last) == 1 else other


def _read(cell: str, mark: str) -> tuple[float, str | None]:
    """The amount and the currency; or NaN, unless the cell is only those and a sign."""
    price = _price_in(cell, mark)
    number = re.sub(f"[^0-9{mark}]", "_", price.amount_text or "")
    digits = re.findall("[0-9]", cell)
    is_whole = bool(digits) and digits == re.findall("[0-9]", number)
    currency = OF_A_NUMBER.sub("", cell)
    rest = currency.replace(OF_A_NUMBER.sub("", price.currency or ""), "")
    is_currency = re.fullmatch("[A-Z]{0,3}" if price.currency else "([A-Z]{3})?", rest)  # as US$
    if not (is_whole and is_currency and re.fullmatch(GROUPED, number)):
        return np.nan, None
    return (price.amount_float or 0.0) * (-1 if NEGATIVE.search(cell) else 1), currency or None
