"""Counter files: 3GPP TS 32.435, TS 28.532 and TS 32.401, and Nokia's OMeS."""

from datetime import datetime

import pytest

from netwhy.errors import NetwhyError
from netwhy.tables import ReadOptions, plan_splits, read_split, read_table

PERIOD = '<granPeriod duration="PT15M" endTime="2026-03-02T12:15:00+01:00"/>'
BY_POSITION = f"""<measInfo>{PERIOD}
<measType p="1">RRC.Att</measType><measType p="2">RRC.Succ</measType>
<measValue measObjLdn="Cell=1"><r p="2">9</r><r p="1">10</r></measValue>
<measValue measObjLdn="Cell=2"><r p="1">4</r><r p="2">NIL</r><suspect>true</suspect></measValue>
</measInfo>"""
AS_LISTS = f"""<measInfo>{PERIOD}<measTypes>Prb Bins</measTypes>
<measValue measObjLdn="Cell=1"><measResults>0.125 86,87</measResults></measValue>
<measValue measObjLdn="Cell=2"><measResults>NULL 1,200</measResults></measValue>
</measInfo>"""


def counter_file(body, root="measCollecFile", element="managedElement", name="ME=7", prolog=""):
    return f"""<?xml version="1.0" encoding="UTF-8"?>{prolog}
<{root} xmlns="urn:example"><measData><{element} localDn="{name}" swVersion="24B"/>{body}</measData></{root}>"""


@pytest.mark.parametrize("standard", [(), ("measDataFile", "measEntity")])
def test_a_row_for_each_object_and_period(read, standard):
    table = read(counter_file(BY_POSITION + AS_LISTS, *standard))
    assert table.frame.to_dicts()[0] == {
        **{"time": datetime(2026, 3, 2, 12), "object": "ME=7,Cell=1", "element": "ME=7", "sw_version": "24B"},
        **{"period_s": 900, "RRC.Att": 10, "RRC.Succ": 9, "Prb": 0.125, "Bins[0]": 86, "Bins[1]": 87},
    }
    assert table.frame.row(1)[5:] == (None, None, None, 1, 200)
    assert table.origin.select("line", "skipped").rows() == [
        (4, None),
        (5, None),
    ]


def test_files_of_several_jobs_and_elements(save, tmp_path):
    save(counter_file(BY_POSITION), "1.xml"), save(counter_file(AS_LISTS), "2.xml"), save(counter_file(""), "3.xml")
    save(counter_file(BY_POSITION, name="ME=8"), "4.xml")
    rows = read_table(tmp_path).frame.select("object", "RRC.Att", "Prb").rows()
    assert rows == [
        ("ME=7,Cell=1", 10, 0.125),
        ("ME=7,Cell=2", None, None),
        ("ME=8,Cell=1", 10, None),
        ("ME=8,Cell=2", None, None),
    ]


def test_a_row_whose_counters_are_all_suspect_is_skipped(read):
    skipped = read(counter_file(BY_POSITION)).origin["skipped"].to_list()
    assert skipped == [None, "the element marks these counters as suspect"]


def with_prefix(body, prefix):
    return counter_file(body).replace("<measData>", f'<fileHeader dnPrefix="{prefix}"/><measData>')


def test_the_prefix_is_part_of_a_name_but_for_models_that_know_none(save, tmp_path):
    first, _ = save(with_prefix(AS_LISTS, "Me=north"), "1.xml"), save(with_prefix(AS_LISTS, "Me=south"), "2.xml")
    table = read_table(tmp_path)
    assert table.frame["object"][::2].to_list() == ["Me=north,ME=7,Cell=1", "Me=south,ME=7,Cell=1"]
    assert read_table(first, table.settled).frame["object"][0] == "Me=north,ME=7,Cell=1"
    assert read_table(first, ReadOptions(known_types={"object": "text"})).frame["object"][0] == "ME=7,Cell=1"


def test_no_value_is_lost_where_two_blocks_or_files_disagree(read, save, tmp_path):
    other = AS_LISTS.replace("0.125", "0.5").replace("<measInfo>", '<measInfo measInfoId="b">')
    assert read(counter_file(AS_LISTS + other)).frame["Prb (block 1)", "Prb (b)"].row(0) == (0.125, 0.5)
    assert read(counter_file(AS_LISTS + AS_LISTS)).frame["Prb"][0] == 0.125
    with pytest.raises(NetwhyError, match="second, different value"):
        read(counter_file(other + other.replace("0.5", "0.6")))
    save(counter_file(AS_LISTS), "both/1.xml"), save(counter_file(other), "both/2.xml")
    assert read_table(tmp_path / "both").frame["Prb"].to_list() == [0.125, None, 0.5]


@pytest.mark.parametrize(
    ("duration", "end", "start", "seconds"),
    [
        ("P0Y0M0DT0H15M0.000S", "2026-03-02T12:15:00Z", datetime(2026, 3, 2, 12), 900),
        ("PT1H", "2026-03-02T24:00:00+01:00", datetime(2026, 3, 2, 23), 3600),
        ("P1M", "2026-03-01T00:00:00", datetime(2026, 2, 1), 28 * 86_400),
        ("P1D", "2026-03-02T00:00:00.5Z", datetime(2026, 3, 1, 0, 0, 0, 500_000), 86_400),
    ],
)
def test_every_form_of_a_period(read, duration, end, start, seconds):
    body = AS_LISTS.replace(PERIOD, f'<granPeriod duration="{duration}" endTime="{end}"/>')
    assert read(counter_file(body)).frame["time", "period_s"].row(0) == (start, seconds)


MDC = """<!DOCTYPE mdc SYSTEM "MeasDataCollection.dtd"><mdc><mfh><sn>sender</sn></mfh>
<md><neid><neun>north</neun><nedn>Me=north</nedn><nesw>R7</nesw></neid><mi><mts>20260302121500+0100</mts><gp>900</gp>
<mt>att</mt><mt>succ</mt><mv><moid>Cell=1</moid><r></r><r>9</r></mv>
<mv><moid>Cell=2</moid><r>4</r><r>4</r><sf>TRUE</sf></mv>
</mi></md></mdc>"""
OMES = """<?xml version="1.0"?><OMeS xmlns="pm/cnf.xsd">
<PMSetup startTime="2026-03-02T12:00:00.000+01:00:00" interval="60">
<PMMOResult><MO dimension="network_element"><DN>PLMN-PLMN/MRBTS-7/LNCEL-1</DN></MO><MO><DN>PLMN-PLMN/MCC-1</DN></MO>
<PMTarget measurementType="a"><M1C1>5</M1C1></PMTarget>
<PMTarget measurementType="b"><M2C1>6</M2C1></PMTarget></PMMOResult>
<PMMOResult><MO><baseId>NE-MRBTS-8</baseId><localMoid>DN:NE-LNCEL-1</localMoid></MO>
<NE-WBTS_1.0><M1C1>7</M1C1></NE-WBTS_1.0>
</PMMOResult></PMSetup></OMeS>"""


def test_the_older_mdc(read):
    table = read(MDC)
    assert table.frame.row(0) == (datetime(2026, 3, 2, 12), "Me=north,Cell=1", "Me=north", "R7", 900, None, 9)
    assert table.origin["skipped"].is_null().to_list() == [True, False]


def test_omes(read):
    assert read(OMES).frame.rows() == [
        (datetime(2026, 3, 2, 12), "PLMN-PLMN/MRBTS-7/LNCEL-1,PLMN-PLMN/MCC-1", "MRBTS-7", 3600, 5, 6),
        (datetime(2026, 3, 2, 12), "NE-MRBTS-8/NE-LNCEL-1", "NE-MRBTS-8", 3600, 7, None),
    ]


def test_entities_are_neither_expanded_nor_fetched(read, save):
    value, declarations = save("42", "value.txt").as_uri(), save('<!ENTITY x "42">', "a.dtd").as_uri()
    for doctype in ('[<!ENTITY x "42">]', f'[<!ENTITY x SYSTEM "{value}">]', f'SYSTEM "{declarations}"'):
        with pytest.raises(NetwhyError, match="entities are never expanded"):
            read(counter_file(BY_POSITION.replace(">9<", ">&x;<"), prolog=f"<!DOCTYPE a {doctype}>"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (counter_file(BY_POSITION)[:-40], "cut off"),
        (counter_file(""), "without measurements"),
        (counter_file(AS_LISTS.replace("0.125 ", "")), "line 3, has 1 results for 2 counters"),
        (counter_file(BY_POSITION.replace('r p="2"', 'r p="3"')), "position '3'"),
        (counter_file(BY_POSITION.replace("PT15M", "soon")), "granPeriod of 'soon'"),
        (counter_file("<a>" * 100), "nests elements"),
        (counter_file(BY_POSITION.replace('<r p="2"', "<a>" * 100 + '<r p="2"')), "nests elements"),
        ("<html><body/></html>", "no 3GPP counter file"),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(read, text, cause):
    with pytest.raises(NetwhyError, match=cause):
        read(text)


def test_a_split_has_all_the_files_of_a_period(save, tmp_path):
    for job, body in (("a", BY_POSITION), ("b", AS_LISTS)):
        for hour in "12", "13":
            save(counter_file(body.replace("T12", f"T{hour}")), f"{job}{hour}.xml")
    rows = [read_split(split).frame.select("RRC.Att", "Prb").rows() for split in plan_splits(tmp_path, split_bytes=1)]
    assert rows == [[(10, 0.125), (None, None)]] * 2
