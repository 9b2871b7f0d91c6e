"""What a command gives: tables and a page to publish, sentences to print, and figures to track."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from popbias_pipeline.io.formats.databases.table import Location
from popbias_pipeline.io.formats.folders import Files, publish

REPORT = "report.html"


@dataclass(repr=False, kw_only=True)
class Result:
    """`parts` has its files, under the names of `io.formats.folders.KINDS`.

    `figures` has `cell`, `metric` and `value`, with any `k` and `step`. `settings` has the budgets
    and whatever else is needed to read those figures.
    """

    parts: dict[str, Files]
    words: str
    figures: pd.DataFrame
    settings: dict[str, Any] = field(default_factory=dict)
    broken_budgets: list[str] = field(default_factory=list)  # each in a sentence

    def __str__(self) -> str:
        return self.words

    @property
    def has_report(self) -> bool:
        """Whether a page is among its files."""
        return any(REPORT in files for files in self.parts.values())

    def save(self, folder: Path | str, spare: Iterable[Location] = ()) -> None:
        """An earlier result of its kind there is replaced whole, but for the inputs in `spare`."""
        publish(Path(folder), self.parts, spare)
