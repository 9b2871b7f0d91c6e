"""Which rows of a log are choices: by their event, their label and their rating."""

import pandas as pd

from popbias_pipeline.errors import UserError
from popbias_pipeline.io.columns.reading import Reading
from popbias_pipeline.io.formats.settings import DataSettings
from popbias_pipeline.io.formats.values import as_ids, as_numbers, parse_numbers

NO_WORDS = "false", "f", "no", "n"  # as a label


def of_chosen_events(
    rows: pd.DataFrame, settings: DataSettings, reading: Reading, must_filter: bool
) -> pd.DataFrame:
    """The rows of the chosen events, with a caution where some look like no choice.

    With `must_filter`, a filter whose column is missing is refused.
    """
    asked = {
        "rating": ("min_rating", settings.min_rating is not None),
        "event": ("events", bool(settings.events)),
        "label": ("columns.label", settings.columns.label is not None and settings.labels == "use"),
    }
    for role, (key, is_asked) in asked.items():
        if is_asked and role not in rows and must_filter:
            raise UserError(f"data.{key} needs a column of each {role}. Set data.columns.{role}.")
    if "event" in rows:
        name = reading.columns["event"]
        events = as_ids(rows["event"], "the event").str.casefold()
        found = events.value_counts().index
        chosen = [event.casefold() for event in settings.events]
        known = ", ".join(found[:12])
        if (absent := [event for event in chosen if event not in found]) and must_filter:
            raise UserError(f"{name} has no event {absent[0]!r}. data.events may have {known}.")
        if chosen:
            rows = reading.keep(rows, events.isin(chosen), "of other events (data.events)")
        elif len(found) > 1:
            reading.cautions.append(
                f"{name} has {known}, and every one counts as a choice of the item. "
                "Set data.events to those that should."
            )
    return rows


def are_liked(
    rows: pd.DataFrame, settings: DataSettings, reading: Reading
) -> tuple[pd.Series, str]:
    """Which rows are likes, and the reason that the others are not."""
    liked = pd.Series(True, rows.index)
    reasons = []
    if "label" in rows:
        is_no = rows["label"].astype("str").str.lower().isin(NO_WORDS)
        liked &= ~(is_no | (parse_numbers(rows["label"]) <= 0))
        if not liked.all():
            reasons.append(f"with the label 0 or false in {reading.columns['label']} (data.labels)")
    if "rating" in rows and settings.min_rating is not None:
        liked &= as_numbers(rows["rating"], "rating") >= settings.min_rating
        reasons.append(f"not rated {settings.min_rating:g} or more (data.min_rating)")
    elif "rating" in rows:
        ratings = parse_numbers(rows["rating"])
        if ratings.max() == 1 and ratings.dropna().isin([-1, 0, 1]).all() and ratings.min() < 1:
            reading.cautions.append(
                f"{reading.columns['rating']} looks like a label, and its {(ratings < 1).sum():,} "
                "rows under 1 count as choices. Leave them out with data.min_rating=1."
            )
    return liked, ", or ".join(reasons)
