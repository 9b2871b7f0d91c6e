"""Balance: equal chances of a hit, across bands of popularity, items or suppliers."""

from collections.abc import Callable
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field
from scipy import sparse

from popbias_pipeline.core.blocks import blocks, in_threads, progress
from popbias_pipeline.core.ids import lookup
from popbias_pipeline.core.lazy import Lazy
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.fold import Fold, values_of
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.rerankers.base import USERS_PER_BLOCK, USUAL_K, Reranker, best_by
from popbias_pipeline.rerankers.calibration import Calibration

kernels = Lazy("popbias_pipeline.rerankers.kernels")

# Added to every rate, as a share of the mean. It bounds the multiplier of a cell that the
# candidates can hardly serve, which would otherwise fill the lists with hopeless items.
CUSHION = 2
PRIOR_ROWS = 4  # about one later purchase, in training rows: a small cell starts at the mean rate
PRIOR_BUYERS = 5  # who draw an item's usual value toward that of all items
PARTS = 8  # of the users, side by side. Each part counts hits over the whole catalog.
ROUNDS = 30
FIRST_STEP = 0.3
GROWTH = 1.2
SHRINKING = 0.5
SETTLED = 0.01  # a move that changes a multiplier by under a hundredth
ROOM = 0.98  # of the cap on an item's lists, so that it holds for users outside a sample too
ITEMS_PER_LEADER = 200  # of so many items, one is among the most shown
FIRST_RISE = 0.01  # of the price of an item that is still over the cap


class _Cells(NamedTuple):
    """Sets of items whose hit rates are to be equal."""

    members: sparse.csr_array  # items x cells, with rows that sum to 1
    demand: np.ndarray  # each cell's expected share of the later rows
    has_candidates: np.ndarray

    @classmethod
    def of(cls, members: sparse.csr_array, demand: np.ndarray, chances: np.ndarray) -> "_Cells":
        """From the cells' demand in any unit, and the sum of each item's chances."""
        return cls(members, demand / (demand.sum() or 1), chances @ members > 0)

    def log_rates(self, hits: np.ndarray, prior: float) -> np.ndarray:
        """About the logarithm of each cell's rate over the mean, from the items' expected hits."""
        shares = hits @ self.members / (hits.sum() or 1)
        rates = np.where(self.has_candidates, (shares + prior) / (self.demand + prior), 1)
        return (1 + CUSHION) * np.log((rates + CUSHION) / (1 + CUSHION))


class Balance(Reranker):
    """Each user gets the top k by their chance of a hit times the multiplier of the item's cell.

    A cell's rate is its expected hits over its demand, and its multiplier is about
    `rate ** -strength`. So a cell is lifted only while it lags, and no strength overshoots.
    An item's price is minus the logarithm of its multiplier, plus any surcharge that keeps it
    within its cap of lists.
    """

    kind: str = "balance"
    strength: float = Field(1, ge=0, le=16)
    by: Literal["popularity", "item", "group"] = "popularity"
    # Chances are weighed by what a buyer usually spends on the item, to this power.
    value_power: float = Field(0, ge=0, le=1)
    reorder: bool = True

    uses_history: ClassVar[bool] = False
    _calibration: Calibration | None = None

    @property
    def calibration(self) -> Calibration | None:
        """What it has learnt on validation rows. That is no setting, and is stored apart."""
        return self._calibration

    def with_calibration(self, calibration: Calibration) -> Self:
        """A copy that has learnt this."""
        fitted = self.model_copy()
        fitted._calibration = calibration
        return fitted

    @property
    def label(self) -> str:
        """Its strength, and the other settings that are not its defaults."""
        settings = self.model_dump(exclude_defaults=True, exclude={"kind"})
        return self._label_of({"strength": float(self.strength)} | settings)

    @property
    def needs_later_rows(self) -> bool:
        """It does, until it has a calibration."""
        return self.calibration is None

    def calibrated(self, candidates: Lists | None, fold: Fold | None, are_chances: bool) -> Self:
        """With what a fold teaches, or with the usual calibration where there is none."""
        if self.calibration is not None:
            return self
        calibration = Calibration.usual(are_chances)
        if fold is not None and candidates is not None:
            eligible = self.eligible(candidates, fold.dataset)
            calibration = Calibration.learnt(eligible, fold, are_chances)
        return self.with_calibration(calibration)

    def prices(self, candidates: Lists, history: Dataset) -> np.ndarray:
        """The prices where the candidates' own order is the original list."""
        return self.prices_against(candidates, candidates, history)

    def prices_against(self, original: Lists, candidates: Lists, history: Dataset) -> np.ndarray:
        """The prices at which each cell's multiplier and its rate agree, within the cap."""
        calibration = (self.calibration or Calibration()).for_pool(history)
        width = candidates.items.shape[1]
        k = min(self.k or USUAL_K, width)
        slots = self.discovery_slots(original, history)
        outcome = _outcome_of_prices(candidates, history, slots, calibration)
        prices = np.zeros(history.n_items)
        cap = _caps(self.eligible(original, history).first(k), outcome(prices, k).lists)
        if not self.strength:
            return _within_cap(prices, lambda prices: outcome(prices, k).lists, cap)
        if self.value_power:  # it sets in with the strength, so that strength 0 changes no list
            prices -= self.value_power * min(self.strength, 1) * _log_values(history)
        cells = self._cells(outcome(prices, width).hits, candidates, calibration, history)
        prior = PRIOR_ROWS / history.popularity.sum()

        of_cells = _Prices(len(cells.demand))
        surcharges = _Prices(history.n_items)
        for _ in progress(range(ROUNDS), "round"):
            hits, lists = outcome(prices + cells.members @ of_cells.values + surcharges.values, k)
            errors = self.strength * cells.log_rates(hits, prior) - of_cells.values
            of_cells.move(errors - errors @ cells.demand)  # a constant would change no list
            excess = np.log((lists + 1) / (ROOM * cap + 1))
            surcharges.move(np.maximum(excess, -surcharges.values))
            if of_cells.have_settled and surcharges.have_settled:
                break
        cell_prices = of_cells.values
        if self.by == "popularity":
            # An item that is added later has no price, and so is lifted as the rarest are.
            cell_prices -= cell_prices[cells.has_candidates.argmax()]
            cell_prices[~cells.has_candidates] = 0
        prices += cells.members @ cell_prices + surcharges.values
        return _within_cap(prices, lambda prices: outcome(prices, k).lists, cap)

    def choose(self, candidates: Lists, history: Dataset, prices: np.ndarray, k: int) -> Lists:
        """The best k by worth times multiplier."""
        calibration = self.calibration or Calibration()
        log_worth = calibration.log_worth(candidates, history.are_reorders(candidates))
        return best_by(candidates, log_worth - prices[candidates.items], k)

    def with_spare_discoveries(
        self, candidates: Lists, history: Dataset, prices: np.ndarray, k: int
    ) -> Lists:
        """All candidates: a worth may come from a rank, which taking some away would change."""
        return self.choose(candidates, history, prices, candidates.items.shape[1])

    def _cells(
        self, chances: np.ndarray, candidates: Lists, calibration: Calibration, history: Dataset
    ) -> _Cells:
        """`chances` has each item's expected hits, were all candidates shown."""
        item_demand = calibration.item_demand(history)
        if history.pool is not None:
            item_demand = _demand_in_pool(chances, candidates, calibration, history)
        if self.by == "group":
            groups = history.catalog.membership.shares
            return _Cells.of(groups, item_demand @ groups, chances)
        bands = calibration.bands(history.popularity_now)
        in_band = sparse.eye_array(len(calibration.demand), format="csr")[bands]
        band_demand = item_demand @ in_band
        band_demand[0] += calibration.new_demand
        if self.by == "popularity":
            return _Cells.of(in_band, band_demand, chances)
        # Within its band, an item's demand lies between what its chances and its past say.
        weights = np.sqrt(chances * np.maximum(history.popularity_now, 1))
        totals = weights @ in_band
        scales = band_demand / np.where(totals > 0, totals, 1)
        alone = sparse.eye_array(history.n_items, format="csr")
        return _Cells.of(alone, weights * scales[bands], chances)


class _Outcome(NamedTuple):
    """Each item's expected hits, and the number of lists that it is in."""

    hits: np.ndarray
    lists: np.ndarray


def _outcome_of_prices(
    candidates: Lists, history: Dataset, slots: np.ndarray, calibration: Calibration
) -> Callable[[np.ndarray, int], _Outcome]:
    """A function from the items' prices, and a length of list, to what the lists then are."""
    items = np.require(candidates.items, np.int32, ["C", "W"])
    is_reorder = np.empty(items.shape, bool)
    log_worth = np.empty(items.shape, np.float32)
    for rows in blocks(len(items), USERS_PER_BLOCK):  # so that no wider copy of all is made
        is_reorder[rows] = history.are_reorders(candidates.block(rows))
        log_worth[rows] = calibration.log_worth(candidates.block(rows), is_reorder[rows])
    by_band = np.array([calibration.discovery_hits, calibration.reorder_hits])
    hits_per_worth = by_band[:, calibration.bands(history.popularity_now)]

    def outcome(prices: np.ndarray, k: int) -> _Outcome:
        prices = prices.astype(np.float32)

        def of_block(rows: slice) -> np.ndarray:
            lists = items[rows], log_worth[rows], is_reorder[rows], slots[rows]
            return kernels.shown_worth(*lists, prices, k)

        size = max(-(-len(items) // PARTS), USERS_PER_BLOCK // 2)
        shown = np.sum(in_threads(of_block, len(items), size, "block of users"), axis=0)
        return _Outcome(np.sum(shown[:2] * hits_per_worth, axis=0), shown[2])

    return outcome


def _demand_in_pool(
    chances: np.ndarray, candidates: Lists, calibration: Calibration, history: Dataset
) -> np.ndarray:
    """Where users may only get the items that they rated, those hold all the demand.

    Each is taken to be liked as often as a candidate of its band.
    """
    assert history.pool is not None
    bands = calibration.bands(history.popularity_now)
    sums = np.bincount(bands, chances)
    chance = sums / np.maximum(np.bincount(bands[candidates.shown], minlength=len(sums)), 1)
    return np.bincount(history.pool.indices, minlength=history.n_items) * chance[bands]


class _Prices:
    """Prices on their way to a fixed point.

    Where scores lie close together, a small change of a price moves many places. So each price has
    a step of its own, which grows until it passes its aim and then shrinks.
    """

    def __init__(self, count: int) -> None:
        self.values = np.zeros(count)
        self._errors = np.zeros(count)
        self._steps = np.full(count, FIRST_STEP)

    @property
    def have_settled(self) -> bool:
        """Whether the last move was too small to matter."""
        return bool(np.minimum(np.abs(self._errors), self._steps).max() < SETTLED)

    def move(self, errors: np.ndarray) -> None:
        """Go by at most one step toward the values that lie `errors` away."""
        self._steps *= np.where(errors * self._errors < 0, SHRINKING, GROWTH)
        self._errors = errors
        self.values += errors.clip(-self._steps, self._steps)


def _caps(original: Lists, untreated: np.ndarray) -> np.ndarray:
    """The most lists that each item may be in, from the number that it is in `untreated`.

    No item may pass the original's most shown one. Nor may one of the most shown gain lists, as it
    would when the few items above it give way.
    """
    caps = np.full(len(untreated), np.bincount(original.shown, minlength=1).max())
    leaders = np.argsort(-untreated, kind="stable")[: len(untreated) // ITEMS_PER_LEADER]
    caps[leaders] = np.minimum(caps, untreated)[leaders]
    return caps


def _within_cap(
    prices: np.ndarray, lists_under: Callable[[np.ndarray], np.ndarray], cap: np.ndarray
) -> np.ndarray:
    """The prices, raised until no item is in more than `cap` lists that could do without it."""
    prices = prices.astype(np.float32)
    rises = np.full(len(prices), FIRST_RISE, np.float32)
    for _ in range(2 * ROUNDS):
        is_over = lists_under(prices) > cap
        if not is_over.any():
            break
        prices[is_over] += rises[is_over]
        rises[is_over] *= GROWTH
    return prices


def _log_values(history: Dataset) -> np.ndarray:
    """The logarithm of what a purchase of each item is usually worth, against that of any item."""
    rows = history.train
    values = values_of(rows, history.catalog.table)
    if values is None or not (values > 0).any():
        return np.zeros(history.n_items)
    is_priced = values > 0
    per_purchase = (values / np.asarray(rows.get("count", 1)))[is_priced]
    items = lookup(rows["item_id"], history.item_ids)[is_priced]
    sums = np.bincount(items, per_purchase / per_purchase.mean(), history.n_items)
    buyers = np.bincount(items, minlength=history.n_items)
    return np.log((sums + PRIOR_BUYERS) / (buyers + PRIOR_BUYERS))
