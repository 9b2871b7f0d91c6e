"""A cell's `auto` parts, chosen on a validation fold: first its model, and then its treatment."""

import logging
from typing import NamedTuple

import numpy as np
import pandas as pd

from popbias_pipeline.cells.cell import OF_TREATMENT, Cell, Search
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.fold import Fold
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.evaluation.estimate import Estimate
from popbias_pipeline.models import AutoModel, Counts, Model, Ridge, Weights
from popbias_pipeline.models.two_stage.model import TooFewHitsError, TwoStage
from popbias_pipeline.rerankers import AutoReranker, Balance, PopularityPower, Reranker
from popbias_pipeline.rerankers.auto import DIALS
from popbias_pipeline.selection.goal import Goal
from popbias_pipeline.selection.settings_search import search_reranker, search_settings
from popbias_pipeline.selection.treatments import search_treatments
from popbias_pipeline.selection.trials import Choice, Trial, Trials

log = logging.getLogger(__name__)

SHARES_OF_POWER = 0.25, 0.5, 0.75
LEAST_GAIN = 0.02  # of NDCG, for the two-stage model to be chosen


class ModelChoice(NamedTuple):
    """The chosen cell, the table of trials, and the weights that it learnt on the fold.

    Only the two-stage model's are kept, for its treatment: the others are quickly learnt again.
    """

    cell: Cell
    trials: pd.DataFrame
    weights: Weights


def choose_model(cell: Cell, dataset: Dataset, fold: Fold | None, k: int, seed: int) -> ModelChoice:
    """The model and recency with the highest NDCG. The earlier of two equals wins.

    The two-stage model is slower and harder to explain, so it must be clearly better than the rest.
    """
    families = _families(cell.model_copy(update={"search": None}), dataset)
    first = families[0][0]
    auto = cell.model if isinstance(cell.model, AutoModel) else None
    is_forced = auto is not None and auto.two_stage == "always"
    if fold is not None and cell.search and auto is None:
        return ModelChoice(*search_settings(first, cell.search, fold, k, seed).choice(), {})
    if fold is None or sum(map(len, families)) == 1:
        return ModelChoice(*Choice.untried(_in_two_stages(cell, []) if is_forced else first), {})

    trials = Trials(Goal(), fold, k)
    for family in families:
        if not is_forced or _is_source(family[0].model):
            _try(family, trials, seed)
    if auto is None or not auto.tries_two_stage(fold.dataset):
        return ModelChoice(*trials.choice(), {})
    simple = trials.best() if trials.tried else None
    try:
        weights = _try([_in_two_stages(cell, trials.tried)], trials, seed)
    except TooFewHitsError as error:
        if is_forced:
            raise
        log.info("%s", error.message)
        return ModelChoice(*trials.choice(), {})
    if is_forced or simple is None or _pays(trials.tried[-1], trials.tried[simple]):
        return ModelChoice(*trials.choice(len(trials.tried) - 1), weights)
    return ModelChoice(*trials.choice(simple), {})


def _try(family: list[Cell], trials: Trials, seed: int) -> Weights:
    fold = trials.fold
    weights = family[0].learn(fold.dataset, seed)
    for option in family:
        if fold.dataset.cut.rule.balanced:
            trials.add(option, _under_best_power(option, weights, trials))
        else:
            trials.add(option, option.rank(fold.dataset, weights, trials.k, fold.known_test_users))
    return weights


def _under_best_power(cell: Cell, weights: Weights, trials: Trials) -> Lists:
    """A balanced test rewards a treatment, and the best model with one may be poor without."""
    fold = trials.fold
    dataset = cell.own(fold.dataset)
    treated = cell.model_copy(update={"reranker": PopularityPower()})
    candidates = treated.rank(dataset, weights, trials.k, fold.known_test_users)
    rerankers = [dial.at(share) for dial in AutoReranker().powers() for share in SHARES_OF_POWER]
    no_prices = np.zeros(dataset.n_items)
    options = [reranker.rerank(candidates, dataset, no_prices, trials.k) for reranker in rerankers]
    return max(options, key=lambda lists: trials.scored(cell, lists).figures["ndcg"])


def _is_source(model: Model) -> bool:
    """Whether a model is quick enough to be fitted twice, and leads from item to item."""
    return isinstance(model, Counts) or (isinstance(model, Ridge) and not model.low_rank)


def _in_two_stages(cell: Cell, tried: list[Trial]) -> Cell:
    """The cell with the two-stage model, over the most accurate source that was tried."""
    model = TwoStage()
    if sources := [trial for trial in tried if _is_source(trial.cell.model)]:
        best = max(sources, key=lambda trial: trial.figures["ndcg"]).cell.model
        model = TwoStage(source=best.model_copy(update={"repeat": 0.0}))
    return cell.model_copy(update={"model": model, "recency": None, "search": None})


def _pays(trial: Trial, simple: Trial) -> bool:
    gain = Estimate.of_sample(trial.by_user["ndcg"] - simple.by_user["ndcg"])
    return bool(gain.is_clear and gain.value >= LEAST_GAIN * simple.by_user["ndcg"].mean())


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
    cell: Cell,
    trained: Cell,
    dataset: Dataset,
    fold: Fold | None,
    k: int,
    seed: int,
    weights: Weights | None = None,
) -> Choice:
    """`cell` with the model of `trained` and its re-ranker, calibrated and at its best strength.

    `weights` are those of that model on the fold, if it has been trained there already.
    """
    search = cell.search
    own = {name: getattr(cell, name) for name in OF_TREATMENT}
    cell = trained.for_catalog(dataset.n_items).model_copy(update=own)
    reranker = cell.reranker
    if reranker is None:
        return Choice.untried(cell)
    is_swept = cell.point is not None and cell.point.setting.startswith("reranker.")
    if search and fold is not None and not (is_swept or isinstance(reranker, AutoReranker)):
        ranges = reranker.ranges | search.ranges.get("reranker", {})
        if ranges:
            weights = weights or cell.learn(fold.dataset, seed)
            return search_reranker(cell, ranges, search, weights, fold, k, seed).choice()
        if reranker.kind in DIALS:
            reranker = _along_its_dial(reranker, search)
            cell = cell.model_copy(update={"reranker": reranker})
        else:
            log.warning("%s declares no `ranges`, so its settings are not searched", reranker.kind)
    candidates = None
    if fold is not None and reranker.needs_later_rows:
        candidates = cell.rank(fold.dataset, weights or cell.learn(fold.dataset, seed), k)
        if isinstance(reranker, AutoReranker):
            return _strongest_within_budget(cell, reranker, candidates, fold, k)
    if isinstance(reranker, AutoReranker):
        reranker = reranker.dial().at(0)
    if reranker.needs_later_rows:
        calibrated = reranker.calibrated(candidates, fold, cell.model.gives_chances)
        reranker = _after_retraining(calibrated)
    return Choice.untried(cell.model_copy(update={"reranker": reranker.for_length(k)}))


def _along_its_dial(reranker: Reranker, search: Search) -> AutoReranker:
    """The search of one of our re-rankers' strength, with its other settings as they are."""
    parameter, _ = DIALS[reranker.kind]
    given = reranker.model_dump(exclude_defaults=True, exclude={parameter})
    shared = {key: given.pop(key) for key in given.keys() & Reranker.model_fields.keys()}
    own = {"of": given | {"kind": reranker.kind}, "max_ndcg_loss": search.max_ndcg_loss}
    return AutoReranker.parse(shared | own | {"kind": "auto"})


def _strongest_within_budget(
    cell: Cell, auto: AutoReranker, candidates: Lists, fold: Fold, k: int
) -> Choice:
    chosen, table = search_treatments(cell, candidates, fold, k).choice
    reranker = chosen.reranker
    assert reranker
    if isinstance(reranker, PopularityPower) and "shrink" not in auto.of and fold.share < 1:
        # `shrink` is added to counts of users, and a sample has fewer of those.
        reranker = reranker.model_copy(update={"shrink": round(reranker.shrink / fold.share, 1)})
    return Choice(chosen.model_copy(update={"reranker": _after_retraining(reranker)}), table)


def _after_retraining(reranker: Reranker) -> Reranker:
    """The model that it will treat is trained on the validation rows too."""
    if not (isinstance(reranker, Balance) and reranker.calibration):
        return reranker
    return reranker.with_calibration(reranker.calibration.after_retraining())
