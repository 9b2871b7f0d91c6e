"""Choose the settings that the paper leaves open, on the validation split.

    python scripts/search_paper.py FILE --out DIR

It writes every trial to trials.csv, and the chosen cells to cells.yml for `popbias run --cells`.
"""

import logging
from pathlib import Path

import click
import optuna
import pandas as pd
import yaml

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.core import logs
from popbias_pipeline.core.blocks import cores
from popbias_pipeline.core.workers import as_task, executor
from popbias_pipeline.data.history import History
from popbias_pipeline.data.ingest import ingest
from popbias_pipeline.data.settings import DataSettings
from popbias_pipeline.data.split import SplitSettings, split
from popbias_pipeline.evaluation.metrics import metrics_at
from popbias_pipeline.evaluation.truth import Truth
from popbias_pipeline.models import Task
from popbias_pipeline.runtime.config import load_settings

log = logging.getLogger("popbias_pipeline.search")

# The share of its untreated model's NDCG that a treated cell may give up for IEO.
NDCG_LOSS = {
    "pointwise": {"sam_reg": 0.4, "sam": 0.4, "reg": 0.1},
    "pairwise": {"sam_reg": 0.3, "sam": 0.3, "reg": 0.1},
}
MAX_EPOCHS = {32: 40, 64: 32, 96: 20}  # by size: the budget of time
SCORED_EVERY = 4
COMMON = {"factors": 64, "hidden": 4, "biases": True, "reading": "score", "penalty": "abs"}
STARTS = [
    COMMON | {"learning_rate": 0.1, "l2": 0.01, "hidden_l2": 0.05, "weight": 0.05},
    COMMON | {"learning_rate": 0.3, "l2": 0.002, "hidden_l2": 1.0, "weight": 0.1},
]


def suggest(trial, kind, treatment):
    def between(name, low, high):
        return float(f"{trial.suggest_float(name, low, high, log=True):.2g}")

    model = {
        "kind": kind,
        "factors": trial.suggest_categorical("factors", list(MAX_EPOCHS)),
        "learning_rate": between("learning_rate", 0.05, 0.8),
        "l2": between("l2", 3e-4, 3e-2),
    }
    if kind == "pointwise":
        model["hidden"] = trial.suggest_categorical("hidden", [4, 8])
        model["hidden_l2"] = between("hidden_l2", 0.01, 3)
        model["biases"] = trial.suggest_categorical("biases", [True, False])
    cell = {"model": model, "mining": "sam" if "sam" in treatment else "uniform"}
    if "reg" in treatment:
        cell["objective"] = {
            "kind": "reg",
            "weight": between("weight", 0.02, 0.6),
            "reading": trial.suggest_categorical("reading", ["score", "margin", "loss"]),
            "penalty": trial.suggest_categorical("penalty", ["abs", "square"]),
        }
    return cell


def search(path, kind, treatment, trials, least_ndcg=None):
    """Every scored epoch of every trial. `merit` is NDCG or, given `least_ndcg`, IEO above it."""
    train, validation = split(
        ingest(DataSettings(path=path)).rows, SplitSettings(score_on="validation")
    )
    history, examples, rows = History.of(train), [], []
    truth = Truth(history, validation)

    def objective(trial):
        declared = suggest(trial, kind, treatment)
        cell = Cell.parse(declared)
        examples[:] = examples or cell.examples(history, 0)
        trainer = cell.model.trainer(Task(history, examples, cell.mining, cell.objective, 0))
        merits = []
        for epoch in range(1, MAX_EPOCHS[cell.model.factors] + 1):
            trainer.epoch(examples[(epoch - 1) % len(examples)])
            if epoch % SCORED_EVERY:
                continue
            lists = cell.rank(history, trainer.weights(), 10)
            found = metrics_at(truth, lists.frame(history.user_ids, history.item_ids), 10)
            ndcg, ieo = found["ndcg"], found["ieo"]
            if least_ndcg is None:
                merits.append(ndcg)
            else:
                merits.append(ieo if ndcg >= least_ndcg else ndcg - least_ndcg)
            settings = declared | {"model": declared["model"] | {"epochs": epoch}}
            about = {"cell": f"{kind}_{treatment}", "trial": trial.number, "merit": merits[-1]}
            rows.append(about | {"ndcg": ndcg, "ieo": ieo, "settings": settings})
            if len(merits) > 2 and max(merits[-2:]) < max(merits):
                break
        log.info("%s", max(rows[-len(merits) :], key=lambda row: row["merit"]))
        return max(merits)

    sampler = optuna.samplers.TPESampler(n_startup_trials=5, seed=0)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    for start in STARTS:
        study.enqueue_trial(start)
    study.optimize(objective, trials)
    return pd.DataFrame(rows)


def write_cells(chosen, path):
    paper = load_settings({}).cells_of(["paper"])
    cells = {name: chosen[name] | {"against": list(cell.against)} for name, cell in paper.items()}
    declared = {"cells": cells, "pipelines": {"paper": list(cells)}}
    path.write_text(yaml.safe_dump(declared, sort_keys=False))


@click.command(help=__doc__)
@click.argument("file", type=Path)
@click.option("--out", type=Path, required=True)
@click.option("--trials", default=15, show_default=True, help="For each of the eight cells.")
def main(file, out, trials):
    logs.set_up()
    out.mkdir(parents=True, exist_ok=True)
    with executor(cores()) as pool:

        def start(kind, treatment, *floor):
            name = f"{kind}_{treatment}"
            return pool.submit(as_task, name, search, file, kind, treatment, trials, *floor)

        untreated = {kind: start(kind, "baseline") for kind in NDCG_LOSS}
        treated = [
            start(kind, treatment, (1 - loss) * untreated[kind].result()["ndcg"].max())
            for kind, losses in NDCG_LOSS.items()
            for treatment, loss in losses.items()
        ]
        table = pd.concat([t.result() for t in (*untreated.values(), *treated)], ignore_index=True)
    table.to_csv(out / "trials.csv", index=False)
    best = table.loc[table.groupby("cell")["merit"].idxmax()].set_index("cell")
    write_cells(best["settings"], out / "cells.yml")
    click.echo(best[["ndcg", "ieo"]].to_string())


if __name__ == "__main__":
    main()
