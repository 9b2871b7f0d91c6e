"""Where the data is, and how to read it."""

import codecs
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    PositiveFloat,
    field_validator,
    model_validator,
)

from popbias_pipeline.core.overrides import WORDS, merged
from popbias_pipeline.core.spec import Spec
from popbias_pipeline.errors import UserError
from popbias_pipeline.io.formats.databases.table import Location, location_of


def _position_if_digits(value: Any) -> Any:
    return int(value) if isinstance(value, str) and value.isdecimal() else value


def _names(value: Any) -> Any:
    """Names with commas or bars between them. Spaces may be part of a name."""
    if not isinstance(value, str | int):
        return value
    return [name.strip() for name in re.split("[,|]", str(value)) if name.strip()]


def _absolute(value: Any) -> Location:
    if not isinstance(value, str | Location):
        raise ValueError("must be a path")
    location = location_of(value)
    return location.absolute() if isinstance(location, Path) else location


Column = Annotated[Annotated[int, Field(ge=0)] | str | None, BeforeValidator(_position_if_digits)]
Text = Annotated[str, BeforeValidator(str)]  # YAML may have made it a number, a date or a boolean
Input = Annotated[
    Location,
    PlainValidator(_absolute),
    PlainSerializer(lambda location, mode: str(location) if mode.mode_is_json() else location),
]
# Of `data.columns`, those that are of the file of items.
ITEM_COLUMNS = "title", "group", "text", "released", "price", "cost"


class ListColumns(Spec):
    """A name, or a position from 0. A column that is left out is found by its usual names."""

    user: Column = None
    item: Column = None
    time: Column = None
    rank: Column = None
    score: Column = None


class Columns(ListColumns):
    """The same, with the columns that only a log or a file of items has."""

    session: Column = None  # the order that a row is of
    position: Column = None  # of a row in its order's cart
    rating: Column = None
    event: Column = None
    quantity: Column = None
    label: Column = None
    price: Column = None  # of one unit
    cost: Column = None  # of one unit, to the shop
    total: Column = None  # of a row's units together; never guessed, since it may be an order's
    title: Column = None
    group: Column = None  # never guessed
    released: Column = None  # nor is this
    text: Annotated[tuple[Text, ...], BeforeValidator(_names)] | None = None  # or one of vectors


class FileSettings(Spec):
    """How any file is read. What is left out is found from the file."""

    columns: ListColumns = ListColumns()
    header: bool | None = None
    separator: str | None = Field(None, min_length=1, max_length=4)
    quote: Literal["double", "backslash", "none"] | None = None
    shape: Literal["rows", "lines"] | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    time_format: str | None = None
    decimal: Literal[".", ","] | None = None  # the mark, in prices and quantities
    rates: dict[Text, PositiveFloat] = {}  # what one of each currency is worth  # noqa: RUF012
    query: str | None = None  # one SELECT over the table `file`, whose result is read instead
    not_products: Annotated[tuple[Text, ...], BeforeValidator(_names)] = ()  # such as postage
    checks: bool = True  # whether to refuse what no sound log or table of pairs could be
    max_megabytes: int = Field(2000, ge=1)
    max_rows: int = Field(50_000_000, ge=1)
    # By role, a column's name that is tried before the usual ones. Unlike `columns` it may be
    # absent.
    usual_names: dict[str, str] = {}  # noqa: RUF012

    def with_columns(self, **columns: str | int | None) -> Self:
        """The same, with these roles' columns named."""
        return self.model_copy(update={"columns": self.columns.model_copy(update=columns)})

    def check(self, limit: str, size: float) -> None:
        """Refuse a size that is past the setting named `limit`."""
        if size > (most := getattr(self, limit)):
            raise UserError(
                f"it is past the limit of {most:,} {limit.removeprefix('max_')}. "
                f"Use a part of it, or raise data.{limit} if you have the memory."
            )

    @field_validator("separator")
    @classmethod
    def _spelled_tab(cls, separator: str | None) -> str | None:
        return "\t" if separator in ("tab", r"\t") else separator

    @field_validator("encoding")
    @classmethod
    def _known(cls, encoding: str) -> str:
        try:
            return codecs.lookup(encoding).name
        except LookupError:
            raise ValueError(f"unknown encoding {encoding!r}; try cp1252 or utf-16") from None


class ListSettings(FileSettings):
    """How another system's lists are read."""

    best: Literal["highest", "lowest"] | None = None  # of the scores
    by: Literal["score", "rank"] | None = None  # what a repair reads; a score, if there is one
    where: dict[str, Text] = {}  # noqa: RUF012
    key: Literal["anchor", "request"] | None = None  # for pages, where no column's name tells


class TableSettings(FileSettings):
    """How a log, a file of held-out rows or a file of items is read."""

    columns: Columns = Columns()


class DataSettings(TableSettings):
    """Where the log and its companion files are, how they are read, and which rows count."""

    path: Input | None = None
    name: Literal["ml-1m", "ml-100k", "ml-latest-small"] | None = None
    test: Input | None = None
    validation: Input | None = None
    items: Input | None = None
    # How each of those three files is read, where that is not as the log is.
    test_file: TableSettings = TableSettings()
    validation_file: TableSettings = TableSettings()
    item_file: TableSettings = TableSettings()
    group_separator: str | None = Field(None, min_length=1)  # between an item's groups
    labels: Literal["use", "ignore"] = "use"  # whether rows labelled 0 are no choices
    order: Literal["time", "row", "random"] = "time"
    min_rating: float | None = None
    events: Annotated[tuple[Text, ...], WORDS] = ()
    repeats: Literal["drop", "keep", "auto"] = "drop"  # `auto` keeps them if they are common
    k_core: int = Field(1, ge=1)
    base_url: str = "https://files.grouplens.org/datasets/movielens"
    cache: Path = Path("~/.cache/popbias")

    @property
    def label(self) -> str:
        """What logs and reports call the data."""
        if self.name or self.path is None:
            return self.name or "the MovieLens sample"
        return self.path.name

    def of_file(self, name: str) -> Self:
        """These settings, with those under `test_file`, `validation_file` or `item_file` on top.

        A file of items is another kind of table, so it shares only the encoding, the limits and the
        columns that are its own.
        """
        shared = self.model_dump()
        if name == "item_file":
            shared |= dict.fromkeys(
                ("header", "separator", "sheet", "quote", "shape", "time_format", "query")
            )
            if isinstance(self.columns.item, str):  # its items may have the log's name for them
                shared["usual_names"] = self.usual_names | {"item": self.columns.item}
            shared["columns"] = self.columns.model_dump(include=set(ITEM_COLUMNS))
        return self.model_validate(
            merged(shared, getattr(self, name).model_dump(exclude_defaults=True))
        )

    @property
    def has_groups(self) -> bool:
        """Whether a column of the file of items is named as its groups."""
        return self.columns.group is not None or self.item_file.columns.group is not None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.path and self.name:
            raise ValueError("give path or name, not both")
        if self.test and not self.path:
            raise ValueError("test needs the training file as path")
        if self.has_groups and not (self.items or self.name):
            raise ValueError("columns.group names a column of the items file, so give items too")
        return self
