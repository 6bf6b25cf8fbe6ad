"""Large input is read in pieces, and its names are stored as numbers. The results must not show it."""

import json

import numpy as np
import pytest

import netwhy
from netwhy.demo import cell_counters, drive_test
from netwhy.pipeline.stored import as_json


@pytest.fixture
def in_pieces(monkeypatch):
    def switch():
        monkeypatch.setattr("netwhy.pipeline.load.IN_PIECES_FROM", 0)
        monkeypatch.setattr("netwhy.pipeline.load.PART_ROWS", 1500)

    return switch


def same_either_way(in_pieces, path, out, **settings):
    whole = netwhy.diagnose(path, **settings)
    in_pieces()
    pieces = netwhy.diagnose(path, **settings)
    pieces.save(out)
    assert [(cause.rule, cause.rows) for cause in pieces.causes] == [(c.rule, c.rows) for c in whole.causes] != []
    assert pieces.rows["cause"].equals(whole.rows["cause"])
    checked = netwhy.check(out, path, remember=False)
    assert {cause.id for cause in checked.causes} >= {cause.id for cause in whole.causes}


@pytest.mark.parametrize("settings", [{}, {"method": "strees"}, {"by": "firmware"}, {"conditions": "sinr_db,device"}])
def test_a_drive_test(in_pieces, tmp_path, settings):
    drive_test().write_parquet(tmp_path / "drive.parquet")
    same_either_way(in_pieces, tmp_path / "drive.parquet", tmp_path / "out", **settings)


def test_counters_with_joins(in_pieces, monkeypatch, tmp_path):
    simulated = cell_counters()
    simulated.counters.drop("fault").write_parquet(tmp_path / "counters.parquet")
    simulated.sites.write_csv(tmp_path / "sites.csv")
    simulated.changes.write_csv(tmp_path / "changes.csv")

    def switch():
        in_pieces()
        monkeypatch.setattr("netwhy.pipeline.load.PART_ROWS", len(simulated.counters) // 3 + 1)

    joins = [tmp_path / "sites.csv", tmp_path / "changes.csv"]
    same_either_way(switch, tmp_path / "counters.parquet", tmp_path / "out", join=joins)


def test_numpys_numbers_are_stored_as_numbers():
    assert json.loads(as_json({"bits": np.float64(1.5), "rows": np.int64(3)})) == {"bits": 1.5, "rows": 3}
