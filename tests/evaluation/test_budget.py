import numpy as np

from popbias_pipeline.evaluation.budget import assured_ndcg


def test_a_budget_met_on_some_users_holds_on_others_nine_times_in_ten():
    """Made-up users. The strongest treatment that seems to fit 5% is taken, and tried on others."""
    rng, strengths = np.random.default_rng(0), np.linspace(0, 0.12, 25)

    def sample():
        ndcg, luck = rng.exponential(size=4000) * (rng.random(4000) < 0.3), rng.random(4000)
        return ndcg, [ndcg * (luck > strength) for strength in strengths]

    held = {assured_ndcg: [], lambda treated, _: treated.mean(): []}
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
