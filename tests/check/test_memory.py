"""What lasts from run to run: the model's file, new causes and feedback."""

import json
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import polars as pl
import pytest
from msgspec.structs import replace

import netwhy
from netwhy import NetwhyError
from netwhy.alerts import Routing
from netwhy.demo import drive_test
from tests.check.network import DETOUR, KNOWN, LOSS, SERVER, SITE, by_rule, downloads, statuses

DETOURED = "server = edge-2"


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def test_a_new_cause_keeps_its_id_and_feedback_without_a_model_update(saved):
    before = saved.read_bytes()
    assert by_rule(netwhy.check(saved, downloads(7, 8, (SERVER, DETOUR))))[DETOURED].id == 3
    netwhy.give_feedback(saved, 3, name="Detour", owner="peering")
    # A larger new cause would be numbered first, were the detour not remembered.
    second = by_rule(netwhy.check(saved, downloads(8, 9, (SERVER, DETOUR), (pl.col("server") == "edge-5", LOSS))))
    assert (second[DETOURED].id, second[DETOURED].new, second[DETOURED].name, second[DETOURED].owner) == (
        3,
        True,
        "Detour",
        "peering",
    )
    gone = by_rule(netwhy.check(saved, downloads(9, 10)))[DETOURED]
    assert (gone.id, gone.status, gone.new) == (3, "fixed", False)
    assert DETOURED not in by_rule(netwhy.check(saved, downloads(10, 11)))
    assert by_rule(netwhy.check(saved, downloads(11, 12, (SERVER, DETOUR)), search=False))[DETOURED].name == "Detour"
    assert saved.read_bytes() == before


def test_an_updated_model_knows_its_new_causes(saved, tmp_path):
    result = netwhy.check(saved, downloads(7, 8, *KNOWN, (SERVER, DETOUR)))
    result.save_model(tmp_path / "next.json")
    (tmp_path / "next.state.json").unlink()
    later = netwhy.check(tmp_path / "next.json", downloads(8, 9, *KNOWN, (SERVER, DETOUR)))
    assert {cause.rule: cause.id for cause in later.causes} == {cause.rule: cause.id for cause in result.causes}
    assert {(cause.new, cause.status) for cause in later.causes} == {(False, "ongoing")}


def test_an_update_replaces_no_other_file(saved, tmp_path):
    result = netwhy.check(saved, downloads(7, 8))
    (tmp_path / "data.csv").write_text("a,b\n")
    netwhy.diagnose(downloads(0, 7), kpi="throughput_mbps").model.save(tmp_path / "other.json")
    for name in ("data.csv", "other.json"):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(NetwhyError):
            result.save_model(tmp_path / name)
        assert (tmp_path / name).read_bytes() == before


def test_an_accepted_cause_stays_in_the_account_until_its_day_has_passed(saved):
    site = by_rule(netwhy.load(saved))["site = S07"].id
    netwhy.give_feedback(saved, site, accept="planned works", until=date.today())
    result = netwhy.check(saved, downloads(7, 8, (SITE, LOSS)))
    assert result.causes[0].accepted.startswith("planned works")
    assert result.causes[0].cost.share > 0.9
    assert not result.alarming
    tomorrow = datetime.now(UTC) + timedelta(days=1)
    later = netwhy.check(saved, downloads(8, 9, (SITE, LOSS)), clock=lambda: tomorrow)
    assert [cause.id for cause in later.alarming] == [site]


def test_feedback_outlives_a_new_diagnosis(saved):
    netwhy.give_feedback(saved, by_rule(netwhy.load(saved))["site = S07"].id, name="Backhaul")
    netwhy.give_feedback(saved, by_rule(netwhy.load(saved))["device = phone-C"].id, accept="end of life")
    netwhy.diagnose(downloads(7, 14, (SITE, LOSS), (SERVER, DETOUR), rows=3000), kpi="throughput_mbps").model.save(
        saved
    )
    causes = by_rule(netwhy.load(saved))
    assert (causes["site = S07"].name, causes[DETOURED].name) == ("Backhaul", None)
    assert (causes["device = phone-C"].id, causes["device = phone-C"].accepted) == (3, "end of life")


def test_feedback_follows_a_rule_whose_edges_move(tmp_path):
    table, path = drive_test(), tmp_path / "model.json"
    before = netwhy.diagnose(table.head(3600), kpi="throughput_mbps").model
    before.save(path)
    for cause in before.causes:
        netwhy.give_feedback(path, cause.id, accept="known")
    after = netwhy.diagnose(table, kpi="throughput_mbps").model
    after.save(path)
    assert {cause.rule for cause in after.causes} != {cause.rule for cause in before.causes}
    result = netwhy.check(path, table)
    assert (len(result.causes), result.alarming) == (len(after.causes), [])


def test_feedback_outlives_a_diagnosis_of_another_kpi(saved, model):
    netwhy.give_feedback(saved, 1, owner="field-north")
    netwhy.diagnose(downloads(0, 7), kpi="ttfb_ms").model.save(saved)
    netwhy.check(saved, downloads(7, 8))
    assert "field-north" not in [cause.owner for cause in netwhy.load(saved).causes]
    model.save(saved)
    assert netwhy.load(saved).cause(1).owner == "field-north"


def test_two_processes_lose_none_of_each_other_s_changes(saved):
    code = """
import sys, netwhy
give, (path, cause) = netwhy.give_feedback, sys.argv[1:]
print(flush=True), input()
for turn in range(60):
    assert (netwhy.load(path).cause(int(cause)).name or "0") == str(turn)
    give(path, int(cause), name=str(turn + 1))
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        subprocess.Popen([sys.executable, "-c", code, saved, "1"], **pipes) as first,
        subprocess.Popen([sys.executable, "-c", code, saved, "2"], **pipes) as second,
    ):
        first.stdout.readline(), second.stdout.readline()
        for process in first, second:
            process.stdin.write(b"\n")
            process.stdin.close()
    assert [cause.name for cause in netwhy.load(saved).causes] == ["60", "60"]


def test_feedback_given_during_a_check_is_kept(saved):
    netwhy.check(saved, downloads(7, 8), progress=lambda step: netwhy.give_feedback(saved, 1, name=step))
    assert netwhy.load(saved).cause(1).name == "Checking"


def test_nothing_is_remembered_when_not_asked(saved):
    netwhy.check(saved, downloads(7, 8, (SERVER, DETOUR)), remember=False)
    netwhy.check(netwhy.load(saved), downloads(7, 8, (SERVER, DETOUR)))
    assert list(saved.parent.iterdir()) == [saved]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda model: model.update(format=99, sections="otherwise"), "format 99.*Upgrade"),
        (lambda model: model.pop("sections"), "damaged"),
        (lambda model: model.update(sections=[]), "damaged"),
        (lambda model: model["sections"][0]["columns"].pop(1), "damaged"),
        (lambda model: model["sections"][0]["causes"][0]["terms"][0].update(values=[]), "damaged"),
        (lambda model: model["sections"][0]["learned"]["expectation"]["bend"]["curves"][0]["knots"].pop(), "damaged"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(saved, change, message):
    edit(saved, change)
    with pytest.raises(NetwhyError, match=message):
        netwhy.load(saved)


@pytest.mark.parametrize(
    "content", [b"", b'{"format": 1, "id"', b"\xff\xfe\x00", b"[" * 100_000, b"time,site\n"], ids=len
)
@pytest.mark.parametrize("name", ["model.json", "model.state.json"])
def test_a_broken_file_is_refused_by_name(saved, name, content):
    (saved.parent / name).write_bytes(content)
    with pytest.raises(NetwhyError, match=f"{name} is damaged"):
        netwhy.check(saved, downloads(7, 8))


def test_the_stored_model_and_state_of_format_1_still_work():
    stored = Path(__file__).with_name("stored") / "model.json"
    result = netwhy.check(stored, downloads(8, 9, (SITE, LOSS), (SERVER, DETOUR)), search=False, remember=False)
    assert statuses(result) == {"site = S07": "ongoing", "device = phone-C": "fixed", DETOURED: "ongoing"}
    assert (by_rule(result)[DETOURED].id, by_rule(result)[DETOURED].name) == (3, "Detour")
    normal = result.rows.filter(result.rows["cause"].is_null())
    assert normal["observed"].sum() == pytest.approx(normal["expected"].sum(), rel=0.03)


def test_a_read_only_folder_allows_a_check_but_no_alerts(saved, monkeypatch):
    def refuse(path, text):
        raise NetwhyError(f"Cannot write {path}")

    monkeypatch.setattr("netwhy.pipeline.stored.write_text", refuse)
    result = netwhy.check(saved, downloads(7, 8, (SITE, LOSS)))
    assert "this check is not remembered" in repr(result)
    with pytest.raises(NetwhyError, match="Cannot write"):
        result.alert(Routing())


def test_a_row_from_a_wrong_clock_stops_neither_a_fix_nor_a_return(saved):
    rows = downloads(7, 8, *KNOWN)
    stray = rows.filter(SITE).head(1).with_columns(pl.col("time") + timedelta(weeks=1024))
    netwhy.check(saved, pl.concat([rows, stray]), search=False)
    assert statuses(netwhy.check(saved, downloads(8, 9), search=False))["site = S07"] == "fixed"
    assert len(netwhy.check(saved, downloads(9, 10, *KNOWN), search=False).alarming) == 2


def test_a_doubtful_cause_is_confirmed_by_later_rows_and_not_by_the_same_again(saved, monkeypatch):
    monkeypatch.setattr("netwhy.causes.assembly._confidence", lambda lead, rows: "low")
    first, second = (downloads(number, number + 1, (SERVER, DETOUR)) for number in (7, 8))
    windows = first, first, pl.concat([first, second]), pl.concat([first, second])
    alarms = [[cause.rule for cause in netwhy.check(saved, window).alarming] for window in windows]
    assert alarms == [[], [], [DETOURED], [DETOURED]]


def test_nothing_is_new_in_the_very_rows_that_were_diagnosed(model):
    """The model has lost a cause here, as if that had been just too weak to be named."""
    [section], week = model.sections, downloads(0, 7, *KNOWN, rows=3000)
    lacking = replace(model, sections=[replace(section, causes=section.causes[:1])])
    for table, new in (week, 0), (week.head(2999), 1), (week.reverse(), 1):
        assert sum(cause.new for cause in netwhy.check(lacking, table).causes) == new
