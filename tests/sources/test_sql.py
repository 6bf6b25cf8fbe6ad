"""SQLite and a real PostgreSQL server."""

import os
import random
import socket
import sqlite3
import traceback
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest

import netwhy
from benchmarks import _servers
from netwhy.demo import drive_test
from netwhy.tables import ReadOptions, read_table
from netwhy.tables.addresses import PASSWORD, parse_address
from netwhy.tables.formats import service_at, sql
from netwhy.tables.ranges import time_range

SECRET = "s3cr@t/w:rd?#"
DRIVE = drive_test(1500).select("time", "site", "sinr_db", "retransmit_pct", "throughput_mbps")
TABLE = "create table tests (time timestamp, site text, sinr_db float, retransmit_pct float, throughput_mbps float)"
IN_RANGE = "select * from tests where time >= :since and time < :until order by time"


def ask(address, query=None, **options):
    return read_table(address, ReadOptions(query=query, **options)).frame


@pytest.fixture
def sqlite(tmp_path):
    with closing(sqlite3.connect(tmp_path / "kpis.db")) as database, database:
        database.execute(TABLE)
        database.executemany("insert into tests values (?, ?, ?, ?, ?)", [(str(t), *rest) for t, *rest in DRIVE.rows()])
    return f"sqlite:///{tmp_path / 'kpis.db'}"


@pytest.fixture(scope="module")
def postgres():
    if not _servers.INITDB:
        pytest.skip("PostgreSQL's server is not installed")
    with _servers.postgresql(SECRET) as connection:
        connection.execute(TABLE)
        connection.cursor().executemany("insert into tests values (%s, %s, %s, %s, %s)", DRIVE.rows())
        yield f"postgresql://noc:{SECRET}@127.0.0.1:{connection.info.port}/postgres"


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    return request.getfixturevalue(request.param)


def test_a_query_gives_the_rows_of_an_export(database, monkeypatch):
    monkeypatch.setattr(sql, "BATCH_ROWS", 400)
    assert ask(database, "select * from tests order by time;").equals(read_table(DRIVE).frame)


def test_an_sqlite_file_with_one_table_needs_no_query(sqlite, tmp_path):
    assert ask(tmp_path / "kpis.db").height == 1500
    with closing(sqlite3.connect(tmp_path / "kpis.db")) as database:
        database.execute("create table sites (site text)")
    with pytest.raises(netwhy.NetwhyError, match="these tables: sites, tests"):
        ask(tmp_path / "kpis.db")


def test_colons_and_percent_signs_stay_as_written(database):
    query = """select ' :since 100%' as "a :b", count(*) as n /* :until */ from tests where site like 'S%' -- :x"""
    assert ask(database, query).rows(named=True) == [{"a :b": ":since 100%", "n": 1500}]


def test_postgresqls_types(postgres):
    query = """select 1.50::numeric as a, interval '90 s' as b, timestamptz '2026-03-02 08:00+01' as c, true as d,
        date '2026-03-02' as e, '192.0.2.1'::inet as f, 'NaN'::float as g, null as h, 2 as a, '\\x00'::bytea as i,
        (array[5, 6])[2] as j, :since::date < :until as k"""
    times = [datetime(2026, 3, 2, 7), True, datetime(2026, 3, 2)]
    assert ask(postgres, query).row() == (1.5, 90, *times, "192.0.2.1", None, None, 2, 6, True)


def test_sqlites_mixed_columns_are_typed_like_a_files(sqlite):
    assert ask(sqlite, "select 1 as rtt union all select 'NIL' union all select '2.5'")["rtt"].to_list() == [
        1,
        None,
        2.5,
    ]


@pytest.mark.parametrize(
    "query",
    [
        "delete from tests returning *",
        "select 1; commit; delete from tests",
        "vacuum into 'copy.db'",
        "drop table tests",
    ],
)
def test_a_query_cannot_write(query, database, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(netwhy.NetwhyError, match="The query failed"):
        ask(database, query)
    assert ask(database, "select count(*) from tests").item() == 1500
    assert not Path("copy.db").exists()


@pytest.mark.parametrize(
    "query",
    ["truncate t", "select 1; truncate t", "select * into u from t", "with u as (select 1) delete from t"],
)
def test_a_database_that_cannot_be_kept_read_only_is_sent_only_a_select(query):
    address = "clickhouse+absent://127.0.0.1:1/kpis"
    with pytest.raises(netwhy.NetwhyError, match="only a single SELECT"):
        ask(address, query)
    with pytest.raises(netwhy.NetwhyError, match="needs a driver"):
        ask(address, "-- drops\nselect drop_rate from t where event = 'update;';")


@pytest.mark.parametrize(
    ("form", "zone", "hours"),
    [
        ("2026-03-02 {:02}:00:00", None, [8, 9]),
        ("2026-03-02T{:02}:00", None, [8, 9]),
        ("2026-03-02T{:02}:00:00.000Z", None, [8, 9]),
        ("2026-03-02 {:02}:00:00+02:00", None, [10, 11]),
        ("2026-03-02T{:02}:00:00Z", "Europe/Madrid", [7, 8]),
        ("2026-03-02T{:02}:00:00", "Europe/Madrid", [8, 9]),
    ],
)
def test_sqlites_range_holds_however_times_are_written(form, zone, hours, tmp_path):
    with closing(sqlite3.connect(tmp_path / "t.db")) as database, database:
        database.execute("create table t (time text, n)")
        database.executemany("insert into t values (?, ?)", [(form.format(hour), hour) for hour in range(24)])
    query = "select n from t where time >= :since and time < :until"
    rows = ask(tmp_path / "t.db", query, since="2026-03-02 08:00", until="2026-03-02 10:00", time_zone=zone)
    assert rows["n"].to_list() == hours


@pytest.mark.parametrize("zone", [None, "Europe/Madrid"])
@pytest.mark.parametrize("kind", ["timestamp", "timestamptz"])
def test_postgresqls_range_does_not_depend_on_the_servers_zone(postgres, zone, kind, monkeypatch):
    monkeypatch.setenv("PGTZ", "Asia/Tokyo")
    hours = f"select n, {kind} '2026-03-02 00:00Z' + n * interval '1 hour' as time from generate_series(0, 23) n"
    query = f"select n from ({hours}) t where time >= :since and time < :until"
    rows = ask(postgres, query, since="2026-03-02 08:00", until="2026-03-02 10:00", time_zone=zone)
    assert rows["n"].to_list() == ([7, 8] if zone and kind == "timestamptz" else [8, 9])


def test_a_check_asks_the_models_query_for_the_time_since_the_last(database, command, monkeypatch):
    printed = command(
        "diagnose", database, "--query", IN_RANGE, "--since", "5d", "--until", "2026-05-09", "--out", "base"
    )
    assert "of 767 rows" in printed
    monkeypatch.setenv(PASSWORD, SECRET)

    def first_and_last(day, **how):
        rows = netwhy.check("base", clock=lambda: datetime(2026, 5, day, tzinfo=UTC), **how).decisions[0].choice
        return [int(part[8:10]) for part in rows.split() if part.startswith("2026")]

    assert first_and_last(11, remember=False) == first_and_last(11) == [9, 11]
    assert first_and_last(11) == [10, 11]  # at least a day
    assert first_and_last(13) == [11, 13]
    assert first_and_last(13, read={"since": "3d", "until": "2026-05-08"}) == [5, 8]
    with pytest.raises(netwhy.NetwhyError, match=r"gives no rows .* from 2026-05-25"):  # no longer than the diagnosis
        first_and_last(30)


def test_a_cron_line_needs_no_file_and_no_password_reaches_any(postgres, command, monkeypatch):
    printed = command(
        "diagnose", f"{postgres}?sslpassword={SECRET[:4]}", "--query", "select * from tests", "--out", "base"
    )
    printed += command("columns", postgres, "--query", "select * from tests")
    monkeypatch.delenv(PASSWORD, raising=False)
    with pytest.raises(netwhy.NetwhyError, match=PASSWORD):
        command("check", "base")
    monkeypatch.setenv(PASSWORD, SECRET)
    checked = command("check", "base")
    assert "ongoing" in checked
    texts = [printed, checked, *(path.read_text("utf-8") for path in Path().rglob("*.*"))]
    assert len(texts) > 8
    assert not [text for text in texts if SECRET[:4] in text]


def test_a_model_of_files_has_no_query_and_a_model_of_a_query_takes_files(sqlite):
    with pytest.raises(netwhy.NetwhyError, match="Give the files"):
        netwhy.check(netwhy.diagnose(DRIVE).model)
    assert netwhy.check(netwhy.diagnose(sqlite, query="select * from tests").model, DRIVE).counts.read == 1500


def test_a_files_server_is_not_sent_a_models_query_and_token():
    stored = ReadOptions(query=IN_RANGE, addresses=("postgresql://db/kpis",))
    assert not any(service_at(f"https://files.example/{name}", stored) for name in ("a.csv", "a.csv.gz?v=2"))
    assert all(service_at(address, stored) for address in ("https://metrics.log", "https://a.example/prometheus"))


def test_an_export_is_compared_with_its_database_in_either_order(sqlite, tmp_path):
    DRIVE.write_csv(export := tmp_path / "before.csv")
    query = "select time, site, sinr_db, throughput_mbps / 2 as throughput_mbps from tests"
    assert "is worse" in str(netwhy.compare(export, sqlite, query=query))
    assert "is better" in str(netwhy.compare(sqlite, export, query=query))
    with pytest.raises(netwhy.NetwhyError, match="is neither"):
        netwhy.compare(export, export, query=query)


def test_a_model_keeps_no_password_of_a_joined_url(tmp_path):
    fsspec = pytest.importorskip("fsspec")
    with fsspec.open(url := "memory://noc:hunter2@store/sites.csv", "w") as file:
        file.write("site,vendor\n" + "".join(f"{site},{site}x\n" for site in DRIVE["site"].unique()))
    netwhy.diagnose(DRIVE, join=url).save(tmp_path)
    assert [path.name for path in tmp_path.iterdir() if b"hunter" in path.read_bytes()] == []


def test_a_query_is_not_silently_ignored(tmp_path, sqlite):
    DRIVE.write_csv(tmp_path / "drive.csv")
    with pytest.raises(netwhy.NetwhyError, match="give --where"):
        ask(tmp_path / "drive.csv", "select 1")
    with pytest.raises(netwhy.NetwhyError, match="fill :since and :until"):
        ask(sqlite, "select * from tests", since="1d")


def test_a_range_or_a_step_is_not_silently_ignored(sqlite):
    with pytest.raises(netwhy.NetwhyError, match="--step is for Prometheus"):
        ask(sqlite, "select * from tests", step="1h")
    with pytest.raises(netwhy.NetwhyError, match="give --where"):
        ask(DRIVE, step="1h")
    open_ended = "select * from tests where time >= :since"
    with pytest.raises(netwhy.NetwhyError, match="time < :until"):
        ask(sqlite, open_ended, since="2026-05-01", until="2026-05-09")
    model = netwhy.diagnose(sqlite, query=open_ended, read={"since": "2026-05-01"}).model
    with pytest.raises(netwhy.NetwhyError, match="--until has no effect"):
        netwhy.check(model, read={"since": "2026-05-01", "until": "2026-05-09"})
    model = netwhy.diagnose(sqlite, query="select * from tests").model
    for table, option in [(DRIVE, "since"), (DRIVE, "until"), (DRIVE, "step"), (None, "since")]:
        with pytest.raises(netwhy.NetwhyError, match=f"--{option} has no effect"):
            netwhy.check(model, table, read={option: "1d"})


def test_trouble_gives_a_message_without_the_password_and_leaves_results(postgres, command, stub, free_port):
    command("diagnose", postgres, "--query", "select * from tests")
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    silent, port = stub(lambda link: link.recv(1 << 16, socket.MSG_WAITALL)), str(parse_address(postgres).port)
    ending = (
        "select n, case when n = 30000 then pg_terminate_backend(pg_backend_pid()) end from generate_series(1, 50000) n"
    )
    for address, query, timeout, message in [
        (postgres.replace(port, str(free_port())), "select 1", "20", "Cannot connect to .* refused"),
        (postgres.replace(port, str(silent)), "select 1", "0.2", "no answer in 0.2 s"),
        (postgres.replace("w:rd", "other"), "select 1", "20", "password authentication failed"),
        (postgres.replace(port, "port"), "select 1", "20", "not of the form"),
        (postgres.replace("postgresql", "postgresql+none"), "select 1", "20", "needs a driver"),
        (postgres, "select pg_sleep(30)", "0.2", "no answer in 0.2 s"),
        (postgres, "select * from tests where false", "20", "gives no rows"),
        (postgres, "select nothing from tests", "20", 'column "nothing" does not exist'),
        (postgres, ending, "20", "was cut off"),
    ]:
        with pytest.raises(netwhy.NetwhyError, match=message) as caught:
            command("diagnose", address, "--query", query, "--timeout", timeout)
        assert SECRET[:4] not in "".join(traceback.format_exception(caught.value))
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before


def test_an_endless_query_is_stopped(sqlite, monkeypatch):
    endless = "with recursive c(n) as (select 1 union all select n + 1 from c) select {} from c"
    with pytest.raises(netwhy.NetwhyError, match="no answer"):
        ask(sqlite, endless.format("max(n)"), timeout_s=0.1)
    monkeypatch.setattr(sql, "MAX_CELLS", 30_000)
    with pytest.raises(netwhy.NetwhyError, match="more than 30,000 cells"):
        ask(sqlite, endless.format("n"))


def test_a_missing_or_damaged_sqlite_file(sqlite, tmp_path):
    with pytest.raises(netwhy.NetwhyError, match="There is no database"):
        ask(f"{sqlite}x", "select 1")
    assert not (tmp_path / "kpis.dbx").exists()
    os.truncate(tmp_path / "kpis.db", 20_000)
    with pytest.raises(netwhy.NetwhyError, match="malformed"):
        ask(sqlite, "select * from tests")


@pytest.mark.parametrize(
    "address",
    [
        "postgresql://noc:p@127.0.0.1:1?hunter=2@127.0.0.1:1/kpis",
        "postgresql://127.0.0.1:1?hunter=2@127.0.0.1:1/kpis",
    ],
)
def test_an_address_with_two_readings_is_sent_nowhere(address):
    with pytest.raises(netwhy.NetwhyError, match="unclear where the password ends") as refusal:
        ask(address, "select 1")
    assert "hunter" not in str(refusal.value)
    assert parse_address("postgresql://db/kpis?user=noc@corp").options == {"user": "noc@corp"}


@pytest.mark.parametrize(
    "address",
    [
        "jdbc:postgresql://127.0.0.1:1/kpis?user=noc&password=hunter2",
        "postgre://noc@corp:hunter2@127.0.0.1:1/kpis",
        "redshift://127.0.0.1:1/kpis?password=hunter2",
        "host=127.0.0.1 password='my hunter2' dbname=kpis",
        "Server=127.0.0.1;Pwd=hunter2",
        "noc:hunter2@127.0.0.1:1",
        "http://127.0.0.1:1/?access_key=hunter2",
    ],
)
def test_an_address_in_another_tools_form_is_refused_without_its_password(address):
    with pytest.raises(netwhy.NetwhyError) as refusal:
        ask(address, "select 1")
    assert "hunter" not in str(refusal.value)


def test_fuzzed_passwords_never_show():
    rng = random.Random(0)
    for _ in range(3000):
        password = "".join(rng.choices(["Q", "Q7", "1", *"@/:?#=&%[] \n"], k=rng.randint(1, 6)))
        address = parse_address(f"postgresql://noc:{password}@db:5432/kpis")
        assert (str(address), address.password) == ("postgresql://noc@db:5432/kpis", password)


@pytest.mark.parametrize(
    ("options", "since", "until"),
    [
        ({"since": "36h"}, "2026-03-08 12:00Z", "2026-03-10 00:00Z"),
        ({"since": "1h", "until": "1w"}, "2026-03-02 23:00Z", "2026-03-03 00:00Z"),
        ({"since": "2026-03-02 08:00", "time_zone": "Europe/Madrid"}, "2026-03-02 07:00Z", "2026-03-10 00:00Z"),
        ({"since": "1772438400", "until": "2026-03-02T12:00+02:00"}, "2026-03-02 08:00Z", "2026-03-02 10:00Z"),
    ],
)
def test_ranges(options, since, until):
    assert time_range(ReadOptions(**options), datetime(2026, 3, 10, tzinfo=UTC)) == tuple(
        map(datetime.fromisoformat, (since, until))
    )


@pytest.mark.parametrize("since", ["yesterday", "0d", "999999999y", "2999-01-01", "02/03/2026"])
def test_a_range_that_makes_no_sense_is_refused(since):
    with pytest.raises(netwhy.NetwhyError, match="--since"):
        time_range(ReadOptions(since=since))


def test_urls_that_differ_only_in_a_secret_are_both_read():
    fsspec = pytest.importorskip("fsspec")
    urls = [f"memory://store/export&key={key}" for key in "ab"]
    for url in urls:
        with fsspec.open(url, "w") as file:
            file.write("site,rtt_ms\nS1,20\n")
    assert ask(urls).height == 2
