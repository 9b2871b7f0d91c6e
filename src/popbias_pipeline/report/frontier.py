"""The frontier of accuracy and fairness, and the plot of a search."""

import pandas as pd

from popbias_pipeline.evaluation.metrics import objective
from popbias_pipeline.report.charts import Panel, Series, png
from popbias_pipeline.report.glossary import label
from popbias_pipeline.selection.tuning.search import Outcome


def frontier_of(table: pd.DataFrame, metric: str) -> pd.DataFrame:
    """The rows that no more accurate row beats on `metric`, the most accurate first."""
    table = table.dropna(subset=metric).sort_values("ndcg", ascending=False)
    fairness = objective(metric, table[metric])
    return table[fairness == fairness.cummax()]


def frontier_plot(outcome: Outcome, metric: str, title: str) -> bytes:
    frontier = frontier_of(outcome.table, metric)
    rerankers = [cell.reranker.kind if cell.reranker else "no re-ranker" for cell in outcome.cells]
    table, panel = outcome.table, Panel("NDCG on validation", label(metric))
    panel.series.append(Series("frontier", frontier["ndcg"], frontier[metric], 0, markers=False))
    for look, (kind, rows) in enumerate(table.assign(kind=rerankers)[1:].groupby("kind"), 1):
        panel.series.append(Series(str(kind), rows["ndcg"], rows[metric], look, None))
    ends = table[metric].min(), table[metric].max()
    panel.series.append(Series("budget", [outcome.least_ndcg] * 2, ends, 0, "dot", markers=False))
    if outcome.best is not None:
        x, y = (table[name][[0, outcome.best]] for name in ("ndcg", metric))
        panel.series.append(Series("untreated to chosen", x, y, 9))
    return png([panel], title)
