"""The operator's commands, and the two ways between the fleet and a diagnosis."""

import csv
import json
import random

import pytest
from click.testing import CliRunner

from netwhy.causes.cause import Cause, Cost, Evidence
from netwhy.causes.terms import Between, OneOf
from netwhy.cli import app
from netwhy.columns import Column
from netwhy.errors import NetwhyError
from netwhy.fleet.watch import watch_cause
from netwhy.rules import load, save
from tests.fleet.helpers import alarm_above, batch, netwhy, send


def run(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def test_an_export_has_each_observation_once_and_keeps_text_as_text(store, tmp_path):
    first, second = batch(rows=2), batch(rows=1)
    second.observations[0].inputs |= {"=cmd()": 1, "time": 7}
    second.observations[0].verdict = "=cmd()"
    for element, sent in [("ap-1", first), ("ap-1", first), ("ap-2", second)]:
        send(store, element, batch=sent)
    said = run("controller", "export", "--data", store.folder, "--out", tmp_path / "o.csv", "--labels")
    assert "--kpi latency_ms --lower-is-better --conditions cu" in said
    rows = sorted(csv.DictReader((tmp_path / "o.csv").read_text().splitlines()), key=lambda row: row["element"])
    assert [float(row["cu"]) for row in rows] == [
        each.inputs["cu"] for each in first.observations + second.observations
    ]
    assert [rows[2][name] for name in ("time", "time (measured)", "'=cmd()", "verdict", "label_origin")] == [
        *("2027-01-15 08:00:00", "7.0", "1.0", "'=cmd()", "target")
    ]


def test_an_export_gives_true_shares_though_bad_periods_are_uploaded_whole(store, tmp_path):
    send(store, "bad", batch=batch(rows=300))
    send(store, "good", batch=batch(rows=30, weight=10))
    for options, bad in (((), 30), (("--all",), 300)):
        run("controller", "export", "--data", store.folder, "--out", tmp_path / "o.csv", *options)
        text = (tmp_path / "o.csv").read_text()
        assert (text.count("bad"), text.count("good")) == (pytest.approx(bad, abs=10), 30)


def test_stop_and_resume(store):
    run("controller", "stop", "--data", store.folder)
    assert "operator" in send(store).stopped
    assert "Remedies are stopped" in run("controller", "status", "--data", store.folder)
    assert (run("controller", "resume", "--data", store.folder), send(store).stopped) == ("Remedies may run.\n", "")


def test_an_export_never_replaces_the_controllers_own_files(store):
    send(store, batch=batch())
    for command in ("export", "rules"):
        with pytest.raises(NetwhyError, match="controller's own"):
            run("controller", command, "--data", store.folder, "--out", store.folder / "controller.db")


def test_labels_come_from_a_spreadsheet(store, tmp_path):
    send(store)
    (tmp_path / "l.csv").write_text("CU;Label\n0,25;Normal\n0,91;alarm\n0,5;\n;alarm\n0,4;not alarm\n")
    assert "Stored 3 labels for hall. 2 rows" in run("controller", "--data", store.folder, "label", tmp_path / "l.csv")
    stored = {json.loads(inputs)["cu"]: label for inputs, label in store.execute("SELECT inputs, label FROM labels")}
    assert stored == {0.25: '["normal"]', 0.91: '["alarm"]', 0.4: '["normal"]'}


def test_publish_save_and_roll_back(store, tmp_path):
    send(store)
    save(alarm_above(0.5), tmp_path / "new.json")
    data = ("--data", store.folder)
    assert "Version 1 of hall is on trial" in run("controller", "publish", tmp_path / "new.json", *data)
    run("controller", "rules", "--version", 1, "--out", tmp_path / "back.json", *data)
    assert load(tmp_path / "back.json") == alarm_above(0.5)
    assert "Version 0 of hall is active" in run("controller", "rollback", *data)
    assert "rolled back by an operator" in run("controller", "status", *data)
    send(store, "yard-1", group="yard")
    with pytest.raises(NetwhyError, match="--group: hall, yard"):
        run("controller", "rollback", *data)


def watched(terms, evidence=()):
    cost = Cost(observed=1, expected=2, loss=1, on_mean=1, share=1)
    details = {"rows": 9, "cost": cost, "confidence": "high", "aspects": [], "team": "", "check_first": []}
    roles = {"site": "scope", "km": "scope", "rtt": "evidence", "cwnd": "evidence", "speed": "condition"}
    columns = [Column(name, role, "number", "") for name, role in roles.items()]
    return watch_cause(Cause(id=1, rule="a rule", terms=tuple(terms), evidence=list(evidence), **details), columns)


def sign(column, own, usual):
    spread = {"percentiles": own, "usual_percentiles": usual}
    return Evidence(column=column, aspect="transport", typical=own[1], usual=usual[1], separation=1, **spread)


def test_a_cause_is_watched_by_its_own_bounds_or_else_by_its_evidence():
    signs = [sign("rtt", (1, 5, 9), (2, 4, 8)), sign("cwnd", (10, 14, 20), (101, 220, 300))]
    bounded = watched([Between("km", 3, 4), Between("rtt", 120, None)], signs)
    assert (str(bounded), bounded.left_out) == ("rtt >= 120", ["3 <= km < 4"])
    scoped = watched([OneOf("site", ("S07",)), Between("speed", 80, None)], signs)
    assert str(scoped) == "speed >= 80 and cwnd < 60"  # halfway from 20 to 101; `rtt` overlaps too much


def test_a_cause_without_numeric_evidence_is_refused():
    with pytest.raises(NetwhyError, match="nothing to watch"):
        watched([OneOf("site", ("S07",))])


def test_an_agent_raises_the_alarm_for_a_diagnosed_cause(tmp_path):
    chance, lines = random.Random(0), ["site,throughput_mbps,retransmit_pct"]
    for row in range(1500):
        speed, retransmits = (10, 3) if row % 15 == 7 else (50, 0.2)
        lines.append(f"S{row % 15},{speed * chance.uniform(0.8, 1.2):.2f},{retransmits * chance.uniform(0.5, 1.5):.3f}")
    (tmp_path / "tests.csv").write_text("\n".join(lines))
    run("diagnose", tmp_path / "tests.csv", "--out", tmp_path)
    assert "alarm if retransmit_pct >" in run("rules", "watch", tmp_path, "--out", tmp_path / "watch.json")
    with pytest.raises(NetwhyError, match="no cause 9"):
        run("rules", "watch", tmp_path, "--cause", 9, "--out", tmp_path / "watch.json")
    assert load(tmp_path / "watch.json").judge({"retransmit_pct": 0.3}).state == "normal"
    (tmp_path / "agent.toml").write_text("""rules = "watch.json"\ninputs.command = ["echo", '{"retransmit_pct": 2}']""")
    assert netwhy("agent", tmp_path / "agent.toml", "--check").stdout.startswith("alarm (retransmit_pct 2)")
