"""Lists for product pages and for carts: a case to check by hand, and a made-up shop."""

import re

import numpy as np
import pandas as pd
import pytest

from popbias_pipeline import UserError, audit, fit, fit_repair, open_repair, open_run, split
from popbias_pipeline.data.split import in_history_order
from support import lists_of, popbias, shop_of_orders

# Six orders before day 10, in which a sold 5 times, b 3 times, c twice and d once; then four more.
ORDERS = {
    1: "ab",
    2: "ab",
    3: "abc",
    4: "ac",
    5: "a",
    6: "d",
    11: "abcd",
    12: "ac",
    13: "da",
    14: "b",
}
LOG = pd.DataFrame(
    [
        (f"o{day}", None if day % 2 else "ann", item, 1_700_000_000 + 86_400 * day + second)
        for day, items in ORDERS.items()
        for second, item in enumerate(items)
    ],
    columns=["InvoiceNo", "CustomerID", "item_id", "timestamp"],
)
CUT = {"split.at": "2023-11-24"}
AT_2 = {"evaluation.cutoffs": [2], "evaluation.resamples": 20}
SECOND = 1 / np.log2(3)


def items_by(table, key):
    return table.groupby(key)["item_id"].agg("".join).to_dict()


def figures(found):
    return found.metrics.query("cell == 'lists'").set_index("metric")["value"].to_dict()


def js(p, q):
    middle = (np.array(p) + q) / 2
    return (
        sum(x * np.log2(x / m) for side in (p, q) for x, m in zip(side, middle, strict=True) if x)
        / 2
    )


def test_a_worked_case_of_pages():
    """The head is a and b, c is mid, and d is tail. The page of a is viewed twice."""
    train, test, requests = split(LOG, settings=CUT | {"split.task": "together"})
    assert train["user_id"].nunique() == 6  # the guests' orders too
    assert items_by(requests, "request_id") == {"o11": "a", "o12": "a", "o13": "d"}
    assert items_by(test, "user_id") == {"o11": "bcd", "o12": "c", "o13": "a"}
    # As implicit gives it, each anchor leads its own list. Nobody views the page of b.
    table = lists_of({"a": "abc", "d": "dba", "b": "bad"}).rename(columns={"user_id": "anchor_id"})
    found = audit(train, test, table, requests=requests, settings=AT_2)
    expected = {
        "ndcg": (1 + SECOND + SECOND) / 3,
        "precision": (2 + 1 + 1) / 6,
        "recall": (2 / 3 + 1 + 1) / 3,
        "ieo": 1 - 3 / 12,  # rates of 1, 1, 1 and 0
        "isp": 1 - 3.5 / 10,  # 1/1, 3/3, 2/4 and 0/5
        "arp": (5 + 3 * 3 + 2 * 2) / 6,
        "novelty": 1 - 3 / 6,
        "coverage": 3 / 4,
        "gini": 10 / 24,  # shown 0, 1, 2 and 3 times
        "aplt": 2 / 6,
        "aclt": 1 / 2,
        "pop_rsp": (4 / 4 - 2 / 9) / (4 / 4 + 2 / 9),
        "pop_reo": (2 / 2 - 2 / 3) / (2 / 2 + 2 / 3),
        "upd": (2 * js([1, 0, 0], [0.5, 0.5, 0]) + 1) / 3,
        "opportunity_gap": 2 * (0.4 + 0.4 + 0.7 + 0.9) / 4 - 1,
        "opportunity_gini": 2 * (1 / 5) * (4 / 5) / (2 * 4 / 5),
        "tail_discoveries": 100 * 2 / 3,  # c, twice
    }
    assert figures(found) == pytest.approx(expected)
    assert found.parts["audit"]["unreached.parquet"].empty  # the page of b leads to d
    assert "The page of a" in found.report and "3 page views" in found.report


def test_a_worked_case_of_carts():
    train, test, requests = split(LOG, settings=CUT | {"split.task": "cart"})
    assert items_by(requests, "request_id") == {"o11": "ab", "o12": "a", "o13": "d"}
    assert items_by(test, "user_id") == {"o11": "cd", "o12": "c", "o13": "a"}
    table = lists_of({"o11": "acd", "o12": "bc", "o13": "bc"}).rename(
        columns={"user_id": "request_id"}
    )
    found = audit(train, test, table, requests=requests, settings=AT_2)
    expected = {
        "ndcg": (1 + SECOND + 0) / 3,
        "precision": 3 / 6,
        "recall": 2 / 3,
        "ieo": 1 - 2 / 6,  # rates of 0, 1 and 1
        "isp": 1 - (3 * 3 / 4 + 2 / 3 - 1 / 5) / (4 * (3 / 4 + 2 / 3 + 1 / 5)),
        "arp": (2 * 3 + 3 * 2 + 1) / 6,
        "novelty": 1 - 13 / 36,
        "coverage": 3 / 4,
        "gini": 10 / 24,
        "aplt": 4 / 6,
        "aclt": 1,
        "pop_rsp": (2 / 4 - 4 / 9) / (2 / 4 + 4 / 9),
        "pop_reo": 1,
        "upd": (1 + js([1, 0, 0], [0.5, 0.5, 0]) + 1) / 3,
        "opportunity_gap": 2 * (1 / 8 + 4 / 8 + 4 / 8) / 3 - 1,
        "opportunity_gini": 2 * (1 / 4) * (3 / 4) / (2 * 3 / 4),
        "tail_discoveries": 100 * 1 / 3,  # d; the place of c is one half
    }
    assert figures(found) == pytest.approx(expected)
    assert found.parts["audit"]["unreached.parquet"]["item_id"].tolist() == ["a"]
    assert "A cart with a; b" in found.report


def test_an_order_that_spans_the_cut_is_no_request_and_equal_times_follow_the_hash():
    late = LOG[:1].assign(item_id="z", timestamp=LOG["timestamp"].max())
    settings = CUT | {"split.task": "together"}
    train, test, requests = split(
        pd.concat([LOG, late, late.assign(item_id="y")]), settings=settings
    )
    assert "o1" not in set(requests["request_id"]) and "z" not in {
        *train["item_id"],
        *test["item_id"],
    }
    by_day = LOG.assign(timestamp=LOG["timestamp"] // 100 * 100)
    requests = split(by_day[::-1], settings=settings)[2]
    rows = in_history_order(by_day.assign(user_id=by_day["InvoiceNo"]), 0)
    firsts = rows.groupby("user_id")["item_id"].first()
    assert requests["item_id"].tolist() == firsts[requests["request_id"]].tolist()


def test_lists_by_item_are_refused_without_the_task():
    train, test, requests = split(LOG, settings=CUT | {"split.task": "together"})
    table = lists_of({"a": "bc", "d": "ba", "b": "ad"})
    for key in "anchor_id", "user_id":
        with pytest.raises(UserError, match=r"split\.task=together"):
            audit(train, test, table.rename(columns={"user_id": key}))
    with pytest.raises(UserError, match="need --requests"):
        audit(train, test, table, settings={"split.task": "together"})
    with pytest.raises(UserError, match=r"data\.columns\.session"):
        split(LOG.drop(columns="InvoiceNo"), settings={"split.task": "cart"})
    as_sql = table.rename(columns={"user_id": "item_id", "item_id": "similar_item_id"})
    one, two = (
        audit(train, test, own, requests=requests, settings=AT_2) for own in (table, as_sql)
    )
    assert figures(one) == figures(two)


def test_a_raw_log_becomes_a_repaired_table_and_reports_that_speak_of_pages(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shop_of_orders().to_csv("orders.csv", index=False)
    popbias("split", "orders.csv", "--set=split.task=together", "--out=.")
    pairs = pd.read_parquet("train.parquet")[["user_id", "item_id"]]
    pairs = pairs.rename(columns={"item_id": "anchor_id"}).merge(pairs)
    pairs.groupby(["anchor_id", "item_id"]).size().reset_index(name="score").to_parquet(
        "together.parquet"
    )
    popbias("audit", ".", "--recommendations=together.parquet")
    popbias("rerank", ".", "--candidates=together.parquet", "--max-ndcg-loss=5%")
    table = pd.read_parquet("repaired/recommendations.parquet")
    assert list(table) == ["anchor_id", "item_id", "rank", "score"]
    assert not (table["anchor_id"] == table["item_id"]).any()
    assert set(table["anchor_id"]) == set(pd.read_parquet("together.parquet")["anchor_id"])
    changes = pd.read_parquet("repaired/differences.parquet").set_index("metric")
    assert changes["change"]["opportunity_gini"] < 0
    for report in "audit", "repaired":
        text = (tmp_path / report / "report.html").read_text().partition('id="plotly"')[0]
        assert "The page of THING 20" in text and "Items that no page leads to" in text
        assert len(pd.read_csv(f"{report}/unreached.csv")) == len(
            pd.read_parquet(f"{report}/unreached.parquet")
        )
        own_words = text.partition("The data and the settings")[0]
        assert not re.findall(r"(?i).{30}\busers?\b.{0,30}", own_words)


@pytest.mark.parametrize("rescore", [False, True])
def test_a_cart_is_served_as_the_batch_serves_it_and_never_gets_its_own_items(rescore, tmp_path):
    train, test, requests = split(shop_of_orders(), settings={"split.task": "cart"})
    model = fit(train, {"model": "counts"}, settings={"split.task": "cart"})
    carts = requests.groupby("request_id")["item_id"].agg(list)
    lists = {cart: model.recommend_for(items, 30) for cart, items in carts.items()}
    candidates = pd.concat(lists, names=["request_id"]).reset_index(0).drop(columns="rank")
    candidates = pd.concat([requests.assign(score=99.0), candidates])
    how = {"validation": test, "requests": requests, "rescore": rescore, "add_candidates": rescore}
    fit_repair(train, candidates, **how).save(tmp_path)
    repair = open_repair(tmp_path)
    batch = repair.apply_to_all(candidates, requests=requests)
    assert batch.merge(requests).empty and batch["request_id"].nunique() == len(carts)
    for cart, own in list(candidates.groupby("request_id"))[:20]:
        served = repair.apply(own["item_id"], own["score"], carts[cart])
        assert served == batch["item_id"][batch["request_id"] == cart].tolist()
    assert repair.apply(["unheard of", "20009"], [2, 1], ["unheard of"], 1) != ["unheard of"]
    with pytest.raises(UserError, match="the cart's items"):
        repair.apply(["20009"], [1])

    fresh = repair.refresh(shop_of_orders(), candidates, requests=requests)
    assert fresh.dataset.popularity.sum() > repair.dataset.popularity.sum()
    assert fresh.apply_to_all(candidates, requests=requests).merge(requests).empty


def test_a_run_scores_the_cells_that_take_a_basket_and_refuses_others_at_once(tmp_path):
    shop_of_orders().to_parquet(tmp_path / "log.parquet")
    command = "run", tmp_path / "log.parquet", "--set=split.task=together", "--out", tmp_path
    assert "cannot serve" in popbias(*command, "--pipeline=combined", fails=True).stderr
    assert not (tmp_path / "data").exists()
    popbias(*command)
    run = open_run(tmp_path)
    assert list(run.cells) == ["untreated", "recommended"]
    train, test, requests, lists = map(
        run.catalog.load, ["train", "test", "requests", "recommended.recommendations"]
    )
    assert set(lists["user_id"]) == set(requests["request_id"])
    assert set(train["user_id"]).isdisjoint(requests["request_id"])
    assert lists.rename(columns={"user_id": "request_id"}).merge(requests).empty
    ours = (
        run.catalog.load("summary").query("metric == 'ndcg' and k == 10").set_index("cell")["value"]
    )
    audited = audit(train, test, lists, requests=requests, settings={"evaluation.cutoffs": [10]})
    assert ours["recommended"] == pytest.approx(figures(audited)["ndcg"])
    assert ours["untreated"] > 1.3 * ours["most_popular"]
