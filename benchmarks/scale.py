"""Ten million simulated speed tests by 25 columns, from Parquet: on one machine, and on one and two Dask workers.

One machine is timed as a whole process, with every file written. The cluster runs two sizes, so that the time for
each row can be told from the fixed time; bytes are those that crossed the loopback interface meanwhile.
"""

import json
import tempfile
import time
from pathlib import Path

import netwhy
from benchmarks._large import write_speed_tests
from benchmarks._process import NETWHY, measure

ROWS = 10_000_000
CLUSTER_ROWS = (2_000_000, 6_000_000)


def one_machine(scratch: Path) -> None:
    print("| ten million rows | seconds | peak MB | causes |\n|---|---|---|---|")
    for name, fault in (("one bad cell of 5,000", True), ("healthy", False)):
        folder = write_speed_tests(scratch / "in", ROWS, fault=fault)
        seconds, peak = measure([*NETWHY, "diagnose", folder, "--kpi", "throughput_mbps", "--out", scratch / "out"])
        rules = [cause["rule"] for cause in json.loads((scratch / "out/findings.json").read_text())["causes"]]
        print(f"| {name} | {seconds:.1f} | {peak:,.0f} | {', '.join(rules) or 'none'} |", flush=True)


def on_cluster(folder: Path, workers: int) -> tuple[float, float, str]:
    """Seconds, megabytes moved, and the causes."""
    import psutil
    from distributed import LocalCluster

    def sent() -> int:
        return sum(nic.bytes_sent for name, nic in psutil.net_io_counters(pernic=True).items() if name.startswith("lo"))

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "env": {"POLARS_MAX_THREADS": "1"}}
    with (
        LocalCluster(n_workers=workers, threads_per_worker=1, memory_limit=None, **options) as cluster,
        cluster.get_client() as client,
        tempfile.TemporaryDirectory() as out,
    ):
        began, before = time.perf_counter(), sent()
        result = netwhy.diagnose(folder, "throughput_mbps", cluster=client)
        result.save(Path(out) / "out", rows_to=Path(out) / "rows")
        return time.perf_counter() - began, (sent() - before) / 1e6, ", ".join(cause.rule for cause in result.causes)


def cluster(scratch: Path) -> None:
    print("\n| rows | workers | seconds | MB moved | causes |\n|---|---|---|---|---|")
    for rows in CLUSTER_ROWS:
        folder = write_speed_tests(scratch / str(rows), rows, fault=True)
        for workers in (1, 2):
            seconds, moved, rules = on_cluster(folder, workers)
            print(f"| {rows:,} | {workers} | {seconds:.1f} | {moved:,.0f} | {rules} |", flush=True)


def run(shared: Path | None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        one_machine(Path(scratch))
        cluster(Path(scratch))
