"""From a data set to a recommender: choose what is open, and then fit."""

import logging
from collections.abc import Callable

import numpy as np
import pandas as pd

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.data.dataset import NO_ROWS, Dataset
from popbias_pipeline.data.fold import Fold
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.io.matching import require_match
from popbias_pipeline.recommender.candidates import indexed
from popbias_pipeline.recommender.repair import Repair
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


def fit_repair(
    cell: Cell,
    dataset: Dataset,
    candidates: pd.DataFrame,
    k: int,
    validation: pd.DataFrame | None = None,
    only: str | None = None,
) -> tuple[Repair, pd.DataFrame | None]:
    """Fit a cell with an external model to that system's candidates.

    An `auto` re-ranker is chosen on `validation`, among all kinds or `only` one. The table of its
    trials is returned too.
    """
    training = "the training data"
    require_match("item of the candidates", candidates["item_id"], dataset.item_ids, training)
    require_match("user of the candidates", candidates["user_id"], dataset.user_ids, training)
    widened, lists = indexed(candidates, dataset)
    if repeated := len(candidates) - len(lists.shown):
        log.info("%d candidates are blank or repeated, and not used", repeated)

    trials = None
    if isinstance(cell.reranker, AutoReranker):
        assert validation is not None
        users = validation["user_id"]
        require_match(
            "user of the candidates", candidates["user_id"], users, "the rows to choose on"
        )
        budget = cell.budget
        cell, trials = search_treatments(cell, lists, Fold(widened, validation), k, only).choice()
        cell = cell.model_copy(update={"max_ndcg_loss": budget})
    assert cell.reranker
    if cell.reranker.has_prices and _are_too_few(len(lists.users), dataset, k):
        log.warning(
            "Prices were fitted on too few users (%d) to mean much. Fit them once on all users, "
            "and serve single requests from the saved repair: open_repair, or --repair.",
            len(lists.users),
        )
    cell = cell.model_copy(update={"reranker": cell.reranker.for_length(k)})
    prices = cell.prices(lists, widened, k)
    _warn_if_more_popular(cell, lists.block(slice(SAMPLE_USERS)), widened, prices, k)
    # A plug-in may price new items too. The others need no row: they are tail, at no price.
    catalog = widened.catalog if prices[dataset.n_items :].any() else dataset.catalog
    kept = Dataset.of(NO_ROWS, catalog.stats)
    return Repair(cell, kept, {}, prices[: kept.n_items], k), trials


def _are_too_few(users: int, dataset: Dataset, k: int) -> bool:
    is_thin = users < dataset.n_users / 5 and users * k < 5 * dataset.n_items
    return users < FEWEST_USERS or is_thin


def _warn_if_more_popular(
    cell: Cell, candidates: Lists, dataset: Dataset, prices: np.ndarray, k: int
) -> None:
    """Prices pull exposure toward demand, from whichever side of it the lists were."""
    before = dataset.popularity[candidates.first(k).shown].mean()
    after = dataset.popularity[cell.rerank(candidates, dataset, prices, k).shown].mean()
    if after > 1.01 * before:
        log.warning(
            "This repair makes the lists more biased toward popular items: their mean popularity "
            "rises from %.1f to %.1f. Let --max-ndcg-loss choose a repair, or use none.",
            before,
            after,
        )
