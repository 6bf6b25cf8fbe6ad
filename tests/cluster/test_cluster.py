"""A real scheduler and two worker processes on loopback."""

import os
import signal
import socket
import subprocess
import sys
from datetime import datetime

import polars as pl
import pytest

import netwhy
from netwhy import NetwhyError
from netwhy.cluster.connecting import spread
from netwhy.demo import cell_counters, drive_test
from netwhy.demo.town import KPI as TOWN_KPI
from netwhy.demo.town import town_drive

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        cluster.get_client() as client,
    ):
        yield client


@pytest.fixture
def days(tmp_path, monkeypatch):
    """The simulated drive test as four Parquet files, each a piece."""
    monkeypatch.setattr("netwhy.pipeline.load.PART_ROWS", 1000)
    (tmp_path / "in").mkdir()
    for number, piece in enumerate(drive_test().iter_slices(1000)):
        piece.write_parquet(tmp_path / "in" / f"{number}.parquet")
    return tmp_path / "in"


def causes(result):
    return [(cause.rule, cause.rows, [evidence.column for evidence in cause.evidence]) for cause in result.causes]


def test_parts_keep_their_order_through_every_operation(client):
    parts = spread(client, [1, 2, 3, 4, 5])
    squares = parts.map(lambda number: number**2)
    assert list(parts.beside(squares)) == [(1, 1), (2, 4), (3, 9), (4, 16), (5, 25)]
    assert squares.total(float) == 55
    assert squares.numbered().gather(sum) == [1, 5, 11, 19, 29]
    assert list(parts.regroup(lambda number: [number, -number, 0], 3)) == [
        (1, 2, 3, 4, 5),
        (-1, -2, -3, -4, -5),
        (0,) * 5,
    ]


@pytest.mark.parametrize("settings", [{}, {"method": "ttrees"}, {"by": "bandwidth_mhz", "where": "sinr_db > 0"}])
def test_a_cluster_finds_what_one_machine_finds(client, days, settings):
    alone, together = (netwhy.diagnose(days, cluster=cluster, **settings) for cluster in (None, client))
    assert causes(together) == causes(alone) != []
    assert together.rows.drop("score", "expected", "file").equals(alone.rows.drop("score", "expected", "file"))


def test_counters_are_diagnosed_and_checked_as_on_one_machine(client, tmp_path, monkeypatch):
    monkeypatch.setattr("netwhy.pipeline.load.PART_ROWS", 7000)
    monkeypatch.setattr("netwhy.methods.counters.panel.BLOCK_ROWS", 9000)
    simulated, late = cell_counters(), pl.col("time") >= datetime(2026, 4, 1)
    joins = [tmp_path / "sites.csv", tmp_path / "changes.csv"]
    simulated.sites.write_csv(joins[0])
    simulated.changes.write_csv(joins[1])
    for name, wanted in ("weeks", ~late), ("days", late):
        simulated.counters.filter(wanted).drop("fault").write_parquet(tmp_path / f"{name}.parquet")

    def both(cluster):
        result = netwhy.diagnose(tmp_path / "weeks.parquet", ["throughput", "drop_rate"], join=joins, cluster=cluster)
        return result, netwhy.check(result.model, tmp_path / "days.parquet", cluster=cluster)

    for alone, together in zip(both(None), both(client), strict=True):
        assert causes(together) == causes(alone)
        assert {"stopped reporting", "lasting change", "chronic"} <= {cause.kind for cause in together.causes}
        assert [cause.status for cause in together.causes] == [cause.status for cause in alone.causes]
        assert together.rows.equals(alone.rows)
        assert str(together) == str(alone)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="this system sets no affinity")
def test_a_local_cluster_has_a_worker_for_each_core_that_may_be_used():
    script = (
        "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n"
        "from netwhy.cluster.connecting import connect\n"
        "print(list(connect('local').nthreads().values()))"
    )
    environment = {name: value for name, value in os.environ.items() if name != "POLARS_MAX_THREADS"}
    assert subprocess.check_output([sys.executable, "-c", script], text=True, env=environment).strip() == "[1]"


def test_workers_write_the_rows_as_parquet(client, days, tmp_path):
    result = netwhy.diagnose(days, cluster=client)
    result.save(tmp_path / "out", rows_to=tmp_path / "rows")
    assert len(list((tmp_path / "rows").glob("*.parquet"))) == 4
    assert pl.read_parquet(tmp_path / "rows")["cause"].equals(result.rows["cause"])
    assert not (tmp_path / "out/rows.csv").exists()


def test_check_runs_on_a_cluster(client, days):
    model = netwhy.diagnose(days).model
    assert causes(netwhy.check(model, days, cluster=client)) == causes(netwhy.check(model, days)) != []


def test_a_workers_error_reaches_the_user(client, days):
    with pytest.raises(NetwhyError, match="Did you mean 'sinr_db'"):
        netwhy.diagnose(days, cluster=client, where="sinr_d > 0")


def test_the_result_is_the_same_when_a_worker_is_killed_in_mid_run(client, days):
    killed = []

    def kill_one(step):
        if step.startswith(("Learning", "Searching")):
            client.wait_for_workers(2, timeout=60)
            killed.append(min(client.run(os.getpid).values()))
            os.kill(killed[-1], signal.SIGKILL)

    result = netwhy.diagnose(days, cluster=client.scheduler.address, progress=kill_one)
    assert len(set(killed)) == 2
    assert causes(result) == causes(netwhy.diagnose(days))


def test_an_address_without_a_scheduler_is_named(days, monkeypatch, unused_port):
    monkeypatch.setattr("netwhy.cluster.connecting.PATIENCE", 1)
    with pytest.raises(NetwhyError, match="Cannot reach a Dask scheduler"):
        netwhy.diagnose(days, cluster=f"tcp://127.0.0.1:{unused_port}")


@pytest.fixture
def unused_port():
    """Bound, so that nothing else can take it, but not listening."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def test_rows_go_to_a_url_too_but_never_beside_older_ones(days, tmp_path):
    result = netwhy.diagnose(days)
    for target in ((tmp_path / "store").as_uri(), tmp_path / "folder"):
        result.save(tmp_path / "out", rows_to=target)
        with pytest.raises(NetwhyError, match="it is not empty"):
            result.save(tmp_path / "out", rows_to=target)
    assert pl.read_parquet(tmp_path / "store").equals(pl.read_parquet(tmp_path / "folder"))


def test_radio_causes_are_the_same_on_a_cluster(client, tmp_path):
    drive = town_drive(5)
    drive.sites.write_csv(tmp_path / "sites.csv")
    (tmp_path / "in").mkdir()
    for number, piece in enumerate(drive.log.iter_slices(1300)):
        piece.write_parquet(tmp_path / "in" / f"{number}.parquet")
    here, there = (
        netwhy.diagnose(tmp_path / "in", TOWN_KPI, join=tmp_path / "sites.csv", cluster=own) for own in (None, client)
    )
    assert {"ping-pong", "off air", "fallback"} <= {cause.kind for cause in there.causes}
    assert causes(there) == causes(here)
