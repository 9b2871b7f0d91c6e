"""A feedback loop over true likes (after Zhu et al., 2021). A cell sees only the clicks."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field
from scipy import sparse

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.core.blocks import progress
from popbias_pipeline.core.ids import lookup, pair_hash
from popbias_pipeline.core.spec import Spec
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.data.fold import has
from popbias_pipeline.data.lists import Lists
from popbias_pipeline.data.popularity import GroupSettings
from popbias_pipeline.data.split import SplitSettings, in_history_order
from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.metrics import opportunity_gap
from popbias_pipeline.evaluation.references import reference_lists
from popbias_pipeline.selection.choice import choose_model, choose_treatment, validation_of

log = logging.getLogger(__name__)

MAX_PAIRS = 200_000_000  # users x items


class Simulation(Spec):
    rounds: int = Field(30, ge=1, le=1000)
    known: float = Field(0.03, gt=0, lt=1)  # the share of likes that is known at the start
    k: int = Field(10, ge=1, le=1000)
    choose_anew: bool = False  # whether an `auto` treatment is chosen in every round
    show_again: bool = True  # whether an item that was passed over may come again


def simulate(
    likes: pd.DataFrame, name: str, cell: Cell | None, how: Simulation, seed: int
) -> pd.DataFrame:
    """Clicks, gap and coverage after each round, from the start. No `cell` is a reference's `name`.

    A liked item is clicked with chance `1 / log2(rank + 1)`. The gap orders the likes that were
    unknown at the start by their items' true popularity, and takes the clicks as hits.
    """
    likes = in_history_order(likes.assign(timestamp=0), seed)
    world, rng = Dataset.of(likes), np.random.default_rng(seed)
    if world.n_users * world.n_items > MAX_PAIRS:
        raise UserError(f"A simulation takes at most {MAX_PAIRS:,} users times items. Use a part.")
    clicks = likes[pair_hash(likes, seed + 2) / 2.0**64 < how.known]
    if clicks.empty:
        raise UserError("No like is known at the start. Raise simulate.known.")
    unknown = world.popularity - np.bincount(
        lookup(clicks["item_id"], world.item_ids), minlength=world.n_items
    )
    shown, hits = np.zeros(world.seen.shape, bool), np.zeros(world.n_items)
    trained, chosen, rows = None, None, []
    for number in progress(range(1, how.rounds + 1), "round"):
        clicks = in_history_order(clicks, seed)
        known = Dataset.of(clicks)
        everyone = known.with_new_ids(likes["user_id"], likes["item_id"])
        users, items = (
            lookup(everyone.user_ids, world.user_ids),
            lookup(everyone.item_ids, world.item_ids),
        )
        if not how.show_again:
            pool = sparse.csr_array(~shown[np.ix_(users, items)])
            everyone = replace(everyone, pool=pool)
            known = replace(known, pool=pool[: known.n_users, : known.n_items])
        parts = [
            reference_lists(
                everyone, "most_popular" if cell else name, how.k, int(rng.integers(2**32))
            )
        ]
        if cell:
            if chosen is None or (how.choose_anew and cell.reranker):
                fold = (
                    validation_of(clicks, SplitSettings(seed=seed), GroupSettings())
                    if cell.is_open
                    else None
                )
                options: dict[str, Any] = {
                    "n_items": known.n_items,
                    "ordered": False,
                    "k": how.k,
                    "seed": seed,
                }
                trained = trained or choose_model(cell.trained, fold, **options).cell
                chosen = choose_treatment(cell, trained, fold, how.k, seed).cell
            # Users with no click yet get the most popular items.
            parts = [chosen.run(known, how.k, seed), parts[0].block(slice(known.n_users, None))]
        user, item, rank = (
            np.concatenate(side) for side in zip(*map(Lists.places, parts), strict=True)
        )
        user, item = users[user], items[item]
        clicked = has(world.seen, user, item) & (rng.random(len(rank)) < 1 / np.log2(rank + 1))
        shown[user, item] = True
        hits += np.bincount(item[clicked], minlength=world.n_items)
        new = {"user_id": world.user_ids[user[clicked]], "item_id": world.item_ids[item[clicked]]}
        clicks = pd.concat([clicks, pd.DataFrame(new).assign(timestamp=number)])
        gap = float(opportunity_gap(world.popularity, hits, unknown))
        rows.append((name, number, int(hits.sum()), gap, shown.any(axis=0).mean(), seed))
    return pd.DataFrame(
        rows, columns=["cell", "round", "clicks", "opportunity_gap", "coverage", "seed"]
    )
