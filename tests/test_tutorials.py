"""The shop's tutorials, as they are written, on the real log that the project ships."""

import pandas as pd
import pytest

from popbias_pipeline.io.formats.databases.table import location_of
from support import ROOT, follow

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def clone(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


def changes_in(folder):
    changes = pd.read_parquet(f"{folder}/differences.parquet")
    return changes.query("cell == 'reranked' and against == 'original'").set_index("metric")


def stored(table):
    return pd.concat(location_of(f"sqlite:///data/shop.db#{table}").batches())


def test_from_a_shops_export_to_production():
    names, _ = follow("going-live.md")
    assert pd.read_csv("data/shop/audit/buried.csv")[["title", "sales"]].notna().all(axis=None)
    lists = pd.read_parquet("data/shop/repaired/recommendations.parquet")
    assert names["shown"] == lists.query("user_id == '12347'")["item_id"].tolist()
    assert stored("recommendations")["item_id"].tolist() == lists["item_id"].tolist()
    assert "POST" not in set(lists["item_id"])
    changes = changes_in("data/shop/repaired")
    assert changes["relative"]["opportunity_gini"] < -0.5 and changes["verdict"]["ndcg"] != "lower"
    assert pd.read_parquet("data/shop/backtest/differences.parquet")["period"].nunique() == 2


def test_product_pages():
    names, _ = follow("pages-and-carts.md")
    lists = pd.read_parquet("data/pages/repaired/recommendations.parquet")
    assert names["shown"] == lists.query("anchor_id == '22423'")["item_id"].tolist()
    assert stored("bought_together")["item_id"].tolist() == lists["item_id"].tolist()
    assert not (lists["anchor_id"] == lists["item_id"]).any()
    assert changes_in("data/pages/repaired")["relative"]["opportunity_gini"] < -0.2
