"""What a run with sweeps shows: a curve for each method, and their bias at equal accuracy."""

from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.evaluation.curves import LOSSES
from popbias_pipeline.evaluation.estimate import Estimate
from popbias_pipeline.evaluation.metrics import objective
from popbias_pipeline.report.charts import Chart, Panel, Series
from popbias_pipeline.report.export import latex_float, latex_text
from popbias_pipeline.report.findings import Findings
from popbias_pipeline.report.glossary import label
from popbias_pipeline.report.plots import ACCURATE, FAIR
from popbias_pipeline.report.sentences import Sentence
from popbias_pipeline.report.tables import number

GINI = "opportunity_gini"
DRAWN = {GINI: FAIR, "ieo": "IEO (higher is fairer)"}
ALPHA = 0.05
TYPICAL_LOSS = 0.1
WORSE = "†"
MEANING = (
    "Each method's bias where it has lost that share of its baseline's NDCG, by linear "
    "interpolation. A dash means that its sweep does not reach that loss. ± is half of a 95% "
    "interval over users and seeds. A dagger marks a method that is clearly more biased than the "
    "best, by a paired test at 0.05 with Holm's correction."
)


class Curves(NamedTuple):
    """The tables of a run with sweeps."""

    curves: pd.DataFrame
    at_equal_accuracy: pd.DataFrame
    curve_tests: pd.DataFrame

    @property
    def methods(self) -> list[str]:
        """The cells that were swept."""
        return list(self.curves["cell"].unique())

    def chart(self, findings: Findings, cells: Mapping[str, Cell]) -> Chart:
        """Bias against accuracy: a line for each method, and a point for each other system."""
        plain = [name for name in findings.cells if cells[name].point is None]
        chart = []
        for metric, axis in DRAWN.items():
            panel = Panel(ACCURATE, axis)
            for look, name in enumerate(plain):
                x, y = ([findings.value(name, own)] for own in ("ndcg", metric))
                panel.series.append(Series(name, x, y, look, None))
            for look, name in enumerate(self.methods, len(plain)):
                own = self.curves[self.curves["cell"] == name]
                wide = own.pivot(index="seed", columns="value", values=["ndcg", metric])
                across, up = (Estimate.of_sample(wide[n].to_numpy()) for n in ("ndcg", metric))
                margins = (across.margin(), up.margin()) if len(wide) > 1 else None
                panel.series.append(Series(name, across.value, up.value, look, margins=margins))
            chart.append(panel)
        return chart

    def entries(self, metric: str = GINI) -> pd.DataFrame:
        """Methods down and losses across, as text."""
        table = pd.DataFrame("-", self.methods, [f"{loss:.0%}" for loss in LOSSES])
        for loss in LOSSES:
            rows = self._at(metric, loss)
            worse = self._clearly_worse(metric, loss)
            for row in rows.itertuples():
                words = f"{number(row.value)} ± {row.high - row.value:.3f}"
                table.loc[row.cell, f"{loss:.0%}"] = words + WORSE * (row.cell in worse)
        return table

    def latex(self, data: str, k: int) -> str:
        """The table for a paper. Its caption names the data and the seeds."""
        lines = [["NDCG lost", *(latex_text(f"{loss:.0%}") for loss in LOSSES)]]
        for metric in DRAWN:
            lines.append([rf"\emph{{{label(metric)}}}", *[""] * len(LOSSES)])
            for name, *row in self.entries(metric).itertuples():
                entries = [latex_text(entry).replace(WORSE, r"$^{\dagger}$") for entry in row]
                lines.append([latex_text(name), *entries])
        seeds = ", ".join(map(str, self.curves["seed"].unique()))
        caption = latex_text(f"On {data}, at k = {k}, with the seeds {seeds}. {MEANING}")
        return latex_float(lines, caption)

    def sentences(self) -> list[Sentence]:
        """For each loss, the fairest method and those that it clearly beats."""
        found = []
        for loss in LOSSES:
            rows = self._at(GINI, loss)
            subject = f"At a loss of {loss:.0%} of NDCG,"
            if rows.empty:
                found.append(Sentence(subject, "no sweep has a point on each side. Add values."))
                continue
            best, *others = rows["cell"]
            words = f"{best} has an opportunity Gini of {number(rows['value'].iloc[0])}."
            worse = self._clearly_worse(GINI, loss)
            if beaten := [name for name in others if name in worse]:
                words += f" It is clearly fairer than {', '.join(beaten)}."
            if equals := [name for name in others if name not in worse]:
                words += f" It is not shown to be fairer than {', '.join(equals)}."
            found.append(Sentence(subject, words))
        return found

    def _at(self, metric: str, loss: float) -> pd.DataFrame:
        """The methods that reach a loss, the fairest first."""
        rows = self.at_equal_accuracy.query("metric == @metric and loss == @loss").dropna()
        return rows.sort_values("value", key=lambda values: -objective(metric, values))

    def _clearly_worse(self, metric: str, loss: float) -> set[str]:
        best = set(self._at(metric, loss)["cell"][:1])
        tests = self.curve_tests.query("metric == @metric and loss == @loss and p_holm < @ALPHA")
        pairs = [{one, two} for one, two in zip(tests["cell"], tests["other"], strict=True)]
        return {name for pair in pairs if pair & best for name in pair - best}


def typical_systems(findings: Findings, cells: Mapping[str, Cell]) -> Findings:
    """For the rest of a report, each sweep is told by its system that loses nearest to a tenth."""
    nearest: dict[str, tuple[float, str]] = {}
    for name in findings.cells:
        point = cells[name].point
        distance = 0.0
        if point and (other := findings.untreated.get(name)):
            distance = abs(findings.changes(name, other).loc["ndcg", "relative"] + TYPICAL_LOSS)
        method = point.cell if point else name
        nearest[method] = min(nearest.get(method, (distance, name)), (distance, name))
    return findings.only([name for _, name in nearest.values()])
