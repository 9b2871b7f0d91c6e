"""The nightly batch: a saved repair, kept fresh and applied to candidates of any size."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from popbias_pipeline.core.ids import Indexer
from popbias_pipeline.core.workers import as_task
from popbias_pipeline.io.columns.tables import Source
from popbias_pipeline.io.formats.storage import load_table, save_blocks, write_blocks, write_table
from popbias_pipeline.io.inputs.exclusions import read_exclusions
from popbias_pipeline.io.inputs.serving import read_shown
from popbias_pipeline.recommender.keyed import read_keyed
from popbias_pipeline.recommender.options import Options
from popbias_pipeline.recommender.preparation import Prepared
from popbias_pipeline.recommender.refreshing import (
    is_newer,
    refreshed,
    require_whole,
    rows_of,
    sampled_users,
)
from popbias_pipeline.recommender.repair import Repair
from popbias_pipeline.workflows.batch_checks import MEND, Tally
from popbias_pipeline.workflows.blocks import list_blocks


@dataclass(frozen=True)
class Batch:
    """Tonight's inputs, but for the candidates. `until` is the time of train's last row."""

    options: Options
    prepared: Prepared | None
    until: float | None
    requests: pd.DataFrame
    k: int
    exclude: Any
    shown: Any
    force: bool

    def write_lists(self, repair: Repair, candidates: Source, file: Path) -> Tally:
        """Refresh the repair if train is newer, and then serve a block of users at a time."""
        if repair.task != "user":
            return self._write_pages(repair, candidates, file)
        train = self.prepared.parts.train if self.prepared else None
        with list_blocks(candidates, self.options, train, scored=True) as blocks:
            rows: Iterable[pd.DataFrame] = blocks
            if self.is_newer_than(repair):
                sample, files = _set_aside(blocks, file.parent)
                repair = self.refreshed(repair, sample)
                rows = map(load_table, files)
            tally = Tally(repair, train)
            lists = blocks.map(_lists_of_block, self._jobs(tally, rows))
            write_blocks(file, map(tally.add_lists, lists))
        return tally

    def _write_pages(self, repair: Repair, candidates: Source, file: Path) -> Tally:
        """Lists for pages or carts keep their key, and are made in one block."""
        table = read_keyed(candidates, self.options, self.requests, scored=True)
        if self.is_newer_than(repair):
            repair = self.refreshed(repair, table.by_request(table.rows, self.requests))
        tally = Tally(repair, table.histories)
        tally.add(table.rows)
        excluded = self._excluded(repair, table.rows)
        lists = as_task(
            "", _lists_of_block, repair, table.rows, table.histories, self.k, excluded, self.shown
        )
        if len(self.requests):  # the fit's exposure was weighed by traffic too
            tally.add_lists(table.by_request(lists, self.requests))
        write_table(file, table.named(lists))
        return tally

    def is_newer_than(self, repair: Repair) -> bool:
        """Whether there is a train, and it knows more than the repair does."""
        if self.prepared is None or not is_newer(self.prepared.dataset, self.until, repair.fitted):
            return False
        if not self.force:
            require_whole(self.prepared.dataset, repair.fitted, MEND)
        return True

    def refreshed(self, repair: Repair, candidates: pd.DataFrame) -> Repair:
        """The repair, brought up to train's end."""
        assert self.prepared
        excluded = self._excluded(repair, candidates)
        dataset = self.prepared.dataset
        return Repair(*refreshed(repair.fitted, dataset, self.until, candidates, excluded))

    def _excluded(self, repair: Repair, candidates: pd.DataFrame) -> list[str] | None:
        if self.exclude is None:
            return None
        known = repair.dataset.item_ids.union(pd.Index(candidates["item_id"].unique()))
        return read_exclusions(self.exclude, known, self.options.exclude)

    def _jobs(self, tally: Tally, blocks: Iterable[pd.DataFrame]) -> Iterator[Any]:
        repair = tally.repair
        shown = None if self.shown is None else read_shown(self.shown, needs_users=True)
        histories = _Histories(self.prepared) if self.prepared and repair.uses_history else None
        excluded = None
        for rows in blocks:
            if excluded is None:  # ids are spelt alike throughout a file
                excluded = self._excluded(repair, rows)
            tally.add(rows)
            own = None if shown is None else shown[shown["user"].isin(rows["user_id"])]
            yield repair, rows, histories and histories.of(rows), self.k, excluded, own


def _set_aside(blocks: Iterable[pd.DataFrame], folder: Path) -> tuple[pd.DataFrame, list[Path]]:
    """A sample of the candidates to refresh on, and the files in which all of them wait."""
    users = None
    files: list[Path] = []
    for rows in blocks:
        files.append(folder / f"block-{len(files)}.parquet")
        save_blocks(files[-1], [rows])
        users = sampled_users(pd.concat([users, rows["user_id"]]))
    assert users is not None
    return pd.concat([rows_of(users, load_table(file)) for file in files]), files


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
