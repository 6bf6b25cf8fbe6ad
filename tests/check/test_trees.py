"""The published trees flag some rows in any table. Only a fault may alarm."""

import pytest

import netwhy
from netwhy.demo import drive_test
from tests.check.network import KNOWN, downloads


@pytest.mark.parametrize("method", ["ttrees", "strees"])
@pytest.mark.parametrize("faults", [KNOWN, []], ids=["faulty", "healthy"])
def test_a_class_alarms_on_a_fault_and_not_on_healthy_data(method, faults):
    conditions = ["sinr_db", "cell_load_pct", "band"]
    model = netwhy.diagnose(downloads(0, 7, *faults), "throughput_mbps", method=method, conditions=conditions).model
    assert model.causes
    healthy = netwhy.check(model, downloads(7, 14))
    assert any(cause.rows for cause in healthy.causes)
    assert healthy.alarming == []
    if faults:
        assert netwhy.check(model, downloads(7, 14, *faults)).alarming


def test_nor_on_further_healthy_data_once_it_is_fixed(tmp_path):
    netwhy.diagnose(downloads(0, 7, *KNOWN), "throughput_mbps", method="ttrees").model.save(tmp_path)
    for start in 7, 14:
        healthy = netwhy.check(tmp_path, downloads(start, start + 7))
        assert any(cause.rows for cause in healthy.causes)
        assert healthy.alarming == []


def test_no_class_is_fixed_in_the_very_data_that_it_was_found_in():
    model = netwhy.diagnose(table := drive_test(seed=1), method="ttrees").model
    assert {cause.status for cause in netwhy.check(model, table).causes} == {"ongoing", "not observed"}
