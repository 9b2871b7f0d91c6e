"""What a shop's page shows before anything folded. All data is made up."""

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

from popbias_pipeline import fit
from popbias_pipeline.report.inputs import Inputs
from support import popbias, seasonal_shop

QUICK = "--set=evaluation.resamples=40"


def unfolded(file):
    page = BeautifulSoup(file.read_text("utf-8").partition('<script id="plotly"')[0], "html.parser")
    for hidden in page.select("head, script, noscript, details:not([open])"):
        hidden.decompose()
    return " ".join(page.get_text(" ").split())


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    orders, items = seasonal_shop()
    orders.assign(price=2).to_csv(folder / "orders.csv", index=False)
    items.to_csv(folder / "items.csv", index=False)
    popbias("split", folder / "orders.csv", "--items", folder / "items.csv", "--out", folder)
    model = fit(folder / "train.parquet", {"model": "counts"}, settings={"data.repeats": "keep"})
    model.recommend(k=80).to_parquet(folder / "mine.parquet")
    return folder


def test_a_repairs_page_is_short_and_its_sales_are_of_the_whole_test(shop):
    popbias("rerank", shop, "--candidates", shop / "mine.parquet", "--rescore", QUICK)
    text = unfolded(shop / "repaired/report.html")
    assert len(text.split()) <= 500 and "reranked" not in text and "original" not in text
    for words in (
        "Most shown your model the repair",
        "Most buried",
        "Sample lists",
        "less accurate one",
    ):
        assert words in text
    buried = pd.read_parquet(shop / "repaired/buried.parquet").query("not newly_buried")
    test = pd.read_parquet(shop / "test.parquet")
    assert f"sold for {test['value'][test['item_id'].isin(buried['item_id'])].sum():,.0f}" in text
    assert not list(shop.glob("repaired/table*"))


def test_a_broken_budget_leads_the_page(shop, tmp_path):
    strong = "--set=reranker.strength=16", "--max-ndcg-loss=1%"
    candidates = "--candidates", shop / "mine.parquet"
    popbias("rerank", shop, *candidates, *strong, QUICK, "--out", tmp_path, fails=True)
    text = unfolded(tmp_path / "report.html")
    assert "Do not ship the repair. It clearly broke its budget." in text
    assert "over its budget of 1% by more than chance explains" in text


def test_a_rising_trend_leads_the_page(tmp_path):
    rng = np.random.default_rng(0)
    weeks, users = np.divmod(np.arange(9 * 800), 800)
    items = rng.zipf(1.2, len(users)) % 200
    start = pd.Timestamp("2024-01-01") + pd.to_timedelta(7 * weeks, "D")
    log = pd.DataFrame(
        {"user": users, "item": items, "time": start + pd.to_timedelta(users + 1, "s")}
    )
    is_hit = (items < 4) | (rng.random(len(users)) > weeks / 9)  # rare items are found ever less
    served = log.assign(item=np.where(is_hit, items, 0), time=start, rank=1)
    log.to_csv(tmp_path / "log.csv", index=False)
    served.to_csv(tmp_path / "served.csv", index=False)
    files = "--log", tmp_path / "log.csv", "--recommendations", tmp_path / "served.csv"
    popbias("audit", *files, "--by=week", QUICK, "--out", tmp_path)
    text = unfolded(tmp_path / "report.html")
    assert "Repair these lists now. The bias of served is growing." in text and "is rising" in text


def test_what_the_split_left_out_is_set_against_the_test():
    reading = pd.DataFrame({"file": ["train"], "rows": 9000, "read_as": "", "cautions": ""})
    dropped = pd.DataFrame({"reason": ["of new users"], "rows": 510, "file": "the split"})
    (caution,) = Inputs(reading, dropped).cautions(scored=490)
    assert caution.rest.startswith("51% of the held-out rows")
