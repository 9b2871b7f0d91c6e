"""From a data set to a recommender: choose what is open, and then fit."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.core.ids import pair_hash
from popbias_pipeline.data.candidates import USER, Candidates
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.fold import Fold
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.opportunity import slots_by_band
from popbias_pipeline.io.columns.matching import require_match
from popbias_pipeline.recommender.options import Schema
from popbias_pipeline.recommender.refreshing import priced
from popbias_pipeline.recommender.repair import Repair
from popbias_pipeline.recommender.requests import Indexed, Occasion, indexed, without_longest_tails
from popbias_pipeline.recommender.saving import NO_HASHES
from popbias_pipeline.recommender.serving import Listable, listable, rescored
from popbias_pipeline.recommender.tally import Tally
from popbias_pipeline.rerankers import AutoReranker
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
    train: Dataset,
    candidates: Candidates,
    k: int,
    schema: Schema,
    validation: pd.DataFrame | None = None,
    exclude: Sequence[str] | None = None,
) -> FittedRepair:
    """Fit a cell with an external model to that system's candidates, less the items to `exclude`.

    An `auto` re-ranker is chosen on `validation`. The join of a re-scoring model and the
    calibration of `balance` are learnt there too, but the trees learn within train.
    """
    rows = candidates.rows
    where = "the training data"
    require_match("item of the candidates", rows["item_id"], train.item_ids, where)
    require_match("user of the candidates", rows["user_id"], candidates.histories["user_id"], where)
    training = cell.own(train.training)
    candidates = without_longest_tails(candidates)
    table = indexed(candidates.by_request(), training)
    tally = Tally.of(candidates, training)
    inputs = {
        "candidates": tally.depth,
        "history": tally.history,
        "known_share": tally.known_share,
        "spread": tally.spread,
        "needs_exclusions": exclude is not None,
        "drops_own": candidates.key != USER or _drops_bought(cell, validation is not None, table),
    }
    chosen_on = NO_HASHES if validation is None else np.sort(pair_hash(validation, 0))
    no_prices = np.zeros(0, np.float32)
    with threadpool_limits(1):  # so that sums round alike on any machine
        weights = cell.learn(training, 0)
        schema = schema.model_copy(update=inputs)
        repair = Repair(cell, training, weights, no_prices, k, chosen_on, schema)
        given = listable(repair, table, Occasion(exclude))
        if not len(given.lists.shown):
            raise UserError("Every candidate is left out. Check the items to exclude.")
        fold = None
        if validation is not None:
            where = "the rows to choose on"
            require_match("user of the candidates", candidates.askers, validation["user_id"], where)
            fold = Fold(given.dataset, validation)
        return _with_treatment(repair, given, fold)


def _with_treatment(repair: Repair, given: Listable, fold: Fold | None) -> FittedRepair:
    """Learn what a fold teaches, choose any open strength there, and fit the prices."""
    cell = repair.cell
    k = repair.k
    if fold is not None and repair.model.rescore:
        repair = replace(repair, weights=repair.model.joined(repair.weights, given.lists, fold))
    candidates = rescored(repair, given)
    trials = original = None
    if isinstance(cell.reranker, AutoReranker):
        assert fold is not None
        (cell, trials), original = search_treatments(cell, candidates, fold, k, given.lists)
    assert cell.reranker
    reranker = cell.reranker.calibrated(candidates, fold, cell.model.gives_chances).for_length(k)
    if reranker.has_prices and _are_too_few(len(candidates.users), repair.dataset, k):
        log.warning(
            "Prices were fitted on too few users (%d) to mean much. Fit them once on all users, "
            "and serve single requests from the saved repair: open_repair, or --repair.",
            len(candidates.users),
        )
    cell = cell.model_copy(update={"reranker": reranker})
    repair = priced(replace(repair, cell=cell), given, candidates)

    dataset = given.dataset
    some = np.linspace(0, len(candidates.users), SAMPLE_USERS, endpoint=False).astype(int)
    before = given.lists.block(np.unique(some))
    prices = repair.prices_for(dataset.n_items)
    after = reranker.rerank(candidates.block(np.unique(some)), dataset, prices, k, before)
    _warn_if_more_popular(before.first(k), after, dataset)
    slots = slots_by_band(dataset.popularity_now, after.shown, np.ones(len(after.shown)))
    exposure = tuple((slots / slots.sum()).tolist())
    schema = repair.schema.model_copy(update={"exposure": exposure})
    return FittedRepair(replace(repair, schema=schema), trials, original)


def _drops_bought(cell: Cell, has_later_rows: bool, given: Indexed) -> bool:
    """Whether users' own items must go from the candidates, and so from the original lists too.

    Where they cannot be hits, a repair that learns from hits would gain just by pushing them out.
    """
    reranker = cell.reranker
    assert reranker
    if isinstance(reranker, AutoReranker):
        reranker = reranker.dial().strongest
    lists, dataset, _ = given
    if reranker.discoveries == 1 or dataset.repeatable:
        return reranker.discoveries == 1
    is_bought = dataset.has(lists.users[:, None], lists.items) & (lists.scores > -np.inf)
    learns_from_hits = has_later_rows and reranker.needs_later_rows
    return cell.model.gives_chances or (learns_from_hits and bool(is_bought.any()))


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
