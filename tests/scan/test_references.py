"""Faults that rows in like conditions would excuse: wide ones, poor conditions, heavy losses and missed targets."""

import numpy as np
import polars as pl
import pytest

import netwhy
from tests.scan.tables import (
    NODE,
    RATE,
    VICTIM,
    WHEN,
    day,
    diagnose,
    faded,
    holds,
    measurements,
    rules,
    slowed,
    where,
)

VENDOR = pl.when(NODE < "N32").then(pl.lit("A")).otherwise(pl.lit("B")).alias("vendor")
BAND = (NODE.str.slice(1).cast(int) % 4).replace_strict({0: "B20", 1: "B3"}, default="B7")
WIDE = {
    "since Wednesday": day(2) < WHEN,
    "but for the ends": WHEN.is_between(day(1), day(6)),
    "the larger vendor": pl.col("vendor") == "A",
    "the larger vendor since Tuesday": (pl.col("vendor") == "A") & (day(1) < WHEN),
    "sites that nothing unites": NODE.str.slice(1).cast(int) % 3 > 0,
}


def network(week=0):
    return measurements(week=week).with_columns(VENDOR, band=BAND)


@pytest.fixture(scope="module")
def model():
    return diagnose(network()).model


@pytest.mark.parametrize("rows", WIDE.values(), ids=WIDE)
def test_a_fault_on_most_rows_is_held_against_the_good_state(model, rows):
    table = slowed(network(), rows, 0.4)
    for result in (diagnose(table), netwhy.check(model, table)):
        [cause] = result.causes
        assert holds(result, table, rows)
        assert cause.cost.observed / cause.cost.expected == pytest.approx(0.4, abs=0.04)


def test_a_wide_fault_hides_no_narrow_one():
    narrow = VICTIM & (day(4) < WHEN)
    table = slowed(slowed(network(), WIDE["since Wednesday"], 0.4), narrow)
    result = diagnose(table)
    assert len(result.causes) == 2
    assert holds(result, table, narrow, cause=2)


def test_neither_a_lasting_rise_nor_one_fast_server_makes_the_rest_a_fault():
    assert diagnose(slowed(network(), day(5) < WHEN, 1.8)).causes == []
    assert diagnose(slowed(network(), pl.col("server") == "east", 2.5)).causes == []


@pytest.mark.parametrize("factor", [0, 0.05])
def test_a_whole_band_that_is_dead_is_a_cause(factor):
    assert rules(diagnose(slowed(network(), pl.col("band") == "B20", factor))) == ["band = B20"]


def test_a_band_that_is_three_times_slower_than_its_peers_is_a_cause_unless_it_is_narrower():
    slow = pl.col("band") == "B20"
    table = slowed(network(), slow, 1 / 3)
    [cause] = diagnose(table).causes
    assert (cause.rule, cause.cost.observed / cause.cost.expected) == ("band = B20", pytest.approx(1 / 3, abs=0.05))
    narrower = table.with_columns(bandwidth_mhz=pl.when(slow).then(5).otherwise(15))
    assert diagnose(narrower, conditions=["margin", "users", "band", "bandwidth_mhz"]).causes == []


def test_a_band_may_be_half_as_fast_but_not_become_so(model):
    table = slowed(network(week=1), pl.col("band") == "B20", 0.5)
    assert diagnose(table).causes == []
    assert rules(netwhy.check(model, table)) == ["band = B20"]


@pytest.mark.parametrize("rows", [VICTIM, (pl.col("server") == "west") & (day(4) < WHEN)], ids=["site", "period"])
def test_abnormal_conditions_are_a_cause_costed_against_those_elsewhere(rows):
    healthy = measurements()
    table = faded(healthy, rows, 14)
    result = diagnose(table)
    [cause] = result.causes
    assert (cause.kind, cause.evidence[0].column) == ("poor conditions", "margin")
    assert holds(result, table, rows)
    assert cause.cost.loss == pytest.approx((healthy["goodput"] - table["goodput"]).sum(), rel=0.2)
    own = result.rows.filter(cause=1)  # `expected` is still what the rows' own conditions give
    assert own["expected"].mean() == pytest.approx(own["observed"].mean(), rel=0.25)


def test_a_check_finds_and_follows_poor_conditions(model):
    assert rules(netwhy.check(model, faded(network(week=1), VICTIM, 25))) == ["site = N07"]
    known, fresh = diagnose(faded(measurements(), VICTIM, 14)).model, measurements(week=1)
    for table, status in ((faded(fresh, VICTIM, 14), "ongoing"), (fresh, "fixed")):
        assert [cause.status for cause in netwhy.check(known, table, search=False).causes] == [status]


def test_the_weakest_of_sites_that_all_differ_is_no_cause():
    offsets = dict(zip([f"N{n:02}" for n in range(50)], np.random.default_rng(0).normal(0, 3.5, 50), strict=True))
    assert diagnose(faded(measurements(), pl.lit(True), NODE.replace_strict(offsets))).causes == []


def handovers(seed, worst=(), spread=1.6):
    rng = np.random.default_rng(seed)
    attempts, odds = np.ceil(rng.lognormal(3, 1.8, 3000)).astype(int), rng.normal(5.5, spread, 3000)
    for place, (tried, share) in enumerate(worst):
        attempts[place], odds[place] = tried, np.log(share / (1 - share))
    ends = np.random.default_rng(0).integers(250, size=(2, 3000))
    table = {"source_cell": [f"S{n}" for n in ends[0]], "target_cell": [f"T{n}" for n in ends[1]], "att": attempts}
    return pl.DataFrame(table | {"succ": rng.binomial(attempts, 1 / (1 + np.exp(-odds)))})


def test_relations_are_ranked_by_the_handovers_that_they_lose():
    table = handovers(1, [(3000, 0.6), (9000, 0.8), (12, 0.1)])
    result = netwhy.diagnose(table, "100 * succ / att")
    assert result.rows["cause"][:3].to_list() == [2, 1, None]
    assert all(cause.cost.observed < cause.cost.expected for cause in result.causes)
    fresh = netwhy.check(result.model, handovers(2, [(3000, 0.995), (9000, 0.8)]), search=False)
    assert {cause.id: cause.status for cause in fresh.causes if cause.id < 3} == {1: "ongoing", 2: "fixed"}
    assert netwhy.diagnose(handovers(1, spread=0.4), "100 * succ / att").causes == []


def test_a_target_makes_the_rows_that_miss_it_the_ones_to_explain():
    table = slowed(measurements(), VICTIM, 0.5)
    result = diagnose(table, target=20)
    missed, target = table["goodput"] < 20, result.summary.sections[0].target
    assert result.rows["anomaly"].cast(pl.Boolean).equals(missed)
    assert holds(result, table, VICTIM & (RATE < 20))
    assert (target.share_met, target.rows_missed) == (pytest.approx(1 - missed.mean()), missed.sum())
    assert "% meets the target of goodput >= 20." in str(result)
    assert netwhy.check(result.model, table).summary.sections[0].target == target


def test_a_scope_that_is_only_a_little_slow_is_a_cause_where_that_misses_the_target():
    rng = np.random.default_rng(0)
    table = measurements().select("time", "site", delay_ms=pl.Series(rng.normal(48, 0.6, 2500)))
    table = where(table, VICTIM, delay_ms=pl.col("delay_ms") + 2.6)
    assert diagnose(table, "delay_ms").causes == []
    [cause] = diagnose(table, "delay_ms", target=50).causes
    assert (cause.rule, cause.kind) == ("site = N07", "missed target")


def test_a_target_judges_ten_rows_and_is_for_one_kpi():
    table = measurements().head(10).with_columns(goodput=pl.Series([5.0, 6, 7, *range(30, 37)]))
    assert str(diagnose(table, target=10)).startswith("70% meets the target")
    with pytest.raises(netwhy.NetwhyError, match="one KPI"):
        diagnose(measurements(), ["goodput", "users"], target=10, conditions=["margin"])
