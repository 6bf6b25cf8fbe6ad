"""Describing a cause: the few columns in which its rows differ from normal rows in like conditions.

Each of its rows is matched with normal rows of which about the same was expected, and a column's separation between
the two sets is Cliff's delta. That alone would list what merely follows the KPI: a congestion window is small on any
slow link. So each column is also regressed on the KPI over normal rows, and counts as acting on the KPI only if its
standardised residual is large too.
"""

import math
import re
from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np
import polars as pl
from msgspec import Struct

from netwhy.causes.cause import PERCENTILES, Evidence
from netwhy.causes.study import DRAW, EXPECTED, OBSERVED
from netwhy.columns import Column
from netwhy.columns.glossary import matches, quantity_of
from netwhy.stats.frames import drawn_rows, matrix, numbers, subsample
from netwhy.stats.robust import MAD_TO_SIGMA, Floats, Ints, cliffs_delta, correlation, ranks, row_medians

MOST_LISTED = 5
ROWS_COMPARED, CELLS_COMPARED = 400, 500_000
LEAST_SEPARATION = 0.4
LEAST_RESIDUAL = 1.5  # in spreads, for evidence to count as acting on the KPI
NEARLY_ALWAYS = 90  # percent
_MIDDLE = PERCENTILES.index(50)


class Difference(Struct, frozen=True, dict=True):
    """A piece of evidence, with what decides its place in the list and the advice."""

    column: Column
    described: Callable[[], Evidence]  # of the many that differ in a wide table, few are listed
    priority: float
    drives: bool  # it acts on the KPI, and is off in the direction that harms

    @cached_property
    def evidence(self) -> Evidence:
        return self.described()


class KpiRegression:
    """How each of some columns follows the KPI on normal rows: a straight line, with both on a logarithmic scale."""

    def __init__(self, columns: Sequence[Column], values: Floats, kpi: Floats) -> None:
        """`values` has a row for each column, and may have gaps. `kpi` has one row for all of them, or for each."""
        self._units, self._kpi_unit = _units(values), _units(np.atleast_2d(kpi))
        logs, known = np.arcsinh(values / self._units), ~np.isnan(values)
        counts = np.maximum(known.sum(axis=1, keepdims=True), 1)
        kpi_logs = np.where(known, np.arcsinh(kpi / self._kpi_unit), np.nan)
        self._centre, self._kpi_centre = (np.nansum(one, axis=1, keepdims=True) / counts for one in (logs, kpi_logs))
        own, its = np.nan_to_num(logs - self._centre), np.nan_to_num(kpi_logs - self._kpi_centre)
        slopes = (own * its).sum(axis=1) / ((its * its).sum(axis=1) + 1e-12)
        # A cap that did not bite before is at fault only if it has fallen further than the KPI has.
        caps = [bool((quantity := quantity_of(column.quantity)) and quantity.caps) for column in columns]
        self._slopes = np.where(caps, np.copysign(np.maximum(np.abs(slopes), 1), slopes), slopes)[:, None]
        deviations = self._deviations(values, kpi)
        by_median = MAD_TO_SIGMA * np.nan_to_num(row_medians(np.abs(deviations)))
        by_mean = np.sqrt(np.nansum(deviations**2, axis=1) / counts[:, 0])
        self._spreads = np.maximum(np.maximum(by_median, 0.7 * by_mean), 0.02)

    def residuals(self, values: Floats, kpi: Floats) -> Floats:
        """For each column, how many spreads these rows typically lie above normal rows with the same KPI."""
        return np.asarray(np.nan_to_num(row_medians(self._deviations(values, kpi))) / self._spreads)

    def _deviations(self, values: Floats, kpi: Floats) -> Floats:
        line = self._centre + self._slopes * (np.arcsinh(kpi / self._kpi_unit) - self._kpi_centre)
        return np.asarray(np.arcsinh(values / self._units) - line)


class NormalRows:
    """What causes are compared with: the rows of a sample, or those `among` them that are normal."""

    def __init__(self, sample: pl.DataFrame, columns: Sequence[Column], among: pl.Expr | None = None) -> None:
        most = max(1000, CELLS_COMPARED // (len(columns) + 1))
        rows = drawn_rows(sample, most, among)
        self.normal = normal = sample[rows[np.lexsort([numbers(sample[name])[rows] for name in (DRAW, EXPECTED)])]]
        self.measured = [column for column in columns if column.kind == "number"]
        self.labelled = [column for column in columns if column.kind == "category"]
        self.values = self._matrix(self.normal)
        self._few = slice(None, None, len(normal) // ROWS_COMPARED + 1)
        self._ranks: dict[int, Floats] = {}
        self._regression = KpiRegression(
            self.measured, self.values[:, self._few], numbers(self.normal[OBSERVED])[self._few]
        )

    def differences(self, rows: pl.DataFrame, first: Sequence[str] = ()) -> list[Difference]:
        """The most telling evidence, one column for each thing measured; those in `first` lead."""
        if rows.is_empty() or self.normal.is_empty():
            return []
        rows = subsample(rows, ROWS_COMPARED)
        alike = self._alike(rows)
        differences = [*self._measured(rows, self.values[:, alike], first), *self._labelled(rows, alike)]
        differences.sort(
            key=lambda one: (first.index(one.column.name) if one.column.name in first else len(first), -one.priority)
        )
        listed: list[Difference] = []
        for one in differences:
            if one.column.name in first or not any(self._repeats(one.column, other.column) for other in listed):
                listed.append(one)
            if len(listed) >= max(MOST_LISTED, len(first)):
                break
        return listed

    def _matrix(self, frame: pl.DataFrame) -> Floats:
        return matrix(frame, [column.name for column in self.measured])

    def _alike(self, rows: pl.DataFrame) -> Ints:
        """For each row, some normal rows of which about the same was expected."""
        usual, expected = self.normal[EXPECTED].to_numpy(), rows[EXPECTED].to_numpy()
        left, right = np.searchsorted(usual, expected), np.searchsorted(usual, expected, side="right")
        place = left + ((right - left) * (np.arange(len(rows)) + 0.5) / len(rows)).astype(np.intp)
        reach = max(1, min(ROWS_COMPARED // len(rows), len(usual) // 30))
        return np.asarray((place[:, None] + np.arange(-reach, reach)).clip(0, len(usual) - 1).ravel())

    def _measured(self, rows: pl.DataFrame, usual: Floats, first: Sequence[str]) -> list[Difference]:
        own = self._matrix(rows)
        residuals = self._regression.residuals(own, numbers(rows[OBSERVED]))
        ours, theirs, known = percentiles(own), percentiles(usual), np.count_nonzero(~np.isnan(own), axis=1)
        delta = cliffs_delta(ours, theirs)
        # By chance the delta has a variance of 1 / (3 rows); with many columns, one is bound to differ a little.
        by_chance = math.sqrt(2 * math.log(len(own) + 1) + 3) / np.sqrt(3 * np.maximum(known, 1))
        clear = (np.abs(delta) >= np.clip(by_chance, LEAST_SEPARATION, 0.9)) & (known >= 3)
        clear &= np.abs(ours - theirs)[:, _MIDDLE] > 0.05 * np.abs(theirs[:, _MIDDLE])
        few_values = (np.diff(ours, axis=1) > 0).sum(axis=1) <= 2
        clear &= ~(few_values & (theirs[:, _MIDDLE] == 0) & (ours[:, _MIDDLE] % 1 > 0))  # 0.1 for 0: the last digit
        clear &= ~np.fromiter(map(_is_better, self.measured, delta), bool)
        clear |= np.fromiter(map(_is_bottleneck, self.measured, ours), bool)
        clear |= np.array([column.name in first for column in self.measured], bool) & ~np.isnan(ours + theirs)[:, 0]
        return [
            self._difference(int(place), ours[place], theirs[place], float(delta[place]), float(residuals[place]))
            for place in np.flatnonzero(clear)
        ]

    def _difference(self, place: int, ours: Floats, theirs: Floats, delta: float, residual: float) -> Difference:
        column = self.measured[place]
        evidence = partial(measured_evidence, column.name, column.aspect or "other", ours, theirs)
        if _is_bottleneck(column, ours):
            return Difference(column, evidence, math.inf, drives=True)
        quantity = quantity_of(column.quantity)
        typical, usual = float(ours[_MIDDLE]), float(theirs[_MIDDLE])
        harmless = _is_better(column, delta)
        excess = max(0.0, math.copysign(1, delta) * residual)
        many_times = abs(delta) >= 0.7 and max(typical, usual) >= 5 * min(typical, usual) and excess > 0
        drives = bool(quantity and quantity.drives and not harmless and (excess >= LEAST_RESIDUAL or many_times))
        # What could act on the KPI but here only follows it would send the ticket to the wrong team.
        weight = 1.8 if drives else 0.6 if harmless or (quantity and quantity.drives) else 1
        weight *= 1 + 0.2 * math.log1p(min(excess, 30))
        if re.search(r"\d|std|sdv", column.name.lower()):
            weight *= 0.8  # an average reads better than a percentile
        return Difference(column, evidence, weight * abs(delta), drives)

    def _labelled(self, rows: pl.DataFrame, alike: Ints) -> list[Difference]:
        differences = []
        for column in self.labelled:
            own, usual = rows[column.name].cast(pl.String), self.normal[column.name].gather(alike).cast(pl.String)
            shares = [
                (_share(own, value), _share(usual, value), value) for value in own.drop_nulls().unique().sort()[:50]
            ]
            here, elsewhere, value = max(shares, key=lambda share: share[0] - share[1], default=(0, 0, ""))
            if here - elsewhere >= LEAST_SEPARATION and here * len(own) >= 3:
                evidence = partial(
                    Evidence,
                    column=column.name,
                    aspect=column.aspect or "other",
                    typical=here,
                    usual=elsewhere,
                    separation=round(here - elsewhere, 3),
                    value=value,
                )
                differences.append(Difference(column, evidence, 2.2 * (here - elsewhere), drives=True))
        return differences

    def _repeats(self, column: Column, other: Column) -> bool:
        if column.quantity and other.quantity:
            return column.quantity == other.quantity
        if "category" in (column.kind, other.kind):
            return False
        return abs(correlation(*(self._ranks_of(self.measured.index(one)) for one in (column, other)))) > 0.8

    def _ranks_of(self, place: int) -> Floats:
        if place not in self._ranks:
            self._ranks[place] = ranks(self.values[place, self._few])
        return self._ranks[place]


def _is_bottleneck(column: Column, percentiles: Floats) -> bool:
    """Whether it held these rows back for nearly all of their time. Then nothing else can have."""
    quantity = quantity_of(column.quantity)
    is_share = quantity and quantity.limits and matches(column.name, ["pct", "percent*"])
    return bool(is_share and NEARLY_ALWAYS <= percentiles[_MIDDLE] <= 100)


def _is_better(column: Column, change: float) -> bool:
    """What is better than usual is no evidence of a fault. But more use, though welcome, can be the cause."""
    quantity = quantity_of(column.quantity)
    is_use = quantity and (quantity.role, quantity.aspect, quantity.better) == ("condition", "capacity", "higher")
    return column.better == ("higher" if change > 0 else "lower") and not is_use


def percentiles(values: Floats) -> Floats:
    """PERCENTILES along the last axis, ignoring gaps."""
    known = np.count_nonzero(~np.isnan(values), axis=-1, keepdims=True)
    places = np.rint(np.maximum(known - 1, 0) * np.array(PERCENTILES) / 100).astype(np.intp)
    return np.take_along_axis(np.sort(values), places, axis=-1)


def measured_evidence(column: str, aspect: str, ours: Floats, theirs: Floats) -> Evidence:
    """From the `percentiles` of a cause's rows and of the usual ones."""
    return Evidence(
        column=column,
        aspect=aspect,
        typical=float(ours[_MIDDLE]),
        usual=float(theirs[_MIDDLE]),
        separation=round(abs(float(cliffs_delta(ours, theirs))), 3),
        percentiles=tuple(ours.tolist()),
        usual_percentiles=tuple(theirs.tolist()),
    )


def _share(labels: pl.Series, value: str) -> float:
    return float((labels == value).sum() / len(labels))


def _units(values: Floats) -> Floats:
    """A tenth of each row's usual size, above which asinh acts as a logarithm."""
    sizes = row_medians(np.where(values == 0, np.nan, np.abs(values)))
    return 0.1 * np.nan_to_num(sizes, nan=0.01)[:, None]
