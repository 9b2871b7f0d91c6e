"""A cell: one choice of mining, model, objective and re-ranker."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, SerializeAsAny, model_validator

from popbias_pipeline.core.ranges import check_ranges
from popbias_pipeline.core.spec import Spec
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.evaluation.budget import Share
from popbias_pipeline.mining import Examples, Miner, Recency, Uniform
from popbias_pipeline.models import AutoModel, Fit, Model, Scorer, Task, Weights
from popbias_pipeline.models.ranking import narrowed, rank
from popbias_pipeline.objectives import Objective, Plain
from popbias_pipeline.rerankers import AutoReranker, Reranker

log = logging.getLogger(__name__)


class Search(Spec):
    """A cell's search of its own settings. `ranges` go over those that its parts declare."""

    trials: int = Field(10, ge=1, le=10_000)
    ranges: dict[Literal["model", "mining", "objective"], dict[str, Any]] = {}  # noqa: RUF012
    max_epochs: int = Field(48, ge=1)
    max_ndcg_loss: Share = 0.05  # for a treated cell, against its own most accurate trial


class Cell(Spec):
    """`against` names the cells that this one is compared with, its untreated cell first."""

    model: SerializeAsAny[Model]
    mining: SerializeAsAny[Miner] = Uniform()
    recency: Recency | None = None
    objective: SerializeAsAny[Objective] = Plain()
    reranker: SerializeAsAny[Reranker] | None = None
    against: tuple[str, ...] = ()
    search: Search | None = None

    @model_validator(mode="after")
    def _combines(self) -> Self:
        takes = self.model.takes
        for stage, kind in self.training_treatments.items():
            if takes is not None and stage not in takes:
                raise ValueError(
                    f"{self.model.kind} takes no {stage} ({kind}), only "
                    f"{' and '.join([*takes, 'a reranker'])}; leave it out, or use pairwise"
                )
        for stage, ranges in self.search.ranges.items() if self.search else ():
            check_ranges(type(getattr(self, stage)), getattr(self, stage).model_dump() | ranges)
        if refusal := self.model.refusal(self.mining, self.objective):
            raise ValueError(refusal)
        return self

    @property
    def training_treatments(self) -> dict[str, str]:
        """What the cell asks of its model, beyond the defaults: the kind at each stage."""
        given = {"mining": self.mining.kind, "objective": self.objective.kind}
        given |= {"recency": "by half-life"} if self.recency else {}
        return {stage: kind for stage, kind in given.items() if kind not in ("uniform", "plain")}

    @property
    def is_open(self) -> bool:
        """Whether any part of it is still to be chosen."""
        parts = self.model, self.reranker
        open_recency = bool(self.recency and self.recency.is_open)
        return (
            open_recency
            or bool(self.search)
            or any(isinstance(part, AutoModel | AutoReranker) for part in parts)
        )

    @property
    def label(self) -> str:
        recency = self.recency and "recency (half_life {half_life}, floor {floor})".format(
            **dict(self.recency)
        )
        treatments = [getattr(self, s).label for s in self.training_treatments if s != "recency"]
        parts = self.model.label, *treatments, recency, self.reranker and self.reranker.label
        return " with ".join(part for part in parts if isinstance(part, str))

    def cautions(self, ordered: bool) -> Iterator[str]:
        """Settings that may not do what they seem to."""
        if self.model.takes is None and (given := self.training_treatments):
            asked = " and ".join(f"{stage} ({kind})" for stage, kind in given.items())
            yield (
                f"{self.model.kind} does not say what it takes, and may ignore the {asked}. "
                "Declare its `takes`."
            )
        if not ordered and self.recency and self.recency.given:
            yield (
                "with no times, as under data.order=random, recency forgets most of a history for "
                "nothing, and may halve NDCG. Set the cell's recency to null."
            )
        if not ordered and self.model.needs_order:
            yield f"{self.model.label} learns from order, and these rows have none."

    def for_catalog(self, n_items: int) -> "Cell":
        """This cell with the model that trains on so many items."""
        return self.model_copy(update={"model": self.model.for_catalog(n_items)})

    @property
    def trained(self) -> "Cell":
        """The part that training depends on. Cells that agree on it share their model."""
        return self.model_copy(update={"reranker": None, "against": ()})

    def examples(self, history: Dataset, seed: int) -> Sequence[np.ndarray]:
        if "mining" in (self.model.for_catalog(history.n_items).takes or ()):
            return Examples(history, self.mining, self.recency, seed)
        return []

    def fit(self, history: Dataset, examples: Sequence[np.ndarray], seed: int) -> Fit:
        model = self.model.for_catalog(history.n_items)
        if model is not self.model:
            log.info(
                "%d items are too many for %s: using %s",
                history.n_items,
                self.model.kind,
                model.kind,
            )
        with model.blamed():
            fit = model.fit(Task(history, examples, self.mining, self.objective, seed))
            if not isinstance(fit, Fit) or any(w.ndim != 2 for w in fit.weights.values()):
                raise TypeError("fit must return a Fit, whose weights are matrices by name")
        return fit

    def scorer(self, history: Dataset, weights: Weights) -> Scorer:
        model = self.model.for_catalog(history.n_items)
        with model.blamed():
            scorer = model.scorer(weights, history, self.recency)
        with self.objective.blamed():
            return self.objective.scorer(scorer, weights)

    def rank(
        self, history: Dataset, weights: Weights, k: int, users: np.ndarray | None = None
    ) -> Lists:
        """The model's top k or, where the cell has a re-ranker, the candidates for it."""
        return self.rank_by(self.scorer(history, weights), history, k, users)

    def rank_by(
        self, scorer: Scorer, history: Dataset, k: int, users: np.ndarray | None = None
    ) -> Lists:
        scorer = self.reranker.rescorer(scorer, history) if self.reranker else scorer
        depth = max(k, self.reranker.candidates) if self.reranker else k
        with self.objective.blamed(), self.model.blamed():
            return rank(scorer, history, depth, banded=bool(self.reranker), users=users)

    def prices(self, candidates: Lists, history: Dataset, k: int) -> np.ndarray:
        """For lists of k."""
        assert self.reranker
        usual = narrowed(candidates, history, self.reranker.candidates)
        with self.reranker.blamed():
            return np.reshape(self.reranker.for_length(k).prices(usual, history), history.n_items)

    def rerank(self, candidates: Lists, history: Dataset, prices: np.ndarray, k: int) -> Lists:
        """Longer lists need more candidates, but those must not move the first places."""
        assert self.reranker
        if self.reranker.rescores:
            return candidates.first(k)
        depth = self.reranker.candidates
        first = self.reranker.rerank(
            narrowed(candidates, history, depth), history, prices, min(k, depth)
        )
        if k <= depth:
            return first
        return first.followed_by(self.reranker.rerank(candidates, history, prices, k))

    def run(self, history: Dataset, k: int, seed: int = 0) -> Lists:
        """Every stage at once, in memory."""
        weights = self.fit(history, list(self.examples(history, seed)), seed).weights
        lists = self.rank(history, weights, k)
        if self.reranker is None:
            return lists
        return self.rerank(lists, history, self.prices(lists, history, k), k)
