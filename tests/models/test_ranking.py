import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from popbias_pipeline.evaluation.references import REFERENCES, reference_lists
from popbias_pipeline.models import Pairwise, Pointwise
from popbias_pipeline.models.ranking import rank
from support import history_of

# One user has every item, one has a single row, and one lacks fewer than k.
ODD = history_of({"all": "abcdefgh", "one": "c", "most": "abcdef", "some": "ah"})


@given(
    arrays(np.float32, (4, 8), elements=st.integers(0, 3)), st.integers(1, 10), st.integers(1, 5)
)
def test_lists_are_the_best_unseen_items_with_ties_by_index(scores, k, block_size):
    lists = rank(lambda users: scores[users], ODD, k, block_size=block_size)
    seen = ODD.seen.toarray()
    for user in range(4):
        unseen = [item for item in range(8) if not seen[user, item]]
        expected = sorted(unseen, key=lambda item: -scores[user, item])[:k]
        assert lists.items[user][lists.scores[user] > -np.inf].tolist() == expected


def test_equal_scores_and_short_lists():
    lists = rank(lambda users: np.zeros((len(users), 8), "f4"), ODD, 3)
    frame = lists.frame(ODD.user_ids, ODD.item_ids)
    assert frame.groupby("user_id")["rank"].agg(list).to_dict() == {
        "most": [1, 2],
        "one": [1, 2, 3],
        "some": [1, 2, 3],
    }


@pytest.mark.parametrize("model", [Pairwise(), Pointwise()])
@pytest.mark.parametrize("block_size", [1, 3, 64])
def test_lists_do_not_depend_on_the_block_size(model, block_size, history):
    weights = model.initial_weights(history.n_users, history.n_items, np.random.default_rng(0))
    scorer = model.scorer(weights, history, None)
    whole, cut = rank(scorer, history, 10), rank(scorer, history, 10, block_size=block_size)
    assert np.array_equal(whole.items, cut.items)
    assert whole.scores == pytest.approx(cut.scores, rel=1e-6)


def test_candidates_hold_every_group_and_the_plain_top(history):
    def by_popularity(users):
        return np.tile(history.popularity.astype("f4"), (len(users), 1))

    candidates = rank(by_popularity, history, 3, banded=True)
    assert np.array_equal(candidates.items[:, :3], rank(by_popularity, history, 3).items)
    assert all(set(history.groups[items]) == {0, 1, 2} for items in candidates.items)


@pytest.mark.parametrize("name", REFERENCES)
def test_references_list_distinct_unseen_items(name):
    lists, seen = reference_lists(ODD, name, 4), ODD.seen.toarray()
    for user, (items, scores) in enumerate(zip(lists.items, lists.scores, strict=True)):
        listed, unseen = items[scores > -np.inf].tolist(), np.flatnonzero(seen[user] == 0).tolist()
        assert len(set(listed) & set(unseen)) == len(listed) == min(4, len(unseen))
        assert name == "random" or listed == unseen[:4]


def test_random_is_even_at_every_rank():
    history = history_of({"other": "abcde"} | dict.fromkeys(range(4000), "f"))
    for column in reference_lists(history, "random", 3).items[1:].T:
        assert np.bincount(column)[1:] / 4000 == pytest.approx([0.2] * 5, abs=0.025)
