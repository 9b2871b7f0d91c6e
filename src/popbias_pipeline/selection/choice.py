"""A cell's `auto` parts, chosen on a validation split that is cut from the training rows."""

import logging
from typing import NamedTuple

import numpy as np
import pandas as pd

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.fold import Fold
from popbias_pipeline.data.popularity import GroupSettings, popularity_stats
from popbias_pipeline.data.split import SplitSettings, cut
from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.measures import mean
from popbias_pipeline.evaluation.metrics import user_ndcg
from popbias_pipeline.models import AutoModel
from popbias_pipeline.rerankers import AutoReranker
from popbias_pipeline.selection.settings_search import search_settings
from popbias_pipeline.selection.treatment import fairest, turned

log = logging.getLogger(__name__)

MAX_ROWS = 1_000_000


class Choice(NamedTuple):
    """`trials` has a row for each cell that was tried: its settings and validation figures."""

    cell: Cell
    trials: pd.DataFrame


def validation_of(
    rows: pd.DataFrame,
    split: SplitSettings,
    groups: GroupSettings,
    repeats: str = "drop",
    item_groups: pd.DataFrame | None = None,
    given: pd.DataFrame | None = None,
) -> Fold | None:
    """Cut from all of train's rows, unless `given`. A large log gives a sample of its users.

    One that is too small to cut gives None.
    """
    given = given if given is not None and len(given) else None
    if len(rows) > MAX_ROWS:
        users, ids = pd.factorize(rows["user_id"])
        sampled = np.random.default_rng(0).random(len(ids)) < MAX_ROWS / len(rows)
        log.info("Choosing on a sample of %d users", sampled.sum())
        rows = rows[sampled[users]]
        given = None if given is None else given[given["user_id"].isin(ids[sampled])]
    try:
        parts = cut(rows, split.within_train, given)
    except UserError:
        log.warning("The log is too small to cut a validation split, so nothing can be chosen")
        return None
    history = Dataset.of(parts.train, popularity_stats(parts.train, groups, repeats), item_groups)
    return Fold(history.with_pool(parts.rated), parts.test)


def choose_model(
    cell: Cell, fold: Fold | None, *, n_items: int, ordered: bool, k: int, seed: int
) -> Choice:
    """The model and recency with the highest NDCG. The earlier of two equals wins."""
    if cell.search and not isinstance(cell.model, AutoModel):
        recency = cell.recency and cell.recency.options(ordered)[0]
        start = cell.for_catalog(n_items).model_copy(update={"recency": recency})
        if fold is not None:
            return _choice(*search_settings(start, fold, k, seed))
    cell = cell.model_copy(update={"search": None})
    if isinstance(cell.model, AutoModel):
        models = cell.model.options(n_items, ordered, bool(fold and fold.dataset.repeatable))
    else:
        models = [cell.model.for_catalog(n_items)]
    recencies = cell.recency.options(ordered) if cell.recency else [None]
    families = []  # the cells of a family share their weights
    for model in models:
        takes = ("recency",) if model.takes is None else model.takes
        # A model that trains on examples would have to train again for each recency.
        own = [None] if "recency" not in takes else recencies[: 1 if "mining" in takes else None]
        families.append([cell.model_copy(update={"model": model, "recency": r}) for r in own])
    cells = [option for family in families for option in family]
    if fold is None or len(cells) == 1:
        return _choice(cells[:1], pd.DataFrame({"ndcg": [np.nan]}), 0)

    history, ndcg = fold.dataset, []
    for first, *others in families:
        weights = first.fit(history, list(first.examples(history, seed)), seed).weights
        for option in (first, *others):
            lists = option.rank(history, weights, k, fold.known_test_users)
            ndcg.append(mean(user_ndcg(fold, fold.match_indices(lists), k)))
        del weights  # before the next are made
    best = int(np.argmax(ndcg))
    log.info("Chose %s, of %d: validation NDCG %.3f", cells[best].label, len(cells), ndcg[best])
    return _choice(cells, pd.DataFrame({"ndcg": ndcg}), best)


def choose_treatment(cell: Cell, trained: Cell, fold: Fold | None, k: int, seed: int) -> Choice:
    """`cell` with the model of `trained` and, if its re-ranker is `auto`, the fairest there is."""
    cell = trained.model_copy(update={"reranker": cell.reranker, "against": cell.against})
    if not isinstance(auto := cell.reranker, AutoReranker):
        return _choice([cell], pd.DataFrame({"ndcg": [np.nan]}), 0)
    if fold is None:
        rerankers, table, best = [turned(auto.dials()[0], 0)], pd.DataFrame({"ndcg": [np.nan]}), 0
    else:
        history = fold.dataset
        weights = cell.fit(history, list(cell.examples(history, seed)), seed).weights
        candidates = cell.rank(history, weights, k)
        rerankers, table, best = fairest(auto, auto.dials(), candidates, history, fold, k)
    return _choice([cell.model_copy(update={"reranker": r}) for r in rerankers], table, best)


def _choice(cells: list[Cell], table: pd.DataFrame, best: int) -> Choice:
    table.insert(0, "chosen", table.index == best)
    table.insert(0, "trial", [cell.label for cell in cells])
    return Choice(cells[best], table.assign(cell=[cell.model_dump_json() for cell in cells]))
