"""What a reader needs to act on a cause: where it is, what was changed, what is broken now, and its rows."""

import re
from datetime import datetime

import polars as pl
import pytest

from netwhy import NetwhyError, check, diagnose
from netwhy.causes.cause import Change
from netwhy.causes.whereabouts import element_columns
from netwhy.columns.roles import name_columns
from netwhy.demo import cell_counters
from tests.report.drives import BAD_SITE, KPI, drive


@pytest.fixture(scope="module")
def simulated():
    return cell_counters()


@pytest.fixture(scope="module")
def counters(simulated, tmp_path_factory):
    joined = [tmp_path_factory.mktemp("joined") / name for name in ("sites.csv", "changes.csv")]
    for frame, path in zip((simulated.sites, simulated.changes), joined, strict=True):
        frame.write_csv(path)
    return diagnose(simulated.counters.drop("fault"), join=joined)


def text_of(html):
    return " ".join(re.sub(r"<style.*?</style>|<[^>]+>", " ", html, flags=re.S).split())


def test_a_release_names_all_its_cells_and_the_change(counters, simulated):
    cause = next(cause for cause in counters.causes if "24B" in cause.rule)
    upgraded = set(simulated.changes.filter(release="24B")["cell"])
    assert set(cause.members.rows) == upgraded
    assert cause.changes == [Change("release", "23A", "24B", len(upgraded))]
    ticket = counters.report.ticket(cause.id)
    assert "release went from 23A to 24B" in ticket
    assert "Read the change log" not in ticket
    assert all(cell in ticket for cell in upgraded)


def test_what_is_broken_now_comes_before_what_is_over(counters):
    order = [int(id_) for id_ in re.findall(r'href="#lead-(\d+)"', counters.report.html())]
    now = {cause.id for cause in counters.causes if cause.still_happening or cause.chronic}
    assert set(order[: len(now)]) == now != set(order)


def test_no_loss_is_left_over_where_no_row_is_unexplained(counters):
    whole = [one for one in counters.summary.sections if one.causes and not one.account.unexplained]
    assert len(whole) > 1
    assert [sum(cause.cost.share for cause in one.causes) for one in whole] == pytest.approx([1] * len(whole))


def test_a_spot_is_one_of_the_cause_s_own_positions_and_not_their_middle():
    apart = pl.when(pl.col("site") == BAD_SITE).then(9 + 0.1 * (pl.int_range(600) % 3 == 0)).otherwise("longitude")
    result = diagnose(drive().with_columns(longitude=apart, latitude=47.5 + pl.int_range(600) / 1e6), KPI)
    cause = result.causes[0]
    assert [spot.longitude for spot in cause.spots] == [9, 9.1]
    assert [spot.share for spot in cause.spots] == pytest.approx([2 / 3, 1 / 3], abs=0.1)
    assert (cause.worst[0].element, cause.worst[0].latitude) == (BAD_SITE, pytest.approx(47.5, abs=0.001))
    assert "mlon=9.10000" in result.report.html()


def test_a_check_tallies_its_causes_and_draws_each_fix(small):
    html = check(small.model, drive(fault=1, seed=1)).report.html()
    assert "The known cause is fixed." in html
    assert "0 new 0 ongoing 1 fixed 0 not observed" in text_of(html)
    assert f"where site = {BAD_SITE}" in html
    heights = {
        paint: int(re.search(rf'd="M\d+ (\d+)[^"]*" class="line {paint}"', html)[1])
        for paint in ("observed", "earlier")
    }
    assert heights["earlier"] > heights["observed"] + 100  # far below it


def test_causes_that_were_not_observed_are_not_nothing_found(small):
    result = check(small.model, drive(seed=1).filter(pl.col("site") != BAD_SITE))
    assert result.summary.sections[0].verdict.startswith("This data cannot tell whether the known cause goes on.")


def test_groups_are_ordered_by_the_loss_that_they_show_and_a_card_names_its_own():
    tables = [
        drive(rows, fault=fault).with_columns(op=pl.lit(op)) for op, rows, fault in [("A", 600, 0.6), ("B", 1200, 0.2)]
    ]
    text = text_of(diagnose(pl.concat(tables), KPI, by="op").report.html())
    shown = re.findall(r"op = (\w) mean ([\d.]+) Mbps (\d+)% of the loss", text)
    assert [group for group, *_ in shown] == ["B", "A"]
    assert float(shown[0][1]) == pytest.approx(tables[1][KPI].mean(), abs=0.1)
    assert int(shown[0][2]) + int(shown[1][2]) == 100 < 2 * int(shown[0][2])
    assert f"{KPI} in Mbps · higher is better · op = A" in text


def test_a_role_changes_one_column_and_leaves_the_others(small):
    before = {column.name: column.role for column in small.columns}
    after = diagnose(drive(), KPI, roles={"RETRANSMIT_PCT": "condition"}).columns
    assert {column.name: column.role for column in after} == before | {"retransmit_pct": "condition"} != before
    with pytest.raises(NetwhyError, match="ROLE is one of condition"):
        diagnose(drive(), KPI, roles={"site": "place"})


def test_rows_carry_the_input_s_columns_when_asked(tmp_path):
    table = drive().with_columns(
        pl.when(pl.int_range(600) > 4).then(KPI),
        cause=pl.lit("=mine"),
        imsi=262019876500000 + pl.int_range(600).shuffle(0) % 9,
    )
    result = diagnose(table, KPI, with_columns=True)
    shared = table.columns[:-2]
    assert result.rows.select(shared).equals(table.select(shared))
    assert result.rows.filter(cause=1)["site"].unique().to_list() == [BAD_SITE]
    assert check(result.model, table).rows["time"][0] == datetime(2026, 3, 2)
    result.save(tmp_path)
    assert pl.read_csv(tmp_path / "rows.csv")["cause (input)"][0] == "'=mine"
    assert "26201987650" not in (tmp_path / "rows.csv").read_text()


def test_each_class_of_the_trees_has_a_sentence_and_a_colour_of_its_own():
    result = diagnose(drive(1200), KPI, method="ttrees", conditions=["sinr_db"])
    assert any("high retransmit_pct" in cause.description for cause in result.causes)
    html = result.report.html()
    assert 'href="#method-1"' in html
    for legend in re.findall(r'<ul class="legend classes.*?</ul>', html):
        assert len(set(re.findall(r'color="(#\w+)"', legend))) == legend.count("<li>") > 1


def test_ready_made_kpis_have_their_units(counters):
    text = text_of(counters.report.html())
    assert all(f"{subject} ·" in text for subject in ("throughput in kbit/s", "DRB.IPVolDl in kbit", "drop_rate in %"))


def test_cells_that_are_numbered_within_as_many_sites_take_their_sites_name():
    sample = pl.DataFrame({"site": [*"AAABBBCCC"], "cell": [1, 2, 3] * 3})
    assert element_columns(name_columns(sample), sample) == ["site", "cell"]
