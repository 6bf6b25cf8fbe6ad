"""pictures.json: the few rows of each section, and its method's own data, from which the pictures are drawn."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from msgspec import Struct, structs

from netwhy.causes.cause import Cause, Findings
from netwhy.causes.study import ANOMALY, CAUSE, DRAW, EXPECTED, OBSERVED, ROW, STANDS_FOR, WEIGHT, scope_of_kind
from netwhy.causes.terms import During, Term, rule_selects
from netwhy.causes.whereabouts import position
from netwhy.columns import Column
from netwhy.render.axes import DAY, HOUR, MINUTE
from netwhy.stats.frames import numbers
from netwhy.stats.robust import Floats

SAMPLE_FORMAT = 1
MOST_ROWS, FEWEST_ROWS = 40_000, 800  # in all sections, and in each
MOST_TALLIED = 5000
MOST_SCOPES, SCOPE_ROWS = 25, 1000


class Tally(Struct, frozen=True):
    """All of a cause's rows, counted in periods of `unit` seconds."""

    unit: int
    seconds: Floats
    rows: Floats


class Sample(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Rows among which every cause is well represented, in a random order. NaN is a gap."""

    observed: Floats
    expected: Floats
    cause: Floats
    anomaly: Floats
    stands_for: Floats  # how many rows of the table
    weight: Floats | None = None
    seconds: Floats | None = None  # since 1970
    longitude: Floats | None = None
    latitude: Floats | None = None
    tallies: dict[int, Tally] = {}  # by cause
    scopes: "dict[int, Sample]" = {}  # for each fixed cause: the rows of the place where it was
    detail: Any = None  # of the method's `Pictures.detail_type`


def sample_of(findings: Findings, sections: int = 1) -> Sample:
    """Among many `sections` each keeps fewer rows, as its pictures have fewer dots."""
    time, rows = scope_of_kind(findings.columns, "time"), findings.sample
    if (every := len(rows) * sections // MOST_ROWS) > 1 and len(rows) > FEWEST_ROWS:
        every = min(every, len(rows) // FEWEST_ROWS)
        rows = rows.sort(CAUSE, DRAW).gather_every(every).with_columns(pl.col(STANDS_FOR) * every)
    fixed = [cause for cause in findings.causes if cause.status == "fixed"]
    return structs.replace(
        _as_sample(rows, findings.columns),
        tallies=_tallies(findings, time) if time else {},
        scopes={cause.id: _scope_of(cause, findings) for cause in fixed[:MOST_SCOPES]},
        detail=findings.detail,
    )


def scope_terms(cause: Cause, columns: Sequence[Column]) -> list[Term]:
    """The terms that say where a cause is, and not when or how."""
    places = {column.name for column in columns if column.role in ("scope", "condition")}
    return [term for term in cause.terms if term.column in places and not isinstance(term, During)]


def _as_sample(rows: pl.DataFrame, columns: Sequence[Column]) -> Sample:
    time = scope_of_kind(columns, "time")
    wanted = {"observed": OBSERVED, "expected": EXPECTED, "cause": CAUSE, "anomaly": ANOMALY, "weight": WEIGHT}
    drawn = rows.select(
        *(pl.col(column).alias(name) for name, column in wanted.items() if column in rows.columns),
        (pl.col(STANDS_FOR) if STANDS_FOR in rows.columns else pl.repeat(1, pl.len())).alias("stands_for"),
        *([(pl.col(time).dt.epoch("ms") / 1000).alias("seconds")] if time else []),
        *(position(columns) or ()),
    )[np.argsort(rows[DRAW].to_numpy(), kind="stable")]
    fields: dict[str, Any] = {column.name: numbers(column) for column in drawn}
    return Sample(**fields)


def _tallies(findings: Findings, time: str) -> dict[int, Tally]:
    """Each cause's rows, counted by the finest unit that keeps its tally short."""
    units = {
        cause.id: next((unit for unit in (1, MINUTE, HOUR) if min(cause.rows, span / unit) <= MOST_TALLIED), DAY)
        for cause in findings.causes
        if cause.rows and cause.first_seen and cause.last_seen
        for span in [(cause.last_seen - cause.first_seen).total_seconds()]
    }
    if not units:
        return {}
    unit = pl.col(CAUSE).replace_strict(units, default=DAY, return_dtype=pl.Int64)
    start = (pl.col(time).dt.epoch("ms") // 1000 // unit * unit).alias(time)
    counts = findings.rows.gather(lambda frame: frame.select(CAUSE, time).drop_nulls().group_by(CAUSE, start).len(ROW))
    rows = pl.concat(counts).group_by(CAUSE, time).agg(pl.sum(ROW)).sort(CAUSE, time).partition_by(CAUSE, as_dict=True)
    return {
        id_: Tally(units[id_], numbers(own[time]), numbers(own[ROW])) for (id_,), own in rows.items() if id_ in units
    }


def _scope_of(cause: Cause, findings: Findings) -> Sample:
    terms = scope_terms(cause, findings.columns)
    within = rule_selects(terms) if terms else pl.col(DRAW) < 2 * SCOPE_ROWS / max(1, findings.counts.used)
    drawn = findings.rows.gather(lambda frame: frame.filter(within).bottom_k(SCOPE_ROWS, by=DRAW))
    return _as_sample(pl.concat(drawn).bottom_k(SCOPE_ROWS, by=DRAW), findings.columns)


def lists(array: object) -> object:
    """msgspec's hook for writing arrays, and numpy's numbers, which pass for floats until then."""
    if not isinstance(array, np.ndarray | np.generic):
        raise NotImplementedError(type(array))
    return array.tolist()


def arrays(_: type, values: list[float | None]) -> Floats:
    """msgspec's hook for reading them."""
    return np.array(values, float)
