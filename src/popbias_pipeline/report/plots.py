"""The report's plots, each as the bytes of a PNG."""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from popbias_pipeline.data.popularity import GROUPS
from popbias_pipeline.evaluation.references import REFERENCES
from popbias_pipeline.report.findings import TASTES, Findings
from popbias_pipeline.report.glossary import label

STYLE = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#ececec",
    "font.size": 9,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "text.parse_math": False,  # a system's name may hold a $
    "figure.constrained_layout.use": True,
}
# Okabe and Ito's colours, which colour-blind readers can tell apart. Untreated cells are grey.
COLOURS = ("#555555", "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9")
MARKERS = "osD^vP"
BINS = 14
POPULARITY = "popularity (training users)"


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.rc_context(STYLE):
        yield


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130, metadata={"Software": None})
    return buffer.getvalue()


def _panels(findings: Findings, draw: Callable[[Any, str, str], Any], **labels: Any) -> Figure:
    """One panel for each untreated cell and its treatments."""
    families = findings.families
    rows, columns = -(-len(families) // 2), min(len(families), 2)
    figure = Figure((9, 3.6 * rows))
    for at, family in enumerate(families):
        axes = figure.add_subplot(rows, columns, at + 1)
        drawn = {cell: draw(axes, cell, COLOURS[n % len(COLOURS)]) for n, cell in enumerate(family)}
        drawn = {cell: artist for cell, artist in drawn.items() if artist}
        axes.set(**labels)
        if drawn:
            above = {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": 2}
            axes.legend(drawn.values(), drawn.keys(), **above)
        else:
            axes.remove()
        if labels.get("xscale") == "log":
            axes.xaxis.set(major_formatter="{x:g}", minor_formatter="")
    return figure


def _by_popularity(
    findings: Findings, value: Callable[[pd.DataFrame], float], ylabel: str
) -> Figure:
    def draw(axes: Any, cell: str, colour: str) -> Any:
        items = findings.item_results
        items = items[(items["cell"] == cell) & (items["popularity"] > 0)]
        bins = items.groupby(pd.cut(np.log(items["popularity"]), BINS), observed=True)
        values = np.array([value(rows) for _, rows in bins])
        if not np.isnan(values).all():
            return axes.plot(bins["popularity"].mean(), values, ".-", color=colour)[0]

    return _panels(findings, draw, xscale="log", xlabel=POPULARITY, ylabel=ylabel)


def long_tail(findings: Findings) -> Figure:
    items = findings.item_results
    items = items[(items["cell"] == findings.cells[0]) & (items["popularity"] > 0)]
    items = items.reset_index(drop=True)
    figure = Figure((9, 2.8))
    axes = figure.add_subplot(xlabel="items, the most popular first", ylabel=POPULARITY)
    for group, colour in zip(GROUPS, COLOURS[1:], strict=False):
        counts = items["popularity"][items["group"] == group]
        share = counts.sum() / items["popularity"].sum()
        words = f"{group}: {len(counts):,} items, {share:.0%} of interactions"
        axes.fill_between(counts.index + 1, counts, color=colour, label=words)
    axes.set_ylim(0)
    axes.legend()
    return figure


def trade_off(findings: Findings) -> Figure:
    figure = Figure((9, 4.2))
    axes = figure.add_subplot(xlabel="NDCG (more accurate →)", ylabel="IEO (fairer →)")
    drawn = {}
    for at, family in enumerate([*findings.families, list(REFERENCES)]):
        points = [(findings.value(cell, "ndcg"), findings.value(cell, "ieo")) for cell in family]
        for n, (cell, point) in enumerate(zip(family, points, strict=True)):
            marker = "x+"[n] if cell in REFERENCES else MARKERS[at % len(MARKERS)]
            colour = "black" if cell in REFERENCES else COLOURS[n % len(COLOURS)]
            drawn[cell] = axes.scatter(*point, 55, color=colour, marker=marker, zorder=3)
            if n and cell in findings.untreated:
                axes.plot(*zip(points[0], point, strict=True), color=colour, alpha=0.35, lw=1)
    axes.update_datalim([(0, 0)])
    figure.legend(drawn.values(), drawn.keys(), loc="outside right upper")
    return figure


def exposure(findings: Findings) -> Figure:
    figure = _by_popularity(
        findings, lambda items: items["exposure"].mean(), "lists that an item is in"
    )
    for axes in figure.axes:
        axes.set_yscale("symlog", linthresh=1)
        axes.set_ylim(0)
        axes.yaxis.set_major_formatter("{x:g}")
    return figure


def true_positive_rate(findings: Findings) -> Figure:
    words = "share of interested users reached"
    return _by_popularity(findings, lambda items: items["true_positive_rate"].mean(), words)


def scores(findings: Findings) -> Figure:
    return _by_popularity(
        findings, lambda items: items["mean_score"].mean(), "mean standardised score"
    )


def losses(findings: Findings) -> Figure:
    def draw(axes: Any, cell: str, colour: str) -> Any:
        curve = findings.loss_curves[findings.loss_curves["cell"] == cell]
        axes.xaxis.get_major_locator().set_params(integer=True)
        if curve["bias"].any():
            axes.plot(curve["epoch"], curve["bias"], ":", color=colour)
        if len(curve):
            return axes.plot(curve["epoch"], curve["accuracy"], ".-", color=colour, ms=3)[0]

    return _panels(findings, draw, xlabel="epoch", ylabel="loss")


def who_pays(findings: Findings) -> Figure:
    def draw(axes: Any, cell: str, colour: str) -> Any:
        rows = findings.taste_results[findings.taste_results["cell"] == cell]
        places = rows["taste"].map(TASTES.index) + 0.03 * len(axes.containers)
        return axes.errorbar(
            places, rows["ndcg"], 1.96 * rows["error"], fmt="o-", color=colour, ms=4
        )

    return _panels(
        findings, draw, xticks=range(3), xticklabels=TASTES, xlabel="taste", ylabel="NDCG"
    )


PLOTS = {
    plot.__name__: plot
    for plot in (long_tail, trade_off, exposure, true_positive_rate, scores, losses, who_pays)
}


def draw_all(findings: Findings) -> dict[str, bytes]:
    with styled():
        return {
            name: png(plot(findings))
            for name, plot in PLOTS.items()
            if findings.is_scored or name in ("long_tail", "exposure")
        }


def over_time(rows: pd.DataFrame, time: str, metrics: Sequence[str]) -> bytes:
    """A panel a metric, and in each a line a cell, with its band from `low` to `high`."""
    with styled():
        figure = Figure((9, 3.2))
        for axes, metric in zip(figure.subplots(1, len(metrics)), metrics, strict=True):
            for n, (cell, own) in enumerate(
                rows[rows["metric"] == metric].groupby("cell", sort=False)
            ):
                colour = COLOURS[(n + 1) % len(COLOURS)]
                axes.plot(own[time], own["value"], ".-", color=colour, label=cell)
                axes.fill_between(own[time], own["low"], own["high"], color=colour, alpha=0.2, lw=0)
            axes.set(title=label(metric), xlabel=time)
            axes.tick_params("x", labelrotation=45 * (rows[time].dtype.kind == "M"))
        figure.legend(*axes.get_legend_handles_labels(), loc="outside upper left", ncols=4)
        return png(figure)
