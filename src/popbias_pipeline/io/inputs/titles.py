"""Items' titles, where the log itself has them. They are only ever shown."""

from pathlib import Path

import pandas as pd

from popbias_pipeline.io.columns.roles import matches, names_of
from popbias_pipeline.io.formats.folders import files_of
from popbias_pipeline.io.formats.settings import DataSettings

TITLES = "titles.parquet"  # which `popbias split` writes beside train
LEAST_AGREEMENT = 0.8  # of the rows, with their item's most common title
MOST_ROWS = 2_000_000


def titles_in(
    items: pd.Series, others: pd.DataFrame, settings: DataSettings
) -> pd.DataFrame | None:
    """Each item's most common title. A column such as a review's title, which varies, is none."""
    found = matches(names_of(others), "title", settings)
    if not found or not pd.api.types.is_string_dtype(others.iloc[:, found[0]].dropna()):
        return None
    rows = pd.DataFrame(
        {"item_id": items, "title": others.iloc[:, found[0]].astype("str")}
    ).dropna()
    counts = pd.concat(
        [rows[:MOST_ROWS], rows[MOST_ROWS:].drop_duplicates("item_id")]
    ).value_counts()
    usual = counts.reset_index().sort_values(["count", "title"], ascending=[False, True])
    usual = usual.drop_duplicates("item_id")
    if usual.empty or usual["count"].sum() < LEAST_AGREEMENT * counts.sum():
        return None
    return usual.assign(title=usual["title"].str.strip())[["item_id", "title"]]


def titles_beside(train: object) -> pd.DataFrame | None:
    """The titles that `popbias split` left beside this file, if it wrote the file."""
    if not isinstance(train, Path):
        return None
    written = files_of(train.parent, f"split-{train.suffix[1:]}")
    has_titles = {train.name, TITLES} <= set(written)
    return pd.read_parquet(train.with_name(TITLES)) if has_titles else None
