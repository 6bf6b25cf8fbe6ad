"""The search for rules over scopes: where, when and who.

This is subgroup discovery by a likelihood-ratio scan statistic, penalised by minimum description length. A rule's
*gain* is the sum of its rows' log-likelihood ratios, for whichever size of degradation suits it best; its *cost* is the
nats needed to state it. Ratios add, so the best further term on any axis falls out of one histogram of the rule's rows.
Rules are improved by hill climbing.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property, partial

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from netwhy.causes.terms import Term
from netwhy.parts import Parts
from netwhy.search.axes import Axis, Levels, Pick
from netwhy.search.rows import Bins, Rows, summed_by_bin
from netwhy.stats.robust import Floats, Ints, median, spread

MOST_TERMS = 5
MARGIN = 3.0  # nats that a rule must save beyond its cost: chance passes this in under one table of twenty
TERM_DISCOUNT = 0.93  # the share of the gain that counts after each further term, however many rows there are
ROWS_COUNTED = 6000  # a rule with more is grown from a draw of its rows
FEWEST_IN_SET = 5  # fewer values make a set only if they fail in the same period
ALIKE = 0.35  # the share by which the loss of a set's member may differ from that of the others
APART = 5.0  # SDs of the other values; a set that lies closer is only their tail
SAME_ROWS = 0.95  # the overlap from which two terms say the same
SINGLES_TRIED = 12  # values of a category in one sweep
CLASSES = 16
HISTOGRAMS_KEPT = 6  # about what refining one rule asks for again
# What is summed for each bin.
ROWS, RESIDUALS, LEANING, GAINS = 0, 1, 2, slice(3, None)


class Scope(Struct, frozen=True, eq=False, dict=True):
    picks: tuple[Pick, ...]
    sums: Floats

    @property
    def terms(self) -> tuple[Term, ...]:
        """Names first, then times and places."""
        terms = [(-pick.axis.simplicity, pick.axis.term(pick)) for pick in self.picks]
        return tuple(term for _, term in sorted(terms, key=lambda pair: (pair[0], pair[1].column)))

    @cached_property
    def best_gain(self) -> float:
        """For the size of degradation that suits it best."""
        return float(max(self.sums[GAINS].tolist()))

    def gain(self, discount: float = TERM_DISCOUNT) -> float:
        """The gain that counts: less for each further term, and for a term that is no plain name."""
        return self.best_gain * math.prod(pick.simplicity * discount for pick in self.picks) / discount

    @property
    def priority(self) -> float:
        """Which rule takes its rows first: a dense one, lest a wide and mild one swallow it."""
        return max(0.0, self.gain()) ** 2 / max(1.0, float(self.sums[ROWS]))


class ScopeSearch:
    """A search among the free rows, under one table of ratios."""

    def __init__(
        self,
        rows: Parts[Rows],
        axes: Sequence[Axis],
        gains: Floats,
        residuals: Floats,
        counts: Floats,
        *,
        discount: float = TERM_DISCOUNT,
        sets: bool = False,
        coarse: bool = False,
    ) -> None:
        """`gains` has a row of ratios for each alternative; all three arrays are indexed by grade.

        With `sets`, a term may name several values of a category. With `coarse`, histograms take rows with like
        residuals for equal, which is several times as quick for many rows.
        """
        self.axes, self.discount, self.sets = list(axes), discount, sets
        self.starts = np.cumsum([0, *(axis.size + 1 for axis in axes)])
        self.table = np.vstack([np.ones(len(counts)), residuals, _leaning(gains, counts), gains])
        self.total = counts.sum()
        self._classes = _classes_of(residuals, counts) if coarse else None
        self._by_class = self.table if self._classes is None else _class_means(self.table, self._classes, counts)
        self.rows = rows
        self._seen: dict[tuple[frozenset[Pick], Axis | None], Floats] = {}
        self._sums: dict[frozenset[Pick], Floats] = {}
        self.whole = self._summed(rows)

    def look_at(self, rows: Parts[Rows]) -> None:
        """Go on with these rows, of which causes have taken some."""
        taken = self.rows.beside(rows).map(_newly_taken)
        self.whole = self.whole - self._summed(taken)
        self.rows, self._seen, self._sums = rows, {}, {}

    def cost(self, scope: Scope) -> float:
        """The nats needed to state it."""
        return sum(pick.cost + math.log(len(self.axes)) for pick in scope.picks)

    def saving(self, scope: Scope, design_effect: float = 1) -> float:
        """The nats that it saves, where `design_effect` of its rows say as much as one independent row."""
        if not any(pick.axis.alone for pick in scope.picks):
            return -math.inf
        return scope.gain(self.discount) / design_effect - self.cost(scope)

    def of_axis(self, histogram: Floats, axis: Axis) -> Floats:
        start = self.starts[self.axes.index(axis)]
        return histogram[:, start : start + axis.size]

    def candidates(self) -> list[Scope]:
        """Single terms that gain; and terms whose rows are a little worse on the whole, grown by one more."""
        found = [
            scope
            for axis in self.axes
            for scope in self._singles(axis, GAINS, SINGLES_TRIED if isinstance(axis, Levels) else 4)
        ]
        deep = slice(GAINS.start + 2, GAINS.start + 4)
        found += [scope for axis in self.axes if not isinstance(axis, Levels) for scope in self._singles(axis, deep, 3)]
        for axis in self.axes:
            for leaning in self._singles(axis, slice(LEANING, LEANING + 1), 3 if isinstance(axis, Levels) else 2):
                if leaning.sums[LEANING] > 1.2 * math.sqrt(leaning.sums[ROWS]):
                    found += filter(None, [self._best_addition(leaning, 1)])
        promising = [scope for scope in found if scope.best_gain > 0.5 * self.cost(scope)]
        return list({frozenset(scope.picks): scope for scope in promising}.values())

    def holding(self, loss: float) -> list[Scope]:
        """Each axis's best term if its rows lose this much in all, and the same grown by one more."""
        statistics = GAINS, slice(LEANING, LEANING + 1)
        singles = [scope for axis in self.axes for by in statistics for scope in self._singles(axis, by, 1)]
        wide = [scope for scope in singles if -scope.sums[RESIDUALS] >= loss]
        return [*wide, *filter(None, (self._best_addition(scope, 1) for scope in wide))]

    def counted(self, picks: tuple[Pick, ...]) -> Scope:
        """These picks, with their sums over the rows that are free now."""
        key = frozenset(picks)
        if key not in self._sums:
            counts = self.rows.total(partial(Rows.grades_within, within=self.bins(picks), grades=self.table.shape[1]))
            self._sums[key] = self.table @ counts
        return Scope(picks, self._sums[key])

    def refined(self, scope: Scope, design_effect: float) -> Scope:
        """Add, swap, move and drop terms for as long as that saves more."""
        scope = self.counted(scope.picks)
        for _ in range(MOST_TERMS + 1):
            best = max(
                filter(None, self._variants(scope, design_effect)),
                key=partial(self.saving, design_effect=design_effect),
            )
            if set(best.picks) == set(scope.picks):
                return best
            scope = self.counted(best.picks)
        return scope

    def by_elements(self, scope: Scope) -> Scope:
        """The rule with the cell or port itself, in place of a value that only goes with it, or beside a period."""
        if len(scope.picks) == 1 and scope.picks[0].axis.is_time:
            element = self._element_of(scope.picks[0], finer_than=FEWEST_IN_SET)
            return self.counted((*scope.picks, element)) if element and self._is_small(element) else scope
        for pick in scope.picks:
            if not isinstance(pick.axis, Levels) or pick.is_set:
                continue
            if not (element := self._element_of(pick, finer_than=1 if pick.axis.is_proxy else pick.axis.size)):
                continue
            rest = tuple(other for other in scope.picks if other is not pick and other.axis is not element.axis)
            named = self.counted((*rest, element))
            if SAME_ROWS * named.sums[ROWS] <= scope.sums[ROWS]:
                return named
            if pick.axis.is_proxy and len(named.picks) < MOST_TERMS and self._is_small(element):
                narrowed = self._best_addition(named, 1, without=pick.axis)
                as_good = narrowed and narrowed.best_gain > TERM_DISCOUNT * scope.best_gain
                return narrowed if narrowed and as_good else self.counted((*named.picks, pick))
        return scope

    def _is_small(self, element: Pick) -> bool:
        """Whether naming it says where: it has no larger a share of the table than one of several has."""
        return bool(FEWEST_IN_SET * element.total(self.of_axis(self.whole, element.axis)[ROWS]) < self.total)

    def _element_of(self, pick: Pick, finer_than: int) -> Pick | None:
        """The finest element that has nearly all the rows of a pick, in a column with more than so many values."""
        finer = [
            axis for axis in self.axes if isinstance(axis, Levels) and axis.names_elements and axis.size > finer_than
        ]
        if not finer:
            return None
        histograms = self._histograms((pick,), keep=min(1, ROWS_COUNTED / max(1, self.counted((pick,)).sums[ROWS])))
        for axis in sorted(finer, key=lambda axis: (-axis.size, axis.column)):
            inside = self.of_axis(histograms, axis)[ROWS]
            if inside.max() >= SAME_ROWS * histograms[ROWS, : self.starts[1]].sum():
                return axis.best(inside[None], self.of_axis(self.whole, axis)[ROWS])
        return None

    def _variants(self, scope: Scope, design_effect: float) -> list[Scope | None]:
        rests = [tuple(other for other in scope.picks if other is not pick) for pick in scope.picks]
        wider = [self.counted(rest) for rest in rests if rest]
        for pick, without in zip(scope.picks, wider, strict=False):
            if self._is_redundant(pick, without.sums, scope.sums) and math.isfinite(self.saving(without)):
                return [without]
        keep = min(1, ROWS_COUNTED / max(1, scope.sums[ROWS]))
        moved = [
            self._widened(pick, rest, design_effect, keep)
            if isinstance(pick.axis, Levels)
            else self._moved(pick, rest, keep)
            for pick, rest in zip(scope.picks, rests, strict=True)
        ]
        grown = [self._best_addition(one, design_effect) for one in (scope, *wider) if len(one.picks) < MOST_TERMS]
        return [scope, *wider, *moved, *grown, *self._names_for(scope)]

    def _names_for(self, scope: Scope) -> Iterator[Scope]:
        """The site or cell that an area may only be drawn around, or that unites a set."""
        if len(scope.picks) == 1 and (scope.picks[0].axis.movable or scope.picks[0].is_set):
            histograms = self._histograms(scope.picks, keep=min(1, ROWS_COUNTED / max(1, scope.sums[ROWS])))
            for axis in (axis for axis in self.axes if isinstance(axis, Levels) and axis.alone):
                histogram = self.of_axis(histograms, axis)
                pick = axis.best(histogram[GAINS], self.of_axis(self.whole, axis)[ROWS])
                if pick and pick.total(histogram)[ROWS] > 0.5 * scope.sums[ROWS]:
                    yield self.counted((pick,))

    def _singles(self, axis: Axis, statistic: slice, most: int) -> Iterator[Scope]:
        """The best picks of an axis that do not overlap."""
        histogram = self.of_axis(self.whole, axis)
        gains = histogram[statistic].copy()
        for _ in range(most if len(gains) else 0):
            pick = axis.best(gains, histogram[ROWS])
            if pick is None or (gain := pick.total(gains).max()) <= 0:
                return
            if statistic == GAINS and gain > pick.cost:
                pick = axis.moved(pick, gains, histogram[ROWS])
            yield Scope((pick,), pick.total(histogram))
            gains[:, pick.index] = -1 - gain

    def _best_addition(self, scope: Scope, design_effect: float, without: Axis | None = None) -> Scope | None:
        picks = scope.picks
        histograms = self._histograms(picks, keep=min(1, ROWS_COUNTED / max(1, scope.sums[ROWS])))
        before = histograms[:, : self.starts[1]].sum(axis=1)
        taken = {pick.axis for pick in picks}
        # No pick gains more than all of its axis's gainful bins together.
        bounds = np.add.reduceat(np.maximum(histograms[GAINS], 0), self.starts[:-1], axis=1).max(axis=0)
        least = max(0, before[GAINS].max()) if any(axis.alone for axis in taken) else 0
        best, best_saving = None, -math.inf
        for axis, bound in zip(self.axes, bounds, strict=True):
            if axis in taken or axis is without or bound * self.discount < least + 3 * design_effect:
                continue
            histogram = self.of_axis(histograms, axis)
            pick = axis.best(histogram[GAINS], histogram[ROWS])
            if pick is None:
                continue
            grown = Scope((*picks, pick), pick.total(histogram))
            saving = self.saving(grown, design_effect)
            if saving > best_saving and not self._is_redundant(pick, before, grown.sums):
                best, best_saving, least = grown, saving, max(least, 0.85 * grown.best_gain)
        return best and self.counted(best.picks)

    def _moved(self, pick: Pick, rest: tuple[Pick, ...], keep: float) -> Scope | None:
        if not pick.axis.movable:
            return None
        histogram = self._histograms(rest, keep, only=pick.axis)[:, :-1]
        if not pick.total(histogram)[ROWS]:
            return None
        better = pick.axis.moved(pick, histogram[GAINS], histogram[ROWS])
        return Scope((*rest, better), better.total(histogram))

    def _widened(self, pick: Pick, rest: tuple[Pick, ...], design_effect: float, keep: float) -> Scope | None:
        """With every value that pays for its place, loses about as much as the others, and only in their period."""
        axis = pick.axis
        if not self.sets or not isinstance(axis, Levels) or not axis.alone:
            return None
        whole = self.of_axis(self.whole, axis)
        own = self._histograms(rest, keep, only=axis)[:, :-1]
        gains = own[GAINS][pick.total(own[GAINS]).argmax()] / design_effect
        levels, depths = max(1, int(np.count_nonzero(own[ROWS]))), -own[RESIDUALS] / np.maximum(own[ROWS], 1)
        chosen = gains > math.log(levels)
        if chosen.sum() < 2:
            return None
        depth = median(depths[chosen])
        chosen = (gains > 1 + math.log(levels / chosen.sum())) & (np.abs(depths - depth) < ALIKE * depth)
        at_once = any(other.axis.is_time for other in rest)
        if at_once:
            outside = whole - own
            chosen &= -outside[RESIDUALS] < 0.5 * depth * outside[ROWS]
        if chosen.sum() < (2 if at_once else FEWEST_IN_SET) or not chosen[pick.index].any():
            return None
        others = depths[~chosen & (own[ROWS] > 0)]
        if not len(others) or depth - median(others) < APART * spread(others - median(others)):
            return None
        several = axis.several(chosen, own[ROWS])
        return Scope((*rest, several), several.total(own))

    def _is_redundant(self, pick: Pick, wider: Floats, narrower: Floats) -> bool:
        """Whether an engineer would leave the term out: it holds almost everywhere, or it drops rows as bad."""
        dropped = wider - narrower
        if dropped[ROWS] < 0.5 or narrower[ROWS] < 0.5:
            return True
        if isinstance(pick.axis, Levels) and pick.total(self.of_axis(self.whole, pick.axis)[ROWS]) > 0.8 * self.total:
            return True
        return bool(dropped[RESIDUALS] / dropped[ROWS] < 0.5 * narrower[RESIDUALS] / narrower[ROWS] < 0)

    def bins(self, picks: tuple[Pick, ...]) -> list[Bins]:
        return [
            (self.axes.index(pick.axis), pick.bins if isinstance(pick.bins, range) else np.asarray(pick.index))
            for pick in picks
        ]

    def _histograms(self, picks: tuple[Pick, ...], keep: float = 1, only: Axis | None = None) -> Floats:
        """The sums by bin over the free rows within these picks: for all axes side by side, or for `only` one."""
        if not picks:
            start = self.starts[self.axes.index(only)] if only else 0
            return self.whole[:, start : start + only.size + 1] if only else self.whole
        key = frozenset(picks), only
        if key not in self._seen:
            self._seen = dict(list(self._seen.items())[-HISTOGRAMS_KEPT:])
            first = self.axes.index(only) if only else 0
            axes = range(first, first + 1 if only else len(self.axes))
            drawn = self.rows.gather(partial(Rows.binned, within=self.bins(picks), axes=axes, keep=keep))
            starts = self.starts[axes.start : axes.stop + 1] - self.starts[axes.start]
            self._seen[key] = summed_by_bin(np.hstack(drawn), self._by_class / keep, starts, self._classes)
        return self._seen[key]

    def _summed(self, rows: Parts[Rows]) -> Floats:
        return rows.total(partial(Rows.histogram, table=self._by_class, starts=self.starts, classes=self._classes))


def _classes_of(residuals: Floats, counts: Floats) -> Ints:
    """Each grade's class. Classes are equally wide on a scale that is finest near zero."""
    places = np.arcsinh(residuals / (np.average(np.abs(residuals), weights=counts) + 1e-9))
    low, high = places[counts > 0].min(), min(places[counts > 0].max(), 1.5)
    return np.asarray(np.digitize(places, np.linspace(low, high, CLASSES + 1)[1:-1]))


def _class_means(table: Floats, classes: Ints, counts: Floats) -> Floats:
    weights = (classes[:, None] == np.arange(CLASSES)) * (counts[:, None] + 1e-9)
    return np.asarray(table @ weights / np.maximum(weights.sum(axis=0), 1e-12))


def _newly_taken(pair: tuple[Rows, ...]) -> Rows:
    """With only those rows free that were free, and are no longer."""
    before, now = pair
    return replace(before, holder=np.where((before.holder < 0) & (now.holder >= 0), np.int16(-1), np.int16(0)))


def sums_by_bin(rows: Parts[Rows], axes: Sequence[Axis], by_grade: Floats) -> list[Floats]:
    """For each axis: the free rows in each of its bins, and the sum of a statistic over them."""
    starts, table = np.cumsum([0, *(axis.size + 1 for axis in axes)]), np.vstack([np.ones(len(by_grade)), by_grade])
    sums = rows.total(partial(Rows.histogram, table=table, starts=starts))
    return [sums[:, start : start + axis.size] for start, axis in zip(starts, axes, strict=False)]


def _leaning(gains: Floats, counts: Floats) -> Floats:
    """A statistic whose sum is positive for a set of rows that holds a fault, though most of the set be normal."""
    leaning = 1 / (1 + np.exp(-gains[1:].mean(axis=0) if len(gains) > 1 else -gains[0]))
    mean = np.average(leaning, weights=counts)
    deviation = math.sqrt(np.average((leaning - mean) ** 2, weights=counts)) + 1e-9
    return np.asarray((leaning - mean) / deviation - min(0.12, 8 / math.sqrt(counts.sum())))
