"""The page of a feedback loop."""

from collections.abc import Mapping

import pandas as pd

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.io.columns.reading import Reading, as_tables
from popbias_pipeline.io.formats.folders import Files
from popbias_pipeline.report import plots
from popbias_pipeline.report.answer import GINI
from popbias_pipeline.report.charts import Chart
from popbias_pipeline.report.glossary import REFERENCE_WORDS
from popbias_pipeline.report.inputs import Inputs
from popbias_pipeline.report.page import render
from popbias_pipeline.report.result import REPORT, Result
from popbias_pipeline.report.sentences import Sentence
from popbias_pipeline.report.tables import number, percent
from popbias_pipeline.workflows.simulation import Simulation

MEASURES = ["clicks", "opportunity_gap", "coverage", "opportunity_gini"]
DRAWN = ["opportunity_gini", "clicks", "opportunity_gap", "coverage"]
LEAST_EFFECT = 0.02  # on the Gini; a smaller one is none


def opening(rounds: pd.DataFrame) -> list[Sentence]:
    """How every system ended, from the means over seeds."""
    return [
        Sentence(
            str(cell),
            f"won {last['clicks']:,.0f} clicks in {last['round']:.0f} rounds and showed "
            f"{percent(last['coverage'])} of the catalog. The opportunity Gini of its clicks went "
            f"from {number(first['opportunity_gini'])} to {number(last['opportunity_gini'])}.",
        )
        for cell, rows in rounds.groupby("cell", sort=False)
        for first, last in [(rows.iloc[0], rows.iloc[-1])]
    ]


def lasting(ginis: pd.Series) -> str:
    """Whether and when a treatment fades, from its Gini less the untreated one's, by round."""
    gain = -ginis
    if not gain.max() >= LEAST_EFFECT:
        return "never had a clearly smaller Gini"
    best = gain.idxmax()
    words = f"had its largest lead in round {best}, a Gini that was smaller by {number(gain[best])}"
    faded = gain.index[(gain.index > best) & (gain < gain[best] / 2)]
    if gain.iloc[-1] < gain[best] / 2:
        return f"{words}. That fades: under half of it is left by round {faded[0]}"
    return f"{words}. That does not fade: it ends at {number(gain.iloc[-1])}"


def report_simulation(
    by_seed: pd.DataFrame, cells: Mapping[str, Cell], how: Simulation, readings: list[Reading]
) -> Result:
    """The tables and the page of a feedback loop. A round is a step."""
    means = by_seed.groupby(["cell", "round"], sort=False)[MEASURES].mean().reset_index()
    page = simulation_page(by_seed, cells, how, Inputs(*as_tables(readings)))
    files: Files = {"rounds.parquet": means, "rounds_by_seed.parquet": by_seed, REPORT: page}
    return Result(
        parts={"simulation": files},
        words="\n".join(map(" ".join, opening(means))),
        figures=means.melt(["cell", "round"], MEASURES, "metric").rename(columns={"round": "step"}),
        settings={f"simulate.{name}": value for name, value in how},
    )


def simulation_page(
    by_seed: pd.DataFrame, cells: Mapping[str, Cell], how: Simulation, inputs: Inputs
) -> str:
    """The report, from each seed's rounds."""
    by_cell = {str(name): rows for name, rows in by_seed.groupby("cell", sort=False)}
    pairs = {
        name: cells[name].against[0]
        for name in by_cell.keys() & cells.keys()
        if cells[name].against[:1] and cells[name].against[0] in by_cell
    }
    means = by_seed.groupby(["cell", "round"], sort=False)[MEASURES].mean()
    values = by_seed.set_index(["cell", "seed", "round"])[MEASURES]
    effects = {
        f"{name} less {other}": values.loc[name] - values.loc[other]
        for name, other in pairs.items()
    }
    effect = pd.concat(effects, names=["cell"]).reset_index() if effects else by_seed[:0]
    sentences = [_verdict(name, other, means) for name, other in sorted(pairs.items())[:2]]
    ends = {sentence.subject: sentence.rest for sentence in opening(means.reset_index())}
    sentences = sentences or [Sentence(name, ends[name]) for name in list(ends)[:1]]
    return render(
        "simulation.html",
        title=f"a feedback loop over {inputs.reading['file'][0]}",
        how=how,
        seeds=by_seed["seed"].nunique(),
        sentences=[*sentences, Sentence("", GINI)],
        cautions=inputs.cautions(),
        descriptions={
            name: f"{_described(name, cells.get(name), rows, how)} It {ends[name]}"
            for name, rows in by_cell.items()
        },
        lasting=[
            Sentence(name, f"{lasting(table['opportunity_gini'].groupby('round').mean())}.")
            for name, table in zip(pairs, effects.values(), strict=True)
        ],
        plots={
            "rounds": _over_rounds(by_seed, DRAWN),
            "effect": _over_rounds(effect, DRAWN[:2]),
        },
        facts=inputs.facts(None, None),
    )


def _over_rounds(by_seed: pd.DataFrame, measures: list[str]) -> Chart:
    rows = by_seed.melt(["cell", "round"], measures, "metric")
    values = rows.groupby(["cell", "round", "metric"], sort=False)["value"]
    bands = values.agg(value="mean", low="min", high="max").reset_index()
    return plots.over_time(bands, "round", measures)


def _verdict(name: str, other: str, means: pd.DataFrame) -> Sentence:
    before = means.loc[other].iloc[-1]
    after = means.loc[name].iloc[-1]
    gain = before["opportunity_gini"] - after["opportunity_gini"]
    fairness = "about as fair as"
    if abs(gain) >= LEAST_EFFECT:
        fairness = "fairer than" if gain > 0 else "less fair than"
    words = (
        f"ends {fairness} {other}, with an opportunity Gini of {number(after['opportunity_gini'])} "
        f"against {number(before['opportunity_gini'])}, and {after['clicks']:,.0f} clicks against "
        f"{before['clicks']:,.0f}."
    )
    return Sentence(name, words)


def _described(name: str, cell: Cell | None, rows: pd.DataFrame, how: Simulation) -> str:
    if cell is None:
        return REFERENCE_WORDS[name]
    last = rows[rows["round"] == rows["round"].max()]
    source = (
        "its clicks and what was passed over" if how.has_impressions(cell) else "its clicks alone"
    )
    return f"It learns from {source}, and ended as {' or '.join(last['chosen'].unique())}."
