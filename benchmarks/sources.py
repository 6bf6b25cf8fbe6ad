"""How long reading from a live PostgreSQL and a live Prometheus takes, against what a user would write instead.

The servers run on loopback and hold simulated data. Each figure is from the quickest of three runs, in a process that
has imported everything: the seconds until the frame is there, and in brackets the CPU seconds of the client alone.
"""

import json
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import urlopen

import numpy as np
import pandas as pd
import polars as pl
import psycopg
import sqlalchemy

from benchmarks import _servers
from benchmarks._process import timed
from benchmarks.reading import simulated
from netwhy.tables import ReadOptions, read_table

ROWS, COLUMNS = 50_000, 25
SERIES, DAYS, SCRAPE, STEP = 100, 7, 300, 900
SQL_TYPES = {pl.Datetime: "timestamptz", pl.String: "text", pl.Int64: "bigint", pl.Float64: "float8"}


def line(title: str, ours: Callable[[], object], *others: Callable[[], object]) -> None:
    timings = [timed(read, runs=3) for read in (ours, *others)]
    figures = " | ".join(f"{one.wall:.2f} ({one.cpu:.2f})" for one in timings)
    ratio = timings[0].wall / min(one.wall for one in timings[1:])
    rows = {len(getattr(one.result, "frame", one.result)) for one in timings}
    print(f"| {title} | {' or '.join(f'{count:,}' for count in rows)} | {figures} | {ratio:.2f} |", flush=True)


def fill(connection: psycopg.Connection, frame: pl.DataFrame) -> None:
    columns = ", ".join(f"{name} {SQL_TYPES[kind.base_type()]}" for name, kind in frame.schema.items())
    connection.execute(f"drop table if exists kpis; create unlogged table kpis ({columns})")
    with connection.cursor().copy("copy kpis from stdin (format csv)") as copy:
        copy.write(frame.write_csv(include_header=False))
    connection.execute("vacuum analyze kpis")


def from_postgresql() -> None:
    print("| PostgreSQL (simulated) | rows | netwhy | pandas.read_sql | polars.read_database | ratio to the quicker |")
    print("|---|--:|--:|--:|--:|--:|")
    with _servers.postgresql("secret") as connection:
        address, query = f"postgresql+psycopg://noc:secret@127.0.0.1:{connection.info.port}/postgres", "table kpis"
        engine = sqlalchemy.create_engine(address, poolclass=sqlalchemy.NullPool)
        for rows in (ROWS, 10 * ROWS):
            fill(connection, simulated(rows, COLUMNS))
            ours = partial(read_table, address, ReadOptions(query=query))
            others = (partial(read, query, engine) for read in (pd.read_sql, pl.read_database))
            line(f"{COLUMNS} columns", ours, *others)


def exposition(times: range) -> Iterator[str]:
    """A gauge and a counter for each port. A tenth of the ports is in the region `a`."""
    rng = np.random.default_rng(0)
    for port in range(10 * SERIES):
        labels = f'{{region="{"ab"[port >= SERIES]}",router="r{port // 20}",port="{port % 20}"}}'
        delays, octets = rng.lognormal(-4, 0.3, len(times)).round(6), rng.integers(10**8, size=len(times)).cumsum()
        for name, values in (("rtt_seconds", delays), ("rx_bytes_total", octets)):
            yield "".join(f"{name}{labels} {value} {at}\n" for value, at in zip(values.tolist(), times, strict=True))


def by_hand(address: str, query: str, start: int, end: int) -> pd.DataFrame:
    asked = urlencode({"query": query, "start": start, "end": end, "step": STEP})
    with urlopen(f"{address}/api/v1/query_range?{asked}") as answer:
        series = json.load(answer)["data"]["result"]
    frame = pd.DataFrame(
        [{**one["metric"], "time": at, "value": value} for one in series for at, value in one["values"]]
    )
    return frame.assign(time=pd.to_datetime(frame["time"], unit="s"), value=frame["value"].astype(float))


def from_prometheus() -> None:
    """By hand, the query is the one that gives netwhy's figures: a gauge's mean over each step, or a counter's rate."""
    print("| Prometheus (simulated) | rows | netwhy | urllib, json and pandas | ratio |\n|---|--:|--:|--:|--:|")
    end = (int(time.time()) // STEP - 16) * STEP
    start = end - DAYS * 86_400
    with _servers.prometheus(exposition(range(start - STEP, end + 1, SCRAPE))) as address:
        for kind, name, function in (("gauge", "rtt_seconds", "avg_over_time"), ("counter", "rx_bytes_total", "rate")):
            for count, query in ((SERIES, name + '{region="a"}'), (10 * SERIES, name)):
                ours = partial(read_table, address, ReadOptions(query=query, until=str(end)))
                theirs = partial(by_hand, address, f"{function}({query}[{STEP}s])", start, end)
                line(f"{count:,} series of a {kind}, {DAYS} days", ours, theirs)


def run(shared: Path | None) -> None:
    from_postgresql() if _servers.INITDB else print("PostgreSQL's server is not installed.")
    print()
    from_prometheus() if _servers.HAS_PROMETHEUS else print("Prometheus is not installed.")
