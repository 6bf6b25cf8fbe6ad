"""Which rows a radio cause holds, in the table that it was found in or in a fresh one, and whether it goes on."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import polars as pl
from msgspec import Struct, structs

from netwhy.causes.cause import Cause
from netwhy.causes.radio import RadioFacts
from netwhy.causes.status import Known, periods, status_of, summed, tally
from netwhy.causes.study import CAUSE, EXPECTED, OBSERVED, REFERENCE, CauseStatus
from netwhy.causes.terms import Near, Term, rule_selects
from netwhy.methods.radio.layout import RadioLayout
from netwhy.methods.radio.rows import RadioRows
from netwhy.methods.radio.symptoms import Symptoms

ALIKE_S = 3
_MEASURED_AS = {"latitude": "latitude", "x": "east", "y": "north", "room": "room"}
_MEASURED_AS |= {"source": "source", "target": "target"}

c = pl.col


class Marker(Struct, frozen=True):
    """Tests on measurements. Of the `comparable` rows, those that `show` the cause are its own."""

    comparable: pl.Expr
    shows: pl.Expr
    possible: pl.Expr  # quick, and true wherever `shows` is
    facts: RadioFacts
    counted: pl.Expr | bool = True  # which of its rows are evidence that it goes on

    @property
    def proves(self) -> pl.Expr:
        return self.shows & self.counted

    @classmethod
    def of(cls, terms: Sequence[Term], facts: RadioFacts, symptoms: Symptoms, layout: RadioLayout) -> "Marker | None":
        """None where the table lacks a column that it takes."""
        within = _within(terms, layout, symptoms.columns)
        own = c("operator") == facts.operator if facts.operator else pl.lit(True)
        if facts.by_target:
            there = (
                own
                & (c("cell").is_in(list(facts.suspects)) if facts.suspects else True)
                & (True if within is None else within)
            )
            return cls(there, there & c("missed"), c("missed"), facts)
        symptom = symptoms.by_name.get(facts.symptom or "")
        if symptom is None or (within is None and facts.placed):
            return None
        if not facts.suspects:
            there = own & (True if within is None else within)
            return cls(there & symptom.asked, (there & symptom.shown).fill_null(False), symptom.shown, facts)
        # That a cell keeps to its own area shows only where it used to overshoot.
        there = (
            within if symptom.name == "far" and within is not None else symptom.about(facts.suspects, symptoms.columns)
        )
        # Once handovers are on time, the rows in which a neighbour leads are gone too.
        asked = True if symptom.brief else symptom.asked
        return cls(own & there & asked, own & symptom.of(facts.suspects), symptom.shown, facts, symptom.asked)


def _within(terms: Sequence[Term], layout: RadioLayout, columns: Collection[str]) -> pl.Expr | None:
    """The terms that give a place, on measurements: there a stale position is a gap."""
    names = {
        layout.columns[key]: name for key, name in _MEASURED_AS.items() if key in layout.columns and name in columns
    }
    placed = [structs.replace(term, column=names[term.column]) for term in terms if term.column in names]
    placed = [structs.replace(t, longitude_column="longitude") if isinstance(t, Near) else t for t in placed]
    return rule_selects(placed) if placed else None


def first_marker(measured: pl.LazyFrame, markers: Sequence[Marker], height: int) -> pl.Series:
    """For each row, the place of the first marker that holds it."""
    found = np.full(height, np.nan)
    if markers:
        possible = {
            (marker.facts.symptom, marker.facts.operator, marker.facts.by_target): marker.possible for marker in markers
        }
        rows = measured.with_row_index("at").filter(pl.any_horizontal(possible.values()))
        first = pl.coalesce(pl.when(marker.shows).then(pl.lit(place)) for place, marker in enumerate(markers))
        held = rows.select("at", first=first).drop_nulls().collect(engine="in-memory")
        found[held["at"].to_numpy()] = held["first"].to_numpy()
    return pl.Series(found, nan_to_null=True).cast(pl.Int32)


def marked(
    pair: tuple[pl.DataFrame | pl.LazyFrame, ...],
    markers: Mapping[int, Marker],
    yielded: list[int],
    restored: list[tuple[int, int]],
) -> pl.DataFrame:
    """A judged part and its measurements, with rows given to the `markers`, which stand by their leads' places.

    They get the rows without a cause or whose lead has `yielded`. Rows are `restored` from one lead to another.
    """
    part, measured = pair[0].lazy().collect(), pair[1].lazy()
    first = first_marker(measured, list(markers.values()), len(part))
    holder = pl.Series(list(markers), dtype=pl.Int32).gather(first)
    given = ((c(CAUSE) == giver) & holder.eq_missing(taker) for giver, taker in restored)
    lost = pl.any_horizontal(c(CAUSE).is_in(yielded), *given)
    cause = part.select(pl.when(~lost).then(CAUSE)).to_series()
    references = pl.Series([marker.facts.reference for marker in markers.values()], dtype=pl.Float64).gather(first)
    earlier = c(REFERENCE) if REFERENCE in part.columns else pl.lit(None, pl.Float64)
    # A fault of the set-up that costs nothing has no reference, and is held against itself.
    reference = (
        pl.when(cause.is_not_null()).then(earlier).when(first.is_not_null()).then(pl.coalesce(references, OBSERVED))
    )
    return part.with_columns(cause.fill_null(holder), reference.alias(REFERENCE))


def status(cause: Cause, marker: Marker, rows: RadioRows) -> CauseStatus:
    """By the share of its comparable rows that show it, period by period."""
    time, period = rows.study.scope("time"), periods(rows.study)
    named = {OBSERVED: c("observed"), EXPECTED: c("observed")}
    if time:
        named[time] = (
            pl.from_epoch(c("seconds") * 1000, "ms") if "seconds" in rows.sample.columns else pl.lit(None, pl.Datetime)
        )

    def sums(part: pl.LazyFrame) -> pl.DataFrame:
        own = part.filter(marker.comparable).select(**named, **{"netwhy:shows": marker.proves})
        return tally(own, period, c(OBSERVED).is_not_null(), c("netwhy:shows"))

    # Rows a few seconds apart repeat each other, unless each is an event.
    events = marker.facts.by_target or marker.facts.symptom in ("bounce", "failed", "outshone")
    dependence = max(1, ALIKE_S / rows.interval) if rows.interval and not events else 1
    known, tallies = Known(cause, marker.facts.share), summed(rows.parts.gather(sums))
    return status_of(
        known, rows.study.kpi, tallies, by_scope=False, chance=marker.facts.chance, design_effect=dependence
    )
