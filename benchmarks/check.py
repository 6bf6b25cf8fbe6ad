"""`netwhy check`: its speed from Parquet, and its verdicts on recorded downloads.

Speed: a model is learned from a simulated day of speed tests in which five cells, a server and a device are at fault.
Later days are then checked from Parquet, by the whole command (start-up, rows.csv and the report included) and by
`netwhy.check` alone. Each figure is the best of three runs.

With --shared: on data/tcp-lab, the model learns from the first seven days. The other seven are checked as they were,
and as they were recorded again without their faults.
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import polars as pl

import netwhy
from benchmarks._large import FILE_ROWS, speed_tests
from benchmarks._process import timed

SIZES = (10_000, 1_000_000, 3_000_000)
FAULTY = (
    pl.col("cell").is_in(["C7", "C70", "C700", "C3000", "C4321"])
    | (pl.col("device") == "D7")
    | ((pl.col("server") == "edge-3") & (pl.col("region") == "R2"))
)


def run(shared: Path | None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        _speed(Path(folder))
    if shared is None:
        print("\nThe verdicts on tcp-lab need --shared.")
    else:
        _verdicts(shared / "data" / "tcp-lab")


def _day(number: int, rows: int) -> pl.DataFrame:
    table = speed_tests(rows, seed=number + 1, fault=False, first_day=number)
    return table.with_columns(pl.col("throughput_mbps") * pl.when(FAULTY).then(0.4).otherwise(1))


def _speed(folder: Path) -> None:
    model = netwhy.diagnose(_day(0, 500_000), kpi="throughput_mbps").model
    model.save(folder / "model.json")
    print(
        f"| rows ({len(model.causes)} known causes) | how | wall, s | CPU, s | rows a second |\n|--:|---|--:|--:|--:|"
    )
    for rows in SIZES:
        data = folder / str(rows)
        data.mkdir()
        for day, start in enumerate(range(0, rows, FILE_ROWS), start=1):
            _day(day, min(FILE_ROWS, rows - start)).write_parquet(data / f"day-{day}.parquet")
        command = [sys.executable, "-m", "netwhy", "check", folder / "model.json", data, "--out", folder / "out"]
        call = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL)
        ways = {
            "`netwhy.check(search=False)`": partial(netwhy.check, model, data, search=False),
            "`netwhy check --known-only`": partial(call, [*command, "--known-only"]),
            "`netwhy check`": partial(call, command),
        }
        for name, work in ways.items():
            wall, cpu, _ = timed(work, runs=3)
            print(f"| {rows:,} | {name} | {wall:.2f} | {cpu:.2f} | {rows / wall:,.0f} |", flush=True)


def _verdicts(lab: Path) -> None:
    faulty, clean = (
        pl.read_csv(lab / name, infer_schema_length=None, try_parse_dates=True)
        for name in ("downloads.csv.gz", "clean.csv.gz")
    )
    early = pl.col("time") < pl.min("time").dt.truncate("1d") + pl.duration(days=7)
    model = netwhy.diagnose(faulty.filter(early), kpi="throughput_kbps").model
    checks = [{cause.rule: cause for cause in netwhy.check(model, t.filter(~early)).causes} for t in (faulty, clean)]
    print("\n| id | cause | the second week | the same without faults |\n|--:|---|---|---|")
    for cause in sorted((checks[1] | checks[0]).values(), key=lambda cause: cause.id):
        found = [check.get(cause.rule) for check in checks]
        verdicts = ["-" if one is None else f"{'new, ' * one.new}{one.status}" for one in found]
        print(f"| {cause.id} | `{cause.rule}` | {' | '.join(verdicts)} |")
