"""The rules that hold a change, and changes that were made on purpose."""

import re
from datetime import UTC, timedelta
from itertools import product

import numpy as np
import polars as pl
import pytest

import netwhy
from netwhy.demo import drive_test
from netwhy.demo.comparisons import START, hourly_cells, laps

RATE = "throughput_mbps"
MIDDLE = START + timedelta(days=2)
CELLS, LATER = hourly_cells(1, days=4), pl.col("time") >= MIDDLE


def scaled(table, *changes, column=RATE):
    for where, factor in changes:
        table = table.with_columns(
            (pl.col(column) * pl.when(where).then(factor).otherwise(1)).cast(table[column].dtype)
        )
    return table


def cell(name):
    return pl.col("cell") == name


def rules(found):
    return [one.rule for one in found]


def test_what_was_always_bad_is_no_change_and_improvements_are_apart():
    table = scaled(CELLS, (cell("C001"), 0.2), (cell("C007") & LATER, 0.5), (cell("C009") & LATER, 2))
    result = netwhy.compare(table, kpi=RATE, at=MIDDLE)
    assert (rules(result.causes), rules(result.gap.improvements)) == (["cell = C007"], ["cell = C009"])
    assert result.rows["cause"].is_not_null().to_list() == table.select(cell("C007") & LATER).to_series().to_list()


@pytest.mark.parametrize(
    ("where", "rule"), [(pl.col("vendor") == "north", "vendor = north"), (pl.lit(True), "time since 2026-03-04 00:00")]
)
def test_a_wide_change_is_one_rule_and_hides_no_deeper_one(where, rule):
    table = scaled(CELLS, (where & LATER, 0.6), (cell("C008") & LATER, 0.3))
    assert rules(netwhy.compare(table, kpi=RATE, at=MIDDLE).causes) == [rule, "cell = C008"]


def test_a_dead_cell_is_not_excused_by_its_own_load():
    dead = (cell("C007") & LATER, 0)
    table = scaled(scaled(CELLS, dead), dead, column="attempts")
    assert rules(netwhy.compare(table, kpi=RATE, at=MIDDLE).causes) == ["cell = C007"]


def test_a_cell_without_rows_is_named():
    result = netwhy.compare(CELLS.filter(~(cell("C007") & LATER)), kpi=RATE, at=MIDDLE)
    assert "cell = C007 had" in repr(result)


def test_like_periods_have_no_cause():
    results = [netwhy.compare(laps(seed, rows=800), laps(seed, rows=800, day=1)) for seed in range(4)]
    results += [netwhy.compare(hourly_cells(seed, days=4), kpi="failures / attempts", at=MIDDLE) for seed in range(4)]
    assert sum(bool(result.causes) for result in results) <= 1


def test_the_faults_of_a_drive_come_with_their_evidence_even_without_a_scope():
    causes = netwhy.compare(drive_test(faults=False), drive_test()).causes
    evidence = {cause.terms[0].column: cause.evidence[0].column for cause in causes}
    assert evidence.items() >= {"site": "retransmit_pct", "device": "rwnd_kb", "ttfb_ms": "ttfb_ms"}.items()


def test_a_table_of_totals_needs_no_options():
    """Numbers as attributes, epoch seconds under any name, one minute after the split, and an earlier burst."""
    rng, first = np.random.default_rng(0), int(START.replace(tzinfo=UTC).timestamp())
    keys = product(range(first, first + 660, 60), range(1, 6), (500, 1200, 2000, 4500), (0, 1))
    table = pl.DataFrame(list(keys), ["min", "cdn", "bitrate", "p2p"], orient="row")
    hit = table.select(
        (pl.col("bitrate") == 2000) & (pl.col("p2p") == 1) & pl.col("min").is_in([first + 120, first + 600])
    )
    trials = rng.integers(3, 900, len(table))
    table = table.with_columns(value=rng.binomial(trials, 0.02 + 0.2 * hit.to_series().to_numpy()), cnt=trials)
    result = netwhy.compare(table, kpi="value/cnt", lower_is_better=True, at=START + timedelta(minutes=10))
    assert rules(result.causes) == ["bitrate = 2000 and p2p = 1"]


def test_two_snapshots_are_compared_element_by_element():
    first, second = (CELLS.filter(time=START + timedelta(days=day)).drop("time") for day in (0, 1))
    assert rules(netwhy.compare(first, scaled(second, (cell("C005"), 0.2)).reverse(), kpi=RATE).causes) == [
        "cell = C005"
    ]


def test_passed_or_failed_is_a_count():
    rng = np.random.default_rng(0)
    first, second = (laps(1, day=day).with_columns(draw=rng.random(2000)) for day in (0, 1))
    rates = 0.03, pl.when(pl.col("server") == "ams").then(0.3).otherwise(0.03)
    sides = (
        side.select("time", "server", failed=pl.col("draw") < rate)
        for side, rate in zip((first, second), rates, strict=True)
    )
    assert rules(netwhy.compare(*sides, kpi="failed").causes) == ["server = ams"]


@pytest.mark.parametrize(("name", "option"), [("forecast", None), ("plan", "plan")])
def test_a_forecast_can_be_the_reference(name, option):
    noise = np.random.default_rng(0).lognormal(0, 0.1, len(CELLS))
    table = CELLS.select("time", "cell", RATE, (pl.col(RATE) * noise).alias(name))
    result = netwhy.compare(table := scaled(table, (cell("C003"), 0.6)), kpi=RATE, reference=option)
    assert rules(result.causes) == ["cell = C003"]
    assert result.gap.like_for_like == pytest.approx(table[RATE].mean() - table[name].mean())


@pytest.fixture(scope="module")
def eventful():
    """Eight office cells are changed just before a holiday empties the offices, in a network that slows anyway."""
    when = START + timedelta(days=9)
    return hourly_cells(3, cells=75, eventful=True), when, (pl.col("cell") < "C008") & (pl.col("time") >= when)


@pytest.mark.parametrize(("factor", "outcome"), [(0.75, "harmed"), (1, "unclear"), (1.25, "helped")])
def test_a_change_is_held_against_like_elements(eventful, factor, outcome):
    table, when, changed = eventful
    release = pl.when(changed).then(pl.lit("R2")).otherwise(pl.lit("R1"))
    result = netwhy.compare(scaled(table, (changed, factor)).with_columns(release=release), kpi=RATE, at=when)
    (effect,) = result.gap.effects
    assert (effect.outcome, effect.changed, effect.change, effect.since) == (outcome, 8, "from R1 to R2", when)
    assert effect.observed / effect.expected == pytest.approx(factor, abs=0.05)
    assert ("release = R2" in rules(result.causes)) == (outcome == "harmed")


def test_a_joined_log_says_when_and_where(eventful, tmp_path):
    table, when, changed = eventful
    log = {"time": when, "cell": [f"C00{n}" for n in range(8)], "parameter": "tilt", "old value": 4, "new value": 6}
    pl.DataFrame(log).write_csv(tmp_path / "log.csv")
    result = netwhy.compare(scaled(table, (changed, 1.25)), kpi=RATE, join=tmp_path / "log.csv")
    assert repr(result).startswith("Changing tilt from 4 to 6 helped")


def test_a_few_dreadful_rows_that_ruin_an_elements_mean_are_not_hidden():
    rng = np.random.default_rng(0)
    table = CELLS.select("time", "cell", success_rate=100 - rng.lognormal(-1.5, 0.5, len(CELLS)))
    dreadful = cell("C007") & LATER & (pl.col("time").dt.hour() % 11 == 0)
    result = netwhy.compare(scaled(table, (dreadful, 0.8), column="success_rate"), kpi="success_rate", at=MIDDLE)
    assert rules(result.causes) == ["cell = C007"]


def test_a_repair_does_not_hide_a_few_dreadful_rows_elsewhere():
    rng = np.random.default_rng(0)
    table = CELLS.select("time", "cell", success_rate=100 - rng.lognormal(-1.5, 0.5, len(CELLS)))
    hours = pl.col("time").dt.hour() % 11 == 0
    changes = (cell("C007") & LATER & hours, 0.9), (cell("C020") & ~LATER & hours, 0.8)
    result = netwhy.compare(scaled(table, *changes, column="success_rate"), kpi="success_rate", at=MIDDLE)
    assert (rules(result.causes), rules(result.gap.improvements)) == (["cell = C007"], ["cell = C020"])
    assert "Most for the worse: C007 (99.7" in str(result)


def test_rows_that_only_lost_less_than_the_rest_are_no_improvement():
    later = scaled(laps(1, day=1), (pl.lit(True), 0.3), (pl.col("longitude") > 11.02, 1.8))
    result = netwhy.compare(laps(1).drop("cell"), later.drop("cell"))
    assert result.causes
    assert result.gap.improvements == []


@pytest.mark.parametrize("factor", [0.2, 5])
def test_a_direction_that_nothing_tells_is_examined(factor):
    table = scaled(CELLS, (cell("C007") & LATER, factor)).select("time", "cell", zork=RATE)
    assert rules(netwhy.compare(table, kpi="zork", at=MIDDLE).causes) == ["cell = C007"]


def test_two_faults_in_most_of_the_traffic_are_not_taken_for_all_rows():
    table = CELLS.with_columns(
        band=pl.col("cell").str.slice(-1).cast(int).mod(3).replace_strict({0: "L8", 1: "L18", 2: "L26"})
    )
    table = scaled(table, ((pl.col("band") == "L8") & LATER, 0.3), ((pl.col("band") == "L18") & LATER, 0.3))
    assert sorted(rules(netwhy.compare(table, kpi=RATE, at=MIDDLE).causes)) == ["band = L18", "band = L8"]


def test_freaks_of_heavy_tailed_noise_are_no_causes():
    def healthy(seed):
        noise = np.random.default_rng(seed).standard_t(2, len(CELLS)).clip(-60, 60)
        return CELLS.select("time", "cell", pl.col(RATE) * np.exp(0.15 * noise))

    assert sum(bool(netwhy.compare(healthy(seed), kpi=RATE, at=MIDDLE).causes) for seed in range(10)) <= 1


@pytest.mark.parametrize(("noise", "causes"), [(0.4, ["cell = C007"]), (1.8, [])])
def test_one_dreadful_hour_counts_only_where_noise_brings_none_like_it(noise, causes):
    failing = np.random.default_rng(0).lognormal(-2, noise, len(CELLS)).clip(0, 100)
    table = CELLS.select("time", "cell", success_rate=100 - failing)
    outage = cell("C007") & (pl.col("time") == MIDDLE + timedelta(hours=5)), 0
    result = netwhy.compare(scaled(table, outage, column="success_rate"), kpi="success_rate", at=MIDDLE)
    assert rules(result.causes) == causes
    assert ("No cause for C007" in str(result)) == (not causes)


def test_the_largest_fall_of_an_element_that_was_always_erratic_comes_with_its_reason():
    rng = np.random.default_rng(0)
    erratic = pl.when(cell("C007")).then(pl.Series(rng.uniform(0, 20, len(CELLS))) + 3 * LATER).otherwise(0)
    table = CELLS.select("time", "cell", success_rate=100 - erratic - rng.lognormal(-1.5, 0.5, len(CELLS)))
    result = netwhy.compare(table, kpi="success_rate", at=MIDDLE)
    assert result.causes == []
    assert re.search(r"Most for the worse: C007 .* No cause for C007[^:]*: such swings were usual there", str(result))


def test_no_reason_is_given_against_a_short_fall_that_is_a_cause():
    short = cell("C007") & LATER & (pl.col("time") < MIDDLE + timedelta(hours=10))
    result = netwhy.compare(scaled(CELLS, (short, 0.1)), kpi=RATE, at=MIDDLE)
    assert result.causes[0].rule.startswith("cell = C007")
    assert "No cause for C007" not in str(result)


def test_a_few_spikes_ruin_one_of_ten_cells():
    table = CELLS.filter(pl.col("cell") < "C010").select("time", "cell", latency_ms=600 / pl.col(RATE))
    spikes = cell("C007") & pl.col("time").is_in([MIDDLE + timedelta(hours=hour) for hour in (3, 20, 41)])
    result = netwhy.compare(scaled(table, (spikes, 50), column="latency_ms"), kpi="latency_ms", at=MIDDLE)
    assert rules(result.causes) == ["cell = C007"]


@pytest.mark.parametrize("usual", [0.0003, 0.002])
def test_a_cell_that_hardly_failed_before_is_found(usual):
    rng, calls = np.random.default_rng(1), 100_000
    cells, seconds = rng.integers(0, 50, calls), np.sort(rng.integers(0, 4 * 86_400, calls))
    dropped = rng.random(calls) < np.where((cells == 7) & (seconds >= 2 * 86_400), 0.04, usual)
    table = pl.DataFrame({"time": seconds, "cell": cells, "dropped": dropped.astype(int)}).with_columns(
        time=START + pl.duration(seconds="time"), cell=pl.format("C{}", "cell")
    )
    assert rules(netwhy.compare(table, kpi="dropped", at=MIDDLE).causes) == ["cell = C7"]
