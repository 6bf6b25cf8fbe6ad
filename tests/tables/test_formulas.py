"""Formulas, row filters, safe output and the command-line options."""

import csv
import subprocess
import sys
from datetime import datetime

import click
import msgspec
import polars as pl
import pytest
from click.testing import CliRunner

from netwhy.cli.options import reads_tables
from netwhy.errors import NetwhyError
from netwhy.tables import ReadOptions, add_formulas, expression, keep_where, read_table, write_csv

TABLE = read_table(
    pl.DataFrame(
        {
            "RRC.Succ": pl.Series([1, 200, 0], dtype=pl.UInt8),
            "RRC.Att": pl.Series([2, 250, 0], dtype=pl.UInt8),
            "SINR (dB)": [3.5, None, -1.0],
            'say "hi"': [1, 2, 3],
            "end": [1, 2, 3],
            "state": ["D", "I", "end"],
            "time": [datetime(2026, 3, 2, hour) for hour in (7, 8, 9)],
        }
    )
)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("100 * RRC.Succ / RRC.Att", [50, 80, None]),
        ("rrc.succ - rrc.att", [-1, -50, 0]),
        ("1 / (1 / RRC.Att)", [2, 250, None]),
        ("end / -abs(RRC.Att) / 2", [-0.25, -0.004, None]),
        ("end / RRC.Att > 0.1", [True, False, None]),
        ("SINR (dB)*2", [7, None, -2]),
        ('coalesce("SINR (dB)", 0) + `end`', [4.5, 2, 2]),
        ('"say ""hi""" + 1', [2, 3, 4]),
        ("case when state = 'end' then end else 0 end", [0, 0, 3]),
        ('state in ("D", "I") and not end == 2', [True, False, False]),
        ("ln(RRC.Succ)", [0, pytest.approx(5.298317), None]),
        ("extract(hour from time)", [7, 8, 9]),
        ("time between '2026-03-02 08:00' and '2026-03-03'", [False, True, True]),
    ],
)
def test_values(text, values):
    assert add_formulas(TABLE, {"x": text}).frame["x"].to_list() == values


@pytest.mark.parametrize(
    ("text", "trials"),
    [
        ("100 * RRC.Succ / RRC.Att", [2, 250, 0]),
        ("100 * (1 - RRC.Succ / (RRC.Att + RRC.Succ))", [3, 450, 0]),
        ("RRC.Succ / RRC.Att * RRC.Succ / end", [1, 2, 0]),
    ],
)
def test_the_denominator_of_a_ratio_is_known(text, trials):
    table = add_formulas(TABLE, {"ratio": text, "twice": "2 * ratio"})
    for formula in table.formulas.values():
        assert table.frame.select(expression(formula.trials, table.frame.schema)).to_series().to_list() == trials
        assert {"RRC.Succ", "RRC.Att"} <= set(formula.inputs)


def test_a_change_of_unit_is_no_ratio():
    assert add_formulas(TABLE, {"x": "end / 1000"}).formulas["x"].trials is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("RRC.Suc / 2", "Did you mean 'RRC.Succ'"),
        ("state = D", "single quotes"),
        ("end / sum(end)", "several rows"),
        ("first(end)", "several rows"),
        ("end; drop table t", "one expression"),
        ("end --1", "one expression"),
        ("end state", "missing"),
        ("end +", "Cannot evaluate"),
        ("state * 2", "Cannot evaluate"),
        ("__import__('os')", "Cannot evaluate"),
        ("end in (select 1 from read_csv('a.csv'))", "no column 'select'"),
        ("1 + 1", "no column"),
        ("", "Cannot evaluate"),
        ("(" * 500 + "end" + ")" * 500, "levels"),
        ("end" + "+1" * 400, "operators"),
    ],
)
def test_refusals(text, cause):
    with pytest.raises(NetwhyError, match=cause):
        add_formulas(TABLE, {"x": text})


def test_a_filter_keeps_its_rows_and_their_first_reason():
    table = keep_where(keep_where(TABLE, "SINR (dB) < 9"), "state = 'D'")
    assert table.origin["skipped"].to_list() == [None, "not where SINR (dB) < 9", "not where state = 'D'"]
    assert table.frame.equals(TABLE.frame)
    with pytest.raises(NetwhyError, match="is no condition"):
        keep_where(TABLE, "end")


def test_written_text_cannot_run_and_numbers_stay_numbers(tmp_path):
    frame = pl.DataFrame({"=name": ["=1+1", " @a", "-2+3", "-95", "a,b"], "x": [-1.5] * 5})
    write_csv([frame.head(2), frame.tail(3).cast({"=name": pl.Categorical})], tmp_path / "out.csv")
    names, values = zip(*csv.reader((tmp_path / "out.csv").read_text().splitlines()), strict=True)
    assert names == ("'=name", "'=1+1", "' @a", "'-2+3", "-95", "a,b")
    assert set(values[1:]) == {"-1.5"}


def test_a_failure_leaves_the_old_file(tmp_path):
    def frames():
        yield TABLE.frame
        raise NetwhyError("stop")

    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(NetwhyError):
        write_csv(frames(), tmp_path / "out.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_command_gets_the_options_as_one_value():
    received = []

    @reads_tables
    @click.command()
    @click.argument("file")
    @click.option("--kpi", default="x")
    def app(file, reading, kpi):
        received.extend([file, kpi, reading])

    CliRunner().invoke(app, ["a.csv", "--names", "a,b", "--type", "a=b=text", "--missing", "-1", "--decimal", "comma"])
    assert received == [
        "a.csv",
        "x",
        ReadOptions(names=("a", "b"), types={"a=b": "text"}, missing=("-1",), decimal="comma"),
    ]
    assert "date_order" in str(CliRunner().invoke(app, ["a.csv", "--date-order", "x"]).exception)


def test_declaring_the_options_does_not_import_polars():
    subprocess.run(
        [sys.executable, "-c", "import sys, netwhy.cli.options; assert 'polars' not in sys.modules"], check=True
    )


def test_the_command_line_wins_over_stored_options():
    stored = msgspec.toml.decode('decimal = "comma"\nsheets = ["A"]\ntypes = {a = "text"}', type=ReadOptions)
    merged = ReadOptions(decimal="point", types={"b": "time"}).over(stored)
    assert merged == ReadOptions(decimal="point", sheets=("A",), types={"a": "text", "b": "time"})
