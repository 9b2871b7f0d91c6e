"""The fairest re-ranker of given candidates within a budget of accuracy."""

import logging
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.fold import Fold, Shown
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.evaluation.bootstrap import shown_draws
from popbias_pipeline.evaluation.budget import assured_ndcg
from popbias_pipeline.evaluation.comparison import difference
from popbias_pipeline.evaluation.groups import distance
from popbias_pipeline.evaluation.metrics import metric_values, objective, user_ndcg
from popbias_pipeline.rerankers import AutoReranker, ExposureCalibration, Reranker
from popbias_pipeline.rerankers.auto import Dial

log = logging.getLogger(__name__)

MARKS = 0.25, 0.5, 0.75, 1
HALVINGS = 5
RESAMPLES = 60
DISTANCE = "group_distance"


class Found(NamedTuple):
    rerankers: list[Reranker]
    table: pd.DataFrame
    best: int


def turned(dial: Dial, share: float) -> Reranker:
    reranker, setting = dial
    if setting is None:
        return reranker
    return reranker.model_copy(update={setting: round(share * getattr(reranker, setting), 3)})


class _Bench:
    """Prices are learnt from all users, but only those with a test row are scored."""

    def __init__(self, candidates: Lists, history: Dataset, fold: Fold, k: int) -> None:
        self.candidates, self.history, self.fold, self.k = candidates, history, fold, k
        self.judged = candidates.block(fold.per_user[candidates.users] > 0)
        self.untreated = self.ndcg(fold.match_indices(self.judged).top(k))
        self.prices: dict[Reranker, np.ndarray] = {}

    def ndcg(self, top: Shown) -> np.ndarray:
        return user_ndcg(self.fold, top, self.k)[self.judged.users]

    def show(self, reranker: Reranker) -> Shown:
        return self.fold.match_indices(self.lists(reranker, self.judged))

    def lists(self, reranker: Reranker, candidates: Lists) -> Lists:
        full, strength = reranker, 1.0
        if isinstance(reranker, ExposureCalibration):  # one fit serves every strength
            full, strength = reranker.model_copy(update={"strength": 1.0}), reranker.strength
        if full not in self.prices:
            self.prices[full] = full.for_length(self.k).prices(self.candidates, self.history)
        return reranker.rerank(candidates, self.history, strength * self.prices[full], self.k)

    def score(self, reranker: Reranker) -> dict[str, float]:
        top, before = self.show(reranker), self.untreated.mean()
        ndcg = self.ndcg(top)
        after = {"ndcg_loss": ndcg.mean(), "ndcg_loss_at_most": assured_ndcg(ndcg, self.untreated)}
        losses = {name: 1 - value / before if before else np.nan for name, value in after.items()}
        found = losses | metric_values(self.fold, top, self.k)
        if getattr(reranker, "by", None) == "group":
            history, members = self.history, self.history.membership.shares
            exposure = np.bincount(
                self.lists(reranker, self.candidates).shown, minlength=history.n_items
            )
            found[DISTANCE] = distance(history.popularity @ members, exposure @ members)
        return found


def fairest(
    goal: AutoReranker,
    dials: Iterable[Dial],
    candidates: Lists,
    history: Dataset,
    fold: Fold,
    k: int,
) -> Found:
    """Turn up each dial until the budget is spent, and take the fairest setting on the way."""
    bench, results = _Bench(candidates, history, fold, k), dict[Reranker, dict[str, float]]()

    def affordable(dial: Dial, share: float) -> bool:
        if (reranker := turned(dial, share)) not in results:
            results[reranker] = bench.score(reranker)
        return results[reranker]["ndcg_loss_at_most"] <= goal.max_ndcg_loss + 1e-9

    for dial in dials:
        if not affordable(dial, 0):
            continue
        if (high := next((mark for mark in MARKS if not affordable(dial, mark)), None)) is not None:
            low = high - MARKS[0]
            for _ in range(HALVINGS):
                middle = (low + high) / 2
                low, high = (middle, high) if affordable(dial, middle) else (low, middle)

    metric = DISTANCE if goal.by == "group" else goal.metric
    rerankers, table = list(results), pd.DataFrame(results.values())
    within = table[table["ndcg_loss_at_most"] <= goal.max_ndcg_loss + 1e-9].dropna(subset=metric)
    if within.empty:
        log.warning("No treatment is known to keep the budget, so the cheapest is taken")
        return Found(rerankers, table, int(table["ndcg"].argmax()))
    best = objective(metric, within[metric]).idxmax()
    if metric == "ieo":
        best = _lowest_gap_among_equals(best, within, rerankers, bench)
    words = "Chose %s, of %d: on validation it costs %.1f%% of NDCG, and %s is %.3f"
    loss, value = table.loc[best, ["ndcg_loss", metric]]
    log.info(words, rerankers[best].label, len(table), 100 * loss, metric, value)
    return Found(rerankers, table, best)


def _lowest_gap_among_equals(
    best: int, within: pd.DataFrame, rerankers: list[Reranker], bench: _Bench
) -> int:
    """On sparse data IEO hardly moves, and its highest value is luck."""

    def draws(row: int) -> list[pd.DataFrame]:
        return [shown_draws(bench.fold, bench.show(rerankers[row]), bench.k, RESAMPLES)[["ieo"]]]

    highest = draws(best)
    # The error of a difference is at most twice that of either side, so the rest need no draws.
    near = within["ieo"] >= within["ieo"][best] - 4 * highest[0]["ieo"].std()
    by_gap = within["opportunity_gap"][near].abs().sort_values(kind="stable").index
    return next(r for r in by_gap if difference(draws(r), highest)["verdict"][0] == "unclear")
