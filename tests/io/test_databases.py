"""Tables in SQLite and DuckDB and, among the slow tests, on real PostgreSQL and MariaDB servers."""

import sqlite3
import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pandas as pd
import pytest
import sqlalchemy

import servers
from popbias_pipeline import UserError, split
from popbias_pipeline.io.formats.databases import sql, table, urls
from popbias_pipeline.io.formats.databases.table import location_of
from support import lists_of, popbias, skewed_log

LOG = skewed_log()
LISTS = lists_of({2**53 + 1: [7, 8], 2**53 + 2: [8]}).assign(score=0.5)
AWKWARD = 'a "b" `c` 5%; DROP TABLE log; --#:c'
SERVERS = [pytest.param(name, marks=pytest.mark.slow) for name in ("postgres", "mariadb")]
EVERYWHERE = pytest.mark.parametrize("database", ["sqlite", "duckdb", *SERVERS], indirect=True)
ON_SERVERS = pytest.mark.parametrize("database", SERVERS, indirect=True)


@pytest.fixture(scope="module")
def postgres():
    if not servers.program("initdb"):
        pytest.skip("needs PostgreSQL, which CI installs")
    with servers.postgres() as url:
        yield url


@pytest.fixture(scope="module")
def mariadb():
    if not servers.program("mariadbd"):
        pytest.skip("needs MariaDB, which CI installs")
    with servers.mariadb() as url:
        yield url


@pytest.fixture
def database(request, tmp_path):
    """An empty database, but for the table `log`."""
    files = {"sqlite": f"sqlite:///{tmp_path}/shop.db", "duckdb": f"{tmp_path}/shop.duckdb"}
    name = files.get(request.param)
    if name is None:
        server = request.getfixturevalue(request.param)
        own = f"shop_{uuid.uuid4().hex}"
        run(server, f"CREATE DATABASE {own}")
        name = f"{server.rpartition('/')[0]}/{own}"
    location_of(f"{name}#log").replace([LOG[:100], LOG[100:]])
    return name


def run(database, *statements):
    """The last statement's rows, by the database's own driver."""
    if "://" not in database:
        with duckdb.connect(database) as db:
            return [db.execute(statement).fetchall() for statement in statements][-1]
    engine = sqlalchemy.create_engine(database, poolclass=sqlalchemy.NullPool)
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as db:
        result = [db.exec_driver_sql(statement) for statement in statements][-1]
        return list(map(tuple, result)) if result.returns_rows else None


def schema_of(database):
    if database.startswith("mysql"):
        return database.rpartition("/")[2]
    return "public" if database.startswith("postgres") else "main"


def rows_of(name):
    return pd.concat(location_of(name).batches()).to_numpy().tolist()


@EVERYWHERE
def test_a_table_reads_as_its_file_would_and_its_name_stays_text(database):
    location_of(f"{database}#{AWKWARD}").replace([LOG])
    for name in ("log", AWKWARD, f"{schema_of(database)}.log"):
        assert split(f"{database}#{name}")[1].equals(split(LOG)[1])
    with pytest.raises(UserError, match="nope"):
        split(f"{database}#nope")


@EVERYWHERE
def test_a_table_is_replaced_whole_or_not_at_all(database):
    def failing():
        yield LOG[:5]
        raise KeyboardInterrupt

    table = location_of(f"{database}#log")
    with pytest.raises(KeyboardInterrupt):
        table.replace(failing())
    assert rows_of(table) == LOG.to_numpy().tolist()
    table.replace([LOG[:5]])
    assert rows_of(table) == LOG[:5].to_numpy().tolist()


@EVERYWHERE
def test_a_table_that_does_not_fit_is_refused_and_kept(database):
    columns = "user_id text, item_id text, rank integer"
    run(
        database,
        "CREATE TABLE customers (user_id text, email text)",
        "INSERT INTO customers VALUES ('ann', 'ann@example.org')",
        f"CREATE TABLE noted ({columns}, score real, note text)",
        f"CREATE TABLE whole ({columns}, score integer)",
        f"CREATE TABLE base ({columns}, score real)",
        "CREATE VIEW seen AS SELECT * FROM base",
    )
    causes = {"customers": "no column item_id.*also has email", "noted": "also has note"}
    causes |= {"whole": "its score is", "seen": "a view", "pubilc.lists": "no schema 'pubilc'"}
    for name, cause in causes.items():
        with pytest.raises(UserError, match=cause):
            location_of(f"{database}#{name}").replace([LISTS])
    assert run(database, "SELECT * FROM customers") == [("ann", "ann@example.org")]


@EVERYWHERE
def test_a_shops_own_table_is_filled_and_keeps_its_key(database):
    columns = "score real, item_id numeric(20), user_id bigint, rank smallint"
    columns += ", source varchar(9) DEFAULT 'nightly', PRIMARY KEY (user_id, rank)"
    run(database, f"CREATE TABLE lists ({columns})")
    table = location_of(f"{database}#lists")
    for _ in range(2):
        table.replace([LISTS])
    query = "SELECT user_id, item_id, source FROM lists ORDER BY user_id, rank"
    expected = [(2**53 + 1, 7, "nightly"), (2**53 + 1, 8, "nightly"), (2**53 + 2, 8, "nightly")]
    assert run(database, query) == expected
    for rows in pd.concat([LISTS, LISTS]), LISTS.assign(item_id="007"):
        with pytest.raises(UserError, match="Cannot write"):
            table.replace([rows])
    assert run(database, query) == expected


@EVERYWHERE
def test_large_ids_stay_apart_beside_a_null(database, monkeypatch):
    monkeypatch.setattr(sql, "ROWS_PER_BATCH", 2)  # so that one batch is all NULL
    users = "NULL", "NULL", 2**60 + 1, "NULL", 2**60 + 2, 2**60 + 3
    values = ", ".join(f"({user}, 1, 1700000000)" for user in users)
    columns = "user_id bigint, item_id bigint, ts bigint"
    run(database, f"CREATE TABLE big ({columns})", f"INSERT INTO big VALUES {values}")
    train, _ = split(f"{database}#big", settings={"split.score_on": "nothing"})
    assert train["user_id"].tolist() == [str(2**60 + n) for n in (1, 2, 3)]


@EVERYWHERE
def test_no_input_is_overwritten_under_another_name(database):
    location_of(f"{database}#candidates").replace([lists_of({"u0": ["001"]}).assign(score=1.0)])
    files = "--train", f"{database}#log", "--candidates", f"{database}#candidates"
    for name in "log", "candidates":
        to = f"{database}#{schema_of(database)}.{name}"
        done = popbias("rerank", *files, "--out", "unused", "--to", to, fails=True)
        assert "overwrite the input" in done.stderr


@pytest.mark.parametrize("database", ["sqlite", *SERVERS], indirect=True)
@pytest.mark.parametrize("rows_before", [None, 0, 3])
def test_two_writers_take_turns_and_a_reader_sees_whole_lists(database, rows_before):
    table = location_of(f"{database}#lists")
    if rows_before is not None:
        table.replace([LISTS[:rows_before]])
    has_begun = threading.Event()

    def slowly():
        yield LISTS[:1]
        has_begun.set()
        time.sleep(0.5)
        if rows_before is not None:
            assert run(database, "SELECT count(*) FROM lists") == [(rows_before,)]
        yield LISTS[1:]

    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(table.replace, slowly())
        assert has_begun.wait(60)
        table.replace([LISTS.assign(score=0.25)])
        first.result()
    assert run(database, "SELECT score FROM lists") == [(0.25,)] * 3


@ON_SERVERS
def test_uuids_flags_and_times_arrive_as_they_are(database):
    user = uuid.UUID(int=2**127 + 5)
    kinds = "uuid", "boolean", "timestamptz"
    row = f"'{user}', %s, '2024-03-01 05:00:00+05'"
    if database.startswith("mysql"):
        kinds = "binary(16)", "bit(1)", "timestamp"
        row = f"X'{user.hex}', %s, '2024-03-01 05:00:00'"
    run(
        database,
        "CREATE TABLE typed (user_id {}, item_id text, liked {}, created_at {})".format(*kinds),
        *(f"INSERT INTO typed VALUES ({row % own})" for own in ("'a', true", "'b', false")),
        f"CREATE TABLE lists (user_id {kinds[0]}, item_id text, rank integer, score real)",
    )
    train, _ = split(f"{database}#typed", settings={"split.score_on": "nothing"})
    rows = train[["user_id", "item_id", "timestamp"]].to_numpy().tolist()
    assert rows == [[str(user), "a", pd.Timestamp("2024-03-01").timestamp()]]
    location_of(f"{database}#lists").replace([LISTS[:1].assign(user_id=str(user))])
    assert run(database, "SELECT user_id FROM lists")[0][0] in (user, user.bytes)


@pytest.mark.parametrize("database", SERVERS[:1], indirect=True)
def test_indexes_and_grants_survive(database):
    table = location_of(f"{database}#lists")
    table.replace([LISTS])
    run(database, "CREATE INDEX by_user ON lists (user_id)", "GRANT SELECT ON lists TO PUBLIC")
    query = "SELECT oid, relacl::text, relhasindex FROM pg_class WHERE relname = 'lists'"
    before = run(database, query)
    table.replace([LISTS[:1]])
    assert run(database, query) == before


def test_a_database_file_alone_asks_for_a_table(tmp_path):
    duckdb.connect(tmp_path / "a.duckdb").close()
    sqlite3.connect(tmp_path / "b.db").execute("CREATE TABLE t (x)").connection.close()
    for name in ("a.duckdb", "b.db"):
        assert f"{name}#TABLE" in popbias("inspect", tmp_path / name, fails=True).stderr


@pytest.mark.parametrize(
    "url",
    [
        "mysql://shop:s3cr@s3cr@127.0.0.1/shop#log",
        "mysql://shop:s3cr/s3cr#s3cr@127.0.0.1/shop#log",
        "mysql://shop:s3cr?s3cr@127.0.0.1/shop",
        "mysql://:s3cr@127.0.0.1/shop#log",
        "mysql://shop:s3cr/shop#log",
        "mysql://127.0.0.1:3306/shop?password=s3cr@s3cr#log",
        "mysql://127.0.0.1/shop?password=s3cr#s3cr#log",
        "mysql://127.0.0.1/shop;password=s3cr#log",
        "mysql:/shop:s3cr@127.0.0.1/shop#log",
        " mysql://shop:s3cr@127.0.0.1/shop#log",
        "jdbc:mysql://127.0.0.1/shop?password=s3cr#log",
        "host=127.0.0.1 password=s3cr",
    ],
)
def test_no_form_of_url_shows_its_password(url, monkeypatch):
    def refuse(to, **_):
        raise sqlalchemy.exc.ArgumentError(f"no entry with {to.password} or {dict(to.query)}")

    monkeypatch.setattr(sqlalchemy, "create_engine", refuse)
    assert "s3cr" not in popbias("inspect", url, fails=True).output


@pytest.mark.slow
def test_no_password_reaches_a_message_or_a_stored_file(tmp_path, quick_cells, monkeypatch):
    url = "mysql://shop:s3cr#et@127.0.0.1/shop?sslpassword=s3cr"
    location_of(f"sqlite:///{tmp_path}/shop.db#log").replace([LOG])
    stand_in = sqlalchemy.create_engine(f"sqlite:///{tmp_path}/shop.db")
    create = sqlalchemy.create_engine
    monkeypatch.setattr(
        sqlalchemy,
        "create_engine",
        lambda to, **options: stand_in if "mysql" in str(to) else create(to, **options),
    )
    out = tmp_path / "out"
    said = popbias("run", f"{url}#log", "--cells", quick_cells, "--out", out).output
    said += popbias("inspect", f"{url}#absent", fails=True).output
    said += popbias("inspect", url.replace("#", ""), fails=True).output
    assert "s3cr" not in said and "shop:***@" in said
    assert not [file for file in out.rglob("*") if file.is_file() and b"s3cr" in file.read_bytes()]


ON_POSTGRES = pytest.mark.parametrize("database", SERVERS[:1], indirect=True)


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_an_open_reader_makes_a_writer_wait_briefly_and_others_read_on(database, said, monkeypatch):
    monkeypatch.setattr(table, "MOST_SECONDS", 1)
    file = database.removeprefix("sqlite:///")
    reader = sqlite3.connect(file).execute("SELECT * FROM log")
    reader.fetchone()
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(location_of(f"{database}#log").replace, [LOG[:5]])
        while not writing.done():
            other = sqlite3.connect(file, timeout=0.5)
            assert other.execute("SELECT count(*) FROM log").fetchone() == (len(LOG),)
        with pytest.raises(UserError, match="has it locked"):
            writing.result()
    assert "so waiting" in said.text
    reader.close()
    location_of(f"{database}#log").replace([LOG[:5]])
    assert len(rows_of(f"{database}#log")) == 5


@pytest.mark.parametrize("database", ["duckdb"], indirect=True)
def test_a_second_duckdb_writer_takes_its_turn(database, said):
    hold = (
        f"import duckdb, time; db = duckdb.connect({database!r}); print(flush=True); time.sleep(1)"
    )
    with subprocess.Popen([sys.executable, "-c", hold], stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        location_of(f"{database}#log").replace([LOG[:5]])
    assert "so waiting" in said.text and len(rows_of(f"{database}#log")) == 5


@ON_POSTGRES
def test_money_infinity_and_a_timeout(database):
    run(
        database,
        "CREATE TABLE sales (user_id int, item_id int, day date, price money, ends timestamptz)",
        """INSERT INTO sales SELECT mod(n, 2), n, date '2024-01-01' + n, 12.50, 'infinity'
            FROM generate_series(1, 10) AS n""",
        """CREATE VIEW slow AS SELECT n AS user_id, repeat('x', 99) AS item_id,
            pg_sleep(CASE WHEN n = 99999 THEN 9 END)::text FROM generate_series(1, 99999) AS n""",
    )
    assert set(split(f"{database}#sales")[0]["value"]) == {12.5}
    with pytest.raises(UserError, match="statement timeout"):
        split(f"{database}?options=-c%20statement_timeout%3D1500#slow")


@ON_POSTGRES
def test_a_password_may_have_a_space(database):
    assert len(rows_of(database.replace("shop@", "shop:two%20words@") + "#log")) == len(LOG)


def test_only_a_password_is_hidden_in_an_error():
    url = "postgresql://shop:close@host/db?sslmode=require&connect_timeout=1&sslpassword=a+b"
    error = "SSL was required at 10.0.0.1 and closed; tried close and a b"
    hidden = "SSL was required at 10.0.0.1 and closed; tried *** and ***"
    assert urls.without_secrets(error, url) == hidden


@pytest.mark.parametrize("database", ["duckdb", SERVERS[0]], indirect=True)
def test_a_uuid_is_never_respelt(database):
    run(database, "CREATE TABLE t (id uuid)")
    with pytest.raises(UserError, match="cannot hold"):
        location_of(f"{database}#t").replace([pd.DataFrame({"id": [uuid.uuid4().hex.upper()]})])


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_sqlite_by_its_file_with_its_own_key_and_no_rounded_id(database):
    run(database, "CREATE TABLE t (n integer primary key, id integer)")
    name = database.removeprefix("sqlite:///") + "#t"
    location_of(name).replace([pd.DataFrame({"id": ["7", "9"]})])
    with pytest.raises(UserError, match="past 63 bits"):
        location_of(name).replace([pd.DataFrame({"id": [str(2**63 + 1), str(2**63 + 2)]})])
    assert rows_of(name) == [[1, 7], [2, 9]]


@pytest.mark.parametrize("database", ["duckdb"], indirect=True)
def test_duckdb_may_download_nothing(database):
    run(database, "CREATE VIEW v AS SELECT current_setting('autoinstall_known_extensions')")
    assert rows_of(f"{database}#v") == [[False]]
