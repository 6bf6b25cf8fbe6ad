"""The roles of columns in a table of counters.

A fault moves an element's other counters too (its users, its resource use, its signal quality), so here they are
evidence. Only the weather may excuse a bad period, and traffic by being high.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl
from msgspec.structs import replace

from netwhy.causes.study import Weighing
from netwhy.columns import Column, Kpi, Overrides
from netwhy.columns.glossary import says
from netwhy.columns.profile import Profile
from netwhy.methods.counters.layout import PeriodSample
from netwhy.methods.counters.model import SeriesLayout
from netwhy.stats.frames import numbers
from netwhy.stats.robust import correlation, median, spread

DEMAND = ("traffic", "users", "volume", "attempts")  # quantities of the glossary, the best weight first
OUTSIDE = ("weather",)  # quantities that no fault can move
STEADY = 0.95  # the share of the elements in which an attribute stays as it is from one period to the next
MOST_SURROUNDINGS = 3
WIDE_AS_DEMAND = 0.6  # the spread of the logarithm: elements and hours differ far more in use than in quality


def with_series_roles(
    periods: PeriodSample, sample: pl.DataFrame, kpi: Kpi, columns: Sequence[Column], told: Overrides, is_ratio: bool
) -> tuple[SeriesLayout, list[Column]]:
    """The layout, and the columns with their roles in it. `is_ratio` says that the KPI's formula has a denominator."""
    fixed = {kpi.name, periods.time, *told.given("evidence", "twin", "ignored")}
    columns = [column if column.name in fixed else _placed(column, periods, told) for column in columns]
    attributes = [c.name for c in columns if c.name not in (*fixed, *periods.element) and _is_attribute(c, periods)]
    usable = [c for c in columns if c.kind == "number" and c.name not in attributes and c.role != "ignored"]
    demand = not is_ratio and _is_demand(
        kpi, next(column for column in columns if column.name == kpi.name), sample, periods
    )
    uses = [] if demand else _measures_of_use([c for c in usable if c.role != "kpi"], periods, sample)
    wholes = () if is_ratio else (kpi.ceiling,) if kpi.ceiling else (100, 1) * bool(kpi.lower_is_better)
    trials = next(filter(None, (_denominator(kpi.name, whole, usable, sample) for whole in wholes)), None)
    # Failed attempts are tried again, so attempts cannot excuse a share of failures.
    may_excuse = [c.name for c in uses if c.name not in fixed and not (kpi.ceiling and c.quantity == "attempts")]
    load = next((name for name in may_excuse if name != trials), None) if told.conditions is None else None
    varying = [column for column in usable if column.role == "condition"]
    outside = [
        column.name for column in varying if column.name in told.given("condition") or column.quantity in OUTSIDE
    ]
    conditions = [*filter(None, [load]), *outside]
    radio = [c.name for c in varying if c.aspect == "radio" and not c.guessed and c.name not in conditions]
    surroundings = [] if demand else radio
    weight = None if trials or (kpi.ceiling and is_ratio) else next((column.name for column in uses), None)
    layout = SeriesLayout(
        element=periods.element,
        time=periods.time,
        period_s=periods.period.total_seconds(),
        attributes=tuple(attributes),
        surroundings=tuple(surroundings[:MOST_SURROUNDINGS]),
        conditions=tuple(conditions),
        load=load,
        demand=demand,
        weighing=Weighing(weight, trials),
    )
    return layout, [_in_series(column, layout) for column in columns]


def _placed(column: Column, periods: PeriodSample, told: Overrides) -> Column:
    """Settle what only the layout shows: numbers that are labels, and columns that merely restate the time."""
    name, values = column.name, periods.rows[column.name]
    if name in periods.element:
        return replace(column, role="scope", kind="category", reason="it names the element", guessed=False, valid=None)
    if column.role == "kpi" or name in told.given("scope", "condition"):
        return column
    unknown = column.quantity in (None, "serial")  # such as the name of each day's file
    if column.role != "ignored" and unknown and not periods.differs_between_elements(name):
        restates_time = column.kind == "category" or values.n_unique() > 1
        reason = "it is the same for all elements at once"
        return replace(column, role="ignored", reason=reason, guessed=False) if restates_time else column
    if column.quantity or column.kind not in ("number", "category") or not values.dtype.is_integer():
        return column
    # A number that moves when its element fails, such as a port's count of transitions, must not name the element.
    if periods.never_changes(name) and periods.differs_between_elements(name) and not Profile(values).mostly_least:
        return replace(column, role="scope", kind="category", reason="each element keeps its value", valid=None)
    if column.role == "scope":
        return replace(column, role="evidence", kind="number", reason="it is counted in each period")
    return column


def _is_attribute(column: Column, periods: PeriodSample) -> bool:
    if column.role not in ("scope", "condition") or column.kind == "time" or column.quantity in OUTSIDE:
        return False
    if column.role == "condition" and column.kind == "number" and not column.quantity:
        return periods.never_changes(column.name) and not Profile(periods.rows[column.name]).mostly_least
    return periods.steadiness(column.name) >= STEADY


def _in_series(column: Column, layout: SeriesLayout) -> Column:
    if column.name == layout.load:
        return replace(column, role="condition", reason="unusually high use may excuse a bad period", guessed=False)
    if column.role == "condition" and column.name not in (*layout.attributes, *layout.conditions):
        return replace(column, role="evidence", reason="a fault may move it too", guessed=False)
    return column


def _is_demand(kpi: Kpi, column: Column, sample: pl.DataFrame, periods: PeriodSample) -> bool:
    if kpi.ceiling or kpi.decibels or kpi.lower_is_better:
        return False
    if column.quantity == "throughput":  # a user's rate, or what a link carries
        return min(_width(rows[kpi.name]) for rows in (sample, periods.first())) > 1.25 * WIDE_AS_DEMAND
    return column.quantity in DEMAND or _width(sample[kpi.name]) > WIDE_AS_DEMAND


def _width(series: pl.Series) -> float:
    """The spread of the logarithm of a column that cannot be negative."""
    values = numbers(series.drop_nulls())
    if not len(values) or values.min() < 0 or (values > 0).mean() < 0.5:
        return 0
    logs = np.log(values[values > 0])
    return spread(logs - median(logs))


def _measures_of_use(columns: Sequence[Column], periods: PeriodSample, sample: pl.DataFrame) -> list[Column]:
    """Columns of traffic, users or attempts, the best weight first. Failing names, the column that behaves so."""
    named = [column for column in columns if column.quantity in DEMAND]
    if named:
        return sorted(named, key=lambda c: (DEMAND.index(c.quantity or ""), says(c.name, "uplink")))

    def persistence(column: Column) -> float:
        """Use is much the same in the next period; a count of failures, which also grows with it, is not."""
        values = np.array([numbers(side) for side in periods.successive(column.name)])
        values = values[:, ~np.isnan(values).any(axis=0)]
        return correlation(*np.log(values + 0.01 * values.mean() + 1e-12)) if values.size else 0

    wide = [column for column in columns if not column.quantity and _width(sample[column.name]) > WIDE_AS_DEMAND]
    return [column for column in sorted(wide, key=persistence, reverse=True)[:1] if persistence(column) > 0.8]


def _denominator(kpi: str, whole: float, columns: Sequence[Column], sample: pl.DataFrame) -> str | None:
    """The column of which a share is a whole part: 97.5% of 40 attempts, and not of 41 users."""
    rows = sample.filter(pl.col(kpi).is_between(0, whole, closed="none")).head(20_000)
    share = numbers(rows[kpi]) / whole
    for column in columns:
        trials = numbers(rows[column.name])
        if column.role == "kpi" or not rows[column.name].dtype.is_integer() or (trials >= 2).sum() < 0.99 * len(rows):
            continue
        fewest = np.argsort(trials)[: max(30, len(rows) // 5)]  # where rounding the share matters least
        parts = np.nan_to_num(trials * np.minimum(share, 1 - share))[fewest]
        if len(parts) >= 30 and np.abs(parts - np.maximum(np.rint(parts), 1)).mean() < 0.06:
            return column.name
    return None
