"""The two-stage model, on made-up shops."""

import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy import sparse

from popbias_pipeline import UserError, audit, fit, open_recommender, open_run, split
from popbias_pipeline.cells.cell import Cell
from popbias_pipeline.data.catalog import Catalog
from popbias_pipeline.data.dataset import Dataset
from popbias_pipeline.models.two_stage import model, text, trees
from popbias_pipeline.models.two_stage.candidate_kernels import best_places
from popbias_pipeline.models.two_stage.scorer import ChanceScorer
from popbias_pipeline.models.two_stage.signals import SIGNALS, TEXT, VIEWS
from support import cells_file, log_of, popbias, seasonal_shop, skewed_log

ORDERS, ITEMS = seasonal_shop()
CUT = "2024-04-10"
BY_DATE = {"data.repeats": "keep", "split.at": CUT, "evaluation.users": "known"}
TWO_STAGE = {"model": {"kind": "two_stage", "trees": 40}}


@pytest.fixture(scope="module")
def parts():
    return split(ORDERS, settings=BY_DATE)


@pytest.fixture(scope="module")
def with_text(parts):
    return fit(parts[0], TWO_STAGE, items=ITEMS, settings=BY_DATE)


def figures(parts, lists, **settings):
    found = audit(*parts, lists, settings=BY_DATE | settings).metrics.query("k == 10")
    return found.set_index(["cell", "metric"])["value"]


def test_our_trees_predict_as_xgboost_does():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(3000, 5)).astype(np.float32)
    is_hit = rows[:, 0] * rows[:, 1] + rng.normal(size=3000) > 1
    booster, _ = trees.boost(rows, is_hit, [False] * 5, 20, 4, 0.3, 0)
    ours = trees.log_odds(trees.as_matrices(booster, 4, is_hit.mean()), rows)
    assert ours == pytest.approx(
        booster.predict(xgboost.DMatrix(rows), output_margin=True), abs=1e-4
    )


@pytest.mark.parametrize("seed", range(5))
def test_the_best_places_are_those_of_a_sort(seed):
    rng = np.random.default_rng(seed)
    keys = rng.choice(rng.normal(size=10 + 100 * seed), 400).astype(np.float32)  # with ties
    for count in (1, 30, 399):
        order = np.argsort(-keys, kind="stable")[:count]
        assert sorted(best_places(keys, count)) == sorted(order[keys[order] > 0])


@pytest.mark.parametrize("spare_items", [0, 100_000])  # a small catalog takes a path of its own
def test_signals_are_the_products_that_their_names_say(with_text, spare_items):
    history = with_text.dataset
    size = history.n_items
    weights = with_text.weights
    sources = [weights["sources"][at * size : (at + 1) * size] for at in range(TEXT + 1)]
    for source in sources:
        source.resize((size + spare_items, size + spare_items))
    rarity = np.pad(weights["rarity"], ((0, 0), (0, spare_items)), "edge")
    wider = weights | {"sources": sparse.vstack(sources, "csr"), "rarity": rarity}
    found, is_filled, rows = ChanceScorer(wider, history).describe(np.arange(history.n_users))
    users, places = np.nonzero(is_filled)
    items = found[users, places]
    is_real = items < size
    users, items = users[is_real], items[is_real]
    signals = pd.DataFrame(rows[is_real], columns=list(SIGNALS))

    for name, view in VIEWS.items():
        shares = (0.5 ** (history.age / view.half_life) + view.floor) * np.sqrt(history.counts)
        past = history.matrix(np.where(history.age < view.memory, shares, 0))
        scores = (past @ sources[view.source][:size, :size]).toarray()
        share = scores / np.maximum(scores.max(axis=1, keepdims=True), 1e-12)
        np.testing.assert_allclose(signals[name], scores[users, items], atol=1e-4)
        np.testing.assert_allclose(
            signals[f"{name}, share of the best"], share[users, items], atol=1e-4
        )
    vectors = weights["item_vectors"][np.minimum(np.arange(size), history.catalog.n_known)]
    tastes = history.matrix(rarity[0, history.items]) @ vectors
    products = (tastes[users] * vectors[items]).sum(axis=1)
    np.testing.assert_allclose(signals["low-rank score"], products / rarity[0, items], atol=1e-4)
    assert (signals["times bought"] == history.matrix(history.counts)[users, items]).all()


def test_auto_takes_it_where_demand_moves_and_not_where_it_cannot_pay(parts):
    chosen = fit(parts[0], "untreated", settings=BY_DATE)
    simple = fit(parts[0], {"model": {"kind": "auto", "two_stage": "never"}}, settings=BY_DATE)
    assert chosen.cell.model.kind == "two_stage"
    found = figures(parts, {"simple": simple.recommend(), "chosen": chosen.recommend()})
    assert found["chosen", "ndcg"] > 1.1 * found["simple", "ndcg"]
    assert fit(skewed_log(), "untreated").cell.model.kind != "two_stage"


def test_other_test_rows_change_no_list(tmp_path):
    cells = {"fair": {"model": "auto", "reranker": "auto"}}
    is_test = ORDERS["date"] >= CUT
    other = ORDERS.assign(
        item_id=ORDERS["item_id"].mask(is_test, ORDERS["item_id"].to_numpy()[::-1])
    )
    lists = []
    for name, log in (("one", ORDERS), ("other", other)):
        log.to_parquet(tmp_path / "log.parquet")
        flags = [f"--set={key}={value}" for key, value in BY_DATE.items()]
        flags += ["--cells", cells_file(tmp_path, cells), "--out", tmp_path / name]
        popbias("run", tmp_path / "log.parquet", *flags)
        run = open_run(tmp_path / name)
        lists.append(run.catalog.load("fair.recommendations"))
    assert run.recommender("fair").cell.model.kind == "two_stage"
    assert lists[0].equals(lists[1])
    train = split(ORDERS, settings=BY_DATE)[0]
    fitted = fit(train, cells["fair"], settings=BY_DATE).recommend(k=20)
    assert fitted.drop(columns="fallback").equals(lists[0])


@pytest.mark.parametrize(
    ("settings", "reads_clock"),
    [({"split.by": "user"}, False), ({"split.last": 2}, False), ({"split.by": "global"}, True)],
)
def test_the_clock_is_read_only_after_a_cut_in_time(settings, reads_clock):
    settings = settings | {"data.repeats": "keep"}
    recommender = fit(ORDERS, TWO_STAGE, settings=settings)
    assert (recommender.dataset.cut.clock is not None) == reads_clock
    if not reads_clock:  # so moving each user in time, as a whole, changes nothing
        shift = pd.to_timedelta(ORDERS["user_id"].astype(int) % 7 * 100, "D")
        moved = fit(ORDERS.assign(date=ORDERS["date"] + shift), TWO_STAGE, settings=settings)
        assert moved.recommend().equals(recommender.recommend())


def test_the_rows_that_teach_do_not_judge_the_budget(parts, monkeypatch):
    from popbias_pipeline.models.two_stage import model
    from popbias_pipeline.selection import choice

    taught, judged = [], []
    cut_fold, search = model.cut_fold, choice.search_treatments

    def teaching(*args, **options):
        taught.append(cut_fold(*args, **options))
        return taught[-1]

    def judging(cell, candidates, fold, k):
        judged.append((taught[-1].test["timestamp"].max(), fold.test["timestamp"].min()))
        return search(cell, candidates, fold, k)

    monkeypatch.setattr(model, "cut_fold", teaching)
    monkeypatch.setattr(choice, "search_treatments", judging)
    fit(parts[0], TWO_STAGE | {"reranker": "auto"}, settings=BY_DATE)
    [(last_taught, first_judged)] = judged
    assert last_taught < first_judged


def test_a_users_rows_as_a_basket_get_the_batchs_list(parts, with_text, tmp_path):
    with_text.save(tmp_path)
    opened = open_recommender(tmp_path)
    batch = with_text.recommend()
    for user in ("3", "44", "170"):
        rows = parts[0][parts[0]["user_id"] == user]
        expected = batch["item_id"][batch["user_id"] == user].tolist()
        assert opened.recommend_for(rows)["item_id"].tolist() == expected


def test_new_items_are_ranked_with_the_rest_unless_released_after_the_cut(parts, with_text):
    is_new = ~ITEMS["item_id"].isin(parts[0]["item_id"])
    listed = with_text.recommend(k=50)["item_id"]
    assert listed.isin(ITEMS["item_id"][is_new]).any()
    settings = BY_DATE | {"data.columns.released": "launch"}
    dated = fit(parts[0], TWO_STAGE, items=ITEMS, settings=settings).recommend(k=50)["item_id"]
    later = ITEMS["item_id"][ITEMS["launch"] > CUT]
    assert listed.isin(later).any() and not dated.isin(later).any()


def test_a_share_for_new_items_is_kept_spread_and_well_aimed(parts, tmp_path):
    ITEMS.to_parquet(tmp_path / "items.parquet")
    cell = TWO_STAGE | {"reranker": {"kind": "power", "power": 0, "new_items": 0.3}}
    lists = fit(parts[0], cell, items=ITEMS, settings=BY_DATE).recommend()
    found = figures(parts, lists, **{"data.items": tmp_path / "items.parquet"})["lists"]
    assert 0.3 <= found["new_item_share"] < 0.31
    assert found["new_item_hit_rate"] > 2 * found["new_item_hit_rate_by_lot"]
    slots = lists["item_id"][~lists["item_id"].isin(parts[0]["item_id"])].value_counts()
    assert slots.max() < 6 * slots.mean()
    with pytest.raises(UserError, match="cannot score new items"):
        Cell.parse(cell | {"model": "counts"})


def test_an_added_item_is_served_to_a_basket_of_its_like(with_text, tmp_path):
    added = pd.DataFrame({"item_id": ["fresh"], "title": ["garden tool deluxe"]})
    with_text.add_items(added).save(tmp_path)
    wider = open_recommender(tmp_path)

    def place(theme):
        basket = ITEMS["item_id"][ITEMS["title"].str.startswith(theme)][:4]
        return [*wider.recommend_for(basket, k=100)["item_id"], "fresh"].index("fresh")

    assert place("garden") < 50 < place("kitchen")


def test_what_was_passed_over_or_is_excluded_makes_way(with_text):
    first = with_text.recommend(["3", "4"])
    own = first[first["user_id"] == "3"]
    top = own["item_id"].iloc[0]
    again = with_text.recommend(["3", "4"], shown=own[["user_id", "item_id", "rank"]][:1])
    assert top not in again["item_id"][:10].tolist()
    assert again[10:].equals(first[10:])
    chance = with_text.recommend_for([top], k=50).set_index("item_id")["score"]
    lowered = with_text.recommend_for([top], k=200, shown=[top]).set_index("item_id")["score"]
    assert lowered[top] == pytest.approx(chance[top] / 2 / (1 - chance[top] / 2), rel=1e-4)
    without = with_text.recommend(exclude=own["item_id"])
    assert not without["item_id"].isin(own["item_id"]).any()
    assert (without.groupby("user_id").size() == 10).all()


@pytest.mark.parametrize(
    "titles",
    [
        ["red mug", "Red MUG, large", "blue lamp", None],
        ["红色马克杯", "大号红色马克杯", "蓝台灯", ""],
        ["लाल कप", "बड़ा लाल कप", "नीला दीपक", "!"],
    ],
)
def test_text_in_any_script_finds_its_like(titles):
    table = pd.DataFrame({"item_id": list("abcd"), "text": pd.Series(titles, dtype="str")})
    catalog = Catalog.of(Dataset.of(log_of({"u": "abc"})).stats, table).with_new_items
    pairs = np.transpose(text.neighbours(catalog).nonzero())
    assert {"".join(catalog.ids[pair]) for pair in pairs} == {"ab", "ba"}


def test_the_users_own_vectors_stand_in_for_text(parts):
    themes = pd.get_dummies(ITEMS["title"].str.split().str[0]).to_numpy(float)
    items = ITEMS[["item_id"]].assign(embedding=list(themes))
    settings = BY_DATE | {"data.columns.text": "embedding"}
    catalog = fit(parts[0], TWO_STAGE, items=items, settings=settings).dataset.catalog
    theme = pd.Series(themes.argmax(axis=1), ITEMS["item_id"])[catalog.ids].to_numpy()
    rows, columns = text.neighbours(catalog).nonzero()
    assert len(rows) and (theme[rows] == theme[columns]).all()


def test_weights_for_other_signals_are_refused(with_text):
    weights = dict(with_text.weights)
    del weights["view_weights"]
    with pytest.raises(UserError, match="Fit it again"):
        ChanceScorer(weights, with_text.dataset)


def test_a_catalog_past_the_room_for_weights_keeps_one_an_item(monkeypatch):
    monkeypatch.setattr(model, "MOST_WEIGHTS", 2)
    matrix = sparse.csr_array(np.array([[0, 2, -3], [1, 0, 0], [5, 4, 0]], np.float32))
    assert model._strongest(matrix, 200).toarray().tolist() == [[0, 0, -3], [1, 0, 0], [5, 0, 0]]


def test_a_missing_signal_goes_the_way_that_xgboost_learnt():
    rng = np.random.default_rng(0)
    rows = rng.random((2000, 2), np.float32)
    rows[rng.random(rows.shape) < 0.3] = np.nan
    is_hit = ~(rows[:, 0] < 0.7)
    booster, _ = trees.boost(rows, is_hit, [False, False], 5, 3, 0.3, 0)
    ours = trees.log_odds(trees.as_matrices(booster, 3, is_hit.mean()), rows)
    assert ours == pytest.approx(booster.inplace_predict(rows, predict_type="margin"), abs=1e-4)


def test_the_stops_of_arabic_and_devanagari_are_in_no_word():
    assert text.words_of("كتاب، قلم؟ किताब। क़लम॥") == text.words_of("كتاب قلم किताब क़लम")
    assert text.words_of("किताब।") == ["किताब"]
