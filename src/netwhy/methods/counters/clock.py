"""The periods of a table of counters, and arrays with a row for each element and a column for each period."""

from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from msgspec import Struct
from numpy.typing import NDArray

from netwhy.causes.terms import During

Grid = NDArray[Any]  # elements by periods; single precision, since a day of a large network has ten million
_A_MONDAY = datetime(2001, 1, 1)


class Clock(Struct, frozen=True, dict=True):
    """Periods go by the wall clock, so a clock change leaves one of them empty or gives it two rows."""

    column: str
    start: datetime
    period: timedelta
    length: int

    @property
    def hour(self) -> int:
        """The periods in an hour: 1 where they are longer, or do not divide it."""
        return self._periods_in(timedelta(hours=1))

    @property
    def day(self) -> int:
        return self._periods_in(timedelta(days=1))

    @property
    def week(self) -> int:
        return self._periods_in(timedelta(days=7))

    @property
    def days(self) -> float:
        return self.length * self.period / timedelta(days=1)

    def index(self) -> pl.Expr:
        elapsed = (pl.col(self.column) - self.start).dt.total_microseconds()
        return (elapsed / (self.period / timedelta(microseconds=1))).round().cast(pl.Int32)

    def at(self, index: int) -> datetime:
        return self.start + int(index) * self.period

    @cached_property
    def times(self) -> pl.DataFrame:
        return pl.select(pl.datetime_range(self.start, self.at(self.length - 1), self.period).alias(self.column))

    def during(self, start: int, end: int) -> tuple[During, ...]:
        """The term for these periods, open where they reach the table's edge; none for the whole table."""
        edges = self.at(start) if start > 0 else None, self.at(end) if end < self.length else None
        return (During(self.column, *edges),) if any(edges) else ()

    def slots(self, cycle: int, width: int = 1) -> NDArray[np.intp]:
        """Each period's place in a day or week that begins on Monday at midnight, in steps of `width` periods."""
        return (np.arange(self.length) + self._lead(cycle)) % cycle // width

    def repeated(self, slots: Grid, width: int = 1) -> Grid:
        """For each row and period, the value of its slot in a day or week."""
        return slots.take(self.slots(slots.shape[1] * width, width), axis=1)

    def folded(self, grid: Grid, cycle: int, width: int = 1) -> Grid:
        """Sums by element, turn of the cycle and slot."""
        lead = self._lead(cycle)
        padded = grid
        if lead or self.length % cycle:
            padded = np.zeros((len(grid), -(-(lead + self.length) // cycle) * cycle), grid.dtype)
            padded[:, lead : lead + self.length] = grid
        shaped = padded.reshape(len(grid), padded.shape[1] // cycle, cycle // width, width)
        return np.asarray(shaped @ np.ones(width, np.float32)) if width > 1 else shaped[..., 0]

    def unfolded(self, folded: Grid, width: int = 1) -> Grid:
        """The value of each period's own turn and slot."""
        lead = self._lead(folded.shape[2] * width)
        flat = folded.reshape(len(folded), folded.shape[1] * folded.shape[2])
        return (flat.repeat(width, axis=1) if width > 1 else flat)[:, lead : lead + self.length]

    def _lead(self, cycle: int) -> int:
        return (self.start - _A_MONDAY) // self.period % cycle

    def _periods_in(self, span: timedelta) -> int:
        return span // self.period if not span % self.period else 1


def medians(grid: Grid, known: Grid | None = None) -> Grid:
    """The medians along the last axis, of the `known` values; 0 where there is none."""
    ordered = np.sort(grid if known is None else np.where(known, grid, np.float32(np.nan)), axis=-1)
    count = np.count_nonzero(~np.isnan(ordered), axis=-1, keepdims=True)
    middles = (np.take_along_axis(ordered, np.maximum(place, 0), -1) for place in ((count - 1) // 2, count // 2))
    return np.asarray(np.nan_to_num(np.add(*middles)[..., 0] / 2))


def arcsinh(grid: Grid) -> Grid:
    """On most processors numpy's own takes seven times as long."""
    sizes = np.minimum(np.abs(grid), 1e18)
    return np.asarray(np.copysign(np.log(sizes + np.sqrt(np.square(sizes) + 1)), grid))


def running_sums(grid: Grid, dtype: type = np.float32) -> Grid:
    """Column n holds the sum of the first n periods."""
    sums: Grid = np.zeros((len(grid), grid.shape[1] + 1), dtype)
    np.cumsum(grid, axis=1, dtype=dtype, out=sums[:, 1:])
    return sums


def runs(marked: Grid) -> tuple[Grid, Grid, Grid]:
    """The row, start and end of each unbroken run.

    >>> [side.tolist() for side in runs(np.array([[True, True, False, True], [False, True, False, False]]))]
    [[0, 0, 1], [0, 3, 1], [2, 4, 2]]
    """
    rows, edges = np.nonzero(np.diff(np.pad(marked, ((0, 0), (1, 1))), axis=1))
    return rows[::2], edges[::2], edges[1::2]


def covered(shape: tuple[int, ...], rows: Grid, starts: Grid, ends: Grid) -> Grid:
    """True within each of the given runs, which may overlap."""
    steps = np.zeros((shape[0], shape[1] + 1), np.int16)
    np.add.at(steps, (rows, starts), 1)
    np.add.at(steps, (rows, ends), -1)
    return np.asarray(steps[:, :-1].cumsum(axis=1, dtype=np.int16) > 0)
