"""Site databases and logs of changes."""

import polars as pl
import pytest
from msgspec.structs import replace

from netwhy.errors import NetwhyError
from netwhy.tables import key_summary, plan_join, read_table

COUNTERS = """time,site,cell_id,rate
2026-03-03 10:00,S1,42,1
2026-03-01 10:00,S1,42,2
2026-03-02 02:00,S1,42,3
2026-03-02 02:00,S1,43,4
2026-03-02 02:00,S2,44,5
"""


def join_table(table, other, on=None):
    return plan_join([key_summary(table, other, on)], other, on).apply(table)


@pytest.fixture
def join(save):
    def joined(other, on=None, table=COUNTERS):
        before = read_table(save(table))
        after = join_table(before, read_table(save(other, "other.csv")), on)
        assert after.frame.drop(after.joined_columns).equals(before.frame)
        return after

    return joined


def added(table):
    return table.frame.select(table.joined_columns).to_dict(as_series=False)


def test_keys_match_across_spellings_and_what_does_not_match_is_reported(join):
    table = join("Cell ID,site,vendor\n0042,S1,Acme\n43,S1,Bolt\n9A,S9,Acme\n")
    assert added(table) == {"site (joined)": ["S1"] * 4 + [None], "vendor": ["Acme", "Acme", "Acme", "Bolt", None]}
    report = " ".join(decision.choice for decision in table.decisions)
    assert "lacks keys of the table (44): gaps in 1 rows" in report
    assert "has keys that the table lacks (9a)" in report


def test_repeated_keys_multiply_nothing_and_disagreement_is_a_gap(join):
    table = join("site,vendor,band\nS1,Acme,3\nS1,Acme,7\nS2,Bolt,3\n")
    assert added(table) == {"vendor": ["Acme"] * 4 + ["Bolt"], "band": [None] * 4 + [3]}
    assert "repeats keys (s1)" in table.decisions[-1].choice


def test_a_key_of_two_columns(join):
    table = join("site,sector,tilt\nS1,1,2\nS1,2,4\nS2,1,6\n", table="site,sector,x\nS2,1,0\nS1,2,0\n")
    assert added(table) == {"tilt": [6, 4]}


def test_a_date_in_a_database_does_not_make_it_a_log(join):
    assert added(join("site,on_air,vendor\nS1,2026-03-02,Acme\n"))["vendor"] == ["Acme"] * 4 + [None]


def test_a_log_gives_the_value_in_force(join):
    log = "changed,cell_id,release,tilt\n2026-03-03 00:00,42,,4\n2026-03-02 02:00,42,24B,2\n2026-01-01 00:00,43,23A,\n"
    assert added(join(log)) == {"release": ["24B", None, "24B", "23A", None], "tilt": [4, None, 2, None, None]}


def test_a_log_of_parameters_gives_a_column_for_each(join):
    log = "time,site,parameter,old_value,new_value\n2026-03-02,S1,release,23A,24B\n2026-03-03,S1,tilt,2,4\n"
    assert added(join(log)) == {"release": ["24B", "23A", "24B", "24B", None], "tilt": ["4", "2", "2", "2", None]}


def test_keys_can_be_given(join):
    with pytest.raises(NetwhyError, match="shares no label column"):
        join("name,vendor\nS2,Bolt\n")
    assert added(join("name,vendor\ns2,Bolt\n", "site=name"))["vendor"][-1] == "Bolt"
    log = "name,on_air,vendor\nS1,2026-03-02,Acme\n"
    assert added(join(log, ["site=name", "time=on_air"]))["vendor"][:2] == ["Acme", None]


def test_no_match_at_all_is_refused(join):
    with pytest.raises(NetwhyError, match=r"No site of the table \(s1, s2\) is in .*\(x\)"):
        join("site,vendor\nX,Acme\n")


def test_splits_get_the_join_of_the_whole_even_if_they_are_empty_or_match_nothing(save):
    whole, log = read_table(save(COUNTERS)), read_table(save("time,cell_id,release\n2026-03-02,42,24B\n", "log.csv"))
    splits = [replace(whole, frame=whole.frame[rows]) for rows in (slice(0, 0), slice(0, 2), slice(2, 3), slice(3, 5))]
    join, at_once = plan_join([key_summary(split, log) for split in splits], log), join_table(whole, log)
    assert pl.concat(join.apply(split).frame for split in splits).equals(at_once.frame)
    assert join.apply(splits[0]).decisions == at_once.decisions


def test_a_shared_column_that_the_log_changes_is_no_key(join):
    table = "time,site,release\n2026-03-01,S1,23A\n2026-03-03,S1,24B\n2026-03-03,S2,24B\n2026-03-03,S3,24B\n"
    log = (
        "time,site,release,ticket\n2026-01-01,S1,23A,7\n2026-03-02,S1,24B,8\n2026-03-02,S2,24B,9\n2026-03-02,S3,23A,5\n"
    )
    assert added(join(log, table=table))["ticket"] == [7, 8, 9, 5]
