"""A feedback loop over true likes (after Zhu et al., 2021).

A cell never sees the likes: only what it showed, and what of that was clicked.
"""

import logging
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import Field
from scipy import sparse

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.core.blocks import progress
from popbias_pipeline.core.ids import lookup, pair_hash
from popbias_pipeline.core.spec import Spec
from popbias_pipeline.data import request
from popbias_pipeline.data.cut import Cut, SplitSettings
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.fold import has
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.data.split import hold_out, in_history_order
from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.opportunity import bands_of, opportunity_gap, opportunity_gini
from popbias_pipeline.evaluation.references import reference_lists
from popbias_pipeline.objectives.base import Scorer
from popbias_pipeline.rerankers import AutoReranker, PopularityPower
from popbias_pipeline.selection.choice import choose_model, choose_treatment
from popbias_pipeline.selection.folds import Protocol, validation_fold

log = logging.getLogger(__name__)

MAX_PAIRS = 200_000_000  # users x items


class Simulation(Spec):
    """The settings of a feedback loop."""

    rounds: int = Field(30, ge=1, le=1000)
    known: float = Field(0.03, gt=0, lt=1)  # the share of likes that is known at the start
    k: int = Field(10, ge=1, le=1000)
    choose_anew: bool = False  # whether an `auto` treatment is chosen in every round
    show_again: bool = True  # whether an item that was passed over may come again
    # Whether cells learn from what was passed over. All do or none, so that two of them differ in
    # their treatment alone.
    impressions: Literal["all", "none"] = "all"
    # Past clicks follow past lists, and cannot judge a budget. Where a cell learns from
    # impressions, its `auto` re-ranker is this power of popularity, unless it is chosen anew.
    power: float = Field(0.3, ge=0, le=4)

    def has_impressions(self, cell: Cell | None) -> bool:
        """Whether this system learns from what was passed over. A reference does not."""
        return cell is not None and self.impressions == "all"


def simulate(
    likes: pd.DataFrame, name: str, cell: Cell | None, how: Simulation, seed: int
) -> pd.DataFrame:
    """Each round's figures, counted from the start. No `cell` is a reference's `name`.

    A liked item is clicked with chance `1 / log2(rank + 1)`. The gap and the Gini order the
    likes that were unknown at the start by their items' true popularity, and take clicks as hits.
    """
    likes = in_history_order(likes[["user_id", "item_id"]].assign(timestamp=0), seed)
    world = Dataset.of(likes)
    if world.n_users * world.n_items > MAX_PAIRS:
        raise UserError(f"A simulation takes at most {MAX_PAIRS:,} users times items. Use a part.")
    clicks = likes[pair_hash(likes, seed + 2) / 2.0**64 < how.known]
    if clicks.empty:
        raise UserError("No like is known at the start. Raise simulate.known.")
    known_likes = np.bincount(lookup(clicks["item_id"], world.item_ids), minlength=world.n_items)
    unknown_likes = world.popularity - known_likes
    bands = bands_of(world.popularity, unknown_likes)

    rng = np.random.default_rng(seed)
    system = _System(name, cell, how, seed, world.user_ids, world.item_ids)
    shown = np.zeros(world.seen.shape, bool)
    passed_over = np.zeros((3, 0), np.int32)  # user, item and rank
    hits = np.zeros(world.n_items)
    rows = []
    for number in progress(range(1, how.rounds + 1), "round"):
        users, items, ranks = system.show(clicks, shown, passed_over, rng)
        is_looked_at = rng.random(len(ranks)) < 1 / np.log2(ranks + 1)
        is_clicked = has(world.seen, users, items) & is_looked_at
        shown[users, items] = True
        passed_over = np.hstack([passed_over, np.array([users, items, ranks])[:, ~is_clicked]])
        hits += np.bincount(items[is_clicked], minlength=world.n_items)
        new = {
            "user_id": world.user_ids[users[is_clicked]],
            "item_id": world.item_ids[items[is_clicked]],
        }
        clicks = pd.concat([clicks, pd.DataFrame(new).assign(timestamp=number)])
        gini = float(opportunity_gini(bands, hits, unknown_likes))
        gap = float(opportunity_gap(world.popularity, hits, unknown_likes))
        coverage = shown.any(axis=0).mean()
        chosen = system.chosen.label if system.chosen else ""
        rows.append((name, number, int(hits.sum()), gap, coverage, gini, seed, chosen))
    columns = ["cell", "round", "clicks", "opportunity_gap", "coverage", "opportunity_gini"]
    return pd.DataFrame(rows, columns=[*columns, "seed", "chosen"])


@dataclass
class _System:
    """A cell or a reference in the loop. It knows who and what exists, but not the likes."""

    name: str
    cell: Cell | None
    how: Simulation
    seed: int
    user_ids: pd.Index
    item_ids: pd.Index
    trained: Cell | None = None
    chosen: Cell | None = None

    def show(
        self,
        clicks: pd.DataFrame,
        shown: np.ndarray,
        passed_over: np.ndarray,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The user, item and rank of each place in this round's lists."""
        train = hold_out(clicks, SplitSettings(seed=self.seed, score_on="nothing")).train
        known = Dataset.of(train, cut=Cut(ordered=False))
        everyone = known.with_new_ids(self.item_ids.to_series(), self.user_ids.to_series())
        users = lookup(everyone.user_ids, self.user_ids)
        items = lookup(everyone.item_ids, self.item_ids)
        if not self.how.show_again:
            pool = sparse.csr_array(~shown[np.ix_(users, items)])
            everyone = replace(everyone, pool=pool)
            known = replace(known, pool=pool[: known.n_users, : known.n_items])
        if self.how.has_impressions(self.cell):
            own_users = lookup(self.user_ids, known.user_ids)[passed_over[0]]
            own_items = lookup(self.item_ids, known.item_ids)[passed_over[1]]
            shape = known.n_users, known.n_items
            unseen = request.passed_over(own_users, own_items, passed_over[2], shape)
            known = known.asked(request.Request(passed_over=unseen))
        reference = "most_popular" if self.cell else self.name
        parts = [reference_lists(everyone, reference, self.how.k, int(rng.integers(2**32)))]
        if self.cell:
            # Users with no click yet get the most popular items.
            parts = [self._lists(known), parts[0].block(slice(known.n_users, None))]
        rows, columns, ranks = map(np.concatenate, zip(*map(Lists.places, parts), strict=True))
        return users[rows], items[columns], ranks

    def _lists(self, known: Dataset) -> Lists:
        cell = self._choose(known)
        k = self.how.k
        scorer = cell.scorer(known, cell.learn(known, self.seed))
        if known.request.passed_over is not None:
            scorer = _per_look(scorer, known, self.how.known * len(self.user_ids))
        candidates = cell.rank_by(scorer, known, k)
        return cell.rerank(candidates, known, cell.prices(candidates, known, k), k)

    def _choose(self, known: Dataset) -> Cell:
        """The model is chosen once, and the treatment once or in every round."""
        cell = self.cell
        assert cell
        how = self.how
        is_auto = isinstance(cell.reranker, AutoReranker)
        if is_auto and how.has_impressions(cell) and not how.choose_anew:
            cell = cell.model_copy(update={"reranker": PopularityPower(power=how.power)})
        if self.chosen is None or (how.choose_anew and cell.reranker):
            fold = validation_fold(known, Protocol()) if cell.is_open else None
            arguments = known, fold, how.k, self.seed
            self.trained = self.trained or choose_model(cell.trained, *arguments).cell
            self.chosen = choose_treatment(cell, self.trained, *arguments).cell
        return self.chosen


def _per_look(scorer: Scorer, known: Dataset, first_looks: float) -> Scorer:
    """Scores grow with an item's clicks, and those with its showings, so divide by its looks.

    The likes that were known at the start stand for `first_looks` at each item.
    """
    assert known.request.passed_over is not None
    passes = -known.request.passed_over.expm1()
    passes -= passes * known.seen
    looks = (first_looks + known.popularity + passes.sum(axis=0)).astype(np.float32)

    def scores(users: np.ndarray) -> np.ndarray:
        raw = scorer(users)
        return (raw - raw.min(axis=1, initial=0, keepdims=True)) / looks

    return scores
