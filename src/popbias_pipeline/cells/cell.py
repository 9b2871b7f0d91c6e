"""A cell: one choice of mining, model, objective and re-ranker."""

import logging
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field, SerializeAsAny, model_validator

from popbias_pipeline.core.overrides import WORDS
from popbias_pipeline.core.ranges import check_ranges
from popbias_pipeline.core.spec import Share, Spec
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.evaluation.budgets import BUDGETS, limits_of
from popbias_pipeline.mining import Examples, Miner, Recency, Uniform
from popbias_pipeline.models import AutoModel, External, Fit, Model, Scorer, Task, Weights
from popbias_pipeline.models.ranking import discounted, narrowed, rank
from popbias_pipeline.models.two_stage.model import TwoStage
from popbias_pipeline.objectives import Objective, Plain
from popbias_pipeline.rerankers import AutoReranker, Reranker

log = logging.getLogger(__name__)
# These play no part in training.
OF_TREATMENT = "reranker", "against", *BUDGETS.values(), "tuned_on", "sweep", "point"


class Search(Spec):
    """A cell's search of its own settings. `ranges` go over those that its parts declare."""

    trials: int = Field(10, ge=1, le=10_000)
    ranges: dict[Literal["model", "mining", "objective", "reranker"], dict[str, Any]] = {}  # noqa: RUF012
    max_epochs: int = Field(48, ge=1)
    max_ndcg_loss: Share = 0.05  # for a treated cell, against its own most accurate trial


class Point(Spec):
    """Which value of which cell's sweep a system is."""

    cell: str
    setting: str
    value: bool | int | float | str


def _dotted(sweep: Any) -> Any:
    """The command line has nested the setting's name."""
    return (
        pd.json_normalize(sweep).to_dict("records")[0]
        if isinstance(sweep, dict) and sweep
        else sweep
    )


Values = Annotated[tuple[bool | int | float | str, ...], Field(min_length=1), WORDS]
Sweep = Annotated[dict[str, Values], Field(min_length=1, max_length=1), BeforeValidator(_dotted)]


class Cell(Spec):
    """One choice of mining, model, objective and re-ranker, and the stages that run them.

    `against` names the cells that this one is compared with, its untreated cell first. If it was
    chosen within a budget against that one, the `max_` settings say so, for the report.
    """

    model: SerializeAsAny[Model]
    mining: SerializeAsAny[Miner] = Uniform()
    recency: Recency | None = None
    objective: SerializeAsAny[Objective] = Plain()
    reranker: SerializeAsAny[Reranker] | None = None
    against: tuple[str, ...] = ()
    max_ndcg_loss: Share | None = None
    max_revenue_loss: Share | None = None
    max_discovery_loss: Share | None = None
    search: Search | None = None
    tuned_on: str | None = None  # the log that its settings were chosen on, for the report
    sweep: Sweep | None = None  # one setting, such as objective.weight, and a value for each system
    point: Point | None = None  # set on each of those systems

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
            if getattr(self, stage) is None:
                raise ValueError(f"search.ranges has a {stage}, and the cell has none")
            check_ranges(type(getattr(self, stage)), getattr(self, stage).model_dump() | ranges)
        can_list_new = self.model.scores_new_items or isinstance(self.model, AutoModel | External)
        if self.reranker and self.reranker.new_items and not can_list_new:
            raise ValueError(f"{self.model.kind} cannot score new items; use two_stage or auto")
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
        open_recency = bool(self.recency and self.recency.is_open)
        return (
            open_recency
            or bool(self.search)
            or bool(self.reranker and self.reranker.shapes_first_k and not self.reranker.k)
            or bool(self.reranker and self.reranker.needs_later_rows)
            or isinstance(self.model, AutoModel)
        )

    @property
    def label(self) -> str:
        """Its parts in one line, each with the settings that are not its defaults."""
        stages = [stage for stage in self.training_treatments if stage != "recency"]
        words = [self.model.label, *(getattr(self, stage).label for stage in stages)]
        if self.recency:
            words.append(
                f"recency (half_life {self.recency.half_life}, floor {self.recency.floor})"
            )
        if self.reranker:
            words.append(self.reranker.label)
        return " with ".join(words)

    @property
    def budgets(self) -> dict[str, float]:
        """The share of each metric that its treatment may cost, where that is limited."""
        return limits_of(self.reranker if isinstance(self.reranker, AutoReranker) else self)

    @property
    def takes_baskets(self) -> bool:
        """Whether its model can score a page or a cart, which no training user has."""
        model = getattr(self.model, "fallback", None) or self.model
        return model.serves_baskets or isinstance(model, AutoModel | External)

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
        return self.model_copy(update=dict.fromkeys(OF_TREATMENT) | {"against": ()})

    def own(self, history: Dataset) -> Dataset:
        """The data set as this cell sees it: with the new items, if its model can score them."""
        return history.with_new_items if self.model.scores_new_items else history

    def examples(self, history: Dataset, seed: int) -> Sequence[np.ndarray]:
        """Rounds of training examples, each mined when asked for. Some models need none."""
        if "mining" in (self.model.for_catalog(history.n_items).takes or ()):
            return Examples(history.training, self.mining, self.recency, seed)
        return []

    def labelled(self, history: Dataset, seed: int) -> pd.DataFrame:
        """The candidates that a two-stage model's trees learn from. Other models have none."""
        if not isinstance(self.model, TwoStage):
            return pd.DataFrame(columns=["hit", "weight"], dtype=np.float32)
        task = Task(self.own(history.training), [], self.mining, self.objective, seed)
        return self.model.labelled(task)

    def fit(self, history: Dataset, examples: Sequence[np.ndarray], seed: int) -> Fit:
        """Train the model, or its fallback where the catalog is too large for it."""
        model = self.model.for_catalog(history.n_items)
        if model is not self.model:
            log.info(
                "%d items are too many for %s: using %s",
                history.n_items,
                self.model.kind,
                model.kind,
            )
        task = Task(self.own(history.training), examples, self.mining, self.objective, seed)
        with model.blamed():
            fit = model.fit(task)
            if not isinstance(fit, Fit) or any(w.ndim not in (1, 2) for w in fit.weights.values()):
                raise TypeError("fit must return a Fit, whose weights are vectors or matrices")
        return fit

    def scorer(self, history: Dataset, weights: Weights) -> Scorer:
        """The function that scores items for users, as the model and the objective define it."""
        model = self.model.for_catalog(history.n_items)
        with model.blamed():
            scorer = model.scorer(weights, self.own(history), self.recency)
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
        """As `rank`, with a scorer that is already made."""
        history = self.own(history)
        scorer = self.reranker.rescorer(scorer, history) if self.reranker else scorer
        depth = max(k, self.reranker.candidates) if self.reranker else k
        # What a user passed over may sink, so as many more candidates must be ready to rise.
        spare = (
            0
            if history.request.passed_over is None
            else np.diff(history.request.passed_over.indptr).max()
        )
        with self.objective.blamed(), self.model.blamed():
            lists = rank(scorer, history, depth + spare, banded=bool(self.reranker), users=users)
        if not spare:
            return lists
        lists = discounted(lists, history, self.model.gives_chances)
        return narrowed(lists, history, depth) if self.reranker else lists.first(depth)

    def prices(
        self, candidates: Lists, history: Dataset, k: int, original: Lists | None = None
    ) -> np.ndarray:
        """The re-ranker's price of each item, for lists of k. With no re-ranker they are 0.

        `original` has another system's lists, where the candidates were re-scored.
        """
        history = self.own(history)
        if self.reranker is None:
            return np.zeros(history.n_items, np.float32)
        if not isinstance(self.model, External):
            candidates = narrowed(candidates, history, self.reranker.candidates)
        return self.reranker.for_length(k).fit(candidates, history, original)

    def rerank(self, candidates: Lists, history: Dataset, prices: np.ndarray, k: int) -> Lists:
        """The final lists of k, from the candidates that `rank` gave."""
        history = self.own(history)
        reranker = self.reranker
        if reranker is None or reranker.rescores or not len(candidates.users):
            return candidates.first(k)
        # Longer lists need more candidates, but those must not move the first places.
        depth = reranker.candidates
        first = reranker.rerank(
            narrowed(candidates, history, depth), history, prices, min(k, depth)
        )
        if k <= depth:
            return first
        return first.followed_by(reranker.rerank(candidates, history, prices, k))

    def learn(self, history: Dataset, seed: int) -> Weights:
        """Mine and train in memory, where the DAG has a node for each."""
        return self.fit(history, list(self.examples(history, seed)), seed).weights
