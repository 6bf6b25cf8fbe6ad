"""The search for faults that have no scope, and show only in their evidence.

Each column is tried as a decision stump. Its *z* is how far the selected rows lie from the column's regression on the
KPI among normal rows, in residual SDs: a column that merely follows the KPI has none.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
from msgspec import Struct

from netwhy.causes.evidence import KpiRegression
from netwhy.causes.study import DRAW, OBSERVED, STANDS_FOR
from netwhy.causes.terms import Between, OneOf, Term
from netwhy.columns import Column
from netwhy.columns.glossary import quantity_of
from netwhy.parts import Parts
from netwhy.search.likelihood import DEVIATIONS
from netwhy.search.rows import Rows
from netwhy.stats.frames import matrix, numbers
from netwhy.stats.robust import Floats, Mask, correlation, distinct, ranks
from netwhy.stats.rounding import round_number

CELLS = 200_000  # values looked at, for low rows and for the others each
LOW = -2.0  # spreads below the expectation
# How far evidence must lie from that of normal rows with the same KPI, in their spreads.
Z_FOR_A_DRIVER, Z_OTHERWISE = 1.5, 3.0
Z_OF_A_LABEL = 4.0  # such as a result code
MOST_TRIED, MOST_OFFERED = 40, 6
ROWS_FOR_Z = 600
_GRADE = "netwhy:grade"


class Clue(Struct, frozen=True, eq=False):
    term: Term
    inside: Mask  # in the draw
    merit: float
    drives: bool  # by the glossary
    z: float
    z_of: Callable[[Mask], float]  # other rows


class _Stump(NamedTuple):
    """A cut of one measured column, and the free rows on either side of it."""

    place: int
    high: bool
    gain: float
    inside: Mask
    outside: Mask


class EvidenceSearch:
    """Works on a draw that holds the low rows, or many of them, and enough of the others to show what is usual."""

    def __init__(self, rows: Parts[Rows], evidence: Sequence[Column], counts: Floats) -> None:
        most = max(1200, min(50_000, CELLS // len(evidence)))
        low = DEVIATIONS < LOW
        keep = np.where(low, min(1, most / max(1, counts[low].sum())), min(1, most / max(1, counts[~low].sum())))
        names = [column.name for column in evidence]

        def draw(part: Rows) -> pl.DataFrame:
            chosen = (part.holder < 0) & (part.frame[DRAW].to_numpy() < keep[part.grades])
            return (
                part.frame.select(OBSERVED, DRAW, *names)
                .filter(chosen)
                .with_columns(pl.Series(_GRADE, part.grades[chosen]))
            )

        self.frame = pl.concat(rows.gather(draw))
        self.grades = self.frame[_GRADE].to_numpy()
        self.frame = self.frame.with_columns(pl.Series(STANDS_FOR, 1 / keep[self.grades]))
        self.kpi = numbers(self.frame[OBSERVED])
        self.fair = np.flatnonzero(self.frame[DRAW].to_numpy() < min(keep.min(), 600 / counts.sum()))
        self.kpi_places, self._closeness = ranks(self.kpi[self.fair]), dict[int, float]()
        self.free = np.ones(len(self.frame), bool)
        self.measured = [column for column in evidence if column.kind == "number" and not _only_follows(column)]
        self.labelled = [column for column in evidence if column.kind == "category"]
        self.values = matrix(self.frame, [column.name for column in self.measured])
        self.order = self.values.argsort(axis=1).astype(np.int32)  # gaps go last
        ordered = np.take_along_axis(self.values, self.order, axis=1)
        self.can_cut = ordered[:, 1:] > ordered[:, :-1]
        self.order[np.isnan(ordered)] = -1
        self.cost = math.log(2 * len(evidence)) + 3

    def candidates(self, ratios: Floats) -> list[Clue]:
        """Thresholds on single columns that mark different sets of degraded rows, the most telling first."""
        gains = ratios[self.grades] * self.frame[STANDS_FOR].to_numpy() * self.free
        found = [*self._thresholds(gains), *self._labels(gains)]
        found.sort(key=lambda clue: -clue.merit)
        if found and (finer := self._split(found[0], found[1:])):
            found.remove(finer)
            found.insert(0, finer)
        different: list[Clue] = []
        for clue in found:
            if all((clue.inside & one.inside).sum() < 0.7 * (clue.inside | one.inside).sum() for one in different):
                different.append(clue)
        return different[:MOST_OFFERED]

    def remove(self, clue: Clue) -> None:
        self.free &= ~clue.inside

    def _thresholds(self, gains: Floats) -> list[Clue]:
        gains = np.append(gains, 0)  # the last is that of a gap
        blocks = [self._best_cuts(gains, slice(start, start + 32)) for start in range(0, len(self.values) or 1, 32)]
        best, cuts = np.concatenate(blocks, axis=2)
        promising = sorted(zip(*np.nonzero(best > self.cost), strict=True), key=lambda pair: -best[pair])
        tried = (self._stump(int(p), bool(high), cuts[high, p], best[high, p]) for high, p in promising[:MOST_TRIED])
        stumps = list(filter(None, tried))
        zs = self._zs(stumps, [stump.inside for stump in stumps]) if stumps else []
        return list(filter(None, map(self._clue, stumps, zs)))

    def _best_cuts(self, gains: Floats, columns: slice) -> Floats:
        """For the low and the high side of each column: the best gain, and the last value below that cut."""
        order, each = self.order[columns], np.arange(len(self.order[columns]))
        below = gains.take(order).cumsum(axis=1)
        sides = np.stack([below[:, :-1], below[:, -1:] - below[:, :-1]]) * self.can_cut[columns]
        best = sides.argmax(axis=2)
        return np.stack([sides[[[0], [1]], each, best], self.values[columns][each, order[each, best]]])

    def _stump(self, place: int, high: bool, cut: float, gain: float) -> _Stump | None:
        if self.measured[place].better == ("higher" if high else "lower"):
            return None
        values = self.values[place]
        inside, outside = (self.free & side for side in (values > cut, values <= cut)[:: 1 if high else -1])
        return (
            _Stump(place, high, gain, inside, outside)
            if np.count_nonzero(outside) >= np.count_nonzero(inside)
            else None
        )

    def _zs(self, stumps: Sequence[_Stump], rows: Sequence[Mask]) -> list[float]:
        """For each stump, the z of its `rows` against the regression on those outside it."""
        regression = KpiRegression(
            [self.measured[stump.place] for stump in stumps], *self._some(stumps, [stump.outside for stump in stumps])
        )
        zs = regression.residuals(*self._some(stumps, rows))
        return [float(z if stump.high else -z) for stump, z in zip(stumps, zs, strict=True)]

    def _some(self, stumps: Sequence[_Stump], rows: Sequence[Mask]) -> Floats:
        """Each stump's column and the KPI, in a draw of its `rows` that is filled up with gaps."""
        drawn = [own[:: len(own) // ROWS_FOR_Z + 1] for own in map(np.flatnonzero, rows)]
        both = np.full((2, len(stumps), max(map(len, drawn))), np.nan)
        for line, (stump, own) in enumerate(zip(stumps, drawn, strict=True)):
            both[:, line, : len(own)] = self.values[stump.place, own], self.kpi[own]
        return both

    def _clue(self, stump: _Stump, z: float) -> Clue | None:
        place, high, gain, inside, outside = stump
        column, values = self.measured[place], self.values[place]
        drives = bool((quantity := quantity_of(column.quantity)) and quantity.drives)
        if z < (least := Z_FOR_A_DRIVER if drives else Z_OTHERWISE):
            return None
        # The closer a column follows the KPI, the more a slight bend in that relation would pass for a large z.
        if place not in self._closeness:
            self._closeness[place] = correlation(ranks(values[self.fair]), self.kpi_places)
        if z < least + 6 * self._closeness[place] ** 2:
            return None
        lower, upper = (outside, inside) if high else (inside, outside)
        under, over = float(values[lower].max()), float(values[upper].min())
        if (
            over % 1
            and values[upper].mean() - values[lower].mean() < 2 * np.diff(distinct(values[inside | outside])).min()
        ):
            return None  # a difference in the last digit only
        edge = round_number(under, over, near=(under + over) / 2)
        term = Between(column.name, edge, None) if high else Between(column.name, None, edge)
        merit = gain * (1 if drives else 0.7) * (1 + 0.03 * math.log(z))
        return Clue(term, inside, merit, drives, z, lambda rows: self._zs([stump], [rows])[0])

    def _labels(self, gains: Floats) -> list[Clue]:
        found = []
        for column in self.labelled:
            labels = self.frame[column.name]
            sums = pl.DataFrame({"label": labels, "gain": gains}).drop_nulls().group_by("label").agg(pl.sum("gain"))
            for label, gain in sums.filter(pl.col("gain") > self.cost).sort("gain", "label").tail(5).iter_rows():
                inside = self.free & (labels == label).fill_null(False).to_numpy()
                found.append(
                    Clue(OneOf(column.name, (label,)), inside, 0.9 * gain, True, Z_OF_A_LABEL, partial(_share, inside))
                )
        return found

    def _split(self, best: Clue, others: list[Clue]) -> Clue | None:
        """If the best symptom lumps two faults together, a plainer one that marks just one of them."""
        rows = best.inside.sum()
        pieces = [
            (other, shared)
            for other in others
            if (other.z > best.z or other.drives)
            and 0.15 * rows <= (shared := other.inside & best.inside).sum() <= 0.85 * rows
        ]
        for first, own in pieces:
            rest = best.inside & ~own
            if first.z_of(rest) > 0.3 * first.z:
                continue  # the other rows have the same symptom, only less
            milder, stronger = sorted([best.z_of(own), best.z_of(rest)])
            divided = any(
                (own & shared).sum() <= 0.05 * rows and (own | shared).sum() >= 0.8 * rows for _, shared in pieces
            )
            if divided or (stronger > 1.6 * milder and first.z > 2 * Z_OTHERWISE):
                return first
        return None


def _only_follows(column: Column) -> bool:
    """Whether the glossary knows it to grow with a good KPI without causing it, as data in flight does."""
    quantity = quantity_of(column.quantity)
    return bool(quantity and quantity.better == "higher" and not quantity.drives and quantity.role == "evidence")


def _share(labelled: Mask, rows: Mask) -> float:
    return Z_OF_A_LABEL * float(labelled[rows].mean())
