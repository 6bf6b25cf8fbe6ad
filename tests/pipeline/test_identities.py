import re
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import netwhy
from netwhy.columns.identities import Pseudonyms
from netwhy.demo import drive_test

DIGITS = "26201987650"


@pytest.fixture(scope="module")
def table():
    """One subscriber's tests are slow, so a search that could see the subscribers would name that one."""
    number = pl.int_range(pl.len()) % 8
    slowed = pl.col("throughput_mbps") * pl.when(number == 3).then(0.3).otherwise(1)
    return (
        drive_test(1200, faults=False).drop("device").with_columns(slowed, who=DIGITS + "000" + number.cast(pl.String))
    )


def everything_shown(source, folder, **settings):
    result = netwhy.diagnose(source, **settings)
    result.save(folder)
    return "".join(
        [str(result), str(netwhy.inspect_columns(source, **settings)), *(path.read_text() for path in folder.iterdir())]
    )


@pytest.mark.parametrize(("name", "prefix"), [("IMSI", ""), ("device", ""), ("ue", "imsi-"), ("v7", "")])
def test_an_identity_reaches_no_output_under_any_name(table, tmp_path, name, prefix):
    table.with_columns(who=prefix + pl.col("who")).rename({"who": name}).write_csv(tmp_path / "in.csv")
    assert DIGITS not in everything_shown(tmp_path / "in.csv", tmp_path / "out")


def test_nor_from_the_name_of_a_file(table, tmp_path):
    (tmp_path / "in").mkdir()
    for (who,), rows in table.group_by("who"):
        rows.drop("who").write_csv(tmp_path / "in" / f"log_{who}.csv")
    shown = everything_shown(tmp_path / "in", tmp_path / "out")
    assert DIGITS not in shown
    assert re.search(r"log_anon-\w{8}\.csv", shown)


def test_nor_from_a_join(table, tmp_path):
    pl.DataFrame({"who": [DIGITS + "0001"] * 2, "tariff": ["gold", "basic"]}).write_csv(tmp_path / "plans.csv")
    assert DIGITS not in everything_shown(table, tmp_path / "out", join=tmp_path / "plans.csv")


FORMS = [
    "+49176120000{}", "+1 (415) 555-01{}", "(415) 555-01{}", "0176/120000{}", "35-209900-1700{}-1", "100.64.3.{}",
    "100.64.3.{}:443", "2001:db8:0:7::{}", "a4:5e:60:c1:22:{}", "A4-5E-60-C1-22-{}", "a45e.60c1.22{}",
    "user{}@example.com", "141555500{}", "dropped for imsi=2620198765000{} at 10:30",
    "1-415-555-01{}", "138-0013-80{}", "98765 432{}", "06.12.34.56.{}", "262 01 98765000{}", "A45E60C122{}",
    "894902000012345678{}", "ann{}@müller.de",
]  # fmt: skip


def with_users(table, form, name="v7"):
    return table.with_columns(who=pl.format(form, pl.col("who").str.slice(-1).cast(int) + 10)).rename({"who": name})


@pytest.mark.parametrize("form", FORMS)
def test_one_bad_subscriber_is_a_finding_under_a_pseudonym(table, tmp_path, form):
    with_users(table, form).write_csv(tmp_path / "in.csv")
    shown = everything_shown(tmp_path / "in.csv", tmp_path / "out", with_columns=True)
    assert re.match(r"1 cause .*\n\n1 +v7 = (dropped for )?anon-\w{8}", shown)
    assert form.format(13).lstrip("+").removesuffix(":443").removesuffix(" at 10:30")[-11:] not in shown


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("server_ip", "192.0.2.{}"),
        ("instance", "192.0.2.{}:9100"),
        ("id.resp_h", "2001:db8::{}"),
        ("bssid", "a4:5e:60:c1:22:{}"),
        ("ecgi", "2620112345678{}"),
        ("sw_version", "10.2.0.{}"),
        ("next_hop", "10.0.0.{}"),
        ("object", "ManagedElement=10.0.0.1,Cell=460001234567{}"),
        ("Called-Station-Id", "A4-5E-60-C1-22-{}"),
        ("src_cell", "460001234567{}"),
        ("v7", "run 2026-03-{} 10:30:15"),
    ],
)
def test_servers_elements_and_other_text_stay_readable(table, name, form):
    (cause,) = netwhy.diagnose(with_users(table, form, name)).causes
    assert cause.rule == f"{name} = {form.format(13)}"


def test_a_check_knows_the_subscriber_again_however_the_number_is_typed(table):
    model = netwhy.diagnose(with_users(table, "+49176120000{}", "phone")).model
    again = with_users(table, "49176120000{}", "phone").cast({"phone": pl.Float64})
    assert [(cause.id, cause.status) for cause in netwhy.check(model, again).causes] == [(1, "ongoing")]


def test_a_pseudonym_rests_on_the_user_s_own_secret(tmp_path, monkeypatch):
    monkeypatch.delenv("NETWHY_PSEUDONYM_KEY")
    seen = []
    for user in "ann", "ann", "bob":
        monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / user))
        seen.append(Pseudonyms().of("262019876500003"))
    assert seen[0] == seen[1] != seen[2]
    assert (tmp_path / "ann/netwhy/pseudonym.key").stat().st_mode & 0o077 == 0


def test_it_is_named_when_asked_for(table):
    assert [cause.rule for cause in netwhy.diagnose(table, scopes=["who"]).causes] == [f"who = {DIGITS}0003"]


def shown_values(table):
    return netwhy.diagnose(table, "throughput_mbps", with_columns=True).rows


def test_a_column_that_only_mentions_equipment_is_not_equipment_s(table):
    forms = {
        "cell_note": "UE 2620198765000{} dropped",
        "server_log": "from 100.64.3.{}",
        "remote_addr": "100.64.3.{}",
        "ap_station": "a4:5e:60:c1:22:{}",
        "host": "a4:5e:60:c1:22:{}",
        "cell_phone": "49176120000{}",
        "mobile": "612345{}",
    }
    columns = [with_users(table, form, name)[name] for name, form in forms.items()]
    rows = shown_values(table.drop("who").with_columns(columns))
    assert [name for name in forms if "anon-" not in rows[name][0]] == []


def test_measurements_are_no_identities(table):
    random = np.random.default_rng(0)
    large = {name: random.integers(2e9, 9e9, len(table)) for name in ("M8012C20", "C373230700")}
    large["v8"] = random.lognormal(21, 0.5, len(table)).astype(int)
    small = {name: random.integers(2, 90, len(table)) for name in ("imsi_attach", "unique_imsi", "ul_mac")}
    given = pl.DataFrame(large | small)
    assert shown_values(table.hstack(given)).select(given.columns).equals(given)


def polled(hours, key, beside):
    random, start = np.random.default_rng(hours[0]), datetime(2026, 3, 2)
    rows = [
        (start + timedelta(hours=hour), f"10.0.0.{unit}", *random.lognormal([9, 4 - (unit == 3 and hour > 140)], 0.05))
        for hour in hours
        for unit in range(8)
    ]
    return pl.DataFrame(rows, ["time", key, beside, "throughput_mbps"], orient="row")


@pytest.mark.parametrize("key", ["ip", "device", "device_ip"])
def test_a_router_that_is_polled_by_its_address_stays_readable_in_a_check_of_one_period(key):
    model = netwhy.diagnose(polled(range(168), key, "ifHCInOctets"), "throughput_mbps").model
    (cause,) = netwhy.check(model, polled([168], key, "ifHCInOctets")).causes
    assert (cause.terms[0].text(), cause.status) == (f"{key} = 10.0.0.3", "ongoing")


@pytest.mark.parametrize(("key", "beside"), [("ip", "rtt_ms"), ("client_ip", "in_octets")])
def test_clients_that_are_polled_do_not(key, beside):
    assert "10.0.0" not in str(netwhy.diagnose(polled(range(168), key, beside), "throughput_mbps"))


def test_an_error_gives_only_the_end_of_an_identity(tmp_path):
    (file := tmp_path / f"log_{DIGITS}0003.csv").write_bytes(b"\x1f\x8b cut off")
    with pytest.raises(netwhy.NetwhyError, match=r"log_…003\.csv"):
        netwhy.diagnose(file)


def test_an_address_has_one_pseudonym_however_it_is_written():
    for forms in ["a4:5e:60:c1:22:10", "A45E.60C1.2210", "a45e60c12210"], ["2001:db8::7", "2001:0DB8:0:0:0:0:0:7"]:
        assert len({Pseudonyms().within(form) for form in forms}) == 1


def test_a_subscriber_in_a_model_of_format_1_is_followed_under_a_pseudonym(table, tmp_path):
    table = with_users(table, "100.64.3.{}")
    netwhy.diagnose(table, scopes="v7").model.save(file := tmp_path / "model.json")
    netwhy.give_feedback(file, 1, owner="care")
    for stored in file, tmp_path / "model.state.json":  # as the release wrote them, which needed no --scopes
        stored.write_text(
            re.sub(r'"scopes": \[[^]]*]', '"scopes": []', stored.read_text()).replace('t": 2,', 't": 1,', 1)
        )
    (cause,) = netwhy.check(file, table).causes
    assert (cause.rule, cause.status, cause.owner) == (f"v7 = {Pseudonyms().of('100.64.3.13')}", "ongoing", "care")


def test_nor_does_an_identity_show_through_a_filter_or_a_formula(table):
    table = table.with_columns(imsi=pl.col("who").cast(int)).drop("who")
    settings = {"where": f"imsi != {DIGITS}0001", "formulas": {"mcc": "imsi / 1e12"}, "with_columns": True}
    result = netwhy.diagnose(table, "throughput_mbps", **settings)
    assert result.counts.skipped == {f"not where imsi != {Pseudonyms().of(f'{DIGITS}0001')}": 150}
    assert DIGITS not in result.rows.drop("mcc").write_csv() + str(result) + str(result.model.settings)
    for fresh, skipped in (table, 150), (table.filter(pl.col("imsi") % 10 != 1), 0):
        assert sum(netwhy.check(result.model, fresh).counts.skipped.values()) == skipped


def test_a_comparison_takes_the_true_identity_as_its_first_side(table):
    two = table.with_columns(imsi=pl.format(DIGITS + "000{}", pl.int_range(pl.len()) % 2))
    for first in f"{DIGITS}0000", f"{DIGITS}0001":
        result = netwhy.compare(two, kpi="throughput_mbps", between="imsi", first=first)
        assert result.findings[0].gap.first.name == f"imsi = {Pseudonyms().of(first)}"


def test_nor_as_the_name_of_a_column(table, tmp_path):
    table = table.drop("who").rename({"retransmit_pct": f"loss {DIGITS}0003", "firmware": "os of ann@example.org"})
    shown = everything_shown(table, tmp_path, kpi="throughput_mbps", with_columns=True)
    assert not re.search(f"{DIGITS}|example.org", shown)
    assert netwhy.check(tmp_path, table.head(1000)).findings[0].notes == []


@pytest.mark.parametrize(
    ("form", "sources", "readable"),
    [
        ("192.0.2.{}", None, True),
        ("10.1.0.{}", "10.2.0.{}", True),
        ("100.64.3.{}", None, False),
        ("10.1.0.{}", "10.1.0.{}", False),
        ("10.1.0.{}", "10.2.0.1", False),
    ],
)
def test_a_destination_is_readable_only_as_a_server(table, form, sources, readable):
    flows = with_users(table, form, "dst_ip")
    if sources:
        flows = flows.with_columns(pl.Series("src_ip", [sources.format(10 + n // 150) for n in range(len(table))]))
    result = netwhy.diagnose(flows, "throughput_mbps")
    assert (result.causes[0].rule == f"dst_ip = {form.format(13)}") == readable
    assert [cause.status for cause in netwhy.check(result.model, flows.head(150)).causes] == ["ongoing"]
