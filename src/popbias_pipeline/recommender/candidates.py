"""Another system's scored candidates, cleaned and indexed: a table of them, or one request."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from popbias_pipeline.core.ids import lookup, place_in_run
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.errors import UserError
from popbias_pipeline.io.lists import LARGEST, MASK
from popbias_pipeline.rerankers.outliers import without_outliers

MAX_SLOTS = 200_000_000  # users x the longest list
NO_CANDIDATES = "", "-1"


def indexed(candidates: pd.DataFrame, dataset: Dataset) -> tuple[Dataset, Lists]:
    """The data set with room for the candidates' users and items, and the candidates as arrays."""
    rows = candidates[candidates["item_id"] != ""].sort_values(["user_id", "rank"])
    rows = rows.drop_duplicates(["user_id", "item_id"])
    dataset = dataset.with_new_ids(rows["user_id"], rows["item_id"])
    line, users = pd.factorize(rows["user_id"])
    place = place_in_run(line)
    shape = len(users), int(place.max()) + 1
    if shape[0] * shape[1] > MAX_SLOTS:
        raise UserError(
            f"{shape[0]:,} users with up to {shape[1]:,} candidates are past the limit of "
            f"{MAX_SLOTS:,} places. Keep a few hundred candidates for each user."
        )
    items = np.zeros(shape, np.int32)
    items[line, place] = lookup(rows["item_id"], dataset.item_ids)
    scores = np.full(shape, -np.inf)
    scores[line, place] = rows["score"]
    return dataset, Lists(lookup(users, dataset.user_ids), items, without_outliers(scores))


def as_list(values: Any, name: str) -> list[Any]:
    """One user's values, also from an array of one row. A masked entry becomes None."""
    if type(values) is list and not (values and isinstance(values[0], list | np.ndarray)):
        return values
    if values is None:
        return []
    if isinstance(values, str) or not isinstance(values, Iterable):
        return [values]
    found = values.tolist() if hasattr(values, "tolist") else list(values)
    if isinstance(found, list) and found and isinstance(found[0], list | tuple | np.ndarray):
        if len(found) > 1:
            raise UserError(f"Give the {name} of one user, not {len(found)} rows of them.")
        return as_list(found[0], name)
    return found if isinstance(found, list) else [found]


def as_scores(scores: Any) -> np.ndarray:
    """One user's scores. A masked entry becomes NaN, which is no candidate."""
    if type(scores) is not np.ndarray or scores.ndim != 1:
        scores = as_list(scores, "scores")
    try:
        return np.asarray(scores, float)
    except (TypeError, ValueError):
        raise UserError("Scores must be numbers.") from None


def best_first(ids: list[str], scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positions of a request's real candidates by falling score, and those scores."""
    order = (-scores).argsort(kind="stable")
    scores = scores[order]
    distinct = set(ids)
    is_clean = len(distinct) == len(ids) and distinct.isdisjoint(NO_CANDIDATES)
    if ids and is_clean and scores[-1] > MASK and scores[0] <= LARGEST:
        return order, scores  # the usual case, which needs no pandas
    is_kept = (scores > MASK) & ~pd.Index(ids)[order].duplicated()
    is_kept &= ~np.isin(ids, NO_CANDIDATES)[order]
    return order[is_kept], scores[is_kept].clip(max=LARGEST)
