"""A cell: one choice of mining, model, objective and re-ranker."""

import logging
from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import SerializeAsAny, model_validator

from popbias_pipeline.core.spec import Spec
from popbias_pipeline.data.history import History
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.mining import Examples, Miner, Recency, Uniform
from popbias_pipeline.models import Fit, Model, Scorer, Task, Weights
from popbias_pipeline.models.ranking import rank
from popbias_pipeline.objectives import Objective, Plain
from popbias_pipeline.rerankers import Reranker

log = logging.getLogger(__name__)


class Cell(Spec):
    """`against` names the cells that this one is compared with, its untreated cell first."""

    model: SerializeAsAny[Model]
    mining: SerializeAsAny[Miner] = Uniform()
    recency: Recency | None = None
    objective: SerializeAsAny[Objective] = Plain()
    reranker: SerializeAsAny[Reranker] | None = None
    against: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _combines(self) -> Self:
        takes = self.model.takes
        for stage, kind in self.training_treatments.items():
            if takes is not None and stage not in takes:
                raise ValueError(
                    f"{self.model.kind} takes no {stage} ({kind}), only "
                    f"{' and '.join([*takes, 'a reranker'])}; leave it out, or use pairwise"
                )
        if refusal := self.model.refusal(self.mining, self.objective):
            raise ValueError(refusal)
        return self

    @property
    def training_treatments(self) -> dict[str, str]:
        """What the cell asks of its model, beyond the defaults: the kind at each stage."""
        given = {"mining": self.mining.kind, "objective": self.objective.kind}
        given |= {"recency": "by half-life"} if self.recency else {}
        return {stage: kind for stage, kind in given.items() if kind not in ("uniform", "plain")}

    def for_catalog(self, n_items: int) -> "Cell":
        """This cell with the model that trains on so many items."""
        return self.model_copy(update={"model": self.model.for_catalog(n_items)})

    @property
    def trained(self) -> "Cell":
        """The part that training depends on. Cells that agree on it share their model."""
        return self.model_copy(update={"reranker": None, "against": ()})

    def examples(self, history: History, seed: int) -> Sequence[np.ndarray]:
        if "mining" in (self.model.for_catalog(history.n_items).takes or ()):
            return Examples(history, self.mining, self.recency, seed)
        return []

    def fit(self, history: History, examples: Sequence[np.ndarray], seed: int) -> Fit:
        model = self.model.for_catalog(history.n_items)
        if model is not self.model:
            log.info(
                "%d items are too many for %s: using %s",
                history.n_items,
                self.model.kind,
                model.kind,
            )
        return model.fit(Task(history, examples, self.mining, self.objective, seed))

    def scorer(self, history: History, weights: Weights) -> Scorer:
        return self.model.for_catalog(history.n_items).scorer(weights, history, self.recency)

    def rank(
        self, history: History, weights: Weights, k: int, users: np.ndarray | None = None
    ) -> Lists:
        """The model's top k or, where the cell has a re-ranker, the candidates for it."""
        depth = max(k, self.reranker.candidates) if self.reranker else k
        return rank(
            self.scorer(history, weights), history, depth, banded=bool(self.reranker), users=users
        )

    def run(self, history: History, k: int, seed: int = 0) -> Lists:
        """Every stage at once, in memory."""
        weights = self.fit(history, list(self.examples(history, seed)), seed).weights
        lists = self.rank(history, weights, k)
        if self.reranker is None:
            return lists
        return self.reranker.rerank(lists, history, self.reranker.prices(lists, history), k)
