"""A made-up shop, whose customers buy things again."""

import numpy as np
import pandas as pd
import pytest

from popbias_pipeline import UserError, audit, open_run, split
from support import popbias, shop_log

CUT = "2024-04-01"
SETTINGS = {"data.repeats": "keep", "split.at": CUT, "evaluation.users": "known"}


@pytest.fixture(scope="module")
def orders():
    return shop_log()


def test_what_a_customer_bought_most_scores_as_in_plain_pandas(orders):
    before, after = orders[orders["date"] < CUT], orders[orders["date"] >= CUT]
    after = after[after["user_id"].isin(before["user_id"])].drop_duplicates(["user_id", "item_id"])
    lists = before.value_counts(["user_id", "item_id"]).reset_index()
    lists = lists.assign(rank=lists.groupby("user_id").cumcount() + 1).query("rank <= 10")
    gains = (
        (1 / np.log2(lists.merge(after).set_index("user_id")["rank"] + 1)).groupby("user_id").sum()
    )
    ideal = (
        after["user_id"].value_counts().map(lambda n: sum(1 / np.log2(np.arange(min(n, 10)) + 2)))
    )

    train, test = split(orders, settings=SETTINGS)
    assert len(test) == len(after)
    for files in ((train, test), (before, orders[orders["date"] >= CUT])):
        found = audit(*files, lists, settings=SETTINGS)
        ndcg = found.metrics.set_index(["cell", "metric", "k"])["value"]["lists", "ndcg", 10]
        assert ndcg == pytest.approx((gains / ideal).fillna(0).mean())
    assert "100% of the slots are re-orders" in str(found) and "seen item" not in found.report
    assert "users new to training" in found.report and "item from item_id" in found.report
    assert "data.repeats=keep" in str(audit(train, test, lists, settings={"data.repeats": "drop"}))


def test_a_run_may_recommend_what_a_customer_has(orders, tmp_path):
    orders.to_csv(tmp_path / "orders.csv", index=False)
    options = [f"--set={key}={value}" for key, value in SETTINGS.items()]
    options += ["--set=pipelines.sam_reg=[untreated, recommended]", "--out", tmp_path]
    popbias("run", tmp_path / "orders.csv", *options)
    run = open_run(tmp_path)
    train, lists = run.catalog.load("train"), run.catalog.load("recommended.recommendations")
    assert not train.duplicated(["user_id", "item_id"]).any()
    assert len(lists.query("rank <= 5").merge(train)) > 120 * 5 / 2
    assert run.recommender().recommend(k=20).drop(columns="fallback").equals(lists)
    assert run.catalog.load("untreated.model_trials")["ndcg"].max() > 0.4  # validation has repeats


def test_a_date_outside_the_log_is_refused(orders):
    with pytest.raises(UserError, match="runs from 2024-01-01"):
        split(orders, settings={"split.at": "2025-01-01"})


@pytest.mark.parametrize("form", ["parquet", "csv"])
def test_a_split_keeps_counts_times_quantity_and_value(orders, form, tmp_path):
    orders = orders.assign(quantity=2, unit_price=orders["item_id"].astype(int) / 4)
    orders.to_csv(tmp_path / "orders.csv", index=False)
    flags = [f"--set={key}={value}" for key, value in SETTINGS.items()]
    popbias("split", tmp_path / "orders.csv", *flags, "--format", form, "--out", tmp_path)
    everything = {"data.repeats": "keep", "split.score_on": "nothing"}
    train = split(tmp_path / f"train.{form}", settings=everything)[0]
    pairs = orders[orders["date"] < CUT].groupby(["user_id", "item_id"])
    found = train.set_index(["user_id", "item_id"]).sort_index()
    assert found["count"].tolist() == pairs.size().tolist()
    assert found["quantity"].tolist() == pytest.approx(pairs["quantity"].sum().tolist())
    assert found["value"].tolist() == pytest.approx((2 * pairs["unit_price"].sum()).tolist())
    assert pd.to_datetime(found["last_time"], unit="s").tolist() == pairs["date"].max().tolist()
