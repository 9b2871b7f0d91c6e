"""A made-up shop, whose customers buy things again."""

import numpy as np
import pandas as pd
import pytest

from popbias_pipeline import UserError, audit, open_run, split
from support import popbias

CUT = "2024-04-01"
SETTINGS = {"data.repeats": "keep", "split.at": CUT, "evaluation.users": "known"}


@pytest.fixture(scope="module")
def orders():
    rng = np.random.default_rng(0)
    users, days = rng.integers(120, size=3000), rng.integers(120, size=3000)
    rows = {"user_id": np.where((users < 10) & (days > 95), users + 500, users)}
    rows["item_id"] = users % 6 * 10 + rng.geometric(0.15, 3000)
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")
    return pd.DataFrame(rows).astype("str").assign(date=dates)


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
    assert "users new to training" in found.report and "item from item_id" in found.report
    assert "data.repeats=keep" in str(audit(train, test, lists))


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
