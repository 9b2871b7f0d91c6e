"""From the user's settings to a file that declares the chosen cell."""

import logging
from functools import partial
from pathlib import Path

import yaml
from filelock import FileLock, Timeout

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.config.run import Settings
from popbias_pipeline.core.blocks import cores
from popbias_pipeline.core.workers import as_task, executor
from popbias_pipeline.data.fold import Fold
from popbias_pipeline.data.split import cut
from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.budgets import as_settings
from popbias_pipeline.evaluation.metrics import bias_metric
from popbias_pipeline.io.formats.storage import whole_file, write_table, write_text
from popbias_pipeline.io.inputs.items import read_items
from popbias_pipeline.io.inputs.log import ingest, located
from popbias_pipeline.mining import Uniform
from popbias_pipeline.objectives import Plain
from popbias_pipeline.report.frontier import frontier_plot
from popbias_pipeline.selection.choice import choose_model
from popbias_pipeline.selection.folds import validation_fold
from popbias_pipeline.selection.goal import Goal
from popbias_pipeline.selection.trials import Trials
from popbias_pipeline.selection.tuning.search import search, treatments
from popbias_pipeline.selection.tuning.steps import Steps

log = logging.getLogger(__name__)


def tune(settings: Settings, start: str, goal: Goal, count: int, out: Path) -> Path:
    """Treat the model and recency of the cell `start`. The test split is cut off unread."""
    try:
        bias_metric(goal.metric)
    except ValueError as error:
        raise UserError(f"--metric {error}.") from None
    if start not in settings.cells:
        raise UserError(f"No cell {start!r}; there are {', '.join(settings.cells)}.")
    cell = settings.cells[start].trained
    untreated, fold = _untreated_and_fold(cell, start, settings)
    space = settings.tune
    own = {stage: getattr(cell, stage) for stage in cell.training_treatments if stage != "recency"}
    if own:  # the cell's own treatment is one of those to try
        entry = {stage: part.model_dump() for stage, part in own.items()}
        space = space.model_copy(update={"training": (entry, *space.training)})

    log.info("Tuning the treatments of %s on %s", untreated.label, settings.data.label)
    trials = Trials(goal.guarding_revenue(fold), fold, settings.evaluation.k)
    home = out.absolute() / "data" / "tuning"
    try:
        with FileLock(home / "lock", blocking=False):
            steps = Steps.on(fold.dataset, home, trials.k, settings.seeds[0])
            with executor(settings.workers or min(cores(), 4), settings.dask) as pool:
                search(untreated, space, count, trials, steps, pool)
            steps.tidy()
    except Timeout:
        raise UserError(
            f"Another search is running in {out}. Wait, or use another --out."
        ) from None
    return _write_choice(trials, out, settings.data.label)


def _untreated_and_fold(cell: Cell, name: str, settings: Settings) -> tuple[Cell, Fold]:
    data = ingest(settings.data, settings.evaluation.keeps_dislikes)
    parts = cut(data.rows, settings.split.model_copy(update={"score_on": "test"}), data.given_test)
    item_table, _ = read_items(located(settings.data), parts.train["item_id"])
    dataset = settings.protocol.dataset_of(parts.train, item_table)
    for caution in cell.cautions(dataset.ordered):
        log.warning("%s: %s", name, caution)
    cut_fold = partial(
        validation_fold, dataset, settings.protocol, parts.set_aside, data.given_validation
    )
    if (fold := cut_fold(sample=False)) is None:
        raise UserError("There is no validation split to tune on. Give data.validation.")
    if cell.is_open:
        k = settings.evaluation.k
        cell = as_task(name, choose_model, cell, dataset, cut_fold(), k, settings.seeds[0]).cell
    mining = Uniform(
        negatives=cell.mining.negatives, rounds=cell.mining.rounds, users=cell.mining.users
    )
    plain = {"mining": mining, "objective": Plain()}
    return cell.for_catalog(dataset.n_items).model_copy(update=plain), fold


def _write_choice(trials: Trials, out: Path, title: str) -> Path:
    goal = trials.goal
    chosen = trials.best() or None  # trial 0 is the untreated cell
    table = trials.table(chosen).assign(trial=range(len(trials.tried)))
    table.insert(1, "treatments", [treatments(trial.cell) for trial in trials.tried])
    write_table(out / "trials.parquet", table)
    with whole_file(out / "frontier.png") as scratch:
        scratch.write_bytes(frontier_plot(trials, chosen, title))
    if chosen is None:
        raise UserError(
            f"None of {len(table) - 1} trials improved {goal.metric} within "
            f"{goal.budgets['ndcg']:.1%} of NDCG, so no cell was chosen. "
            f"See {out / 'frontier.png'}, and raise --max-ndcg-loss or --trials."
        )
    changes = [f"{m} {table[m][0]:.3f} to {table[m][chosen]:.3f}" for m in (goal.metric, "ndcg")]
    words = f"Chose {table['treatments'][chosen]}. On the validation split: {', '.join(changes)}."
    log.info("%s", words)
    budgeted = {"against": ("untreated",)} | as_settings(goal.budgets)
    cells = {
        "untreated": trials.tried[0].cell,
        "tuned": trials.tried[chosen].cell.model_copy(update=budgeted),
    }
    declared = {
        name: cell.model_dump(mode="json", exclude_none=True) | {"tuned_on": title}
        for name, cell in cells.items()
    }
    text = yaml.safe_dump({"cells": declared, "pipelines": {"tuned": list(cells)}}, sort_keys=False)
    write_text(out / "tuned.yml", f"# {words}\n{text}")
    return out / "tuned.yml"
