"""Conditions on an audit, for a job that must stop a biased model."""

import operator
import re
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.estimate import Estimate, units_to_tell
from popbias_pipeline.evaluation.metrics import ALL_METRICS, NEED_TEST, RANGES, USER_RATIOS
from popbias_pipeline.workflows.audit import Audited
from popbias_pipeline.workflows.experiment import Experiment, equal_size

SIGNS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
FEWEST_USERS = 30
FEWEST_HITS = 10  # of the first lists
OUTCOMES = "passed", "unclear", "met"  # from the best to the worst
NEEDS = dict.fromkeys(
    ("new_item_hit_rate", "new_item_share"), "new items, in the test or in data.items"
)
NEEDS |= dict.fromkeys(
    (*USER_RATIOS, "discovery_gini"), "customers who buy again: set data.repeats=keep"
)
NEEDS["revenue"] = "prices: set data.columns.price, for the test file or for data.items"
NEEDS["discovery_revenue"] = "prices, and data.repeats=keep"
NEEDS["profit"] = "prices and costs: set data.columns.price and data.columns.cost"


class Size(NamedTuple):
    """How much data an estimate rests on, and what it lacks for any verdict, if anything."""

    units: float
    unit: str
    too_few: str | None = None


class Condition(NamedTuple):
    """A limit on a metric's level, or on its change against the first lists."""

    text: str
    metric: str
    sign: str
    limit: float
    is_change: bool

    @classmethod
    def parse(cls, text: str, metrics: Collection[str] = ALL_METRICS) -> "Condition":
        """Read a condition on one of `metrics`, and refuse one that no figure could tell apart."""
        found = re.fullmatch(r"(\w+)([<>]=?)([-+]?(?:\d+\.?\d*|\.\d+))(%?)", text.replace(" ", ""))
        if not found or found[1].lower() not in metrics:
            raise UserError(
                f"{text!r} is not a condition such as opportunity_gini>0.3 or ndcg<-5%. "
                f"The metrics are {', '.join(metrics)}."
            )
        is_change = bool(found[4])
        limit = float(found[3]) / 100 if is_change else float(found[3])
        condition = cls(text, found[1].lower(), found[2], limit, is_change)
        condition._check_range()
        return condition

    def check_inputs(self, systems: int, scored: bool) -> None:
        """Refuse a condition that an audit of so many systems cannot decide."""
        if self.metric in NEED_TEST and not scored:
            raise UserError(f"{self.text!r} needs --test.")
        if self.is_change and systems < 2:
            raise UserError(
                f"{self.text!r} is a change against the first lists, so give two or more."
            )

    def is_met_by(self, value: float) -> bool:
        """Whether this figure is on the failing side of the limit."""
        return bool(SIGNS[self.sign](value, self.limit))

    def _check_range(self) -> None:
        low, high = RANGES.get(self.metric, (0, 1))
        if self.is_change and low < 0:  # a change of such a metric may be of any size
            return
        ends = (-1, np.inf) if self.is_change else (low, high)
        if self.is_met_by(ends[0]) != self.is_met_by(ends[1]):
            return
        outcome = "is always met" if self.is_met_by(ends[0]) else "can never be met"
        if self.is_change:
            raise UserError(f"{self.text!r} {outcome}: {self.metric} cannot fall by over 100%.")
        start = f"{self.metric}{self.sign}"
        percentage = 100 * self.limit if abs(self.limit) < 1 else self.limit
        mend = f"For a change against the first lists, write a percentage: {start}{percentage:g}%."
        if 1 < self.limit <= 100:
            mend += f" For a level, write {start}{self.limit / 100:g}."
        span = f"from {low:g} to {high:g}" if np.isfinite(high) else f"{low:g} or more"
        raise UserError(f"{self.text!r} {outcome}, since {self.metric} is {span}. {mend}")


def refuse_if_apart(audited: Audited) -> None:
    """A gate compares systems on the same users."""
    if audited.apart:
        raise UserError(
            "These lists have few or no users in common, so a gate cannot compare them. Give "
            "each system's lists for the same users."
        )


def verdicts(
    conditions: list[Condition], audited: Audited, differences: pd.DataFrame, k: int
) -> list[dict[str, Any]]:
    """Each condition for each system but the first, or for the only one.

    A change must pass over all users, and over those whom both systems serve. A level that needs
    no test rows is a count of the lists, and so has no interval.
    """
    first, *others = audited.systems
    too_few = _too_few(audited, k)
    users = audited.systems[first].per_user.query(f"k == {k}")
    comparisons = pd.concat([differences, audited.on_shared_users])
    found = []
    for cell in others or [first]:
        draws = audited.systems[cell].draws[0]
        for condition in conditions:
            if condition.metric not in draws:
                raise UserError(f"{condition.text!r} needs {NEEDS[condition.metric]}.")
            is_sampled = condition.metric in NEED_TEST
            size = Size(len(users), "users")
            if is_sampled:
                size = Size((users["test_items"] > 0).sum(), "test users", too_few)
            if condition.is_change:
                rows = comparisons.query("cell == @cell and metric == @condition.metric")
                estimates = [_relative(row) for row in rows.itertuples()]
            else:
                level = Estimate.of_draws(draws[condition.metric].to_numpy())
                estimates = [level if is_sampled else Estimate(level.value, 0.0)]
            each = [judged(condition, estimate, size) for estimate in estimates]
            worst = max(each, key=lambda verdict: OUTCOMES.index(verdict["outcome"]))
            found.append({"cell": cell, "condition": condition.text, **worst})
    return found


def experiment_verdicts(conditions: list[Condition], found: Experiment) -> list[dict[str, Any]]:
    """Each condition for each arm but the control. Arms of the wrong sizes pass no change."""
    units = found.arms.set_index("arm")["units"]
    doubt = None
    if units.min() < FEWEST_USERS:
        doubt = f"an arm has {units.min()} {found.unit}, and it takes {FEWEST_USERS}"
    results = []
    for condition in conditions:
        rows = found.differences[found.differences["metric"] == condition.metric]
        if rows.empty:
            needs = "a revenue column" if condition.metric == "revenue" else "--train"
            raise UserError(f"{condition.text!r} needs {needs}.")
        for row in rows.itertuples():
            estimate = Estimate.of_interval(row.after, row.after_high)
            count = units[row.arm]
            if condition.is_change:
                estimate = Estimate.of_interval(row.relative, row.relative_high)
                count = equal_size((count, units[row.against]))
            verdict = judged(condition, estimate, Size(count, f"{found.unit} in each arm", doubt))
            if condition.is_change and verdict["outcome"] == "passed" and not found.fits_plan:
                reason = "the arms' sizes do not fit the plan, experiment.sizes"
                verdict |= {"outcome": "unclear", "met": True, "reason": reason}
            results.append({"cell": row.arm, "condition": condition.text, **verdict})
    return results


def judged(condition: Condition, estimate: Estimate, size: Size) -> dict[str, Any]:
    """A condition passes only if its whole interval keeps the limit, and is met if none of it does.

    `met` is true for whatever does not pass, and `reason` says why.
    """
    value, low, high = (float(end) for end in (estimate.value, estimate.low, estimate.high))
    form = "+.1%" if condition.is_change else ".4g"
    ends_met = condition.is_met_by(low) + condition.is_met_by(high)
    outcome, reason, needed = "unclear", None, np.nan
    if size.too_few:
        reason = f"the data are too few to tell: {size.too_few}"
    elif np.isnan([value, low, high]).any():
        reason = "it cannot be computed"
    elif ends_met == 0:
        outcome = "passed"
    elif ends_met == 2:
        outcome, reason = "met", f"{value:{form}}"
    else:
        expected = 0.0 if condition.is_change else value
        needed = units_to_tell(estimate, condition.limit, size.units, expected)
        reason = f"the data are too few to tell: it may be from {low:{form}} to {high:{form}}"
        if not np.isnan(needed):
            reason += f", and it would take about {needed:,.0f} {size.unit}"
    verdict = {"outcome": outcome, "met": outcome != "passed", "reason": reason}
    return verdict | {"value": value, "low": low, "high": high, "units_needed": needed}


def _relative(row: Any) -> Estimate:
    """A row of differences, as a share of the figure before."""
    with np.errstate(divide="ignore", invalid="ignore"):
        changes = np.array([row.change, row.high])
        value, high = np.where(changes == 0, 0, changes / abs(row.before))
        return Estimate.of_interval(value, high)


def _too_few(audited: Audited, k: int) -> str | None:
    first = next(iter(audited.systems.values()))
    users = len(first.per_user.query(f"k == {k} and test_items > 0"))
    hits = first.per_item.query(f"k == {k}")["hits"].sum()
    if users < FEWEST_USERS:
        return f"there are {users} test users, and it takes {FEWEST_USERS}"
    if hits < FEWEST_HITS:
        return f"the first lists have {hits} hits, and it takes {FEWEST_HITS}"
    return None
