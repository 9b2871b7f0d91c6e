"""Another system, as a source of candidates."""

from collections.abc import Sequence
from typing import ClassVar, Literal

import numpy as np
from scipy.special import expit

from popbias_pipeline.core.blocks import in_threads
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.fold import Fold, has
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.errors import UserError
from popbias_pipeline.mining import Recency
from popbias_pipeline.models.base import Fit, Model, Scorer, Task, Weights, loss_table
from popbias_pipeline.models.two_stage import TwoStage
from popbias_pipeline.models.two_stage.scorer import FILLER, ChanceScorer

# The log odds of a hit are these four times: 1, our log odds, the logarithm of the other system's
# rank, and whether the candidate is ours alone. With no rows to learn them on, they are a guess.
# A join that was learnt has a second row, for re-orders.
USUAL_JOIN = np.array([[0.5, 0.9, -0.25, 0]], np.float32)
FEWEST_HITS = 20
MOST_USERS = 5000  # whom the join is learnt from
USERS_PER_BLOCK = 512


class External(Model):
    """The model of a repair: its scored candidates come with each request.

    With `rescore`, each gets its chance of a hit: that model's, joined with the other system's
    rank. With `add_candidates`, that model's own candidates stand beside them.
    """

    kind: str = "external"
    best: Literal["highest", "lowest"] = "highest"  # of the scores
    rescore: TwoStage | None = None
    add_candidates: bool = False

    takes: ClassVar = ()

    @property
    def gives_chances(self) -> bool:
        """It does if it re-scores."""
        return self.rescore is not None

    @property
    def label(self) -> str:
        """Whose candidates it has, and the model that re-scores them."""
        if self.rescore is None:
            return self._label_of({"best": self.best} if self.best == "lowest" else {})
        ours = " and ours" if self.add_candidates else ""
        return f"{self.kind} candidates{ours}, re-scored by {self.rescore.label}"

    def fit(self, task: Task) -> Fit:
        """The model that re-scores learns within train, without the other system."""
        if self.rescore is None:
            return Fit({}, loss_table([]))
        weights, losses = self.rescore.fit(task)
        return Fit(weights | {"join": USUAL_JOIN}, losses)

    def scorer(self, weights: Weights, history: Dataset, recency: Recency | None) -> Scorer:
        """Only the other system can score its items."""
        raise UserError("A repair has no model of its own. Give it candidates, as `apply` takes.")

    def joined(self, weights: Weights, candidates: Lists, fold: Fold) -> Weights:
        """The weights with the join learnt on a fold. So few numbers cannot memorise its items.

        The other system may know far more of one kind of purchase than of the other, so discoveries
        and re-orders each get their own.
        """
        from sklearn.linear_model import LogisticRegression

        judged = np.flatnonzero(fold.per_user[candidates.users])
        sample = candidates.block(np.random.default_rng(0).permutation(judged)[:MOST_USERS])
        lists, terms, is_own = self._terms(ChanceScorer(weights, fold.dataset), sample)
        is_real = lists.scores > -np.inf
        kinds = [~is_own, is_own] if fold.dataset.repeatable else [~is_own]
        join = np.repeat(USUAL_JOIN, len(kinds), axis=0)
        for factors, is_of_kind in zip(join, kinds, strict=True):
            rows, columns = np.nonzero(is_real & is_of_kind)
            is_hit = has(fold.relevant, lists.users[rows], lists.items[rows, columns])
            if min(is_hit.sum(), (~is_hit).sum()) >= FEWEST_HITS:
                values = np.column_stack([term[rows, columns] for term in terms])
                found = LogisticRegression(solver="newton-cholesky").fit(values, is_hit)
                factors[:] = *found.intercept_, *found.coef_[0]
        return weights | {"join": join}

    def rescored(self, weights: Weights, history: Dataset, candidates: Lists) -> Lists:
        """The candidates, best first, with their chances as scores if it re-scores."""
        if self.rescore is None:
            return candidates
        scorer = ChanceScorer(weights, history)
        join = weights["join"]

        def of_block(block: slice) -> Lists:
            lists, terms, is_own = self._terms(scorer, candidates.block(block))
            with np.errstate(invalid="ignore"):  # in the places that are not filled
                odds = _joined_odds(join[0], terms)
                if len(join) > 1:
                    odds[is_own] = _joined_odds(join[1], [term[is_own] for term in terms])
            chances = expit(odds)
            if not history.repeatable:
                chances[is_own] = FILLER
            scores = np.where(lists.scores > -np.inf, chances, lists.scores)
            return lists._replace(scores=scores).by_score()

        parts = in_threads(of_block, len(candidates.users), USERS_PER_BLOCK, "block of users")
        return Lists.joined(parts).trimmed()

    def _terms(
        self, scorer: ChanceScorer, given: Lists
    ) -> tuple[Lists, tuple[np.ndarray, ...], np.ndarray]:
        """All candidates, the terms of the join, and which candidates their user already has."""
        lists = scorer.log_odds(given.users, given, self.add_candidates)
        places = np.arange(lists.items.shape[1], dtype=np.float32)
        counts = (given.scores > -np.inf).sum(axis=1, dtype=np.float32, keepdims=True)
        is_added = places >= counts
        log_ranks = np.log1p(np.minimum(places, counts))
        is_own = scorer.history.has(lists.users[:, None], lists.items)
        return lists, (lists.scores, log_ranks, is_added.astype(np.float32)), is_own


def _joined_odds(factors: np.ndarray, terms: Sequence[np.ndarray]) -> np.ndarray:
    start, *slopes = factors
    return start + sum(slope * term for slope, term in zip(slopes, terms, strict=True))
