import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.errors import UserError
from popbias_pipeline.mining import Examples, Miner, PopularNegatives, Recency, Sam, Uniform
from support import history_of

histories = st.lists(st.sets(st.integers(0, 7), min_size=1), min_size=2, max_size=8).map(
    lambda sets: history_of(dict(enumerate(map(sorted, sets))))
)
# Popularity falls from a to f. User 0 has only c.
STAIRS = {0: "c", 1: "abcdef", 2: "abcde", 3: "abd", 4: "ab", 5: "ab", 6: "a"}


@pytest.mark.parametrize("kind", Miner.members)
@given(history=histories)
def test_contract(kind, history):
    """Each observed pair once, with unobserved items, the same for a seed."""
    seen = history.seen.toarray() > 0
    assume(not seen.all())
    miner = Miner.parse(kind)
    rows = Examples(history, miner, None, 0)[0]
    assert (rows.dtype, rows.shape[1]) == (np.int32, 6)
    expected = np.argwhere(seen & ~seen.all(axis=1, keepdims=True))
    assert sorted(rows[:, :2].tolist()) == expected.tolist()
    assert rows.min() >= 0
    assert not seen[rows[:, :1], rows[:, 2:]].any()
    assert np.array_equal(rows, Examples(history, miner, None, 0)[0])


@pytest.mark.parametrize("kind", Miner.members)
def test_rounds_and_seeds_differ(kind, history):
    first, second = (Examples(history, Miner.parse(kind), None, seed) for seed in (0, 1))
    assert len({rows.tobytes() for rows in (first[0], first[1], second[0])}) == 3


@given(histories)
def test_sam_draws_half_from_each_side_or_all_from_the_only_one(history):
    seen, popularity = history.seen.toarray() > 0, history.popularity
    assume(not seen.all())
    for user, item, *drawn in Examples(history, Sam(), None, 0)[0]:
        sides = set(np.sign(popularity[~seen[user]] - popularity[item])) - {0}
        expected = [-1, -1, 1, 1] if len(sides) == 2 else [next(iter(sides), 0)] * 4
        assert sorted(np.sign(popularity[drawn] - popularity[item])) == expected


@pytest.mark.parametrize(
    ("miner", "weights"),
    [
        (Uniform(negatives=64, rounds=200), [1, 1, 0, 1, 1, 1]),
        (Sam(negatives=64, rounds=200), [1, 1, 0, 0, 1, 1]),  # d ties with c
        (PopularNegatives(negatives=64, rounds=200, alpha=2), [36, 25, 0, 9, 4, 1]),
    ],
)
def test_draws_follow_their_distribution(miner, weights):
    rows = np.vstack(list(Examples(history_of(STAIRS), miner, None, 0)))
    drawn = rows[rows[:, 0] == 0, 2:].ravel()
    expected = np.divide(weights, sum(weights))
    assert np.bincount(drawn, minlength=6) / len(drawn) == pytest.approx(expected, abs=0.015)


def test_recency_draws_observed_pairs_by_age():
    history = history_of({0: "abc", 1: "d"})
    examples = Examples(history, Uniform(rounds=1000), Recency(half_life=1, floor=0.25), 0)
    shares = np.bincount(np.vstack(list(examples))[:, 1]) / 4000
    assert shares == pytest.approx(np.array([0.5, 0.75, 1.25, 1.25]) / 3.75, abs=0.02)


def test_sam_refuses_an_odd_number():
    with pytest.raises(UserError, match="even"):
        Miner.parse({"kind": "sam", "negatives": 3})


def test_a_log_with_nothing_unobserved_is_refused():
    with pytest.raises(UserError, match="every item"):
        Examples(history_of({0: "ab", 1: "ab"}), Sam(), None, 0)


def test_users_can_be_drawn_uniformly():
    history = history_of({"heavy": range(90), **{user: [100 + user] for user in range(9)}})
    shares = {}
    for users in ("by_rows", "uniform"):
        mining = {"kind": "uniform", "users": users, "rounds": 50}
        rows = np.concatenate(
            list(Cell.parse({"model": "pairwise", "mining": mining}).examples(history, 0))
        )
        shares[users] = np.mean(rows[:, 0] == 0)
    assert shares == pytest.approx({"by_rows": 90 / 99, "uniform": 0.1}, abs=0.02)
