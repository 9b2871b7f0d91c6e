"""The page of a feedback loop."""

from collections.abc import Collection, Mapping

import pandas as pd

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.evaluation.budgets import USUAL_LIMITS
from popbias_pipeline.io.columns.reading import Reading, as_tables
from popbias_pipeline.io.formats.folders import Content
from popbias_pipeline.report import plots
from popbias_pipeline.report.answer import Opening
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
HOLDS = 0.9  # of its largest lead, for a treatment to have kept it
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


def compared(names: Collection[str], cells: Mapping[str, Cell]) -> dict[str, str]:
    """Each treated cell among these, with its untreated one if that is among them too."""
    firsts = {name: cells[name].against[:1] for name in names if name in cells}
    return {name: first[0] for name, first in firsts.items() if first and first[0] in names}


def lasting(ginis: pd.Series) -> str:
    """Whether a treatment's lead holds, from its Gini less the untreated one's, by round."""
    lead = -ginis
    if not lead.max() >= LEAST_EFFECT:
        return "never had a clearly smaller Gini"
    best = lead.idxmax()
    end = lead.iloc[-1]
    words = f"had its largest lead in round {best}, a Gini that was smaller by {number(lead[best])}"
    if end >= HOLDS * lead[best]:
        return f"{words}. That holds: it ends at {number(end)}"
    if end >= lead[best] / 2:
        return f"{words}. That shrinks: it ends at {number(end)}"
    last_good = lead.index[lead >= lead[best] / 2][-1]  # so that an early dip is not the fade
    return f"{words}. That fades to under half after round {last_good}, and ends at {number(end)}"


def report_simulation(
    by_seed: pd.DataFrame,
    without_memory: pd.DataFrame,
    cells: Mapping[str, Cell],
    how: Simulation,
    readings: list[Reading],
) -> Result:
    """The tables and the page of a feedback loop. A round is a step.

    `without_memory` has any untreated cell's rounds again, had it not learnt from its impressions.
    """
    means = by_seed.groupby(["cell", "round"], sort=False)[MEASURES].mean().reset_index()
    pairs = compared(list(by_seed["cell"].unique()), cells)
    headline = _headline(means, without_memory, pairs, how.power)
    page = simulation_page(by_seed, headline, cells, how, Inputs(*as_tables(readings)))
    files: dict[str, Content] = {
        "rounds.parquet": means,
        "rounds_by_seed.parquet": by_seed,
        REPORT: page,
    }
    if len(without_memory):
        files["rounds_without_memory.parquet"] = without_memory
    said = [*opening(means), *(headline.sentences if pairs else ()), headline.decision]
    return Result(
        parts={"simulation": files},
        words="\n".join(map(" ".join, said)),
        figures=means.melt(["cell", "round"], MEASURES, "metric").rename(columns={"round": "step"}),
        settings={f"simulate.{name}": value for name, value in how},
    )


def _headline(
    means: pd.DataFrame, without_memory: pd.DataFrame, pairs: dict[str, str], power: float
) -> Opening:
    if not pairs:
        words = "Run a treated cell beside the untreated one that it is `against`."
        return Opening(Sentence("Add a comparison.", words), opening(means)[:1], [])
    name, other = next(iter(pairs.items()))
    rounds = means.set_index(["cell", "round"])
    before = rounds.loc[other].iloc[-1]
    after = rounds.loc[name].iloc[-1]
    ginis = rounds["opportunity_gini"]
    sentences = [
        _verdict(name, other, before, after),
        Sentence("It", f"{lasting(ginis[name] - ginis[other])}."),
    ]
    if len(without_memory):
        end = without_memory[without_memory["round"] == without_memory["round"].max()]
        words = (
            f"learn from what was passed over. Without that memory, {other} wins "
            f"{end['clicks'].mean():,.0f} clicks at a Gini of "
            f"{number(end['opportunity_gini'].mean())}. That difference is not the treatment's."
        )
        sentences.append(Sentence("Both", words))
    return Opening(_decision(name, other, before, after, power), sentences, [])


def _decision(name: str, other: str, before: pd.Series, after: pd.Series, power: float) -> Sentence:
    loss = 1 - after["clicks"] / max(before["clicks"], 1)
    if not before["opportunity_gini"] - after["opportunity_gini"] >= LEAST_EFFECT:
        return Sentence(f"Keep {other}.", f"In this loop, {name} does not end clearly fairer.")
    if loss > USUAL_LIMITS["ndcg"]:
        words = f"It is fairer, but loses {percent(loss)} of the clicks. "
        words += (
            f"Lower its re-ranker's strength; for `auto`, `simulate.power`, which is {power:g}."
        )
        return Sentence(f"Weaken the treatment of {name}.", words)
    return Sentence(
        f"Run an online test of {name}.", "It ends fairer, but these users are simulated."
    )


def simulation_page(
    by_seed: pd.DataFrame,
    headline: Opening,
    cells: Mapping[str, Cell],
    how: Simulation,
    inputs: Inputs,
) -> str:
    """The report, from each seed's rounds."""
    by_cell = {str(name): rows for name, rows in by_seed.groupby("cell", sort=False)}
    pairs = compared(by_cell, cells)
    means = by_seed.groupby(["cell", "round"], sort=False)[MEASURES].mean()
    values = by_seed.set_index(["cell", "seed", "round"])[MEASURES]
    effects = {
        f"{name} less {other}": values.loc[name] - values.loc[other]
        for name, other in pairs.items()
    }
    effect = pd.concat(effects, names=["cell"]).reset_index() if effects else by_seed[:0]
    ends = {sentence.subject: sentence.rest for sentence in opening(means.reset_index())}
    return render(
        "simulation.html",
        title=f"a feedback loop over {inputs.reading['file'][0]}",
        how=how,
        seeds=by_seed["seed"].nunique(),
        opening=headline,
        cautions=inputs.cautions(),
        descriptions={
            name: f"{_described(name, cells.get(name), how)} It {ends[name]}" for name in by_cell
        },
        chosen={
            name: " or ".join(rows["chosen"][rows["round"] == how.rounds].unique())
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


def _verdict(name: str, other: str, before: pd.Series, after: pd.Series) -> Sentence:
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


def _described(name: str, cell: Cell | None, how: Simulation) -> str:
    if cell is None:
        return REFERENCE_WORDS[name]
    source = (
        "its clicks and what was passed over" if how.has_impressions(cell) else "its clicks alone"
    )
    treatment = "treats its bias" if cell.reranker or cell.against else "has no treatment of bias"
    return f"It learns from {source}, and {treatment}."
