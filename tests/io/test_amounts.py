"""Prices, quantities and returns, and the items to exclude."""

import uuid

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from popbias_pipeline import UserError, split
from popbias_pipeline.io.inputs.exclusions import ExclusionSettings, read_exclusions
from popbias_pipeline.io.inputs.serving import read_shown

ALL = {"split.score_on": "nothing", "data.repeats": "keep"}


def values(prices, settings=None, **columns):
    rows = pd.DataFrame({"user": "ann", "item": range(len(prices)), "price": prices} | columns)
    rows["time"] = 1_700_000_000 + rows.index
    return split(rows, settings=ALL | (settings or {}))[0]["value"].tolist()


@pytest.mark.parametrize(
    ("cells", "prices"),
    [
        (["1 200,25", "3,5", "1,250"], [1200.25, 3.5, 1.25]),
        (["$1,200", "3.5", "1,200.25"], [1200, 3.5, 1200.25]),
        (["1.200,25 €", "0,125"], [1200.25, 0.125]),
        (["Rp 12.990", "Rp 1.124.550", "Rp 500"], [12990, 1124550, 500]),
        (["CHF 1'200.50", "CHF 12.-"], [1200.5, 12]),
        (["₹1,24,550.00", "₹99"], [124550, 99]),
        (["12,50 Kč", "1\u00a0200 Kč"], [12.5, 1200]),
        (["Rs.499", "Rs.50", "Rs. 1,499.50"], [499, 50, 1499.5]),
        (["S/.50", "S/.12.50"], [50, 12.5]),
        (["US$5", "US$ .50"], [5, 0.5]),
        (["1e2", "1.250"], [100, 1.25]),
    ],
)
def test_prices_as_people_write_them(cells, prices):
    assert values(cells) == prices


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["5", "on request"], "'on request' is no price"),
        (["5", "2 for $5"], "is no price"),
        (["5", "12k"], "is no price"),
        (["5", "5 6"], "is no price"),
        (["5", "12.03.20"], "is no price"),
        (["5", "free"], "is no price"),
        (["$12.990", "$13.500"], "data.decimal"),
        (["5 €", "$5"], "several currencies"),
    ],
)
def test_a_price_that_cannot_be_read_is_refused(cells, cause):
    with pytest.raises(UserError, match=cause):
        values(cells)


def test_the_settings_that_refusals_name():
    assert values(["$12.990"], {"data.decimal": ","}) == [12990]
    assert values([100, 5], {"data.rates": {"JPY": 0.01, "USD": 1}}, currency=["jpy", "USD"]) == [
        1,
        5,
    ]
    rows = pd.DataFrame({"user": "ann", "item": [1], "time": 1_700_000_000, "price": "ask"})
    assert "value" not in split(rows, settings=ALL | {"data.columns.price": "none"})[0]


def test_a_quantity_has_the_decimal_mark_of_its_price():
    assert values(["2,50", "1,00"], quantity=["1.200", "1,5"]) == [3000, 1.5]


@pytest.mark.parametrize(
    ("quantity", "price"),
    [("-1", "5"), ("1", "($5.00)"), ("-1", "-5"), ("1", "5.00-"), ("1", "\u22125")],
)
def test_a_return_is_no_purchase_and_is_taken_off_the_one_that_it_undoes(quantity, price):
    bought = [("ann", "a", 1, "3", "5"), ("ann", "a", 3, "1", "5")]
    returned = [("ann", "a", 2, quantity, price), ("ann", "b", 4, quantity, price)]
    rows = pd.DataFrame(bought + returned, columns=["user", "item", "time", "quantity", "price"])
    train = split(rows.assign(time=rows["time"] + 1_700_000_000), settings=ALL)[0]
    assert train[["item_id", "count", "value"]].to_numpy().tolist() == [["a", 2, 15]]


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("17\n18\n", ["17", "18"]),
        ("sku\n17.0\n18.0\n", ["17", "18"]),
        ('sep=;\r\n"item"\r\n"17"\r\n18', ["17", "18"]),
        ("a,item\n1,17\n2,18", ["17", "18"]),
        ("id,item_id\n1,17\n18,18", ["17", "18"]),
        ("id,sku\n17,1\n18,2\n1,3", ["17", "18", "1"]),
        ("id,isbn\n17,9.78E+12\n18,9.79E+12", ["17", "18"]),
        ("id,sku\n17,m-1\n18,m-2", ["17", "18"]),
        ("17; 18", ["17", "18"]),
        ("sku,in_stock\n17,false\n18,false", ["17", "18"]),
        ("", []),
        ("Product ID;Name\r\n", []),
    ],
)
def test_items_to_exclude(text, ids, tmp_path):
    (tmp_path / "gone.csv").write_text(text)
    assert read_exclusions(tmp_path / "gone.csv", pd.Index(["17", "18", "1"])) == ids


@pytest.mark.parametrize(
    "rows", ["Available\n17,yes\n18,no", "qty\n17,4\n18,4", "sold_out\n17,0\n18,0"]
)
def test_an_export_with_items_in_stock_is_refused(rows, tmp_path):
    (tmp_path / "stock.csv").write_text(f"sku,{rows}")
    with pytest.raises(UserError, match=r"exclude\.where"):
        read_exclusions(tmp_path / "stock.csv", pd.Index(["17", "18"]))


def test_a_query_chooses_the_items_to_exclude(tmp_path):
    (tmp_path / "stock.csv").write_text("sku,left\n17,4\n18,0")
    settings = ExclusionSettings(query='SELECT sku FROM file WHERE "left" = 0')
    assert read_exclusions(tmp_path / "stock.csv", pd.Index(["17", "18"]), settings) == ["18"]


@pytest.mark.parametrize("text", ["", "user_id,item_id\n"])
def test_nothing_may_have_been_shown(text, tmp_path):
    (tmp_path / "shown.csv").write_text(text)
    assert read_shown(tmp_path / "shown.csv", needs_users=True) is None


def test_item_ids_of_the_uuid_type(tmp_path):
    item = uuid.UUID(int=2**127)
    columns = {"user_id": ["ann"], "item_id": pa.array([item.bytes], pa.uuid()), "ts": [2 * 10**9]}
    pq.write_table(pa.table(columns), tmp_path / "log.parquet")
    assert split(tmp_path / "log.parquet", settings=ALL)[0]["item_id"].tolist() == [str(item)]
