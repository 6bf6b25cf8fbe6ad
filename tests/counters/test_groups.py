import polars as pl

from netwhy import diagnose
from netwhy.demo import cell_counters
from tests.counters.network import at, healthy, rules, scaled, where

TABLE = healthy()
SCATTERED = ["C01", "C08", "C13", "C22", "C29", "C35", "C41"]


def test_a_site_is_one_cause_and_a_worse_fault_within_it_another():
    table = scaled(TABLE, where(100, 300, site="S04"), traffic_gb=0.5)
    result = diagnose(scaled(table, where(150, 180, cell="C13"), traffic_gb=0), "traffic_gb")
    assert sorted(rules(result)) == [
        "cell = C13 and time from 2026-06-07 06:00 to 2026-06-08 12:00",
        "site = S04 and time from 2026-06-05 04:00 to 2026-06-13 12:00",
    ]
    assert sorted((cause.rows, cause.shared_rows) for cause in result.causes) == [(30, 0), (570, 30)]


def test_cells_that_share_only_their_moment_are_listed():
    result = diagnose(scaled(TABLE, where(200, cell=SCATTERED), throughput_mbps=0.5), "throughput_mbps")
    assert rules(result) == [f"cell in ({', '.join(SCATTERED)}) and time since 2026-06-09 08:00"]


def test_two_attributes_name_a_group():
    table = TABLE.with_columns(band=pl.lit("B") + (pl.col("cell").str.slice(1).cast(int) % 3).cast(str))
    result = diagnose(scaled(table, where(200, region="R2", band="B1"), throughput_mbps=0.5), "throughput_mbps")
    [cause] = result.causes
    assert {term.text() for term in cause.terms} == {"region = R2", "band = B1", "time since 2026-06-09 08:00"}


def test_neighbours_are_named_by_their_area():
    number = pl.col("site").str.slice(1).cast(int)
    table = TABLE.drop("region").with_columns(
        latitude=50.1234 + 0.01 * (number // 4), longitude=8.1234 + 0.015 * (number % 4)
    )
    hit = where(200, site=["S00", "S01", "S04", "S05"])
    result = diagnose(scaled(table, hit, throughput_mbps=0.5), "throughput_mbps")
    assert rules(result)[0].startswith("within ")
    assert result.rows["cause"].is_not_null().equals(table.select(hit).to_series())


def test_a_release_that_reaches_most_cells_on_different_nights(tmp_path):
    cells = TABLE["cell"].unique().sort()
    nights = {cell: 146 + 24 * (place % 3) for place, cell in enumerate(cells) if place % 8 < 5}
    log = [(cell, at(-500), "23A") for cell in cells] + [(cell, at(hour), "24B") for cell, hour in nights.items()]
    pl.DataFrame(log, ["cell", "time", "release"], orient="row").write_csv(tmp_path / "changes.csv")
    hit = pl.any_horizontal(where(hour, cell=cell) for cell, hour in nights.items())
    result = diagnose(scaled(TABLE, hit, throughput_mbps=0.7), "throughput_mbps", join=tmp_path / "changes.csv")
    assert rules(result) == ["release = 24B and time since 2026-06-07 02:00"]
    assert result.causes[0].elements == 30
    assert result.rows["cause"].is_not_null().equals(TABLE.select(hit).to_series())
    assert rules(diagnose(TABLE, "throughput_mbps", join=tmp_path / "changes.csv")) == []


def test_a_site_whose_cells_are_each_too_noisy_to_tell():
    table = healthy(cells=120, seed=3)
    result = diagnose(scaled(table, where(200, 212, region="R1"), throughput_mbps=0.87), "throughput_mbps")
    [cause] = result.causes
    assert cause.terms[0].text() == "region = R1"
    assert abs((cause.first_seen - at(200)).total_seconds()) <= 7200


def test_the_demo_finds_each_fault_under_its_ready_made_kpi(tmp_path):
    simulated = cell_counters()
    simulated.sites.write_csv(tmp_path / "sites.csv")
    simulated.changes.write_csv(tmp_path / "changes.csv")
    result = diagnose(simulated.counters.drop("fault"), join=[tmp_path / "sites.csv", tmp_path / "changes.csv"])
    assert {one.kpi.name: sorted(cause.kind for cause in one.causes) for one in result.findings} == {
        "DRB.IPVolDl": ["sleeping", "stopped reporting"],
        "accessibility": ["lasting change"],
        "drop_rate": ["lasting change"],
        "throughput": ["chronic", "passing change"],
    }
    assert (result.rows["cause"].is_null() == simulated.counters["fault"].is_null()).mean() > 0.999


def test_many_unrelated_lasting_faults_are_not_one_group():
    table = healthy(600, 144).drop("site", "region")
    number = pl.col("cell").str.slice(1).cast(pl.Int64)
    hit = (number % 4 == 0) & (pl.col("time") >= pl.min("time") + pl.duration(hours=40 + number // 4 % 40))
    causes = diagnose(scaled(table, hit, throughput_mbps=0.3), "throughput_mbps").causes
    assert [cause.elements for cause in causes] == [1] * 150
