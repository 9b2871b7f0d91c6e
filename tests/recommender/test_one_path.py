"""What a repair may list, and what it knows, is the same on every path. The shop is made up."""

import runpy
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from popbias_pipeline import UserError, audit, fit, fit_repair, open_repair, split
from popbias_pipeline.data import candidates as candidates_module
from popbias_pipeline.io.columns import tables
from popbias_pipeline.recommender import fitting
from support import ROOT, lists_of, popbias, seasonal_shop, shop_of_orders

ORDERS, ITEMS = seasonal_shop()
ORDERS = ORDERS.query("user_id < '25'")
KEEP = {"data.repeats": "keep"}
EARLIER = ORDERS[ORDERS["date"] < "2024-04-01"]
COMING = pd.DataFrame({"item_id": [f"soon{n}" for n in range(5)], "title": "toy brick"})
COMING["launch"] = pd.to_datetime(["2024-04-15", *["2024-09-01"] * 4])
PAIR = ["user_id", "item_id"]


@pytest.fixture(scope="module")
def candidates():
    lists = fit(EARLIER, {"model": "counts"}, settings=KEEP).recommend(k=30)
    return lists[[*PAIR, "score"]]


@pytest.fixture(scope="module")
def dated_items(tmp_path_factory):
    file = tmp_path_factory.mktemp("items") / "items.parquet"
    pd.concat([ITEMS, COMING]).to_parquet(file)
    return {"data.items": file, "data.columns.released": "launch"}


def led_by(items, candidates):
    leaders = candidates[["user_id"]].drop_duplicates().merge(items[["item_id"]], "cross")
    return pd.concat([leaders.assign(score=candidates["score"].max()), candidates])


@pytest.mark.parametrize("is_known_at_the_fit", [True, False])
def test_no_path_lists_an_item_before_its_release(
    candidates, dated_items, is_known_at_the_fit, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    leaked = led_by(COMING, candidates)
    leaked.to_parquet("candidates.parquet")
    EARLIER.to_parquet("train.parquet")
    at_fit = dated_items if is_known_at_the_fit else {}
    tonight = [] if at_fit else [f"--set={key}={value}" for key, value in dated_items.items()]
    fit_repair(EARLIER, leaked, settings=KEEP | at_fit).save("repair")
    files = "--train=train.parquet", "--candidates=candidates.parquet"
    popbias("rerank", "--repair=repair", *files, *tonight, "--out=night")
    lists = pd.read_parquet("night/recommendations.parquet")
    assert len(lists) == 10 * leaked["user_id"].nunique()
    assert not lists["item_id"].str.startswith("soon").any()

    repair = open_repair("night")
    request = ["soon0", "soon1", "5"], [3, 2, 1], []
    assert repair.apply(*request) == ["5"]
    assert repair.apply(*request, time="2024-04-20") == ["soon0", "5"]
    assert repair.refresh(ORDERS, leaked).apply(*request) == ["soon0", "5"]


def test_a_row_that_is_dated_a_year_ahead_moves_no_clock_and_stops_no_refresh(candidates, said):
    stray = EARLIER[:1].assign(date=pd.Timestamp("2025-04-01"))
    first = fit_repair(EARLIER[EARLIER["date"] < "2024-03-15"], candidates, settings=KEEP)
    second = first.refresh(pd.concat([EARLIER, stray]), candidates)
    assert second.dataset.cut.clock == EARLIER["date"].max().timestamp()
    assert "1 rows are dated over a week after all others" in said.text
    third = second.refresh(pd.concat([ORDERS, stray]), candidates)
    assert third.dataset.cut.clock == ORDERS["date"].max().timestamp()

    # One that an earlier release stored has taken such a date for the end of its train.
    second.schema = second.schema.model_copy(update={"known_until": 2e9})
    assert second.refresh(ORDERS, candidates).schema.known_until == third.schema.known_until
    assert third.refresh(EARLIER, candidates) is third
    forced = third.refresh(EARLIER, candidates, force=True)
    assert forced.dataset.cut.clock == EARLIER["date"].max().timestamp()


def test_a_train_that_shrinks_night_after_night_is_refused(candidates):
    def night(number):
        rows = ORDERS[ORDERS["date"] < pd.Timestamp("2024-04-01") + pd.Timedelta(days=number)]
        return rows.sort_values("date").tail(int(len(EARLIER) * 0.65**number))

    repair = fit_repair(night(0), candidates, settings=KEEP).refresh(night(1), candidates)
    with pytest.raises(UserError, match="Is it whole"):
        repair.refresh(night(2), candidates)
    reset = repair.refresh(night(2), candidates, force=True)
    assert reset.refresh(night(3), candidates).dataset.popularity.sum() < len(night(3))


def test_a_purchase_of_an_item_that_was_launched_since_counts(candidates):
    repair = fit_repair(EARLIER, candidates, {"discoveries": 1}, settings=KEEP)
    user = candidates["user_id"][0]
    bought = pd.DataFrame({"user_id": [user], "item_id": "launched", "date": ORDERS["date"].max()})
    offered = led_by(bought, candidates)
    own = offered[offered["user_id"] == user]
    assert repair.apply(own["item_id"], own["score"], [])[0] == "launched"
    for history in ["launched"], bought, bought.assign(date=pd.NaT), bought.assign(date=None):
        assert "launched" not in repair.apply(own["item_id"], own["score"], history)
    lists = repair.apply_to_all(offered, pd.concat([EARLIER, bought]))
    has_it = lists["user_id"][lists["item_id"] == "launched"]
    assert set(has_it) == set(lists["user_id"]) - {user}


def test_a_lists_key_is_never_guessed():
    orders = shop_of_orders()
    orders["InvoiceNo"] -= 481_200  # so that later orders have the numbers of items
    orders["StockCode"] -= 10
    train, test, requests = split(orders, settings={"split.task": "together"})
    anchors = train["item_id"].unique()
    table = lists_of({anchor: train["item_id"].value_counts().index[:9] for anchor in anchors})

    def ndcg(lists, **settings):
        settings |= {"evaluation.resamples": 20}
        found = audit(train, test, lists, requests=requests, settings=settings).metrics
        return found.query("cell == 'lists' and metric == 'ndcg' and k == 10")["value"].item()

    named = table.rename(columns={"user_id": "anchor_id"})
    right = ndcg(named)
    assert right > 0.1
    assert ndcg(named.rename(columns={"rank": "order"}), **{"lists.columns.rank": "order"}) == right
    assert ndcg(named.assign(order=table["rank"])) == right
    with pytest.raises(UserError, match=r"lists\.key"):
        ndcg(table)
    assert ndcg(table, **{"lists.key": "anchor"}) == right


def test_a_history_of_rows_is_read_without_the_reader_of_logs(candidates, monkeypatch):
    repair = fit_repair(EARLIER, candidates, settings=KEEP)
    monkeypatch.delattr(tables, "reshape")
    times = ["2024-01-03T00:00:00", "2024-01-01", "2024-01-02 01:00+01:00", "2024-01-04", None]
    rows = pd.DataFrame({"sku": list("aabcd"), "date": times, "qty": [1, 2, 1, -1, 1]})
    ids, counts, (first, last) = repair.history_reader.read(rows)
    assert (ids, counts.tolist()) == (["d", "b", "a"], [1, 1, 2])
    days = (np.array([first, last])[:, 1:] - pd.Timestamp("2024-01-01").timestamp()) / 86_400
    assert days.tolist() == [[1, 0], [1, 2]]


def test_requests_on_one_page_share_their_candidates_in_a_fit(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    shop_of_orders().to_parquet("orders.parquet")
    popbias("split", "orders.parquet", "--set=split.task=together", "--out=.")
    items = pd.read_parquet("train.parquet")["item_id"].value_counts().index
    table = lists_of(dict.fromkeys(items, items[:40])).rename(columns={"user_id": "anchor_id"})
    table.assign(score=-table.pop("rank")).to_parquet("candidates.parquet")
    sizes = []
    indexed = fitting.indexed
    monkeypatch.setattr(fitting, "indexed", lambda c, d: sizes.append(len(c.rows)) or indexed(c, d))
    monkeypatch.setattr(candidates_module, "MOST_SAMPLED", 100)
    files = [f"--{name}={name}.parquet" for name in ("train", "test", "requests", "candidates")]
    popbias("rerank", *files, "--set=evaluation.resamples=20", "--out=out")
    assert sizes == [100 * 40]
    requests = pd.read_parquet("requests.parquet")
    shown = pd.read_parquet("out/reranked/per_item.parquet")["exposure"].sum()
    assert shown == 10 * requests["item_id"].isin(items).sum()


@pytest.fixture(scope="module")
def repairs(candidates, dated_items, tmp_path_factory):
    """By name: a saved repair's logged model, its candidates, and each key's history."""
    code = runpy.run_path(ROOT / "src/popbias_pipeline/tracking/model.py")
    orders = shop_of_orders()
    found = {}

    def add(name, repair, table, histories, inputs):
        folder = tmp_path_factory.mktemp(name)
        repair.save(folder)
        model = code["Served"]()
        model.load_context(SimpleNamespace(artifacts={"repair": folder}))
        found[name] = model, table, histories, inputs

    some = candidates[candidates["user_id"].isin(candidates["user_id"].unique()[:6])]
    later = ORDERS[ORDERS["user_id"].isin(some["user_id"])]  # with items that no fit has seen
    histories = dict(list(later.groupby("user_id")))
    kinds = {
        "plain": {"reranker": {"new_items": 0.1}},
        "rescored": {"rescore": True, "add_candidates": True},
    }
    for name, how in kinds.items():
        repair = fit_repair(EARLIER, candidates, settings=KEEP | dated_items, **how)
        add(name, repair, some, histories, {"train": later})
    for task, key in ("together", "anchor_id"), ("cart", "request_id"):
        train, _, requests = split(orders, settings={"split.task": task})
        own = requests.groupby("item_id" if task == "together" else key)["item_id"].unique()
        popular = train["item_id"].value_counts().index[:25]
        table = lists_of(dict.fromkeys(own.index, popular)).rename(columns={"user_id": key})
        table["score"] = 1 / table.pop("rank")
        repair = fit_repair(train, table, requests=requests)
        histories = {name: list(items) for name, items in own[:6].items()}
        add(task, repair, table[table[key].isin(histories)], histories, {"requests": requests})
    return found


@settings(max_examples=16)
@given(
    name=st.sampled_from(["plain", "rescored", "together", "cart"]),
    seed=st.integers(0, 99),
    time=st.sampled_from([None, "2024-05-01", "2025-01-01"]),
    k=st.sampled_from([3, 10]),
)
def test_a_request_the_batch_and_the_logged_model_give_one_list(repairs, name, seed, time, k):
    model, table, histories, inputs = repairs[name]
    rng = np.random.default_rng(seed)
    key = table.columns[0]
    strangers = rng.choice(["unheard of", *COMING["item_id"], *ITEMS["item_id"][-20:]], len(table))
    table = table.assign(item_id=table["item_id"].mask(rng.random(len(table)) < 0.2, strangers))
    table["score"] += rng.random(len(table)) / 1000
    exclude = list(rng.choice(table["item_id"], 4))
    batch = model.repair.apply_to_all(table, k=k, exclude=exclude, time=time, **inputs)

    barred = set(exclude)
    if "train" in inputs:
        barred |= set(COMING["item_id"][COMING["launch"] > (time or "2024-04-01")])
    for asker, own in table.groupby(key):
        history = histories[asker]
        expected = batch["item_id"][batch[key] == asker].tolist()
        assert len(expected) == k and barred.isdisjoint(expected)
        assert "train" in inputs or set(history).isdisjoint(expected)
        request = own["item_id"], own["score"], history, k
        assert model.repair.apply(*request, exclude=exclude, time=time) == expected
        records = history.astype("str").to_dict("records") if "train" in inputs else history
        row = {"items": list(request[0]), "scores": list(request[1]), "history": records}
        logged = model.predict(
            None, pd.DataFrame([row | {"time": time}]), {"k": k, "exclude": exclude}
        )
        assert logged["items"][0] == expected
