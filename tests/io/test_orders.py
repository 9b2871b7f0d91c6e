"""A shop's exports: queries, checks, and the rules of an order's lines. All data is made up."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from popbias_pipeline import fit_repair, open_repair, split
from popbias_pipeline.config.files import FileOptions
from popbias_pipeline.data.items import item_groups_of
from popbias_pipeline.errors import UserError
from popbias_pipeline.io.formats.settings import DataSettings
from popbias_pipeline.io.inputs.items import read_items
from popbias_pipeline.io.inputs.lists import read_lists
from popbias_pipeline.io.inputs.log import read_log
from popbias_pipeline.recommender.reading import read_candidates
from support import ROOT, popbias, shop_log, shop_of_orders

RECIPES = dict(
    re.findall(r"(?s)## (.*?)\n.*?```sql\n(.*?)```", (ROOT / "docs/exports.md").read_text())
)
SALES = [("7", "007", 1704103200, 10.0), ("7", "12", 1704103200, 3.5), ("8", "12", 1704189600, 3.5)]
EXPORTS = {
    "Shopify": """Name,Email,Financial Status,Created at,Lineitem quantity,Lineitem name,Lineitem price,Lineitem sku
#1,7,paid,2024-01-01 11:00:00 +0100,2,Mug,5.00,007
#1,7,,2024-01-01 11:00:00 +0100,1,Pen,3.50,12
#2,8,paid,2024-01-02 11:00:00 +0100,1,Pen,3.50,12
#3,9,voided,2024-01-03 11:00:00 +0100,1,Pen,3.50,12
#3,9,,2024-01-03 11:00:00 +0100,1,Mug,5.00,007
""",  # noqa: E501
    "WooCommerce": """order_item_id,order_id,product_id,customer_id,date_created,product_qty,product_net_revenue
1,1,007,7,2024-01-01 10:00:00,2,10
2,1,12,7,2024-01-01 10:00:00,1,3.5
3,2,12,8,2024-01-02 10:00:00,1,3.5
4,3,12,0,2024-01-03 10:00:00,1,3.5
""",  # noqa: E501
    "Magento": """item_id,order_id,parent_item_id,customer_id,product_id,created_at,qty_ordered,price,name
1,1,,7,007,2024-01-01 10:00:00,2.0000,5.0000,Mug
2,1,1,7,99,2024-01-01 10:00:00,2.0000,0.0000,Red mug
3,1,,7,12,2024-01-01 10:00:00,1.0000,3.5000,Pen
4,2,,8,12,2024-01-02 10:00:00,1.0000,3.5000,Pen
""",  # noqa: E501
    "GA4": pd.DataFrame(
        {
            "event_name": ["purchase", "purchase", "view_item"],
            "event_timestamp": [1704103200 * 10**6, 1704189600 * 10**6, 1704189700 * 10**6],
            "user_pseudo_id": ["7", "8", "9"],
            "ecommerce": [{"transaction_id": n} for n in ("1", "2", None)],
            "items": [
                [{"item_id": item, "quantity": n, "price": price} for item, n, price in own]
                for own in ([("007", 2, 5), ("12", 1, 3.5)], [("12", 1, 3.5)], [("12", 1, 3.5)])
            ],
        }
    ).to_json(orient="records", lines=True),
}
PAGES = {"split.task": "together"}


def rows_of(source, **data):
    options = FileOptions.of({"data": data})
    return read_log(source, None, options.data).rows


def saved(folder, text):
    (folder / "export").write_text(text)
    return folder / "export"


@pytest.mark.parametrize("name", EXPORTS)
def test_each_recipe_gives_the_sales(name, tmp_path):
    rows = rows_of(saved(tmp_path, EXPORTS[name]), query=RECIPES[name])
    found = rows[["user_id", "item_id", "timestamp", "value"]].itertuples(index=False, name=None)
    assert sorted(found) == SALES


@pytest.mark.parametrize("spell", [list, lambda items: str(frozenset(items))])
def test_the_recipe_for_rules_keeps_those_of_one_item(spell):
    rules = [(["a"], ["b"], 0.2), (["a"], ["c"], 0.5), (["a", "b"], ["d"], 0.9)]
    table = pd.DataFrame(
        [(spell(left), spell(right), score) for left, right, score in rules],
        columns=["antecedents", "consequents", "confidence"],
    )
    options = FileOptions.of(PAGES | {"lists.query": RECIPES["Association rules"]})
    found = read_candidates(table, options)[0].rows
    assert found.set_index("item_id")["rank"].to_dict() == {"c": 1, "b": 2}


def test_the_recipe_for_mahout(tmp_path):
    settings = FileOptions.of({"lists.query": RECIPES["Mahout"], "lists.separator": "tab"}).lists
    found, _ = read_lists(saved(tmp_path, "1\t[5:0.2,6:0.9]\n2\t[5:1.5]\n"), settings)
    assert sorted(zip(found["user_id"], found["rank"], found["item_id"], strict=True)) == [
        ("1", 1, "6"),
        ("1", 2, "5"),
        ("2", 1, "5"),
    ]


def test_the_recipe_for_several_items_in_a_cell(tmp_path):
    file = saved(tmp_path, "user_id,time,history\nann,2024-01-01,mug pen\nann,2024-01-02,ink cup\n")
    with pytest.raises(UserError, match=r"several items.*data\.query"):
        rows_of(file, shape="lines", columns={"item": "history"})
    rows = rows_of(file, query=RECIPES["Several items in a cell"])
    assert rows["item_id"].tolist() == ["mug", "pen", "ink", "cup"]
    assert rows["timestamp"].tolist() == [1704067200] * 2 + [1704153600] * 2


@pytest.mark.parametrize("spell", [json.dumps, str], ids=["JSON", "Python"])
def test_the_recipe_for_groups_as_records(spell):
    genres = [[{"id": 1, "name": "War"}, {"id": 2, "name": "Drama"}], []]
    films = pd.DataFrame({"item_id": ["a", "b"], "genres": map(spell, genres)})
    data = {"items": "films", "columns": {"group": "genres"}}
    with pytest.raises(UserError, match=r"data\.item_file\.query"):
        read_items(DataSettings.parse(data), films["item_id"], films)
    data["item_file"] = {"query": RECIPES["Groups as records"]}
    table, _ = read_items(DataSettings.parse(data), films["item_id"], films)
    assert item_groups_of(table).to_numpy().tolist() == [["a", "War"], ["a", "Drama"]]


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ("SELECT * FROM '{other}'", "disabled"),
        ("SELECT * FROM read_text('{other}')", "disabled"),
        ("COPY file TO '{other}'", "one SELECT"),
        ("SET enable_external_access = true; SELECT * FROM file", "one SELECT"),
        ("SELECT * FROM cells", "does not exist"),
        ("SELECT buyer FROM file", "has user_id, item_id, date"),
        ("SELECT * FROM file WHERE false", "leaves no rows"),
        ("SELECT * FROM file, range(1e12::BIGINT)", "past the limit"),
    ],
)
def test_a_query_reaches_only_its_file(query, said, tmp_path):
    other = tmp_path / "other.csv"
    other.write_text("user,item,time\n1,2,3\n")
    with pytest.raises(UserError, match=said):
        rows_of(shop_log(), query=query.format(other=other), max_rows=5000)
    assert other.read_text() == "user,item,time\n1,2,3\n"


def test_a_repair_keeps_its_queries_and_what_is_no_product(tmp_path):
    raw = shop_log().set_axis(["a", "b", "c"], axis=1)
    served = raw[["a", "b"]].drop_duplicates().assign(p=lambda rows: rows.groupby("a").cumcount())
    settings = {
        "data.query": "SELECT a AS user_id, b AS item_id, c AS time FROM file",
        "lists.query": "SELECT a AS user_id, b AS item_id, p AS rank FROM file",
        "data.not_products": "1, 11",
    }
    fit_repair(raw, served, settings=settings).save(tmp_path)
    repair = open_repair(tmp_path)
    lists = repair.apply_to_all(served, raw, k=5)
    assert not {"1", "11"} & {*lists["item_id"], *repair.items["item_id"]}
    own = served[served["a"] == "30"]
    history = raw[raw["a"] == "30"]
    wanted = lists.query("user_id == '30'")["item_id"].tolist()
    products = own[~own["b"].isin(["1", "11"])]
    assert repair.apply(products["b"], history=history, k=5) == wanted
    assert repair.apply(products["b"][::-1], products["p"][::-1], history, k=5) == wanted
    assert "1" not in repair.apply(own["b"], history=history, k=50)
    with pytest.raises(UserError, match="fitted on ranks"):
        repair.apply(["2", "3"], [0.9, 0.1], history)


def test_a_repair_of_scores_refuses_ranks():
    log = shop_log()
    scored = log[["user_id", "item_id"]].drop_duplicates().assign(score=lambda rows: rows.index / 7)
    ranked = scored.assign(rank=scored.groupby("user_id").cumcount()).drop(columns="score")
    with pytest.raises(UserError, match="no score column"):
        fit_repair(log, scored).apply_to_all(ranked, log)


def test_the_items_below_postage_move_up():
    shown = pd.DataFrame({"user": "u", "item": ["a", "POST", "b", "c"], "rank": [1, 2, 3, 5]})
    found, _ = read_lists(shown, FileOptions.of({"data.not_products": "POST"}).lists)
    assert found.set_index("item_id")["rank"].to_dict() == {"a": 1, "b": 2, "c": 4}


def test_ties_follow_the_md5_of_the_ids_in_any_order_of_rows():
    tied = pd.DataFrame({"user": "u", "item": list("abcd"), "score": [1.5, 1.5, 1.5, 2.5]})
    for rows in tied, tied[::-1]:  # their digests begin with 0c, 92 and 4a
        found, _ = read_lists(rows, FileOptions.of({}).lists)
        assert found.sort_values("rank")["item_id"].tolist() == list("dacb")


ORDERS = shop_of_orders().assign(CustomerID=lambda rows: rows["CustomerID"] + 1)
KEYED = ORDERS.assign(line_id=ORDERS.index + 1)


@pytest.mark.parametrize(
    ("rows", "settings", "said"),
    [
        (ORDERS.assign(item_id=ORDERS.index), {}, "data.columns.item"),
        (ORDERS.fillna({"CustomerID": 0}), {}, "guests"),
        (
            ORDERS.assign(
                InvoiceNo=ORDERS["InvoiceNo"].replace(
                    dict(zip(range(500_100, 500_200), range(500_000, 500_100), strict=True))
                )
            ),
            PAGES,
            "more than a day",
        ),
        (ORDERS.assign(InvoiceNo=ORDERS["InvoiceNo"] // 2), PAGES, "several customers"),
        (KEYED.assign(parent_id=KEYED["line_id"].shift().where(KEYED.index % 9 == 1)), {}, "child"),
    ],
    ids=["line keys", "guests", "two stores", "two tills", "variants"],
)
def test_what_no_log_could_be_is_refused(rows, settings, said):
    with pytest.raises(UserError, match=said) as refusal:
        split(rows, settings=settings)
    assert len(split(rows, settings=settings | {"data.checks": "false"})[0])
    if mend := re.search(r"data.query: (.*?)\. If", refusal.value.message):
        wanted = ORDERS if said == "guests" else rows[rows["parent_id"].isna()].iloc[:, :-1]
        assert split(rows, settings={"data.query": mend[1]})[1].equals(split(wanted)[1])


def test_pairs_in_one_direction_are_refused():
    left, right = np.triu_indices(20, 1)
    once = pd.DataFrame({"anchor_id": left, "item_id": right, "score": 1 / (left + right)})
    with pytest.raises(UserError, match="one direction"):
        read_candidates(once, FileOptions.of(PAGES))
    both = "SELECT * FROM file UNION ALL SELECT item_id, anchor_id, score FROM file"
    assert len(read_candidates(once, FileOptions.of(PAGES | {"lists.query": both}))[0].rows) == 380


@pytest.mark.parametrize("order", ["order_id", "unknown"])
def test_a_field_on_one_line_holds_for_its_order(order):
    lines = {
        order: [1, 1, 2, 2],
        "user": 7,
        "item": list("abcd"),
        "time": [5, 5, 9, 9],
        "price": 100,
    }
    lines |= {"event": ["paid", None, "void", None], "currency": ["JPY", None, "USD", None]}
    rows = rows_of(pd.DataFrame(lines), events="paid", rates={"JPY": 0.01, "USD": 1})
    assert rows.set_index("item_id")["value"].to_dict() == {"a": 1, "b": 1}


def test_positions_in_the_cart_choose_the_anchor():
    rows = ORDERS.drop_duplicates(["InvoiceNo", "StockCode"])
    rows = rows.assign(add_to_cart_order=rows.groupby("InvoiceNo").cumcount() + 1)
    requests = split(rows.sample(frac=1, random_state=0), settings=PAGES)[2]
    firsts = rows.astype("str").groupby("InvoiceNo")["StockCode"].first()
    assert requests["item_id"].tolist() == firsts[requests["request_id"]].tolist()


@pytest.mark.parametrize(
    ("price", "value"), [("Rs.499", 499), ("kr.499,50", 499.5), ("$.99", 0.99), ("Rs. 1,499", 1499)]
)
def test_a_dot_after_a_currencys_name_is_no_decimal_mark(price, value):
    row = pd.DataFrame({"user": [1], "item": 2, "time": 3, "price": price})
    assert rows_of(row)["value"].item() == value


def test_periods_follow_the_logs_own_clock(tmp_path):
    log = shop_log()
    log["date"] = log["date"].dt.tz_localize("Europe/Berlin")
    days = pd.to_datetime(["2024-02-01 00:30", "2024-04-01 00:30"]).tz_localize("Europe/Berlin")
    lists = pd.DataFrame({"user_id": log["user_id"].unique(), "item_id": "1", "rank": 1})
    log.to_csv(tmp_path / "log.csv")
    pd.concat([lists.assign(time=day) for day in days]).to_csv(tmp_path / "lists.csv", index=False)
    files = "--log", tmp_path / "log.csv", "--recommendations", tmp_path / "lists.csv"
    popbias("audit", *files, "--by=month", "--set=evaluation.resamples=20", "--out", tmp_path)
    found = pd.read_parquet(tmp_path / "trend.parquet").groupby("period")["test_rows"].first()
    pairs = log.assign(month=log["date"].dt.month).drop_duplicates(["user_id", "item_id", "month"])
    assert found.index.month.tolist() == [2, 4]
    assert found.tolist() == pairs["month"].value_counts()[[2, 4]].tolist()
