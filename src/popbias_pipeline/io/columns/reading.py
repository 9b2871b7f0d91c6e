"""The account of how one file was read. No row goes unused without a count here."""

import logging
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import PurePath

import numpy as np
import pandas as pd

log = logging.getLogger(__name__)


@dataclass
class Reading:
    """A file's format and shape, the column of each role, and its unused rows by cause."""

    source: str
    form: str = "DataFrame"
    shape: str = "one row each"
    columns: dict[str, str] = field(default_factory=dict)
    rows: int = 0
    unused: Counter[str] = field(default_factory=Counter)
    cautions: list[str] = field(default_factory=list)
    remark: str = ""  # such as how much of the log a file of items describes
    offsets: pd.Series | None = None  # from UTC, by time, where its times are in another zone
    lowest_is_best: bool = False  # of a list's scores
    by_rank: bool = False  # whether candidates' scores were made from their ranks
    dates: tuple[str, str] | None = None  # the first and last, where its times are dates
    titles: pd.DataFrame | None = None  # by item, where a log has a column of them

    @property
    def name(self) -> str:
        """The file's name, without its folder; or a database's name and its table's."""
        return PurePath(self.source).name

    def keep(self, rows: pd.DataFrame, wanted: pd.Series | np.ndarray, reason: str) -> pd.DataFrame:
        """The wanted rows. The others are counted under `reason`."""
        if wanted.all():
            return rows
        self.unused[reason] += int((~wanted).sum())
        return rows[wanted]

    def add(self, other: "Reading") -> None:
        """Count in the reading of another block of the same file."""
        self.rows += other.rows
        self.unused += other.unused
        told = {re.sub(r"[\d,]", "", caution) for caution in self.cautions}
        self.cautions += [new for new in other.cautions if re.sub(r"[\d,]", "", new) not in told]

    def __str__(self) -> str:
        roles = ", ".join(f"{role} from {column}" for role, column in self.columns.items())
        return "; ".join(filter(None, [f"{self.form}, {self.shape}", roles, self.remark]))

    def warn(self, cautions: Iterable[str]) -> None:
        """Add and log cautions that come up after the account was announced."""
        for caution in cautions:
            self.cautions.append(caution)
            log.warning("%s: %s", self.name, caution)

    def announce(self) -> None:
        """Log the account."""
        log.info("%s: read as %s", self.name, self)
        for reason, count in (+self.unused).items():
            log.info("%s: %d of %d rows not used: %s", self.name, count, self.rows, reason)
        for caution in self.cautions:
            log.warning("%s: %s", self.name, caution)


def as_tables(readings: list[Reading]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """`reading` has a row for each file, and `dropped` one for each file and reason."""
    names = [reading.name for reading in readings]
    names = [r.source if names.count(r.name) > 1 else r.name for r in readings]
    files = list(zip(names, readings, strict=True))
    rows = [(name, r.rows, str(r), "\n".join(r.cautions)) for name, r in files]
    reading = pd.DataFrame(rows, columns=["file", "rows", "read_as", "cautions"])
    return reading, unused_table((name, r.unused) for name, r in files)


def unused_table(counts: Iterable[tuple[str, Counter[str]]]) -> pd.DataFrame:
    """`reason`, `rows` and `file`, from each file's counts."""
    rows = [(reason, n, file) for file, unused in counts for reason, n in (+unused).items()]
    kinds = {"reason": "str", "rows": int, "file": "str"}
    return pd.DataFrame(rows, columns=list(kinds)).astype(kinds)
