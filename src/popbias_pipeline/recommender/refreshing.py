"""A repair, brought up to date. What was chosen stays, and what was counted is counted again."""

from dataclasses import replace

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from popbias_pipeline.core.ids import lookup
from popbias_pipeline.data.dataset import NO_ROWS, Dataset
from popbias_pipeline.errors import UserError
from popbias_pipeline.io.columns.matching import require_match
from popbias_pipeline.models import External, Task
from popbias_pipeline.recommender.requests import (
    indexed,
    with_request,
    without_items,
    without_longest_tails,
)
from popbias_pipeline.recommender.saving import Fitted

MOST_USERS = 20_000  # whose candidates the multipliers are fitted on
LEAST_ROWS = 0.5  # of those that the repair knows, for a newer train to be whole


def is_newer(dataset: Dataset, until: float | None, fitted: Fitted) -> bool:
    """Whether a train ends after the one that a repair knows or, with no dates, has more rows."""
    known_until = fitted.schema.known_until or fitted.dataset.cut.clock
    if until is not None and known_until is not None:
        return until > known_until
    return bool(dataset.popularity.sum() > fitted.dataset.popularity.sum())


def require_whole(dataset: Dataset, fitted: Fitted, mend: str) -> None:
    """Refuse a newer train that seems to hold only the latest rows."""
    rows = dataset.popularity.sum()
    known = fitted.dataset.popularity.sum()
    if rows < LEAST_ROWS * known:
        raise UserError(
            f"This train is newer than the repair's, but has {rows:,} pairs of user and item where "
            f"that had {known:,}. Is it whole? {mend}"
        )


def sampled_users(ids: pd.Series) -> pd.Series:
    """At most MOST_USERS of these users, who are the same in whatever order they come."""
    distinct = ids.drop_duplicates()
    hashes = pd.util.hash_array(distinct.to_numpy(object))
    return distinct.iloc[np.argsort(hashes)[:MOST_USERS]]


def rows_of(users: pd.Series, candidates: pd.DataFrame) -> pd.DataFrame:
    """The candidates of these users."""
    return candidates[lookup(candidates["user_id"], users) >= 0]


def refreshed(
    fitted: Fitted,
    dataset: Dataset,
    until: float | None,
    candidates: pd.DataFrame,
    excluded: list[str] | None,
) -> Fitted:
    """With the popularity, demand, clock and items of `dataset`, and multipliers that fit them.

    The trees, their join with the other system's rank, the calibration and the strength are kept.
    """
    cell = fitted.cell
    model = cell.model
    assert isinstance(model, External)
    require_match("item of the candidates", candidates["item_id"], dataset.item_ids, "train")
    training = cell.own(_as_fitted(dataset.training, fitted.dataset))
    dataset = replace(_as_fitted(dataset, training), catalog=training.catalog, orders=training)
    sample = rows_of(sampled_users(candidates["user_id"]), candidates)
    sample = without_longest_tails(without_items(sample, excluded or []))
    widened, given = indexed(sample, dataset)
    widened = with_request(widened, excluded, None, None, is_one_user=False)
    given = model.eligible(given, widened)
    weights = fitted.weights
    with threadpool_limits(1):  # so that sums round alike on any machine
        if model.rescore:
            task = Task(training, [], cell.mining, cell.objective, 0)
            weights = weights | model.rescore.sources(task)
        prices = cell.prices(model.rescored(weights, widened, given), widened, fitted.k, given)
    kept = without_users(dataset, widened, prices)
    schema = fitted.schema.model_copy(update={"known_until": until})
    return fitted._replace(
        dataset=kept, weights=weights, prices=prices[: kept.n_items], schema=schema
    )


def _as_fitted(newer: Dataset, older: Dataset) -> Dataset:
    """The trees read the clock only if they learnt to. Without a new item table, the old serves."""
    if older.cut.clock is not None and not newer.ordered:
        raise UserError("This repair reads the clock, so its train needs times, as its first had.")
    catalog = newer.catalog
    if catalog.table.empty:
        catalog = replace(catalog, table=older.catalog.table)
    if older.catalog.recent is None:  # its bands were learnt on the plain count
        catalog = replace(catalog, recent=None)
    cut = older.cut.model_copy(update={"end": newer.cut.end})
    return replace(newer, catalog=catalog, cut=cut, repeatable=older.repeatable)


def without_users(dataset: Dataset, widened: Dataset, prices: np.ndarray) -> Dataset:
    """What a repair keeps. The candidates' own new items are in it only if they have prices."""
    catalog = widened.catalog if prices[dataset.n_items :].any() else dataset.catalog
    return replace(dataset.with_histories(NO_ROWS), catalog=catalog)
