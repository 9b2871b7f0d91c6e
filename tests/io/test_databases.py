import sqlite3

import duckdb
import pandas as pd
import pytest
import sqlalchemy

from popbias_pipeline import UserError, split
from popbias_pipeline.io.databases import location_of
from support import popbias, skewed_log

LOG = skewed_log()
AWKWARD = 'a "b"; DROP TABLE log; --#.:c'


@pytest.fixture(params=["sqlite:///{}/shop.db", "{}/shop.duckdb"])
def database(request, tmp_path):
    name = request.param.format(tmp_path)
    location_of(f"{name}#log").replace([LOG[:100], LOG[100:]])
    return name


def rows_of(name):
    return pd.concat(location_of(name).batches()).to_numpy().tolist()


def test_a_table_reads_as_its_file_would_and_its_name_stays_text(database):
    location_of(f"{database}#{AWKWARD}").replace([LOG])
    for name in ("log", AWKWARD, "main.log"):
        assert split(f"{database}#{name}")[1].equals(split(LOG)[1])
    with pytest.raises(UserError, match="nope"):
        split(f"{database}#nope")


@pytest.mark.parametrize("columns", [list(LOG), ["item_id"]])
def test_a_table_is_replaced_whole_or_not_at_all(database, columns):
    def failing():
        yield LOG[columns][:5]
        raise KeyboardInterrupt

    table = location_of(f"{database}#log")
    with pytest.raises(KeyboardInterrupt):
        table.replace(failing())
    assert rows_of(table) == LOG.to_numpy().tolist()
    table.replace([LOG[columns][:5]])
    assert rows_of(table) == LOG[columns][:5].to_numpy().tolist()


def test_a_database_file_alone_asks_for_a_table(tmp_path):
    duckdb.connect(tmp_path / "a.duckdb").close()
    sqlite3.connect(tmp_path / "b.db").execute("CREATE TABLE t (x)").connection.close()
    for name in ("a.duckdb", "b.db"):
        assert f"{name}#TABLE" in popbias("inspect", tmp_path / name, fails=True).stderr


def test_no_password_reaches_a_message_or_a_stored_file(tmp_path, quick_cells, monkeypatch):
    url = "postgresql://shop:s3cr#et@127.0.0.1/shop?sslpassword=s3cr"
    location_of(f"sqlite:///{tmp_path}/shop.db#log").replace([LOG])
    stand_in = sqlalchemy.create_engine(f"sqlite:///{tmp_path}/shop.db")
    create = sqlalchemy.create_engine
    monkeypatch.setattr(
        sqlalchemy,
        "create_engine",
        lambda to, **options: stand_in if "postgres" in str(to) else create(to, **options),
    )
    out = tmp_path / "out"
    said = popbias("run", f"{url}#log", "--cells", quick_cells, "--out", out).output
    said += popbias("inspect", f"{url}#absent", fails=True).output
    said += popbias("inspect", url.replace("#", ""), fails=True).output
    assert "s3cr" not in said and "shop:***@" in said
    assert not [file for file in out.rglob("*") if file.is_file() and b"s3cr" in file.read_bytes()]
