"""Intervals and tests, against SciPy's and against cases that are worked by hand."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from popbias_pipeline.evaluation.budgets import outcome, tolerated_loss
from popbias_pipeline.evaluation.comparison import difference, differences, summarise
from popbias_pipeline.evaluation.estimate import Estimate, holm, units_to_tell
from popbias_pipeline.evaluation.groups import distance, rate_interval

Z = stats.norm.ppf(0.975)
SAMPLE = np.array([3, 1, 4, 1, 5, 9, 2.0])


def test_a_mean_has_students_interval_and_test():
    found = Estimate.of_sample(np.append(SAMPLE, np.nan))
    expected = stats.ttest_1samp(SAMPLE, 0)
    assert (found.low, found.high) == pytest.approx(tuple(expected.confidence_interval()))
    assert found.p_value == pytest.approx(expected.pvalue)
    assert Estimate(-found.value, found.error, 6).p_value == pytest.approx(expected.pvalue)


@pytest.mark.parametrize(("value", "error", "p"), [(0, 0, 1), (0, 1, 1), (1, 0, 0), (Z, 1, 0.05)])
def test_the_edges_of_a_test(value, error, p):
    assert Estimate(value, error).p_value == pytest.approx(p)


@pytest.mark.parametrize(("tests", "bound"), [(1, Z), (5, stats.norm.ppf(0.995))])
def test_an_estimate_is_clear_just_past_its_margin(tests, bound):
    for sign in -1, 1:
        assert Estimate(sign * 1.001 * bound, 1).is_clear_among(tests)
        assert not Estimate(sign * 0.999 * bound, 1).is_clear_among(tests)
    assert Estimate(1.001 * Z, 1).is_clear and not Estimate(0, 0).is_clear


def test_draws_give_the_error_and_the_first_row_the_value():
    assert Estimate.of_draws(np.array([7, 1, 2, 3.0])) == (7, 1, np.inf)
    assert Estimate.of_interval(5, 5 + 2 * Z) == pytest.approx((5, 2, np.inf))


def test_seeds_add_the_variance_that_users_do_not_explain():
    values = np.array([0, 3, 6.0])  # whose mean has a variance of 3
    found = Estimate(3, 2).with_seeds(values, own_errors=np.full(3, 2.0))
    assert found.error**2 == pytest.approx(4 + 3 - 4 / 2)
    assert found.degrees_of_freedom == pytest.approx(5**2 / (3**2 / 2))
    found = Estimate(3, 2, 8).with_seeds(values, own_errors=np.zeros(3))
    assert found.degrees_of_freedom == pytest.approx(7**2 / (3**2 / 2 + 4**2 / 8))
    assert Estimate(3, 0.1).with_seeds(values, np.full(3, 9.0)) == pytest.approx((3, 0.1, 2))
    assert Estimate(3, 2).with_seeds(np.ones(3), np.zeros(3)) == (3, 2, np.inf)


def test_ratios_and_differences_by_the_delta_method():
    found = Estimate.of_ratio(np.array([1, 5.0]), np.array([2, 2.0]))
    assert found[:2] == pytest.approx((1.5, 1))
    assert np.isnan(Estimate.of_ratio(np.ones(2), np.zeros(2)).value)
    assert Estimate(5, 3).less(Estimate(1, 4))[:2] == (4, 5)
    assert Estimate(8, 3).against(Estimate(4, 2))[:2] == pytest.approx((1, 5 / 4))
    assert np.isnan(Estimate(8, 3).against(Estimate(0, 2)).value)


@pytest.mark.parametrize(
    ("limit", "expected", "distance"), [(-0.5, 0, 0.5), (-0.5, 0.25, 0.75), (-4, 0, 3), (0, 0, 1)]
)
def test_the_size_that_tells_has_a_power_of_four_fifths(limit, expected, distance):
    needed = units_to_tell(Estimate(-1, 1), limit, 1000, expected)
    power = stats.norm.cdf(distance * np.sqrt(needed / 1000) - Z)
    assert power == pytest.approx(0.8, abs=0.001)


def test_no_size_tells_a_value_from_itself():
    assert np.isnan(units_to_tell(Estimate(0, 1), 0, 100))
    assert np.isnan(units_to_tell(Estimate(1, 0), 0, 100))


def test_holms_correction():
    corrected = holm(pd.Series([0.04, np.nan, 0.01, 0.035, 0.9]))
    assert corrected.tolist() == pytest.approx([0.105, np.nan, 0.04, 0.105, 0.9], nan_ok=True)
    assert holm(pd.Series([0.6, 0.7])).tolist() == [1, 1]


@pytest.mark.parametrize(("hits", "rows"), [(0, 7), (3, 20), (5, 5)])
def test_a_hit_rate_has_wilsons_interval(hits, rows):
    expected = stats.binomtest(hits, rows).proportion_ci(method="wilson")
    assert rate_interval(hits, rows) == pytest.approx(tuple(expected))


def test_the_distance_is_the_share_that_must_move():
    assert distance(np.array([2, 2]), np.array([9, 1])) == pytest.approx(0.4)


def test_a_difference_by_hand():
    before = pd.DataFrame({"ndcg": [4, 3, 4, 5.0], "ours alone": 1.0})
    after = pd.DataFrame({"ndcg": [7, 5, 7, 9.0]})
    (row,) = difference([after], [before]).itertuples()
    assert (row.before, row.after, row.change, row.relative, row.seeds) == (4, 7, 3, 0.75, 1)
    assert (row.low, row.high) == (row.user_low, row.user_high) == pytest.approx((3 - Z, 3 + Z))

    (row,) = difference([after, after + 2], [before, before]).itertuples()
    margin = stats.t.ppf(0.975, 1)
    assert (row.after, row.seed_low, row.seed_high) == pytest.approx((8, 4 - margin, 4 + margin))

    found = differences({"a": [before], "b": [after]}, {"b": ["a", "absent"]})
    assert found[["cell", "against", "verdict"]].to_numpy().tolist() == [["b", "a", "higher"]]


def test_a_summary_over_seeds():
    rows = pd.DataFrame({"cell": list("bbba"), "metric": "ndcg", "k": 10, "value": [1, 2, 3, 4]})
    found = summarise(rows)
    assert found.iloc[0].tolist() == ["b", "ndcg", 10, 2, 1, 3]


@pytest.mark.parametrize(
    ("change", "high", "expected"),
    [(-0.2, -0.19, "held"), (-0.21, -0.19, "unclear"), (-0.22, -0.21, "broken"), (1, 2, "held")],
)
def test_a_budget_is_broken_only_by_a_whole_interval(change, high, expected):
    assert outcome(SimpleNamespace(before=2, change=change, high=high), limit=0.1) == expected


def test_the_losses_that_are_tolerated_without_a_budget():
    usual = [tolerated_loss(name, {}) for name in ("ndcg", "revenue", "discovery_hit_rate")]
    assert usual == [0.1, 0.1, 0.2]
    assert tolerated_loss("revenue", {"ndcg": 0.3}) == 0.3
