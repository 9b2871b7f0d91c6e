"""What to do next. One table of rules decides for a repair, a backtest and a run's cells."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from popbias_pipeline.evaluation.budgets import BUDGETS, Outcome, tolerated_loss
from popbias_pipeline.report.findings import Findings
from popbias_pipeline.report.glossary import BUDGET_NOUNS, GINI_BY_CHANCE
from popbias_pipeline.report.names import upper_first
from popbias_pipeline.report.next_steps import NextSteps
from popbias_pipeline.report.sentences import Sentence
from popbias_pipeline.report.tables import percent
from popbias_pipeline.workflows.stock import BESTSELLERS

NOTABLE_BIAS = 0.1  # of the opportunity Gini, above what chance gives
MOST_BESTSELLERS = 4  # that a treatment may newly bury
LEAST_GAIN = 0.1  # the share of the opportunity Gini that is worth an online test
LITTLE_GAIN = 1 / 3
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
    words = "Give its lists or its candidates to `popbias rerank --rescore --add-candidates`."
    return Sentence("Repair it.", words)


class Case(NamedTuple):
    """All that is weighed when a treated system, `name`, is to replace the `other`."""

    name: str
    other: str
    changes: pd.DataFrame  # rows of differences, by metric
    by_chance: float  # the opportunity Gini that the other's hits would give at equal chances
    budgets: Mapping[str, float]
    outcomes: Sequence[Outcome]  # of those budgets
    buried_bestsellers: int
    strength: float | None  # of its re-ranker, if it has one with a dial
    steps: NextSteps

    @property
    def gini(self) -> pd.Series:
        """The change of the opportunity Gini."""
        return self.changes.loc["opportunity_gini"]

    @property
    def undue_losses(self) -> str:
        """In words, each clear and large loss of a metric that has no budget of its own."""
        losses = []
        for metric in BUDGETS:
            if metric in self.budgets or metric not in self.changes.index:
                continue
            row = self.changes.loc[metric]
            is_large = -row["relative"] > tolerated_loss(metric, self.budgets)
            if is_large and row["verdict"] == "lower":
                losses.append(f"{percent(-row['relative'])} of {BUDGET_NOUNS[metric]}")
        return " and ".join(losses)


class Rule(NamedTuple):
    """A reason not to go on to an online test. Its words are filled in by `of_treatment`."""

    applies: Callable[[Case], bool]
    verdict: str
    reason: str


KEEP = "Keep {other}."
DO_NOT_SHIP = "Do not ship {name}."
# The first that applies decides.
RULES = (
    Rule(lambda case: case.gini["verdict"] == "higher", KEEP, "{Name} is less fair. {stronger}"),
    Rule(
        lambda case: (
            case.gini["verdict"] != "lower" and case.gini["before"] - case.by_chance < NOTABLE_BIAS
        ),
        KEEP,
        "These rows show little more bias than chance gives. Check again with more test rows.",
    ),
    Rule(
        lambda case: case.strength == 0,
        KEEP,
        "{Name} has strength 0, so it does not treat the bias. {stronger}",
    ),
    Rule(
        lambda case: case.gini["verdict"] != "lower",
        KEEP,
        "{Name} is not clearly fairer on these rows. {stronger}",
    ),
    Rule(
        lambda case: "broken" in case.outcomes, DO_NOT_SHIP, "It clearly broke its budget. {weaker}"
    ),
    Rule(lambda case: bool(case.undue_losses), DO_NOT_SHIP, "It costs {losses}. {weaker}"),
    Rule(
        lambda case: case.buried_bestsellers > MOST_BESTSELLERS,
        DO_NOT_SHIP,
        "It buries {buried} of the {bestsellers} bestsellers, which still sell. {weaker}",
    ),
    Rule(
        lambda case: -case.gini["relative"] < LEAST_GAIN,
        KEEP,
        "{Name} removes only {gain} of the bias. {stronger}",
    ),
)


def of_treatment(case: Case) -> Sentence:
    """Whether a treated system should go on to an online test and, if not, what to try."""
    if "ndcg" not in case.changes.index:
        return NEEDS_TEST
    name = case.name
    values = {
        "name": name,
        "Name": upper_first(name),
        "other": case.other,
        "stronger": case.steps.stronger,
        "weaker": case.steps.weaker,
        "losses": case.undue_losses,
        "buried": case.buried_bestsellers,
        "bestsellers": BESTSELLERS,
        "gain": percent(-case.gini["relative"]),
    }
    for rule in RULES:
        if rule.applies(case):
            return Sentence(rule.verdict.format(**values), rule.reason.format(**values))
    words = case.steps.onward
    if "unclear" in case.outcomes:
        words += " Watch its cost there, since it may be over its budget."
    if -case.gini["relative"] < LITTLE_GAIN:
        words += " Most of the bias remains."
    return Sentence(f"Run an online test of {name}.", words)
