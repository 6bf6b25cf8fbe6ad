import numpy as np
import polars as pl
import pytest

from netwhy.errors import NetwhyError
from netwhy.learning import Examples, assess
from netwhy.learning.tabular import Columns
from netwhy.learning.training import Record, Training
from netwhy.rules import Input, Rule, RuleSet, Term, from_bounds, load
from netwhy.tables import read_table
from tests.learning.samples import LOAD, access_points
from tests.rules.samples import STORED


def test_an_assessment_solved_on_paper():
    rules = from_bounds({"x": [(0, 1), (1, 2), (2, 3)]}, LOAD)
    x = [2.5, 2.5, 1.5, 1.5, np.nan, 2.5, 2.5]
    labels = ["load", "not load", "load", {"no-load", "medium"}, "load", None, "not no-load"]
    result = assess(rules, Examples.of({"x": x}, labels, LOAD, [3, 1, 1, 1, 1, 1, 1]))
    assert (result.rows, result.accuracy) == (6, 5 / 8)
    assert (result.states["load"].precision, result.states["load"].recall) == (3 / 4, 3 / 5)
    assert result.states["no-load"].f1 is None


def test_a_split_keeps_each_states_share():
    examples = access_points(1_000)
    train, test = examples.split(0.2)
    assert np.bincount(test.ranks) == pytest.approx([40, 130, 30], abs=1)
    assert sorted([*train.values[0], *test.values[0]]) == sorted(examples.values[0])


def examples_of(labels, **columns):
    return Columns(label="y").examples_in(read_table(pl.DataFrame({"y": labels, "x": range(len(labels)), **columns})))


@pytest.mark.parametrize(
    ("labels", "states", "ranks"),
    [
        (["Load", "no-load", "No Load ", "no-load", "medium"], ("no-load", "medium", "Load"), [2, 0, 0, 0, 1]),
        (["critical", "ok", "warning", "Unknown", None], ("ok", "warning", "critical"), [2, 0, 1, -1, -1]),
        (["load", "not load"], ("not load", "load"), [1, 0]),
        (["load", "NOT load", "medium", "no-load|medium"], ("no-load", "medium", "load"), [2, -1, 1, -1]),
        ([10.0, -1.0, 1.0], ("-1", "1", "10"), [2, 0, 1]),
        ([True, False], ("false", "true"), [1, 0]),
        (["z", "z", "z", "a", "a", "m"], ("z", "a", "m"), [0, 0, 0, 1, 1, 2]),
    ],
)
def test_states_are_found_and_ordered(labels, states, ranks):
    examples, _ = examples_of(labels)
    assert (examples.output.states, examples.ranks.tolist()) == (states, ranks)


def test_columns_that_cannot_be_inputs_are_left_out_by_name():
    others = {
        "cell_id": [7, 3, 5],
        "time": [1, 2, 3],
        "site": list("abc"),
        "rare": [1, None, None],
        "busy time": [2, 1, 3],
    }
    examples, notes = examples_of(["ok", "bad", "ok"], **others)
    assert examples.inputs == ("x", "busy time")
    assert "cell_id (names the row), time (names the row), site (not numbers), rare (many gaps)" in notes[0]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["ok", "ok"], "two states or more"),
        (list(range(50)), "50 different values"),
        (["ok", "bad"] * 60 + ["bda"], "Only 1 of the rows are labelled 'bda'"),
    ],
)
def test_labels_that_make_no_states_are_refused(labels, message):
    with pytest.raises(NetwhyError, match=message):
        examples_of(labels)


@pytest.mark.parametrize(("neighbours", "copies"), [(None, 1), (1, 1), (None, 4)])
def test_held_out_rows_are_really_held_out(neighbours, copies, monkeypatch):
    """A learner that memorises its rows, and knows no others, must score nothing: also where rows come in runs."""

    def memorise(examples, *_, **__):
        seen = dict(zip(examples.values[0], examples.ranks, strict=True))
        terms = [Term(str(x), ((x - 0.5, 0), (x, 1), (x + 0.5, 0))) for x in seen]
        rules = [Rule({"x": term.name}, {"load": float(rank)}) for term, rank in zip(terms, seen.values(), strict=True)]
        return RuleSet((Input("x", tuple(terms)),), (LOAD,), tuple(rules))

    monkeypatch.setattr("netwhy.learning.training.fit", memorise)
    examples = Examples.of({"x": np.repeat(range(60), copies)}, np.repeat(LOAD.states * 20, copies).tolist(), LOAD)
    rules = Training(neighbours=neighbours).learn(examples)
    held_out = Record.of(rules).held_out
    assert (held_out["learned rules"].rows, held_out["learned rules"].accuracy) == (60 * copies, 0)
    assert held_out["majority answer"].accuracy == pytest.approx(1 / 3)
    assert assess(rules, examples).accuracy == 1


def test_the_stored_record_opens():
    record = Record.of(load(STORED))
    assert record.held_out["learned rules"].states["bad"].precision == 0.75
    assert (record.before.needs(), record.splits["bad"][0].rows) == (["loss"], 12)
