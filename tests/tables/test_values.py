"""From cells to numbers, times and text."""

from datetime import datetime, time, timedelta

import pytest

from netwhy import check, diagnose
from netwhy.errors import NetwhyError

MOMENT = datetime(2019, 12, 16, 13, 40, 4)


@pytest.mark.parametrize("gap", ["", "-", "--", "NIL", "NULL", "/0", "#DIV/0!", "#¡DIV/0!", "#NV", "NA", "inf", "NaN"])
def test_gaps_among_numbers(cells, gap):
    assert cells("x", "1.5", gap, "2") == [1.5, None, 2]


def test_words_that_are_gaps_among_numbers_stay_among_text(cells):
    assert cells("region", "EU", "NA", "none", "-", " EU ") == ["EU", "NA", "none", None, "EU"]


@pytest.mark.parametrize(
    ("written", "values"),
    [
        (["801.875", "1.234,5"], [801875, 1234.5]),
        (["801.875", "0.5"], [801.875, 0.5]),
        (["1,234", "1,234,567"], [1234, 1234567]),
        (["1,234", "0,125"], [1.234, 0.125]),
        (["1\u00a0234,5", "7"], [1234.5, 7]),
        (["1'234'567.5", "7"], [1234567.5, 7]),
        (["1,5E-03", "2"], [0.0015, 2]),
        (["12.5%", "100 %"], [12.5, 100]),
        (["-95 dBm", "\u2212101dBm"], [-95, -101]),
        (["800 kbps", "1.2 Mbps"], [0.8, 1.2]),
        (["(95)", "95-", "+3", "<1"], [-95, -95, 3, 1]),
        (["1.5", "timeout", "2.5"], [1.5, None, 2.5]),
        (["9007199254740993", "-"], [9007199254740993, None]),
    ],
)
def test_numbers(cells, written, values):
    assert cells("x", *written) == values


def test_the_unit_in_the_name_wins(cells):
    assert cells("rate (kbps)", "800 kbps", "1.2 Mbps") == [800, 1200]


def test_another_column_settles_the_decimal_mark(read):
    assert read("bytes;share\n801.875;0,5\n12;1\n").frame["bytes"].to_list() == [801875, 12]
    assert read("rate;share\n801.875;0.5\n12;1\n").frame["rate"].to_list() == [801.875, 12]


def test_an_ambiguous_mark_is_refused_until_it_is_given(cells):
    with pytest.raises(NetwhyError, match=r"'rate' has '1\.234'.*--decimal"):
        cells("rate", "1.234", "12")
    assert cells("rate", "1.234", "12", decimal="comma") == [1234, 12]
    assert cells("rate", "1.234", "12", decimal="point") == [1.234, 12]


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("NODEHEX", ["53E22", "12345"]),
        ("x", ["53E22", "A4DF", "1234"]),
        ("mnc", ["01", "260"]),
        ("iccid", ["89490200001234567890", "89490200001234567891"]),
        ("band", ["3", "7", "20", "n78"]),
        ("tech", ["4G", "5G", "2G"]),
        ("release", ["24B", "23B"]),
        ("software", ["21.3.12", "21.4.10"]),
        ("firmware", ["21.1", "21.10"]),
        ("server", ["10.0.0.1", "192.168.100.200"]),
        ("plmn", ["262-01", "262-02"]),
        ("neighbour pcis", ["1,2,3", "4,5"]),
    ],
)
def test_labels_stay_as_written(cells, name, written):
    assert cells(name, *written) == written


def test_addresses_are_not_thousands_beside_decimal_commas(read):
    frame = read("peer;x\n192.168.100.200;1,5\n172.116.100.200;2,5\n").frame
    assert frame["peer"].to_list() == ["192.168.100.200", "172.116.100.200"]


def test_truth_values(cells):
    assert cells("ok", "TRUE", "false", "-") == [True, False, None]


def test_sentinels(cells):
    assert cells("x", 5, 2147483647, -2147483648, 4294967295, 7) == [5, None, None, None, 7]
    assert cells("rsrp", -95, -9999, -101) == [-95, None, -101]
    assert cells("window", 5840, 65535, 29200) == [5840, 65535, 29200]
    assert cells("x", 5, 2147483647, types={"x": "number"}) == [5, 2147483647]
    assert cells("x", 5, -1, "off", missing=("-1", "off")) == [5, None, None]


def test_lists(read):
    frame = read('bins,seen\n"86,87,2","[-90, -100]"\n"1,2,3",[-80]\n').frame
    assert frame.to_dicts()[0] == {"bins[0]": 86, "bins[1]": 87, "bins[2]": 2, "seen": -95, "seen count": 2}


def test_a_type_can_be_given(cells):
    assert cells("x", "007", "1.50", types={"x": "text"}) == ["007", "1.50"]
    assert cells("band", "3", "7", "n78", types={"band": "number"}) == [3, 7, None]
    with pytest.raises(NetwhyError, match=r"no column 'bnad' to give a type. Did you mean 'band'"):
        cells("band", "3", types={"bnad": "text"})


@pytest.mark.parametrize(
    "written",
    [
        "2019-12-16 13:40:04",
        " 2019-12-16T13:40:04.000Z ",
        "2019-12-16 13:40:04,000",
        "2019-12-16T13:40:04+01:00",
        "2019.12.16_13.40.04",
        "2019/12/16 13:40:04",
        "16/12/2019 13:40:04",
        "16.12.19 13:40:04",
        "12/16/2019 1:40:04 PM",
        "16-DEC-19 01.40.04 PM",
        "16 December 2019  13:40:04",
        "Dec 16, 2019 1:40:04 pm",
        "Mon Dec 16 13:40:04 CET 2019",
        "Mon 16 Dec 2019 01:40:04 PM UTC",
        "Mon, 16 Dec 2019 13:40:04 +0100",
        "20191216T134004",
        "20191216_134004",
        "20191216134004",
        "1576503604",
        "1576503604.0",
        "1576503604000",
        "1576503604000000000",
        "43815.56949074",
    ],
)
def test_times(cells, written):
    assert cells("time", written, "-", written) == [MOMENT, None, MOMENT]


def test_forms_may_differ_within_a_column(cells):
    written = ["2019-12-16 13:40:04", "2019-12-16 13:40:04.5", "2019-12-17", "Sun Dec  1 01:02:03 UTC 2019"]
    later = [MOMENT + timedelta(seconds=0.5), datetime(2019, 12, 17), datetime(2019, 12, 1, 1, 2, 3)]
    assert cells("at", *written) == [MOMENT, *later]


def test_numbers_are_times_only_where_the_name_says_so(cells):
    assert cells("bytes", 1576503604) == [1576503604]
    assert cells("active_time_us", 1576503604) == [1576503604]
    assert cells("time", 43815.5, 43816.5) == [43815.5, 43816.5]
    assert cells("x", 1576503604, types={"x": "time"}, time_zone="Europe/Madrid") == [MOMENT + timedelta(hours=1)]


def test_day_or_month_first(cells, read):
    with pytest.raises(NetwhyError, match=r"'day' has '01/02/2024'.*line 2.*--date-order dmy or --date-order mdy"):
        cells("day", "01/02/2024", "02/02/2024")
    assert cells("day", "01/02/2024", date_order="mdy") == [datetime(2024, 1, 2)]
    assert cells("day", "01/02/2024", "13/02/2024")[0] == datetime(2024, 2, 1)
    assert cells("day", "01.02.2024") == [datetime(2024, 2, 1)]
    assert read("start,end\n01/02/2024,01/13/2024\n").frame["start"][0] == datetime(2024, 1, 2)


def test_dates_in_both_orders_are_refused(cells):
    with pytest.raises(NetwhyError, match="both"):
        cells("day", "13/02/2024", "14/02/2024", "01/02/2024", "02/15/2024")


def test_a_time_format_can_be_given(cells):
    assert cells("x", "2019 day 350", time_format="%Y day %j") == [datetime(2019, 12, 16)]
    with pytest.raises(NetwhyError, match="--time-format"):
        cells("x", "soon", types={"x": "time"})


def test_date_and_time_columns_are_joined(read):
    assert read("Date,Time,x\n16/12/2019,13:40:04,1\n").frame.to_dicts() == [{"Time": MOMENT, "x": 1}]
    assert read("date,hour\n2019-12-16,13\n").frame["date"][0] == datetime(2019, 12, 16, 13)


def test_a_time_of_day_runs_on_past_midnight(cells):
    before, after = cells("time", "23:59:58", "00:00:01")
    assert (before.time(), after - before) == (time(23, 59, 58), timedelta(seconds=3))


def test_durations_become_seconds(cells):
    assert cells("call duration", "00:01:30", "1:00:00.5") == [90, 3600.5]


def test_a_clock_change_keeps_local_time(cells):
    written = ["2026-03-29T01:00+01:00", "2026-03-29T03:00+02:00", "2026-03-29T04:00+02:00"]
    assert [moment.hour for moment in cells("time", *written)] == [1, 3, 4]
    assert [moment.hour for moment in cells("time", *written, time_zone="UTC")] == [0, 1, 2]


def test_several_zones_meet_on_one_clock(cells):
    written = ["2026-03-02T12:00+01:00", "2026-03-02T06:00-05:00", "2026-03-02T13:00+01:00"]
    assert [moment.hour for moment in cells("time", *written)] == [12, 12, 13]


def polls(counters):
    """A table with a row for each minute and port."""
    rows = (
        f"2026-03-02 10:{minute:02},{port},{values[minute]}\n"
        for minute in range(len(counters["a"]))
        for port, values in counters.items()
        if values[minute] is not None
    )
    return "time,port,rx_bytes\n" + "".join(rows)


def test_cumulative_counters_become_increases_of_each_element(read):
    squares = [minute**2 for minute in range(30)]
    table = read(polls({"a": squares, "b": [5000 + 10 * value for value in squares[:20]] + squares[:10]}))
    increases = table.frame.partition_by("port", as_dict=True)
    assert increases["a",]["rx_bytes"].to_list() == [None, *range(1, 58, 2)]
    assert increases["b",]["rx_bytes"].to_list()[19:22] == [370, None, 1]
    assert table.decisions[-1].override == "--type 'rx_bytes=number'"


def test_a_missed_poll_is_no_burst(read):
    assert read(polls({"a": [0, 10, None, 30, 40]}), types={"rx_bytes": "cumulative"}).frame["rx_bytes"].max() == 10


def test_a_table_sorted_by_a_count_is_not_cumulative(read):
    rows = "".join(f"2026-03-02 10:{place * 7 % 30:02},{place**2}\n" for place in range(30))
    assert read("time,rx_bytes\n" + rows).frame["rx_bytes"].to_list() == [place**2 for place in range(30)]


def test_midnight_as_the_end_of_a_day(cells):
    assert cells("time", "2026-03-02 24:00", "2026-03-02 23:00") == [datetime(2026, 3, 3), datetime(2026, 3, 2, 23)]


def test_a_time_of_day_with_dots(read):
    assert read("date,time\n2019-12-16,13.40.04\n").frame.rows() == [(MOMENT,)]


def test_an_exponent_alone_is_no_sign_of_an_id(cells):
    assert cells("bytes", "1E5", "200") == [100_000, 200]


def test_traffic_that_rises_all_morning_is_not_cumulative(read):
    assert read(polls({"a": [minute**2 for minute in range(12)]})).frame["rx_bytes"][-1] == 121


@pytest.mark.parametrize(
    ("written", "values"),
    [
        (["125 KiB/s", "1 MiB/s"], [1.024, 8.388608]),
        (["1 MBytes/sec", "2 Mbits/sec"], [8.388608, 2]),
        (["950", "1.2 K", "3 Mil"], [950, 1200, 3_000_000]),
        (["1.5 mins", "2 hours"], [90_000, 7_200_000]),
        (["900 p/s", "1.5 kp/s"], [900, 1500]),
        (["4K", "8K"], ["4K", "8K"]),
    ],
)
def test_units_as_dashboards_write_them(cells, written, values):
    assert cells("x", *written) == values


@pytest.mark.parametrize(
    "written",
    [
        ["none-yet", "198.151.100.102", "198.151.100.103"],
        ["20/10/15", "20/10/15", "10/10/20"],
        ["10/10/10", "20/20/20"],
        ["0176 12000013", "+49 176 12000014"],
    ],
)
def test_labels_that_resemble_numbers_or_dates(cells, written):
    assert cells("bandwidth", *written) == written


def test_days_that_follow_each_other_need_no_telling_name(cells):
    assert cells("jour", "12/05/26", "13/05/26")[1] == datetime(2026, 5, 13)


@pytest.mark.parametrize(("cell", "option"), [("01/02/2024", "--date-order"), ("1.234", "--decimal")])
def test_an_ambiguous_column_refuses_only_a_run_that_needs_it(save, cell, option):
    path = save("time;rate;odd\n" + "".join(f"2026-03-02 10:{n:02};{n + 9};{cell}\n" for n in range(40)))
    assert option in " ".join(diagnose(path, kpi="rate").summary.sections[0].notes)
    for settings in ({"kpi": "odd"}, {"kpi": "rate", "where": "odd > 1"}, {}):
        with pytest.raises(NetwhyError, match=option):
            diagnose(path, **settings)


def test_a_check_needs_every_column_that_its_model_uses(save):
    def table(cell):
        return save("rate;load\n" + "".join(f"{n + 9};{n % 7 + 1}{cell}\n" for n in range(40)))

    model = diagnose(table(""), kpi="rate").model
    with pytest.raises(NetwhyError, match="--decimal"):
        check(model, table(".234"))


@pytest.mark.parametrize(("late", "value"), [("2,25", 2.25), ("1.234", 1234), ("1.234,5", 1234.5), ("NIL", None)])
def test_a_surprise_far_down_among_decimal_commas(read, late, value):
    frame = read("day;a\n" + "13.03.2026;1,5\n" * 500 + f"13.03.2026;{late}\n13.03.2026;1,5\n").frame
    assert frame["a"].tail(2).to_list() == [value, 1.5]


def test_a_cumulative_counter_runs_on_through_a_repeated_hour(read):
    start = datetime(2026, 10, 24, 22)
    times = [start + timedelta(minutes=15 * n) for n in range(24)]
    local = [
        f"{time + timedelta(hours=2 - (n >= 12)):%Y-%m-%dT%H:%M}+0{2 - (n >= 12)}:00" for n, time in enumerate(times)
    ]
    frame = read("time,rx_bytes\n" + "".join(f"{time},{n * n}\n" for n, time in enumerate(local))).frame
    assert frame["rx_bytes"][1:].to_list() == [2 * n - 1 for n in range(1, 24)]


@pytest.mark.parametrize("cells", ["1m30s 45s 1h0m2.5s", "PT1M30S PT45S PT1H2.5S"])
def test_a_duration_in_several_parts_is_no_gap(read, cells):
    text = "cell,wait\n" + "".join(f"C{place},{cell}\n" for place, cell in enumerate(cells.split()))
    assert read(text).frame["wait"].to_list() == [90, 45, 3602.5]


def test_a_few_polls_of_an_snmp_counter_are_cumulative_in_the_rows_own_time(read):
    rows = [f"2019-0{port}-01,p{port},2026-03-02 10:0{n},{1000 * port + n * n}\n" for n in range(6) for port in (1, 2)]
    frame = read("installed,port,time,If HC In Octets\n" + "".join(rows)).frame
    assert frame["If HC In Octets"][::2].to_list() == [None, 1, 3, 5, 7, 9]


def test_a_time_of_day_goes_with_the_rows_own_date(read):
    rows = [f"2019-0{port}-01,p{port},2026-03-1{day},10:00\n" for day in range(6) for port in (1, 2)]
    assert read("installed,port,date,time\n" + "".join(rows)).frame["time"][-1] == datetime(2026, 3, 15, 10)
