"""Fit a repair to another system's candidates, as given or within a budget."""

import logging

import numpy as np
import pandas as pd

from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.fold import Fold
from popbias_pipeline.data.popularity import GROUPS
from popbias_pipeline.errors import UserError
from popbias_pipeline.io.lists import require_match
from popbias_pipeline.recommender.repair import Repair, indexed
from popbias_pipeline.rerankers import AutoReranker, Reranker
from popbias_pipeline.rerankers.auto import OTHERS
from popbias_pipeline.selection.treatment import fairest

log = logging.getLogger(__name__)

FEWEST_USERS = 30


def fit_repair(
    history: Dataset,
    candidates: pd.DataFrame,
    reranker: Reranker,
    k: int,
    validation: pd.DataFrame | None = None,
    only: str | None = None,
) -> tuple[Repair, pd.DataFrame | None]:
    """An `auto` re-ranker is chosen on `validation`, among all kinds or `only` one, with trials."""
    if k < 1:
        raise UserError(f"k must be 1 or more, not {k}.")
    require_match(
        "item of the candidates", candidates["item_id"], history.item_ids, "the training data"
    )
    require_match(
        "user of the candidates", candidates["user_id"], history.user_ids, "the training data"
    )
    trained_users, trials = history.n_users, None
    history, lists = indexed(candidates, history)
    if repeated := len(candidates) - len(lists.shown):
        log.info("%d candidates are blank or repeated, and not used", repeated)
    if isinstance(goal := reranker, AutoReranker):
        assert validation is not None
        require_match(
            "user of the candidates",
            candidates["user_id"],
            validation["user_id"],
            "the rows to choose on",
        )
        dials = goal.dials() + ([] if goal.given else list(OTHERS))
        if not (dials := [dial for dial in dials if only in (None, dial[0].kind)]):
            raise UserError(
                f"{only} cannot be searched with these settings. Leave one of them out."
            )
        rerankers, trials, best = fairest(goal, dials, lists, history, Fold(history, validation), k)
        trials.insert(0, "chosen", trials.index == best)
        trials.insert(0, "trial", [option.label for option in rerankers])
        reranker = rerankers[best]
    reranker = reranker.for_length(k)
    prices, users = reranker.prices(lists, history), len(lists.users)
    thin = users < FEWEST_USERS or (users < trained_users / 5 and users * k < 5 * history.n_items)
    if thin and type(reranker).prices is not Reranker.prices:
        log.warning(
            "Prices were fitted on too few users (%d) to mean much. Fit them once on all users, "
            "and serve single requests from the saved repair: open_repair, or --repair.",
            users,
        )
    items = {"item_id": history.item_ids, "popularity": history.popularity}
    items |= {"group": np.array(GROUPS)[history.groups], "price": prices}
    return Repair(reranker, pd.DataFrame(items), k), trials


def halves(test: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows of half of the users, to choose on, and those of the others."""
    users, ids = pd.factorize(test["user_id"], sort=True)
    first = (np.random.default_rng(0).permutation(len(ids)) % 2 == 0)[users]
    if first.all():
        raise UserError("The test has one user, and cannot be halved. Give --validation.")
    return test[first], test[~first]
