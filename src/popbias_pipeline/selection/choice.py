"""A cell's `auto` parts, chosen on a validation fold: first its model, and then its treatment."""

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.fold import Fold
from popbias_pipeline.models import AutoModel
from popbias_pipeline.rerankers import AutoReranker, PopularityPower
from popbias_pipeline.selection.goal import Goal
from popbias_pipeline.selection.settings_search import search_settings
from popbias_pipeline.selection.treatments import search_treatments
from popbias_pipeline.selection.trials import Choice, Trials


def choose_model(cell: Cell, dataset: Dataset, fold: Fold | None, k: int, seed: int) -> Choice:
    """The model and recency with the highest NDCG. The earlier of two equals wins."""
    families = _families(cell.model_copy(update={"search": None}), dataset)
    first = families[0][0]
    if fold is not None and cell.search and not isinstance(cell.model, AutoModel):
        return search_settings(first, cell.search, fold, k, seed).choice()
    if fold is None or sum(map(len, families)) == 1:
        return Choice.untried(first)
    trials = Trials(Goal(), fold, k)
    for family in families:
        weights = family[0].learn(fold.dataset, seed)
        for option in family:
            trials.add(option, option.rank(fold.dataset, weights, k, fold.known_test_users))
        del weights  # before the next are made
    return trials.choice()


def _families(cell: Cell, dataset: Dataset) -> list[list[Cell]]:
    """The cells to try. Those of one family differ only in recency, and share their weights."""
    if isinstance(cell.model, AutoModel):
        models = cell.model.options(dataset)
    else:
        models = [cell.model.for_catalog(dataset.n_items)]
    families = []
    for model in models:
        takes = ("recency",) if model.takes is None else model.takes
        recencies = cell.recency.options(dataset.ordered) if cell.recency else [None]
        if "recency" not in takes:
            recencies = [None]
        elif "mining" in takes:  # it would have to train again for each
            recencies = recencies[:1]
        families.append([cell.model_copy(update={"model": model, "recency": r}) for r in recencies])
    return families


def choose_treatment(
    cell: Cell, trained: Cell, dataset: Dataset, fold: Fold | None, k: int, seed: int
) -> Choice:
    """`cell` with the model of `trained` and, if its re-ranker is `auto`, the fairest there is."""
    own = {name: getattr(cell, name) for name in ("reranker", "against", "max_ndcg_loss")}
    cell = trained.for_catalog(dataset.n_items).model_copy(update=own)
    auto = cell.reranker
    if not isinstance(auto, AutoReranker):
        return Choice.untried(cell)
    if fold is None:
        return Choice.untried(cell.model_copy(update={"reranker": auto.sweeps()[0].at(0)}))

    # `shrink` is added to counts of users, and a sample has fewer of those.
    if auto.shrink:
        cell = _with_shrink(cell, auto.shrink * fold.share)
    candidates = cell.rank(fold.dataset, cell.learn(fold.dataset, seed), k)
    chosen, table = search_treatments(cell, candidates, fold, k).choice()
    if isinstance(chosen.reranker, PopularityPower) and fold.share < 1:
        chosen = _with_shrink(chosen, auto.shrink or round(chosen.reranker.shrink / fold.share, 1))
    return Choice(chosen, table)


def _with_shrink(cell: Cell, shrink: float) -> Cell:
    assert cell.reranker
    return cell.model_copy(update={"reranker": cell.reranker.model_copy(update={"shrink": shrink})})
