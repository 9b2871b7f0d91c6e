import numpy as np
import pytest
from scipy.special import expit, softmax

from popbias_pipeline.core.lazy import tf
from popbias_pipeline.models import Pairwise, Pointwise
from popbias_pipeline.objectives import Batch, Objective

RNG = np.random.default_rng(0)
POPULARITY = np.array([50, 20, 9, 4, 2, 1])
ITEMS, SCORES = RNG.integers(6, size=(12, 5)), RNG.normal(size=(12, 5))
# One entry for each (observed, unobserved) pair.
S_I, S_J = SCORES[:, 0].repeat(4), SCORES[:, 1:].ravel()
POP_I, POP_J = POPULARITY[ITEMS[:, 0]].repeat(4), POPULARITY[ITEMS[:, 1:]].ravel()


def bpr(observed, unobserved):
    return np.log(1 + np.exp(unobserved - observed))


def parameters(objective):
    return objective.initial_parameters(12, 6, 2, np.random.default_rng(0))


def total_and_gradient(settings, scores=SCORES, items=ITEMS):
    objective, scores = Objective.parse(settings), tf.Variable(scores, dtype=tf.float32)
    values = tf.constant(objective.item_values(POPULARITY)[items], tf.float32)
    with tf.GradientTape() as tape:
        batch = Batch(scores[:, :1], scores[:, 1:], values[:, :1], values[:, 1:])
        batch.user_value = tf.ones((12, 1))
        batch.user_embeddings = tf.constant([[[1.0, 0]]] * 12)  # so that their product is the score
        batch.item_embeddings = tf.stack([scores, tf.ones_like(scores)], 2)
        batch.parameters = {n: tf.constant(w, tf.float32) for n, w in parameters(objective).items()}
        total = objective.terms(batch, lambda i, j: Pairwise().pair_loss(i, j, False)).total
    return float(total), tape.gradient(total, scores).numpy()


@pytest.mark.parametrize("kind", Objective.members)
def test_contract(kind):
    """Finite on hard batches, and lower when observed items score higher."""
    for scores in (SCORES * 0, SCORES * 1e3):
        for items in (ITEMS, ITEMS * 0):
            total, gradient = total_and_gradient(kind, scores, items)
            assert np.isfinite([total, *gradient.ravel()]).all()
    apart = np.array([1, -1, -1, -1, -1])
    assert total_and_gradient(kind, SCORES + apart)[0] < total_and_gradient(kind, SCORES - apart)[0]


@pytest.mark.parametrize("penalty", ["abs", "square"])
@pytest.mark.parametrize("reading", ["score", "margin", "loss"])
def test_reg(reading, penalty):
    x = {"score": S_I, "margin": S_I - S_J, "loss": bpr(S_I, S_J)}[reading]
    r = np.corrcoef(x, POP_I)[0, 1]
    expected = 0.7 * bpr(S_I, S_J).mean() + 0.3 * (abs(r) if penalty == "abs" else r**2)
    settings = {"kind": "reg", "weight": 0.3, "reading": reading, "penalty": penalty}
    assert total_and_gradient(settings)[0] == pytest.approx(expected, rel=1e-5)


def test_reg_adds_nothing_to_a_batch_of_one_popularity():
    total, gradient = total_and_gradient({"kind": "reg", "weight": 0.5}, items=ITEMS * 0)
    plain, plain_gradient = total_and_gradient("plain")
    assert total == pytest.approx(plain / 2)
    assert gradient == pytest.approx(plain_gradient / 2)


def test_ips():
    def weight(popularity):
        return np.minimum((50 / popularity) ** 0.5, 4)

    mean = weight(POPULARITY.repeat(POPULARITY)).mean()
    expected = np.mean(weight(POP_I) / mean * bpr(S_I, S_J))
    assert total_and_gradient({"kind": "ips", "cap": 4})[0] == pytest.approx(expected, rel=1e-5)


def test_pd():
    def trained(s, popularity):
        return np.where(s > 0, s + 1, np.exp(s)) * (popularity / 50) ** 0.2

    expected = bpr(trained(S_I, POP_I), trained(S_J, POP_J)).mean()
    assert total_and_gradient({"kind": "pd", "gamma": 0.2})[0] == pytest.approx(expected, rel=1e-5)


def test_zero_sum():
    penalty = np.log(1 + np.exp(2 * abs(S_I + S_J))) - np.log(2)
    expected = 0.9 * bpr(S_I, S_J).mean() + 0.1 * penalty.mean()
    assert total_and_gradient("zero_sum")[0] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(("replicated", "weight"), [(False, 1), (True, 4)])
def test_pointwise_cross_entropy_weights_the_observed_pair(replicated, weight):
    p = 1 / (1 + np.exp(-SCORES))
    expected = -weight * np.log(p[:, 0]) - np.log(1 - p[:, 1:]).sum(axis=1)
    losses = Pointwise().pair_loss(
        tf.constant(SCORES[:, :1]), tf.constant(SCORES[:, 1:]), replicated
    )
    assert losses.numpy().sum(axis=1) == pytest.approx(expected)


def test_macr():
    objective = Objective.parse({"kind": "macr", "alpha": 0.3, "beta": 0.2, "c": 2})
    (of_user,), (of_item,) = (own := parameters(objective)).values()
    user, item = expit(of_user[0]), expit(SCORES * of_item[0] + of_item[1])

    def entropy(p):
        return np.mean(-np.log(p[:, :1]) - np.log(1 - p[:, 1:]))

    expected = entropy(expit(SCORES * item * user)) + 0.3 * entropy(item)
    expected += 0.2 * entropy(np.full((1, 2), user))
    assert total_and_gradient(objective)[0] == pytest.approx(expected, rel=1e-5)
    weights = own | {"user": np.array([[1, 0]]), "item": np.c_[SCORES[0], np.ones(5)]}
    ranked = objective.scorer(lambda users: SCORES[users], weights)(np.array([0]))
    assert ranked == pytest.approx((SCORES[:1] - 2) * item[:1] * user)


def test_bc():
    of_user, of_item = parameters(Objective.parse("bc")).values()
    user, item = of_user[1], of_item[np.floor(3 * np.log2(POPULARITY[ITEMS])).astype(int)]
    angles = np.arccos(SCORES / np.hypot(SCORES, 1))
    angles[:, 0] = np.minimum(angles[:, 0] + 1 - expit(item[:, 0] @ user), np.pi)
    alike = item @ user / np.linalg.norm(item, axis=2) / np.linalg.norm(user)
    losses = [-np.log(softmax(x / 0.1, axis=1)[:, 0]).mean() for x in (np.cos(angles), alike)]
    assert total_and_gradient({"kind": "bc", "temperature": 0.1})[0] == pytest.approx(
        np.mean(losses), rel=1e-4
    )
