"""What a file of items says of each item's content: its words, or a vector that the user made."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from popbias_pipeline.errors import UserError
from popbias_pipeline.io.columns.roles import squeezed
from popbias_pipeline.io.formats import nested
from popbias_pipeline.io.formats.values import parse_numbers

USUAL_TEXT = "brand(name)?|categor(y|ies)"  # and the title
MARKUP = r"</?[A-Za-z!][^<>]*>|&#?\w+;"
# These tags part no words.
WITHIN_WORDS = "a", "b", "em", "font", "i", "span", "strong", "sub", "sup", "u"
FEWEST_NUMBERS = 2  # of a vector


def content_of(
    cells: pd.DataFrame, title: pd.Series | None, names: tuple[str, ...] | None
) -> pd.Series:
    """Each row's `text` or `vector`, under that name: from the named columns, or the usual ones."""
    if names is None:
        usual = [name for name in cells if re.fullmatch(USUAL_TEXT, squeezed(str(name)))]
        columns = [cells[name] for name in usual if title is None or name != title.name]
        columns = columns if title is None else [title, *columns]
    else:
        columns = [_named(cells, name) for name in names]
    if len(columns) == 1 and (vectors := _vectors(columns[0])) is not None:
        return vectors
    text = pd.Series("", cells.index, "str", "text")
    for column in columns:
        words = _without_markup(column.astype("str"))
        text += " " + words.mask(words.str.fullmatch(r"NULL|nan|\\N")).fillna("")
    return text.str.strip().replace("", None).rename("text")


def _without_markup(text: pd.Series) -> pd.Series:
    """The words that a browser would show of any HTML. Tags would make unlike items look alike."""
    has_markup = text.str.contains(MARKUP)
    if not has_markup.any():
        return text
    from bs4 import BeautifulSoup

    def shown(cell: str) -> str:
        cell = re.sub(r"<!\[(?!CDATA\[)", "<!-[", cell)  # a comment to a browser; the parser balks
        page = BeautifulSoup(f"<p>{cell}</p>", "html.parser")
        for tag in page.find_all(lambda tag: tag.name not in WITHIN_WORDS):
            tag.insert_before(" ")
            tag.insert_after(" ")
        return " ".join(page.get_text().split())

    return text.mask(has_markup, text[has_markup].map(shown))


def _named(cells: pd.DataFrame, name: str) -> pd.Series:
    found = [at for at, own in enumerate(cells) if squeezed(str(own)) == squeezed(name)]
    if not found:
        known = ", ".join(map(str, cells))
        raise UserError(
            f"it has no column {name!r} for data.columns.text. Its columns are {known}."
        )
    return cells.iloc[:, found[0]]


def _vectors(column: pd.Series) -> pd.Series | None:
    """The column as arrays, if its cells are lists of numbers."""
    if not nested.is_nested(column):
        return None
    lists = nested.as_arrow(column)
    if not isinstance(lists.type, nested.LISTS) or pa.types.is_nested(pc.list_flatten(lists).type):
        return None
    values = pc.list_flatten(lists).to_pandas()
    if parse_numbers(values.head(1000)).isna().mean() > 0.5:
        return None
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    numbers = parse_numbers(values).to_numpy(np.float32)
    widths = np.unique(lengths[lengths > 0])
    if len(widths) != 1 or widths[0] < FEWEST_NUMBERS or not np.isfinite(numbers).all():
        raise UserError(
            f"{column.name} must hold vectors of one length, with only finite numbers in them."
        )
    rows = list(numbers.reshape(-1, widths[0]))
    return pd.Series(rows, column.index[lengths > 0], object, "vector").reindex(column.index)
