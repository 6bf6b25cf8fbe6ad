"""Ways to name the sides, and the files that come out."""

import json
from datetime import timedelta

import polars as pl
import pytest
from click.testing import CliRunner

import netwhy
from netwhy.cli import app
from netwhy.demo.comparisons import START, laps

RATE = "throughput_mbps"
BEFORE = laps(1, rows=600, memory=0)
AFTER = laps(1, rows=600, memory=0, day=1).with_columns(pl.col(RATE) * (1 - 0.6 * (pl.col("server") == "ams")))
BOTH = pl.concat([BEFORE, AFTER])


@pytest.fixture
def files(tmp_path):
    BEFORE.write_csv(tmp_path / "before.csv")
    AFTER.select(reversed(AFTER.columns)).with_columns(extra=1).write_csv(tmp_path / "after.csv", separator=";")
    return [str(tmp_path / name) for name in ("before.csv", "after.csv")]


def command(*words):
    result = CliRunner().invoke(app, words, catch_exceptions=False)
    return result.output


def test_compare_writes_the_files_of_a_diagnosis_but_no_model(files, tmp_path):
    said = command("compare", *files, "--out", str(tmp_path / "out"))
    findings, rows = (
        json.loads((tmp_path / "out/findings.json").read_text()),
        pl.read_csv(tmp_path / "out/rows.csv", infer_schema_length=None),
    )
    gap = findings["gap"]
    assert gap["total"] == pytest.approx(AFTER[RATE].mean() - BEFORE[RATE].mean())
    assert gap["conditions"] + gap["mix"] + gap["like_for_like"] == pytest.approx(gap["total"])
    assert [cause["rule"] for cause in findings["causes"]] == ["server = ams"]
    assert rows["observed"].to_list() == BOTH[RATE].to_list()
    assert rows.filter(cause=1)["file"].unique().to_list() == files[1:]
    assert not (tmp_path / "out/model.json").exists()
    assert said.startswith(repr(netwhy.open_report(tmp_path / "out")))
    assert "How the gap divides" in (tmp_path / "out/report.html").read_text()


def test_explain_writes_its_files(files, tmp_path):
    said = command("explain", files[1], "--about", "server = 'ams'", "--out", str(tmp_path / "out"))
    assert said.startswith("server = 'ams' is worse than typical")
    assert netwhy.open_report(tmp_path / "out").summary.explanation.rank.place == 1


@pytest.mark.parametrize("at", ["2026-03-03", START + timedelta(days=1), "2026-03-03T01:00+01:00", "1772496000"])
def test_ways_to_write_the_time(at):
    assert netwhy.compare(BOTH, at=at).gap.second.rows == len(AFTER)


def test_the_order_of_rows_does_not_matter():
    gaps = [
        netwhy.compare(table, at="2026-03-03").gap for table in (BOTH, BOTH.sample(fraction=1, shuffle=True, seed=0))
    ]
    assert (gaps[0].like_for_like, *gaps[0].interval) == pytest.approx((gaps[1].like_for_like, *gaps[1].interval))


def test_three_values_are_held_against_the_best_or_the_one_named():
    result = netwhy.compare(AFTER, between="server")
    assert (result.gap.second.name, len(result.findings)) == ("server = ams", 2)
    assert len(result.rows) == len(AFTER)
    assert netwhy.compare(AFTER, between="server", first="ams").gap.first.name == "server = ams"


def test_values_that_follow_each_other_are_in_the_order_of_time():
    table = pl.concat([BEFORE.with_columns(phase=pl.lit("before")), AFTER.with_columns(phase=pl.lit("after"))])
    assert netwhy.compare(table, between="phase").gap.second.name == "phase = after"


def test_users_text_stays_text():
    table = AFTER.with_columns(pl.col("server").replace({"ams": "<script>x</script>"})).filter(
        pl.col("server") != "fra"
    )
    assert "<script>x" not in netwhy.compare(table, between="server").report.html()


def test_groups_of_a_diagnosis_point_here():
    assert "netwhy compare --between" in repr(netwhy.diagnose(AFTER, by="server"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Nothing says what to compare"),
        ({"at": "2030-01-01"}, "leaves one side empty"),
        ({"at": "soon"}, "--at takes a time"),
        ({"at": "2026-03-03", "between": "server"}, "two ways"),
        ({"between": "sinr_db"}, "over 20 values"),
        ({"between": "server", "first": "nyc"}, "is never 'nyc'"),
        ({"between": "nothing"}, "no column"),
        ({"second": AFTER.head(2)}, "Too few rows"),
        ({"reference": "cell"}, "does not hold numbers"),
    ],
)
def test_a_question_that_cannot_be_answered(options, message):
    with pytest.raises(netwhy.NetwhyError, match=message):
        netwhy.compare(BOTH, **options)


def test_a_cluster_gives_the_same(tmp_path):
    distributed = pytest.importorskip("distributed")
    for name, side in {"before": BEFORE, "after": AFTER}.items():
        (tmp_path / name).mkdir()
        for place, piece in enumerate(side.iter_slices(250)):
            piece.write_parquet(tmp_path / name / f"part-{place}.parquet")
    sides = tmp_path / "before", tmp_path / "after"
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with distributed.Client(n_workers=2, threads_per_worker=1, processes=False, protocol="tcp", **options) as client:
        spread, explained = (
            netwhy.compare(*sides, cluster=client),
            netwhy.explain(sides[1], "server = 'ams'", cluster=client),
        )
        rows, rank = spread.rows, explained.explanation.rank
    here = netwhy.compare(*sides)
    assert (spread.gap.like_for_like, *spread.gap.interval) == pytest.approx(
        (here.gap.like_for_like, *here.gap.interval)
    )
    assert rows["cause"].equals(here.rows["cause"])
    assert (rank.place, rank.among) == (1, 3)


def test_rows_that_are_equal_on_both_sides_are_no_copies():
    worse = BEFORE.with_columns(pl.col(RATE) * (1 - 0.6 * (pl.col("server") == "ams")))
    gap = netwhy.compare(BEFORE, worse).gap
    assert (gap.second.rows, gap.total) == (len(worse), pytest.approx(worse[RATE].mean() - BEFORE[RATE].mean()))


@pytest.mark.parametrize(
    ("other", "settings"),
    [
        (pl.lit(START).alias("exported"), {}),
        (pl.col("time").reverse().alias("server_time"), {}),
        (pl.col("time").reverse().alias("uploaded"), {"roles": {"uploaded": "ignored"}}),
    ],
)
def test_at_divides_by_the_time_that_a_diagnosis_would_take(other, settings):
    gap = netwhy.compare(BOTH.select(other, pl.all()), kpi=RATE, at=AFTER["time"].min(), **settings).gap
    assert (gap.first.mean, gap.second.mean) == pytest.approx((BEFORE[RATE].mean(), AFTER[RATE].mean()))
