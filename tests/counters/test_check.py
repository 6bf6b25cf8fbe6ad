from pathlib import Path

import polars as pl
import pytest

from netwhy import check, diagnose, explain
from netwhy.errors import NetwhyError
from tests.counters.network import healthy, scaled, where

WEEKS = healthy(hours=504)
FAULTY = scaled(WEEKS, where(200, site="S04") | where(250, 336, cell="C20"), throughput_mbps=0.5).filter(
    ~where(300, cell="C30")
)
PAST = where(0, 336)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    diagnose(FAULTY.filter(PAST), "throughput_mbps").save(folder)
    return folder / "model.json"


def standings(model, table):
    result = check(model, table, remember=False)
    return {cause.terms[0].text(): "new" if cause.new else cause.status for cause in result.causes}


@pytest.mark.parametrize("hours", [24, 168])
def test_causes_go_on_are_fixed_or_are_new(model, hours):
    fresh = scaled(FAULTY, where(345, cell="C40"), throughput_mbps=0.5).filter(
        where(336, 336 + hours), ~where(cell="C02")
    )
    assert standings(model, fresh) == {
        "site = S04": "ongoing",
        "cell = C20": "fixed",
        "cell = C30": "ongoing",
        "cell = C40": "new",
        "cell = C02": "new",
    }


def test_hourly_checks_add_up_their_evidence(tmp_path):
    model, state = diagnose(WEEKS.filter(PAST), "throughput_mbps").model, tmp_path / "state.json"
    table = scaled(WEEKS, where(346, 352, cell="C40"), throughput_mbps=0.68)
    hours = [table.filter(where(hour, hour + 1)) for hour in range(344, 356)]
    assert not any(check(model, hour).causes for hour in hours[2:6])
    # Each hour is checked twice, and counts once.
    results = [check(model, hour, state=state) for hour in hours for _ in range(2)]
    standing = [[(cause.rule, cause.status) for cause in result.causes] for result in results]
    assert not any(standing[:6])
    assert standing[14] == [("cell = C40", "ongoing")]
    assert [("cell = C40", "fixed")] in standing[16:]


def test_a_mended_network_and_a_holiday(model):
    fresh = scaled(WEEKS.filter(~PAST), where(360, 384), traffic_gb=0.5, throughput_mbps=1.23)
    assert set(standings(model, fresh).values()) == {"fixed"}


def test_a_cause_that_was_mended_at_noon_is_fixed_and_keeps_its_rows(model):
    fresh = scaled(WEEKS, where(0, 348, site="S04"), throughput_mbps=0.5).filter(where(336, 360))
    cause = next(cause for cause in check(model, fresh, remember=False).causes if "S04" in cause.rule)
    assert (cause.status, cause.rows) == ("fixed", 36)
    assert "since 2026-06-15 12:00" in cause.status_reason


def test_an_extract_does_not_make_the_other_cells_silent(model):
    assert standings(model, FAULTY.filter(where(336, 360, site="S04"))) == {
        "site = S04": "ongoing",
        "cell = C20": "not observed",
        "cell = C30": "not observed",
    }


def test_a_single_period_and_a_new_cell(model):
    fresh = FAULTY.filter(where(348, 349)).with_columns(pl.col("cell").replace("C47", "C99"))
    found = standings(model, fresh)
    assert (found["site = S04"], found["cell = C30"]) == ("ongoing", "ongoing")
    assert "new" not in found.values()


def test_another_period_is_refused(model):
    with pytest.raises(NetwhyError, match="periods of 1:00:00"):
        check(model, WEEKS.filter(~PAST, pl.col("time").dt.hour() == 0), remember=False)


def test_a_stored_model_still_opens():
    fresh = scaled(healthy(cells=12, hours=96), where(50, cell="C07"), traffic_gb=0).filter(where(72))
    assert standings(Path(__file__).with_name("model-format-1.json"), fresh) == {"cell = C07": "ongoing"}


def test_a_weak_group_is_found_as_in_a_diagnosis():
    table = scaled(healthy(cells=120, hours=384, seed=3), where(360, region="R1"), throughput_mbps=0.88)
    model = diagnose(table.filter(PAST), "throughput_mbps").model
    assert standings(model, table.filter(~PAST)) == {"region = R1": "new"}


def test_the_same_data_has_the_same_causes():
    days = healthy(hours=24 * 30).filter(pl.col("time").dt.hour() == 12)
    short = where(96, 120, cell="C05") | where(480, 504, cell="C05") | where(600, 672, cell="C11")
    table = scaled(days, short | where(0, 96, cell="C17") | where(648, cell="C23"), throughput_mbps=0.3)
    diagnosis = diagnose(table, "throughput_mbps")
    assert len(diagnosis.causes) == 5
    assert {(c.id, c.rows, c.status, c.new) for c in check(diagnosis.model, table).causes} == {
        (c.id, c.rows, "ongoing" if c.still_happening else "fixed", False) for c in diagnosis.causes
    }


def test_causes_keep_their_ids_in_sliding_windows(tmp_path):
    table = scaled(WEEKS, where(300, 302, cell="C05") | where(350, 352, cell="C11"), throughput_mbps=0.3)
    table = scaled(table, where(320, 400, site="S01"), throughput_mbps=0.5)  # it has C05
    model = diagnose(table.filter(PAST), "throughput_mbps").model
    for end, site in (360, "ongoing"), (384, "ongoing"), (408, "fixed"), (432, "fixed"):
        result = check(model, table.filter(where(end - 168, end)), state=tmp_path / "state.json")
        assert {c.terms[0].text(): (c.id, c.status, c.rows) for c in result.causes} == {
            "site = S01": (1, site, 3 * (min(end, 400) - 320)),
            "cell = C05": (2, "fixed", 2),
            "cell = C11": (3, "fixed", 2),
        }


def test_two_silences_of_one_cell_stay_apart():
    table = WEEKS.filter(PAST, ~where(100, 130, cell="C05"), ~where(300, cell="C05"))
    result = check(diagnose(table, "throughput_mbps").model, table)
    assert sorted((c.absent_rows, c.status, c.new) for c in result.causes) == [
        (30, "fixed", False),
        (36, "ongoing", False),
    ]


@pytest.mark.parametrize("grown", [where(100, cell="C05"), where(100, region="R1"), where(100)])
def test_the_time_before_growth_is_no_new_cause(grown, tmp_path):
    table = scaled(WEEKS, grown, traffic_gb=2)
    diagnose(table.filter(PAST), "traffic_gb").model.save(tmp_path)
    assert check(tmp_path, table.filter(where(24, 360))).causes == []


def test_a_flapping_cell_is_not_fixed_by_a_pause_like_its_earlier_ones():
    flaps = pl.any_horizontal(where(start, start + 5, cell="C05") for start in (20, 80, 150, 210, 280, 325))
    table = scaled(WEEKS, flaps, throughput_mbps=0.3)
    model = diagnose(table.filter(PAST), "throughput_mbps").model
    days = [standings(model, table.filter(where(start, start + 24))) for start in (336, 480)]
    assert days == [{"cell = C05": "not observed"}, {"cell = C05": "fixed"}]


def test_a_silence_that_returns_is_one_cause():
    table = WEEKS.filter(~where(200, 272, cell="C05"), ~where(360, cell="C05"))
    result = check(diagnose(table.filter(PAST), "throughput_mbps").model, table.filter(where(168, 384)))
    assert [(c.absent_rows, c.status, c.new) for c in result.causes] == [(72 + 24, "ongoing", False)]


def test_a_cell_that_stopped_reporting_is_not_explained_as_fine():
    table = WEEKS.filter(~where(336, cell="C05"))
    silent, other = (explain(table, f"cell = '{cell}'", kpi="throughput_mbps").explanation for cell in ("C05", "C06"))
    assert (silent.verdict, [touch.missing for touch in silent.by_cause], other.by_cause) == ("worse", [168], [])
