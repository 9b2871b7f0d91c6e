"""From a data set to a recommender: choose what is open, and then fit."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.data.dataset import NO_ROWS, Dataset
from popbias_pipeline.data.fold import Fold
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.io.matching import require_match
from popbias_pipeline.models import External
from popbias_pipeline.recommender.repair import Repair
from popbias_pipeline.recommender.requests import indexed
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
    if trained.is_open:
        trained = choose_model(trained, dataset, fold, k, seed).cell
    return choose_treatment(cell, trained, dataset, fold, k, seed).cell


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
    validation: pd.DataFrame | None = None,
    only: str | None = None,
    exclude: Sequence[str] = (),
) -> FittedRepair:
    """Fit a cell with an external model to that system's candidates, less the items to `exclude`.

    An `auto` re-ranker is chosen on `validation`, among all kinds or `only` one. The join of a
    re-scoring model is learnt there too, but its trees learn within train.
    """
    model = cell.model
    assert isinstance(model, External)
    training = "the training data"
    require_match("item of the candidates", candidates["item_id"], dataset.item_ids, training)
    require_match("user of the candidates", candidates["user_id"], dataset.user_ids, training)
    dataset = cell.own(dataset)
    widened, given = indexed(candidates, dataset)
    if repeated := len(candidates) - len(given.shown):
        log.info("%d candidates are blank or repeated, and not used", repeated)
    widened = widened.without(widened.catalog.indexer.of(exclude))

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
        budgets = {f"max_{metric}_loss": limit for metric, limit in cell.budgets.items()}
        search = search_treatments(cell, lists, fold, k, only, reference=given)
        chosen, trials = search.choice()
        cell = chosen.model_copy(update=budgets)
        original = search.reference.figures if search.reference else None

    assert cell.reranker
    if cell.reranker.has_prices and _are_too_few(len(lists.users), dataset, k):
        log.warning(
            "Prices were fitted on too few users (%d) to mean much. Fit them once on all users, "
            "and serve single requests from the saved repair: open_repair, or --repair.",
            len(lists.users),
        )
    cell = cell.model_copy(update={"reranker": cell.reranker.for_length(k)})
    prices = cell.prices(lists, widened, k)
    sample = slice(SAMPLE_USERS)
    _warn_if_more_popular(
        given.block(sample).first(k), cell.rerank(lists.block(sample), widened, prices, k), widened
    )
    # The candidates' own new items need rows only if they have prices.
    catalog = widened.catalog if prices[dataset.n_items :].any() else dataset.catalog
    kept = replace(Dataset.of(NO_ROWS, dataset.stats), catalog=catalog)
    return FittedRepair(Repair(cell, kept, weights, prices[: kept.n_items], k), trials, original)


def _are_too_few(users: int, dataset: Dataset, k: int) -> bool:
    is_thin = users < dataset.n_users / 5 and users * k < 5 * dataset.n_items
    return users < FEWEST_USERS or is_thin


def _warn_if_more_popular(original: Lists, repaired: Lists, dataset: Dataset) -> None:
    """Prices pull exposure toward demand, from whichever side of it the lists were."""
    before = dataset.popularity[original.shown].mean()
    after = dataset.popularity[repaired.shown].mean()
    if after > 1.01 * before:
        log.warning(
            "This repair makes the lists more biased toward popular items: their mean popularity "
            "rises from %.1f to %.1f. Let --max-ndcg-loss choose a repair, or use none.",
            before,
            after,
        )
