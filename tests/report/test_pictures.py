"""Pictures, against cases worked on paper."""

import re
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from netwhy import diagnose
from netwhy.causes import costs
from netwhy.causes.study import CAUSE, DRAW
from netwhy.render.axes import Axis, number_axis, time_axis
from netwhy.render.svg import Plot
from netwhy.render.text import told_apart
from netwhy.report.maps import Map
from netwhy.report.sample import sample_of
from netwhy.report.scene import Pictures, Scene
from netwhy.report.timeline import Timeline
from tests.report.drives import KPI, drive

NAN = float("nan")
figures = st.floats(-1e15, 1e15) | st.sampled_from([0, NAN, float("inf")])


def scene_of(result, **columns):
    """A scene whose sample holds just these values."""
    findings = result.findings[0]
    given = pl.DataFrame(columns)
    rows = findings.sample.head(len(given)).with_columns(*given, pl.int_range(len(given)).alias(DRAW))
    return Scene(result.summary.sections[0], sample_of(replace(findings, sample=rows)), Pictures(), dots=1000)


def outline(plot):
    return re.findall(r' d="([^"]+)"', plot.svg(""))


def test_marks_stand_where_their_values_say():
    plot = Plot(Axis(0, 10), Axis(1, 100, log=True))
    plot.dots([2.5, 99, NAN], [10, 100, 1], "c1")
    plot.line([0, 1, 2, 3], [1, 10, NAN, 100], "c1")
    plot.boxes((0, 5), (1, 10), "c1")
    assert outline(plot) == ["M250 500h.01M1000 0h.01", "M0 1000 100 500 h.01M300 0 h.01", "M0 1000H500V500H0z"]


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(st.lists(figures, max_size=5), st.booleans(), st.booleans())
def test_any_values_get_an_axis_with_a_few_distinct_ticks(values, zero, may_log):
    axis = number_axis(values, zero=zero, may_log=may_log)
    labels = [label for _, label in axis.ticks]
    assert 2 <= len(set(labels)) == len(labels) <= 8
    assert np.all(np.diff(axis.place([value for value, _ in axis.ticks])) > 0)


@pytest.mark.parametrize("span", [0, 1, 90, 86400, 3e6, 4e7, 3e9])
def test_any_period_gets_a_few_ticks(span):
    assert 2 <= len(time_axis(1.7e9, 1.7e9 + span).ticks) <= 7


def test_the_map_s_scale_is_true_in_both_directions(small):
    # At 60 degrees north, 0.02 degrees of longitude are 1,112 m, as are 0.01 of latitude.
    svg = Map.of(
        scene_of(small, latitude=[60.0, 60, 60.01], longitude=[10.0, 10.02, 10], **{CAUSE: [1] * 3})
    ).overview()
    dots = np.array(re.findall(r"M(\d+) (\d+)h", svg), int)
    start, end = map(int, re.search(r'd="M(\d+) \d+ (\d+) \d+ h.01" class="line scale"', svg).groups())
    assert ">200 m<" in svg
    assert np.ptp(dots, axis=0) * 200 / (end - start) == pytest.approx([1112, 1112], rel=0.01)
    assert dots[2, 1] < dots[0, 1]  # north is up


def test_a_drive_across_the_date_line_stays_together_and_no_fix_is_no_place(small):
    map_ = Map.of(scene_of(small, latitude=[0.01, 0.01, 0.0, None], longitude=[179.995, -179.995, 0.0, 5.0]))
    assert abs(map_.east[1] - map_.east[0]) == pytest.approx(1112, rel=0.01)
    assert np.isnan(map_.north[2:]).all()


def test_long_pauses_are_cut_out_of_the_timeline(small):
    hours = [0, 1, 3, 24 * 30, 24 * 30 + 1]
    times = [datetime(2026, 3, 2, 8) + timedelta(hours=hour) for hour in hours]
    scene = scene_of(small, time=[*times, None])
    timeline = Timeline.over(scene.sample.seconds)
    assert (timeline.step_text, timeline.days_text) == ("hour", "2026-03-02 to 2026-04-01")
    assert timeline.slots(scene.sample.seconds).tolist() == [0, 1, 3, 5, 6, 7]
    assert re.findall(r">(\d+ \w+|\d\d:00)<", timeline.overview(scene)) == [
        "2 Mar",
        "09:00",
        "10:00",
        "11:00",
        "1 Apr",
        "09:00",
    ]


def test_bars_count_every_row_and_not_the_sample_s(monkeypatch):
    monkeypatch.setattr(costs, "SAMPLED_EACH", 20)
    result = diagnose(drive(), KPI, with_columns=True)
    scene, cause = result.report.scenes[0], result.causes[0]
    timeline = Timeline.around(scene, cause)
    true = result.rows.filter(cause=cause.id).group_by(pl.col("time").dt.epoch("s") // timeline.step).len().sort("time")
    bars = re.search(r'd="([^"]+)" class="area c1"', timeline.bars(scene, cause))[1]
    heights = np.array([1000 - int(top) for top in re.findall(r"V(\d+)", bars)])
    assert heights / heights.max() == pytest.approx(true["len"].to_numpy() / true["len"].max(), abs=0.005)


def test_every_day_of_several_drives_is_labelled(small):
    days = [0, 1, 2, 5, 9, 10, 17, 18, 19, 30, 31, 44, 45, 46]
    seconds = np.array([(20_000 + day) * 86400 + 36_000 + 60.0 * minute for day in days for minute in range(100)])
    chart = Timeline.over(seconds).bars(small.report.scenes[0], small.causes[0])
    assert len(re.findall(r">\d+ \w{3}<", chart)) == len(days)
    assert "upright" in chart


def test_long_names_keep_the_part_that_differs():
    names = [
        f"SubNetwork={net},ManagedElement=LTE0{site},EUtranCellFDD=Sector-1" for net in "AB" for site in range(41, 45)
    ]
    short = told_apart(names, 20)
    assert len(set(short)) == len(names)
    assert all(len(cut) <= 20 and name.split("LTE")[1][:3] in cut for name, cut in zip(names, short, strict=True))


@pytest.mark.parametrize(
    "change",
    [
        pl.col(KPI) - 200,
        pl.col(KPI) * 1e-9,
        pl.col(KPI) * 1e13,
        (pl.col(KPI) > 15).cast(pl.Int8),
        pl.when(pl.col("site") == "S3").then(pl.col(KPI)).otherwise(0).alias(KPI),
        pl.col("latitude", "longitude").first(),
        pl.col("latitude", "longitude") * 0,
        pl.when(pl.col("site") != "S3").then(pl.col("time", "latitude")),
        pl.when(pl.col("site") == "S1").then(datetime(1, 1, 1)).otherwise("time").alias("time"),
        pl.when(pl.col("site") == "S1").then(datetime(9999, 12, 31, 23)).otherwise("time").alias("time"),
    ],
    ids=str,
)
def test_odd_tables_are_drawn_without_a_gap_in_any_figure(change, tmp_path):
    diagnose(drive(300).with_columns(change), KPI).save(tmp_path)
    html = (tmp_path / "report.html").read_text("utf-8")
    assert "Observed against expected" in html
    assert not re.search(r"\b(nan|inf|None)\b|\d{19}[ hHV]", html)
