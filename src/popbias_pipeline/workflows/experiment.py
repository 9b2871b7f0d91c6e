"""The read-out of an online test. A unit is a user or, where the log names none, a row."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from popbias_pipeline.core.ids import lookup
from popbias_pipeline.data.catalog import Catalog
from popbias_pipeline.data.popularity import HEAD, GroupSettings, popularity_stats
from popbias_pipeline.errors import UserError
from popbias_pipeline.evaluation.estimate import Estimate, units_to_tell
from popbias_pipeline.io.columns.matching import require_match
from popbias_pipeline.io.inputs.impressions import ExperimentSettings

METRICS = (
    *("click_rate", "revenue", "aplt", "aplt_of_clicks"),
    *("new_item_share", "new_item_share_of_clicks", "coverage", "coverage_of_clicks"),
)
CONTROL_NAMES = (  # an earlier pattern beats a later one
    "control",
    r"(.*[\W_])?(control|ctrl)([\W_\d].*|group)?",
    "baseline|base|holdout|original|live|current|default|champion|old|existing|prod(uction)?",
)
MOST_ARMS = 20
FEWEST_UNITS = 30  # of each arm, for a verdict
SIZES_LEVEL = 0.001  # sizes that chance gives more rarely than this do not fit the plan


class Experiment(NamedTuple):
    """Each arm's size, each one's differences from the control, and what the checks found."""

    arms: pd.DataFrame  # `arm`, `units`, `planned`, `impressions` and `clicks`; the control first
    differences: pd.DataFrame
    has_users: bool
    in_several_arms: int  # users, who are left out
    sizes_p_value: float

    @property
    def unit(self) -> str:
        """What the intervals are over."""
        return "users" if self.has_users else "rows"

    @property
    def fits_plan(self) -> bool:
        """Whether chance can explain the arms' sizes."""
        return self.sizes_p_value >= SIZES_LEVEL


def read_out(
    impressions: pd.DataFrame,
    catalog: Catalog | None,
    groups: GroupSettings,
    settings: ExperimentSettings,
) -> Experiment:
    """Compare each arm with the control. With no `catalog`, popularity is the control's clicks."""
    names = _arms_in_order(impressions["arm"], settings)
    rows, in_several = _with_units(impressions)
    if lost := [name for name in names if name not in set(rows["arm"].unique())]:
        raise UserError(
            f"Every user of the arm {lost[0]!r} is in another arm too, so none is left."
        )
    rows = _with_popularity(rows, catalog, names[0], groups)
    by_arm = rows.groupby("arm")
    arms = by_arm.agg(
        units=("unit", "nunique"), impressions=("unit", "size"), clicks=("click", "sum")
    )
    arms = arms.reindex(names).reset_index()
    weights = np.array([settings.sizes.get(name, 1) for name in names])
    arms.insert(2, "planned", arms["units"].sum() * weights / weights.sum())
    misfit = ((arms["units"] - arms["planned"]) ** 2 / arms["planned"]).sum()

    listed = rows["item_id"] if catalog is None else catalog.with_new_ids(rows["item_id"]).ids
    smallest = arms["impressions"].min()
    found = {name: _estimates(own, smallest, listed.nunique()) for name, own in by_arm}
    tables = []
    for arm in arms[1:].itertuples():
        sizes = arm.units, arms["units"][0]
        table = _differences(found[arm.arm], found[names[0]], sizes, len(names) - 1, settings)
        tables.append(table.assign(arm=arm.arm, against=names[0]))
    differences = pd.concat(tables).set_index(["arm", "against"]).reset_index()
    p_value = float(chdtrc(len(names) - 1, misfit))
    return Experiment(arms, differences, "user_id" in rows, in_several, p_value)


def _arms_in_order(arms: pd.Series, settings: ExperimentSettings) -> list[str]:
    names = sorted(arms.unique())
    if not 2 <= len(names) <= MOST_ARMS:
        raise UserError(
            f"A test has 2 to {MOST_ARMS} arms, and this log has {len(names):,}: {names[:5]}. "
            "Check experiment.columns.arm."
        )
    control = _control_among(names, settings.control)
    if control not in names:
        raise UserError(f"No arm {control!r}; experiment.control may be {', '.join(names)}.")
    if settings.sizes and set(settings.sizes) != set(names):
        raise UserError(f"experiment.sizes must name each arm: {', '.join(names)}.")
    return [control, *(name for name in names if name != control)]


def _control_among(names: list[str], given: str | None) -> str:
    """The arm that is named, in any case; else the one whose name says so; else the first."""
    for pattern in [re.escape(given)] if given else CONTROL_NAMES:
        found = [name for name in names if re.fullmatch(pattern, name, re.IGNORECASE)]
        if len(found) == 1:
            return found[0]
        if found:
            raise UserError(f"The control could be {' or '.join(found)}. Set experiment.control.")
    return given or names[0]


def _with_units(rows: pd.DataFrame) -> tuple[pd.DataFrame, int]:
    """The rows with a number for each unit, less the users of several arms, who are counted."""
    if "user_id" not in rows:
        return rows.assign(unit=np.arange(len(rows))), 0
    rows = rows.assign(unit=pd.factorize(rows["user_id"], sort=True)[0])
    is_in_one = rows.groupby("unit")["arm"].nunique().to_numpy() == 1
    return rows[is_in_one[rows["unit"]]], int((~is_in_one).sum())


def _with_popularity(
    rows: pd.DataFrame, catalog: Catalog | None, control: str, groups: GroupSettings
) -> pd.DataFrame:
    """With `aplt`, true for the long tail; and, given a catalog, `new_item_share` for new items."""
    if catalog is not None:
        require_match("item of the test", rows["item_id"], catalog.ids, "the training data")
        items = lookup(rows["item_id"], catalog.ids)
        return rows.assign(
            aplt=(items < 0) | (catalog.groups[items] != HEAD), new_item_share=items < 0
        )
    # A click would make its own item look popular, so each half is judged by the other's clicks.
    halves = np.random.default_rng(0).integers(2, size=rows["unit"].max() + 1)[rows["unit"]]
    is_head = np.zeros(len(rows), bool)
    for half in (0, 1):
        clicks = rows[(halves != half) & rows["click"] & (rows["arm"] == control)]
        if len(clicks):
            stats = popularity_stats(clicks[["item_id"]], groups)
            head = stats["item_id"][stats["group"] == "head"]
            is_head |= (halves == half) & (lookup(rows["item_id"], head) >= 0)
    return rows.assign(aplt=~is_head)


def _estimates(rows: pd.DataFrame, smallest: int, n_items: int) -> dict[str, Estimate]:
    units = pd.factorize(rows["unit"])[0]
    is_clicked = rows["click"].to_numpy()
    shown = np.bincount(units)
    clicks = np.bincount(units, is_clicked)
    found = {"click_rate": Estimate.of_ratio(clicks, shown)}
    if "revenue" in rows:
        spent = np.bincount(units, rows["revenue"])
        found["revenue"] = Estimate.of_ratio(spent, np.ones(len(spent)))
    for name in rows.columns.intersection(["aplt", "new_item_share"]):
        found[name] = Estimate.of_ratio(np.bincount(units, rows[name]), shown)
        of_clicks = np.bincount(units, rows[name] & is_clicked)
        found[f"{name}_of_clicks"] = Estimate.of_ratio(of_clicks, clicks)
    pairs = pd.DataFrame({"unit": units, "item": pd.factorize(rows["item_id"])[0]})
    share = smallest / len(rows)
    found["coverage"] = _coverage(pairs, len(shown), share, n_items)
    found["coverage_of_clicks"] = _coverage(pairs[is_clicked], len(shown), share, n_items)
    return found


def _coverage(pairs: pd.DataFrame, n_units: int, share: float, n_items: int) -> Estimate:
    """The expected coverage of this share of an arm's units, with the jackknife's error."""
    units, items = pairs.drop_duplicates().to_numpy().T
    reached = np.bincount(items)
    value = np.sum(1 - (1 - share) ** reached)
    lost_without = np.bincount(units, share * (1 - share) ** (reached[items] - 1), n_units)
    return Estimate(value / n_items, np.sqrt(n_units) * lost_without.std() / n_items)


def _differences(
    arm: dict[str, Estimate],
    control: dict[str, Estimate],
    sizes: tuple[int, int],
    comparisons: int,
    settings: ExperimentSettings,
) -> pd.DataFrame:
    """A verdict allows for all the metrics of all `comparisons`; an interval is of one alone."""
    budgets = {"click_rate": settings.max_click_loss, "revenue": settings.max_revenue_loss}
    budgets = {metric: budgets[metric] for metric in budgets if metric in arm}
    rows = []
    for metric in arm:
        change = arm[metric].less(control[metric])
        relative = arm[metric].against(control[metric])
        verdict = "unclear"
        if change.is_clear_among(comparisons * len(arm)) and min(sizes) >= FEWEST_UNITS:
            verdict = "higher" if change.value > 0 else "lower"
        row = {"metric": metric, "before": control[metric].value, "after": arm[metric].value}
        row |= {"change": change.value, "low": change.low, "high": change.high, "verdict": verdict}
        row |= {"relative": relative.value}
        row |= {"relative_low": relative.low, "relative_high": relative.high}
        row |= {"after_low": arm[metric].low, "after_high": arm[metric].high}
        if metric in budgets:
            row |= _answer(relative, budgets[metric], sizes, comparisons * len(budgets))
        rows.append(row)
    return pd.DataFrame(rows)


def equal_size(sizes: tuple[int, int]) -> float:
    """The size of two equal arms that tell as much as arms of these sizes."""
    return 2 / (1 / sizes[0] + 1 / sizes[1])


def _answer(
    change: Estimate, budget: float, sizes: tuple[int, int], alarms: int
) -> dict[str, object]:
    """Whether the loss is within the budget and, if that is unclear, the units that an arm needs.

    A "no" allows for as many chances of a false alarm as `alarms`. A "yes" needs no such allowance,
    since every budget must be kept.
    """
    room = Estimate(change.value + budget, change.error)
    if min(sizes) >= FEWEST_UNITS and change.error > 0:
        if room.value > 0 and room.is_clear:
            return {"budget": budget, "within_budget": "yes"}
        if room.value < 0 and room.is_clear_among(alarms):
            return {"budget": budget, "within_budget": "no"}
    needed = units_to_tell(change, -budget, equal_size(sizes))
    return {
        "budget": budget,
        "within_budget": "unclear",
        "units_needed": np.maximum(needed, FEWEST_UNITS),
    }
