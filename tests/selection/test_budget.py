import numpy as np
import pytest
from scipy import sparse

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.selection.goal import Goal, assured_mean, without_bulk_orders
from popbias_pipeline.selection.trials import Trials
from support import EASE, top_lists


def test_a_budget_met_on_some_users_holds_on_others_nine_times_in_ten():
    """Made-up users. The strongest treatment that seems to fit 5% is taken, and tried on others."""
    rng, strengths = np.random.default_rng(0), np.linspace(0, 0.12, 25)

    def sample():
        ndcg, luck = rng.exponential(size=4000) * (rng.random(4000) < 0.3), rng.random(4000)
        return ndcg, [ndcg * (luck > strength) for strength in strengths]

    held = {assured_mean: [], lambda treated, _: treated.mean(): []}
    for _ in range(200):
        (before, afters), (test_before, test_afters) = sample(), sample()
        for judge, outcomes in held.items():
            best = max(
                n for n, after in enumerate(afters) if judge(after, before) >= 0.95 * before.mean()
            )
            outcomes.append(test_afters[best].mean() >= 0.95 * test_before.mean())
    allowed, plain = map(np.mean, held.values())
    assert 0.88 < allowed < 0.99
    assert plain < 0.7


def test_the_allowance_is_for_luck_and_for_drift():
    reference = np.tile([0.0, 0.4], 50)
    assert assured_mean(0.9 * reference, reference) == pytest.approx(0.18 - 0.1 * 0.02)
    lucky = np.tile([0.1, 0.3], 50)
    assert assured_mean(lucky, reference) == pytest.approx(0.2 - 1.2816 * 2**0.5 * 0.01, abs=1e-5)


def test_a_search_passes_over_a_trial_that_keeps_the_budget_only_without_the_allowance(fold):
    cell = Cell.parse({"model": EASE})
    trials = Trials(Goal("coverage", 0.2), fold, 10)
    trials.reference = trials.add(cell, top_lists(cell, fold.dataset, 10))
    treated = Cell.parse({"model": EASE, "reranker": {"kind": "power", "power": 0.5}})
    costs = trials.costs(trials.add(treated, top_lists(treated, fold.dataset, 10)))
    trials.goal = Goal("arp", (costs["ndcg_loss"] + costs["ndcg_loss_at_most"]) / 2)
    assert trials.best() == 0
    trials.goal = Goal("arp", costs["ndcg_loss_at_most"])
    assert trials.best() == 1


def test_a_bulk_order_is_drawn_in_and_a_dear_item_is_not():
    spent = np.tile([2.0, 5.0, 0.0], (200, 1))
    spent[0] = 2000, 5, 900
    expected = np.vstack([[2, 5, 900], spent[1:]])
    assert np.array_equal(without_bulk_orders(sparse.csr_array(spent)).toarray(), expected)
