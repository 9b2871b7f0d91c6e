"""The search for a cell's fairest treatment. The test split is cut off unread."""

import logging
from pathlib import Path

from filelock import FileLock, Timeout

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.core.blocks import cores
from popbias_pipeline.core.workers import as_task, executor
from popbias_pipeline.data.fold import Fold
from popbias_pipeline.errors import UserError
from popbias_pipeline.io.inputs.log import ingest, located
from popbias_pipeline.mining import Uniform
from popbias_pipeline.objectives import Plain
from popbias_pipeline.recommender.options import Options
from popbias_pipeline.recommender.preparation import prepare
from popbias_pipeline.selection.choice import choose_model
from popbias_pipeline.selection.goal import Goal
from popbias_pipeline.selection.trials import Trials
from popbias_pipeline.selection.tuning.search import search
from popbias_pipeline.selection.tuning.space import Space
from popbias_pipeline.selection.tuning.steps import Steps

log = logging.getLogger(__name__)


def tune(
    cell: Cell, space: Space, goal: Goal, count: int, options: Options, seed: int, out: Path
) -> Trials:
    """Treat a cell's model and recency. The first of the trials is the untreated cell."""
    if options.split.task != "user":
        raise UserError("tune searches lists for users. For pages and carts, run `recommended`.")
    untreated, fold = _untreated_and_fold(cell.trained, options, seed)
    own = {stage: getattr(cell, stage) for stage in cell.training_treatments if stage != "recency"}
    if own:  # the cell's own treatment is one of those to try
        entry = {stage: part.model_dump() for stage, part in own.items()}
        space = space.model_copy(update={"training": (entry, *space.training)})

    log.info("Tuning the treatments of %s on %s", untreated.label, options.data.label)
    trials = Trials(
        goal.guarding_discoveries(fold).for_next_period(fold), fold, options.evaluation.k
    )
    home = out.absolute() / "data" / "tuning"
    try:
        with FileLock(home / "lock", blocking=False):
            steps = Steps.on(fold.dataset, home, trials.k, seed)
            with executor(options.workers or min(cores(), 4), options.dask) as pool:
                search(untreated, space, count, trials, steps, pool)
            steps.tidy()
    except Timeout:
        raise UserError(
            f"Another search is running in {out}. Wait, or use another --out."
        ) from None
    return trials


def _untreated_and_fold(cell: Cell, options: Options, seed: int) -> tuple[Cell, Fold]:
    found = ingest(options.data, options.evaluation.keeps_dislikes)
    split = options.split.model_copy(update={"score_on": "test"})
    prepared = prepare(found, options, split, located(options.data).items)
    dataset = prepared.dataset
    for caution in cell.cautions(dataset.ordered):
        log.warning("%s", caution)
    if (fold := prepared.validation_fold(sample=False)) is None:
        raise UserError("There is no validation split to tune on. Give data.validation.")
    if cell.is_open:
        sample = prepared.validation_fold()
        cell = as_task("tune", choose_model, cell, dataset, sample, options.evaluation.k, seed).cell
    mining = Uniform(
        negatives=cell.mining.negatives, rounds=cell.mining.rounds, users=cell.mining.users
    )
    plain = {"mining": mining, "objective": Plain()}
    return cell.for_catalog(dataset.n_items).model_copy(update=plain), fold
