"""Files of items, as shops export them."""

import pandas as pd
import pytest

from popbias_pipeline import UserError, audit, split
from popbias_pipeline.data.items import item_groups_of
from popbias_pipeline.io.formats.settings import DataSettings
from popbias_pipeline.io.inputs.items import read_items
from support import lists_of, log_of, skewed_log

CHOSEN = pd.Series(["a", "a", "a", "b"])


@pytest.fixture
def read(tmp_path):
    def read(text, **settings):
        (tmp_path / "items.csv").write_text(text)
        given = {"items": tmp_path / "items.csv", "columns": {"group": "brand"}} | settings
        table, (read.reading,) = read_items(DataSettings.parse(given), CHOSEN)
        return item_groups_of(table).to_numpy().tolist()

    return read


@pytest.mark.parametrize("nothing", ["", "NULL", "nan", r"\N", "(not set)"])
def test_no_brand_is_no_group_and_the_coverage_is_told(read, nothing):
    assert read(f"item,brand\na,X\nb,{nothing}\n") == [["a", "X"]]
    assert "it covers 100.0% of the log's items" in str(read.reading)
    assert "a group to 50.0% of the log's items and 75.0% of its rows" in str(read.reading)


def test_its_key_has_a_setting_of_its_own(read):
    with pytest.raises(UserError, match=r"data\.item_file\.columns\.item"):
        read("ref,brand\na,X\nb,Y\n")
    assert read("ref,brand\na,X\nb,Y\n", item_file={"columns": {"item": "ref"}})[1] == ["b", "Y"]


def test_another_separator_is_warned_of_until_it_is_named(read):
    text = "item,brand\na,X;Y\nb,Y;Z\nc,X;Z\nd,X\n"
    read(text)
    assert "data.group_separator=';'" in read.reading.cautions[0]
    assert read(text, group_separator=";")[:2] == [["a", "X"], ["a", "Y"]]


def test_a_file_that_barely_matches_does_not_read_as_fair(tmp_path):
    (tmp_path / "items.csv").write_text("item,brand\n079,X\n1,Y\n2,Y\n")
    settings = {"data.items": tmp_path / "items.csv", "data.columns.group": "brand"}
    train, test = split(skewed_log())
    found = audit(train, test, lists_of({"u0": ["000"]}), settings=settings)
    for text in (str(found), found.report):
        assert "cannot be judged by " in text and "would have to move" not in text
        assert "it covers only 1.2%" in text and "but for leading zeros" in text


def test_a_test_file_has_columns_of_its_own():
    train, test = log_of({1: "ab", 2: "c"}), log_of({1: "c"}).rename(columns={"item_id": "next"})
    with pytest.raises(UserError, match=r"data\.test_file\.columns\.item"):
        audit(train, test, lists_of({1: "c"}))
    found = audit(train, test, lists_of({1: "c"}), settings={"data.test_file.columns.item": "next"})
    assert found.metrics["value"][0] == 1


def test_of_an_id_and_a_sku_the_one_that_the_log_uses_is_the_key():
    export = pd.DataFrame({"ID": [7, 8], "SKU": ["m-1", "m-2"], "Name": "mug", "brand": "ours"})
    settings = DataSettings(items="unused", columns={"group": "brand"})
    for used in ["7", "8"], ["m-1", "m-2"]:
        assert read_items(settings, pd.Series(used), export)[0]["item_id"].tolist() == used


def test_markup_is_no_text_but_a_sign_of_less_is():
    titles = ["<style>p {color: red}</style><p>t<b>ea</b>&amp;pot</p><li>blue", "under <5 cm"]
    table, _ = read_items(
        DataSettings(), pd.Series([]), pd.DataFrame({"id": [1, 2], "title": titles})
    )
    assert table["text"].tolist() == ["tea&pot blue", "under <5 cm"]


def test_a_marked_section_in_a_title_is_a_comment():
    items = pd.DataFrame({"item_id": ["1"], "title": ["<b>Red</b> <![foo]> mug"]})
    assert read_items(DataSettings(), items["item_id"], items)[0]["text"].item() == "Red mug"
