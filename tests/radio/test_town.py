import json

import pytest

import netwhy
from benchmarks.radio import ASSERTED, is_named
from netwhy.demo.town import KPI, town_drive
from tests.radio.logs import radio_causes

SEED = 5


@pytest.fixture(scope="module")
def town(tmp_path_factory):
    folder, drive = tmp_path_factory.mktemp("town"), town_drive(SEED)
    drive.sites.write_csv(folder / "sites.csv")
    drive.log.write_csv(folder / "drive.csv")
    result = netwhy.diagnose(folder / "drive.csv", KPI, join=folder / "sites.csv")
    result.save(folder / "out")
    return drive, result, folder


def test_its_faults_are_named(town):
    drive, result, _ = town
    assert [fault.name for fault in drive.faults if not is_named(fault, result)] == []
    assert not any("Dir" in one.column or "PCI [" in cause.rule for cause in result.causes for one in cause.evidence)


def test_nothing_is_asserted_without_them(town):
    result = netwhy.diagnose(town_drive(SEED, faults=()).log, KPI, join=town[2] / "sites.csv")
    assert not ASSERTED & {cause.kind for cause in result.causes}


def test_a_check_sees_them_go_on_and_then_mended(town):
    drive, result, _ = town
    own = {cause.id: cause for cause in radio_causes(result) if cause.radio.symptom}
    again = {cause.id: (cause.status, cause.rows) for cause in netwhy.check(result.model, drive.log).causes}
    assert {id_: again[id_] for id_ in own} == {id_: ("ongoing", cause.rows) for id_, cause in own.items()}
    mended = netwhy.check(result.model, town_drive(SEED, faults=()).log).causes
    assert {cause.status for cause in mended if cause.id in own and cause.kind in ASSERTED} == {"fixed"}


def test_nearly_the_same_drive_has_nothing_new(town):
    drive, result, _ = town
    assert [cause.rule for cause in netwhy.check(result.model, drive.log.head(-1)).causes if cause.new] == []


def test_a_check_finds_a_further_fault_among_the_known(town):
    drive, _, folder = town
    *earlier, further = sorted(drive.faults, key=lambda fault: fault.kind == "interference")
    before = town_drive(SEED, faults=[fault.name for fault in earlier]).log
    result = netwhy.check(netwhy.diagnose(before, KPI, join=folder / "sites.csv").model, drive.log)
    assert [cause.kind for cause in result.causes if cause.new] == [further.kind]


def test_the_map_and_geojson_have_the_cells(town):
    drive, result, folder = town
    off_air = next(cause for cause in result.causes if cause.kind == "off air")
    page = netwhy.open_report(folder / "out").html()
    assert all(mark in page for mark in ('class="line sector"', 'class="line link', f">{off_air.cells[0]}</text>"))
    features = json.loads((folder / "out" / "causes.geojson").read_text())["features"]
    own = {one["properties"]["shows"]: one["geometry"] for one in features if one["properties"]["cause"] == off_air.id}
    mast = list(drive.sites.filter(CellName=off_air.cells[0]).select("Lon", "Lat").row(0))
    assert own["cell"]["coordinates"] == own["link"]["coordinates"][0][1] == mast
    rings = [one["geometry"]["coordinates"][0] for one in features if one["geometry"]["type"] == "Polygon"]
    assert rings
    assert all(ring[0] == ring[-1] for ring in rings)
