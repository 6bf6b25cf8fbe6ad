"""Counters over time: planted faults recovered, false alarms, a per-cell seasonal median to compare with, and speed.

The simulated tables have 1,000 cells over 4 weeks, with holidays, gaps and a clock change. Two simulators of
different build are used (`netwhy.demo.counters`, and `drifting_counters`), on seeds that played no part in development.
F1 is between a fault's rows and those of its best cause.

The seasonal median is each cell's median at that hour of the day or of the week, less the network's median movement;
a row is flagged beyond so many of the cell's MADs. It gets the best of both cycles and of a linear or logarithmic
scale, and may flag as many healthy rows as netwhy does, or 0.5% of them if that is more.

Traffic that is low from the start and then rises for good cannot be told from growth, so it is counted apart.
With NETWHY_BENCHMARK_CELLS=50000, or another multiple of the usual 5,000, only a table of that size is timed.
"""

import contextlib
import json
import os
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks._process import NETWHY, measure
from netwhy import diagnose
from netwhy.demo import cell_counters, drifting_counters
from netwhy.demo import counters as demo
from netwhy.demo.scoring import recovery, silence_recovery

CELLS, FAULTY_SEEDS, HEALTHY_SEED = 1000, range(9001, 9005), 9301
HOUR = timedelta(hours=1)
SEEN_IN = {"users": "DRB.IPVolDl", "throughput": "throughput", "set-up failures": "accessibility", "drops": "drop_rate"}


@dataclass
class Tally:
    f1: dict
    on_time: dict
    misses: np.ndarray  # faulty rows, and those that netwhy and the seasonal median miss


def run(shared: Path | None) -> None:
    if "NETWHY_BENCHMARK_CELLS" not in os.environ:
        _simulated()
        _healthy()
        if shared:
            _real(shared / "data")
    _speed()


def _simulated():
    tallies = {name: Tally(defaultdict(list), defaultdict(list), np.zeros(3)) for name in ("demo", "second")}
    for seed in FAULTY_SEEDS:
        _demo_faults(seed, tallies["demo"])
        for kpi in drifting_counters.KPIS:
            _second_faults(kpi, seed, tallies["second"])
    print("| simulator | fault | planted | mean F1 | start within two periods |\n|---|---|---|---|---|")
    for name, tally in tallies.items():
        for kind, scores in tally.f1.items():
            print(f"| {name} | {kind} | {len(scores)} | {np.mean(scores):.2f} | {np.mean(tally.on_time[kind]):.0%} |")
    print("\n| simulator | faulty rows missed | by a seasonal median |\n|---|---|---|")
    for name, tally in tallies.items():
        rows, ours, theirs = tally.misses
        print(f"| {name} | {ours / rows:.1%} | {theirs / rows:.1%} |", flush=True)


def _healthy():
    print("\n| simulator | cells | healthy runs without a cause | most rows blamed |\n|---|---|---|---|")
    for name, healthy, cells, runs in (
        ("demo, four KPIs", _demo_healthy, 1000, 5),
        ("second", _second_healthy, 100, 100),
        ("second", _second_healthy, 1000, 20),
        ("second, failures without their attempts", partial(_second_healthy, bare=True), 1000, 10),
        ("second", _second_healthy, 10_000, 5),
    ):
        causes, blamed = np.array([_noise(healthy(cells, HEALTHY_SEED + run)) for run in range(runs)]).T
        print(f"| {name} | {cells:,} | {(causes == 0).sum()} of {runs} | {blamed.max():.2%} |", flush=True)


def _demo(simulated):
    with tempfile.TemporaryDirectory() as folder:
        joins = [Path(folder, "sites.csv"), Path(folder, "changes.csv")]
        simulated.sites.write_csv(joins[0])
        simulated.changes.write_csv(joins[1])
        return diagnose(simulated.counters.drop("fault"), join=joins)


def _demo_healthy(cells, seed):
    return _demo(cell_counters(cells, seed, faults=False))


def _second_healthy(cells, seed, bare=False):
    kpis = drifting_counters.FAILURES if bare else drifting_counters.KPIS
    case = drifting_counters.simulate(kpis[seed % len(kpis)], cells, seed=seed, kinds=[])
    return diagnose(case.table.drop("attempts") if bare else case.table, case.kpi)


def _noise(result):
    return len(result.causes), _blamed(result.rows).mean()


def _blamed(rows):
    return ((rows["anomaly"] == 1) | rows["cause"].is_not_null()).to_numpy()


def _record(tally, kind, began, f1, cause):
    tally.f1[kind].append(f1)
    tally.on_time[kind].append(cause is not None and abs(cause.first_seen - began) <= 2 * HOUR)


def _demo_faults(seed, tally):
    simulated = cell_counters(CELLS, seed)
    result, table = _demo(simulated), simulated.counters
    places = {fault.name: place for place, fault in enumerate(simulated.planted)}
    truth = table["fault"].replace_strict(places, default=-1).to_numpy()
    for place, fault in enumerate(simulated.planted):
        cell, end = simulated.sites["cell"][int(fault.cells[0])], demo.START + fault.end * HOUR
        if fault.what == "rows":
            found = silence_recovery(result.causes, cell, fault.began, end, HOUR)
        else:
            found = recovery(result.causes, result.rows, truth, place)
        _record(tally, fault.name, fault.began, *found)
    for findings in result.findings:
        rows = pl.concat(findings.rows)
        own = [fault.name for fault in simulated.planted if SEEN_IN.get(fault.what) == findings.kpi.name]
        names = table["fault"].gather(rows["netwhy:row"]).fill_null("")
        judged = (names.is_in([*own, ""]) & (names != "chronic")).to_numpy()  # no seasonal median can see that one
        flagged = (rows["netwhy:anomaly"] | rows["netwhy:cause"].is_not_null()).to_numpy()
        rival = _seasonal_medians(rows["cell"], rows["time"], rows["netwhy:observed"], findings.kpi.sign)
        tally.misses += _misses((names != "").to_numpy()[judged], flagged[judged], [own[judged] for own in rival])


def _second_faults(kpi, seed, tally):
    case = drifting_counters.simulate(kpi, CELLS, seed=seed, nameless=seed % 2 == 0)
    result = diagnose(case.table, case.kpi, lower_is_better=case.lower_is_better or None)
    growth = [p for p, fault in enumerate(case.faults) if fault.kind == "early" and kpi in drifting_counters.DEMAND]
    for place, fault in enumerate(case.faults):
        if fault.kind == "stopped":
            cell, end = str(drifting_counters.cell_id(fault.cells[0])), drifting_counters.START + fault.end * HOUR
            found = silence_recovery(result.causes, cell, fault.began, end, HOUR)
        else:
            found = recovery(result.causes, result.rows, case.truth, place)
        _record(tally, fault.kind + ", in traffic" * (place in growth), fault.began, *found)
    table, known = case.table, case.table[case.kpi].is_not_null().to_numpy() & ~np.isin(case.truth, growth)
    rival = _seasonal_medians(table[case.cell], table[case.time], table[case.kpi], -1 if case.lower_is_better else 1)
    tally.misses += _misses(case.truth[known] >= 0, _blamed(result.rows)[known], [own[known] for own in rival])


def _seasonal_medians(cells, times, values, sign):
    """Each row's badness under a daily and a weekly cycle, on the KPI itself and on its logarithm."""
    frame = pl.DataFrame({"cell": cells, "time": times, "value": values.cast(pl.Float64)})
    hour, scores = pl.col("time").dt.hour(), []
    for scale in pl.col("value"), (pl.col("value") + 0.01 * pl.median("value") + 1e-3).log():
        for slot in [hour], [hour, pl.col("time").dt.weekday()]:
            apart = pl.col("apart")
            steps = frame.with_columns(apart=sign * (scale - scale.median().over("cell", *slot)))
            steps = steps.with_columns(apart - apart.median().over("time"))
            mad = pl.max_horizontal(apart.abs().median().over("cell"), 0.5 * apart.abs().mean().over("cell"), 1e-9)
            scores.append(steps.select(-apart / mad).to_series().fill_null(0).to_numpy())
    return scores


def _misses(faulty, flagged, rival_scores):
    false_alarms = max((~faulty).sum() // 200, (flagged & ~faulty).sum())
    theirs = min((score[faulty] < np.sort(score[~faulty])[-false_alarms]).sum() for score in rival_scores)
    return faulty.sum(), (faulty & ~flagged).sum(), theirs


def _real(data):
    print("\n| KPI | causes | of the ten worst sites, among the first ten | loss of those ten under a cause |")
    print("|---|---|---|---|")
    table = pl.read_csv(data / "enodeb-days/august.csv.gz")
    for kpi in "ERAB_Success_Rate", "RRC_Success_Rate":
        result = diagnose(data / "enodeb-days/august.csv.gz", kpi)
        rows = table.select(site="eNodeB ID", lost=(pl.median(kpi) - pl.col(kpi)).clip(0), cause=result.rows["cause"])
        worst = rows.group_by("site").agg(pl.sum("lost")).top_k(10, by="lost")["site"]
        own = rows.filter(pl.col("site").is_in(worst.implode()))
        named, held = own.filter(pl.col("cause") <= 10)["site"].n_unique(), own.drop_nulls("cause")["lost"].sum()
        print(f"| {kpi} | {len(result.causes)} | {named} | {held / own['lost'].sum():.0%} |")


def _speed():
    """Simulated networks of 5,000 cells side by side, in a Parquet file for each day. The last hour is checked."""
    print("\n| command | cells | rows | CPU seconds | wall seconds | peak GB | causes |\n|---|---|---|---|---|---|---|")
    networks = max(1, int(os.environ.get("NETWHY_BENCHMARK_CELLS", 5000)) // 5000)
    with tempfile.TemporaryDirectory() as name, contextlib.chdir(name):
        _write_days(networks)
        for words in (
            ["diagnose", "weeks", "--kpi", "throughput", "--out", "out"],
            ["check", "out", "hour.csv", "--out", "new"],
        ):
            before = sum(os.times()[2:4])
            seconds, megabytes = measure([*NETWHY, *words])
            cpu, found = sum(os.times()[2:4]) - before, json.loads(Path(words[-1], "findings.json").read_text())
            figures = f"{found['rows']['read']:,} | {cpu:.1f} | {seconds:.1f} | {megabytes * 2**20 / 1e9:.2f}"
            print(f"| {words[0]} | {5000 * networks:,} | {figures} | {len(found['causes'])} |", flush=True)


def _write_days(networks):
    table = pl.concat(
        cell_counters(5000, seed).counters.drop("fault").with_columns(pl.col("cell") + f"-{seed}")
        for seed in range(networks)
    )
    last, day = pl.col("time") == table["time"].max(), pl.col("time").dt.date()
    table.filter(last).write_csv("hour.csv")
    Path("weeks").mkdir()
    for date in table.select(day.unique()).to_series():
        table.filter(day == date, ~last).write_parquet(f"weeks/{date}.parquet")
