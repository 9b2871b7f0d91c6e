from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays as hypothesis_arrays
from scipy import sparse

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.evaluation.references import reference_lists
from popbias_pipeline.io.formats import arrays
from popbias_pipeline.models import Counts, Ridge
from popbias_pipeline.models import sparse as sparse_models
from popbias_pipeline.models.ranking import rank
from popbias_pipeline.models.sparse import SparseScorer, pair_counts
from support import history_of, top_lists


def weights_of(model, history):
    return Cell(model=model).fit(history, [], 0).weights["item_item"]


def scorer_of(model, history):
    cell = Cell(model=model)
    return cell.scorer(history, cell.fit(history, [], 0).weights)


def by_lag(history, lag):
    """How often item i is followed by item j, `lag` places later."""
    counts = np.zeros((history.n_items,) * 2)
    for user in range(history.n_users):
        own = history.users == user
        items = history.items[own][np.argsort(-history.age[own])]
        np.add.at(counts, (items[:-lag], items[lag:]), 1)
    return counts


def together(history, power=0.5):
    scaled = history.seen.toarray() * np.diff(history.starts)[:, None] ** (-power / 2)
    return scaled.T @ scaled


@pytest.mark.parametrize("reach", ["far", "near", "any"])
def test_ridge_solves_each_items_system_on_its_strongest_sources(reach, history):
    pairs = {lag: by_lag(history, lag) for lag in range(1, 21)}
    follows = sum(0.7 ** (lag - 1) * counts for lag, counts in pairs.items())
    gram, diagonal, scale = 0.7 * (follows + follows.T), history.popularity + 9.0, 1
    targets = follows + follows.T / 2
    if reach == "far":
        targets = sum(lag * 0.7 ** (lag - 1) * counts for lag, counts in pairs.items())
    if reach == "any":
        gram = targets = together(history, 0.3) * (1 - np.eye(history.n_items))
        diagonal, scale = (
            2 * together(history, 0.3).diagonal() + 9,
            history.popularity[:, None] ** -0.1,
        )
    found = weights_of(Ridge(reach=reach, l2=9, sources=12), history).toarray() / scale
    for item in range(history.n_items):
        near, strength = np.flatnonzero(found[:, item]), targets[:, item] / diagonal**0.5
        assert np.sort(strength[near]) == pytest.approx(np.sort(strength)[-12:], rel=1e-5)
        system = gram[np.ix_(near, near)] + np.diag(diagonal[near])
        expected = np.linalg.solve(system, targets[near, item])
        assert np.linalg.norm(found[near, item] - expected) < 0.02 * np.linalg.norm(expected)


def test_counts(history):
    follows = sum(0.8 ** (lag - 1) * by_lag(history, lag) for lag in range(1, 20))
    counts = together(history) * (1 - np.eye(history.n_items)) + 2 * (follows + follows.T / 2)
    shrunk = history.popularity + 20
    expected = counts * shrunk[:, None] ** -0.8 * shrunk**-0.2
    assert weights_of(Counts(), history).toarray() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("kind", [Counts, Ridge])
def test_a_source_keeps_its_strongest_weights_in_any_blocks(kind, history, monkeypatch):
    whole = abs(weights_of(kind(), history).toarray())
    monkeypatch.setattr(sparse_models, "ITEMS_PER_BLOCK", 7)
    kept = abs(weights_of(kind(keep=5), history).toarray())
    assert (np.count_nonzero(kept, axis=1) == 5).all()
    assert np.sort(kept)[:, -5:] == pytest.approx(np.sort(whole)[:, -5:], rel=1e-6)


def test_a_very_long_history_makes_few_pairs():
    assert (
        pair_counts(history_of({"robot": range(20_000)}), np.ones((3, 10)), 0.5).nnz < 10 * 20_000
    )


@given(
    hypothesis_arrays(np.float32, (24, 24), elements=st.sampled_from([-1, 0, 0, 0, 0, 1, 2])),
    st.integers(1, 9),
    st.booleans(),
    st.booleans(),
)
def test_a_shortlist_is_the_top_of_the_whole_catalog(weights, k, banded, repeatable):
    """Against plain NumPy, with bands wider than k and items that no history reaches."""
    history = history_of({n: range(24 - 3 * n) for n in range(8)} | {"one": [20], "two": [3, 9]})
    history = replace(history, repeatable=repeatable)
    scorer = SparseScorer(history, history.seen.data, sparse.csr_array(weights), 3)
    lists = rank(scorer, history, k, banded=banded)
    seen = history.seen.toarray()
    scores = seen @ weights + np.float32(3) * history.catalog.relative_popularity
    edges = history.catalog.bands if banded else [0, 24]
    for user, own in enumerate(scores):
        order = [i for i in np.argsort(-own, kind="stable") if repeatable or not seen[user, i]]
        best = [i for a, b in pairwise(edges) for i in [i for i in order if a <= i < b][:k]]
        expected = [item for item in order if item in best]
        assert lists.block([user]).shown.tolist() == expected


def test_the_most_popular_model_is_the_reference(history):
    lists = top_lists(Cell.parse({"model": "most_popular"}), history, 10)
    assert np.array_equal(lists.items, reference_lists(history, "most_popular", 10).items)


def test_sparse_and_dense_weights_share_a_file(history, tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "VALUES_PER_GROUP", 500)
    weights = {"thin": weights_of(Counts(keep=9), history), "full": np.eye(30, dtype="f4")}
    arrays.write_matrices(tmp_path / "weights.parquet", weights)
    found = arrays.read_matrices(tmp_path / "weights.parquet")
    assert all((found[name] != weights[name]).sum() == 0 for name in weights)
    assert sparse.issparse(found["thin"])


@pytest.mark.parametrize("size", [4, 256])
def test_the_low_rank_term_is_an_items_mean_similarity_to_the_history(size, history):
    users, models = np.arange(history.n_users), (Ridge(low_rank=x, rank=size) for x in (0, 2))
    plain, smoothed = (scorer_of(model, history)(users) for model in models)
    popularity, seen = history.popularity, history.seen.toarray()
    vectors = np.linalg.svd(seen * 16**-0.5 * popularity**-0.5)[2][:size].T
    similarity = popularity[:, None] ** -0.3 * (vectors @ vectors.T) * popularity**0.5
    assert smoothed == pytest.approx(plain + 2 * seen / 16 @ similarity, abs=5e-3)


@pytest.mark.parametrize("banded", [False, True])
def test_the_low_rank_term_orders_the_ridges_candidates(banded, history):
    scorer = scorer_of(Ridge(low_rank=2, rank=4), history)
    short, whole = (rank(how, history, 3, banded=banded) for how in (scorer, scorer.__call__))
    assert np.array_equal(short.items, whole.items)
    assert short.scores == pytest.approx(whole.scores, abs=1e-5)
    assert not np.array_equal(short.items, rank(scorer.plain, history, 3, banded=banded).items)


@given(hypothesis_arrays(np.float32, (3, 20), elements=st.floats(allow_nan=False, width=32)))
def test_rows_are_sorted_by_falling_score_and_then_by_item(scores):
    items = np.random.default_rng(0).integers(0, 2**31, scores.shape, np.int32)
    order, found = np.lexsort((items, -scores)), (items.copy(), scores.copy())
    sparse_models.ranking_kernels.sort_rows(*found)
    for given_rows, sorted_rows in zip((items, scores), found, strict=True):
        assert np.array_equal(sorted_rows, np.take_along_axis(given_rows, order, 1))
