"""Bias at equal accuracy, on made-up curves whose truth is known."""

import numpy as np
import pandas as pd
import pytest

from popbias_pipeline.evaluation.curves import BIAS, Curve, at_equal_accuracy, at_loss
from popbias_pipeline.evaluation.estimate import Estimate


def system(ndcg, gini):
    return [pd.DataFrame({"ndcg": [ndcg] * 3} | dict.fromkeys(BIAS, gini))]


def test_it_interpolates_and_never_goes_beyond_the_points():
    points = [system(0.17, 0.2), system(0.188, 0.5), system(0.184, 0.4)]  # losses of 15%, 6% and 8%
    table, _ = at_equal_accuracy({"mine": Curve(points, system(0.2, 0.6))}, {"mine": "plain"})
    found = table.query("metric == 'opportunity_gini'").set_index("loss")["value"]
    assert found.to_dict() == {0.1: pytest.approx(0.4 - 0.2 * 2 / 7)}


def noisy(rng, seeds, loss, gini, users=300):
    """By seed, the means over users and their paired resamples. Seeds and users both add noise."""
    resamples = np.vstack(
        [np.arange(users), np.random.default_rng(0).integers(users, size=(40, users))]
    )
    lasting = rng.normal(0, [0.04, 0.3], (users, 2))
    tables = []
    for _ in range(seeds):
        own = lasting + rng.normal(0, [0.04, 0.3], (users, 2)) + rng.normal(0, [0.002, 0.01])
        means = (own + np.array([0.3 * (1 - loss), gini]))[resamples].mean(axis=1)
        tables.append({"ndcg": means[:, 0], "gini": means[:, 1]})
    return tables


@pytest.mark.parametrize(("lead", "least", "most"), [(0, 0.005, 0.07), (0.15, 0.8, 1)])
def test_equal_methods_are_seldom_told_apart_and_unequal_ones_mostly(lead, least, most):
    rng = np.random.default_rng(1)
    verdicts = []
    for _ in range(300):
        baseline = noisy(rng, 3, 0, 0.7)
        one, other = (
            at_loss(
                Curve([noisy(rng, 3, x, 0.7 - 2 * x - less) for x in losses], baseline), "gini", 0.1
            )
            for losses, less in (((0.02, 0.15, 0.3), 0), ((0, 0.06, 0.2), lead))
        )
        verdicts.append(Estimate.of_seeds(one - other).is_clear)
    assert least <= np.mean(verdicts) <= most


def test_only_methods_with_one_baseline_are_tested_against_each_other():
    def curve(gini):
        points = [system(0.2, 0.6), [system(0.1, gini)[0].assign(ieo=[gini, 0.3, 0.4])]]
        return Curve(points, system(0.2, 0.6))

    curves = {"a": curve(0.1), "b": curve(0.2), "c": curve(0.3)}
    table, tests = at_equal_accuracy(curves, {"a": "plain", "b": "plain", "c": "other"})
    own = table.query("cell == 'a' and metric == 'opportunity_gini'").set_index("loss")["value"]
    assert own.to_dict() == pytest.approx({0.05: 0.55, 0.1: 0.5, 0.2: 0.4})
    assert set(tests["cell"] + tests["other"]) == {"ab"}
    assert tests["change"].tolist() == pytest.approx([-0.01, -0.02, -0.04] * 3)
    assert (tests["p_holm"] == 0).all()
