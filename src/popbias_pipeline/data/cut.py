"""How later rows are held out, and what may therefore be read without a leak."""

from datetime import UTC, datetime
from typing import Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from popbias_pipeline.core.spec import Spec

DAY = 86_400  # seconds
EARLIEST_DATE = 10**8  # in 1973; smaller times are places in a history
# A column of a split's train: whether every row that was held out comes after all of these. It also
# shows that a split has cleaned the table.
IN_TIME = "cut_in_time"
MOST_STRAYS = 1000  # one row in so many
FEWEST_ROWS = 100  # among which a stray can be told
LONGEST_GAP = 7 * DAY
Task = Literal["user", "together", "cart"]


def without_strays(times: pd.Series) -> tuple[pd.Series, str]:
    """A few rows that are dated far past all others would make all others look old.

    They get the others' last time, and the words tell of that.
    """
    latest = np.sort(times.to_numpy())[-max(len(times) // MOST_STRAYS, 1) - 1 :]
    gaps = np.flatnonzero(np.diff(latest) > LONGEST_GAP)
    if len(times) < FEWEST_ROWS or latest[0] < EARLIEST_DATE or not len(gaps):
        return times, ""
    end = latest[gaps[0]]
    words = (
        f"{(times > end).sum():,} rows are dated over a week after all others, up to "
        f"{pd.Timestamp(latest[-1], unit='s').year}. They count as of the others' last day."
    )
    return times.clip(upper=end), words


class SplitSettings(Spec):
    """Which rows are held out, and which of them are scored."""

    # Lists for a user, for a product's page, or for a cart. The last two are cut in time.
    task: Task = "user"
    # Unless set, a test is cut by user. Where nothing is held out, dates are used if there are any.
    by: Literal["user", "global"] | None = None
    at: datetime | None = None
    last: int | None = Field(None, ge=1)
    test_share: float = Field(0.2, gt=0, lt=1)
    seed: int = Field(0, ge=0, lt=2**32)
    balanced: bool = False  # whether every item gives `per_item` rows, drawn at random
    per_item: int = Field(1, ge=1)  # more would leave out more of the rare items
    score_on: Literal["test", "validation", "nothing"] = "test"

    @model_validator(mode="after")
    def _one_rule(self) -> "SplitSettings":
        if self.last and (self.at or self.by == "global"):
            raise ValueError("last cuts each user's history, so leave out at and by")
        if self.balanced and (self.last or self.at or self.by == "global"):
            raise ValueError("balanced draws rows from every item, so leave out at, by and last")
        if self.task != "user" and (self.last or self.balanced or self.by == "user"):
            raise ValueError(f"task {self.task} is cut in time, so leave out last, balanced and by")
        return self

    @property
    def is_by_time(self) -> bool:
        """Whether one cut in time is asked for."""
        return self.at is not None or self.by == "global" or self.task != "user"

    @property
    def at_seconds(self) -> float | None:
        """`at` in Unix seconds. With no offset it is in UTC."""
        if self.at is None:
            return None
        return self.at.replace(tzinfo=self.at.tzinfo or UTC).timestamp()

    @property
    def within_train(self) -> "SplitSettings":
        """How validation is cut. Train ends at the date, so one share of it stands in."""
        by = "global" if self.is_by_time else self.by
        return self.model_copy(update={"at": None, "by": by, "score_on": "test"})


class Cut(Spec):
    """How a data set's rows were cut from the later ones that it is judged on."""

    rule: SplitSettings = SplitSettings()  # by which a fold of it is cut in the same way
    ordered: bool = True  # false where the rows had no times, and random ones stand in
    in_time: bool = False  # whether all of the later rows come after all of its own
    end: float | None = None  # the time of its last row
    at: float | None = None  # the date of the cut, if one was given

    @property
    def clock(self) -> float | None:
        """The time from which a model may count days, if it may read the clock at all.

        It may only after a cut in time: under a split by user, one user's past is another's future.
        """
        return self.end if self.in_time and self.ordered else None

    @property
    def date(self) -> float | None:
        """The same time if it is a date, and not just a place in an order."""
        is_date = self.clock is not None and self.clock >= EARLIEST_DATE
        return self.clock if is_date else None

    def as_table(self) -> pd.DataFrame:
        """One row of JSON, which any of Kedro's datasets for tables can hold."""
        return pd.DataFrame({"cut": [self.model_dump_json()]})

    @classmethod
    def of_table(cls, table: pd.DataFrame) -> Self:
        """From what `as_table` gave."""
        return cls.model_validate_json(table["cut"].item())
