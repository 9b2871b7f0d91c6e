"""The steps from a repair's candidates to its lists. A fit and a refresh take the first two."""

from typing import NamedTuple

import numpy as np

from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.io.inputs.exclusions import requested_exclusions
from popbias_pipeline.models import External
from popbias_pipeline.models.ranking import discounted
from popbias_pipeline.recommender.requests import Indexed, Occasion, as_seconds, with_request
from popbias_pipeline.recommender.saving import Fitted
from popbias_pipeline.rerankers import Balance, Reranker
from popbias_pipeline.rerankers.outliers import without_outliers

WITHHELD = "excluded or not yet released"
OWN = "already bought, or the request's own"


class Listable(NamedTuple):
    """The candidates that may be listed, their data set, and the others' number by cause."""

    lists: Lists
    dataset: Dataset
    left_out: dict[str, int]


def listable(repair: Fitted, given: Indexed, occasion: Occasion) -> Listable:
    """Every rule of what a repair may list.

    No list has an item that is excluded, is no product, or comes out after the request. Where the
    repair drops them, none has its user's own items, or those of its page or cart.
    """
    lists, dataset, index = given
    schema = repair.schema
    schema.require_exclusions(occasion.exclude)
    withheld = list(schema.options.data.not_products)
    if occasion.exclude is not None:
        withheld += requested_exclusions(occasion.exclude, dataset.item_ids)
    if now := as_seconds(occasion.time) or schema.known_until:
        withheld += repair.dataset.catalog.unreleased(now)
    dataset = with_request(
        dataset, Occasion(withheld or None, occasion.shown, occasion.time), index
    )

    rules = {}
    if len(dataset.request.unavailable):
        rules[WITHHELD] = np.isin(lists.items, dataset.request.unavailable)
    if schema.drops_own:
        rules[OWN] = dataset.has(lists.users[:, None], lists.items)
    left_out = {}
    for cause, is_barred in rules.items():
        left_out[cause] = int(np.count_nonzero(is_barred & (lists.scores > -np.inf)))
        if left_out[cause]:
            lists = Lists(lists.users, lists.items, np.where(is_barred, -np.inf, lists.scores))
    if any(left_out.values()):
        lists = lists.where(lists.scores > -np.inf)
    return Listable(
        Lists(lists.users, lists.items, without_outliers(lists.scores)), dataset, left_out
    )


def rescored(repair: Fitted, given: Listable) -> Lists:
    """Best first by the repair's own model, if it has one, and by what was passed over."""
    model = repair.cell.model
    assert isinstance(model, External)
    candidates = model.rescored(repair.weights, given.dataset, given.lists)
    return discounted(candidates, given.dataset, model.gives_chances)


def treated(
    reranker: Reranker, prices: np.ndarray, given: Listable, candidates: Lists, k: int
) -> Lists:
    """The lists of k that a re-ranker makes of those candidates."""
    dataset = given.dataset
    # A shorter list that was only cut from a longer one would lose its rare and new items.
    if k != reranker.k and (isinstance(reranker, Balance) or reranker.keeps_discoveries(dataset)):
        reranker = reranker.model_copy(update={"k": k})
    return reranker.rerank(candidates, dataset, prices, k, given.lists)
