"""The frontier of accuracy and fairness, and the plot of a search."""

from collections.abc import Mapping

import pandas as pd

from popbias_pipeline.evaluation.metrics import objective
from popbias_pipeline.report.charts import Chart, Panel, Series, png
from popbias_pipeline.report.glossary import label
from popbias_pipeline.report.names import LOOKS, REPAIR, YOURS
from popbias_pipeline.report.plots import ACCURATE, FAIR
from popbias_pipeline.selection.trials import Trials

ASSURED = "NDCG on validation, less the allowance for luck and drift"


def frontier_of(table: pd.DataFrame, metric: str) -> pd.DataFrame:
    """The rows that no more accurate row beats on `metric`, the most accurate first."""
    table = table.dropna(subset=metric).sort_values("ndcg", ascending=False)
    fairness = objective(metric, table[metric])
    return table[fairness == fairness.cummax()]


def frontier_plot(trials: Trials, chosen: int | None, title: str) -> bytes:
    """A picture of a search whose first trial is the untreated cell."""
    table = trials.table(chosen)
    metric = trials.goal.metric
    rerankers = [trial.cell.reranker for trial in trials.tried]
    table["kind"] = [reranker.kind if reranker else "no re-ranker" for reranker in rerankers]
    least = (1 - trials.goal.budgets["ndcg"]) * table["ndcg"][0]
    table["ndcg"] = table["ndcg_assured"]  # which is what the budget counts
    is_over_another = (table["ndcg"] >= least) & ~trials.goal.affords(table)
    table.loc[is_over_another, "kind"] = "over another budget"
    frontier = frontier_of(table[~is_over_another], metric)
    series = [Series("frontier", frontier["ndcg"], frontier[metric], 0, markers=False)]
    for look, (kind, rows) in enumerate(table[1:].groupby("kind"), 1):
        series.append(Series(str(kind), rows["ndcg"], rows[metric], look, None))
    ends = table[metric].min(), table[metric].max()
    series.append(Series("budget", [least, least], ends, 0, "dot", markers=False))
    if chosen:
        pair = table.loc[[0, chosen]]
        series.append(Series("untreated to chosen", pair["ndcg"], pair[metric], 9))
    return png([Panel(ASSURED, label(metric), series)], title)


def repair_curve(trials: pd.DataFrame, original: Mapping[str, float]) -> Chart:
    """Accuracy against fairness along a repair's dial, with the chosen and the original."""
    gini = "opportunity_gini"
    curve = frontier_of(trials, gini)
    chosen = trials[trials["chosen"]]
    series = [
        Series("other strengths", curve["ndcg"], curve[gini], LOOKS[REPAIR], "dot", False),
        Series(YOURS, [original["ndcg"]], [original[gini]], LOOKS[YOURS], None),
        Series(REPAIR, chosen["ndcg"], chosen[gini], LOOKS[REPAIR], None),
    ]
    return [Panel(ACCURATE, FAIR, series)]
