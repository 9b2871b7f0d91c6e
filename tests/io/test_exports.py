"""Logs as databases, lakes and shops export them."""

import errno
import pathlib
import uuid

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from popbias_pipeline import UserError, split
from popbias_pipeline.io.formats.settings import DataSettings
from popbias_pipeline.io.inputs.log import ingest

T = 1_700_000_000


@pytest.fixture
def read(tmp_path):
    def read(content, **settings):
        """`content` is a file's, or a dict of a folder's parts."""
        parts = content if isinstance(content, dict) else {"": content}
        for name, part in parts.items():
            (path := tmp_path / "log" / name).parent.mkdir(parents=True, exist_ok=True)
            pq.write_table(part, path) if isinstance(part, pa.Table) else path.write_text(part)
        return ingest(DataSettings.parse({"path": tmp_path / "log"} | settings))

    return read


def pairs(log):
    return [f"{user}:{item}" for user, item in log.rows[["user_id", "item_id"]].to_numpy()]


def table(users):
    return pa.table({"user": users, "item": ["a", "b"], "time": [T, T]})


ID = uuid.UUID(int=2**127 + 5)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (table(pa.array(["007", "7"], pa.string_view())), ["007:a", "7:b"]),
        (table(pa.array([ID.bytes] * 2, pa.binary(16))), [f"{ID}:a", f"{ID}:b"]),
        (table(pa.array([ID.bytes] * 2, pa.uuid())), [f"{ID}:a", f"{ID}:b"]),
        (table(pa.array([b"ann", b"bob"])), ["ann:a", "bob:b"]),
        (f"user,item,time,label\n1,a,{T},0\n1,b,{T},1\n1,c,{T},-1\n", ["1:b"]),
        (f"user,item,time,clicked\n1,a,{T},False\n1,b,{T},True\n", ["1:b"]),
        (f"user,item,time,label\n1,a,{T},EMI\n1,b,{T},Sony\n", ["1:a", "1:b"]),
        ("1,5,3,120.50\n1,6,4,130.25\n", "data.columns.time"),
        (table(pa.array([1e15, 7.0])), ["1000000000000000:a", "7:b"]),
        (table(pa.array(["x", "y"]).dictionary_encode()), ["x:a", "y:b"]),
        (
            {f"user={u}/0.parquet": table([0, 0]).drop("user")[:1] for u in ("007", "7")},
            ["007:a", "7:a"],
        ),
        (
            {"a.csv": f"user,item,time\n1,a,{T}", "b.csv": f"time,item,user\n{T},b,2", "c": ""},
            ["1:a", "2:b"],
        ),
        (
            {f"{n}.json": f'{{"user": {n}, "item": "a", "ts": {T}}}' for n in (1, 2)}
            | {".crc": "x"},
            ["1:a", "2:a"],
        ),
        (f'{{"user": {{"user_id": 1}}, "event": {{"item_id": "a", "ts": {T}}}}}', ["1:a"]),
        (f"user,item,time\n1.2e+07,a,{T}\n12000001,b,{T}\n", ["12000000:a", "12000001:b"]),
        (f"1.010000000000000000e+02 5.000000000000000000e+00 {T}\n", ["101:5"]),
        (f"user,item,time\nNULL,a,{T}\n1,b,{T}\n2,c,NULL\n", ["1:b"]),
        (f",0,1,2\n0,1,a,{T}\n1,1,b,{T}\n", "data.columns.user"),
        (f"0,1,2\n1,a,{T}\n1,b,{T}\n", ["1:a", "1:b"]),
        (f"buyer1,sku2,at3\n1,5,{T}\n", "columns are buyer1"),
        (f"user,item,time\n1.23457e+06,a,{T}\n999999,b,{T}\n", "rounded away"),
        (table(pa.array([2.0**53, 1])), "floating point"),
        ({"_delta_log/0.json": "{}", "0.parquet": table([1, 2])}, "Delta table"),
        ({"a.csv": f"user,item,time\n1,a,{T}", "b.csv": "sku,price\n1,2"}, "different columns"),
        ("1 5 6 7\n2 6 8 9\n3 20 21 22\n".replace(" 6 ", " 600 "), "data.shape=lines"),
        (f'user,item,time,size\n1,a,{T},"12\n2,b,{T},big\n', "data.quote=none"),
    ],
)
def test_it_reads_rightly_or_names_the_cause(read, content, expected):
    if isinstance(expected, list):
        assert pairs(read(content)) == expected
        return
    with pytest.raises(UserError, match=expected):
        read(content)


@pytest.mark.parametrize(
    "content",
    [
        "1 5 6\n2 6\n3 " + " ".join(map(str, range(7, 60))),
        "1\t5 6\n2\t6\n3\t" + " ".join(map(str, range(7, 60))),
        "1,5,6\n2,6\n3," + ",".join(map(str, range(7, 60))),
        'user,items\n1,"[5, 6]"\n2,[6]\n3,"' + str(list(range(7, 60))) + '"',
    ],
)
def test_a_user_and_then_their_items(read, content):
    log = read(content, order="row")
    assert pairs(log) == ["1:5", "1:6", "2:6", *(f"3:{n}" for n in range(7, 60))]
    assert log.rows["timestamp"].is_monotonic_increasing


def test_quote_marks_as_plain_text_and_cells_of_several_lines(read):
    assert pairs(read(f'user,item,time\n1,"a,{T}\n2,b",{T}\n', quote="none")) == ['1:"a', '2:b"']
    assert len(read(f'user,item,time,review\n1,a,{T},"Good,\nreally"\n2,b,{T},ok\n').rows) == 2


def test_titles_are_counted(read):
    log = read(f"Export of May\nuser,item,time\n1,a,{T}\nuser,item,time\n2,b,{T}\n")
    assert log.dropped == {"titles or repeated headers": 2}


def test_a_long_file_is_refused_before_it_is_loaded(read, monkeypatch):
    monkeypatch.setattr(pd.DataFrame, "set_axis", None)
    with pytest.raises(UserError, match="limit of 9 rows"):
        read(f"1,a,{T}\n" * 100, max_rows=9)


def test_a_full_temporary_folder_is_named(read, monkeypatch):
    def full(path, mode="r", *args, opened=pathlib.Path.open, **options):
        if path.name == "plain":
            raise OSError(errno.ENOSPC, "No space left on device")
        return opened(path, mode, *args, **options)

    monkeypatch.setattr(pathlib.Path, "open", full)
    with pytest.raises(UserError, match="set TMPDIR"):
        read(f"1,a,{T}\n")


EVENTS = f"user,item,time,action,qty\n1,a,{T},view,1\n1,b,{T},Buy,2\n1,c,{T},return,-1\n"


def test_events_are_warned_of_until_they_are_chosen(read):
    (events,) = read(EVENTS).readings[0].cautions
    assert "action has view, buy, return" in events and pairs(read(EVENTS)) == ["1:a", "1:b"]
    log = read(EVENTS, events="buy")
    assert (pairs(log), log.readings[0].cautions) == (["1:b"], [])
    with pytest.raises(UserError, match="no event 'bought'"):
        read(EVENTS, events=["bought"])


@pytest.mark.parametrize("price", ["1299", "129.50", "3"])
def test_a_price_after_a_date_is_not_the_time(read, price):
    log = read(f"1,a,2024-01-04 20:19:35,{price}\n1,b,2024-01-04 20:19:36,{price}0\n")
    assert log.rows["timestamp"].tolist() == [1704399575, 1704399576]


def test_labels_can_be_ignored_and_a_rating_like_one_is_warned_of(read):
    assert len(read(f"user,item,time,label\n1,a,{T},0\n1,b,{T},1\n", labels="ignore").rows) == 2
    (caution,) = read(f"user,item,time,rating\n1,a,{T},0\n1,b,{T},1\n").readings[0].cautions
    assert "data.min_rating=1" in caution


@pytest.mark.parametrize(
    ("at", "is_said"), [("2024-11-01", True), ("2024-11-01T00:00+09:00", False)]
)
def test_a_cut_at_utc_midnight_is_said_where_the_log_has_offsets(at, is_said, said):
    times = [f"2024-{day}T08:00:00+09:00" for day in ("10-30", "11-01", "11-02")]
    log = pd.DataFrame({"user": "ann", "item": ["a", "b", "c"], "time": times})
    _, test = split(log, settings={"split.at": at})
    assert ("in UTC" in said.text) == is_said
    assert len(test) == (1 if is_said else 2)
