"""From a data set to a recommender: choose what is open, and then fit."""

import logging
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.core.ids import pair_hash
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.fold import Fold
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.evaluation.opportunity import slots_by_band
from popbias_pipeline.io.columns.matching import require_match
from popbias_pipeline.models import External
from popbias_pipeline.recommender.options import Schema
from popbias_pipeline.recommender.refreshing import without_users
from popbias_pipeline.recommender.repair import Repair
from popbias_pipeline.recommender.requests import (
    indexed,
    with_request,
    without_longest_tails,
)
from popbias_pipeline.recommender.saving import NO_HASHES
from popbias_pipeline.rerankers import AutoReranker, Reranker
from popbias_pipeline.selection.choice import choose_model, choose_treatment
from popbias_pipeline.selection.treatments import search_treatments

log = logging.getLogger(__name__)

FEWEST_USERS = 30  # that prices can be learnt from
SAMPLE_USERS = 2000  # whose lists show which way a repair works


def chosen_cell(
    cell: Cell, dataset: Dataset, cut_fold: Callable[[], Fold | None], k: int, seed: int
) -> Cell:
    """The cell with its open parts chosen, as the DAG's two choice nodes choose them."""
    if not cell.is_open:
        return cell
    fold = cut_fold()
    trained = cell.trained
    weights = None
    if trained.is_open:
        trained, _, weights = choose_model(trained, dataset, fold, k, seed)
    return choose_treatment(cell, trained, dataset, fold, k, seed, weights).cell


class FittedRepair(NamedTuple):
    """A repair and, if it was searched for, its trials and the original lists' figures."""

    repair: Repair
    trials: pd.DataFrame | None = None
    original: dict[str, float] | None = None


def fit_repair(
    cell: Cell,
    dataset: Dataset,
    candidates: pd.DataFrame,
    k: int,
    schema: Schema,
    validation: pd.DataFrame | None = None,
    exclude: Sequence[str] | None = None,
) -> FittedRepair:
    """Fit a cell with an external model to that system's candidates, less the items to `exclude`.

    An `auto` re-ranker is chosen on `validation`. The join of a
    re-scoring model and the calibration of `balance` are learnt there too, but the trees learn
    within train.
    """
    model = cell.model
    assert isinstance(model, External) and cell.reranker
    training = "the training data"
    require_match("item of the candidates", candidates["item_id"], dataset.item_ids, training)
    require_match("user of the candidates", candidates["user_id"], dataset.user_ids, training)
    dataset = cell.own(dataset)
    candidates = without_longest_tails(candidates)
    widened, given = indexed(candidates, dataset)
    if repeated := len(candidates) - len(given.shown):
        log.info("%d candidates are blank or repeated, and not used", repeated)
    widened = with_request(widened, exclude, None, None, is_one_user=False)

    reranker = cell.reranker
    if isinstance(reranker, AutoReranker):
        reranker = reranker.dial().strongest
    learns_from_hits = model.gives_chances or (validation is not None and reranker.needs_later_rows)
    inputs = {
        "candidates": schema.candidates or len(given.shown) / len(given.users),
        "history": float(np.diff(widened.starts)[given.users].mean()),
        "needs_exclusions": exclude is not None,
    }
    schema = schema.model_copy(update=inputs)
    drops_bought = _drops_bought(reranker, learns_from_hits, given, widened)
    model = model.model_copy(update={"drops_bought": drops_bought})
    cell = cell.model_copy(update={"model": model})
    given = model.eligible(given, widened)

    weights = cell.learn(dataset, 0)
    fold = None
    if validation is not None:
        where = "the rows to choose on"
        require_match("user of the candidates", candidates["user_id"], validation["user_id"], where)
        fold = Fold(widened, validation)
        weights = model.joined(weights, given, fold) if model.rescore else weights
    lists = model.rescored(weights, widened, given)
    trials = original = None
    if isinstance(cell.reranker, AutoReranker):
        assert fold is not None
        (cell, trials), original = search_treatments(cell, lists, fold, k, given)

    assert cell.reranker
    if cell.reranker.has_prices and _are_too_few(len(lists.users), dataset, k):
        log.warning(
            "Prices were fitted on too few users (%d) to mean much. Fit them once on all users, "
            "and serve single requests from the saved repair: open_repair, or --repair.",
            len(lists.users),
        )
    reranker = cell.reranker.calibrated(lists, fold, model.gives_chances).for_length(k)
    cell = cell.model_copy(update={"reranker": reranker})
    prices = cell.prices(lists, widened, k, given)
    before = given.block(slice(SAMPLE_USERS))
    after = reranker.rerank(lists.block(slice(SAMPLE_USERS)), widened, prices, k, before)
    _warn_if_more_popular(before.first(k), after, widened)
    slots = slots_by_band(widened.popularity_now, after.shown)
    schema = schema.model_copy(update={"exposure": tuple((slots / max(slots.sum(), 1)).tolist())})
    kept = without_users(dataset, widened, prices)
    chosen_on = NO_HASHES if validation is None else np.sort(pair_hash(validation, 0))
    repair = Repair(cell, kept, weights, prices[: kept.n_items], k, chosen_on, schema)
    return FittedRepair(repair, trials, original)


def _drops_bought(
    reranker: Reranker, learns_from_hits: bool, given: Lists, dataset: Dataset
) -> bool:
    """Whether users' own items must go from the candidates, and so from the original lists too.

    Where they cannot be hits, a repair that learns from hits would gain just by pushing them out.
    """
    if reranker.discoveries == 1 or dataset.cut.rule.task != "user":
        return True
    if dataset.repeatable or not learns_from_hits:
        return False
    is_bought = dataset.has(given.users[:, None], given.items) & (given.scores > -np.inf)
    return bool(is_bought.any())


def _are_too_few(users: int, dataset: Dataset, k: int) -> bool:
    is_thin = users < dataset.n_users / 5 and users * k < 5 * dataset.n_items
    return users < FEWEST_USERS or is_thin


def _warn_if_more_popular(original: Lists, repaired: Lists, dataset: Dataset) -> None:
    """Prices pull exposure toward demand, from whichever side of it the lists were."""
    before = dataset.popularity_now[original.shown].mean()
    after = dataset.popularity_now[repaired.shown].mean()
    if after > 1.01 * before:
        log.warning(
            "This repair makes the lists more biased toward popular items: their mean popularity "
            "rises from %.1f to %.1f. Let --max-ndcg-loss choose a repair, or use none.",
            before,
            after,
        )
