"""One part of the table as the search sees it. Every method here returns a small sum, or another `Rows`."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from msgspec import Struct, field
from msgspec.structs import replace
from numpy.typing import NDArray

from netwhy.causes.study import DRAW, EXPECTED, OBSERVED, WEIGHT
from netwhy.causes.terms import Term, rule_selects
from netwhy.search.axes import Axis
from netwhy.search.expectation import RESIDUAL, SPREAD, Expectation
from netwhy.search.likelihood import GRADES, grade
from netwhy.stats.robust import Floats, Ints, Mask

# Distances between rows at which their autocorrelation is measured, and how many distances each stands for.
LAGS = np.array([1, 2, 3, 5, 8, 13, 21, 34])
LAG_WIDTHS = np.gradient(LAGS)

Bins = tuple[int, range | Ints]  # an axis's place in the list of axes, and some of its bins, in order
_BATCH = 1 << 12  # rows counted at once, so that the work stays in the processor's cache


class Rows(Struct, frozen=True):
    frame: pl.DataFrame
    bins: NDArray[np.uint16 | np.uint32]  # a row for each axis
    grades: NDArray[np.uint16]
    holder: NDArray[np.int16]  # the cause that has taken each row, or -1
    sequence: Ints | slice = field(default_factory=lambda: slice(None))  # puts the rows in the order of measurement
    turns: Ints | None = None  # each row's place in that order, unless it is its own
    # The last rule asked for, and its rows: one that is taken is asked for several times in a row.
    _last: list[tuple[object, pl.DataFrame, Mask]] = field(default_factory=list)

    @classmethod
    def of(cls, frame: pl.DataFrame, axes: Sequence[Axis], time: str | None) -> "Rows":
        """The rows binned on each axis. They have no grades yet."""
        bins = np.empty((len(axes), len(frame)), np.uint32 if any(a.size >= 1 << 16 for a in axes) else np.uint16)
        for row, axis in zip(bins, axes, strict=True):
            row[:] = axis.encode(frame)
        rows = cls(frame, bins, np.zeros(len(frame), np.uint16), np.full(len(frame), -1, np.int16))
        if not time or (frame[time].to_physical().diff() < 0).sum() <= len(frame) / 10:
            return rows
        sequence, turns = frame[time].to_numpy().argsort(kind="stable"), np.empty(len(frame), np.intp)
        turns[sequence] = np.arange(len(frame))
        return replace(rows, sequence=sequence, turns=turns)

    @classmethod
    def joined(cls, several: Sequence["Rows"]) -> "Rows":
        arrays = (np.hstack([getattr(one, name) for one in several]) for name in ("bins", "grades", "holder"))
        bins, grades, holder = arrays
        return cls(pl.concat([one.frame for one in several], rechunk=True), bins, grades, holder)

    def drawn(self, share: float) -> "Rows":
        """A fair draw, in the order of measurement."""
        wanted = self.frame[DRAW].to_numpy() < share
        rows = np.flatnonzero(wanted) if isinstance(self.sequence, slice) else self.sequence[wanted[self.sequence]]
        return Rows(self.frame[rows], self.bins.take(rows, axis=1), self.grades[rows], self.holder[rows])

    def annotated(self, expectation: Expectation) -> "Rows":
        return replace(self, frame=expectation.annotate(self.frame)).graded(expectation.usual_spread)

    def graded(self, usual_spread: float, *changes: pl.Expr) -> "Rows":
        """With grades from RESIDUAL and SPREAD, after these `changes` to the frame."""
        frame = self.frame.with_columns(changes)
        grades = grade(frame[RESIDUAL].to_numpy(), frame[SPREAD].to_numpy(), usual_spread)
        return replace(self, frame=frame, grades=grades)

    def marking(self, marked: pl.Expr) -> "Rows":
        """With grade 1 where this holds and 0 elsewhere."""
        return replace(self, grades=self._where(marked.fill_null(False)).astype(np.uint16))

    def released(self) -> "Rows":
        """With every row free."""
        return replace(self, holder=np.full_like(self.holder, -1))

    def along(self, axes: Sequence[int]) -> "Rows":
        """With only these of its axes."""
        return replace(self, bins=self.bins[list(axes)])

    def selected(self, terms: Sequence[Term]) -> Mask:
        """The rows that a rule selects and no cause has taken."""
        return (self.holder < 0) & self.matching(terms) if terms else self.holder < 0

    def giving(self, terms: Sequence[Term], cause: int, dropped: Sequence[int] = ()) -> "Rows":
        """Give a cause its free rows, after the `dropped` causes have lost all of theirs."""
        holder = self.holder.copy()
        for place in dropped:
            holder[holder == place] = -1
        holder[self.matching(terms) & (holder < 0)] = cause
        return replace(self, holder=holder)

    def overlaps(self, terms: Sequence[Term], causes: int) -> Ints:
        """How many of each cause's rows a rule selects."""
        return np.bincount(self.holder[self.matching(terms)] + 1, minlength=causes + 1)[1:]

    def kpi_sums(self, terms: Sequence[Term]) -> Floats:
        """The weight of a rule's free rows, and the weighted sums of their observed and expected KPI."""
        inside = np.flatnonzero(self.selected(terms))
        weights = self.frame[WEIGHT].to_numpy()[inside] if WEIGHT in self.frame.columns else np.ones(len(inside))
        return np.array([weights.sum(), *(weights @ self.frame[n].to_numpy()[inside] for n in (OBSERVED, EXPECTED))])

    def matching(self, terms: Sequence[Term]) -> Mask:
        """The rows that a rule selects, free or not. A rule without terms selects all."""
        for earlier, frame, rows in self._last:
            if earlier == terms and frame is self.frame:
                return rows
        rows = self._where(rule_selects(terms)) if terms else np.ones(len(self.frame), bool)
        self._last[:] = [(terms, self.frame, rows)]
        return rows

    def _where(self, holds: pl.Expr) -> Mask:
        return self.frame.select(holds).to_series().to_numpy()

    def binned(self, within: Sequence[Bins], axes: range, keep: float = 1) -> NDArray[np.unsignedinteger]:
        """Of the share `keep` of the free rows `within` these bins: the bins on some axes, and last the grades."""
        rows = self._within(within)
        if keep < 1:
            rows = rows[self.frame[DRAW].to_numpy()[rows] < keep]
        return np.vstack([self.bins[axes.start : axes.stop].take(rows, axis=1), self.grades[rows]])

    def histogram(self, table: Floats, starts: Ints, classes: Ints | None = None) -> Floats:
        """`summed_by_bin` for all free rows, on every axis."""
        return summed_by_bin(self.binned((), range(len(self.bins))), table, starts, classes)

    def grades_within(self, within: Sequence[Bins] = (), grades: int = GRADES) -> Ints:
        return np.bincount(self.grades[self._within(within)], minlength=grades)

    def _within(self, within: Sequence[Bins]) -> Ints:
        """The free rows in these bins. Ranges are tested on all rows, and sets only on those that are left."""
        inside = self.holder < 0
        for axis, bins in within:
            own, low, high = self.bins[axis], bins[0], bins[-1]
            inside &= own == low if low == high else (own >= low) & (own <= high)
        rows = np.flatnonzero(inside)
        for axis, bins in within:
            if len(bins) <= bins[-1] - bins[0]:
                allowed = np.zeros(bins[-1] + 1, bool)
                allowed[bins] = True
                rows = rows[allowed[self.bins[axis][rows]]]
        return rows

    def tally(self, terms: Sequence[Term], within: Sequence[Bins] = ()) -> Floats:
        """The histogram of the grades of a rule's free rows, followed by the pairs of them that lie each lag apart.

        The rule's bins, if given, select its rows sooner and nearly as its terms do.
        """
        rows = self._within(within) if within else np.flatnonzero(self.selected(terms))
        turns = rows if self.turns is None else self.turns[rows]
        inside = np.zeros(len(self.grades) + LAGS[-1], bool)
        inside[turns] = True
        pairs = [np.count_nonzero(inside[lag:][turns]) for lag in LAGS]
        return np.concatenate([np.bincount(self.grades[rows], minlength=GRADES), pairs]).astype(np.float64)

    def lagged_products(self, by_grade: Floats) -> Floats:
        """Sums from which follows the correlation of a statistic of the free rows, at lag 0 and at each of LAGS."""
        deviations = (by_grade.astype(np.float32)[self.grades] * (self.holder < 0))[self.sequence]
        return np.array([deviations @ deviations, *(deviations[lag:] @ deviations[:-lag] for lag in LAGS)], np.float64)


def summed_by_bin(
    binned: NDArray[np.unsignedinteger], table: Floats, starts: Ints, classes: Ints | None = None
) -> Floats:
    """Sum each row of `table`, looked up by grade, by the bins of `Rows.binned`. The axes begin at `starts`.

    With `classes`, the table has a column for each class of grades, and one count serves all its rows.
    """
    bins, grades = binned[:-1], binned[-1] if classes is None else classes.take(binned[-1])
    if classes is not None and bins.size > starts[-1]:
        width, counts = table.shape[1], np.empty(starts[-1] * table.shape[1], np.float32)
        for own, start, end in zip(bins, starts * width, starts[1:] * width, strict=False):
            counts[start:end] = np.bincount(own * np.intp(width) + grades, minlength=end - start)
        return (table.astype(np.float32) @ counts.reshape(-1, width).T).astype(np.float64)
    # A table that was sent to a worker has a copy of its dtype, and `add.at` is many times slower with that.
    sums, table = np.zeros((len(table), starts[-1])), table.astype(np.float64)
    for first in range(0, len(grades), _BATCH):
        # Row by row and not axis by axis: successive rows share their bins, and each addition would wait for the last.
        places = (bins[:, first : first + _BATCH] + starts[:-1, None]).T.ravel()
        for total, own in zip(sums, table.take(grades[first : first + _BATCH], axis=1), strict=True):
            np.add.at(total, places, own.repeat(len(bins)))
    return sums
