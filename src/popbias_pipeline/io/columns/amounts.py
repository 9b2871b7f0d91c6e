"""Prices and quantities as people write them. One that cannot be read is refused."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd
from price_parser import Price

from popbias_pipeline.errors import UserError
from popbias_pipeline.io.columns.roles import squeezed
from popbias_pipeline.io.formats.settings import FileSettings
from popbias_pipeline.io.formats.values import parse_numbers, refuse_first, without_nulls

PLAIN = r"-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?"
# A dot after a letter ends the name of a currency, as in Rs.499, and is no decimal mark.
DIGITS = r"(?:(?<![^\W\d])[.,])?[0-9](?:[0-9.,]*[0-9])?"
BETWEEN_THOUSANDS = "(?<=[0-9])[ \u00a0\u202f'\u2019](?=[0-9]{3})"
NEGATIVE = re.compile(r"^\(.*\)$|^[^0-9]*[-\u2212\u2013]|(?<![.,])[-\u2212]$")
SIGNS = re.compile(r"[-+\u2212\u2013()'.,\s]")
IN_DOUBT = r"[1-9][0-9]{0,2}[.,][0-9]{3}"  # 1,200 may be over a thousand, or just over one
CURRENCY_NAMES = r"\w*(currency|ccy)(code|id|iso)?"


def decimal_mark(columns: Iterable[pd.Series], settings: FileSettings) -> str | None:
    """The decimal mark that is set, or that these columns of one file show, if they show one."""
    if settings.decimal:
        return settings.decimal
    texts = [pd.Series(c.dropna().unique()).astype("str") for c in columns if not _is_typed(c)]
    digits = _digits_of(pd.concat([pd.Series(dtype="str"), *texts])).dropna()
    shown = set(_own_marks(digits).dropna())
    return shown.pop() if len(shown) == 1 else None


def as_amounts(column: pd.Series, what: str, mark: str | None) -> tuple[pd.Series, pd.Series]:
    """The numbers, NaN where a cell is empty, and the currency that each cell names, if any."""
    if _is_typed(column):
        numbers = column.astype("float64")
        refuse_first(column, np.isinf(numbers), f"is no {what}. Mend that row")
        return numbers, pd.Series(None, column.index, "str")
    text = without_nulls(column.astype("str").str.strip())
    codes, distinct = pd.factorize(text)
    cells = pd.Series(distinct, dtype="str")
    digits = _digits_of(cells)
    marks = _own_marks(digits)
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


def _is_typed(column: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(column)


def _digits_of(cells: pd.Series) -> pd.Series:
    """Each cell's number, with its dots and commas."""
    cells = cells.astype(object).str.replace(BETWEEN_THOUSANDS, "", regex=True)
    return cells.str.extract(f"({DIGITS})")[0].astype("str")


def _own_marks(digits: pd.Series) -> pd.Series:
    """The decimal mark that a number shows by itself, as 3,5 and 1.200.000 both show a comma."""
    last = digits.str.extract(r"([.,])[0-9]*$")[0].astype("str")
    is_repeated = (digits.str.count(r"\.") > 1) & (last == ".")
    is_repeated |= (digits.str.count(",") > 1) & (last == ",")
    marks = last.mask(is_repeated, last.map({".": ",", ",": "."}))
    return marks.mask(digits.str.fullmatch(IN_DOUBT))


def _read(cell: str, mark: str) -> tuple[float, str | None]:
    """One number with a sign and a currency around it, and nothing else; or else NaN."""
    cell = re.sub(BETWEEN_THOUSANDS, "", cell.lstrip("'"))
    numbers = re.findall(DIGITS, cell)
    thousands = re.escape("," if mark == "." else ".")
    grouped = rf"([0-9]*|[0-9]{{1,3}}({thousands}[0-9]{{2,3}})*{thousands}[0-9]{{3}})"
    if len(numbers) != 1 or not re.fullmatch(rf"{grouped}({re.escape(mark)}[0-9]+)?", numbers[0]):
        return np.nan, None
    around = SIGNS.sub("", cell.replace(numbers[0], ""))
    currency = Price.fromstring(cell).currency or Price.fromstring(f"1 {around}").currency
    rest = around.replace(SIGNS.sub("", currency or ""), "")
    if not re.fullmatch("([A-Z]{1,3})?" if currency else "([A-Z]{3})?", rest):  # as in US$ or CLP
        return np.nan, None
    amount = Price.fromstring(numbers[0], decimal_separator=mark).amount_float or 0.0
    return -amount if NEGATIVE.search(cell) else amount, around or None
