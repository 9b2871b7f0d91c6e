"""The frontier of accuracy and fairness, and the plot of a search."""

import pandas as pd
from matplotlib.figure import Figure

from popbias_pipeline.evaluation.metrics import merit
from popbias_pipeline.report.glossary import label
from popbias_pipeline.report.plots import COLOURS, png, styled
from popbias_pipeline.studies.tuning.search import Outcome


def frontier_of(table: pd.DataFrame, metric: str) -> pd.DataFrame:
    """The rows that no more accurate row beats on `metric`, the most accurate first."""
    table = table.dropna(subset=metric).sort_values("ndcg", ascending=False)
    fairness = merit(metric, table[metric])
    return table[fairness == fairness.cummax()]


def frontier_plot(outcome: Outcome, metric: str, title: str) -> bytes:
    frontier = frontier_of(outcome.table, metric)
    rerankers = [cell.reranker.kind if cell.reranker else "no re-ranker" for cell in outcome.cells]
    with styled():
        figure = Figure((7.5, 4.2))
        axes = figure.add_subplot(xlabel="NDCG on validation", ylabel=label(metric), title=title)
        axes.plot(frontier["ndcg"], frontier[metric], color="#999999", lw=1, label="frontier")
        for n, (kind, rows) in enumerate(outcome.table.assign(kind=rerankers)[1:].groupby("kind")):
            axes.scatter(rows["ndcg"], rows[metric], 18, color=COLOURS[1 + n % 6], label=kind)
        axes.axvline(outcome.least_ndcg, color="black", ls="--", lw=1, label="budget")
        for name, row, marker in (("untreated", 0, "s"), ("chosen", outcome.best, "o")):
            if row is not None:
                x, y = outcome.table.loc[row, ["ndcg", metric]]
                axes.scatter(x, y, 110, "none", marker=marker, edgecolors="black", label=name)
        figure.legend(loc="outside right upper")
        return png(figure)
