"""Zeek, Ookla, RIPE Atlas, Nemo, and the exports of OSS tools. All values are invented."""

import base64
import io
import json
from datetime import datetime

import polars as pl
import pytest
import xlsxwriter

from netwhy import diagnose
from netwhy.errors import NetwhyError
from netwhy.tables import read_table

NOON = datetime(2026, 3, 2, 12)
ZEEK = """#separator \\x09
#set_separator\t,
#unset_field\t-
#fields\tts\tid.resp_h\tduration\torig_bytes\tresp_bytes\tlocal\tttls\tnote
#types\ttime\taddr\tinterval\tcount\tcount\tbool\tvector[interval]\tstring
1772452800.5\t198.151.100.102\t2.000\t10\t250000\tT\t60,300\tsays "hi
1772452801.0\t198.151.100.103\t-\t-\t-\tF\t10,20\t(empty)
#close\t2026-03-02-13-00-00
"""


def test_zeek(read):
    assert read(ZEEK).frame.rows() == [
        (NOON.replace(microsecond=500_000), "198.151.100.102", 2, 10, 250_000, True, 60, 300, 'says "hi', 1),
        (NOON.replace(second=1), "198.151.100.103", None, None, None, False, 10, 20, None, None),
    ]


def test_zeek_logs_glued_together_and_still_being_written(read):
    table = read(ZEEK + ZEEK.replace("orig_bytes\tresp_bytes", "resp_bytes\torig_bytes").partition("\t10,20")[0])
    assert table.frame["orig_bytes"].to_list() == [10, None, 250_000, None]
    assert table.origin.select("line", pl.col("skipped").is_null()).rows()[2:] == [(14, True), (15, False)]


@pytest.mark.parametrize("header", ["#Fields: a b", "# a b", "% a b", "#Version: 1.0\n#Fields: a b"])
def test_a_header_in_a_comment(read, header):
    assert read(f"{header}\n1 2\n3 4\n").frame.to_dicts() == [{"a": 1, "b": 2}, {"a": 3, "b": 4}]


def speedtest(minute, kind, **fields):
    return json.dumps({"type": kind, "timestamp": f"2026-03-02T12:{minute:02}:00Z", **fields}) + "\n"


def result(minute):
    return speedtest(
        minute,
        "result",
        ping={"latency": 9 + minute % 3},
        download={"bandwidth": 1000 + minute % 7},
        upload={"bandwidth": 100},
        interface={"internalIp": f"192.0.2.{minute % 2}", "externalIp": "203.0.113.50"},
        result={"url": "https://example.org/result/1"},
    )


OOKLA = speedtest(0, "testStart") + speedtest(0, "download", download={"bandwidth": 5}) + result(0)
OOKLA += "[error] Cannot open socket\n" + speedtest(5, "log", level="error", message="timeout") * 2 + result(9)


def test_ookla_gives_results_and_failures_but_no_progress(read):
    assert read(OOKLA).frame["download.bandwidth", "error"].rows() == [(1000, None), (None, "timeout"), (1002, None)]


def test_ooklas_kpi_is_the_download_and_its_client_stays_private(save):
    diagnosis = diagnose(save("".join(map(result, range(50)))), with_columns=True)
    assert diagnosis.summary.sections[0].kpi.name == "download.bandwidth"
    shown = diagnosis.rows.write_csv() + diagnosis.report.html()
    assert [private for private in ("192.0.2.", "203.0.113.50", "example.org") if private in shown] == []


def atlas(kind, **fields):
    common = {"fw": 5080, "prb_id": 7, "msm_id": 1001, "timestamp": 1772452800, "from": "203.0.113.9"}
    return common | {"type": kind, "dst_addr": "192.0.2.1", **fields}


SERVFAIL = base64.b64encode(bytes([0, 1, 0x81, 0x82, 0, 0])).decode()
ATLAS = [
    atlas("ping", sent=4, rcvd=3, avg=20, min=10, max=40, result=[{"rtt": 10}, {"x": "*"}]),
    atlas("ping", sent=3, rcvd=0, avg=-1, min=-1, max=-1, result=[{"error": "sendto failed"}]),
    atlas("traceroute", result=[{"hop": 9, "result": [{"from": "192.0.2.1", "rtt": 30}, {"x": "*"}]}]),
    atlas("traceroute", result=[{"hop": 3, "result": [{"from": "192.0.2.9", "rtt": 5}]}]),
    atlas("dns", resultset=[{"result": {"rt": 12, "abuf": SERVFAIL}}, {"error": {"timeout": 5000}}]),
    atlas("ntp", result=[{"rtt": 0.025}]),
    atlas("http", result=[{"rt": 80, "res": 200}]),
]


@pytest.mark.parametrize("text", [json.dumps(ATLAS), "\n".join(map(json.dumps, ATLAS))])
def test_ripe_atlas(read, text):
    frame = read(text).frame
    assert frame["rtt_ms", "loss_pct", "rcode", "error", "response_time_ms"].rows() == [
        (20, 25, None, None, None),
        (None, 100, None, "sendto failed", None),
        (30, 50, None, None, None),
        (None, 100, None, None, None),
        (12, None, "SERVFAIL", None, None),
        (None, None, None, "timeout", None),
        (25, 0, None, None, None),
        (None, None, None, None, 80),
    ]
    assert frame["time", "probe"].row(0) == (NOON, "P7")
    assert "203.0.113.9" not in frame.write_csv()


NEMO = """#PRODUCT,,,"EXAMPLE","1.0"
#SI,,,"001010000000001"
#START,23:59:58.000,,"2.3.2026"
GPS,23:59:58.100,,10.5,50.25,100,0,1,8,30
CHI,23:59:58.150,,7,70003,2,100,1300,21,2561,174
CELLMEAS,23:59:58.200,,7,0,4,7,10,70007,3000,5,-60,-70,-8,0,70003,1300,21,-65,-90.5,-9,2,70003,1300,8,-70,-101,-15,\
2,70003,1300,9,-70,-95,-12
CI,23:59:58.200,,7,2,12.5,0,0,2
CI,23:59:58.200,,7,2,30.0,1,0,2
PLAID,23:59:58.200,,7,5,500,40.0,1,1,0
DRATE,23:59:58.400,1,6,3,,10000000,,200
DRATE,23:59:58.900,1,6,3,,20000000,,200
DRATE,23:59:58.900,1,7,3,,1000000,,200
RRCSM,23:59:59.000,,7,1,"Paging, twice"
HOF,23:59:59.500,1,3
HOS,23:59:59.900,1,4
RRD,00:00:09.000,1,229,7,1,1
CELLMEAS,00:00:10.000,,5,0,1,2,10762,-73.1,1,7,0,50001,10762,399,-7.5,0,-80
GPS,00:00:10.5,,10."""


def test_nemo(read):
    table = read(NEMO)
    first, second, third, fourth = (
        {name: value for name, value in row.items() if value is not None} for row in table.frame.to_dicts()
    )
    held = {"latitude": 50.25, "longitude": 10.5, "speed_kmh": 30, "technology": "LTE", "band": "B3", "earfcn": 1300}
    held |= {"pci": 21, "cell_id": 2561, "tac": 174, "rsrp_dbm": -90.5, "rsrq_db": -9, "rssi_dbm": -65, "sinr_db": 12.5}
    held |= {"n1_pci": 9, "n1_earfcn": 1300, "n1_rsrp_dbm": -95, "n2_pci": 8, "n2_earfcn": 1300, "n2_rsrp_dbm": -101}
    held |= {"dl_prb": 40}
    assert first == held | {"time": datetime(2026, 3, 2, 23, 59, 58), "dl_throughput_mbps": 16, "in_test": True}
    assert second == held | {"time": datetime(2026, 3, 2, 23, 59, 59), "in_test": False, "event": "handover failure"}
    assert third == {"time": datetime(2026, 3, 3, 0, 0, 9), "in_test": False}
    assert (fourth["technology"], fourth["psc"], fourth["rscp_dbm"]) == ("UMTS", 399, -80)
    assert table.origin["line"].to_list() == [4, 14, 16, 17]


def test_a_nemo_line_that_is_too_short_is_named(read):
    with pytest.raises(NetwhyError, match="line 6, departs from Nemo's CELLMEAS"):
        read(NEMO.replace(",7,0,4,7,", ",7,0,5,7,"))


def test_an_export_with_numbered_counters_a_line_of_units_and_unreliable_rows(read):
    names = [str(1526726658 + n) for n in range(30)]
    lines = [f"Result Time,Granularity Period,Object Name,Reliability,{','.join(names)}", ",Minutes,," + ",None" * 30]
    lines += [f"2026-03-02 12:00,60,C{n},{'Unreliable' if n else 'Reliable'}" + ",12345" * 30 for n in range(2)]
    table = read("\n".join(lines))
    assert table.frame.columns[4:] == names
    assert table.origin["skipped"].is_null().to_list() == [True, False]


DAYS = [datetime(2026, 3, day) for day in (13, 14, 15)]
LONG = [
    (day, cell, first + at, 10 * (first + at)) for cell, first in (("A", 1), ("B", 4)) for at, day in enumerate(DAYS)
]
PIVOTS = {
    "a column of measures": "Weekly\n\ncell,KPI,2026-03-13,2026-03-14,2026-03-15,Grand Total\n"
    "A,drops,1,2,3,6\n,calls,10,20,30,60\nB,Drops,4,5,6,15\n,calls,40,50,60,150\n",
    "measures above dates": ",drops,,,calls,,\ncell,13/03/2026,14/03/2026,15/03/2026,13/03/2026,14/03/2026,15/03/2026\n"
    "A,1,2,3,10,20,30\nB,4,5,6,40,50,60\n",
    "dates above measures": ";13.03.2026;;14.03.2026;;15.03.2026;\ncell;drops;calls;drops;calls;drops;calls\n"
    "A;1,0;10;2;20;3;30\nB;4;40;5;50;6;60\n",
}


@pytest.mark.parametrize("form", PIVOTS)
def test_a_pivot_export(read, form):
    frame = read(PIVOTS[form]).frame
    assert (frame.columns, frame.rows()) == (["time", "cell", "drops", "calls"], LONG)


def test_a_pivot_workbook_with_a_sheet_for_each_measure(read):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, factor in (("drops", 1), ("calls", 10)):
            sheet = book.add_worksheet(name)
            sheet.write_row(0, 0, ["cell", *DAYS])
            for row, (cell, first) in enumerate((("A", 1), ("B", 4)), start=1):
                sheet.write_row(row, 0, [cell, *(factor * (first + at) for at in range(3))])
    assert read(content.getvalue()).frame["time", "cell", "drops", "calls"].rows() == LONG


def test_pivots_of_one_measure_in_several_files(save, tmp_path):
    save("cell,2026-03-13,2026-03-14\nA,1.5,-\n", "1.csv"), save("cell,2026-03-15\nA,3\n", "2.csv")
    assert read_table(tmp_path).frame["time", "value"].rows() == list(zip(DAYS, [1.5, None, 3], strict=True))


def test_columns_of_dates_can_be_kept(read):
    assert read("cell,2026-03-13,2026-03-14\nA,1,2\n", header_line=1).frame.shape == (1, 3)
    assert read("cell,tilt 2026-03-13,tilt 2026-03-14\nA,1,2\n").frame.shape == (1, 3)


def test_a_failed_speedtest_in_a_file_of_its_own(read):
    failure = speedtest(0, "log", message="Cannot open socket", level="error")
    assert read(failure).frame["error"].to_list() == ["Cannot open socket"]


def test_columns_as_pandas_writes_them_after_a_filter(read):
    assert read('{"cell": {"3": "a", "7": "b"}, "rate": {"3": 5, "7": 6}}').frame.rows() == [("a", 5), ("b", 6)]


@pytest.mark.parametrize(("last_on_lte", "technology"), [(0, "GSM"), (3, "LTE")])
def test_nemo_leaves_lte_for_gsm_once_that_alone_is_measured(read, last_on_lte, technology):
    lines = ['#FF,,,"2.27"', '#START,10:00:00.000,,"04.05.2026"']
    for second in range(4):
        lines += [f"CELLMEAS,10:00:0{second}.100,,7,0,1,7,0,70003,1300,101,-60,-90,-10"] * (second <= last_on_lte)
        lines += [f"CELLMEAS,10:00:0{second}.200,,1,0,1,4,1,10900,20,5"]
    assert read("\n".join(lines) + "\n").frame["technology"][-1] == technology
