import re
import subprocess
import sys
from xml.etree import ElementTree

import polars as pl
import pytest
from click.testing import CliRunner

from netwhy.cli import app
from netwhy.errors import NetwhyError
from netwhy.learning.tabular import with_verdicts
from netwhy.rules import load, preset
from netwhy.tables import read_table
from tests.learning.samples import LOAD, access_points


def rules(command):
    return CliRunner().invoke(app, ["rules", *command.split()], catch_exceptions=False).output


def accuracies(output):
    return [float(figure) for figure in re.findall(r"([\d.]+)%", re.search("accuracy.*", output)[0])]


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = access_points(2_000)
    frame = pl.DataFrame({**examples.columns, "load": [LOAD.states[rank] for rank in examples.ranks]})
    frame.write_csv("ap.csv")
    return frame


def test_learn_then_apply(table):
    output = rules("learn ap.csv --label load --out r.json")
    learned, start, majority = accuracies(output)
    assert learned > 98 > start > 50
    assert majority == pytest.approx(65, abs=0.2)
    assert "27 rules for load (no-load < medium < load) on per, cu, at" in output
    assert all(f"{state}: {figure}" in output for state in LOAD.states for figure in ("precision", "recall"))
    rules("apply r.json ap.csv --out judged.csv")
    judged = pl.read_csv("judged.csv")
    assert judged.drop("state").equals(table)
    assert (judged["state"] == judged["load"]).mean() > 0.98


def test_a_spreadsheets_export_gives_the_same_rules(table, tmp_path):
    text = table.write_csv(separator=";", decimal_comma=True, line_terminator="\r\n")
    (tmp_path / "export.csv").write_text("Access points\r\n\r\n" + text, encoding="utf-16", newline="")
    rules("learn ap.csv --label load --out plain.json")
    rules("learn export.csv --label LOAD --out export.json")
    assert load(tmp_path / "export.json") == load(tmp_path / "plain.json")


def test_spheres_show_their_splits(tmp_path):
    learned, start, _ = accuracies(rules("learn ap.csv --label load --method spheres --start table-1 --out r.json"))
    assert learned > max(80, start)
    output = rules("show r.json --out r.svg")
    assert "3  IF per IS low AND cu IS low AND at IS high THEN load IS no-load" in output
    assert re.search(r"before low .* 1 at 0.1, 0 at 0.2\n(.*\n){2} +after +low", output)
    assert "Splits of load" in output
    drawn = list(ElementTree.parse(tmp_path / "r.svg").getroot().itertext())
    assert {"cu · before", "cu · after", "Splits of no-load", "no better, so not split"} <= set(drawn)


def test_a_column_in_percent_for_a_fraction_is_refused(tmp_path):
    (tmp_path / "ap.csv").write_text("per,cu,at\n0.02,45,3\n0.03,80,9\n0.01,0.5,1\n")
    with pytest.raises(NetwhyError, match="'cu' is typically 45, far outside"):
        with_verdicts(preset("table-1"), read_table(tmp_path / "ap.csv"))


def test_options_of_learn(table, tmp_path):
    sparse = table.with_columns(
        load=pl.when(pl.int_range(pl.len()) % 4 == 0).then("load"), free=1 - pl.col("cu"), trust=pl.lit(0.001)
    )
    sparse.write_csv("sparse.csv")
    output = rules(
        "learn sparse.csv --label load --ignore cu --weight trust --rising at --falling free --complete 3 --out r.json"
    )
    assert "1,500 have no label" in output
    assert "On 500 held-out rows" in output
    assert accuracies(output)[0] > 93
    assert {each.name: each.trend for each in load(tmp_path / "r.json").inputs} == {
        "per": None,
        "at": "rising",
        "free": "falling",
    }


def test_too_few_labels_to_test_are_said_so(tmp_path):
    (tmp_path / "two.csv").write_text("rtt,call\n10,good\n90,bad\n")
    assert "the rules are untested" in rules("learn two.csv --label call --out r.json")
    assert load(tmp_path / "r.json").judge_many({"rtt": [10, 90]}).states.tolist() == ["good", "bad"]


def test_a_trend_is_never_hung_on_a_guessed_order(tmp_path):
    (tmp_path / "calls.csv").write_text("rtt,call\n10,crisp\n90,choppy\n95,choppy\n")
    assert "guessed from the data" in rules("learn calls.csv --label call --out r.json")
    with pytest.raises(NetwhyError, match="Give --states"):
        rules("learn calls.csv --label call --rising rtt --out r.json")
    assert "(crisp < choppy)" in rules("learn calls.csv --label call --rising rtt --states crisp,choppy --out r.json")


def test_apply_explains_and_keeps_every_column(tmp_path):
    (tmp_path / "new.csv").write_text("PER,busy,at,state\n0.06,0.85,20,=A1\n0.06,-,20,up\n")
    assert "1 unknown" in rules("apply table-1 new.csv --column cu=busy --explain --out judged.csv")
    assert (tmp_path / "judged.csv").read_text().splitlines() == [
        "PER,busy,at,state (input),state,state_interference,score,why",
        '0.06,0.85,20,\'=A1,load,high,2.0,"rule 24 (0.5), rule 27 (0.5)"',
        "0.06,,20,up,unknown,unknown,,no value for cu",
    ]


def test_export_and_import(tmp_path):
    rules("export table-2 --out t.fcl")
    rules("import t.fcl --out t.json")
    assert load(tmp_path / "t.json") == preset("table-2")
    rules("export t.json --out t.fll")
    assert (tmp_path / "t.fll").read_text() == rules("export t.json --format fll")
    assert "Engine: netwhy" in (tmp_path / "t.fll").read_text()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("learn ap.csv --label lod --out new", "Did you mean 'load'"),
        ("learn ap.csv --label cu --out new", "a column of a few states"),
        ("learn ap.csv --label load --states low,high --out new", "none of the states low, high"),
        ("learn ap.csv --label load --inputs cu,load --out new", "cannot be an input"),
        ("learn ap.csv --label load --rising cu --falling cu --out new", "both rising and falling"),
        ("learn ap.csv --label load --rising rtt --method spheres --out new", "'rtt' has a trend but is no input"),
        ("learn ap.csv --label load --out ap.csv", "would be lost"),
        ("apply table-1 ap.csv --out ./ap.csv", "would be lost"),
        ("apply table-1 ap.csv --column cu=load --out new", "does not hold numbers"),
        ("apply table-1 ap.csv --column cu=busy --out new", "no column 'busy'"),
        ("apply ap.csv ap.csv --out new", "ap.csv: The rule set is not valid JSON"),
        ("show table-3", "Cannot read table-3"),
        ("import ap.csv --out new", "Line 1 of the FCL"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(command, message, table, tmp_path):
    with pytest.raises(NetwhyError, match=message):
        rules(command)
    assert [path.name for path in tmp_path.iterdir()] == ["ap.csv"]
    assert pl.read_csv("ap.csv").equals(table)


def test_learning_leaves_scikit_learn_unloaded():
    command = [sys.executable, "-X", "importtime", "-m", "netwhy", "rules", "learn", "ap.csv", "--label", "load"]
    imports = subprocess.run([*command, "--out", "r.json"], capture_output=True, text=True, check=True).stderr
    assert "netwhy.learning.fitting" in imports
    assert "sklearn" not in imports


def test_rules_that_are_learned_in_percent_take_the_worst_rows(tmp_path):
    per = pl.int_range(600, eager=True) ** 3 / 6e7
    pl.DataFrame({"per": per, "link": (per > 0.8).replace_strict({True: "bad", False: "good"})}).write_csv("per.csv")
    rules("learn per.csv --label link --out r.json")
    assert [load(tmp_path / "r.json").judge({"per": value}).state for value in (0.1, 3)] == ["good", "bad"]


def test_starting_rules_are_not_scored_without_one_of_their_inputs():
    learned, majority = accuracies(rules("learn ap.csv --label load --start table-1 --ignore at --out r.json"))
    assert learned > majority > 50
