"""Each scope's own level on the first side, so that what was always bad is expected to be bad.

Rows are grouped by each scope, by combinations of scopes, by squares of the map and by the clock. The groups' effects
are fitted by backfitting, and shrunk as random effects are (empirical Bayes), unless one stands out beyond chance.
"""

import math
from collections.abc import Sequence
from datetime import timedelta
from functools import partial
from itertools import combinations
from typing import Literal

import numpy as np
import polars as pl
from msgspec import Struct

from netwhy.causes.study import SECOND, Study
from netwhy.causes.terms import METRES_PER_DEGREE, metres_per_degree_east
from netwhy.methods.compare.sides import IS_SECOND, TICK, Ticks
from netwhy.parts import Parts
from netwhy.stats.frames import numbers
from netwhy.stats.robust import Floats, median, quantiles

MOST_PAIRS = 10
SQUARES_ACROSS = (6, 20, 60)
PLACES = ("cell", "site", "place")  # in the glossary
Noise = Literal["constant", "proportional", "poisson"]  # how a row's spread goes with its mean


class Grouping(Struct, frozen=True):
    """A division of the rows. `annotate` puts each row's group in the column `name`."""

    name: str
    columns: tuple[str, ...]
    key: pl.Expr
    keys: pl.Series  # the hashes of all its groups, in order
    is_clock: bool
    is_place: bool

    def annotate(self, frame: pl.DataFrame) -> pl.DataFrame:
        codes = self.key.hash().replace_strict(self.keys, pl.int_range(len(self.keys), dtype=pl.UInt32, eager=True))
        return frame.with_columns(codes.alias(self.name))

    def sums(self, frame: pl.DataFrame, *values: Floats) -> Floats:
        groups = frame[self.name].to_numpy().astype(np.intp)
        return np.array([np.bincount(groups, own, len(self.keys)) for own in values])


class FlatMap(Struct, frozen=True):
    """Metres east and north, on a flat map around the first side's rows."""

    east: pl.Expr
    north: pl.Expr
    extent: float
    columns: tuple[str, str]

    @classmethod
    def of(cls, study: Study) -> "FlatMap | None":
        latitude, longitude = study.scope("latitude"), study.scope("longitude")
        if not latitude or not longitude:
            return None
        known = study.sample.select(latitude, longitude, SECOND).drop_nulls()
        first = known.filter(~IS_SECOND)
        if min(len(first), len(known) - len(first)) < 10:
            return None
        metres_east = metres_per_degree_east(median(numbers(first[latitude])))
        east, north = pl.col(longitude) * metres_east, pl.col(latitude) * METRES_PER_DEGREE
        spans = [np.ptp(quantiles(numbers(own), [0.01, 0.99])) for own in first.select(east, north)]
        return cls(east, north, max(*spans, 10), (latitude, longitude))

    def square(self, metres: float) -> pl.Expr:
        """A number for each square. Those beside it differ by 1 and by 2 to the 32."""
        row, column = ((own / metres).floor().cast(pl.Int64, strict=False) for own in (self.north, self.east))
        return row * (1 << 32) + column


def groupings(
    study: Study, scopes: Sequence[str], ticks: Ticks, flat_map: FlatMap | None, alone: Sequence[str] = ()
) -> list[Grouping]:
    """Single scopes, the coarsest first so that a new cell inherits its site's level; then their combinations.

    The scopes that stand `alone` are in no combination.
    """
    first = study.sample.filter(~IS_SECOND) if study.sample[SECOND].not_().any() else study.sample
    keys: list[tuple[tuple[str, ...], pl.Expr]] = [((name,), pl.col(name)) for name in (*scopes, *alone)]
    for column in study.having("scope"):
        if column.kind == "number" and len(known := numbers(first[column.name].drop_nulls())):
            edges = np.unique(quantiles(known, np.arange(1, 20) / 20))
            keys.append(((column.name,), pl.sum_horizontal(pl.col(column.name) >= edge for edge in edges)))
    if flat_map:
        keys += [(flat_map.columns, flat_map.square(flat_map.extent / across)) for across in SQUARES_ACROSS]
    keys.sort(key=lambda pair: first.select(pair[1].n_unique()).item())
    time, clock = study.scope("time"), _clock_keys(study, first, ticks)
    sizes = {name: first[name].n_unique() for name in scopes}
    crossed = [
        pair
        for pair in combinations(sorted(scopes, key=sizes.__getitem__), 2)
        if 1.2 * sizes[pair[1]] < first.n_unique(pair) < len(first) / 3
    ]
    combined = [*crossed[:MOST_PAIRS], *([tuple(scopes)] if scopes[1:] else [])]
    listed = [*keys, *clock, *((names, pl.struct(names)) for names in dict.fromkeys(combined))]
    seen = study.parts.gather(lambda frame: [frame.select(key.hash().unique()).to_series() for _, key in listed])
    places = {
        c.name for c in study.columns if c.quantity in (*PLACES, "coordinate") or c.kind in ("latitude", "longitude")
    }
    return [
        Grouping(f"netwhy:group{n}", names, key, _distinct(own), names == (time,), {*names} <= places)
        for n, ((names, key), *own) in enumerate(zip(listed, *seen, strict=True))
    ]


def rhythm(study: Study) -> pl.Expr | None:
    """The hour of the day or of the week, if both sides were measured round the clock for as long."""
    time = study.scope("time")
    if not time:
        return None
    own, hour = pl.col(time), pl.col(time).dt.hour().cast(pl.Int32)
    sides = study.sample.group_by(SECOND).agg(
        days=own.dt.date().n_unique(),
        hours=own.dt.truncate("1h").n_unique(),
        span=(own.max() - own.min()) / timedelta(hours=1),
        moments=own.n_unique(),
    )
    if sides.select(((pl.col("moments") == pl.col("days")) & (pl.col("days") >= 7)).all()).item():
        return own.dt.weekday()
    if not sides.select(((pl.col("hours") > 0.9 * pl.col("span")) & (pl.col("span") >= 22)).all()).item():
        return None
    return own.dt.weekday().cast(pl.Int32) * 24 + hour if sides.select(pl.min("span")).item() >= 166 else hour


def _clock_keys(study: Study, first: pl.DataFrame, ticks: Ticks) -> list[tuple[tuple[str, ...], pl.Expr]]:
    time = study.scope("time")
    if time is None:
        return []
    if ticks.together:
        return [((time,), pl.col(TICK) // max(1, len(ticks.starts[0]) // 700))]
    own = pl.col(time)
    hours, days = first.select(own.dt.hour().n_unique(), own.dt.date().n_unique().alias("days")).row(0)
    keys = [own.dt.hour()] * (hours >= 20 or (hours > 1 and days >= 4))
    keys += [pl.struct((own.dt.weekday() > 5).alias("weekend"), own.dt.hour())] * (days >= 7)
    return [((time,), key) for key in keys]


def _distinct(hashes: list[pl.Series]) -> pl.Series:
    return pl.concat(hashes).unique().sort()


def fit_levels(
    parts: Parts[pl.DataFrame], by: Sequence[Grouping], observed: str, fitted: str, weight: pl.Expr, noise: Noise
) -> Parts[pl.DataFrame]:
    """Move the column `fitted` towards `observed` as the first side has it, group by group, on both sides."""
    singles = [grouping for grouping in by if len(grouping.columns) == 1]
    for grouping in [*(singles if len(singles) > 1 else ()), *by]:
        step = partial(_sums, grouping=grouping, observed=observed, fitted=fitted, weight=weight, noise=noise)
        effects = _shrunk(parts.total(step), noise)
        if effects.any():
            parts = parts.map(partial(_moved, grouping=grouping, fitted=fitted, effects=effects, noise=noise))
    return parts


def _sums(frame: pl.DataFrame, grouping: Grouping, observed: str, fitted: str, weight: pl.Expr, noise: Noise) -> Floats:
    weights = numbers(frame.select(weight * ~IS_SECOND).to_series())
    level = numbers(frame[fitted])
    excess = weights * (numbers(frame[observed]) - level)
    sizes = weights if noise == "constant" else weights * level
    variances = sizes if noise == "poisson" else sizes**2
    squares = np.divide(excess**2, variances, out=np.zeros(len(frame)), where=variances > 1e-12)
    return grouping.sums(frame, excess, sizes, variances, squares, (variances > 1e-12).astype(float))


def _shrunk(sums: Floats, noise: Noise) -> Floats:
    excess, sizes, variances, squares, rows = sums
    effects, seen = np.zeros(len(rows)), rows > 0
    excess, sizes, variances, groups = excess[seen], sizes[seen], variances[seen], int(seen.sum())
    if not groups:
        return effects
    between, freedom = float((excess**2 / variances).sum()), rows.sum() - groups
    within = max(0, squares.sum() - between) / freedom if freedom >= 5 else 0
    within = max(within, 1) if noise == "poisson" else within
    own, error = excess / sizes, within * variances / sizes**2
    variance = max(0, between - groups * within) / (sizes**2 / variances).sum()
    stands_out = 1 - 2 * math.log(groups + 1) * error / np.maximum(own**2, 1e-300)
    effects[seen] = own * np.maximum(variance / np.maximum(variance + error, 1e-300), stands_out)
    return effects


def _moved(frame: pl.DataFrame, grouping: Grouping, fitted: str, effects: Floats, noise: Noise) -> pl.DataFrame:
    own, level = effects[frame[grouping.name].to_numpy()], numbers(frame[fitted])
    return frame.with_columns(
        pl.Series(fitted, level + own if noise == "constant" else level * np.maximum(1 + own, 1e-3))
    )
