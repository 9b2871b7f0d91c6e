"""What a decision tells the reader to try, in the flags or settings that they have at hand."""

import math
from typing import NamedTuple

import pandas as pd

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.evaluation.budgets import BUDGETS, tolerated_loss
from popbias_pipeline.rerankers.auto import dial_setting
from popbias_pipeline.selection.goal import CLEAR_REVENUE_LOSS

WORTHWHILE_GAIN = 0.2  # of the opportunity Gini, for a larger budget to be advised
RECOMMENDED = "Try the treatment that we recommend: run again with `--pipeline=recommended`."
OUR_CANDIDATES = "Give `--rescore --add-candidates`, so that it has rare items to promote."
LONGER_TEST = "Give a longer test, so that a smaller gain can show."


class NextSteps(NamedTuple):
    """What to do where a treatment is too weak, where it costs too much, and where it is good."""

    stronger: str
    weaker: str
    onward: str = "Read its sample lists, and then serve it to a share of your traffic."


OF_LISTS = NextSteps(
    "`popbias rerank --rescore --add-candidates` can make fairer lists.",
    "`popbias rerank --rescore --add-candidates` makes fairer lists within a budget.",
)


def of_cell(name: str, cell: Cell) -> NextSteps:
    """For a run's cell, as it was fitted."""
    if not (cell.budgets and (dial := dial_setting(cell.reranker))):
        return NextSteps(RECOMMENDED, RECOMMENDED)
    parameter, value = dial
    own = f"cells.{name}.reranker"
    larger = [
        f"`{own}.{BUDGETS[metric]}={_whole_percent(max(2 * limit, 0.1))}`"
        for metric, limit in cell.budgets.items()
    ]
    return NextSteps(
        f"Allow it more, with the setting {' and '.join(larger)}.",
        f"Weaken it, with the setting `{own}.{parameter}={value / 2:.3g}`.",
    )


def of_repair(cell: Cell, trials: pd.DataFrame | None, original_gini: float) -> NextSteps:
    """`trials` are those of its search, if it had one, and `original_gini` is on their rows."""
    stronger = LONGER_TEST if getattr(cell.model, "add_candidates", False) else OUR_CANDIDATES
    if not cell.budgets:
        stronger = "Leave its re-ranker and strength open, so that a budget chooses them."
    elif trials is not None and (flags := _budgets_that_allow_more(cell, trials, original_gini)):
        stronger = f"To allow a strength that takes a fifth off the bias, give `{flags}`."
    weaker = "Let a budget choose its strength, as in `--max-ndcg-loss 5%`."
    if dial := dial_setting(cell.reranker):
        parameter, value = dial
        weaker = f"Fit it again with `--set reranker.{parameter}={value / 2:.3g}`."
    return NextSteps(stronger, weaker)


def _budgets_that_allow_more(cell: Cell, trials: pd.DataFrame, original_gini: float) -> str:
    """The flags under which the search would have reached a worthwhile gain, if any stopped it."""
    ginis = trials["opportunity_gini"]
    is_enough = ginis <= (1 - WORTHWHILE_GAIN) * original_gini
    is_enough &= ginis < ginis[trials["chosen"]].min()
    if not is_enough.any():
        return ""
    on_the_way = trials[ginis >= ginis[is_enough].max()]
    limits = dict(cell.budgets)
    if CLEAR_REVENUE_LOSS in trials and (
        on_the_way[CLEAR_REVENUE_LOSS].max() > tolerated_loss("revenue", limits)
    ):
        limits.setdefault("revenue", 0)
    needed = {metric: on_the_way[f"{metric}_loss_at_most"].max() for metric in limits}
    if max(needed.values()) >= 0.99 or all(needed[metric] <= limits[metric] for metric in limits):
        return ""
    return " ".join(
        f"--{BUDGETS[metric].replace('_', '-')} {_whole_percent(max(limit, needed[metric]))}"
        for metric, limit in limits.items()
    )


def _whole_percent(share: float) -> str:
    return f"{min(math.ceil(round(100 * share, 6)), 99)}%"
