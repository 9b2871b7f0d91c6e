"""A shop's folder, and the choices that need no setting. All data is made up."""

import pandas as pd
import pytest
import yaml

from popbias_pipeline import audit, fit, split
from support import popbias, shop_log, skewed_log

QUICK = "--set", "evaluation.resamples=20"


def test_a_log_of_repeat_purchases_is_cut_in_time_and_keeps_them():
    train, test = split(shop_log())
    assert train["last_time"].max() <= test["timestamp"].min()
    assert len(test.merge(train, on=["user_id", "item_id"]))
    own = train[["user_id", "item_id"]].assign(rank=train.groupby("user_id").cumcount() + 1)
    found = audit(train, test, own, settings={"evaluation.resamples": 20})
    assert found.metrics.query("metric == 'ndcg' and cell == 'lists'")["value"].min() > 0.1


@pytest.mark.parametrize(("again", "is_kept"), [(200, False), (220, True)])
def test_one_row_in_twenty_is_the_limit(again, is_kept):
    log = skewed_log()  # 4,000 rows, all of one day
    later = log[:again].assign(timestamp=log["timestamp"] + 86_400)
    train, test = split(pd.concat([log, later]))
    assert ("count" in train or len(test.merge(train, on=["user_id", "item_id"])) > 0) == is_kept


def test_a_fit_keeps_the_papers_protocol():
    assert not fit(shop_log(), {"model": "most_popular"}).dataset.repeatable


@pytest.mark.parametrize("form", ["parquet", "csv"])
def test_the_folder_stands_for_the_flags_wherever_it_is_moved(form, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log = shop_log().set_axis(["Käufer", "Ware", "date"], axis=1).assign(price=2)
    log.to_csv("orders.csv", sep=";", encoding="cp1252", index=False)
    items = pd.DataFrame({"Ware": log["Ware"].unique()})
    items.assign(title="Stück " + items["Ware"]).to_csv("goods.csv", encoding="cp1252", index=False)
    named = "columns.user=Käufer", "columns.item=Ware", "encoding=cp1252", "not_products=1"
    flags = [f"--set=data.{one}" for one in (*named, "separator=;")]
    done = popbias("split", "orders.csv", "--items=goods.csv", "--out=a", "--format", form, *flags)
    assert "Stück 21" in done.stdout and "data.not_products" in done.stdout
    (tmp_path / "a").rename("shop")
    text = (tmp_path / "shop/settings.yml").read_text("utf-8")
    assert yaml.safe_load(text)["split"]["by"] == "global" and "repeats: keep  # " in text

    pairs = log.drop_duplicates(["Käufer", "Ware"])
    ranks = pairs.groupby("Käufer").cumcount() + 1
    pd.DataFrame({"user": pairs["Käufer"], "item": pairs["Ware"], "rank": ranks}).to_csv("mine.csv")
    popbias("audit", "shop", "--recommendations=mine.csv", *QUICK)
    assert "Stück" in (tmp_path / "shop/audit/report.html").read_text("utf-8")
    popbias("rerank", "shop", "--candidates=mine.csv", "--set=reranker.strength=1", *QUICK)
    assert "1" not in set(pd.read_parquet("shop/repaired/recommendations.parquet")["item_id"])

    def ndcg(folder):
        return pd.read_parquet(f"{folder}/metrics.parquet").query("metric == 'ndcg'")["value"].max()

    popbias("audit", "shop", "--recommendations=mine.csv", "--set=data.repeats=drop", "--out=b")
    assert ndcg("b") < ndcg("shop/audit")


def test_a_folder_that_no_split_wrote_is_refused(tmp_path):
    assert "popbias split" in popbias("audit", tmp_path, "--recommendations=x", fails=True).stderr
