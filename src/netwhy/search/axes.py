"""The directions in which a scope can be sought. Each bins the rows, and picks a term from a histogram.

An interval is the maximum-sum subarray of the bins' gains. A circle is a spatial scan statistic (Kulldorff, 1997),
sought by pattern search on a grid of the places where there are rows.
"""

import math
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property

import numpy as np
import polars as pl

from netwhy.causes.study import Study
from netwhy.causes.terms import (
    METRES_PER_DEGREE,
    Between,
    Daily,
    During,
    Near,
    OneOf,
    Term,
    Weekly,
    metres_per_degree_east,
)
from netwhy.columns import Column
from netwhy.parts import Parts
from netwhy.stats.frames import codes, numbers
from netwhy.stats.robust import Floats, Ints, Mask, distinct, median, quantiles
from netwhy.stats.rounding import round_number, round_time

TIME_BINS, PAUSES = 4096, 100
MOST_LEVELS = 1_000_000
SET_SIMPLICITY = 0.9  # so that a site, or an area, beats the list of its cells
MOST_SQUARES = 2500  # in the sample
_ROW = 1 << 26  # more than the squares around the equator, and few enough to be exact in a float
_AROUND = np.array([0, *np.exp(2j * np.pi * np.arange(6) / 6)])


@dataclass(frozen=True)
class Pick:
    """Some bins of an axis."""

    axis: "Axis"
    bins: range | tuple[int, ...]
    cost: float = field(compare=False)  # nats needed to say which
    shape: tuple[float, ...] = field(default=(), compare=False)  # whatever else the axis needs to word it

    @property
    def is_set(self) -> bool:
        return isinstance(self.axis, Levels) and len(self.bins) > 1

    @property
    def simplicity(self) -> float:
        return self.axis.simplicity * (SET_SIMPLICITY if self.is_set else 1)

    @cached_property
    def index(self) -> slice | Ints:
        return (
            slice(self.bins.start, self.bins.stop)
            if isinstance(self.bins, range)
            else np.sort(np.array(self.bins, np.intp))
        )

    def total(self, histogram: Floats) -> Floats:
        """Sum the axis's histogram over these bins."""
        sums: Floats = np.add.reduce(histogram[..., self.index], axis=-1)
        return sums


class Axis(ABC):
    column: str
    size: int
    is_time = False  # its picks are periods
    alone = True  # may be a rule's only term
    movable = False  # `best` is only approximate, and `moved` improves on it
    simplicity = 1.0  # the share of its gain that counts, so that a name beats a shape which is no better

    @abstractmethod
    def encode(self, frame: pl.DataFrame) -> Ints:
        """Each row's bin; `size` for a gap."""

    @abstractmethod
    def best(self, gains: Floats, counts: Floats) -> Pick | None:
        """The pick with the greatest sum in any one row of `gains`, whose columns are the bins."""

    @abstractmethod
    def term(self, pick: Pick) -> Term: ...

    def moved(self, pick: Pick, gains: Floats, counts: Floats) -> Pick:
        """A better pick nearby."""
        return pick


class Levels(Axis):
    """One value of a category, or a set of them."""

    def __init__(self, levels: pl.Series, alone: bool, names_elements: bool = True, is_proxy: bool = False) -> None:
        """A proxy may only go with the elements, as a counter that seldom moves does."""
        self.column, self.levels, self.size = levels.name, levels, len(levels)
        self.alone, self.names_elements, self.is_proxy = alone, names_elements, is_proxy

    def encode(self, frame: pl.DataFrame) -> Ints:
        return codes(frame[self.column], self.levels)

    def best(self, gains: Floats, counts: Floats) -> Pick | None:
        level = int(gains.max(axis=0).argmax())
        return Pick(self, range(level, level + 1), math.log(max(2, int(np.count_nonzero(counts)))))

    def several(self, chosen: Mask, counts: Floats) -> Pick:
        """A set costs its size, and the logarithm of the number of such sets."""
        size = int(chosen.sum())
        cost = math.log(2 * size) + math.log(math.comb(max(size, int(np.count_nonzero(counts))), size))
        return Pick(self, tuple(np.flatnonzero(chosen).tolist()), cost)

    def term(self, pick: Pick) -> Term:
        return OneOf(self.levels.name, tuple(self.levels[level] for level in pick.bins))


class Intervals(Axis):
    """An interval of a number or of time."""

    simplicity = 0.97

    def __init__(self, sample: pl.Series, bins: int) -> None:
        self.column, self.is_time = sample.name, sample.dtype.is_temporal()
        values = np.sort(numbers(sample.drop_nulls().to_physical()))
        self.bottoms = distinct(quantiles(values, np.arange(bins) / bins))
        self.tops = np.append(values[np.searchsorted(values, self.bottoms[1:]) - 1], values[-1])
        self.size = len(self.bottoms)
        longest = np.argsort(np.diff(values))[-PAUSES:] if self.is_time else np.array([], np.intp)
        self.pauses = np.column_stack([values[longest], values[longest + 1]])

    def encode(self, frame: pl.DataFrame) -> Ints:
        values = numbers(frame[self.column].to_physical())
        return np.where(np.isnan(values), self.size, np.searchsorted(self.bottoms[1:], values, side="right"))

    def best(self, gains: Floats, counts: Floats) -> Pick | None:
        used = np.flatnonzero(counts != 0)
        sums = np.zeros((len(gains), len(used) + 1))
        gains.take(used, axis=1).cumsum(axis=1, out=sums[:, 1:])
        rises = sums - np.minimum.accumulate(sums, axis=1)
        row, end = divmod(int(rises.argmax()), rises.shape[1])
        if not end or len(used) < 2:
            return None
        start = int(sums[row, :end].argmin())
        # An end that gains little by stopping short of the data's own end is left open.
        slack = 2 + 0.01 * rises[row, end]
        start = 0 if sums[row, start] > -slack else start
        end = len(used) if sums[row, -1] > sums[row, end] - slack else end
        if not start and end == len(used):
            return None
        share = counts[used[start:end]].sum() / counts.sum()
        cost = 4 - math.log(share) if start and end < len(used) else 2.5
        # Each end may lie wherever the gain is nearly as good, and will be put at the roundest place there.
        nearly = 0.7 + 0.003 * rises[row, end]
        middle = (start + end + 1) // 2
        first = _around(sums[row, :middle] < sums[row, start] + nearly, start) if start else (0, 0)
        last = _around(sums[row, middle:] > sums[row, end] - nearly, end - middle) if end < len(used) else None
        return Pick(
            self,
            range(used[start], used[end - 1] + 1),
            cost,
            (*self._gap(used, first, 0), *self._gap(used, last, middle)),
        )

    def _gap(self, used: Ints, cuts: tuple[int, int] | None, offset: int) -> tuple[float, float]:
        """The values between which an end may lie, given its first and last cut; NaN for an open end."""
        if cuts is None or not cuts[1] + offset:
            return math.nan, math.nan
        return self.tops[used[max(cuts[0] + offset - 1, 0)]], self.bottoms[used[min(cuts[1] + offset, len(used) - 1)]]

    def term(self, pick: Pick) -> Term:
        first, last = float(self.bottoms[pick.bins[0]]), float(self.tops[pick.bins[-1]])
        leeway = 0.5 * (last - first) if self.is_time and last > first else math.inf  # not far into a pause in the data
        before, start, end, after = map(float, pick.shape)
        low = None if math.isnan(before) else (max(before, min(first, start) - leeway), start, first)
        high = None if math.isnan(after) else (end, min(after, max(last, end) + leeway), last)
        if self.is_time:
            return self._period(round_time(*low) if low else None, round_time(*high) if high else None, first, last)
        return Between(self.column, round_number(*low) if low else None, round_number(*high) if high else None)

    def _period(self, start: datetime | None, end: datetime | None, first: float, last: float) -> During:
        """An edge that falls in a long pause in the data is moved up to the period's rows."""
        before, after = self._pause_at(start), self._pause_at(end)
        first, last = before[1] if before else first, after[0] if after else last
        leeway = 0.5 * (last - first)
        if before and 0 < leeway < before[1] - before[0]:
            start = round_time(first - leeway, first, first)
        if after and 0 < leeway < after[1] - after[0]:
            end = round_time(last, last + leeway, last)
        return During(self.column, start, end)

    def _pause_at(self, edge: datetime | None) -> tuple[float, float] | None:
        at = (edge - datetime(1970, 1, 1)) / timedelta(microseconds=1) if edge else math.nan
        return next(((float(began), float(ended)) for began, ended in self.pauses if began < at <= ended), None)


def _around(good: Mask, place: int) -> tuple[int, int]:
    """The first and last place of the run of good places that holds `place`."""
    bad = np.flatnonzero(~good)
    after = int(np.searchsorted(bad, place))
    return int(bad[after - 1] + 1 if after else 0), int(bad[after] - 1 if after < len(bad) else len(good) - 1)


class Cycle(Axis):
    """The same hours of each day, or the same days of each week."""

    simplicity = 0.95

    def __init__(self, column: str, weekly: bool) -> None:
        self.column, self.weekly, self.size = column, weekly, 7 if weekly else 24
        self._runs = [(start, length) for length in range(1, 3 * self.size // 4 + 1) for start in range(self.size)]
        self._cover = np.array(
            [(np.arange(self.size) - start) % self.size < length for start, length in self._runs], float
        )

    def encode(self, frame: pl.DataFrame) -> Ints:
        times = frame[self.column].dt
        return (times.weekday() - 1 if self.weekly else times.hour()).cast(pl.Int64).fill_null(self.size).to_numpy()

    def best(self, gains: Floats, counts: Floats) -> Pick | None:
        start, length = self._runs[int((gains @ self._cover.T).max(axis=0).round(6).argmax())]
        return Pick(self, tuple((start + later) % self.size for later in range(length)), math.log(len(self._runs)))

    def term(self, pick: Pick) -> Term:
        return (
            Weekly(self.column, tuple(pick.bins))
            if self.weekly
            else Daily(self.column, pick.bins[0], pick.bins[-1] + 1)
        )


class Grid:
    """Squares of one size. A place is a complex number: metres east, plus i times metres north."""

    def __init__(self, sample: pl.DataFrame, latitude: str, longitude: str) -> None:
        self.latitude, self.longitude, self.side = latitude, longitude, 2.0
        known = sample.select(latitude, longitude).drop_nulls().unique()
        self.metres_east = metres_per_degree_east(min(85, abs(median(numbers(known[latitude])))))
        while (excess := len(distinct(self.squares(known))) / MOST_SQUARES) > 1:
            self.side *= max(1.6, math.sqrt(excess))

    def squares(self, frame: pl.DataFrame) -> Ints:
        """Each row's square; -1 without a position."""
        north = np.floor((numbers(frame[self.latitude]) + 90) * METRES_PER_DEGREE / self.side)
        east = np.floor((numbers(frame[self.longitude]) + 180) * self.metres_east / self.side)
        return np.asarray(np.fmax(north * _ROW + east, -1), np.intp)


class Area(Axis):
    movable = True
    simplicity = 0.94

    def __init__(self, grid: Grid, parts: Parts[pl.DataFrame]) -> None:
        self.column, self.grid = grid.latitude, grid
        squares = distinct(np.concatenate(parts.gather(lambda frame: distinct(grid.squares(frame)))))
        self.squares = squares[squares >= 0]
        self.size = len(self.squares)
        north, east = np.divmod(self.squares, _ROW)
        self.places = grid.side * (east + 0.5 + 1j * (north + 0.5))
        blocks = [(north >> k) * _ROW + (east >> k) for k in range(1, 17, 2)]
        blocks = [block for block in blocks if len(distinct(block)) > 3] or [self.squares]
        self._order = np.lexsort(blocks)  # in which each block's squares follow each other
        self._blocks = np.array(blocks)

    def encode(self, frame: pl.DataFrame) -> Ints:
        squares = self.grid.squares(frame)
        return np.where(squares < 0, self.size, np.searchsorted(self.squares, squares))

    def best(self, gains: Floats, counts: Floats) -> Pick | None:
        """Try circles around the best block of squares at each of a few sizes."""
        used = self._order[counts[self._order] > 0]
        if not len(used):
            return None
        gains, places, blocks = gains.take(used, axis=1), self.places[used], self._blocks.take(used, axis=1)
        sums = np.zeros((len(gains), len(used) + 1))
        gains.cumsum(axis=1, out=sums[:, 1:])
        are_edges = np.ones((len(blocks), len(used) + 1), bool)
        are_edges[:, 1:-1] = blocks[:, 1:] != blocks[:, :-1]
        found: list[tuple[int, complex]] = []
        for edges in (own.nonzero()[0] for own in are_edges):
            ends = sums.take(edges, axis=1)
            row, best = divmod(int((ends[:, 1:] - ends[:, :-1]).argmax()), len(edges) - 1)
            if ends[row, best + 1] > ends[row, best] + 1e-9:
                block = slice(edges[best], edges[best + 1])
                weights = np.maximum(gains[row, block], 0)
                found.append((row, complex(weights @ places[block] / weights.sum())))
        if not found:
            return None
        rows, centres = map(np.array, zip(*dict.fromkeys(found), strict=True))
        return self._pick(*_best_circle(centres, places, gains[rows]), counts)

    def moved(self, pick: Pick, gains: Floats, counts: Floats) -> Pick:
        """Move the centre in shrinking steps."""
        centre, inner, outer = complex(*pick.shape[:2]), *pick.shape[2:]
        near = np.flatnonzero((counts > 0) & (np.abs(self.places - centre) < 3 * outer + 2 * self.grid.side))
        row, places = gains[pick.total(gains).argmax(), near], self.places[near]
        step = 0.5 * max(inner, self.grid.side)
        inside = pick.index
        home = complex(counts[inside] @ self.places[inside] / counts[inside].sum())
        leeway = max(1.2 * step, 1.001 * abs(centre - home))  # a centre far from the rows would mislead
        for _ in range(9):
            centres = centre + step * _AROUND
            moved, inner, outer = _best_circle(centres[np.abs(centres - home) <= leeway], places, row)
            centre, step = moved, step / 2 if moved == centre else step
        return self._pick(centre, inner, outer, counts)

    def _pick(self, centre: complex, inner: float, outer: float, counts: Floats) -> Pick:
        inside = np.flatnonzero(np.abs(self.places - centre) < (inner + outer) / 2)
        cost = 5.5 - math.log(max(1, counts[inside].sum()) / counts.sum())
        return Pick(self, tuple(inside.tolist()), cost, (centre.real, centre.imag, inner, outer))

    def term(self, pick: Pick) -> Term:
        east, north, inner, outer = pick.shape
        radius = max(min((inner + outer) / 2, inner + self.grid.side + 0.1 * inner), 0.75 * self.grid.side)
        decimals = max(1, math.ceil(math.log10(METRES_PER_DEGREE * 40 / radius)))
        latitude, longitude = north / METRES_PER_DEGREE - 90, east / self.grid.metres_east - 180
        metres = round_number(0.99 * radius, 1.02 * radius, near=radius)
        return Near(
            self.grid.latitude, self.grid.longitude, round(latitude, decimals), round(longitude, decimals), metres
        )


def _best_circle(centres: np.ndarray, places: np.ndarray, gains: Floats) -> tuple[complex, float, float]:
    """The centre of the best circle, with the distances of the last place in it and the first outside.

    The places' `gains` hold for all centres, or have a row for each.
    """
    distances = np.abs(places - centres[:, None])
    order = distances.argsort(axis=1)
    sums = gains.take(order if gains.ndim == 1 else order + len(places) * np.arange(len(order))[:, None]).cumsum(axis=1)
    best, last = divmod(int(sums.round(6).argmax()), len(places))
    inner = float(distances[best, order[best, last]])
    outer = float(distances[best, order[best, last + 1]]) if last + 1 < len(places) else 1.1 * inner
    return complex(centres[best]), inner, max(outer, inner + 0.01)


def is_part_of_network(condition: Column) -> bool:
    """Whether a condition says which band, technology or operator, any of which can fail as a whole."""
    return condition.kind == "category" and condition.quantity in ("technology", "band", "operator")


def is_band(condition: Column) -> bool:
    return is_part_of_network(condition) and bool(re.search("band|arfcn|freq", condition.name.lower()))


def scope_axes(study: Study) -> list[Axis]:
    """An axis for each scope and each categorical condition. A kind of test may narrow a scope, but is none itself."""
    sample = study.sample
    columns = [c for c in study.having("scope", "condition") if sample[c.name].null_count() < len(sample)]
    names = [column.name for column in columns if column.kind == "category"]
    seen = study.parts.gather(lambda frame: [frame[name].drop_nulls().unique() for name in names])
    levels = {name: pl.concat(own).unique().sort() for name, *own in zip(names, *seen, strict=True)}
    axes: list[Axis] = []
    for column in columns:
        if column.kind == "category" and 0 < len(levels[column.name]) <= MOST_LEVELS:
            own, alone = levels[column.name], column.role == "scope" or is_part_of_network(column)
            is_proxy = column.role == "scope" and column.guessed and own.dtype.is_numeric()
            names_elements = column.role == "scope" and not is_proxy and column.quantity != "serial"  # as a file is
            axes.append(Levels(own, alone, names_elements, is_proxy))
        elif column.role == "scope" and column.kind in ("number", "time"):
            axes.append(Intervals(sample[column.name], bins=TIME_BINS))
    if time := study.scope("time"):
        days = sample.select((pl.max(time) - pl.min(time)).fill_null(timedelta())).item() / timedelta(days=1)
        axes += [Cycle(time, weekly) for weekly, least in ((False, 2), (True, 13)) if days >= least]
    latitude, longitude = study.scope("latitude"), study.scope("longitude")
    if latitude and longitude and len(distinct(numbers(sample[latitude]) + 360 * numbers(sample[longitude]))) > 3:
        axes.append(Area(Grid(sample, latitude, longitude), study.parts))
    return axes
