"""Counters that only ever grow. What says something about a row is how much they grew since the row before."""

import re
from itertools import pairwise

import polars as pl

from netwhy.tables.names import name_key, words
from netwhy.tables.values.notes import Notes
from netwhy.tables.values.numbers import names_an_id
from netwhy.tables.values.series import labels_among, rows_like, times_by_likeliness

MIN_STEPS = 16  # for each element: traffic itself may rise for a dozen periods in a morning
MIN_STEPS_IN_SNMP = 3  # whose counters are cumulative unless a collector has made rates of them
MAX_RESETS = 0.05  # as a share of the steps at which the counter moves

_COUNTS = re.compile(
    r"byte|octet|packet|pkt|frame|count|error|err$|retr|drop|discard|fail|succ|att$|attempt|lost|total|cum|vol|busy|traffic"
)
_NOT_COUNTED = re.compile(r"dist|seq|index|elapsed|uptime|km|sample|row|size|payload")
_SNMP = re.compile(r"if(hc)?(in|out)(octets|\w*pkts|errors|discards)$")
_TIME = "netwhy:time"


def with_increases(columns: dict[str, pl.Series], notes: Notes) -> dict[str, pl.Series]:
    """`columns` with each cumulative counter replaced by its increase, element by element."""
    numeric = [name for name, column in columns.items() if column.dtype.is_numeric()]
    asked = [name for name in numeric if notes.asked(name) == "cumulative"]
    may_guess = not notes.options.known_types  # an earlier reading has said which there are
    named = [name for name in numeric if may_guess and notes.asked(name) is None and _names_a_count(name)]
    if not asked and not named:
        return columns
    times = [name for name in times_by_likeliness(pl.DataFrame(columns)) if columns[name].count()]
    if not times and not asked:
        return columns
    time = notes.instants.get(times[0], columns[times[0]]) if times else None
    labels, named = labels_among(columns.values()), named if times else []
    frame = pl.DataFrame([columns[name] for name in dict.fromkeys(labels + asked + named)])
    frame = frame.with_columns((pl.int_range(pl.len()) if time is None else time.to_physical()).alias(_TIME))
    suspects = asked + _rising_in_some_elements(frame, labels, named)
    if not suspects:
        return columns
    key, counters = _element_key(frame.unique(maintain_order=True), labels, suspects)
    counters = list(dict.fromkeys(asked + counters))
    increases = frame.select(_increase(name, key) for name in counters)
    for name in counters:
        each = f" of the same {' and '.join(key)}" if key else ""
        notes.add(name, f"a cumulative counter: replaced by its increase since the last row{each}", "number")
        notes.types[name] = "cumulative"
    return columns | increases.to_dict()


def _names_a_count(name: str) -> bool:
    parts = words(name)
    return any(map(_COUNTS.search, parts)) and not any(map(_NOT_COUNTED.search, parts)) and not names_an_id(name)


def _fewest_steps(name: str) -> int:
    return MIN_STEPS_IN_SNMP if _SNMP.search(name_key(name)) else MIN_STEPS


def _rising_in_some_elements(frame: pl.DataFrame, labels: list[str], names: list[str]) -> list[str]:
    """A cheap first test, on a few elements, which ordinary columns fail at once."""
    rises, fewest = dict.fromkeys(names, 0), min(map(_fewest_steps, names), default=MIN_STEPS)
    for row in range(0, frame.height, frame.height // 5 + 1):
        if not rises:
            break
        element = frame.select(_TIME, *rises)[rows_like(row, frame, labels, fewest).head(200)]
        element = element.sort(_TIME, maintain_order=True)
        for name in list(rises):
            steps = [later - earlier for earlier, later in pairwise(element[name].drop_nulls().to_list())]
            up = sum(step > 0 for step in steps)
            rises[name] += up
            if sum(step < 0 for step in steps) > up // 4:
                del rises[name]
    return [name for name, count in rises.items() if count >= 3]


def _over(values: pl.Expr, key: list[str]) -> pl.Expr:
    return values.over(key or pl.lit(0), order_by=_TIME)


def _element_key(frame: pl.DataFrame, labels: list[str], names: list[str]) -> tuple[list[str], list[str]]:
    """The labels that tell elements apart: the simplest choice under which most of `names` count upwards."""
    varying = sorted((count, label) for label in labels if 1 < (count := frame[label].n_unique()) <= frame.height / 2)
    keys = [[], *([label] for _, label in varying), *([[label for _, label in varying]] if len(varying) > 1 else [])]
    found = [(key, _counters(frame, key, names)) for key in keys]
    key, counters = max(found, key=lambda each: len(each[1]))
    if counters:
        return key, counters
    return next((key for key in keys if not frame.select(_TIME, *key).is_duplicated().any()), keys[-1]), []


def _counters(frame: pl.DataFrame, key: list[str], names: list[str]) -> list[str]:
    """Those of `names` that, within each element, rise unevenly and fall only now and then."""
    changes = (pl.col(name).cast(pl.Float64) - pl.col(name).forward_fill().shift() for name in [_TIME, *names])
    steps = frame.select(_over(change, key) for change in changes)
    elements = steps[_TIME].null_count()
    if (steps[_TIME] > 0).sum() < steps[_TIME].count() / 2:
        return []
    return [
        name
        for name in names
        if steps[_TIME].count() >= _fewest_steps(name) * elements
        and (rises := int((steps[name] > 0).sum())) >= max(_fewest_steps(name) / 2, steps[name].count() / 10)
        and (steps[name] < 0).sum() <= MAX_RESETS * rises
        and steps[name].filter(steps[name] > 0).round_sig_figs(6).n_unique() > 2
        and (frame[name] >= 0).all()
    ]


def _increase(name: str, key: list[str]) -> pl.Expr:
    """The increase, scaled to the usual period for late or missed polls. A reset, a wrap or a copy is a gap."""
    counter = pl.col(name).cast(pl.Float64)
    step = _over(counter - counter.forward_fill().shift(), key)
    elapsed = _over(pl.col(_TIME) - pl.when(counter.is_not_null()).then(_TIME).forward_fill().shift(), key)
    periods = elapsed / elapsed.filter(elapsed > 0).median()
    scaled = step / pl.when(periods.is_between(0.5, 0.95) | (periods > 1.05)).then(periods).otherwise(1)
    return pl.when((step > 0) | ((step == 0) & (elapsed > 0))).then(scaled).alias(name)
