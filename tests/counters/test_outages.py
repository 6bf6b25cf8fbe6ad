"""Plain faults that no engineer would miss, however wide, short or erratic they are."""

from functools import cache

import numpy as np
import polars as pl
import pytest

from netwhy import check, diagnose
from tests.counters.network import at, healthy, rules, scaled, where

SUCCESS = "100 * succ / att"
LOSSES = {"traffic_gb": {"traffic_gb": 0.4}, "throughput_mbps": {"throughput_mbps": 0.4}, SUCCESS: {"succ": 0.7}}
NUMBER = pl.col("cell").str.slice(1).cast(int)
WHOLE = healthy(cells=30, hours=360).with_columns(vendor=pl.when(NUMBER < 18).then(pl.lit("A")).otherwise(pl.lit("B")))
TABLE, LAST_DAY, NOON = WHOLE.filter(where(0, 336)), WHOLE.filter(where(336)), WHOLE.filter(where(348, 349))
BIG = "C01"


@cache
def model(kpi):
    return diagnose(TABLE, kpi).model


def found(kpi, fresh):
    return rules(check(model(kpi), fresh, remember=False))


@pytest.mark.parametrize("kpi", LOSSES)
def test_the_larger_vendor_fails_for_most_of_the_time(kpi):
    table = scaled(TABLE, where(106, vendor="A"), **LOSSES[kpi])
    assert rules(diagnose(table, kpi)) == ["vendor = A and time since 2026-06-05 10:00"]
    assert found(kpi, scaled(LAST_DAY, where(vendor="A"), **LOSSES[kpi])) == ["vendor = A"]


@pytest.mark.parametrize("kpi", LOSSES)
def test_the_whole_network_fails_for_an_afternoon(kpi):
    [cause] = diagnose(scaled(TABLE, where(228, 234), **LOSSES[kpi]), kpi).causes
    assert (cause.rule, cause.rows, cause.unexplained) == ("time from 2026-06-10 12:00 to 2026-06-10 18:00", 180, False)
    assert found(kpi, scaled(LAST_DAY, where(348), **LOSSES[kpi])) == ["time since 2026-06-15 12:00"]


def test_a_holiday_is_no_fault_but_a_day_without_traffic_is():
    assert found("traffic_gb", scaled(LAST_DAY, where(), traffic_gb=0.5)) == []
    assert found("traffic_gb", scaled(LAST_DAY, where(), traffic_gb=0.05)) == ["time since 2026-06-15 00:00"]


def test_the_larger_vendor_falls_silent():
    assert rules(diagnose(TABLE.filter(~where(300, vendor="A")), "traffic_gb")) == [
        "vendor = A and time since 2026-06-13 12:00"
    ]
    assert found("traffic_gb", NOON.filter(vendor="B")) == ["vendor = A"]


def test_no_attempts_anywhere_until_the_end():
    [cause] = diagnose(scaled(TABLE, where(330), att=0, succ=0), SUCCESS).causes
    assert (cause.rule, cause.kind, cause.rows) == ("time since 2026-06-14 18:00", "sleeping", 180)


def test_an_element_that_never_has_a_value():
    assert rules(diagnose(scaled(TABLE, where(cell=BIG), att=0, succ=0), SUCCESS)) == [f"cell = {BIG}"]


def test_a_cell_that_sleeps_each_night_is_not_silent_in_a_check():
    awake = ~((NUMBER < 9) & (pl.col("time").dt.hour() < 7))
    assert check(diagnose(TABLE.filter(awake), "traffic_gb").model, LAST_DAY.filter(awake), remember=False).causes == []


@pytest.mark.parametrize("kpi", LOSSES)
def test_one_severe_period_is_enough(kpi):
    worse = {name: factor**2 for name, factor in LOSSES[kpi].items()}
    table = scaled(TABLE, where(108, 109, cell=BIG), **worse)
    assert rules(diagnose(table, kpi)) == [f"cell = {BIG} and time from 2026-06-05 12:00 to 2026-06-05 13:00"]
    assert found(kpi, scaled(NOON, where(cell=BIG), **worse)) == [f"cell = {BIG}"]
    assert found(kpi, NOON) == []


@pytest.mark.parametrize("kpi", LOSSES)
def test_an_erratic_cell_is_not_excused_by_its_own_noise(kpi):
    hit = where(cell=BIG) & pl.Series(np.random.default_rng(1).random(len(TABLE)) < 0.3)
    result = diagnose(scaled(TABLE, hit, **{name: factor**2 for name, factor in LOSSES[kpi].items()}), kpi)
    [cause] = result.causes
    truth = TABLE.select(hit).to_series()
    assert (cause.terms[0].values, cause.kind) == ((BIG,), "recurring")
    assert (result.rows["cause"].is_not_null() != truth).sum() <= truth.sum() / 10


@pytest.mark.parametrize("grown", [where(100, cell=BIG), where(100, vendor="A"), where(100)])
def test_a_lasting_rise_is_growth(grown):
    assert (
        rules(diagnose(scaled(TABLE, grown, traffic_gb=2, throughput_mbps=2), ["traffic_gb", "throughput_mbps"])) == []
    )


def test_a_vendor_that_fails_all_along():
    assert rules(diagnose(scaled(TABLE, where(vendor="A"), succ=0.9), SUCCESS)) == ["vendor = A"]


def test_a_rule_may_list_values_beside_other_terms():
    table = healthy(cells=96, hours=120).with_columns(band=pl.lit("B") + (NUMBER % 3).cast(str))
    hit = where(80, region=["R0", "R3"], band="B1")
    [cause] = diagnose(scaled(table, hit, throughput_mbps=0.5), "throughput_mbps").causes
    assert {term.text() for term in cause.terms} == {"region in (R0, R3)", "band = B1", "time since 2026-06-04 08:00"}


def test_a_site_that_fails_in_two_kpis_is_one_incident():
    table, kpis = scaled(WHOLE, where(250, site="S04"), throughput_mbps=0.4, succ=0.8), ["throughput_mbps", SUCCESS]
    result = diagnose(table.filter(where(0, 336)), kpis)
    [cause] = result.causes
    assert (cause.rule, cause.also_in) == ("site = S04 and time since 2026-06-11 10:00", [SUCCESS])
    assert f"{SUCCESS} is hit by cause 1, listed under another KPI." in repr(result)
    assert pl.concat(result.findings[1].rows)["netwhy:cause"].count() == cause.rows
    later = check(result.model, table.filter(where(336)), remember=False)
    assert [(one.id, one.status, one.new) for one in later.causes] == [(1, "ongoing", False)]


def test_a_known_cause_that_spreads_to_another_kpi_is_news():
    table = scaled(WHOLE, where(250, site="S04"), throughput_mbps=0.4)
    known = diagnose(table.filter(where(0, 336)), ["throughput_mbps", SUCCESS]).model
    later = check(known, scaled(table.filter(where(336)), where(site="S04"), succ=0.8), remember=False)
    assert sorted((one.id, one.new) for one in later.causes) == [(1, False), (2, True)]


def test_a_cap_keeps_the_costliest_and_says_what_it_leaves(monkeypatch):
    monkeypatch.setattr("netwhy.methods.counters.marking.MOST_CAUSES", 1)
    table = scaled(scaled(TABLE, where(100, 110, cell=BIG), traffic_gb=0), where(200, 260, cell="C00"), traffic_gb=0)
    result = diagnose(table, "traffic_gb")
    assert [cause.terms[0].values for cause in result.causes] == [(BIG,)]
    assert any("1 more have" in note for note in result.findings[0].notes)


def test_the_worst_of_a_few_links():
    table = healthy(cells=6, hours=48).drop("site", "region")
    assert rules(diagnose(table, "throughput_mbps")) == []
    assert rules(diagnose(scaled(table, where(cell=BIG), throughput_mbps=0.2), "throughput_mbps")) == [f"cell = {BIG}"]


def test_no_attempts_anywhere_in_a_check():
    assert check(model(SUCCESS), scaled(LAST_DAY, where(), att=0, succ=0), remember=False).alarming


@pytest.mark.parametrize("scope", [{"site": "S04"}, {}])
def test_elements_that_flap_together_are_one_cause(scope):
    hit = where(**scope) & pl.col("time").is_in([at(hour) for hour in (30, 31, 85, 130, 131, 132, 200, 255, 256, 301)])
    [cause] = diagnose(scaled(TABLE, hit, throughput_mbps=0.1), "throughput_mbps").causes
    assert cause.rule == "site = S04 and " * bool(scope) + "time since 2026-06-02 06:00"
    assert (cause.kind, cause.rows) == ("recurring", TABLE.select(hit.sum()).item())


def test_a_network_that_flaps_in_a_quarter_of_its_hours_is_one_cause():
    hours = np.flatnonzero(np.random.default_rng(0).random(336) < 0.25).tolist()
    [cause] = diagnose(scaled(TABLE, pl.col("time").is_in(list(map(at, hours))), traffic_gb=0.1), "traffic_gb").causes
    assert (cause.kind, cause.still_happening, cause.elements) == ("recurring", True, TABLE["cell"].n_unique())


def test_one_of_ten_unequal_links_at_a_fifth_of_the_others():
    sizes = dict(zip(["C00", "C01", "C02", "C04", "C05", "C06"], [0.6, 0.7, 0.8, 1.3, 1.5, 1.7], strict=True))
    table = healthy(10).with_columns(pl.col("throughput_mbps") * pl.col("cell").replace_strict(sizes, default=1))
    assert rules(diagnose(table, "throughput_mbps")) == []
    assert rules(diagnose(scaled(table, where(cell="C03"), throughput_mbps=0.2), "throughput_mbps")) == ["cell = C03"]


def test_one_lost_call_in_a_quiet_cell_is_nothing_even_where_attempts_are_not_given():
    rng = np.random.default_rng(1)
    table = healthy(120).with_columns(pl.col("traffic_gb") / 10)
    calls = rng.poisson(100 * table["traffic_gb"]) + 1
    table = table.select("time", "cell", "traffic_gb", drop_rate_pct=100 * rng.binomial(calls, 0.01) / calls)
    assert rules(diagnose(table, "drop_rate_pct")) == []
    busiest = table.top_k(1, by="traffic_gb")["cell"][0]
    dead = pl.when(where(324, cell=busiest))
    table = table.with_columns(dead.then(100).otherwise("drop_rate_pct").alias("drop_rate_pct"))
    table = scaled(table, where(324, cell=busiest), traffic_gb=0)
    assert rules(diagnose(table, "drop_rate_pct")) == [f"cell = {busiest} and time since 2026-06-14 12:00"]
    model = diagnose(table.filter(where(0, 312)), "drop_rate_pct").model
    assert rules(check(model, table.filter(where(330, 331)))) == [f"cell = {busiest}"]


def test_an_office_may_empty_on_the_one_weekend_of_a_short_table():
    week = healthy(hours=168)
    assert rules(diagnose(scaled(week, where(120, cell=BIG), traffic_gb=0.4), "traffic_gb")) == []
    assert len(diagnose(scaled(week, where(134, cell=BIG), traffic_gb=0.4), "traffic_gb").causes) == 1


def test_the_busy_hours_are_no_crowd_in_a_check():
    fresh = scaled(LAST_DAY, where(349, 354, cell=BIG), throughput_mbps=0.5)
    assert found("throughput_mbps", fresh) == [f"cell = {BIG} and time from 2026-06-15 13:00 to 2026-06-15 18:00"]
