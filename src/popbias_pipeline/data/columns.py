"""Which column is the user, the item and the time, and what their cells hold."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from popbias_pipeline.data.files import Grid, read_grid
from popbias_pipeline.data.settings import FileSettings
from popbias_pipeline.errors import UserError

HEADER_WITHIN = 50  # rows; those above the header are titles


def _ids(things: str) -> str:
    return f"({things})(id|no|nr|number|code|key)|id({things})"


_USERS = "user|customer|visitor|reviewer|member|client|learner|student|account|shopper|person"
_ITEMS = "item|movie|product|stock|article|course|book|track|song|game|anime|business|video|app"
# Patterns over a name's lower-case letters and digits. An earlier one beats a later one.
USUAL_NAMES = {
    "user": (_ids("user"), f"{_ids(_USERS)}|uid", f"({_USERS})s?", "username", _ids("session")),
    "item": (
        _ids("item"),
        f"{_ids(_ITEMS)}|iid|asin|isbn|sku",
        f"({_ITEMS})s?|parentasin",
        f"{_ids('artist')}|artist",
    ),
    "time": (
        r"\w*timestamp\w*|unix\w*|epoch|ts|datetime",
        r"(event|review|invoice|order|purchase|rating|transaction)?(time|date|datetime)(utc|ms)?"
        r"|(created|rated|viewed|purchased|ordered)(at|on)",
    ),
    "rating": ("ratings?", "overall|stars|learnerrating", "score"),
    "rank": ("rank|ranking", "position|pos"),
    "score": ("scores?", "prediction|pred|relevance|probability|est", "rating"),
    "title": ("title", f"({_ITEMS})?(title|name)", "description"),
}


class Layout(NamedTuple):
    """What a kind of file holds. Without a header, its columns are known by their number."""

    required: tuple[str, ...]
    optional: tuple[str, ...]
    unnamed: dict[int, tuple[str, ...]]

    def without(self, role: str) -> "Layout":
        return self._replace(optional=tuple(other for other in self.optional if other != role))


LOG = Layout(
    ("user", "item"),
    ("time", "rating"),
    {2: ("user", "item"), 3: ("user", "item", "time"), 4: ("user", "item", "rating", "time")},
)
LISTS = Layout(("user", "item"), ("rank", "score"), {})
ITEMS = Layout(("item", "title"), (), dict.fromkeys(range(2, 32), ("item", "title")))


class Table(NamedTuple):
    """The wanted columns under the names of their roles, and where each came from."""

    rows: pd.DataFrame
    sources: dict[str, str]
    form: str


def read_frame(path: Path, layout: Layout, settings: FileSettings) -> pd.DataFrame:
    """A file's rows under its header, or else under column numbers. `attrs` say where from."""
    grid = read_grid(path, settings)
    cells = grid.cells
    if not grid.named:
        cells, names = _body(grid, layout, settings)
        cells = cells.set_axis(names or range(cells.shape[1]), axis=1)
    cells.attrs = {"source": str(path), "form": grid.form}
    return cells


def read_table(source: Path | pd.DataFrame, layout: Layout, settings: FileSettings) -> Table:
    cells = read_frame(source, layout, settings) if isinstance(source, Path) else source
    form = cells.attrs.get("form", "DataFrame")
    if form == "DataFrame" or not cells.index.is_unique:
        cells = cells.set_axis(pd.RangeIndex(1, len(cells) + 1))
    cells = pd.DataFrame(cells)  # without the attrs, which pandas would copy at every step
    names = [] if isinstance(cells.columns, pd.RangeIndex) else list(map(str, cells.columns))
    if cells.empty:
        raise UserError("it has no rows of data. Export it again, with its rows.")
    positions = _positions(names, cells.shape[1], layout, settings)
    rows = pd.DataFrame({role: cells.iloc[:, at] for role, at in positions.items()})
    sources = {role: names[at] if names else f"column {at}" for role, at in positions.items()}
    for role in {"user", "item"} & set(rows):
        rows[role] = as_ids(rows[role], sources[role])
    return Table(rows, sources, form)


def _squeezed(name: str) -> str:
    return re.sub(r"[\W_]", "", re.sub(r":(token|float)(_seq)?$", "", name.casefold()))


def _matches(names: Sequence[str], role: str, settings: FileSettings) -> list[int]:
    """The columns with the best claim to a role."""
    squeezed = [_squeezed(name) for name in names]
    if isinstance(given := getattr(settings.columns, role), str):
        exact = [at for at, name in enumerate(names) if name == given]
        return exact or [at for at, name in enumerate(squeezed) if name == _squeezed(given)]
    for pattern in USUAL_NAMES[role]:
        if found := [at for at, name in enumerate(squeezed) if re.fullmatch(pattern, name)]:
            return found
    return []


def _body(grid: Grid, layout: Layout, settings: FileSettings) -> tuple[pd.DataFrame, list[str]]:
    """The rows below the header, and the header's names if there is one."""
    cells = grid.cells.apply(lambda column: column.astype("str").str.strip().replace("", None))
    cells = cells.dropna(how="all")
    if not any(isinstance(at, int) for _, at in settings.columns):  # positions count empty ones
        cells = cells.dropna(how="all", axis=1)
    top = cells.head(HEADER_WITHIN).fillna("").to_numpy().tolist()
    if not top:
        return cells, []
    roles = layout.required + layout.optional
    claims = [sum(bool(_matches(row, role, settings)) for role in roles) for row in top]
    filled = [sum(map(bool, row)) for row in top]
    first_full = next(at for at, count in enumerate(filled) if count >= int(np.median(filled)))
    at = int(np.argmax(claims)) if max(claims) > 1 else first_full
    has_header = settings.header
    if has_header is None:  # a log's first row has a digit in it: its time, if nothing else
        has_header = max(claims) > 1 or not re.search(r"\d", "".join(top[at]))
    if not has_header:
        return cells.iloc[first_full:], []
    body = cells.iloc[at + 1 :]
    is_header_again = np.logical_and.reduce(
        [body.iloc[:, n].eq(name).to_numpy() for n, name in enumerate(top[at]) if name]
    )
    return body[~is_header_again], top[at]


def _positions(
    names: list[str], width: int, layout: Layout, settings: FileSettings
) -> dict[str, int]:
    roles = layout.required + layout.optional
    given = {role: at for role in roles if (at := getattr(settings.columns, role)) is not None}
    known = (
        f"Its columns are {', '.join(names)}."
        if names
        else f"It has {width} columns and no header."
    )
    found: dict[str, int] = {}
    for role in roles:
        mend = f"Set data.columns.{role} to a name, or a position from 0. {known}"
        if isinstance(at := given.get(role), int):
            matches = [at] if at < width else []
        elif names or role in given:
            matches = _matches(names, role, settings)
        else:
            usual = layout.unnamed.get(width, ())
            matches = [usual.index(role)] if role in usual else []
        if role not in given:
            matches = [at for at in matches if at not in given.values()]
        if len(matches) > 1 and role != "rating":
            rivals = " or ".join(names[at] for at in matches)
            raise UserError(f"the {role} column could be {rivals}. {mend}")
        if len(matches) == 1:
            found[role] = matches[0]
        elif role in given or role in layout.required:
            raise UserError(f"it has no {role} column{f' {at!r}' if role in given else ''}. {mend}")
    if found.get("user") == found["item"]:
        raise UserError("data.columns.user and data.columns.item name the same column.")
    return found


def as_ids(column: pd.Series, name: str) -> pd.Series:
    """Ids as text. A column of numbers that was saved as `17850.0` reads as `17850`."""
    ids = column.astype("str").where(column.notna()).str.strip().replace("", None).astype("str")
    distinct = pd.Series(ids.dropna().unique(), dtype="str")
    if not distinct.str.fullmatch(r"-?\d+([.,]\d+)?([eE]\+\d+)?").all():
        return ids
    if (rounded := distinct.str.contains(r"[eE]\+")).any():
        raise UserError(
            f"{name} has ids such as {distinct[rounded].iloc[0]}, whose digits were rounded away. "
            "Export that column as text."
        )
    if distinct.str.fullmatch(r"-?\d+([.,]0+)?").all():
        return ids.str.replace(r"^(-?\d+)[.,]00?$", r"\1", regex=True)
    return ids


def parse_numbers(column: pd.Series) -> pd.Series:
    """Numbers, with a decimal point or comma; NaN where a cell is something else."""
    if pd.api.types.is_numeric_dtype(column):
        return column.astype("float64")
    text = column.astype("str").str.strip().str.replace(",", ".")
    number = text.str.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
    return text.where(number).astype("double[pyarrow]").astype("float64")


def as_numbers(column: pd.Series, role: str) -> pd.Series:
    numbers = parse_numbers(column)
    refuse_first(column, column.notna() & ~np.isfinite(numbers), f"is not a {role}. Mend that row")
    return numbers


def refuse_first(column: pd.Series, bad: pd.Series, complaint: str) -> None:
    if bad.any():
        row = bad.idxmax()
        others = f" ({bad.sum()} rows are like it)" if bad.sum() > 1 else ""
        raise UserError(f"in row {row}{others}, {str(column[row])!r} {complaint}.")
