"""From the user's settings to a file that declares the chosen cell."""

import logging
from functools import partial
from pathlib import Path

import yaml
from filelock import FileLock, Timeout

from popbias_pipeline.core.blocks import cores
from popbias_pipeline.core.ids import has_order
from popbias_pipeline.core.workers import as_task, executor
from popbias_pipeline.data.popularity import popularity_stats
from popbias_pipeline.data.split import cut
from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.metrics import bias_metric
from popbias_pipeline.io.log import ingest
from popbias_pipeline.io.storage import whole_file, write_table, write_text
from popbias_pipeline.mining import Uniform
from popbias_pipeline.objectives import Plain
from popbias_pipeline.report.frontier import frontier_plot
from popbias_pipeline.runtime.config import Settings
from popbias_pipeline.selection.choice import choose_model, validation_of
from popbias_pipeline.selection.tuning.search import Goal, search
from popbias_pipeline.selection.tuning.trials import Trials

log = logging.getLogger(__name__)


def tune(settings: Settings, start: str, goal: Goal, out: Path) -> Path:
    """Treat the model and recency of the cell `start`. The test split is cut off unread."""
    try:
        bias_metric(goal.metric)
    except ValueError as error:
        raise UserError(f"--metric {error}.") from None
    if start not in settings.cells:
        raise UserError(f"No cell {start!r}; there are {', '.join(settings.cells)}.")
    data = ingest(settings.data, settings.evaluation.keeps_dislikes)
    scored = settings.split.model_copy(update={"score_on": "test"})
    rows, repeats = cut(data.rows, scored, data.given_test).all_of_train, settings.data.repeats
    parts = cut(rows, scored.within_train, data.given_validation, settings.evaluation.users)
    train = parts.train
    cell, home = settings.cells[start].trained, out.absolute() / "data" / "tuning"
    k, n_items, ordered = settings.evaluation.k, train["item_id"].nunique(), has_order(train)
    for caution in cell.cautions(ordered):
        log.warning("%s: %s", start, caution)
    if cell.is_open:
        fold = validation_of(
            rows, settings.split, settings.groups, repeats, given=data.given_validation
        )
        options = {"n_items": n_items, "ordered": ordered, "k": k, "seed": settings.seeds[0]}
        cell = as_task(start, partial(choose_model, cell, fold, **options)).cell
    mining = Uniform(negatives=cell.mining.negatives, rounds=cell.mining.rounds)
    untreated = cell.for_catalog(n_items).model_copy(
        update={"mining": mining, "objective": Plain()}
    )
    log.info("Tuning the treatments of %s on %s", untreated.label, settings.data.label)

    try:
        with FileLock(home / "lock", blocking=False):
            trials = Trials.on(
                parts,
                popularity_stats(train, settings.groups, repeats),
                home,
                k,
                settings.seeds[0],
            )
            with executor(settings.workers or min(cores(), 4), settings.dask) as pool:
                outcome = search(untreated, settings.tune, goal, trials, pool)
            trials.tidy()
    except Timeout:
        raise UserError(
            f"Another search is running in {out}. Wait, or use another --out."
        ) from None

    write_table(out / "trials.parquet", outcome.table)
    with whole_file(out / "frontier.png") as scratch:
        scratch.write_bytes(frontier_plot(outcome, goal.metric, settings.data.label))
    if outcome.best is None:
        raise UserError(
            f"None of {goal.trials} trials improved {goal.metric} within {goal.max_ndcg_loss:.1%} "
            f"of NDCG, so no cell was chosen. See {out / 'frontier.png'}, "
            "and raise --max-ndcg-loss or --trials."
        )
    before, after = (outcome.table.loc[row] for row in (0, outcome.best))
    changes = (f"{m} {before[m]:.3f} to {after[m]:.3f}" for m in (goal.metric, "ndcg"))
    choice = f"Chose {after['treatments']}. On the validation split: {', '.join(changes)}."
    log.info("%s", choice)
    tuned = outcome.cells[outcome.best].model_copy(update={"against": ("untreated",)})
    cells = {"untreated": untreated, "tuned": tuned}
    declared = {name: c.model_dump(mode="json", exclude_none=True) for name, c in cells.items()}
    text = yaml.safe_dump({"cells": declared, "pipelines": {"tuned": list(cells)}}, sort_keys=False)
    write_text(out / "tuned.yml", f"# {choice}\n{text}")
    return out / "tuned.yml"
