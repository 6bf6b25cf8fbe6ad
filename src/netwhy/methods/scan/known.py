"""Known causes in fresh rows: which rows each holds, and its status."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial

import numpy as np
import polars as pl
from msgspec.structs import replace

from netwhy.causes.assembly import importance
from netwhy.causes.cause import Cause
from netwhy.causes.matching import same_cause
from netwhy.causes.status import (
    FEWEST_SHOWING,
    Known,
    RuleParts,
    faded,
    periods,
    status_of,
    summed,
    tally,
)
from netwhy.causes.study import EXPECTED, OBSERVED, OUTAGE, CauseStatus, Study
from netwhy.causes.target import misses
from netwhy.causes.terms import During, Term, outside_rules, rule_selects, rule_text
from netwhy.columns import Column
from netwhy.methods.scan.conditions import POOR_CONDITIONS
from netwhy.methods.scan.heavy_losses import HEAVY_LOSSES, heavy_loser_status
from netwhy.methods.scan.outages import failed, missing_results
from netwhy.search.cause_search import ALWAYS_MATTERS, CauseSearch, Found
from netwhy.search.expectation import RESIDUAL, STATE
from netwhy.search.rows import Rows
from netwhy.stats.robust import Floats, Ints

MISSED_TARGET = "missed target"
SPREADING = 1.5  # how many times as often as before a symptom must show to have spread
USUAL_CHANCE, PRIOR_ROWS = 0.1, 10  # the share of bad rows that is assumed among normal ones, and how firmly


def outside_known(known: Sequence[Known], columns: Sequence[Column]) -> pl.Expr:
    """The rows that no known cause's rule selects, at whatever time."""
    rules = (RuleParts.of(one.cause.terms, columns) for one in known)
    return outside_rules((*parts.place, *parts.signs) for parts in rules)


class KnownCauses:
    """Gives the known causes their rows in a `search`, before it looks for new ones."""

    def __init__(self, study: Study, search: CauseSearch, known: Sequence[Known], all_worse: bool) -> None:
        """With `all_worse`, a fault on all rows has been found, and a known one is not examined."""
        self.study, self.search, self.period = study, search, periods(study)
        self.known = sorted(known, key=self._precedence)
        self.statuses: dict[int, CauseStatus] = {}
        self.holders: dict[int, int] = {}  # a place in `search.found` -> the id of the known cause that it stands for
        self.missing = missing_results(study) if any(one.cause.kind == OUTAGE for one in known) else None
        self.unsuspected = outside_known(known, study.columns)
        waiting = [one for one in self.known if not (all_worse and self._parts(one).everywhere)]
        self.symptoms = [one for one in waiting if self._parts(one).is_symptom]
        self.scopes = [one for one in waiting if one not in self.symptoms]

    def take_rows(self, find_new: bool) -> None:
        """A symptom that has spread waits for the search by scope: a new fault may share it."""
        self._examine(self.scopes)
        spread = [one for one in self.symptoms if find_new and self._has_spread(one)]
        self._examine([one for one in self.symptoms if one not in spread])
        if spread:
            self.search.sweep_scopes()
            self._examine(spread)

    def reconsider(self) -> None:
        """Look again at the causes without rows, now that new causes have taken theirs."""
        if len(self.search.found) > len(self.holders):
            self._examine([one for one in self.scopes if one.cause.id not in self.holders.values()])

    def id_of(self, place: int) -> int | None:
        """The known cause that `search.found[place]` stands for, if any."""
        return self.holders.get(place) or self._recognised(self.search.found[place], place)

    def is_held(self, found: Found) -> bool:
        """Whether it was made for a known cause, and not found by the search."""
        return any(self.search.found[place] is found for place in self.holders)

    def settle_all_worse(self) -> None:
        """Where all rows are worse, no cause is fixed."""
        unclear = CauseStatus("not observed", "its rows are no worse than the rest, but all are worse than expected")
        self.statuses |= {id_: unclear for id_, one in self.statuses.items() if one.status == "fixed"}
        general = [one.cause.id for one in self.known if self._parts(one).everywhere]
        self.statuses |= dict.fromkeys(general, unclear)
        self.statuses |= dict.fromkeys(general[:1], CauseStatus("ongoing", "most rows are worse than expected"))

    def _parts(self, known: Known) -> RuleParts:
        return RuleParts.of(known.cause.terms, self.study.columns)

    def _has_spread(self, known: Known) -> bool:
        parts = self._parts(known)
        showing, rows = self._sums(parts.comparable(), parts.signs).select(pl.sum("showing", "rows")).row(0)
        return bool(showing > SPREADING * known.prevalence * rows)

    def _examine(self, known: Sequence[Known]) -> None:
        """Decide each cause's status, and give it the free rows that show it."""
        if not known:
            return
        before = len(self.holders)
        others = {kind: self._sums(self.unsuspected, (), kind) for kind in {one.cause.kind for one in known}}
        for one in known:
            if self._parts(one).is_past and self._is_bad(one, found := self._judged(one.cause.terms)):
                self._give(one, found)  # the data reaches back into its period; what came after decides its status
            self.statuses[one.cause.id], spells = self._status(one, others[one.cause.kind])
            for found in spells:
                self._give(one, found)
        if len(self.holders) > before:
            self.search.refit_null()

    def _precedence(self, known: Known) -> tuple[bool, bool, float]:
        """Who is first to claim a row: a narrow cause before a general one, a lasting before a past, then the worst."""
        parts = self._parts(known)
        return parts.everywhere, parts.is_past, -importance(known.cause) / max(1, known.cause.rows)

    def _status(self, known: Known, others: pl.DataFrame) -> tuple[CauseStatus, list[Found]]:
        parts, kpi = self._parts(known), self.study.kpi
        terms = (*parts.place, *parts.signs, *parts.onset)
        if known.cause.kind == HEAVY_LOSSES:
            status = heavy_loser_status(self.search.rows, terms, kpi, known.cause.cost)
            return status, [self._judged(terms)] * (status.status == "ongoing" and not parts.is_past)
        sums = self._sums(parts.comparable(), parts.signs, known.cause.kind)
        chance = USUAL_CHANCE if parts.everywhere else _chance(sums, others)
        whole = self._judged(terms)
        status = status_of(known, kpi, sums, by_scope=not parts.signs, chance=chance, design_effect=whole.design_effect)
        spells = [self._judged(terms + during) if (during := self._during(*s)) else whole for s in status.spells]
        if (
            spells
            and not any(self._is_bad(known, spell) for spell in spells)
            and (mended := faded(known, kpi, sums, by_scope=not parts.signs))
        ):
            return mended, []
        return status, spells

    def _is_bad(self, known: Known, found: Found) -> bool:
        if known.cause.kind is None:
            return found.rows >= FEWEST_SHOWING and found.shift >= self.search.least_shift
        sums = self._sums(rule_selects(found.terms), (), known.cause.kind)
        return float(sums["showing"].sum()) > known.prevalence / 2 * float(sums["rows"].sum())

    def _shows(self, kind: str | None) -> pl.Expr:
        """Whether a row is bad in the way of a cause of this kind."""
        if kind == OUTAGE:
            return failed(self.study)
        if kind == POOR_CONDITIONS:
            return pl.col(RESIDUAL) + pl.col(STATE) < -ALWAYS_MATTERS
        if kind == MISSED_TARGET and self.study.target is not None:
            return misses(self.study)
        return pl.col(RESIDUAL) < -self.search.least_shift

    def _give(self, known: Known, found: Found) -> None:
        self.holders[len(self.search.found)] = known.cause.id
        self.search.take(replace(found, kind=known.cause.kind))

    def _recognised(self, found: Found, place: int) -> int | None:
        """The known cause of which the search has found a further piece, or a weaker form."""
        parts = RuleParts.of(found.terms, self.study.columns)
        id_ = next((one.cause.id for one in self.known if same_cause(found.terms, one.cause.terms)), None)
        if id_ is None and parts.is_symptom:  # many columns can show the same symptom
            symptoms = [one.cause for one in self.known if self._parts(one).signs]
            overlaps = ((cause, partial(self._overlap, cause, found, place)) for cause in symptoms)
            id_ = next((cause.id for cause, rows in overlaps if same_cause(found.terms, cause.terms, rows)), None)
        if id_ in self.statuses and self.statuses[id_].status != "ongoing" and not parts.is_past:
            self.statuses[id_] = CauseStatus("ongoing", f"it shows where {rule_text(found.terms)}")
        return id_

    def _overlap(self, known: Cause, found: Found, place: int) -> Iterator[Ints]:
        own = [held for held, id_ in self.holders.items() if id_ == known.id]
        for terms, places in ((known.terms, [place]), (found.terms, own)):
            yield self.search.rows.total(partial(_selected_among, terms=terms, places=places))

    def _judged(self, terms: tuple[Term, ...]) -> Found:
        return self.search.judge(terms, self.search.ratios.steady, 0)

    def _during(self, start: datetime | None, end: datetime | None) -> tuple[Term, ...]:
        time = self.study.scope("time")
        return (During(time, start, end),) if time and (start or end) else ()

    def _sums(self, comparable: pl.Expr, signs: Sequence[Term], kind: str | None = None) -> pl.DataFrame:
        step = partial(_tally, comparable=comparable, period=self.period, signs=signs, bad=self._shows(kind))
        tallies = self.search.rows.gather(lambda rows: step(rows.frame.lazy().filter(pl.Series(rows.holder < 0))))
        if kind == OUTAGE and self.missing:
            blank = [pl.lit(0.0).alias(OBSERVED), pl.lit(0.0).alias(EXPECTED)]
            # Skipped rows keep no evidence, so no rule on it selects them.
            blank += [pl.lit(None, pl.Float64).alias(column.name) for column in self.study.having("evidence")]
            tallies += self.missing.gather(lambda frame: step(frame.lazy().with_columns(blank), bad=pl.lit(True)))
        return summed(tallies)


def _chance(sums: pl.DataFrame, others: pl.DataFrame) -> Floats:
    """The share of bad rows outside every known cause in each period, so that an outage revives none of them."""
    showing, rows = others.select(pl.sum("showing", "rows")).row(0)
    overall = (showing + PRIOR_ROWS * USUAL_CHANCE) / (rows + PRIOR_ROWS)
    beside = sums.select("period").join(others, "period", "left", nulls_equal=True, maintain_order="left")
    showing, rows = beside.select("showing", "rows").fill_null(0).to_numpy().T
    return np.asarray((showing + PRIOR_ROWS * overall) / (rows + PRIOR_ROWS))


def _selected_among(rows: Rows, terms: tuple[Term, ...], places: list[int]) -> Ints:
    held = rows.matching(terms)[np.isin(rows.holder, places)]
    return np.array([held.sum(), len(held)])


def _tally(
    rows: pl.LazyFrame, comparable: pl.Expr, period: pl.Expr, signs: Sequence[Term], bad: pl.Expr
) -> pl.DataFrame:
    return tally(rows.filter(comparable), period, rule_selects(signs), bad)
