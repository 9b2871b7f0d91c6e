"""The nightly batch: a saved repair, kept fresh and applied to candidates of any size."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from popbias_pipeline.data.candidates import Candidates, sampled
from popbias_pipeline.data.dataset import NO_ROWS
from popbias_pipeline.io.formats.storage import save_blocks
from popbias_pipeline.io.inputs.serving import read_shown
from popbias_pipeline.recommender.preparation import Prepared
from popbias_pipeline.recommender.reading import Blocks
from popbias_pipeline.recommender.refreshing import needs_refresh, refreshed
from popbias_pipeline.recommender.repair import RERANKED, Repair
from popbias_pipeline.recommender.requests import Occasion
from popbias_pipeline.workflows.batch_checks import Night


def write_lists(
    repair: Repair,
    blocks: Blocks,
    train: Prepared | None,
    k: int,
    occasion: Occasion,
    force: bool,
    file: Path,
) -> Night:
    """Refresh the repair if `train` is newer, and then serve a block of users at a time."""
    waiting: Iterable[Candidates] = blocks
    if train and needs_refresh(repair, train.dataset, train.until, force):
        sample, waiting = _set_aside(blocks, file.parent)
        repair = refreshed(repair, train.dataset, train.until, sample, occasion.exclude, force)
    night = Night(repair, blocks.first, k)
    shown = None if occasion.shown is None else read_shown(occasion.shown, needs_users=True)

    def jobs() -> Iterator[tuple[Any, ...]]:
        for block in waiting:
            night.add(block)
            own = None if shown is None else shown[shown["user"].isin(block.rows["user_id"])]
            if not repair.uses_history:
                block = replace(block, histories=NO_ROWS)
            yield repair, block, k, occasion._replace(shown=own)

    save_blocks(file, map(night.add_lists, blocks.map(_lists_of_block, jobs())))
    return night


def _set_aside(blocks: Blocks, folder: Path) -> tuple[Candidates, Iterator[Candidates]]:
    """A sample of the candidates to refresh on; and all of them again, which wait on the disk."""
    askers = pd.Series(dtype="str")
    files: list[Path] = []
    for block in blocks:
        files.append(folder / f"block-{len(files)}.parquet")
        save_blocks(files[-1], [block.rows])
        askers = sampled(pd.concat([askers, block.askers]))
    rows = [blocks.first.with_rows(pd.read_parquet(file)).only(askers).rows for file in files]
    return blocks.of(pd.concat(rows)), (blocks.of(pd.read_parquet(file)) for file in files)


def _lists_of_block(repair: Repair, block: Candidates, k: int, occasion: Occasion) -> pd.DataFrame:
    return repair.lists_of(block, k, occasion).systems[RERANKED].rows
