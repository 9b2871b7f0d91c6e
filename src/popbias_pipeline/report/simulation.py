"""The page of a feedback loop."""

import pandas as pd

from popbias_pipeline.report import plots
from popbias_pipeline.report.inputs import Inputs
from popbias_pipeline.report.page import render
from popbias_pipeline.report.sentences import Sentence
from popbias_pipeline.report.tables import number, percent
from popbias_pipeline.workflows.simulation import Simulation

MEASURES = ["clicks", "opportunity_gap", "coverage"]


def opening(rounds: pd.DataFrame) -> list[Sentence]:
    """From the means over seeds."""
    return [
        Sentence(
            str(cell),
            f"won {last['clicks']:,.0f} clicks in {last['round']:.0f} rounds and showed "
            f"{percent(last['coverage'])} of the catalog. The opportunity gap of its clicks went "
            f"from {number(first['opportunity_gap'])} to {number(last['opportunity_gap'])}.",
        )
        for cell, rows in rounds.groupby("cell", sort=False)
        for first, last in [(rows.iloc[0], rows.iloc[-1])]
    ]


def simulation_page(
    rounds: pd.DataFrame, by_seed: pd.DataFrame, how: Simulation, inputs: Inputs
) -> str:
    """The report, from the means over seeds and from each seed's rounds."""
    values = by_seed.melt(["cell", "round"], MEASURES, "metric").groupby(
        ["cell", "round", "metric"], sort=False
    )
    bands = values["value"].agg(value="mean", low="min", high="max").reset_index()
    return render(
        "simulation.html",
        title=f"a feedback loop over {inputs.reading['file'][0]}",
        how=how,
        seeds=by_seed["seed"].nunique(),
        sentences=opening(rounds),
        cautions=inputs.cautions(),
        plots={"rounds": plots.over_time(bands, "round", MEASURES)},
        facts=inputs.facts(None, None),
    )
