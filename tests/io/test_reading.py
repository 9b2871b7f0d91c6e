import gzip
import json

import pandas as pd
import pytest

from popbias_pipeline.errors import UserError
from popbias_pipeline.io.formats.settings import DataSettings
from popbias_pipeline.io.inputs.log import ingest
from support import FIXTURES, log_of, popbias

FORMS = FIXTURES / "forms"
CLEAN = "user,item,time\nann,007,1700000000\nNA,7,1700000001\n"
ROWS = [["ann", "007", 1700000000], ["NA", "7", 1700000001]]


@pytest.fixture
def read(tmp_path):
    def read(content, name="log.csv", **settings):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return ingest(DataSettings.parse({"path": path} | settings))

    return read


@pytest.mark.parametrize("path", sorted((FORMS / "same").iterdir()), ids=lambda path: path.name)
def test_every_form_reads_the_same(path):
    expected = json.loads((FORMS / "expected.json").read_text())
    found = json.loads(popbias("inspect", path, "--json").stdout)
    assert {key: found[key] for key in expected} == expected


@pytest.mark.parametrize(
    ("name", "words"),
    {
        "bad-time.csv": "row 79, 'last week'",
        "cut-short.parquet": "cut short",
        "day-or-month.csv": "data.time_format",
        "empty.csv": "no rows",
        "header-only.csv": "no rows",
        "no-time.csv": "data.order=row",
        "no-user.csv": "data.columns.user",
        "one-row-per-user.csv": "no user has 5 or more",
    }.items(),
)
def test_refusals_name_their_cause(name, words, tmp_path):
    assert words in popbias("split", FORMS / "refused" / name, "--out", tmp_path, fails=True).stderr


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", ",,\n"),
        "Export of May,,\n,,\n" + CLEAN,
        CLEAN.replace("user,item,time", "Customer ID,StockCode,InvoiceDate"),
        CLEAN.replace("NA,", "user,item,time\nNA,"),
        "ann::007::5::1700000000\nNA::7::4::1700000001\n",
        '{"user":"ann","item":"007","ts":1700000000}\n{"ts":1700000001,"user":"NA","item":7}\n',
    ],
)
def test_variants_keep_ids_as_text(read, content):
    assert read(content).rows.to_numpy().tolist() == ROWS


def test_gzip_and_a_folder_of_parts(read, tmp_path):
    rows = read(gzip.compress(CLEAN.encode()), "log.csv.gz").rows
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "_SUCCESS").touch()
    for n in range(2):
        rows[n : n + 1].to_parquet(tmp_path / "parts" / f"{n}.parquet")
    assert ingest(DataSettings(path=tmp_path / "parts")).rows.to_numpy().tolist() == ROWS


def test_whole_numbers_that_a_spreadsheet_saved_as_floats(read):
    log = read("user,item,time\n17850.0,1.5,1\n,1.50,2\n12.0,1.0,3\n")
    assert log.rows[["user_id", "item_id"]].to_numpy().tolist() == [["17850", "1.5"], ["12", "1.0"]]
    assert log.dropped == {"with no user": 1}


@pytest.mark.parametrize(
    "time",
    [
        "1700000000000",
        "1700000000000000",
        "2023-11-14T22:13:20Z",
        "2023-11-14 23:13:20+01:00",
        "14.11.2023 22:13:20",
        "11/14/2023 10:13:20 PM",
        "14 Nov 2023 22:13:20",
        "20231114221320",
    ],
)
def test_spellings_of_one_time(read, time):
    assert read(f"user,item,time\na,b,{time}\n").rows["timestamp"].tolist() == [1700000000]


@pytest.mark.parametrize(
    ("content", "words", "mend"),
    [
        ("user,item,time\na,b,01/02/2024\n", "day or the month", {"time_format": "%d/%m/%Y"}),
        ("user,movie_id,book_id,time\na,b,c,1\n", "could be", {"columns": {"item": "book_id"}}),
        ("user,item,time\na,b,45297.48\n", "spreadsheet's days", {"time_format": "excel"}),
        ("user,item\na,b\n", "no time column", {"order": "row"}),
        ("1,2,5\n3,4,4\n", "looks like ratings", {"order": "random"}),
        ("user,item,time\nzoë,b,1\n".encode("cp1252"), "data.encoding", {"encoding": "cp1252"}),
        ("user,item,time\na,b,1\nc,d,2\ne,f,3\n", "past the limit", {"max_rows": 3}),
    ],
)
def test_the_named_setting_mends_a_refusal(read, content, words, mend):
    with pytest.raises(UserError, match=words):
        read(content, max_rows=2)
    assert len(read(content, **mend).rows)


def test_rounded_ids_are_refused(read):
    with pytest.raises(UserError, match="rounded away"):
        read("user,item,time\n1.23457E+15,b,1\n")


def test_filters_count_what_they_drop(read):
    rows = log_of({"a": "xyx", "b": "xyz", "c": "zw"}).assign(rating=[5] * 7 + [1])
    log = read(rows.to_csv(index=False), min_rating=4, k_core=2)
    expected = log_of({"a": "xy", "b": "xy"})  # c goes first, and takes z out of the core
    pd.testing.assert_frame_equal(log.rows, expected)
    assert sorted(log.dropped.values()) == [1, 1, 2]


def test_the_bundled_sample():
    assert len(ingest(DataSettings()).rows) == 100_004


def test_test_rows_with_no_times_come_after_train(read, tmp_path):
    (tmp_path / "test.csv").write_text("user,item\nann,8\nann,007\n")
    log = read(CLEAN, test=tmp_path / "test.csv")
    assert log.given_test["item_id"].tolist() == ["8"]
    assert log.given_test["timestamp"].min() > log.rows["timestamp"].max()


def test_the_versions_of_an_artifact_are_not_read_as_parts(tmp_path):
    for run in "ab":
        (tmp_path / "train.parquet" / run).mkdir(parents=True)
        log_of({1: run}).to_parquet(tmp_path / "train.parquet" / run / "train.parquet")
    with pytest.raises(UserError, match="several runs"):
        ingest(DataSettings(path=tmp_path / "train.parquet"))


def test_a_position_counts_empty_columns(read):
    columns = {"user": 0, "item": 2, "time": 4}
    log = read("ann,,007,a,1700000000,1\nNA,,7,b,1700000001,2\n", columns=columns)
    assert log.rows.to_numpy().tolist() == ROWS
