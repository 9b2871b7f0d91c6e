"""What the report says of its input: how each file was read, and which rows were not used."""

from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from popbias_pipeline.core.spec import Spec
from popbias_pipeline.io.formats.databases.table import Location
from popbias_pipeline.io.inputs.log import REPEATS
from popbias_pipeline.report.sentences import Sentence
from popbias_pipeline.report.tables import percent
from popbias_pipeline.workflows.chosen_rows import USED_TO_CHOOSE

LARGE_SHARE = 0.1
HARMLESS = "repeats within test", USED_TO_CHOOSE  # these are told among the facts alone


class Inputs(NamedTuple):
    """The tables of `data.reading.as_tables`."""

    reading: pd.DataFrame
    dropped: pd.DataFrame

    def _reasons(self, file: str) -> str:
        rows = self.dropped[self.dropped["file"] == file]
        return "; ".join(f"{row.rows:,} {row.reason}" for row in rows.itertuples())

    def facts(
        self, train: pd.DataFrame | None, test: pd.DataFrame | None, asker: str = "user"
    ) -> dict[str, str]:
        """A line for each file, and the sizes of train and test, by their headings."""
        facts = {}
        for file in self.reading.itertuples():
            unused = self._reasons(file.file) or "none"
            facts[file.file] = f"{file.rows:,} rows, read as {file.read_as}. Not used: {unused}."
        if unused := self._reasons("the split"):
            facts["The split"] = f"Not used: {unused}."
        trainer = "user" if asker == "user" else "order"
        for name, rows, noun in ("Trained on", train, trainer), ("Scored on", test, asker):
            if rows is not None:
                users = rows["user_id"].nunique()
                items = rows["item_id"].nunique()
                facts[name] = (
                    f"{len(rows):,} interactions of {users:,} {noun}s with {items:,} items"
                )
        return facts

    def cautions(self, scored: int = 0) -> list[Sentence]:
        """For the headline. What the split left out is set against the `scored` test rows."""
        found = []
        sizes = dict(self.reading[["file", "rows"]].to_numpy())
        for file, rows in self.dropped.groupby("file"):
            whole = sizes.get(file, scored + rows["rows"].sum())
            lost = rows[~rows["reason"].str.startswith(HARMLESS)]
            if (share := lost["rows"].sum() / whole) >= LARGE_SHARE:
                reasons = "; ".join(f"{row.rows:,} {row.reason}" for row in lost.itertuples())
                what = "rows" if file in sizes else "the held-out rows"
                words = f"{percent(share)} of {what} were not used ({reasons})."
                words += " To count buying again, set data.repeats=keep." * (REPEATS in reasons)
                found.append(Sentence(f"{file}:", words))
        for file in self.reading.itertuples():
            found += [Sentence(f"{file.file}:", line) for line in file.cautions.splitlines()]
        return found


def changed_settings(groups: Mapping[str, Spec]) -> str:
    """Those that are not the defaults, as `--set` takes them. A file goes by its name alone."""
    values = {name: spec.model_dump(exclude_defaults=True) for name, spec in groups.items()}
    (flat,) = pd.json_normalize(values).to_dict("records") or [{}]
    words = [
        f"{key}={value.name if isinstance(value, Location) else value}"
        for key, value in flat.items()
    ]
    return "; ".join(words) or "the defaults"
