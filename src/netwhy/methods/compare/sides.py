"""The two sides of a comparison, and the order in which their rows were measured."""

import numpy as np
import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from netwhy.causes.study import ROW, SECOND, Study, weight_of
from netwhy.causes.terms import During, Term
from netwhy.columns import Column, Kpi
from netwhy.stats.frames import numbers
from netwhy.stats.robust import Floats, quantiles

TICK = "netwhy:tick"  # its short stretch of time; rows of one moment share one
MOST_TICKS, FEWEST_TICKS = 2000, 4
IS_SECOND = pl.col(SECOND)


class Sides(Struct, frozen=True):
    names: tuple[str, str]
    terms: tuple[Term, ...] = ()  # they select the second side, where a rule can
    column: str | None = None  # whose values the sides are
    reference: str | None = None  # a column of forecasts or targets; the first side then has no rows

    def within_second(self, terms: tuple[Term, ...]) -> tuple[Term, ...]:
        """A rule that was found on the second side, as it is shown. A scope goes without "since the split"."""
        if self.column or not terms:
            return (*self.terms, *terms)
        start = next((term.start for term in self.terms if isinstance(term, During)), None)
        return tuple(During(t.column, t.start or start, t.end) if isinstance(t, During) else t for t in terms)


class Ticks(Struct, frozen=True):
    """Stretches with about equal numbers of rows, by time or else by place in the input."""

    position: str
    starts: tuple[Floats, Floats]  # on each side
    together: bool  # the sides were measured over the same time, and share their ticks

    @classmethod
    def of(cls, study: Study) -> "Ticks":
        time, sample = study.scope("time"), study.sample
        position = time if time and sample[time].null_count() < len(sample) / 2 else ROW
        own = [_positions(sample.filter(side), position) for side in (~IS_SECOND, IS_SECOND)]
        first, second = (values[~np.isnan(values)] for values in own)
        if position == ROW and _is_snapshot(study):
            return cls(position, (np.zeros(1), np.zeros(1)), together=False)
        if not len(first) or not len(second) or max(_share_within(first, second), _share_within(second, first)) > 0.5:
            starts = _starts(np.concatenate([first, second]))
            return cls(position, (starts, starts), together=True)
        return cls(position, (_starts(first), _starts(second)), together=False)

    def annotate(self, frame: pl.DataFrame) -> pl.DataFrame:
        at = _positions(frame, self.position)
        first, second = (np.searchsorted(starts[1:], at, side="right") for starts in self.starts)
        ticks = first if self.together else np.where(frame[SECOND].to_numpy(), len(self.starts[0]) + second, first)
        return frame.with_columns(pl.Series(TICK, ticks, pl.Int32))

    def added_to(self, study: Study) -> Study:
        return replace(study, parts=study.parts.map(self.annotate), sample=self.annotate(study.sample))

    @property
    def count(self) -> int:
        return len(self.starts[0]) + (0 if self.together else len(self.starts[1]))

    def few_on(self, second: bool) -> bool:
        """Whether a side has too few moments to show how it varies over time."""
        return len(self.starts[second]) < FEWEST_TICKS


def mean_of(frame: pl.DataFrame, name: str) -> float:
    """Weighted as cost is; NaN without rows."""
    total, weight = frame.select(total=(weight_of(frame) * pl.col(name)).sum(), weight=weight_of(frame).sum()).row(0)
    return float(total / weight) if weight else np.nan


def within(study: Study, rows: pl.Expr) -> Study:
    return replace(study, parts=study.parts.map(lambda frame: frame.filter(rows)), sample=study.sample.filter(rows))


def category_scopes(columns: list[Column]) -> list[Column]:
    return [column for column in columns if (column.role, column.kind) == ("scope", "category")]


class Amount(Struct, frozen=True):
    """The KPI as the amount that faults and busy days multiply: a rate itself, but the failures of a success rate."""

    top: float | None  # the KPI is this, less the amount
    multiplies: bool  # or else they add to it, as to decibels

    @classmethod
    def of(cls, kpi: Kpi, observed: Floats) -> "Amount":
        top = kpi.ceiling if kpi.ceiling and observed.mean() > kpi.ceiling / 2 else None
        return cls(top, not kpi.decibels and bool((observed >= 0).all()))

    def converted(self, values: Floats) -> Floats:
        """From the KPI to the amount, or back."""
        return values if self.top is None else np.maximum(self.top - values, 0)


def _positions(frame: pl.DataFrame, name: str) -> Floats:
    return numbers(frame[name].to_physical())


def _starts(positions: Floats) -> Floats:
    distinct = np.unique(positions)
    if len(distinct) <= MOST_TICKS:
        return distinct
    return np.unique(quantiles(positions, np.arange(MOST_TICKS) / MOST_TICKS))


def _share_within(values: Floats, others: Floats) -> float:
    return float(((values >= others.min()) & (values <= others.max())).mean())


def _is_snapshot(study: Study) -> bool:
    """Whether each side has one row for each of the same elements, so that the order of rows means nothing."""
    names = [column.name for column in category_scopes(study.columns)]
    first, second = (study.sample.filter(side).select(names) for side in (~IS_SECOND, IS_SECOND))
    shared = [name for name in names if second[name].is_in(first[name].implode()).sum() > len(second) / 2]
    return bool(shared) and all(side.n_unique(shared) > 0.98 * len(side) for side in (first, second))
