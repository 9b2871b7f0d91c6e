"""What each of the report's charts shows."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from popbias_pipeline.data.popularity import GROUPS
from popbias_pipeline.evaluation.estimate import Estimate
from popbias_pipeline.evaluation.opportunity import N_BANDS
from popbias_pipeline.report.charts import Chart, Panel, Series
from popbias_pipeline.report.findings import Findings
from popbias_pipeline.report.glossary import label
from popbias_pipeline.report.names import LOOKS

ACCURATE = "NDCG (more accurate →)"
FAIR = "opportunity Gini (0 is fair)"
TRAINING_ROWS = {
    "none": 0,
    "1-2": 2,
    "3-9": 9,
    "10-29": 29,
    "30-99": 99,
    "100-299": 299,
    "300+": np.inf,
}
BINS = 14
FEWEST_ITEMS = 10  # of a bin
POINTS = 200
MOST_MARKERS = 15  # on one line
BANDS = "band (rarest items ← → bestsellers)"
POPULARITY = "popularity (training users)"


def _panels(
    findings: Findings, draw: Callable[[str, int], list[Series]], x: str, y: str, logs: str = ""
) -> Chart:
    """One panel for each cell that others are compared with. A cell looks the same in all."""
    panels = [
        Panel(x, y, [s for cell in family for s in draw(cell, _look(cell, findings.cells))], logs)
        for family in findings.families
    ]
    return [panel for panel in panels if panel.series]


def _look(name: str, names: list[str]) -> int:
    """A repair's systems look the same on every page, and any others by their order."""
    return LOOKS.get(name, names.index(name))


def _by_popularity(findings: Findings, column: str, y: str, logs: str = "x") -> Chart:
    def draw(cell: str, look: int) -> list[Series]:
        items = findings.item_results
        items = items[(items["cell"] == cell) & (items["popularity"] > 0)]
        items = items.dropna(subset=column)
        if items.empty:
            return []
        means = items.groupby(_bins(items["popularity"]))[["popularity", column]].mean()
        means = means[means[column] > 0] if "y" in logs else means
        return [Series(cell, means["popularity"], means[column], look)] if len(means) else []

    return _panels(findings, draw, POPULARITY, y, logs)


def _bins(popularity: pd.Series) -> pd.Series:
    """Equal stretches of log popularity. One with few items joins the next less popular one."""
    stretches = pd.cut(np.log(popularity), BINS, labels=False)
    joined = {}
    number = waiting = 0
    for stretch, items in stretches.value_counts().sort_index(ascending=False).items():
        joined[stretch] = number
        waiting += items
        if waiting >= FEWEST_ITEMS:
            number -= 1
            waiting = 0
    lowest_full = min(number + 1, 0)  # whatever is left over joins it
    return stretches.map(joined).clip(lower=lowest_full)


def long_tail(findings: Findings) -> Chart:
    """Items by falling popularity, in their three groups."""
    items = findings.item_results
    items = items[(items["cell"] == findings.cells[0]) & (items["popularity"] > 0)]
    items = items.reset_index(drop=True)
    panel = Panel("items, the most popular first", POPULARITY)
    for look, group in enumerate(GROUPS, 1):
        if len(counts := items["popularity"][items["group"] == group]):
            share = counts.sum() / items["popularity"].sum()
            words = f"{group}: {len(counts):,} items, {share:.0%} of rows"
            some = counts.iloc[
                np.unique(np.geomspace(1, len(counts), POINTS).round().astype(int)) - 1
            ]
            panel.series.append(
                Series(words, some.index + 1, some, look, markers=False, band=(0 * some, some))
            )
    return [panel]


def trade_off(findings: Findings) -> Chart:
    """Each system's accuracy against its fairness."""
    panel = Panel(ACCURATE, FAIR)
    names = [*findings.cells, *findings.references]
    for cell in names:
        x, y = ([findings.value(cell, metric)] for metric in ("ndcg", "opportunity_gini"))
        panel.series.append(Series(cell, x, y, _look(cell, names), None))
    return [panel]


def bands(findings: Findings, discoveries_only: bool = False) -> Chart:
    """Each band's hit rate against the mean, which is flat where lists are fair."""

    def draw(cell: str, look: int) -> list[Series]:
        rates = findings.relative_hit_rates(cell, discoveries_only)
        return [Series(cell, rates.index, rates, look)]

    chart = _panels(findings, draw, BANDS, "hit rate over the mean")
    for panel in chart:
        panel.series.append(Series(None, [1, N_BANDS], [1, 1], 0, "dot", markers=False))
    return chart


def discovery_bands(findings: Findings) -> Chart:
    """The same for first purchases alone, where customers buy again."""
    return bands(findings, discoveries_only=True) if findings.has_discoveries else []


def exposure(findings: Findings) -> Chart:
    """The lists that an item is in, against its popularity."""
    return _by_popularity(findings, "exposure", "lists that an item is in", "xy")


def true_positive_rate(findings: Findings) -> Chart:
    """The share of an item's test users who were shown it, against its popularity."""
    return _by_popularity(findings, "true_positive_rate", "share of interested users reached")


def hit_rate(findings: Findings) -> Chart:
    """Hits over test rows, by the number of training rows that their item has."""

    def draw(cell: str, look: int) -> list[Series]:
        items = findings.item_results[findings.item_results["cell"] == cell]
        bins = pd.cut(
            items["popularity"], [-1, *TRAINING_ROWS.values()], labels=list(TRAINING_ROWS)
        )
        wanted = items["test_users"] > 0
        sums = (
            items.assign(wanted=wanted)
            .groupby(bins, observed=True)[["hits", "test_users", "wanted"]]
            .sum()
        )
        sums = sums[sums["wanted"] >= min(FEWEST_ITEMS, max(sums["wanted"].max(), 1))]
        return [Series(cell, sums.index.astype("str"), sums["hits"] / sums["test_users"], look)]

    return _panels(findings, draw, "training rows of the item", "hit rate")


def scores(findings: Findings) -> Chart:
    """The model's mean score of an item, against its popularity."""
    return _by_popularity(findings, "mean_score", "mean standardised score")


def losses(findings: Findings) -> Chart:
    """The loss terms by epoch."""

    def draw(cell: str, look: int) -> list[Series]:
        curve = findings.loss_curves[findings.loss_curves["cell"] == cell]
        accuracy = Series(cell, curve["epoch"], curve["accuracy"], look, markers=len(curve) < 9)
        bias = Series(None, curve["epoch"], curve["bias"], look, "dot", markers=False)
        if curve.empty:
            return []
        return [accuracy, bias] if curve["bias"].any() else [accuracy]

    return _panels(findings, draw, "epoch", "loss")


def who_pays(findings: Findings) -> Chart:
    """Accuracy by users' taste."""

    def draw(cell: str, look: int) -> list[Series]:
        rows = findings.taste_results[findings.taste_results["cell"] == cell]
        ndcg = Estimate(rows["ndcg"], rows["error"].fillna(0))
        return [Series(cell, rows["taste"], ndcg.value, look, band=(ndcg.low, ndcg.high))]

    return _panels(findings, draw, "taste", "NDCG")


PLOTS = {
    plot.__name__: plot
    for plot in (
        bands,
        long_tail,
        trade_off,
        exposure,
        true_positive_rate,
        hit_rate,
        scores,
        losses,
        who_pays,
    )
}


def all_charts(findings: Findings) -> dict[str, Chart]:
    """By name, every chart that these findings allow."""
    names = PLOTS if findings.is_scored else ("long_tail", "exposure")
    return {name: PLOTS[name](findings) for name in names}


def over_time(rows: pd.DataFrame, time: str, metrics: Sequence[str]) -> Chart:
    """A panel a metric, and in each a line a cell, with its band from `low` to `high`."""
    panels = []
    for metric in metrics:
        cells = enumerate(rows[rows["metric"] == metric].groupby("cell", sort=False), 1)
        series = [
            Series(
                str(cell),
                own[time],
                own["value"],
                LOOKS.get(str(cell), look),
                markers=len(own) <= MOST_MARKERS,
                band=(own["low"], own["high"]),
            )
            for look, (cell, own) in cells
        ]
        panels.append(Panel(time, label(metric), series))
    return panels
