"""Another system's repair, from its files: fitted, and audited against the original lists."""

import logging
import math
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd
from threadpoolctl import threadpool_limits

from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.settings import checked_length
from popbias_pipeline.io.columns.tables import source_of
from popbias_pipeline.io.inputs.exclusions import read_exclusions
from popbias_pipeline.io.inputs.log_rows import Kind
from popbias_pipeline.io.inputs.requests import ANCHOR, USER
from popbias_pipeline.recommender.fitting import FEWEST_USERS, FittedRepair, fit_repair
from popbias_pipeline.recommender.keyed import Keyed, read_keyed
from popbias_pipeline.recommender.options import Options, Schema
from popbias_pipeline.recommender.preparation import (
    Prepared,
    Table,
    prepare_files,
    validation_rows,
)
from popbias_pipeline.recommender.repair import Repair
from popbias_pipeline.recommender.requests import without_items
from popbias_pipeline.rerankers import AutoReranker
from popbias_pipeline.selection.folds import is_in_first_half
from popbias_pipeline.workflows.audit import Audited, audit_lists
from popbias_pipeline.workflows.blocks import whole_lists
from popbias_pipeline.workflows.chosen_rows import USED_TO_CHOOSE, without_chosen_rows
from popbias_pipeline.workflows.stock import stale_promotion, unreleased_items
from popbias_pipeline.workflows.treatment import Treatment

log = logging.getLogger(__name__)

ORIGINAL, RESCORED, RERANKED = "original", "rescored", "reranked"
PAIR = ["user_id", "item_id"]


class Shop(NamedTuple):
    """Another recommender, known by its files: what it learnt from, what followed, its scores."""

    prepared: Prepared
    table: Keyed  # the candidates, less the items that are excluded or not yet released
    excluded: list[str] | None
    left_out: Counter[str]  # candidates, by cause

    @property
    def candidates(self) -> pd.DataFrame:
        """The candidates of each user or request."""
        return self.by_request(self.table.rows)

    def by_request(self, lists: pd.DataFrame) -> pd.DataFrame:
        """Lists that are keyed as the candidates are, for each user or request."""
        return self.table.by_request(lists, self.prepared.parts.requests)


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
    kind: Kind = "timed split" if rescore else "split"
    prepared = prepare_files(train, test, options, validation, kind, requests)
    options = prepared.options
    source = source_of(candidates, "the candidates")
    if options.split.task == "user":
        rows, reading = whole_lists(source, options, prepared.log.rows, scored=True)
        table = Keyed(USER, rows, prepared.parts.train, reading)
    else:
        table = read_keyed(source, options, prepared.parts.requests, scored=True)
    _, rows, _, reading = table
    catalog = prepared.dataset.catalog
    excluded = None
    if exclude is not None:
        known = pd.Index(rows["item_id"].unique()).union(catalog.ids)
        excluded = read_exclusions(exclude, known, options.exclude)
    in_stock = without_items(rows, excluded or [])
    kept = without_items(in_stock, unreleased_items(catalog, prepared.log.last_sales))
    left_out = Counter(excluded=len(rows) - len(in_stock))
    left_out["not yet released"] = len(in_stock) - len(kept)
    reading.unused["of excluded items"] += left_out["excluded"]
    reading.unused["of items that are not yet released"] += left_out["not yet released"]
    prepared = prepared._replace(readings=[*prepared.readings, reading])
    return Shop(prepared, table._replace(rows=kept), excluded, left_out)


def fit_for(shop: Shop, treatment: Treatment, k: int) -> tuple[FittedRepair, Shop]:
    """Fit a repair. The shop comes back without any test rows that the repair was chosen on."""
    k = checked_length(k, math.inf)
    prepared = shop.prepared
    has_rows = _has_rows_to_choose_on(shop)
    reranker = treatment.cell(has_rows).reranker
    assert reranker
    can_learn = treatment.rescore or reranker.needs_later_rows
    needs_rows = isinstance(reranker, AutoReranker) or (can_learn and has_rows)
    has_validation = prepared.log.given_validation is not None
    rows = None
    if has_validation and needs_rows:
        rows = validation_rows(prepared)
    elif has_validation:
        raise UserError("Validation rows serve only to meet a budget. Give max_ndcg_loss too.")
    elif needs_rows:
        if prepared.parts.test.empty:
            raise UserError("A budget needs rows to choose on. Give --validation or --test.")
        log.info("Choosing on half of the test's users; the others tell the cost")
        chooses = is_in_first_half(prepared.parts.test)
        rows = prepared.parts.test[chooses]
        prepared = prepared.without_test_rows(chooses, USED_TO_CHOOSE)
    schema = Schema.of(prepared.options, shop.table.reading.lowest_is_best, prepared.until)
    if shop.table.key == ANCHOR:  # a batch has each anchor once, whatever its traffic
        depth = shop.table.rows["user_id"].value_counts().mean()
        schema = schema.model_copy(update={"candidates": depth})
    cell = treatment.cell(rows is not None, shop.table.reading.lowest_is_best)
    with threadpool_limits(1):  # so that sums round alike on any machine
        fitted = fit_repair(cell, prepared.dataset, shop.candidates, k, schema, rows, shop.excluded)
    return fitted, shop._replace(prepared=prepared)


def _has_rows_to_choose_on(shop: Shop) -> bool:
    """Whether there are validation rows, or test rows of enough of these users to be halved."""
    if shop.prepared.log.given_validation is not None:
        return True
    users = shop.candidates["user_id"].drop_duplicates()
    return users.isin(shop.prepared.parts.test["user_id"]).sum() >= FEWEST_USERS


def repaired_lists(shop: Shop, repair: Repair, k: int, shown: Any = None) -> pd.DataFrame:
    """The lists, keyed as the candidates are. It warns if they have more unsold items."""
    _, candidates, histories, _ = shop.table
    lists = repair.lists_of(candidates, histories, k, exclude=shop.excluded, shown=shown)
    before = candidates["item_id"][candidates["rank"] <= k]
    days = shop.prepared.options.evaluation.stale_days
    if words := stale_promotion(before, lists["item_id"], shop.prepared.log.last_sales, days):
        shop.prepared.readings[0].warn([f"the repair {words}"])
    return lists


def audit_repair(
    shop: Shop, fitted: FittedRepair, lists: pd.DataFrame, k: int
) -> tuple[Audited, RepairFacts]:
    """Score a repair's `lists` against the original ones, which lack what it leaves out."""
    repair = fitted.repair
    prepared = without_chosen_rows(shop.prepared, repair.chosen_on, "the repair")
    _, candidates, histories, _ = shop.table
    assert histories is not None
    keyed = {ORIGINAL: as_served(candidates, repair, histories)}
    left_out = shop.left_out + Counter({"already bought": len(candidates) - len(keyed[ORIGINAL])})
    if repair.model.rescore:
        keyed[RESCORED] = repair.lists_of(
            candidates, histories, k, exclude=shop.excluded, treated=False
        )
    keyed[RERANKED] = lists
    systems = {name: shop.by_request(rows) for name, rows in keyed.items()}
    original = systems[ORIGINAL]
    reachable = prepared.parts.test[PAIR].merge(original[PAIR].drop_duplicates())["item_id"]
    facts = RepairFacts(fitted, left_out, shop.excluded or [], reachable.value_counts())
    pages = keyed if shop.table.key == ANCHOR else {}
    return audit_lists(prepared, systems, {})._replace(pages=pages), facts


def as_served(candidates: pd.DataFrame, repair: Repair, train: pd.DataFrame) -> pd.DataFrame:
    """The original lists, less their users' own items if the repair leaves those out."""
    if not repair.leaves_out_bought:
        return candidates
    original = candidates.merge(train[PAIR], how="left_anti")
    return original.assign(rank=original.groupby("user_id")["rank"].rank().astype(int))
