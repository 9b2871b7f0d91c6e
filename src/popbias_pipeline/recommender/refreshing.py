"""A repair, brought up to date. What was chosen stays, and what was counted is counted again."""

from dataclasses import replace
from typing import TypeVar

from threadpoolctl import threadpool_limits

from popbias_pipeline.data.candidates import Candidates, sampled
from popbias_pipeline.data.dataset import NO_ROWS, Dataset
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.data.popularity import with_popularity_now
from popbias_pipeline.errors import UserError
from popbias_pipeline.io.columns.matching import require_match
from popbias_pipeline.models import External, Task
from popbias_pipeline.recommender.requests import Occasion, indexed, without_longest_tails
from popbias_pipeline.recommender.saving import Fitted
from popbias_pipeline.recommender.serving import Listable, listable, rescored

R = TypeVar("R", bound=Fitted)

LEAST_ROWS = 0.5  # of the most that the repair has known, for a newer train to be whole


def needs_refresh(repair: Fitted, train: Dataset, until: float | None, force: bool) -> bool:
    """Whether a train, which ends at `until`, is later or larger than the one that a repair knows.

    One that seems to hold only the latest rows is refused. With `force`, any other train will do.
    """
    pairs = train.popularity.sum()
    known_pairs = repair.dataset.popularity.sum()
    known_until = repair.schema.known_until or repair.dataset.cut.clock
    later = 0 if until is None or known_until is None else until - known_until
    if force:
        return bool(later or pairs != known_pairs)
    if later <= 0 and pairs <= known_pairs:
        return False
    if pairs < LEAST_ROWS * (most := max(repair.schema.most_pairs, known_pairs)):
        raise UserError(
            f"This train is newer than the repair's, but has {pairs:,} pairs of user and item "
            f"where an earlier one had {most:,}. Is it whole? If so, give --force, or force=True."
        )
    return True


def refreshed(
    repair: R,
    train: Dataset,
    until: float | None,
    candidates: Candidates,
    excluded: list[str] | None,
    force: bool = False,
) -> R:
    """With the popularity, demand, clock and items of `train`, and prices that fit them.

    The trees, their join with the other system's rank, the calibration and the strength are kept.
    Unless it `needs_refresh`, the repair itself comes back.
    """
    if not needs_refresh(repair, train, until, force):
        return repair
    cell = repair.cell
    assert isinstance(cell.model, External)
    require_match("item of the candidates", candidates.rows["item_id"], train.item_ids, "train")
    training = cell.own(_as_fitted(train.training, repair))
    earlier = 0 if force else max(repair.schema.most_pairs, repair.dataset.popularity.sum())
    known = {"known_until": until, "most_pairs": int(max(earlier, training.popularity.sum()))}
    sample = without_longest_tails(candidates.only(sampled(candidates.askers)).by_request())
    with threadpool_limits(1):  # so that sums round alike on any machine
        weights = repair.weights
        if cell.model.rescore:
            task = Task(training, [], cell.mining, cell.objective, 0)
            weights = weights | cell.model.rescore.sources(task)
        schema = repair.schema.model_copy(update=known)
        fresh = replace(
            repair, dataset=training, weights=weights, prices=repair.prices[:0], schema=schema
        )
        given = listable(fresh, indexed(sample, training), Occasion(excluded))
        return priced(fresh, given, rescored(fresh, given))


def priced(repair: R, given: Listable, candidates: Lists) -> R:
    """The repair with prices for these candidates, and without its users' rows.

    The candidates' own new items stay in its catalog only if they have prices.
    """
    prices = repair.cell.prices(candidates, given.dataset, repair.k, given.lists)
    has_prices = prices[repair.dataset.n_items :].any()
    catalog = (given.dataset if has_prices else repair.dataset).catalog
    kept = replace(repair.dataset.with_histories(NO_ROWS), catalog=catalog)
    return replace(repair, dataset=kept, prices=prices[: kept.n_items])


def _as_fitted(newer: Dataset, repair: Fitted) -> Dataset:
    """The clock is read if it was in the fit, and only then. With no item table, the old serves."""
    older = repair.dataset
    cut = older.cut.model_copy(update={"end": newer.cut.end})
    has_recent = older.catalog.recent is not None  # else its bands were learnt on the plain count
    if (older.cut.clock is not None and not newer.ordered) or (has_recent and cut.date is None):
        raise UserError("This repair reads the clock, so its train needs times, as its first had.")
    catalog = replace(newer.catalog, recent=None)
    if has_recent:
        half_life = repair.schema.options.evaluation.half_life_days
        stats = with_popularity_now(catalog.stats, newer.train, cut, half_life)
        catalog = replace(catalog, recent=stats["popularity_now"].to_numpy())
    if catalog.table.empty:
        catalog = replace(catalog, table=older.catalog.table)
    return replace(newer, catalog=catalog, cut=cut, repeatable=older.repeatable)
