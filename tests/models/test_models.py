from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.core.lazy import tf
from popbias_pipeline.errors import UserError
from popbias_pipeline.models import Model, Pairwise, Pointwise, Task, trainer
from popbias_pipeline.objectives import Batch
from support import history_of, top_lists

SMALL = {
    "pairwise": {"kind": "pairwise", "factors": 8, "epochs": 30},
    "pointwise": {"kind": "pointwise", "factors": 8, "epochs": 30},
    "ease": {"kind": "ease", "l2": 5},
    "lightgcn": {"kind": "lightgcn", "factors": 8, "epochs": 15},
    "ridge": {"kind": "ridge", "l2": 5},
    "counts": {"kind": "counts"},
    "two_stage": {"kind": "two_stage", "trees": 30},
}


def mean_popularity(history, **cell):
    return history.popularity[top_lists(Cell.parse(cell), history, 5).items].mean()


@pytest.mark.parametrize("kind", sorted(set(Model.members) - {"auto", "external", "most_popular"}))
def test_contract(kind):
    """A model learns a planted checkerboard, repeats itself, and keeps float32 matrices."""
    rng = np.random.default_rng(0)
    history = history_of({u: 2 * rng.permutation(20)[:12] + u % 2 for u in range(80)})
    cell = Cell.parse({"model": SMALL[kind]})
    weights, again = (cell.fit(history, list(cell.examples(history, 0)), 0).weights for _ in "12")
    for name, matrix in weights.items():
        assert (matrix.dtype, matrix.ndim) == (np.float32, 2)
        assert (matrix != again[name]).sum() == 0
    lists = cell.rank(history, weights, 5).frame(history.user_ids, history.item_ids)
    assert (lists["user_id"].astype(int) % 2 == lists["item_id"].astype(int) % 2).mean() > 0.95


@pytest.mark.parametrize("kind", ["ease", "ridge", "counts", "most_popular"])
def test_repeat_aims_at_a_users_own_items_where_they_may_come_again(kind, history):
    def lists(history, repeat):
        return top_lists(Cell.parse({"model": {"kind": kind, "repeat": repeat}}), history, 5)

    def own_share(repeat):
        return history.seen[lists(replace(history, repeatable=True), repeat).places()[:2]].mean()

    assert own_share(0) < 0.9 and own_share(50) == 1
    assert (lists(history, 50).items == lists(history, 0).items).all()


@pytest.mark.parametrize("kind", ["pairwise", "pointwise", "lightgcn"])
def test_sam_and_reg_each_lower_the_popularity_of_lists(kind, history):
    untreated = mean_popularity(history, model=SMALL[kind])
    assert mean_popularity(history, model=SMALL[kind], mining="sam") < 0.9 * untreated
    reg = {"kind": "reg", "weight": 0.4}
    assert mean_popularity(history, model=SMALL[kind], objective=reg) < 0.9 * untreated


@pytest.mark.parametrize(
    ("model", "mean", "deviation"),
    [
        ("pairwise", 0.5, 12**-0.5),
        ({"kind": "pairwise", "start": "normal"}, 0, 0.1),
        ("lightgcn", 0, 0.1),
    ],
)
def test_where_embeddings_start(model, mean, deviation):
    for values in Model.parse(model).initial_weights(200, 300, np.random.default_rng(0)).values():
        assert (values.mean(), values.std()) == pytest.approx((mean, deviation), abs=0.01)


def gathered(weights, rows):
    ids = {"user": rows[:, :1], "item": rows[:, 1:]}
    return {
        name: tf.gather(value, ids[side]) if (side := name.partition("_")[0]) in ids else value * 1
        for name, value in weights.items()
    }


@pytest.mark.parametrize("kind", ["pairwise", "pointwise"])
def test_the_compiled_step_follows_plain_autodiff_with_repeated_ids(kind, history):
    cell = Cell.parse({"model": SMALL[kind] | {"batch_size": 64, "l2": 0.1}, "objective": "reg"})
    model, rows = cell.model, np.random.default_rng(0).integers(5, size=(16, 6), dtype=np.int32)
    compiled = model.trainer(Task(history, [], cell.mining, cell.objective, 0))
    before = {name: tf.Variable(value) for name, value in compiled.weights().items()}
    with tf.GradientTape() as tape:
        used = gathered(before, rows)
        scores, values = model.forward(used), history.popularity[rows[:, 1:]].astype("f4")
        batch = Batch(scores[:, :1], scores[:, 1:], values[:, :1], values[:, 1:])
        terms = cell.objective.terms(batch, lambda i, j: model.pair_loss(i, j, True))
        loss = 16 * terms.total + sum(model.l2_of(n) * tf.nn.l2_loss(w) for n, w in used.items())
    gradients, by_use = tape.gradient(loss, [before, used])

    assert compiled.epoch(rows) == pytest.approx([float(term) for term in terms], rel=1e-4)
    for name, after in compiled.weights().items():
        ids = {"user": rows[:, 0], "item": rows[:, 1:].ravel()}.get(name.partition("_")[0])
        rate = model.learning_rate * (trainer.SHARED_RATE if ids is None else 1)
        squares = np.mean(by_use[name].numpy() ** 2, axis=-1).ravel()
        squares = squares if ids is None else np.bincount(ids, squares, len(after))
        scale = rate / np.sqrt(trainer.INITIAL_ACCUMULATOR + squares)
        step = scale[:, None] * tf.convert_to_tensor(gradients[name]).numpy()
        assert after == pytest.approx(before[name].numpy() - step, abs=1e-5)


def test_an_epoch_cut_into_calls_is_the_same_epoch(history, monkeypatch):
    cell = Cell.parse({"model": SMALL["pairwise"] | {"epochs": 1}})
    whole = cell.fit(history, cell.examples(history, 0), 0)
    monkeypatch.setattr(trainer, "ROWS_PER_CALL", 64 * 7)
    cut = cell.fit(history, cell.examples(history, 0), 0)
    assert np.array_equal(whole.weights["item"], cut.weights["item"])
    assert cut.losses.to_numpy() == pytest.approx(whole.losses.to_numpy(), rel=1e-5)


@pytest.mark.parametrize("model", [Pairwise(), Pointwise(), Pointwise(direct=False, biases=False)])
def test_ranking_scores_are_the_trained_scores(model, history):
    rng = np.random.default_rng(0)
    shapes = model.initial_weights(history.n_users, history.n_items, rng)
    weights = {name: rng.normal(size=w.shape).astype("f4") for name, w in shapes.items()}
    rows = np.array([[user, *range(history.n_items)] for user in (3, 7)])
    expected = model.forward(gathered(weights, rows)).numpy()
    assert model.scorer(weights, history, None)(rows[:, 0]) == pytest.approx(expected, abs=1e-3)


def test_hidden_units_that_died_keep_their_constant_part(history):
    model = Pointwise(factors=8)
    weights = model.initial_weights(history.n_users, history.n_items, np.random.default_rng(0))
    weights["hidden"][:, :2] = 1e-30
    weights["hidden_bias"][:], weights["output"][:] = [2, -3, 0.01, -0.01], [1, 2, 3, 4]
    product = weights["user"][0] * weights["item"]
    layer = np.maximum(product @ weights["hidden"] + weights["hidden_bias"], 0)
    (scores,) = model.scorer(weights, history, None)(np.array([0]))
    assert scores == pytest.approx(product.sum(axis=1) + layer @ weights["output"][0], abs=1e-5)


def test_a_nan_loss_stops_training(history):
    with pytest.raises(UserError, match="NaN"):
        mean_popularity(history, model=SMALL["pairwise"] | {"learning_rate": 1e30})


def test_ease_is_a_ridge_regression_of_each_item_on_the_others(history, monkeypatch):
    cell = Cell.parse({"model": SMALL["ease"], "recency": {"half_life": 2, "floor": 0.1}})
    monkeypatch.setattr(type(cell.model), "BLOCK", 32)
    x, expected = history.seen.toarray().astype(float), np.zeros((history.n_items,) * 2)
    for item in range(history.n_items):
        others = np.arange(history.n_items) != item
        gram = x[:, others].T @ x[:, others] + 5 * np.eye(others.sum())
        expected[others, item] = np.linalg.solve(gram, x[:, others].T @ x[:, item])
    x[history.users, history.items] = 0.5 ** (history.age / 2) + 0.1
    scorer = cell.scorer(history, cell.fit(history, [], 0).weights)
    assert scorer(np.arange(history.n_users)) == pytest.approx(x @ expected, abs=1e-4)


def test_ease_past_its_limit_names_or_uses_the_alternative():
    with pytest.raises(UserError, match="pairwise"):
        Model.parse({"kind": "ease", "max_items": 9}).for_catalog(10)
    model = Model.parse({"kind": "ease", "max_items": 9, "fallback": "pairwise"})
    assert [model.for_catalog(n).kind for n in (9, 10)] == ["ease", "pairwise"]


def test_lightgcn_follows_plain_autodiff_through_the_graph(history):
    cell = Cell.parse({"model": {"kind": "lightgcn", "factors": 4, "layers": 2, "l2": 0.5}})
    compiled = cell.model.trainer(Task(history, [], cell.mining, cell.objective, 0))
    rows, seen = cell.examples(history, 0)[0][:400], history.seen.toarray()
    graph = seen / np.sqrt(seen.sum(1, keepdims=True) * seen.sum(0))
    users, items = (tf.Variable(compiled.variables[side]) for side in ("user", "item"))
    with tf.GradientTape() as tape:
        user = (users + graph @ items + graph @ graph.T @ users) / 3
        item = (items + graph.T @ users + graph.T @ graph @ items) / 3
        scores = tf.gather(
            tf.gather(user, rows[:, 0]) @ tf.transpose(item), rows[:, 1:], batch_dims=1
        )
        loss = tf.reduce_mean(tf.nn.softplus(scores[:, 1:] - scores[:, :1]))
        sizes = tf.reduce_sum(tf.gather(items, rows[:, 1:]) ** 2, 2)
        total = loss + 0.25 * (tf.reduce_mean(sizes[:, 0]) + tf.reduce_mean(sizes[:, 1:]))
    assert compiled.weights()["item"] == pytest.approx(item.numpy(), abs=1e-6)
    assert compiled.epoch(rows)[0] == pytest.approx(float(loss), rel=1e-5)
    gradient = tf.convert_to_tensor(tape.gradient(total, items)).numpy()
    assert compiled.moments["item"].numpy() == pytest.approx(0.1 * gradient, abs=1e-8)


@pytest.mark.parametrize("kind", ["pairwise", "lightgcn"])
@pytest.mark.parametrize(("objective", "factors"), [("macr", 8), ("bc", 64)])
def test_losses_with_parameters_of_their_own_learn_taste(kind, objective, factors, fold):
    history, model = fold.dataset, SMALL[kind] | {"factors": factors}
    lists = top_lists(Cell.parse({"model": model, "objective": objective}), history, 5)
    shown = lists.frame(history.user_ids, history.item_ids)
    assert (
        shown["user_id"].str[1:].astype(int) % 4 == shown["item_id"].astype(int) % 4
    ).mean() > 0.6


def test_bc_can_learn_its_bias_part_first_and_then_hold_it(history):
    def learnt(epochs):
        model = SMALL["pairwise"] | {"epochs": epochs, "l2": 0, "optimiser": "adam"}
        cell = {"model": model, "objective": {"kind": "bc", "bias_epochs": 2, "ranking": "dot"}}
        return Cell.parse(cell), Cell.parse(cell).learn(history, 0)

    cell, first = learnt(1)
    _, later = learnt(3)
    start = cell.model.starting_weights(Task(history, [], cell.mining, cell.objective, 0))
    assert (first["bc_item"] == later["bc_item"]).all()
    assert (first["bc_item"] != start["bc_item"]).any() and (first["item"] != later["item"]).any()
    scores = cell.scorer(history, later)(np.arange(3))
    assert scores == pytest.approx(later["user"][:3] @ later["item"].T)


def test_macr_with_the_batchs_gates_has_the_loss_of_every_score_with_every_gate():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(8, 2)).astype("f4")
    batch = Batch(scores[:, :1], scores[:, 1:], None, None)
    batch.user_embeddings = rng.normal(size=(8, 1, 1)).astype("f4")
    batch.item_embeddings = rng.normal(size=(8, 2, 1)).astype("f4")
    batch.parameters = {"macr_user": np.ones((1, 1), "f4"), "macr_item": np.ones((1, 1), "f4")}
    gates = expit(batch.user_embeddings[..., 0]) * expit(batch.item_embeddings[..., 0])
    fused = scores[:, None] * gates
    expected = -np.mean(np.log(expit(fused[..., 0])) + np.log(expit(-fused[..., 1])))
    objective = Cell.parse(
        {"model": "pairwise", "objective": {"kind": "macr", "gates": "batch"}}
    ).objective
    assert float(objective.terms(batch, None).accuracy) == pytest.approx(expected, rel=1e-5)
