"""What to do next. Each rule reads the figures that stand beside its sentence."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from popbias_pipeline.report.budgets import Overrun
from popbias_pipeline.report.burial import BESTSELLERS
from popbias_pipeline.report.findings import Findings
from popbias_pipeline.report.glossary import GINI_BY_CHANCE
from popbias_pipeline.report.sentences import Sentence
from popbias_pipeline.report.tables import percent

NOTABLE_BIAS = 0.1  # of the opportunity Gini, above what chance gives
MOST_BESTSELLERS = 4  # that a treatment may newly bury
MOST_ACCURACY = 0.1  # that it may cost, where it has no budget
LITTLE_GAIN = 1 / 3  # of the opportunity Gini
MOST_DISCOVERIES = 0.25
NEEDS_TEST = Sentence(
    "Add a test.", "Without later choices (--test), neither fairness nor accuracy can be told."
)
BACKTEST = "`popbias rerank --by month` tells what a repair would have cost."


def of_one_system(findings: Findings, cell: str) -> Sentence:
    """Whether a system on its own needs a repair."""
    if not findings.is_scored:
        return NEEDS_TEST
    gini = findings.value(cell, "opportunity_gini")
    if np.isnan(gini):
        return Sentence("Check the inputs.", f"{cell} has no hit, so its bias cannot be told.")
    if gini - findings.value(cell, GINI_BY_CHANCE) < NOTABLE_BIAS:
        return Sentence("Leave it as it is.", "These rows show little more bias than chance gives.")
    words = "Give its scored candidates to `popbias rerank --rescore`, with a budget of accuracy."
    return Sentence("Repair it.", words)


def of_treatment(
    name: str,
    other: str,
    changes: pd.DataFrame,
    buried: pd.DataFrame,
    overruns: Sequence[Overrun],
    has_budget: bool,
) -> Sentence:
    """Whether a system should replace the `other`, from its changes and what it newly buries."""
    if "ndcg" not in changes.index:
        return NEEDS_TEST
    fairness = changes.loc["opportunity_gini", "verdict"]
    if fairness != "lower":
        why = "is less fair" if fairness == "higher" else "is not clearly fairer on these rows"
        return Sentence(f"Keep {other}.", f"{_opening(name)} {why}.")
    if any(overrun.outcome == "broken" for overrun in overruns):
        return Sentence(f"Do not ship {name}.", "It clearly broke its budget. Set a tighter one.")
    if (bestsellers := (buried["place"] <= BESTSELLERS).sum()) > MOST_BESTSELLERS:
        words = f"It buries {bestsellers} of the {BESTSELLERS} bestsellers. Use a weaker treatment."
        return Sentence(f"Do not ship {name}.", words)
    if not has_budget and (loss := _clear_loss(changes, "ndcg")) > MOST_ACCURACY:
        words = f"It costs {percent(loss)} of accuracy. Let a budget choose its strength."
        return Sentence(f"Do not ship {name} yet.", words)
    if (loss := _clear_loss(changes, "discovery_hit_rate")) > MOST_DISCOVERIES:
        words = f"Discoveries fell by {percent(loss)}. Fit it again with a max_discovery_loss."
        return Sentence(f"Do not ship {name} yet.", words)
    words = "Read its sample lists below, and then serve it to a share of your traffic."
    if overruns:
        words += " Watch its cost there, since it may be over its budget."
    if changes.loc["opportunity_gini", "relative"] > -LITTLE_GAIN:
        words += " Most of the bias remains."
    return Sentence(f"Run an online test of {name}.", words)


def _opening(name: str) -> str:
    """A cell's name stays as it is written, also at the start of a sentence."""
    return name.capitalize() if name.startswith("the ") else name


def _clear_loss(changes: pd.DataFrame, metric: str) -> float:
    if metric not in changes.index or changes.loc[metric, "verdict"] != "lower":
        return 0.0
    return -changes.loc[metric, "relative"]
