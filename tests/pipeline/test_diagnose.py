import json
from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

import netwhy
from netwhy import NetwhyError
from netwhy.demo import drive_test


@pytest.fixture(scope="module")
def table():
    return drive_test(1500)


def rules(result):
    return [cause.rule for cause in result.causes]


def test_a_path_and_both_kinds_of_frame_give_the_same(table, tmp_path):
    table.write_csv(tmp_path / "drive.csv")
    frame = pd.read_csv(tmp_path / "drive.csv")
    untouched = frame.copy()
    found = [rules(netwhy.diagnose(source, kpi="throughput")) for source in (table, tmp_path / "drive.csv", frame)]
    assert found[0] == found[1] == found[2] != []
    assert frame.equals(untouched)


def test_the_same_input_gives_the_same_files(table, tmp_path):
    for run in "ab":
        netwhy.diagnose(table).save(tmp_path / run)
    for name in ("rows.csv", "findings.json", "model.json", "report.html"):
        assert (tmp_path / "a" / name).read_bytes() == (tmp_path / "b" / name).read_bytes()


def test_every_row_is_accounted_for_in_order(table, tmp_path):
    row, kpi = pl.int_range(pl.len()), pl.col("throughput_mbps")
    gappy = table.with_columns(
        pl.when(row == 3).then(None).when(row == 5).then(-1).otherwise(kpi).alias("throughput_mbps")
    )
    gappy.write_csv(tmp_path / "drive.csv")
    netwhy.diagnose(tmp_path / "drive.csv", where="sinr_db > 0").save(tmp_path / "out")
    rows, findings = (
        pl.read_csv(tmp_path / "out/rows.csv", infer_schema_length=None),
        json.loads((tmp_path / "out/findings.json").read_text()),
    )
    assert rows["line"].to_list() == list(range(2, 1502))
    assert rows["skipped"][[3, 5]].to_list() == [
        "no value for throughput_mbps",
        "throughput_mbps is outside its valid range",
    ]
    assert (findings["rows"]["read"], findings["rows"]["used"]) == (1500, (table["sinr_db"] > 0).sum() - 2)
    assert [(cause["id"], cause["rows"]) for cause in findings["causes"]] == rows[
        "cause"
    ].drop_nulls().value_counts().sort("cause").rows()


def test_cost_worked_by_hand():
    """40 rows at 20 where 100 is expected lose 3,200, which is 8 on the mean of 400 rows."""
    site = np.arange(400) % 10
    rate = np.where(site == 3, 20, 100) + np.tile([-1, 1], 200)[np.arange(400) // 10]
    [cause] = netwhy.diagnose(pl.DataFrame({"site": site, "throughput": rate})).causes
    assert (cause.rule, cause.rows, cause.cost.share) == ("site = 3", 40, 1)
    assert (cause.cost.observed, cause.cost.loss, cause.cost.on_mean) == pytest.approx((20, 3200, 8), rel=0.002)


def test_sentinels_do_not_bend_the_expectation(table):
    sentinel = pl.when(pl.int_range(pl.len()) % 9 == 0).then(-200).otherwise("rsrp_dbm").alias("rsrp_dbm")
    [curve] = [c for c in netwhy.diagnose(table.with_columns(sentinel)).findings[0].curves if c.column == "rsrp_dbm"]
    assert min(curve.at) > -140


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        (lambda table: table.head(12), "Too few rows"),
        (lambda table: table.with_columns(throughput_mbps=pl.lit(None, pl.Float64)), "Too few rows"),
        (lambda table: table.with_columns(throughput_mbps=5), "is 5 in every row"),
        (lambda table: table.select("throughput_mbps"), "say so with --role COLUMN=condition"),
    ],
)
def test_what_cannot_be_judged_is_said(table, change, verdict, tmp_path):
    result = netwhy.diagnose(change(table), "throughput_mbps")
    result.save(tmp_path)
    assert verdict in str(result)
    assert len(pl.read_csv(tmp_path / "rows.csv")) == len(change(table))


@pytest.mark.parametrize("method", ["scan", "ttrees", "strees"])
def test_groups_are_diagnosed_apart_and_numbered_together(method):
    both = pl.concat(
        [drive_test(1500, seed).with_columns(operator=pl.lit(name)) for seed, name in ((1, "A"), (2, "B"))]
    )
    result = netwhy.diagnose(both, by="operator", method=method)
    assert [findings.group for findings in result.findings] == ["operator = A", "operator = B"]
    assert [cause.id for cause in result.causes] == list(range(1, len(result.causes) + 1))
    assert set(result.rows["cause"][1500:].drop_nulls()) == {cause.id for cause in result.findings[1].causes} != set()


def test_rows_that_the_filter_drops_make_no_group(table):
    result = netwhy.diagnose(table, by="server", where="server in ('edge-2', 'edge-3')")
    assert [findings.group for findings in result.findings] == ["server = edge-2", "server = edge-3"]
    assert (len(result.rows), result.counts.used) == (1500, table["server"].is_in(["edge-2", "edge-3"]).sum())


def test_several_kpis_share_one_row_each(table):
    result = netwhy.diagnose(table, ["throughput_mbps", "ttfb_ms"])
    assert [findings.kpi.lower_is_better for findings in result.findings] == [False, True]
    assert len(result.rows) == 1500
    assert set(result.rows["kpi"]) == {"throughput_mbps", "ttfb_ms"}


def test_keywords_beat_the_settings_file(table, tmp_path):
    (tmp_path / "s.toml").write_text(
        'kpi = "rtt_avg_ms"\nignore = ["site"]\n[formulas]\nqueue = "rtt_avg_ms - rtt_min_ms"\n'
    )
    result = netwhy.diagnose(table, config=tmp_path / "s.toml", ignore=["cell"])
    roles = {column.name: column.role for column in result.columns}
    assert [roles[name] for name in ("rtt_avg_ms", "site", "cell", "queue")] == ["kpi", "scope", "ignored", "twin"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kpi": "troughput_mbps"}, "Did you mean 'throughput_mbps'"),
        ({"kpi": "site"}, "does not hold numbers"),
        ({"contamination": 0.1}, "unknown field `contamination`"),
        ({"method": "forest"}, "forest"),
        ({"by": "time"}, "too many for --by"),
        ({"weight": "site"}, "does not hold numbers"),
        ({"formulas": {"none": "0 * sinr_db"}, "weight": "none"}, "never above zero"),
        ({"where": "sinr_db > 99"}, "Every row is skipped"),
        ({"config": "absent.toml"}, "Cannot read the settings"),
    ],
)
def test_wrong_settings_are_named(table, settings, message):
    with pytest.raises(NetwhyError, match=message):
        netwhy.diagnose(table, **settings)


def test_too_few_rows_is_the_verdict_also_where_the_direction_is_unknown():
    (section,) = netwhy.diagnose(pl.DataFrame({"x7": range(10)}), kpi="x7").summary.sections
    assert section.verdict.startswith("Too few rows")


def test_where_the_first_time_is_ignored_the_next_one_gives_the_time(table):
    two_times = table.select(pl.col("time").reverse().alias("uploaded"), pl.all())
    columns = netwhy.inspect_columns(two_times, kpi="throughput", ignore="uploaded").columns
    assert {c.name: c.role for c in columns if c.kind == "time"} == {"uploaded": "ignored", "time": "scope"}


@pytest.mark.parametrize(("text", "message"), [("", "export it again"), ("1,2\n3,4\n5,6\n", "Name its 2 columns")])
def test_a_file_without_a_table_or_a_header_is_named(tmp_path, text, message):
    (tmp_path / "log.csv").write_text(text)
    with pytest.raises(NetwhyError, match=rf"log\.csv .*{message}"):
        netwhy.diagnose(tmp_path / "log.csv")


@pytest.mark.parametrize("other", ["built", "exported"])
def test_a_log_of_changes_is_joined_on_the_time_that_the_diagnosis_takes(other, tmp_path):
    (tmp_path / "log.csv").write_text("site,changed,tilt\nS01,2020-01-01,2\nS01,2026-05-08,6\n")
    table, late = drive_test(600), pl.col("time").dt.offset_by("1y")
    table = table.select((late if other == "exported" else late.first().over("site")).alias(other), pl.all())
    told = {"ignore": other} if other == "exported" else {}
    rows = netwhy.diagnose(table, "throughput_mbps", join=tmp_path / "log.csv", with_columns=True, **told)
    assert [column.name for column in rows.columns if (column.kind, column.role) == ("time", "scope")] == ["time"]
    own = rows.rows.filter(site="S01")
    assert own["tilt"].to_list() == [2 if time < datetime(2026, 5, 8) else 6 for time in own["time"]]
    assert own["tilt"].n_unique() == 2
