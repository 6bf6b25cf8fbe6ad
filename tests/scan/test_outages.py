"""Zero, failed and missing results; and the gaps and pauses that are none."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest

import netwhy
from tests.scan.tables import NODE, START, VICTIM, WHEN, day, diagnose, holds, measurements, rules, slowed, where

WAYS = {
    "zero": {"goodput": 0},
    "without users": {"goodput": 0, "users": 0},
    "without a signal": {"goodput": 0, "margin": None},
    "in the worst conditions": {"goodput": 0, "margin": -30},
    "no result": {"goodput": None},
    "nothing at all": {"goodput": None, "margin": None, "users": None},
}


@pytest.fixture(scope="module")
def model():
    return diagnose(measurements()).model


@pytest.mark.parametrize("values", WAYS.values(), ids=WAYS)
def test_a_dead_site_is_a_cause_whatever_its_conditions_say(model, values):
    table = where(measurements(week=1), VICTIM, **values)
    usual = table.filter(~VICTIM)["goodput"].mean()
    for result in (diagnose(table), netwhy.check(model, table)):
        [cause] = result.causes
        assert (cause.rule, cause.kind, cause.team) == ("site = N07", "outage", "network operations")
        assert holds(result, table, VICTIM)
        assert cause.cost.loss == pytest.approx(usual * cause.rows, rel=0.45)


@pytest.mark.parametrize("search", [True, False])
@pytest.mark.parametrize("values", [{"goodput": 0}, {"goodput": None}], ids=["zero", "no result"])
def test_a_check_follows_an_outage(values, search):
    model = diagnose(where(measurements(), VICTIM, **values)).model
    fresh = measurements(week=1)
    for table, status in (
        (where(fresh, VICTIM, **values), "ongoing"),
        (fresh, "fixed"),
        (fresh.filter(~VICTIM), "not observed"),
    ):
        assert [(cause.id, cause.status) for cause in netwhy.check(model, table, search=search).causes] == [(1, status)]


@pytest.mark.parametrize("value", [0, None])
@pytest.mark.parametrize("rows", [day(2) < WHEN, NODE < "N35"], ids=["most of the week", "most sites"])
def test_an_outage_may_cover_most_rows(rows, value):
    table = where(measurements(), rows, goodput=value)
    result = diagnose(table)
    assert len(result.causes) == 1
    assert holds(result, table, rows)


@pytest.mark.parametrize("values", WAYS.values(), ids=WAYS)
def test_a_check_in_which_every_test_fails_alarms(model, values, tmp_path):
    result = netwhy.check(model, where(measurements(week=1, rows=200), pl.lit(True), **values))
    assert [(cause.rule, cause.rows) for cause in result.alarming] == [("all rows", 200)]
    assert result.rows["anomaly"].sum() == 200
    result.save(tmp_path)


def test_a_server_that_fails_a_third_of_its_tests():
    table = where(measurements(), (pl.col("server") == "west") & (pl.int_range(pl.len()) % 3 == 0), goodput=None)
    [cause] = diagnose(table).causes
    assert cause.rule == "server = west"
    assert cause.description.startswith(f"{table['goodput'].null_count()} of its ")
    assert cause.cost.observed / cause.cost.expected == pytest.approx(2 / 3, abs=0.06)


def test_gaps_that_are_scattered_or_by_design_are_no_cause():
    table, place = measurements(), pl.int_range(pl.len())
    pings = (pl.col("server") == "west") | (place % 7 == 0)
    for gaps in (
        where(table, pl.Series(np.random.default_rng(0).random(len(table)) < 0.1), goodput=None),
        where(table, place % 100 >= 70, goodput=None),
        where(table, pings, goodput=None).with_columns(
            test_type=pl.when(pings).then(pl.lit("ping")).otherwise(pl.lit("ftp"))
        ),
    ):
        assert diagnose(gaps).causes == []


def test_a_kpi_that_is_logged_now_and_then_is_no_outage_in_a_check_either():
    unlogged = pl.int_range(pl.len()) % 5 > 0
    model = diagnose(where(measurements(), unlogged, goodput=None)).model
    fresh = where(measurements(week=1), unlogged, goodput=None)
    assert netwhy.check(model, fresh).causes == []
    assert netwhy.check(model, fresh.filter(unlogged).head(4)).causes == []


def test_a_check_follows_missing_results_beside_a_symptom(tmp_path):
    def week(number):
        table, lossy = measurements(week=number), pl.Series(np.random.default_rng(number).random(2500) < 0.04)
        table = table.with_columns(retransmit_pct=np.random.default_rng(number + 9).gamma(2, 0.1, 2500).round(2))
        return where(where(slowed(table, lossy), lossy, retransmit_pct=9.0), VICTIM, goodput=None)

    model = diagnose(week(0), evidence=["retransmit_pct"]).model
    result = netwhy.check(model, week(1))
    assert sorted((cause.rule.split()[0], cause.status) for cause in result.causes) == [
        ("retransmit_pct", "ongoing"),
        ("site", "ongoing"),
    ]
    result.save(tmp_path)


def test_zeros_on_most_rows_are_not_taken_for_normal():
    zero = pl.Series(np.random.default_rng(0).random(2500) < 0.7)
    [cause] = diagnose(where(measurements(), zero, goodput=0)).causes
    assert (cause.rule, cause.rows, cause.unexplained) == ("goodput = 0", zero.sum(), True)


def trace(dips, rows=3000):
    rate = np.random.default_rng(0).lognormal(3, 0.25, rows)
    return pl.DataFrame(
        {"time": [START + timedelta(seconds=s) for s in range(rows)], "goodput": (rate * ~dips).round(2)}
    )


@pytest.mark.parametrize("pause", [2, 10], ids=["short", "as long as the downloads"])
def test_pauses_between_downloads_are_told_from_stalls(pause):
    second = np.arange(3000)
    pauses, stall = second % 20 < pause, (second >= 1500) & (second < 1560)
    paused = diagnose(trace(pauses))
    assert paused.causes == []
    assert paused.rows["anomaly"].sum() < 5
    assert "between downloads" in str(paused)
    [cause] = diagnose(trace(pauses | stall)).causes
    assert cause.rule.startswith("time from 2026-06-01 00:2")


def test_stalls_at_random_are_a_symptom():
    starts = np.random.default_rng(1).random(3000) < 0.02
    result = diagnose(trace(starts | np.roll(starts, 1)))
    assert rules(result) == ["goodput = 0"]
    assert "Unexplained" in str(result)
