"""A real Prometheus server with simulated series, saved answers, and servers that misbehave."""

import base64
import json
import os
import random
import subprocess
import time
import traceback
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import pytest
import urllib3

import netwhy
from benchmarks import _servers
from netwhy.tables import ReadOptions, read_table
from netwhy.tables.addresses import PASSWORD, TOKEN
from netwhy.tables.formats import prometheus_server

NOW = int(time.time()) // 3600 * 3600
FIRST = NOW - 14 * 3600  # the series have a sample each minute, for ten hours
RANGE = {"since": str(FIRST + 600), "until": str(FIRST + 35_400), "step": "5m"}


def exposition():
    """Probe p2 is slow from the fifth hour on. Port 1 carries 1,000 bytes a second and port 2 twice that."""
    rng, lines = random.Random(0), []
    series = {
        **{
            f'probe_rtt_seconds{{probe="p{n}",protocol="{"icmp" if n < 4 else "tcp"}"}}': lambda minute, n=n: (
                rng.gauss(0.02, 0.001) * (4 if n == 2 and minute >= 240 else 1)
            )
            for n in range(8)
        },
        'rx_bytes_total{router="r",port="1"}': lambda minute: 60_000 * minute,
        'rx_bytes_total{router="r",port="2"}': lambda minute: 120_000 * (minute % 300 + 1),  # it is reset once
        'tx_bytes_total{port="1"}': lambda minute: 10**9 + 60 * minute,
        'tx_bytes_total{port="2"}': lambda minute: None if 100 <= minute < 130 else 10**9 + 60 * minute,
        'user_count{router="r"}': lambda minute: rng.randrange(50),
        'link_up{router="r"}': lambda minute: int(not 130 <= minute < 160),
        'cpu{router="r",core="0"}': lambda minute: 1,
        'cpu{router="r",core="1"}': lambda minute: 2,
    }
    for name, value in series.items():
        lines += [f"{name} {at} {FIRST + 60 * minute}\n" for minute in range(600) if (at := value(minute)) is not None]
    return lines


@pytest.fixture(scope="module")
def server():
    if not _servers.HAS_PROMETHEUS:
        pytest.skip("Prometheus is not on PATH")
    with _servers.prometheus(exposition(), "--query.max-samples=30000") as address:
        yield address


def ask(address, *queries, **options):
    return read_table(address, ReadOptions(query=queries, **RANGE | options)).frame


def test_labels_become_scopes_and_a_check_needs_no_export(server, command):
    command(
        "diagnose", f"{server}/graph", "--query", "probe_rtt_seconds", "--since", "7h", "--until", str(FIRST + 25_200)
    )
    model = netwhy.load("netwhy-out")
    roles = {column.name: column.role for column in model.sections[0].columns}
    assert roles == {"time": "scope", "probe": "scope", "protocol": "scope", "probe_rtt_seconds": "kpi"}
    checked = netwhy.check("netwhy-out", clock=lambda: datetime.fromtimestamp(FIRST + 35_000, UTC))
    assert [(cause.rule.split(" and")[0], cause.status) for cause in checked.causes] == [("probe = p2", "ongoing")]


@pytest.mark.parametrize("step", ["15s", "100s", "5m"])
@pytest.mark.parametrize("query", ["rx_bytes_total", '{__name__=~"rx.*|user_count", router="r"}'])
def test_counters_become_rates_whatever_the_step(query, step, server):
    rows = ask(server, query, step=step)
    assert rows["port"].dtype == pl.String
    assert (
        rows.select(pl.col("rx_bytes_total_per_s") / pl.col("port").cast(int)).to_series().round(3).unique().item()
        == 1000
    )


def test_a_sum_of_counters_becomes_a_rate_and_a_rate_stays_one(server):
    assert ask(server, "sum by (router) (rx_bytes_total)")["rx_bytes_total_per_s"].median() == pytest.approx(3000)
    assert ask(server, "sum(rate(rx_bytes_total[5m]))")["rx_bytes_total_per_s"].median() == pytest.approx(3000)
    assert ask(server, "sum(increase(rx_bytes_total[5m]))")["rx_bytes_total"].median() == pytest.approx(900_000)
    assert ask(server, "rx_bytes_total", types={"rx_bytes_total": "number"})["rx_bytes_total"].max() > 3e7


@pytest.mark.parametrize("query", ["sum(tx_bytes_total)", 'sum (tx_bytes_total{port!="3"} ) without (port)'])
def test_a_counter_that_returns_to_a_sum_is_no_burst(query, server):
    rates = ask(server, query, step="100s")["tx_bytes_total_per_s"]
    assert (rates.min(), rates.median(), rates.max()) == pytest.approx((1, 2, 2), abs=0.5)


@pytest.mark.parametrize("query", ["link_up", "avg by (router) (link_up)"])
def test_an_outage_between_two_steps_shows_in_a_gauge(query, server):
    assert ask(server, query, since=str(FIRST + 3600), step="1h")["link_up"].min() == pytest.approx(0.5, abs=0.02)


def test_several_queries_are_joined_on_the_labels_that_they_share(server):
    rows = ask(server, "mbps = 8e-6 * rate(rx_bytes_total[5m])", "user_count")
    assert (rows.columns, rows.height) == (["time", "port", "router", "mbps", "user_count"], 2 * 117)
    assert rows.null_count().sum_horizontal().item() == 0
    with pytest.raises(netwhy.NetwhyError, match=r"avg without \(core\)"):
        ask(server, "rx_bytes_total", "cpu")


def test_a_range_beyond_the_servers_limits_of_points_and_samples_comes_whole(server):
    rows = ask(server, 'probe_rtt_seconds{protocol="icmp"}', step="3")
    assert rows.height == rows.n_unique(["time", "probe"]) == 4 * (34_800 // 3 + 1)


def test_a_young_server_gets_a_fine_step_and_its_declared_types_hold(server):
    counter = "go_memstats_mallocs_total"
    _servers.until(lambda: ask(server, counter, since="1m", until=None, step="1s").height > 1)
    table = read_table(server, ReadOptions(query=(counter, "go_gc_duration_seconds_count", "go_threads")))
    assert table.settled.step == "1s"
    assert {f"{counter}_per_s", "go_threads"} < set(table.frame.columns)


@pytest.mark.parametrize(("query", "types"), [("probe_rtt_seconds", {}), ("user_count", {"user_count": "cumulative"})])
def test_the_samples_of_a_metric_whose_kind_is_known_are_fetched_once(query, types, server, monkeypatch):
    steps, fetch = [], prometheus_server._Server._series

    def counting(self, query, times):
        steps.append(len(times))
        return fetch(self, query, times)

    monkeypatch.setattr(prometheus_server._Server, "_series", counting)
    read_table(server, ReadOptions(query=query, types=types, **RANGE | {"step": "10m"}))
    assert steps == [59]


def test_a_saved_answer_gives_the_same_rows(server, tmp_path):
    asked = {"start": RANGE["since"], "end": RANGE["until"], "step": RANGE["step"]}
    fields = {"query": "probe_rtt_seconds", **asked}
    (tmp_path / "saved.json").write_bytes(urllib3.request("GET", f"{server}/api/v1/query_range", fields=fields).data)
    flags = [f"--{name}={value}" for name, value in asked.items()]
    printed = subprocess.check_output(["promtool", "query", "range", "-o", "json", *flags, server, fields["query"]])
    (tmp_path / "promtool.json").write_bytes(printed)
    for name in ("saved.json", "promtool.json"):
        assert read_table(tmp_path / name).frame.equals(ask(server, "probe_rtt_seconds"))


def answer(*series, **envelope):
    return json.dumps({"status": "success", "data": {"resultType": "matrix", "result": list(series)}} | envelope)


def series(name, *values, **labels):
    points = [[1_780_000_000 + 60 * n, str(value)] for n, value in enumerate(values)]
    return {"metric": {"__name__": name, **labels}, "values": points}


@pytest.fixture
def saved(tmp_path):
    def read(text):
        (tmp_path / "saved.json").write_text(text)
        return read_table(tmp_path / "saved.json").frame

    return read


def test_saved_counters_gauges_and_gaps(saved):
    rows = saved(
        answer(series("ifHCInOctets", 0, 60, 180, 240, 300, 360, 30, vlan="007"))
        + answer(series("user_count", 5, 3, "NaN", "+Inf", 65535, 2, 1, vlan="007"))
    )
    assert rows.drop("time").to_dict(as_series=False) == {
        "vlan": ["007"] * 7,
        "ifHCInOctets_per_s": [None, 1, 2, 1, 1, 1, None],
        "user_count": [5, 3, None, None, 65535, 2, 1],
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (answer(), "without samples"),
        (answer(series("up", 1))[:-9], "cut off"),
        (answer(series("up", "one")), "no number"),
        (answer(series("up", 1), series("up", 2)), "two values of up"),
        (answer(series("up", 1), warnings=["a store is unreachable"]), "may be incomplete"),
        (answer({"metric": {}, "histograms": [[1, {}]]}), "native histograms"),
        (answer(status="error", errorType="timeout", error="query timed out"), "says: query timed out"),
    ],
)
def test_a_saved_answer_that_cannot_be_used(text, message, saved):
    with pytest.raises(netwhy.NetwhyError, match=message):
        saved(text)


def test_fuzzed_answers_give_rows_or_a_message(saved):
    seeds = range(150 * int(os.environ.get("NETWHY_FUZZ", "1")))
    odd = [
        "",
        "time",
        "a",
        "A",
        "*",
        "^a.*$",
        "netwhy:time",
        "value",
        "__name__",
        "x_total",
        "NaN",
        "1e999",
        1e30,
        -1,
        None,
        [],
    ]
    read = 0
    for seed in seeds:
        rng = random.Random(seed)

        def draw(usual, rng=rng):
            return rng.choice(odd) if rng.random() < 0.1 else usual

        drawn = [
            series(draw("up"), 1, draw(2), **{str(draw("a")): draw(str(n)), str(draw("b")): "x"}) for n in range(3)
        ]
        drawn[0]["values"][0][0] = draw(1_770_000_000)
        try:
            read += saved(answer(*map(draw, drawn))).height > 0
        except netwhy.NetwhyError as error:
            assert not isinstance(error.__cause__, pl.exceptions.PolarsError), seed  # noqa: PT017
    assert read > 0.25 * len(seeds)


def replying(body, status=200, length=None, heard=None, pause=0):
    def handle(link):
        with link.makefile("rb") as stream:
            lines = list(iter(stream.readline, b"\r\n"))
            stream.read(sum(int(line.split()[1]) for line in lines if line.startswith(b"Content-Length")))
        (heard if heard is not None else []).extend(lines)
        link.sendall(f"HTTP/1.0 {status} X\r\nContent-Length: {length or len(body)}\r\n\r\n".encode())
        for piece in body if pause else [body]:
            link.sendall(piece.encode())
            time.sleep(pause)

    return handle


@pytest.mark.parametrize(
    ("metric", "first", "later", "read"),
    [("ifInErrors", [0, 60, 120], [500, 500, 500], 0), ("user_count", [9, 4, 7], [60, 120, 180], 180)],
)
def test_a_named_column_stays_a_rate_or_a_level_in_later_readings(metric, first, later, read, stub):
    options = ReadOptions(query=f"mine = max({metric})", **RANGE)
    for values in (first, later):
        table = read_table(f"http://127.0.0.1:{stub(replying(answer(series('', *values))))}", options)
        options = table.settled
    assert table.frame["mine"][-1] == read


def test_logins_reach_the_server_and_no_output(stub, command, monkeypatch):
    heard, values = [], [random.Random(n).random() for n in range(60)]
    address = f"127.0.0.1:{stub(replying(answer(series('rtt', *values)), heard=heard))}"
    printed = command("diagnose", f"http://noc:hunter2@{address}", "--query", "rtt", "--step", "1m")
    monkeypatch.setenv(PASSWORD, "hunter3")
    printed += command("check", "netwhy-out")
    monkeypatch.setenv(TOKEN, "hunter4")
    ask(f"http://{address}", "rtt")
    logins = [line.split()[2] for line in heard if line.lower().startswith(b"authorization")]
    assert list(dict.fromkeys(logins)) == [
        base64.b64encode(b"noc:hunter2"),
        base64.b64encode(b"noc:hunter3"),
        b"hunter4",
    ]
    assert "hunter" not in printed + "".join(path.read_text("utf-8") for path in Path().rglob("*.*"))


def test_a_secret_goes_to_no_server_that_somebody_else_has_named(stub, command, monkeypatch):
    heard, values = [], [random.Random(n).random() for n in range(60)]
    address = f"http://127.0.0.1:{stub(replying(answer(series('rtt', *values)), heard=heard))}"
    command("diagnose", address, "--query", "rtt", "--step", "1m")
    monkeypatch.setenv("NETWHY_PSEUDONYM_KEY", "another user's")
    monkeypatch.setenv(TOKEN, "hunter4")
    with pytest.raises(netwhy.NetwhyError, match="give the address"):
        command("check", "netwhy-out")
    assert b"hunter4" not in b"".join(heard)
    command("check", "netwhy-out", address)
    assert b"hunter4" in b"".join(heard)


def test_trouble_gives_a_message_without_the_password_and_leaves_results(server, stub, command, free_port, monkeypatch):
    command("diagnose", server, "--query", "probe_rtt_seconds", *(f"--{name}={value}" for name, value in RANGE.items()))
    before, good = {path: path.read_bytes() for path in Path().rglob("*.*")}, answer(series("up", 1, 2))
    monkeypatch.setattr(prometheus_server, "MAX_ANSWER_BYTES", 1000)
    real = int(server.rpartition(":")[2])
    for port, words, message in [
        (free_port(), ["--query", "up"], "Cannot reach .* refused"),
        (free_port(), [], "give --query"),
        (real, ["--query", "no_such_metric"], "has no samples for `no_such_metric`"),
        (real, ["--query", "up{"], "says: .*parse error"),
        (real, ["--query", "up", "--since", "1y", "--step", "1s"], "Change --step"),
        (stub(lambda link: time.sleep(1)), ["--query", "up", "--timeout", "0.2"], "no whole answer in 0.2 s"),
        (stub(replying(good, pause=0.05)), ["--query", "up", "--timeout", "0.2"], "no whole answer in 0.2 s"),
        (stub(replying(good[:50], length=len(good))), ["--query", "up"], "was cut off"),
        (stub(replying(good[:50])), ["--query", "up"], "cut off or damaged"),
        (stub(replying("<html>", 502)), ["--query", "up"], r"no answer of Prometheus \(HTTP 502"),
        (stub(replying("", 401)), ["--query", "up"], "refuses the login"),
        (stub(replying(" " * 2000)), ["--query", "up"], "more than 1 GB"),
    ]:
        address = f"http://noc:hunter2@127.0.0.1:{port}"
        with pytest.raises(netwhy.NetwhyError, match=message) as caught:
            command("diagnose", address, *words)
        assert "hunter2" not in "".join(traceback.format_exception(caught.value))
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before


@pytest.mark.parametrize("login", ["hunter2", "hunter2:"])
def test_a_token_in_place_of_the_user_reaches_the_server_and_no_output(login, stub, command, monkeypatch):
    monkeypatch.delenv(PASSWORD, raising=False)
    heard, values = [], [random.Random(n).random() for n in range(60)]
    address = f"http://{login}@127.0.0.1:{stub(replying(answer(series('rtt', *values)), heard=heard))}"
    printed = command("diagnose", address, "--query", "rtt", "--step", "1m")
    printed += command("check", "netwhy-out", address)
    assert {line.split()[2] for line in heard if line.lower().startswith(b"authorization")} == {
        base64.b64encode(b"hunter2:")
    }
    with pytest.raises(netwhy.NetwhyError) as refusal:
        read_table(f"http://{login}@127.0.0.1:{stub(replying('', 404))}/kpis.csv")
    printed += str(refusal.value)
    assert "hunter" not in printed + "".join(path.read_text("utf-8") for path in Path().rglob("*.*"))
