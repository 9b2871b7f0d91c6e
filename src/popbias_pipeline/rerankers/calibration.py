"""What later rows teach `balance`: where demand lies, and what a candidate is worth."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator
from scipy.special import logsumexp

from popbias_pipeline.core.spec import Spec
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.fold import Fold, has
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.evaluation.opportunity import N_BANDS, bands_of

BEST = 60  # of a user's candidates, among which hits are set against expected hits
MOST_USERS = 20_000
FEWEST_HITS = 20
PRIOR_HITS = 10  # that draw a band's ratio toward that of all bands
LASTING_ERROR = 1.5  # the factor by which a retrained model may still misjudge a band
RANK_POWERS = np.linspace(0.1, 2, 39)
SCORE_POWERS = 0.5, 1, 1.5, 2, 3, 4
LEAST_CHANCE = 1e-30
ByBand = tuple[Annotated[float, Field(ge=0)], ...]


class Calibration(Spec):
    """Its defaults stand in where there are no later rows to learn from.

    A band is a stretch of `places_of`, so that it carries over to a log that has grown.
    """

    edges: ByBand = tuple(band / N_BANDS for band in range(1, N_BANDS))
    demand: ByBand = (1.0,) * N_BANDS  # a band's share of later rows over that of training rows
    new_demand: float = Field(0, ge=0, le=1)  # the share of later rows whose item is new
    # A candidate is worth `rank ** -rank_power`. With none, its score is its chance already.
    rank_power: float | None = Field(0.6, gt=0)
    # Where set, it takes the place of that: a candidate's score over its list's best, to this
    # power.
    score_power: float | None = Field(None, gt=0)
    reorder_worth: float = Field(5, gt=0)  # against a discovery with the same rank or score
    discovery_hits: ByBand = (1.0,) * N_BANDS  # for each unit of worth
    reorder_hits: ByBand = (1.0,) * N_BANDS

    @model_validator(mode="after")
    def _one_value_a_band(self) -> Self:
        sizes = {len(self.demand), len(self.discovery_hits), len(self.reorder_hits)}
        if sizes != {len(self.edges) + 1}:
            raise ValueError("needs one value for each band")
        return self

    @classmethod
    def usual(cls, are_chances: bool) -> Self:
        """Demand follows popularity, and a chance is what it says."""
        return cls(rank_power=None, reorder_worth=1) if are_chances else cls()

    @classmethod
    def learnt(cls, candidates: Lists, fold: Fold, are_chances: bool) -> Self:
        """From the candidates that were made for a fold's data set, and the rows that followed."""
        rows = np.random.default_rng(0).permutation(len(candidates.users))[:MOST_USERS]
        sample = candidates.block(rows)
        is_real = sample.scores > -np.inf
        users = np.broadcast_to(sample.users[:, None], is_real.shape)
        is_hit = has(fold.relevant, users.ravel(), sample.items.ravel()).reshape(is_real.shape)
        is_hit &= is_real
        found = cls.usual(are_chances).model_copy(update=_demand_of(fold))
        if is_hit.sum() < FEWEST_HITS:
            return found
        is_reorder = fold.dataset.are_reorders(sample)
        if not are_chances:
            power = _rank_power(is_real, is_hit, is_reorder)
            found = found.model_copy(update={"rank_power": power})
        if not are_chances and fold.dataset.cut.rule.task != "user":
            found = found._by_scores_if_likelier(sample, is_hit)

        is_counted = is_real & (np.arange(is_real.shape[1]) < BEST)
        worth = np.exp(found.log_worth(sample, np.zeros_like(is_reorder)))
        bands = found.bands(fold.popularity_now)[sample.items]
        n_bands = len(found.demand)
        cells = (is_reorder * n_bands + bands)[is_counted]
        hits = np.bincount(cells, is_hit[is_counted], 2 * n_bands).reshape(2, n_bands)
        expected = np.bincount(cells, worth[is_counted], 2 * n_bands).reshape(2, n_bands)
        overall = (hits.sum() + 1) / expected.sum()
        of_discoveries, of_reorders = (
            _drawn_toward(overall, hits[kind].sum(), expected[kind].sum()) for kind in range(2)
        )
        reorder_worth = float(of_reorders / of_discoveries)
        discovery_hits = _drawn_toward(of_discoveries, hits[0], expected[0])
        reorder_hits = _drawn_toward(of_reorders, hits[1], expected[1]) / reorder_worth
        learnt = {
            "reorder_worth": reorder_worth,
            "discovery_hits": tuple(discovery_hits.tolist()),
            "reorder_hits": tuple(reorder_hits.tolist()),
        }
        return found.model_copy(update=learnt)

    def _by_scores_if_likelier(self, candidates: Lists, is_hit: np.ndarray) -> Self:
        """Counts of orders tell more than their ranks do: how far a candidate lags the best."""
        if (candidates.scores[candidates.scores > -np.inf] <= 0).any():
            return self

        def likelihood(calibration: Calibration) -> float:
            log_worth = calibration.log_worth(candidates, np.zeros_like(is_hit))
            return float(log_worth[is_hit].sum() - is_hit.sum() * logsumexp(log_worth))

        options = [self.model_copy(update={"score_power": power}) for power in SCORE_POWERS]
        return max([self, *options], key=likelihood)

    def after_retraining(self) -> Self:
        """For a model of chances that has since learnt from the rows that this was learnt on.

        A band that those rows showed to be far off is mended in that model, and must not be mended
        twice. Small errors come from who returns and who does not, and so they last.
        """
        if self.rank_power is not None:
            return self
        bounded = {}
        for name in "discovery_hits", "reorder_hits":
            ratios = np.array(getattr(self, name))
            usual = np.median(ratios)
            bounded[name] = tuple(
                ratios.clip(usual / LASTING_ERROR, usual * LASTING_ERROR).tolist()
            )
        return self.model_copy(update=bounded)

    def for_pool(self, history: Dataset) -> Self:
        """With bands that hold equal parts of the items which users may get, if not all may be."""
        if history.pool is None:
            return self
        edges = _edges(
            history.popularity_now, np.bincount(history.pool.indices, minlength=history.n_items)
        )
        even = dict.fromkeys(
            ("demand", "discovery_hits", "reorder_hits"), (1.0,) * (len(edges) + 1)
        )
        return self.model_copy(update=even | {"edges": edges, "new_demand": 0})

    def bands(self, popularity: np.ndarray) -> np.ndarray:
        """Each item's band. A new item is in the first."""
        return np.searchsorted(self.edges, places_of(popularity))

    def item_demand(self, history: Dataset) -> np.ndarray:
        """Each item's expected share of the later rows. New items' share is not among them."""
        shares = history.popularity_now / history.popularity_now.sum()
        shares *= np.take(self.demand, self.bands(history.popularity_now))
        shares[history.request.unavailable] = 0
        return shares

    def log_worth(self, candidates: Lists, is_reorder: np.ndarray) -> np.ndarray:
        """The logarithm of what each candidate is worth, which is in proportion to its chance."""
        if self.score_power is not None:
            scores = np.maximum(candidates.scores, LEAST_CHANCE)
            worth = self.score_power * np.log(scores / scores[:, :1])
        elif self.rank_power is None:
            worth = np.log(np.maximum(candidates.scores, LEAST_CHANCE))
        else:
            worth = -self.rank_power * np.log(np.arange(1, candidates.items.shape[1] + 1))
        worth = worth + np.log(self.reorder_worth) * is_reorder
        return np.where(candidates.scores > -np.inf, worth, -np.inf).astype(np.float32)


def places_of(popularity: np.ndarray) -> np.ndarray:
    """For each item, the share of training rows with a less popular item, and half of the equal."""
    _, level = np.unique(popularity, return_inverse=True)
    at_level = np.bincount(level, popularity)
    return ((np.cumsum(at_level) - at_level / 2) / at_level.sum())[level]


def _edges(popularity: np.ndarray, demand: np.ndarray) -> tuple[float, ...]:
    """Between the bands that have the items' demand in equal parts."""
    is_wanted = demand > 0
    places = places_of(popularity)[is_wanted]
    tenths = bands_of(popularity, demand)[is_wanted]
    return tuple(
        float(places[tenths < tenth].max() + places[tenths == tenth].min()) / 2
        for tenth in np.unique(tenths)[1:]
    )


def _demand_of(fold: Fold) -> dict[str, object]:
    """The bands that have a fold's later rows in equal parts, and the demand for each."""
    edges = _edges(fold.popularity_now, fold.per_item)
    bands = np.searchsorted(edges, places_of(fold.popularity_now))
    later = fold.per_item / fold.per_item.sum()
    is_known = fold.popularity > 0
    trained = np.bincount(bands, fold.popularity_now / fold.popularity_now.sum())
    demand = np.bincount(bands, later * is_known) / np.where(trained > 0, trained, 1)
    return {
        "edges": edges,
        "demand": tuple(np.where(trained > 0, demand, 1).tolist()),
        "new_demand": float(later[~is_known].sum().clip(max=1)),
        "discovery_hits": (1.0,) * len(demand),
        "reorder_hits": (1.0,) * len(demand),
    }


def _rank_power(is_real: np.ndarray, is_hit: np.ndarray, is_reorder: np.ndarray) -> float:
    """The power of the rank that is likeliest to have given these hits, within each kind."""
    log_ranks = np.log(np.arange(1, is_real.shape[1] + 1))
    worths = np.exp(-np.outer(RANK_POWERS, log_ranks))
    likelihoods = np.zeros(len(RANK_POWERS))
    for is_of_kind in is_real & is_reorder, is_real & ~is_reorder:
        hits = (is_hit & is_of_kind).sum(axis=0)
        if hits.any():
            shares = worths / (worths @ is_of_kind.sum(axis=0))[:, None]
            likelihoods += np.log(shares) @ hits
    return round(float(RANK_POWERS[likelihoods.argmax()]), 2)


def _drawn_toward(usual: float, hits: Any, expected: Any) -> Any:
    """Hits over expected hits, which stays near the `usual` ratio where there are few."""
    return (hits + PRIOR_HITS) / (expected + PRIOR_HITS / usual)
