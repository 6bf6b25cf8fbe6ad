"""Judging rows by a fit. A diagnosis is a check with no known causes.

Rows go, in this order, to known causes, to outages, to the causes that the search finds against the expectation, and
to scopes that lose most of a ratio's failures, have poor conditions or miss the target. A wide fault gets what is left.
"""

import math
from collections.abc import Sequence
from functools import partial

import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from netwhy.causes.status import Known, RuleParts
from netwhy.causes.study import FEWEST_ROWS, OUTAGE, Judgement, Study
from netwhy.causes.target import misses
from netwhy.causes.terms import OneOf, Term, rule_selects
from netwhy.methods.scan import verdicts
from netwhy.methods.scan.conditions import POOR_CONDITIONS, poor_conditions, with_state
from netwhy.methods.scan.heavy_losses import HEAVY_LOSSES, heavy_losers
from netwhy.methods.scan.known import MISSED_TARGET, KnownCauses, outside_known
from netwhy.methods.scan.model import ScanModel
from netwhy.methods.scan.outages import LEAST_SHARE, Outages, failed, find_outages
from netwhy.methods.scan.pauses import is_pause, with_pauses_marked
from netwhy.methods.scan.recurring import take_recurring_losses
from netwhy.methods.scan.remarks import doubtful_scopes
from netwhy.methods.scan.widespread import MOST, WideFault, wide_fault
from netwhy.parts import Parts
from netwhy.search.axes import Axis, scope_axes
from netwhy.search.cause_search import ALWAYS_MATTERS, SEVERE, CauseSearch
from netwhy.search.expectation import RESIDUAL, STATE
from netwhy.search.overlaps import settle_overlaps
from netwhy.search.rate_search import Cluster, clusters, locate
from netwhy.search.rows import Rows
from netwhy.search.scope_search import MARGIN
from netwhy.stats.frames import subsample

ROWS_STUDIED = 5000
FEWEST_ZEROS = 5
NEARLY_ALL = 0.7  # an outage with this share of failures goes before every other new cause
_MUCH_BETTER = (
    "Most rows are clearly better than the model expects, which can hide faults. Run `netwhy diagnose` on recent data."
)
_ALL_WORSE = (
    "Most rows are worse than expected, wherever they are; other causes are judged against that level. "
    "If the KPI's unit or the way of testing has changed, run `netwhy diagnose` afresh."
)
_PAUSES = "{:,} rows are short dips that keep a timetable. They were taken for pauses between downloads, not stalls."
_FULL = "The search stopped at {} causes, and there may be more. Narrow it with --where or --by."


class BinnedStudy(Struct, frozen=True):
    """A study's rows, binned on the axes along which scopes are sought."""

    study: Study
    axes: list[Axis]
    rows: Parts[Rows]

    @classmethod
    def of(cls, study: Study, every_axis: bool) -> "BinnedStudy":
        """Where no new cause is sought, the categories are enough: they tell how much elements differ anyway."""
        study = with_pauses_marked(study)
        named = replace(study, columns=[column for column in study.having("scope") if column.kind == "category"])
        axes = scope_axes(study if every_axis else named)
        return cls(study, axes, study.parts.map(partial(Rows.of, axes=axes, time=study.scope("time"))))


def judge(study: Study, model: ScanModel, known: Sequence[Known], find_new: bool, begun: "Scanner | None") -> Judgement:
    """`begun` is a scan of these very rows under this model, if fitting has left one."""
    find_new = find_new and (study.rows >= FEWEST_ROWS or model.null is not None)
    return (begun or Scanner(BinnedStudy.of(study, find_new), model, known, find_new)).finish()


class Scanner:
    """A scan under way. Making one settles the known causes and the outages, and `finish` does the rest."""

    def __init__(
        self,
        table: BinnedStudy,
        model: ScanModel,
        known: Sequence[Known],
        find_new: bool,
        outages: Outages | None = None,
    ) -> None:
        """`outages` are those of the whole table, if they have been sought already."""
        self.study, self.find_new, self.notes = table.study, find_new, list[str]()
        study, expectation = table.study, model.expectation
        in_rules = {term.column for one in known for term in one.cause.terms}
        sample = subsample(study.without_evidence(but=in_rules), ROWS_STUDIED)
        self.expectation = expectation if expectation.state else with_state(expectation, study, sample)
        rows = table.rows.map(partial(Rows.annotated, expectation=self.expectation))
        self.search = CauseSearch(rows, table.axes, expectation.usual_spread, expectation.scale, model.null)

        self.sample = self.expectation.annotate(sample.filter(outside_known(known, study.columns), ~failed(study)))
        self.wide = wide_fault(rows, table.axes, self.sample, RESIDUAL, self.search.least_shift)
        if self.wide:
            self._shift(self.wide, +1)
            self.search.calibrate()
        elif (self.sample[RESIDUAL] > 2 * self.search.least_shift).sum() > max(MOST * len(self.sample), FEWEST_ROWS):
            self.notes.append(_MUCH_BETTER)
        self.all_worse = bool(self.wide and RuleParts.of(self.wide.terms, study.columns).everywhere)
        self.known = KnownCauses(study, self.search, known, self.all_worse)
        self.known.take_rows(find_new)

        if outages is None and find_new:
            outages = find_outages(study, self.search.rows, table.axes, model.failure_share)
        self.outages = outages or Outages([])
        for outage in self.outages.found:
            failing = self._failing(outage.terms)
            if failing and failing >= NEARLY_ALL * (failing + outage.rows - outage.marked):
                self._take(outage, OUTAGE)
        if self.search.found:
            self.search.calibrate()

    def finish(self) -> Judgement:
        study, search = self.study, self.search
        if self.find_new:
            search.search(study.having("evidence"))
            take_recurring_losses(search)
            self._take_scattered_zeros()
        self.known.reconsider()
        settle_overlaps(search, study.kpi.name)
        if self.wide:
            self._shift(self.wide, -1)
        if self.find_new:
            self._take_other_outages()
            for cluster in list(heavy_losers(study, search.rows)):
                self._take(cluster, HEAVY_LOSSES)
            self._take_poor_conditions()
        if self.wide:
            search.take(search.judge(self.wide.terms, search.ratios.steady, 0))
        if self.find_new and study.target is not None:
            marked = search.rows.map(partial(Rows.marking, marked=misses(study)))
            design_effect = search.judge((), search.ratios.steady, 0).design_effect
            for cluster in clusters(marked, search.axes, LEAST_SHARE, design_effect):
                self._take(cluster, MISSED_TARGET)

        missing = self.outages.missing or self.known.missing
        judgement = verdicts.judgement(study, self.expectation, search, self.known, missing)
        if self.all_worse:
            self.known.settle_all_worse()
        self.notes += [_ALL_WORSE] * bool(self.wide and not self.wide.terms) + [
            _FULL.format(len(search.found) - len(search.dropped))
        ] * search.is_full
        paused = is_pause(study)
        if pauses := search.rows.total(lambda rows: int(rows.frame.select(paused.sum()).item())):
            self.notes.append(_PAUSES.format(pauses))
        notes = self.notes + doubtful_scopes(study, [one for one in search.found if not self.known.is_held(one)])
        return replace(judgement, notes=notes, statuses=self.known.statuses)

    def _shift(self, wide: WideFault, sign: int) -> None:
        """Take a wide fault's loss out of its rows' residuals, or put it back."""
        moved = pl.col(RESIDUAL) + sign * wide.shift * rule_selects(wide.terms).cast(pl.Float32)
        usual_spread = self.search.usual_spread
        self.search.rows = self.search.rows.map(lambda rows: rows.graded(usual_spread, moved))

    def _take(self, cluster: Cluster, kind: str) -> None:
        found = self.search.judge(cluster.terms, self.search.ratios.steady, 0)
        self.search.take(replace(found, saving=cluster.saving, kind=kind))

    def _failing(self, terms: Sequence[Term], free: bool = True) -> int:
        """How many of a rule's judged rows fail."""
        is_failed = failed(self.study)

        def count(rows: Rows) -> int:
            return int(rows.marking(is_failed).grades[rows.selected(terms) if free else rows.matching(terms)].sum())

        return self.search.rows.total(count)

    def _take_scattered_zeros(self) -> None:
        """Rows in which nothing got through are one finding, even where no scope or evidence marks them."""
        search, kpi = self.search, self.study.kpi
        if kpi.ceiling or self._failing(()) < FEWEST_ZEROS:
            return
        found = search.judge((OneOf(kpi.name, (0,)),), search.ratios.steady, cost=math.log(search.total))
        if found.shift > 2 * SEVERE and found.saving > MARGIN:
            located = locate(search.rows, search.axes, found.terms, found.design_effect, alone=False)
            search.take(replace(found, terms=located or found.terms))

    def _take_other_outages(self) -> None:
        """Those of which other causes hold most failures are no causes of their own."""
        taken = {found.terms for found in self.search.found if found.kind == OUTAGE}
        for outage in self.outages.found:
            held = self._failing(outage.terms, free=False) - self._failing(outage.terms)
            if outage.terms not in taken and held < outage.marked / 2:
                self._take(outage, OUTAGE)

    def _take_poor_conditions(self) -> None:
        """Each replaces the new causes that only narrow its rule."""
        search, state = self.search, self.expectation.state
        if not state or not state.columns or self.sample.is_empty():
            return
        for found in list(poor_conditions(search, self.study, state, self.sample)):
            pieces = [
                place
                for place, other in enumerate(search.found)
                if set(found.terms) < set(other.terms) and not other.kind and not self.known.is_held(other)
            ]
            if all(found.terms != other.terms for other in search.found):
                search.replace(pieces, replace(found, ratios=search.ratios.mixed))
        if len(self.sample) >= FEWEST_ROWS and (
            wide := wide_fault(search.rows, search.axes, self.sample, STATE, max(ALWAYS_MATTERS, 2 * state.spread))
        ):
            self._take(Cluster(wide.terms, 0, 0, len(self.sample) * wide.shift), POOR_CONDITIONS)
