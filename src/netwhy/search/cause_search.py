"""Finding causes by sequential covering: keep a rule if it saves more than it costs, take its rows, and go on.

Successive rows are autocorrelated, so a rule's gain is divided by its design effect (Kish). Cells and periods differ
even when healthy, so its size is held against the expected maximum of that many groups with the between-group SD.
"""

import copy
import heapq
import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain, count, islice
from statistics import NormalDist

import numpy as np
import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from netwhy.causes.terms import OneOf, Term
from netwhy.columns import Column
from netwhy.columns.kpi import Scale
from netwhy.parts import LocalParts, Parts
from netwhy.search.axes import Axis
from netwhy.search.evidence_search import Clue, EvidenceSearch
from netwhy.search.likelihood import (
    DEVIATIONS,
    GRADES,
    SPREAD_BINS,
    USUAL_SPREAD_BIN,
    LikelihoodRatios,
    residuals_of_grades,
)
from netwhy.search.rate_search import locate
from netwhy.search.rows import LAG_WIDTHS, Bins, Rows
from netwhy.search.scope_search import MARGIN, ROWS, SINGLES_TRIED, ScopeSearch, sums_by_bin
from netwhy.stats.robust import Floats, median, spread

MOST_CAUSES = 100
FEWEST_IN_CAUSE = 3
FEWEST_FREE = 20  # rows that show what is normal
NULL_ROWS = 1000  # fewer fresh rows are topped up from an earlier search's null
FEWEST_GROUPS, MANY_GROUPS = 5, 12  # for a between-group SD that lowers a cause's confidence, and one that dismisses it
FALSE_ALARMS = 0.005  # the share of tables in which the worst of many healthy groups may pass for a cause
PILOT_ROWS, FEWEST_IN_PILOT = 25_000, 25  # a large table is searched on such a draw first, for causes of so many rows
SMALL_TABLE = 5000  # in a larger one, taking a few more causes hardly sharpens the ratios of the other rows
FEW_ROWS = 60  # with fewer, a scope may show only with the help of its evidence
ALWAYS_MATTERS = 0.6  # in quality: 45% below expected, however much cells or days differ anyway
# A severe loss (63%) over a hundred rows is an incident, and no slow fading: one in seven of its rows counts.
SEVERE, LASTING, SEVERE_EVERY = 1.0, 100, 7
_NORMAL = NormalDist()


class Null(Struct, frozen=True):
    """What a search found to be normal."""

    deviations: list[float]  # a histogram
    rows: float  # in the table, or NULL_ROWS if it had more
    between_sd: float


class Found(Struct, frozen=True, eq=False):
    """A rule, judged on the rows that were free when it was tried."""

    terms: tuple[Term, ...]
    rows: float
    shift: float  # their mean loss of quality
    design_effect: float  # how many of its rows say as much as one independent row
    saving: float  # nats, beyond its cost
    ratios: Floats  # by grade, for the size of degradation that suits it
    kind: str | None = None  # where it was not found by its residuals
    visits: tuple[int, int] | None = None  # where it was found by these: those that fall short, and all


Judged = tuple[Clue, Found]


def _is_distinct(clue: Clue, found: Found) -> bool:
    """A mild loss on mildly abnormal evidence is only the end of a slope that runs through all the rows."""
    return found.shift >= 0.75 * ALWAYS_MATTERS or clue.z >= 4


class CauseSearch:
    """The state of a search: which rows are taken, and what is normal for the others."""

    def __init__(
        self,
        rows: Parts[Rows],
        axes: Sequence[Axis],
        usual_spread: float,
        scale: Scale | None = None,
        earlier: Null | None = None,
        least_shift: float | None = None,
    ) -> None:
        """The `rows` are graded. With the `scale`, a cause must worsen the KPI's mean too.

        Where they are too few to show what is normal, an `earlier` search's null makes up for it.
        """
        self.rows, self.axes, self.usual_spread, self.scale, self.earlier = rows, axes, usual_spread, scale, earlier
        self.residuals = residuals_of_grades(usual_spread)
        self.found: list[Found] = []
        self._scoped: dict[int, bool] = {}  # for each cause that this search found: is its rule scopes alone?
        self.dropped: set[int] = set()  # places in `found` of causes that others have replaced
        self._fewest_rows = FEWEST_IN_CAUSE
        self._crowded = False  # whether the last sweep found as many causes as it tried values
        self._swept = False  # whether the scopes have been swept since a cause last took rows
        self.counts = self._free_grades()
        self.total = float(self.counts.sum())
        self._coarse = self._is_large  # and so is its pilot
        self.calibrate(least_shift)

    @classmethod
    def over(cls, frames: Parts[pl.DataFrame], axes: Sequence[Axis], usual_spread: float) -> "CauseSearch":
        """For independent rows that have a RESIDUAL and a SPREAD."""
        return cls(frames.map(lambda frame: Rows.of(frame, axes, None).graded(usual_spread)), axes, usual_spread)

    def calibrate(self, least_shift: float | None = None) -> None:
        """Measure how much the free rows' groups differ anyway, and from that the least loss that matters."""
        self.between_sds = self._between_group_sds()
        measured = [sd for sd, groups in self.between_sds.values() if groups >= MANY_GROUPS]
        self.between_sd = max([*measured, self.earlier.between_sd if self.earlier else 0.0])
        by_noise, by_groups = min(max(1.5 * self.usual_spread, 0.08), 0.2), 2.5 * self.between_sd
        self.least_shift = least_shift or max(by_noise, min(by_groups, 0.75 * ALWAYS_MATTERS))
        self.refit_null()

    def null(self) -> Null:
        """What is normal for the free rows."""
        deviations = self.counts.reshape(SPREAD_BINS, -1).sum(axis=0) * min(1, NULL_ROWS / self.counts.sum())
        return Null(deviations.round(3).tolist(), min(self.total, NULL_ROWS), self.between_sd)

    def search(self, evidence: Sequence[Column]) -> None:
        """Scopes first, since evidence would lump every fault under "the congestion window is small"."""
        if self._is_large:
            self._on_a_draw(lambda pilot: pilot.search(evidence))
            self._sweep_the_small(evidence)
            return
        if not self._swept:
            self.sweep_scopes()
        for turn in count():
            before = len(self.found)
            self._sweep_evidence(evidence)
            if turn and len(self.found) == before and self.total > SMALL_TABLE and not self._crowded:
                break
            self.sweep_scopes(intermittent=True)
            if len(self.found) == before or (turn >= 2 and not self._crowded):
                break

    def take(self, found: Found, dropped: Sequence[int] = ()) -> None:
        """Give a cause its free rows, and those of the `dropped` causes."""
        self.rows = self.rows.map(partial(Rows.giving, terms=found.terms, cause=len(self.found), dropped=dropped))
        self.found.append(found)
        self._swept = False

    def adopt(self, found: Found, scoped: bool) -> None:
        """Take a cause in place of the earlier ones that were only pieces of it."""
        dropped = []
        for place, share in self.overlaps(found).items() if scoped else ():
            earlier = self.found[place]
            not_deeper = earlier.shift < found.shift + 0.5 or earlier.saving < 0.15 * found.saving
            if share >= 0.8 and self._scoped[place] and not_deeper:
                dropped.append(place)
        self._scoped[len(self.found)] = scoped
        self.replace(dropped, found)

    def replace(self, places: Sequence[int], found: Found) -> None:
        """Take a cause in place of those at these places."""
        self._scoped = {place: own for place, own in self._scoped.items() if place not in places}
        self.dropped.update(places)
        self.take(found, places)
        for place in self._scoped if places else ():  # their other rows go to any rule that selects them
            self.rows = self.rows.map(partial(Rows.giving, terms=self.found[place].terms, cause=place))

    def overlaps(self, found: Found) -> dict[int, float]:
        """The share that this rule selects of the rows of each cause found so far."""
        counts = self.rows.total(partial(Rows.overlaps, terms=found.terms, causes=len(self.found)))
        return {place: counts[place] / self.found[place].rows for place in self._scoped if counts[place]}

    def judge(self, terms: tuple[Term, ...], alternatives: Floats, cost: float, within: Sequence[Bins] = ()) -> Found:
        """What a rule would save, on the free rows that its terms select, or else on those `within` its bins."""
        counts, pairs = np.split(self.rows.total(partial(Rows.tally, terms=terms, within=within)), [GRADES])
        rows = max(1.0, float(counts.sum()))
        design_effect = 1 + 2 * float((self.autocorrelation * LAG_WIDTHS) @ pairs) / rows
        gains = alternatives @ counts
        shift = -float(self.residuals @ counts) / rows
        design_effect = min(design_effect, SEVERE_EVERY) if shift >= SEVERE and rows >= LASTING else design_effect
        return Found(
            terms, rows, shift, design_effect, float(gains.max()) / design_effect - cost, alternatives[gains.argmax()]
        )

    def sweep_scopes(self, intermittent: bool = False) -> None:
        """Take the scopes that are worth it. In a large table, only those that a draw of its rows shows."""
        if self._is_large:
            self._on_a_draw(lambda pilot: pilot.sweep_scopes(intermittent))
        else:
            self._sweep(intermittent)

    @property
    def _is_large(self) -> bool:
        return self.total > 2 * PILOT_ROWS

    def _on_a_draw(self, step: Callable[["CauseSearch"], None]) -> None:
        """Search some of the rows, and give the causes that they show all of theirs."""
        share, pilot, before = PILOT_ROWS / self.total, copy.copy(self), len(self.found)
        pilot.rows = LocalParts([Rows.joined(self.rows.gather(partial(Rows.drawn, share=share)))])
        pilot.found = [replace(found, rows=found.rows * share) for found in self.found]
        pilot.total, pilot.dropped, pilot._fewest_rows = PILOT_ROWS, set(self.dropped), FEWEST_IN_PILOT
        pilot.refit_null()
        step(pilot)
        self.found += [replace(found, rows=found.rows / share) for found in pilot.found[before:]]
        gone = list(pilot.dropped - self.dropped)
        self.dropped, self._scoped, self._swept = pilot.dropped, pilot._scoped, pilot._swept
        for place in (place for place in self._scoped if gone or place >= before):
            self.rows = self.rows.map(partial(Rows.giving, terms=self.found[place].terms, cause=place, dropped=gone))
        if len(self.found) > before:
            self.refit_null()

    def _sweep_the_small(self, evidence: Sequence[Column]) -> None:
        """Search all rows for what is too small or too faint for a draw to show."""
        self._sweep(intermittent=True, seen_share=PILOT_ROWS / self.total)
        while self._crowded:
            self._sweep(intermittent=True, seen_share=PILOT_ROWS / self.total)
        self._sweep_evidence(evidence)

    def _sweep(self, intermittent: bool, seen_share: float = 0) -> None:
        """The best scope first. Taking one changes the others, so each is tried afresh.

        Those that were plain in a draw of `seen_share` of the rows have had their turn.
        """
        self._crowded = False
        if not self.axes or self._finished():
            return
        alternatives = np.vstack([self.ratios.steady, self.ratios.intermittent]) if intermittent else self.ratios.steady
        search = ScopeSearch(
            self.rows,
            self.axes,
            alternatives,
            self.residuals,
            self.counts,
            sets=True,
            coarse=self._coarse,
        )
        turn, before = count(), len(self.found)
        queue = [
            (-scope.priority, next(turn), scope, False)
            for scope in search.candidates()
            if seen_share * scope.sums[ROWS] < FEWEST_IN_PILOT or seen_share * scope.gain() < 2 * search.cost(scope)
        ]
        heapq.heapify(queue)
        while queue and not self.is_full:
            *_, scope, refined = heapq.heappop(queue)
            scope = search.counted(scope.picks)
            if search.saving(scope) < -0.5 * search.cost(scope) and math.isfinite(search.saving(scope)):
                continue
            if queue and scope.priority < -queue[0][0] - 1e-6:
                heapq.heappush(queue, (-scope.priority, next(turn), scope, refined))
                continue
            found = self.judge((), alternatives, search.cost(scope), search.bins(scope.picks))
            if not refined and found.saving > -0.5 * search.cost(scope):
                scope = search.refined(scope, found.design_effect)
                if math.isfinite(search.saving(scope)):
                    heapq.heappush(queue, (-scope.priority, next(turn), scope, True))
            elif refined and found.saving > 0 and found.shift > 0.4 * self.least_shift:
                found = self.judge(search.by_elements(scope).terms, alternatives, search.cost(scope))
                if self.matters(found):
                    self.adopt(found, scoped=True)
                    search.look_at(self.rows)
        named_values = sum(isinstance(found.terms[0], OneOf) for found in self.found[before:])
        self._swept, self._crowded = (
            True,
            max(named_values, len(self.found) - before if not seen_share else 0) >= SINGLES_TRIED // 2,
        )
        if len(self.found) > before:
            self.refit_null()

    def _sweep_evidence(self, evidence: Sequence[Column]) -> None:
        if not evidence or self._finished() or self.free < FEWEST_FREE:
            return
        search = EvidenceSearch(self.rows, evidence, self.counts)
        while not self._finished():
            alternatives = np.vstack([self.ratios.steady, self.ratios.mixed])
            judged = (
                (one, self.judge((one.term,), alternatives, search.cost))
                for one in search.candidates(self.ratios.mixed)
            )
            worthy = (pair for pair in judged if _is_distinct(*pair) and self.matters(pair[1]))
            if not (best := next(worthy, None)):
                return
            if not self._is_remainder(*best):
                best = self._located(best, islice(worthy, 3 if best[1].rows < FEW_ROWS else 0))
                self.adopt(best[1], scoped=best[0].term not in best[1].terms)
                self.refit_null()
            search.remove(best[0])

    def _is_remainder(self, clue: Clue, found: Found) -> bool:
        """Whether it only selects the remainder of a fault that has a better rule already."""
        shares = self.overlaps(found)
        return not clue.drives and any(share >= 0.6 and not self._scoped[place] for place, share in shares.items())

    def _located(self, best: Judged, others: Iterable[Judged]) -> Judged:
        """Seek a scope for the rows that share the evidence: it marks them more sharply than their low KPI does."""
        for alone, options in ((True, chain([best], others)), (False, [best])):
            for clue, found in options:
                if terms := locate(self.rows, self.axes, found.terms, found.design_effect, alone=alone):
                    return clue, replace(found, terms=terms)
        return best

    def p_value(self, found: Found) -> float:
        """The chance that the worst of the healthy groups of its size is as bad, under normal random effects."""
        own = (self.between_sds.get(term.column, (0, 0))[0] for term in found.terms)
        return min(1, _NORMAL.cdf(-found.shift / self._sd_of(found, max([self.between_sd, *own]))) * self._peers(found))

    def _sd_of(self, found: Found, between_sd: float) -> float:
        return math.sqrt(between_sd**2 + self.usual_spread**2 * found.design_effect / found.rows)

    def _peers(self, found: Found) -> float:
        return max(2, self.total / found.rows)

    def matters(self, found: Found) -> bool:
        """Beyond chance, and too large to be just the worst of many cells or days that all differ a little."""
        worst_of_many = -self.between_sd * _NORMAL.inv_cdf(FALSE_ALARMS / self._peers(found))
        needed = max(self.least_shift, min(worst_of_many, ALWAYS_MATTERS))
        if (
            found.shift < needed / 2
            or found.saving <= MARGIN
            or not self._fewest_rows <= found.rows <= 0.6 * self.total
        ):
            return False
        if self.scale is None:
            return found.shift >= needed
        weight, *sums = self.rows.total(partial(Rows.kpi_sums, terms=found.terms))
        observed, expected = self.scale.unfloored().quality(np.array(sums) / (weight or 1))
        # Where most rows are perfect, the mean can double while the typical row hardly moves.
        return bool(expected - observed >= (0.8 * self.least_shift if found.shift >= needed else 3.5 * needed))

    @property
    def is_full(self) -> bool:
        return len(self.found) - len(self.dropped) >= MOST_CAUSES

    def _finished(self) -> bool:
        return self.is_full or self.free < (FEWEST_IN_CAUSE if self.earlier else FEWEST_FREE)

    def _free_grades(self) -> Floats:
        return self.rows.total(Rows.grades_within).astype(np.float64)

    def refit_null(self) -> None:
        """Estimate the null distribution and the autocorrelation from the free rows."""
        counts = self._free_grades()
        self.free = counts.sum()
        if not self.free:
            return
        self.counts = counts
        topped_up = counts.reshape(SPREAD_BINS, -1).copy()
        if self.earlier and self.earlier.rows > self.total:
            topped_up[USUAL_SPREAD_BIN] += np.array(self.earlier.deviations) * (1 - self.total / self.earlier.rows)
        self.ratios = LikelihoodRatios.fit(topped_up.ravel(), self.usual_spread, self.least_shift)
        # Lasting faults add to the autocorrelation of bad rows, and good spells to that of good ones: take the lesser.
        sides = [self._autocorrelation(DEVIATIONS.clip(*side)) for side in ((-2, 0), (0, 2))]
        self.autocorrelation = np.maximum(0, np.minimum(*sides) - 2 / math.sqrt(counts.sum()))

    def _autocorrelation(self, by_grade: Floats) -> Floats:
        centred = by_grade - np.average(by_grade, weights=self.counts)
        products = self.rows.total(partial(Rows.lagged_products, by_grade=centred))
        return np.asarray(products[1:] / (products[0] + 1e-9))

    def _between_group_sds(self) -> dict[str, tuple[float, int]]:
        """By column: the robust SD of the true means of its cells, devices or periods, and how many there are."""
        if not self.axes:
            return {}
        bound = 3 * self.usual_spread + 0.3
        residuals = self.residuals.clip(-bound, bound)
        sds: dict[str, tuple[float, int]] = {}
        for axis, histogram in zip(self.axes, sums_by_bin(self.rows, self.axes, residuals), strict=True):
            rows, sums = histogram[:, histogram[ROWS] >= 8]
            if len(rows) >= FEWEST_GROUPS:
                means = sums / rows
                excess = spread(means - median(means)) ** 2 - 1.5 * self.usual_spread**2 / median(rows)
                own = math.sqrt(max(0, excess)) * (1 + 1.17 / math.sqrt(len(rows))), len(rows)  # and its standard error
                sds[axis.column] = max(own, sds.get(axis.column, own), key=lambda one: (one[1] >= MANY_GROUPS, one))
        return sds
