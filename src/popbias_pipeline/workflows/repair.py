"""Another system's repair, from its files: fitted, and audited against the original lists."""

import logging
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd

from popbias_pipeline.core.ids import lookup
from popbias_pipeline.data.candidates import Candidates
from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.settings import checked_length
from popbias_pipeline.io.columns.tables import source_of
from popbias_pipeline.io.inputs.exclusions import read_exclusions
from popbias_pipeline.recommender.fitting import FEWEST_USERS, FittedRepair, fit_repair
from popbias_pipeline.recommender.options import Options, Schema
from popbias_pipeline.recommender.preparation import Prepared, Table, prepare_files, validation_rows
from popbias_pipeline.recommender.reading import read_candidates
from popbias_pipeline.recommender.repair import RERANKED, Repair, Served
from popbias_pipeline.recommender.requests import Occasion
from popbias_pipeline.rerankers import AutoReranker
from popbias_pipeline.selection.folds import is_in_first_half
from popbias_pipeline.workflows.audit import Audited, audit_lists
from popbias_pipeline.workflows.chosen_rows import USED_TO_CHOOSE, without_chosen_rows
from popbias_pipeline.workflows.stock import stale_promotion
from popbias_pipeline.workflows.treatment import Treatment

log = logging.getLogger(__name__)


class Shop(NamedTuple):
    """Another recommender, known by its files: what it learnt from, what followed, its scores."""

    prepared: Prepared
    candidates: Candidates
    lowest_is_best: bool
    excluded: list[str] | None


class RepairFacts(NamedTuple):
    """What the audit of a repair knows beyond its lists."""

    fitted: FittedRepair
    left_out: Mapping[str, int]  # the candidates that neither it nor the original lists, by cause
    excluded: list[str]
    reachable: pd.Series  # by item, the test rows that are among their user's candidates


def read_shop(
    train: Table,
    candidates: Table,
    options: Options,
    *,
    rescore: bool = False,
    test: Table | None = None,
    validation: Table | None = None,
    requests: Table | None = None,
    exclude: Any = None,
) -> Shop:
    """Read all that a repair is fitted on. Only one that re-scores needs the order of train."""
    prepared = prepare_files(train, test, options, validation, rescore, requests)
    parts = prepared.parts
    source = source_of(candidates, "the candidates")
    options = prepared.options
    given, reading = read_candidates(source, options, parts.train, parts.requests, scored=True)
    excluded = exclusions_of(exclude, given, prepared.dataset.item_ids, options)
    lists = options.lists.model_copy(update={"by": "rank" if reading.by_rank else "score"})
    options = options.model_copy(update={"lists": lists})
    prepared = prepared._replace(readings=[*prepared.readings, reading], options=options)
    return Shop(prepared, given, reading.lowest_is_best and not reading.by_rank, excluded)


def exclusions_of(
    exclude: Any, candidates: Candidates, items: pd.Index, options: Options
) -> list[str] | None:
    """The ids to exclude, if any are given. They must be spelt as the items' or candidates' are."""
    if exclude is None:
        return None
    known = items.union(pd.Index(candidates.rows["item_id"].unique()))
    return read_exclusions(exclude, known, options.exclude)


def fit_for(shop: Shop, treatment: Treatment, k: int) -> tuple[FittedRepair, Shop]:
    """Fit a repair. The shop comes back without any test rows that the repair was chosen on."""
    k = checked_length(k, math.inf)
    prepared = shop.prepared
    test = prepared.parts.test
    has_validation = prepared.log.given_validation is not None
    judged = (lookup(shop.candidates.askers, test["user_id"]) >= 0).sum()
    has_rows = has_validation or judged >= FEWEST_USERS
    cell = treatment.cell(has_rows, shop.lowest_is_best)
    assert cell.reranker
    can_learn = treatment.rescore or cell.reranker.needs_later_rows
    needs_rows = isinstance(cell.reranker, AutoReranker) or (can_learn and has_rows)
    rows = None
    if has_validation and needs_rows:
        rows = validation_rows(prepared)
    elif has_validation:
        raise UserError("Validation rows serve only to meet a budget. Give max_ndcg_loss too.")
    elif needs_rows:
        if test.empty:
            raise UserError("A budget needs rows to choose on. Give --validation or --test.")
        log.info("Choosing on half of the test's users; the others tell the cost")
        chooses = is_in_first_half(test)
        rows = test[chooses]
        prepared = prepared.without_test_rows(chooses, USED_TO_CHOOSE)
    schema = Schema.of(prepared.options, shop.lowest_is_best, prepared.until)
    fitted = fit_repair(cell, prepared.dataset, shop.candidates, k, schema, rows, shop.excluded)
    return fitted, shop._replace(prepared=prepared)


def repaired_lists(shop: Shop, repair: Repair, k: int, shown: Any = None) -> Served:
    """The lists and, given a test, those to compare. It warns if they have more unsold items."""
    prepared = shop.prepared
    evaluation = prepared.options.evaluation
    depth = max(evaluation.cutoffs) if prepared.log.given_test is not None else 0
    served = repair.lists_of(shop.candidates, k, Occasion(shop.excluded, shown), depth)
    before = shop.candidates.rows.query("rank <= @k")["item_id"]
    after = served.systems[RERANKED].rows["item_id"]
    if words := stale_promotion(before, after, prepared.log.last_sales, evaluation.stale_days):
        prepared.readings[0].warn([f"the repair {words}"])
    return served


def audit_repair(shop: Shop, fitted: FittedRepair, served: Served) -> tuple[Audited, RepairFacts]:
    """Score a repair's lists against the original ones, which lack what it leaves out."""
    prepared = without_chosen_rows(shop.prepared, fitted.repair.chosen_on, "the repair")
    pair = ["user_id", "item_id"]
    wanted = prepared.parts.test[pair]
    wanted = wanted.assign(user_id=shop.candidates.keys_of(wanted["user_id"]))
    reachable = wanted.merge(shop.candidates.rows[pair].drop_duplicates())["item_id"].value_counts()
    facts = RepairFacts(fitted, served.left_out, shop.excluded or [], reachable)
    return audit_lists(prepared, served.systems, {}), facts
