"""Whether two files use the same ids. Ids that fail to match would look like a poor result."""

from collections.abc import Iterator
from contextlib import suppress
from typing import TypeVar

import numpy as np
import pandas as pd

from popbias_pipeline.core.ids import lookup
from popbias_pipeline.errors import UserError
from popbias_pipeline.io.columns.roles import is_item_key, matches, names_of
from popbias_pipeline.io.formats.settings import FileSettings
from popbias_pipeline.io.formats.values import as_ids

S = TypeVar("S", bound=FileSettings)

# What may have happened to ids on their way through another tool, and how to see past it.
RESPELLINGS = {
    "leading zeros": lambda ids: ids.str.lstrip("0"),
    "upper and lower case": lambda ids: ids.str.casefold(),
    "a decimal point": lambda ids: ids.str.replace(r"\.0+$", "", regex=True),
}


def require_match(what: str, ids: pd.Series, known: pd.Series | pd.Index, where: str) -> None:
    """Refuse ids of which none is known."""
    if not (lookup(ids, known) >= 0).any():
        hint = "".join(f" They differ in {cause}." for cause, _ in _respelt(ids, known))
        raise UserError(
            f"No {what} is in {where}: {list(ids.unique()[:3])} against "
            f"{list(known.unique()[:3])}.{hint} Use the same ids in every file, and not a model's "
            "own indices. To respell them, give data.query or lists.query."
        )


def keyed_as_the_log(cells: pd.DataFrame, settings: S, known: pd.Series | pd.Index) -> S:
    """An export of items may have several keys, such as an id and a SKU. The log uses one.

    It is the likeliest by name, among those with at least half as many known ids as the best.
    """
    if settings.columns.item is not None:
        return settings
    names = names_of(cells)
    keys = matches(names, "item", settings) + [at for at, n in enumerate(names) if is_item_key(n)]
    found = {}
    for key in dict.fromkeys(keys):
        with suppress(UserError):  # another key may have lost its digits
            found[key] = np.sum(lookup(as_ids(cells.iloc[:, key], names[key]).dropna(), known) >= 0)
    most = max(found.values(), default=0)
    if not most:
        return settings
    return settings.with_columns(item=next(key for key in found if found[key] >= most / 2))


def mismatches(role: str, ids: pd.Series, known: pd.Series | pd.Index, where: str) -> list[str]:
    """A caution for each way in which ids that are not known are known ones, spelt otherwise."""
    return [
        f"{len(found):,} {role} ids, such as {found.iloc[0]}, match {where} but for {cause}, and "
        "so count as other ids. Export ids as text, spelt alike in every file."
        for cause, found in _respelt(ids, known)
    ]


def _respelt(ids: pd.Series, known: pd.Series | pd.Index) -> Iterator[tuple[str, pd.Series]]:
    distinct = pd.Series(ids.unique())
    known = pd.Series(known.unique())
    unknown = distinct[lookup(distinct, known) < 0]
    # Where a file has both spellings, they are meant as two ids.
    unused = known[lookup(known, distinct) < 0]
    for cause, plain in RESPELLINGS.items():
        if len(found := unknown[lookup(plain(unknown), plain(unused)) >= 0]):
            yield cause, found
