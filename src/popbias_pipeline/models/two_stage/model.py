"""The two-stage model."""

import logging
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field, SerializeAsAny, field_validator
from scipy import sparse

from popbias_pipeline.core.blocks import blocks, in_threads
from popbias_pipeline.data.catalog import Catalog
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.fold import cut_fold, has
from popbias_pipeline.data.popularity import GroupSettings
from popbias_pipeline.data.split import rejoined
from popbias_pipeline.errors import UserError
from popbias_pipeline.mining import Recency
from popbias_pipeline.models.base import Fit, Model, Scorer, Task, Weights, loss_table
from popbias_pipeline.models.counts import Counts
from popbias_pipeline.models.item_to_item import ItemToItem
from popbias_pipeline.models.low_rank import singular_vectors
from popbias_pipeline.models.sparse import ITEMS_PER_BLOCK, rows_of, sparse_kernels
from popbias_pipeline.models.two_stage import text, trees
from popbias_pipeline.models.two_stage.scorer import USERS_PER_BLOCK, ChanceScorer
from popbias_pipeline.models.two_stage.signals import (
    OF_ITEM,
    SIGNALS,
    TEXT,
    item_signals,
    view_weights,
)

log = logging.getLogger(__name__)

KEEP = 200  # weights of each item in a source. More gain nothing, and slow every list.
KEEP_PRECEDING = 100  # of the items that lead to each
MOST_WEIGHTS = 25_000_000  # of a source, so that in a very large catalog each item keeps fewer
RANK = 32  # of the items' vectors
MOST_USERS = 20_000  # who teach
MOST_MISSES = 250_000  # that teach, as a sample of them all
CANDIDATES = 250  # of a user, roughly
WITHOUT_TIMES = 0.15  # of the users who teach, so that a basket with no times is served well too
FEWEST_HITS = 20
IN_DEMAND = 5000  # items that are kept in order of demand, to fill candidates from


class TooFewHitsError(UserError):
    """The log is too small for the trees to learn from."""


class TwoStage(Model):
    """A few item-to-item sources propose candidates, and boosted trees learn which become hits.

    The trees learn on a fold that is cut from the training rows as the test was cut. The sources
    are then fitted again on all rows. A score is the chance of a hit.
    """

    kind: str = "two_stage"
    source: SerializeAsAny[Model] = Counts()
    trees: int = Field(100, ge=1, le=5000)
    depth: int = Field(5, ge=1, le=10)
    learning_rate: float = Field(0.1, gt=0, le=1)

    takes: ClassVar = ()
    serves_baskets: ClassVar[bool] = True

    ranges: ClassVar = {"depth": [3, 6], "trees": {"log": [50, 300]}}

    @field_validator("source")
    @classmethod
    def _item_to_item(cls, source: Model) -> Model:
        if not isinstance(source, ItemToItem):
            raise ValueError("it must be ridge, counts, ease or most_popular")
        return source

    @property
    def gives_chances(self) -> bool:
        """It does."""
        return True

    @property
    def label(self) -> str:
        """Its own settings, and its main source."""
        own = self.model_dump(exclude_defaults=True, exclude={"kind", "source"})
        words = ", ".join(f"{key} {value:g}" for key, value in own.items())
        return f"{self.kind} ({words}{words and ', '}source {self.source.label})"

    def fit(self, task: Task) -> Fit:
        """Teach the trees, and fit the sources on all rows. Examples are `labelled` candidates."""
        examples = task.examples[0] if len(task.examples) else self.labelled(task).to_numpy()
        is_hit = examples[:, -2] > 0
        shape = self.trees, self.depth, self.learning_rate
        booster, losses = trees.boost(
            examples[:, :-2], is_hit, list(SIGNALS.values()), *shape, task.seed
        )
        learnt = trees.as_matrices(booster, self.depth, float(is_hit.mean()))
        learnt["tree_leaves"][0] -= np.log(examples[:, -1].max())  # the odds among all misses
        return Fit(self.sources(task) | learnt, loss_table([(loss, loss, 0) for loss in losses]))

    def scorer(self, weights: Weights, history: Dataset, recency: Recency | None) -> Scorer:
        """The chance of each candidate."""
        return ChanceScorer(weights, history)

    def sources(self, task: Task) -> Weights:
        """What describes a candidate: the stacked matrices, and the items' signals."""
        history = task.history
        known = task._replace(history=history.without_new_items)
        order = 2 if history.ordered else 0
        models = (
            self.source,
            Counts(order=order, lags=10, decay=0.6, keep=100),
            Counts(order=0, keep=100),
        )
        main, follows, together = (_fitted(model, known, history.n_items) for model in models)
        precedes = _strongest(main.T.tocsr(), KEEP_PRECEDING)
        matrices = main, precedes, follows, together, text.neighbours(history.catalog)
        vectors = singular_vectors(known.history, RANK, task.seed)
        now = history.cut.clock
        by_item = item_signals(history, now)
        demand = by_item[:-1, list(OF_ITEM).index("demand over 14 days" if now else "popularity")]
        return {
            "sources": sparse.vstack(matrices, "csr"),
            "view_weights": view_weights(history.ordered),
            "item_vectors": np.pad(vectors, ((0, 1), (0, 0))),  # a last row for any other item
            "item_signals": by_item,
            "rarity": _rarity(history.catalog),
            "in_demand": np.argsort(-demand, kind="stable")[None, :IN_DEMAND].astype(np.float32),
        }

    def labelled(self, task: Task) -> pd.DataFrame:
        """The candidates of a fold of the training rows: every hit, and a sample of the misses.

        The columns are the signals, `hit`, and the `weight` that undoes the sampling.
        """
        try:
            fold = cut_fold(
                task.history, rejoined(task.history.train), GroupSettings(), users="known"
            )
        except UserError as error:
            raise TooFewHitsError(
                f"{self.kind} has no rows to learn from. {error.message}"
            ) from None
        dataset = fold.dataset.with_new_items
        rng = np.random.default_rng([2, task.seed])
        users = np.sort(rng.permutation(fold.known_test_users)[:MOST_USERS])
        share = min(MOST_MISSES / (len(users) * CANDIDATES), 1)
        has_times = (rng.random(dataset.n_users) >= WITHOUT_TIMES)[dataset.users]
        masked = replace(
            dataset,
            first_times=np.where(has_times, dataset.first_times, np.nan),
            last_times=np.where(has_times, dataset.last_times, np.nan),
        )
        sources = self.sources(task._replace(history=dataset.training.with_new_items))
        scorer = ChanceScorer(sources, masked)

        def sample(block: slice) -> np.ndarray:
            items, is_filled, rows = scorer.describe(users[block])
            is_hit = has(
                fold.relevant, users[block].repeat(is_filled.sum(axis=1)), items[is_filled]
            )
            luck = np.random.default_rng([3, task.seed, block.start]).random(len(rows))
            is_kept = is_hit | (luck < share)
            labels = np.column_stack([is_hit, np.where(is_hit, 1, 1 / share)])[is_kept]
            return np.hstack([rows[is_kept], labels], dtype=np.float32)

        parts = in_threads(sample, len(users), USERS_PER_BLOCK, "block of users")
        table = pd.DataFrame(np.concatenate(parts), columns=[*SIGNALS, "hit", "weight"])
        hits = int(table["hit"].sum())
        if min(hits, len(table) - hits) < FEWEST_HITS:
            raise TooFewHitsError(
                f"{self.kind} has {hits} hits and {len(table) - hits} misses to learn from, and "
                f"needs {FEWEST_HITS} of each. Use more data, or a simpler model such as counts."
            )
        return table


def with_catalog(weights: Weights, catalog: Catalog) -> Weights:
    """The weights for a catalog with other new items. Only their neighbours are found again."""
    old = weights["sources"]
    known = catalog.n_known
    size = len(catalog.ids)
    starts = [source * old.shape[1] for source in range(TEXT)]
    matrices = [_widened(old[start : start + known, :known], size) for start in starts]
    sources = sparse.vstack([*matrices, text.neighbours(catalog)], "csr")
    return weights | {"sources": sources, "rarity": _rarity(catalog)}


def _rarity(catalog: Catalog) -> np.ndarray:
    return ((catalog.popularity[None] + 5.0) ** -0.5).astype(np.float32)


def _fitted(model: Model, task: Task, size: int) -> sparse.csr_array:
    """The strongest weights of a model's item-to-item matrix, with no diagonal."""
    model = model.model_copy(update={"repeat": 0}).for_catalog(task.history.n_items)
    matrix = model.fit(task).weights["item_item"]
    rows = blocks(matrix.shape[0], ITEMS_PER_BLOCK)  # so that a dense one is not copied whole
    parts = [_strongest(sparse.csr_array(matrix[block]), KEEP) for block in rows]
    return _widened(sparse.vstack(parts, "csr"), size)


def _strongest(matrix: sparse.csr_array, keep: int) -> sparse.csr_array:
    room = max(MOST_WEIGHTS // matrix.shape[1], 1)
    sparse_kernels.strongest(rows_of(matrix), min(keep, room))
    matrix.eliminate_zeros()
    return matrix.copy()  # which frees the room of the weights that were dropped


def _widened(matrix: Any, size: int) -> sparse.csr_array:
    """With empty rows and columns for the new items."""
    matrix = sparse.csr_array(matrix, dtype=np.float32)
    matrix.resize((size, size))
    return matrix
