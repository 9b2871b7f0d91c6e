"""Conditions on an audit, for a job that must stop a biased model."""

import operator
import re
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.metrics import ALL_METRICS, NEED_TEST, RANGES, USER_RATIOS
from popbias_pipeline.workflows.audit import Audited
from popbias_pipeline.workflows.experiment import Experiment

SIGNS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
FEWEST_USERS = 30
FEWEST_HITS = 10  # of the first lists
# A change passes only if its interval rules out one that is this much past the limit.
TOLERANCE = 0.25
NEEDS = dict.fromkeys(
    ("new_item_hit_rate", "new_item_share"), "new items, in the test or in data.items"
)
NEEDS |= dict.fromkeys(USER_RATIOS, "customers who buy again: set data.repeats=keep")
NEEDS["revenue"] = "prices: set data.columns.price, for the test file or for data.items"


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

    `met` is true for whatever does not pass, and `reason` says why. A change is met if its whole
    interval is, over all users or over those whom both systems serve.
    """
    first, *others = audited.systems
    too_few = _too_few(audited, k)
    comparisons = [differences, audited.on_shared_users]
    found = []
    for cell in others or [first]:
        levels = audited.systems[cell].metrics[0].set_index(["metric", "k"])["value"]
        for condition in conditions:
            if condition.metric not in levels.index.levels[0]:
                raise UserError(f"{condition.text!r} needs {NEEDS[condition.metric]}.")
            if condition.is_change:
                scarcity = too_few if condition.metric in NEED_TEST else None
                rows = pd.concat(comparisons).query("cell == @cell and metric == @condition.metric")
                judged = [judged_change(condition, row, scarcity) for _, row in rows.iterrows()]
                verdict = max(judged, key=lambda one: one["met"])
            else:
                verdict = judged_level(condition, levels[condition.metric, k])
            found.append({"cell": cell, "condition": condition.text, **verdict})
    return found


def experiment_verdicts(conditions: list[Condition], found: Experiment) -> list[dict[str, Any]]:
    """Each condition for each arm but the control. Arms of the wrong sizes pass no change."""
    doubt = None
    if (fewest := found.arms["units"].min()) < FEWEST_USERS:
        doubt = f"an arm has {fewest} {found.unit}, and it takes {FEWEST_USERS}"
    results = []
    for condition in conditions:
        rows = found.differences[found.differences["metric"] == condition.metric]
        if rows.empty:
            needs = "a revenue column" if condition.metric == "revenue" else "--train"
            raise UserError(f"{condition.text!r} needs {needs}.")
        for _, row in rows.iterrows():
            if not condition.is_change:
                verdict = judged_level(condition, row["after"])
            else:
                verdict = judged_change(condition, row, doubt)
                if not (verdict["met"] or found.fits_plan):
                    reason = "the arms' sizes do not fit the plan, experiment.sizes"
                    verdict |= {"met": True, "reason": reason}
            results.append({"cell": row["arm"], "condition": condition.text, **verdict})
    return results


def judged_level(condition: Condition, value: float) -> dict[str, Any]:
    """The verdict on a level. One that cannot be computed never passes."""
    if np.isnan(value):
        return {"met": True, "value": value, "reason": "it cannot be computed"}
    is_met = condition.is_met_by(value)
    return {"met": is_met, "value": value, "reason": f"{value:.4g}" if is_met else None}


def judged_change(condition: Condition, row: pd.Series, too_few: str | None) -> dict[str, Any]:
    """The verdict on a row of differences. `too_few` says what the data lack, if anything."""
    with np.errstate(divide="ignore", invalid="ignore"):
        changes = row[["change", "low", "high"]].to_numpy(float)
        shares = np.where(changes == 0, 0, changes / abs(row["before"]))
    value, low, high = shares
    is_past_tolerance = condition.is_met_by(
        low + TOLERANCE if "<" in condition.sign else high - TOLERANCE
    )
    reason = None
    if all(map(condition.is_met_by, shares)):
        reason = f"{value:+.1%}"
    elif too_few:
        reason = f"the data are too few to tell: {too_few}"
    elif np.isnan(shares).any():
        reason = "it cannot be computed"
    elif is_past_tolerance:
        reason = f"the data are too few to tell: the change may be from {low:+.0%} to {high:+.0%}"
    return {"met": reason is not None, "value": value, "low": low, "high": high, "reason": reason}


def _too_few(audited: Audited, k: int) -> str | None:
    first = next(iter(audited.systems.values()))
    users = len(first.per_user.query(f"k == {k} and test_items > 0"))
    hits = first.per_item.query(f"k == {k}")["hits"].sum()
    if users < FEWEST_USERS:
        return f"there are {users} test users, and it takes {FEWEST_USERS}"
    if hits < FEWEST_HITS:
        return f"the first lists have {hits} hits, and it takes {FEWEST_HITS}"
    return None
