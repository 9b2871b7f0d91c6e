"""The read-out of an online test, as a page and for the terminal."""

import math
from typing import Any

import pandas as pd

from popbias_pipeline.evaluation.estimate import Estimate, units_to_tell
from popbias_pipeline.io.columns.reading import Reading, as_tables
from popbias_pipeline.io.formats.folders import Files
from popbias_pipeline.report.answer import Opening
from popbias_pipeline.report.charts import Chart, Panel, Series
from popbias_pipeline.report.glossary import label
from popbias_pipeline.report.inputs import Inputs
from popbias_pipeline.report.page import render
from popbias_pipeline.report.result import REPORT, Result
from popbias_pipeline.report.sentences import Sentence
from popbias_pipeline.report.tables import number, percent
from popbias_pipeline.workflows.experiment import Experiment, equal_size

POPULARITY = {
    True: "Popularity comes from the training rows, and an item with none is new.",
    False: "No --train was given, so popularity is the control's clicks, and no item is new. "
    "Each half of the test is judged by the other half's clicks.",
}
ORDER = "Ship", "Run", "Do"  # the first words of the decisions, from the best
LEAST_GAIN = 0.02  # of the impressions, for the long tail, that would be worth a launch
ASSUMED = (
    f"That size assumes no true cost, and a gain of {100 * LEAST_GAIN:g} points for the long tail. "
    "Where the test could show those already, it assumes the change seen so far."
)
LEANING = {
    "higher": "shows more of the long tail than",
    "lower": "shows less of the long tail than",
    "unclear": "does not clearly show more or less of the long tail than",
}


def report_experiment(found: Experiment, readings: list[Reading], has_train: bool) -> Result:
    """The tables and the page of an online test. Its figures are each arm's levels."""
    changes = found.differences
    files: Files = {
        "differences.parquet": changes,
        "arms.parquet": found.arms,
        REPORT: experiment_page(found, Inputs(*as_tables(readings)), has_train),
    }
    levels = [
        pd.DataFrame({"cell": changes[arm], "metric": changes["metric"], "value": changes[level]})
        for arm, level in (("against", "before"), ("arm", "after"))
    ]
    budgeted = changes.dropna(subset="budget").itertuples()
    return Result(
        parts={"experiment": files},
        words=in_words(found, has_train),
        figures=pd.concat(levels).drop_duplicates(["cell", "metric"]),
        settings={f"budget.{row.metric}": row.budget for row in budgeted},
    )


def experiment_page(found: Experiment, inputs: Inputs, has_train: bool) -> str:
    """The report."""
    return render(
        "experiment.html",
        title=f"an online test in {inputs.reading['file'][0]}",
        opening=Opening(decision(found), _answer(found), []),
        cautions=_cautions(found) + inputs.cautions(),
        arms=_arms(found),
        tables=_tables(found),
        unit=found.unit,
        popularity=POPULARITY[has_train],
        plots={"changes": _chart(found)},
        facts=inputs.facts(None, None),
    )


def in_words(found: Experiment, has_train: bool) -> str:
    """The same for the terminal."""
    parts = [_arms(found).to_string()]
    parts += [f"{arm}:\n{table.to_string()}" for arm, table in _tables(found).items()]
    sentences = [" ".join(sentence).strip() for sentence in [*_answer(found), *_cautions(found)]]
    return "\n\n".join(
        [*parts, "\n".join([*sentences, POPULARITY[has_train], " ".join(decision(found))])]
    )


def decision(found: Experiment) -> Sentence:
    """Ship, do not ship, or run on. Of several arms, it tells the nearest to shipping."""
    if not found.fits_plan:
        words = "The arms' sizes do not fit the plan, so check how users are assigned first."
        return Sentence("Do not ship.", words)
    each = [
        _of_arm(str(arm), rows.set_index("metric", drop=False), found)
        for arm, rows in found.differences.groupby("arm", sort=False)
    ]
    return min(each, key=lambda one: ORDER.index(one.subject.split()[0]))


def _of_arm(arm: str, rows: pd.DataFrame, found: Experiment) -> Sentence:
    """An arm ships if it clearly shows more of the long tail, and clearly keeps every budget."""
    tail = rows.loc["aplt"]
    budgeted = rows.dropna(subset="budget")
    stop = f"Do not ship {arm}."
    if len(over := budgeted[budgeted["within_budget"] == "no"]):
        return Sentence(stop, f"Its loss of {_nouns(over)} is over the budget.")
    if tail.verdict == "lower":
        return Sentence(stop, "It is more biased than the control.")
    if tail.verdict == "unclear" and tail.high < LEAST_GAIN:
        words = f"It adds under {100 * LEAST_GAIN:g} points to the long tail's share, if anything."
        return Sentence(stop, words)
    unclear = budgeted[budgeted["within_budget"] == "unclear"]
    doubts = [f"whether {arm}'s {_nouns(unclear)} is within the budget"] if len(unclear) else []
    needed = list(unclear["units_needed"]) if len(unclear) else []
    if tail.verdict == "unclear":
        doubts.append(f"whether {arm} is less biased")
        units = found.arms.set_index("arm")["units"]
        size = equal_size((units[arm], units[tail.against]))
        change = Estimate.of_interval(tail.change, tail.high)
        needed.append(max(units_to_tell(change, 0, size, LEAST_GAIN), 2 * size))
    if not doubts:
        return Sentence(f"Ship {arm}.", "It shows more of the long tail, and keeps its budget.")
    most = pd.Series(needed).max()
    until = f", to about {_roughly(most)} {found.unit} in each arm" if pd.notna(most) else ""
    words = f"The test cannot yet tell {', or '.join(doubts)}."
    return Sentence(f"Run on{until}.", f"{words} {ASSUMED}" if until else words)


def _roughly(count: float) -> str:
    """A size that is only an estimate, rounded up to two significant digits."""
    step = 10 ** max(len(f"{count:.0f}") - 2, 0)
    return f"{math.ceil(count / step) * step:,}"


def _nouns(rows: pd.DataFrame) -> str:
    return " and ".join(label(metric).lower() for metric in rows["metric"])


def _answer(found: Experiment) -> list[Sentence]:
    sentences = []
    for arm, rows in found.differences.groupby("arm", sort=False):
        tail = rows.set_index("metric").loc["aplt"]
        words = (
            f"{LEANING[tail.verdict]} {tail.against}: {percent(tail.after)} of its impressions, "
            f"against {percent(tail.before)}."
        )
        sentences.append(Sentence(str(arm), words))
        budgeted = rows.dropna(subset="budget").itertuples()
        sentences += [Sentence("", _of_budget(row, found.unit)) for row in budgeted]
    return sentences


def _of_budget(row: Any, unit: str) -> str:
    words = (
        f"Its {label(row.metric).lower()} changed by {percent(row.relative, '+')} "
        f"({percent(row.relative_low, '+')} to {percent(row.relative_high, '+')}), "
    )
    budget = f"the {100 * row.budget:g}% that it may lose"
    if row.within_budget != "unclear":
        return f"{words}which is {'within' if row.within_budget == 'yes' else 'over'} {budget}."
    words += f"so the test cannot tell whether that is within {budget}"
    if pd.isna(row.units_needed):
        return f"{words}."
    return f"{words}; it would take about {_roughly(row.units_needed)} {unit} in each arm."


def _cautions(found: Experiment) -> list[Sentence]:
    sentences = []
    if not found.fits_plan:
        sizes = ", ".join(
            f"{a.arm} {a.units:,} for {a.planned:,.0f}" for a in found.arms.itertuples()
        )
        words = (
            f"do not fit the plan ({sizes}). Either experiment.sizes is not your plan, which is "
            "equal arms unless set, or the assignment is broken and no figure here can be trusted."
        )
        sentences.append(Sentence("The arms' sizes", words))
    if found.in_several_arms:
        words = "are in more than one arm, and are left out. Check how users are assigned."
        sentences.append(Sentence(f"{found.in_several_arms:,} users", words))
    if not found.has_users:
        words = (
            "so intervals are over rows. One user's rows are alike, so the true intervals are "
            "wider. If there is a column of users, set experiment.columns.user."
        )
        sentences.append(Sentence("The log has no user ids,", words))
    return sentences


def _arms(found: Experiment) -> pd.DataFrame:
    arms = found.arms.set_index("arm").rename_axis(None).map("{:,.0f}".format)
    return arms.rename(columns={"units": found.unit}).rename(columns=str.capitalize)


def _tables(found: Experiment) -> dict[str, pd.DataFrame]:
    tables = {}
    for arm, rows in found.differences.groupby("arm", sort=False):
        rows = rows.set_index(rows["metric"].map(label).rename(None))
        signed = rows[["change", "low", "high"]].map(number, sign="+")
        columns = {"Control": rows["before"].map(number), "This arm": rows["after"].map(number)}
        columns["Change"] = signed["change"] + " (" + signed["low"] + " to " + signed["high"] + ")"
        tables[str(arm)] = pd.DataFrame(columns | {"Verdict": rows["verdict"]})
    return tables


def _chart(found: Experiment) -> Chart:
    panels = []
    for look, (arm, rows) in enumerate(found.differences.groupby("arm", sort=False), 1):
        rows = rows.dropna(subset="relative")[::-1]
        names = rows["metric"].map(label).tolist()
        series = [Series(None, [0] * len(names), names, 0, "dot", markers=False)]
        for name, row in zip(names, rows.itertuples(), strict=True):
            ends = [100 * row.relative_low, 100 * row.relative_high]
            series.append(Series(None, ends, [name, name], look, markers=False))
        series.append(Series(str(arm), 100 * rows["relative"], names, look, None))
        panels.append(Panel("change from the control, %", "", series))
    return panels
