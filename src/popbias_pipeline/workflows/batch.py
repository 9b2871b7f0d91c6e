"""The nightly batch: a saved repair, applied to candidates of any size."""

from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd

from popbias_pipeline.core.ids import Indexer
from popbias_pipeline.io.columns.tables import Source
from popbias_pipeline.io.inputs.exclusions import read_exclusions
from popbias_pipeline.io.inputs.serving import read_shown
from popbias_pipeline.recommender.options import Options
from popbias_pipeline.recommender.preparation import Prepared
from popbias_pipeline.recommender.repair import Repair
from popbias_pipeline.workflows.batch_checks import Tally
from popbias_pipeline.workflows.blocks import list_blocks


def batch_lists(
    tally: Tally,
    prepared: Prepared | None,
    candidates: Source,
    options: Options,
    k: int,
    exclude: Any,
    shown: Any,
) -> Iterator[pd.DataFrame]:
    """The lists of the tally's repair, a block of users at a time, which it counts."""
    repair = tally.repair
    showings = None if shown is None else read_shown(shown, needs_users=True)
    histories = _Histories(prepared) if prepared and repair.uses_history else None

    def jobs(blocks: Iterable[pd.DataFrame]) -> Iterator[Any]:
        excluded = None
        for rows in blocks:
            if exclude is not None and excluded is None:  # ids are spelt alike throughout a file
                known = repair.dataset.item_ids.union(pd.Index(rows["item_id"].unique()))
                excluded = read_exclusions(exclude, known, options.exclude)
            tally.add(rows)
            own = None if showings is None else showings[showings["user"].isin(rows["user_id"])]
            yield repair, rows, histories and histories.of(rows), k, excluded, own

    with list_blocks(candidates, options, tally.train, scored=True) as blocks:
        yield from blocks.map(_lists_of_block, jobs(blocks))


class _Histories:
    """Finds the stretch of train that has a block's users."""

    def __init__(self, prepared: Prepared) -> None:
        self._train = prepared.parts.train
        self._starts = prepared.dataset.starts
        self._users = Indexer(prepared.dataset.user_ids)

    def of(self, block: pd.DataFrame) -> pd.DataFrame | None:
        users = self._users.of(block["user_id"].unique())
        users = users[users >= 0]
        if not len(users):
            return None
        return self._train[self._starts[users.min()] : self._starts[users.max() + 1]]


def _lists_of_block(
    repair: Repair,
    candidates: pd.DataFrame,
    history: pd.DataFrame | None,
    k: int,
    excluded: list[str] | None,
    shown: pd.DataFrame | None,
) -> pd.DataFrame:
    return repair.lists_of(candidates, history, k, exclude=excluded, shown=shown)
