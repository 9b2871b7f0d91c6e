"""What a column's cells hold: ids, numbers, and the kinds of number that tell roles apart."""

import uuid
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from popbias_pipeline.errors import UserError

NULL_WORDS = r"(?i)\\N|null|\(null\)|nan|nat|none|nil|undefined|#?n/?a|<na>"
NO_DATE = r"0000-00-00([ T]00:00(:00(\.0+)?)?)?"  # as MySQL writes it
NUMBER = r"-?\d+([.,]\d+)?([eE]\+?\d+)?"
EXPONENT = r"\d([.,]\d+[eE]\+?|[eE]\+)\d+"


def as_ids(column: pd.Series, name: str) -> pd.Series:
    """Ids as text. Among numbers, `17850.0` reads as `17850`, and `NULL` is no id."""
    codes, values = pd.factorize(column)
    ids = _spelt(pd.Series(values), name).str.strip()
    ids = ids.where(~ids.isin(["", r"\N", "(not set)"]))
    null = ids.str.fullmatch(NULL_WORDS)
    if (~null).any() and ids[~null].dropna().str.fullmatch(NUMBER).all():
        ids = ids.where(~null)
    ids = _without_exponents(ids, name)
    if ids.dropna().str.fullmatch(r"-?\d+([.,]0+)?").all():
        ids = ids.str.replace(r"^(-?\d+)[.,]00?$", r"\1", regex=True)
    return pd.Series(ids.array.take(codes, allow_fill=True), column.index)


def as_texts(ids: Iterable[Any]) -> list[str]:
    """The ids of one request, spelt as `as_ids` would. Text and whole numbers go the quick way."""
    ids = [ids] if isinstance(ids, str) else ids.tolist() if hasattr(ids, "tolist") else list(ids)
    with suppress(TypeError):
        return list(map(str.strip, ids))
    if set(map(type, ids)) == {int}:
        return list(map(str, ids))
    return as_ids(pd.Series(ids, dtype=object), "the request").fillna("").tolist()


def as_list(values: Any, name: str) -> list[Any]:
    """One user's values, also from an array of one row. A masked entry becomes None."""
    if type(values) is list and not (values and isinstance(values[0], list | np.ndarray)):
        return values
    if values is None:
        return []
    if isinstance(values, str) or not isinstance(values, Iterable):
        return [values]
    found = values.tolist() if hasattr(values, "tolist") else list(values)
    if isinstance(found, list) and found and isinstance(found[0], list | tuple | np.ndarray):
        if len(found) > 1:
            raise UserError(f"Give the {name} of one user, not {len(found)} rows of them.")
        return as_list(found[0], name)
    return found if isinstance(found, list) else [found]


def _spelt(values: pd.Series, name: str) -> pd.Series:
    if values.dtype.kind == "f":
        exact = 2 ** (np.finfo(f"f{values.dtype.itemsize}").nmant + 1)
        values = values.astype("float64")
        if values.abs().max() >= exact:
            raise UserError(
                f"{name} is stored as floating point, in which ids from {exact:,} on have lost "
                "digits and merged. Export that column as whole numbers or text."
            )
    elif len(values) and isinstance(values.iloc[0], bytes):
        binary = all(len(value) == 16 for value in values)
        binary &= not all(value.isascii() for value in values)
        return pd.Series([_from_bytes(value, binary) for value in values], dtype="str")
    return values.astype("str")


def _from_bytes(value: bytes, is_uuid: bool) -> str:
    return str(uuid.UUID(bytes=value)) if is_uuid else value.decode(errors="backslashreplace")


def _without_exponents(ids: pd.Series, name: str) -> pd.Series:
    short = ids[ids.str.fullmatch(EXPONENT)]
    longest = ids[ids.str.fullmatch(r"\d+")].str.len().max()
    for text in short:
        mantissa, _, exponent = text.replace(",", ".").lower().partition("e")
        digits = int(exponent) + 1
        # R writes 1e+05 only where that is exact and shorter; NumPy writes every digit.
        shorter = "e" in text and len(text) < digits <= longest + 1
        if digits > 15 or not (shorter or len(mantissa) > digits):
            raise UserError(
                f"{name} has ids such as {text}, whose digits were rounded away. "
                "Export that column as text."
            )
    whole = short.map(lambda text: f"{Decimal(text.replace(',', '.')).normalize():f}")
    return ids.mask(ids.index.isin(short.index), whole) if len(short) else ids


def without_nulls(column: pd.Series) -> pd.Series:
    """For a column that is not of ids, where `NULL` can mean nothing else."""
    if not pd.api.types.is_string_dtype(column):
        return column
    return column.mask(column.astype("str").str.fullmatch(f"{NULL_WORDS}|{NO_DATE}|"))


def parse_numbers(column: pd.Series) -> pd.Series:
    """Numbers, with a decimal point or comma; NaN where a cell is something else."""
    if pd.api.types.is_numeric_dtype(column):
        return column.astype("float64")
    text = column.astype("str").str.strip().str.replace(",", ".")
    # Not \d, which takes the digits of other scripts too.
    number = text.str.fullmatch(r"(?i)[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?|inf(inity)?)")
    return text.where(number).astype("double[pyarrow]").astype("float64")


def as_numbers(column: pd.Series, role: str) -> pd.Series:
    """A column of numbers. A cell that is neither a number nor empty is refused."""
    numbers = parse_numbers(column)
    if not pd.api.types.is_numeric_dtype(column):
        refuse_first(column, column.notna() & numbers.isna(), f"is not a {role}. Mend that row")
    return numbers


def are_ratings(column: pd.Series) -> bool:
    """Whether the values are as few and as small as ratings are."""
    numbers = parse_numbers(column.dropna())
    return bool((numbers.abs() <= 100).all() and numbers.nunique() <= 101)


def are_times(column: pd.Series) -> bool:
    """Dates, or numbers too large to be counts or ids."""
    sample = column.dropna().head(1000)
    numbers = parse_numbers(sample)
    dates = sample.astype("str").str.contains(r"\d[-/.:]\w+[-/.:, ]+\d|[A-Za-z]{3},? \d")
    compact = numbers.between(1.9e7, 2.1e7)
    unix = numbers >= 3e8
    return bool((dates | compact | unix).mean() > 0.5)


def are_places(column: pd.Series, users: Any) -> bool:
    """Whether each user's values are 1 to n, or 0 to n - 1, in any order."""
    numbers = parse_numbers(column)
    offsets = (numbers.groupby(users).rank(method="min") - numbers).dropna().unique()
    return len(offsets) == 1 and offsets[0] in (0, 1) and numbers.nunique() > 1


def refuse_first(column: pd.Series, bad: pd.Series, complaint: str) -> None:
    """Raise for the first `bad` cell, if there is one, naming its row and value."""
    if bad.any():
        row = bad.idxmax()
        others = f" ({bad.sum()} rows are like it)" if bad.sum() > 1 else ""
        raise UserError(f"in row {row}{others}, {str(column[row])!r} {complaint}.")
