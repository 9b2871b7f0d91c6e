"""What `popbias tune` writes: its trials, their frontier, and a file that declares its choice."""

import logging
from pathlib import Path

import yaml

from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.budgets import as_settings
from popbias_pipeline.io.formats.storage import whole_file, write_table, write_text
from popbias_pipeline.report.frontier import frontier_plot
from popbias_pipeline.selection.trials import Trials
from popbias_pipeline.selection.tuning.search import treatments

log = logging.getLogger(__name__)


def write_choice(trials: Trials, out: Path, title: str) -> Path:
    """Returns the file of cells. It raises where no trial helped within the budget."""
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
