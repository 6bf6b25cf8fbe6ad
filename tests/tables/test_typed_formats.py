"""Workbooks, Parquet, JSON records and frames."""

import io
import json
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from netwhy.errors import NetwhyError
from netwhy.tables import read_table

NOON = datetime(2026, 3, 2, 12, 0, 1)


def workbook(sheets, first_row=0, first_column=0):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"default_date_format": "dd/mm/yy hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for place, row in enumerate(rows):
                sheet.write_row(first_row + place, first_column, row)
    return content.getvalue()


def test_a_sheet_with_titles_gaps_and_totals(read):
    rows = [["Report"], [], ["time", "cell", "ber", "ok"], [NOON, 101, 1.5e-12, True], [NOON, 102, "NIL", False]]
    table = read(workbook({"KPI": [*rows, ["Total", None, 1]]}, first_row=2, first_column=1))
    assert table.frame.rows() == [(NOON, 101, 1.5e-12, True), (NOON, 102, None, False)]
    assert table.origin["line"].to_list() == [6, 7]


def test_a_time_of_day_in_a_sheet_joins_its_date(read):
    table = read(workbook({"KPI": [["date", "time", "x"], [NOON.date(), NOON.time(), 1]]}))
    assert table.frame.rows() == [(NOON, 1)]


def test_sheets_of_one_kind_are_stacked(read):
    header = ["cell", "rate"]
    book = workbook({"About": [["Made by hand"]], "Mon": [header, ["A", 1]], "Tue": [header, ["B", 2]], "Empty": []})
    table = read(book)
    assert table.frame.rows() == [("A", 1, "Mon"), ("B", 2, "Tue")]
    assert any("passed over: About, Empty" in decision.choice for decision in table.decisions)
    assert read(book, sheets=("Tue",)).frame.rows() == [("B", 2)]
    with pytest.raises(NetwhyError, match=r"no sheet 'Wed'. It has 'About', 'Mon'"):
        read(book, sheets=("Wed",))


def test_a_sheet_without_a_header(read):
    book = workbook({"Log": [[1, 2], [3, 4]]})
    with pytest.raises(NetwhyError, match="no header"):
        read(book)
    assert read(book, names=("a", "b")).frame.rows() == [(1, 2), (3, 4)]


def test_every_type_of_parquet_becomes_a_plain_one(tmp_path):
    frame = pl.DataFrame(
        {
            "at": pl.Series([NOON.replace(tzinfo=UTC)]).dt.convert_time_zone("Europe/Madrid").dt.cast_time_unit("ns"),
            "day": [date(2026, 3, 2)],
            "wait": [timedelta(milliseconds=1500)],
            "price": [Decimal("1.25")],
            "cell": pl.Series(["A"], dtype=pl.Categorical),
            "rtt": [{"avg": 2.5}],
            "bins": [[1, 2]],
            "blob": [b"\0"],
            "*": pl.Series([float("inf")], dtype=pl.Float32),
        }
    )
    frame.write_parquet(tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet").frame.to_dicts() == [
        {"at": NOON + timedelta(hours=1), "day": datetime(2026, 3, 2), "wait": 1.5, "price": 1.25, "cell": "A"}
        | {"rtt.avg": 2.5, "bins[0]": 1, "bins[1]": 2, "(*)": None}
    ]


RECORDS = [{"cell": "A", "rtt": {"avg": 1}, "x": 1}, {"cell": "B", "rtt": {"avg": 2.5}, "x": "-", "new": True}]


@pytest.mark.parametrize(
    "text",
    ["\n".join(map(json.dumps, RECORDS)), json.dumps(RECORDS, indent=1), json.dumps({"tool": "x", "data": RECORDS})],
)
def test_json_records(read, text):
    frame = read(text).frame
    assert (frame.columns, frame.rows()) == (
        ["cell", "rtt.avg", "x", "new"],
        [("A", 1, 1, None), ("B", 2.5, None, True)],
    )


@pytest.mark.parametrize(("last", "value"), [("2.5", 2.5), ('"NIL"', None), ("NaN", None)])
def test_large_json_lines_with_a_surprise_at_the_end(read, last, value):
    table = read('{"cell": "a long name for a cell", "x": 1}\n' * 30_000 + f'{{"x": {last}, "new": 3}}\n')
    assert table.frame.tail(2).rows() == [("a long name for a cell", 1, None), (None, value, 3)]
    assert table.origin["line"][-1] == 30_001


@pytest.mark.parametrize(
    "record", [{"a": 1, "b": "x", "c": 7}, {"a": 2.5, "b": None}, {"a": 2**60 + 1, "b": "x"}, {"a": 1, "b": {"c": 2}}]
)
def test_large_json_lines_with_a_surprise_that_no_sample_sees(read, monkeypatch, record):
    usual = '{"a": 1, "b": "x"}\n'
    text = usual * 75 + json.dumps(record) + "\n" + usual * 925
    careful = read(text).frame
    monkeypatch.setattr("netwhy.tables.formats.json_records.LARGE_BYTES", 100)
    monkeypatch.setattr("netwhy.tables.formats.json_records.SAMPLE_BYTES", 100)
    assert read(text).frame.equals(careful)


@pytest.mark.parametrize(
    "inner", [{"b": 2.5}, {"b": 1, "new": 7}, {"b": 2**60 + 1}, {"b": "NIL"}, {"b": {"c": 2}}, {"b": None}, {}, 5, "x"]
)
def test_large_nested_json_lines_with_a_surprise_that_no_sample_sees(read, monkeypatch, inner):
    usual = '{"a": {"b": 1}, "c": "x"}\n'
    text = usual * 75 + json.dumps({"a": inner, "c": "y"}) + "\n" + usual * 925
    careful = read(text).frame
    monkeypatch.setattr("netwhy.tables.formats.json_records.LARGE_BYTES", 100)
    monkeypatch.setattr("netwhy.tables.formats.json_records.SAMPLE_BYTES", 100)
    assert read(text).frame.equals(careful)


def test_a_pandas_frame_is_typed_like_a_file_and_left_untouched():
    frame = pd.DataFrame(
        {
            "rsrp": ["-95 dBm", None],
            "cqi": pd.array([7, None], dtype="Int64"),
            "ok": pd.array([True, None], dtype="boolean"),
            "band": pd.Categorical(["B3", None]),
            "mixed": [1, "NIL"],
            "wait": pd.to_timedelta([1.5, None], unit="s"),
            7: [1.5, float("inf")],
        },
        index=pd.DatetimeIndex([NOON, None], tz="Europe/Madrid"),
    )
    before = frame.copy()
    typed = read_table(frame).frame
    assert typed.columns == ["time", "rsrp", "cqi", "ok", "band", "mixed", "wait", "7"]
    assert typed.rows() == [(NOON, -95, 7, True, "B3", 1, 1.5, 1.5), (None,) * 8]
    pd.testing.assert_frame_equal(frame, before)


def test_only_a_meaningful_index_becomes_columns():
    frame = pd.DataFrame({"site": ["S1", "S2"], "id": [4, 5], "x": [1, 2]})
    assert read_table(frame.iloc[::-1]).frame.columns == ["site", "id", "x"]
    assert read_table(frame.set_index(["site", "id"])).frame.rows() == [("S1", 4, 1), ("S2", 5, 2)]


def test_a_polars_frame_is_left_untouched():
    frame = pl.DataFrame({" a ": ["1"], "t": [time(12, 0)]})
    assert read_table(frame).frame.rows() == [(1, datetime(1970, 1, 1, 12))]
    assert frame.to_dicts() == [{" a ": "1", "t": time(12, 0)}]


@pytest.mark.parametrize("source", [{"a": [1]}, 7, [], pl.DataFrame(), pd.DataFrame({"a": []})])
def test_what_is_no_table_is_refused(source):
    with pytest.raises(NetwhyError):
        read_table(source)


@pytest.mark.parametrize("orient", ["columns", "split", "records", "table"])
def test_json_as_pandas_writes_it(read, orient):
    text = pd.DataFrame({"cell": ["A", "B"], "x": [1, 2]}).to_json(orient=orient)
    assert read(text).frame.select("cell", "x").rows() == [("A", 1), ("B", 2)]
