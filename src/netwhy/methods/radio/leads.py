"""One operator's radio causes as leads: found, given a place and a rule, and costed against the rest of its network."""

import math
from collections.abc import Iterator, Sequence
from functools import cache, partial

import numpy as np
import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from netwhy.causes.radio import RadioFacts
from netwhy.causes.study import Confidence, Lead, RadioKind
from netwhy.causes.terms import Between, Near, Term, metres_from, rule_text
from netwhy.methods.radio.contrast import Contrast
from netwhy.methods.radio.describing import Describer, UsualRows, with_kind
from netwhy.methods.radio.layout import GENERATION_NAMES, GSM, LTE
from netwhy.methods.radio.marking import Marker
from netwhy.methods.radio.merging import MOSTLY
from netwhy.methods.radio.rows import RadioRows
from netwhy.methods.radio.search import FALSE_ALARMS, FEWEST_GATHERED, FEWEST_ROWS, MOST_FOR_A_SYMPTOM, Search
from netwhy.methods.radio.symptoms import Symptoms
from netwhy.stats.frames import numbers
from netwhy.stats.robust import Mask

STRETCH_PAUSE_S, PASS_PAUSE_S = 3, 60
SURE_NATS = 12  # beyond the search's own cost: odds of 160,000 to 1
LEAST_RADIUS_M = 30
_OF_THE_LEVELS = {"busy", "few blocks", "fast", "legacy", "without 5G"}  # they cannot explain a signal or a SINR

c = pl.col


class _Found(Struct, frozen=True):
    symptom: str
    rows: Mask
    facts: RadioFacts
    nats: float | None = None
    room: str | None = None


class OperatorLeads:
    """`rows` are one operator's in the sample of `table`. Only those that are `open` may be taken.

    Rows that a known cause holds have its symptom as `known`, and are searched too. Without them a symptom would seem
    rarer, and its next weakest gathering would pass for a new fault.
    """

    def __init__(self, rows: pl.DataFrame, symptoms: Symptoms, table: RadioRows) -> None:
        self.rows, self.symptoms, self.table = rows, symptoms, table
        self.measurer, self.layout, self.study = table.measurer, table.layout, table.study
        self.free = rows["open"].to_numpy().copy()
        self.unlisted: list[str] = []
        self.facts = RadioFacts(norms=symptoms.norms, operator=rows["operator"][0])

    def find(self, several: bool) -> list[Lead]:
        """With `several` operators in the table, rules name theirs."""
        excerpt = self.table.is_excerpt
        found = [] if excerpt else self._gathered()
        if excerpt or (self.study.target is not None and self.table.in_order):
            found += self._stretches(excerpt)
        # Rows that only lack 5G are what 4G usually gives, and other faults on 4G are costed against them.
        ordinary = np.logical_or.reduce([self.free, *(one.rows for one in found if one.symptom == "without 5G")])
        usual = ~c("missed") if excerpt else c("fair") & c("cause").is_null() & pl.lit(pl.Series(ordinary))
        alike = cache(partial(self._alike, usual))
        leads = []
        for one in filter(self._is_new, found):
            own = self.rows.filter(one.rows, c("known").is_null())
            generation = int(np.bincount(own["generation"].to_numpy()).argmax())
            leads.append(self._lead(one, own, alike(generation, one.symptom in ("legacy", "without 5G")), several))
        return leads

    def _is_new(self, found: _Found) -> bool:
        known = self.rows["known"].filter(found.rows)
        unknown, same = known.null_count(), int((known == found.symptom).sum())
        return unknown >= min(len(known), FEWEST_GATHERED) and same <= MOSTLY * (same + unknown)

    def _gathered(self) -> list[_Found]:
        search = Search(self.rows, self.symptoms, self.table.scale, self.measurer.sites, self.table.of_counters)
        wanted = [
            one for one in self.symptoms.by_name.values() if not (self.table.of_a_level and one.name in _OF_THE_LEVELS)
        ]
        found = [
            _Found(
                one.symptom.name,
                one.rows,
                replace(
                    self.facts,
                    suspects=one.suspects,
                    chance=0 if one.symptom.brief else round(one.chance, 4),
                    placed=one.placed or bool(one.room),
                ),
                one.nats,
                one.room,
            )
            for one in search.run(wanted)
        ]
        self.free, self.unlisted = search.free, search.left_unlisted
        return found

    def _stretches(self, excerpt: bool) -> list[_Found]:
        """Those of one symptom in one cell are one cause."""
        good = self.rows.filter(~c("missed"))
        by_cause: dict[tuple[str, str], Mask] = {}
        for rows in [self.free & self.rows["missed"].to_numpy()] if excerpt else self._runs():
            bad = self.rows.filter(rows)
            if len(bad) and (symptom := Contrast(bad, self._around(good, bad), self.symptoms).symptom()):
                key = symptom, str(bad["cell"].drop_nulls().mode().min())
                by_cause[key] = by_cause.get(key, rows) | rows
        found = []
        for (symptom, _), rows in by_cause.items():
            self.free &= ~rows
            cells = self.rows["cell"].filter(rows)
            suspects = () if cells.has_nulls() else tuple(cells.unique().sort())
            found.append(_Found(symptom, rows, replace(self.facts, suspects=suspects, by_target=True)))
        return found

    def _runs(self) -> Iterator[Mask]:
        """The longest stretches of rows that miss the target."""
        missed = self.rows.with_row_index("at").filter(self.free, "missed").sort("phone", "seconds")
        starts = (c("seconds").diff().abs() > STRETCH_PAUSE_S) | (c("phone") != c("phone").shift())
        runs = missed.group_by(run=starts.fill_null(True).cum_sum()).agg("at").filter(c("at").list.len() >= FEWEST_ROWS)
        longest = runs.sort(c("at").list.len(), "run", descending=[True, False])["at"]
        self.unlisted += ["stretches that miss the target"] * (len(longest) > 2 * MOST_FOR_A_SYMPTOM)
        for at in longest.head(2 * MOST_FOR_A_SYMPTOM):
            rows = np.zeros(len(self.rows), bool)
            rows[at.to_numpy()] = True
            yield rows

    def _around(self, good: pl.DataFrame, bad: pl.DataFrame) -> pl.DataFrame:
        """The good rows just before and after a stretch, where there are some."""
        if not self.symptoms.has("seconds"):
            return good
        seconds = numbers(bad["seconds"])
        near = good.filter(c("seconds").is_between(seconds.min() - PASS_PAUSE_S, seconds.max() + PASS_PAUSE_S))
        return near if len(near) >= FEWEST_ROWS else good

    def _lead(self, found: _Found, own: pl.DataFrame, usual: UsualRows, several: bool) -> Lead:
        blamed = () if found.facts.by_target else found.facts.suspects
        described = Describer(own, usual, self.rows, self.symptoms, self.layout).describe(found.symptom, blamed)
        terms, where = self._place(own, found, described)
        if several and self.facts.operator:
            terms.append(self.table.one_of("operator", [self.facts.operator]))
            where += f" and {terms[-1].text()}"
        facts = replace(found.facts, symptom=found.symptom, reference=self._reference(own, usual))
        marker = Marker.of(terms, facts, self.symptoms, self.layout)
        assert marker
        facts = self._with_passes(facts, marker)
        seen = (
            [f"Seen on {facts.passes[0]:,} of {facts.passes[1]:,} passes."]
            if facts.passes and facts.passes[1] > 1
            else []
        )
        return replace(
            with_kind(Lead(f"{described.kind} {where}".strip(), tuple(terms), shared_rows=0), described, facts),
            description=" ".join([described.sentence, *seen] + ["No loss shows yet."] * (facts.reference is None)),
            shown=described.evidence,
            bits=None if found.nats is None else found.nats / math.log(2),
            confidence=_confidence(found.nats, facts.passes),
        )

    def _alike(self, usual: pl.Expr, generation: int, is_fallback: bool) -> UsualRows:
        """The usual rows of its own technology or, for a fallback, of the next that is newer."""
        rows = self.rows.filter(usual)
        newer = c("generation").filter(c("generation") > generation).min()
        alike = rows.filter(c("generation") == (newer if is_fallback else generation))
        return UsualRows(alike if len(alike) >= FEWEST_ROWS else rows)

    def _reference(self, own: pl.DataFrame, usual: UsualRows) -> float | None:
        level = self.study.target if usual.mean is None else usual.mean
        worse = level is not None and self.study.kpi.sign * (level - numbers(own["observed"]).mean()) > 0
        return float(level) if worse and level is not None else None

    def _place(self, own: pl.DataFrame, found: _Found, described: RadioKind) -> tuple[list[Term], str]:
        """Its terms, and its place in words."""
        facts, named = found.facts, self.layout.columns
        if found.room:
            term = self.table.one_of("room", [found.room])
            return [term], f"where {term.text()}"
        if not (facts.placed or facts.suspects or facts.by_target):
            return self._everywhere(own, found.symptom)
        area = (
            self._area(own)
            if facts.placed or own.get_column("north", default=pl.Series([None])).null_count() == 0
            else []
        )
        if facts.placed:
            return area, f"{'where ' * (len(area) > 1)}{rule_text(area)}"
        pair = described.kind in ("wrong direction", "pci conflict") or (
            described.kind == "ping-pong" and facts.by_target
        )
        word = {"overshooting": "by", "late handover": "from"}.get(described.kind, "at")
        where = f"{word} {' and '.join(described.cells[: 1 + pair])}" if described.cells else ""
        served = own["cell"].is_in(list(facts.suspects)).all() and len(self.measurer.cell_columns) == 1
        if (served or not area) and not facts.by_target and "cell" in named and named["cell"] not in self.measurer.held:
            return [self.table.one_of("cell", facts.suspects)], where
        return area, where + (f", {rule_text(area)}" if area and facts.by_target else "")

    def _everywhere(self, own: pl.DataFrame, symptom: str) -> tuple[list[Term], str]:
        if symptom == "bounce":
            return [], "throughout the network"
        if symptom == "fast":
            return [], f"above {self.symptoms.limits.fast_kmh:g} km/h"
        names = [
            GENERATION_NAMES[number]
            for number in sorted(own["generation"].unique(), reverse=True)
            if GSM <= number <= LTE
        ]
        return [], f"to {' or '.join(names)}"

    def _area(self, own: pl.DataFrame) -> list[Term]:
        """A circle around the rows or, on an indoor plan, a box."""
        named = self.layout.columns
        if not self.symptoms.has("latitude"):
            return [_span(named[axis], own[name]) for axis, name in (("x", "east"), ("y", "north"))]
        north, east = (numbers(own[name].drop_nulls()) for name in ("latitude", "longitude"))
        latitude, longitude = (round(float(values.min() + values.max()) / 2, 5) for values in (north, east))
        metres = metres_from(latitude, longitude, north, east).max()
        step = 10 if metres < 500 else 50
        return [
            Near(
                named["latitude"],
                named["longitude"],
                latitude,
                longitude,
                float(max(step * (metres // step + 1), LEAST_RADIUS_M)),
            )
        ]

    def _with_passes(self, facts: RadioFacts, marker: Marker) -> RadioFacts:
        timed = self.symptoms.has("seconds") and not self.table.of_counters and bool(facts.placed or facts.suspects)
        comparable = self.rows.select("phone", *["seconds"] * timed, shows=marker.proves, wanted=marker.comparable)
        comparable = comparable.filter("wanted")
        shows = comparable["shows"].fill_null(False).to_numpy()
        facts = replace(facts, share=round(float(shows.sum() / max(1, len(shows))), 4))
        if not timed or not len(shows):
            return facts
        phone, seconds = comparable["phone"].to_numpy(), numbers(comparable["seconds"])
        order = np.lexsort((seconds, phone))
        starts = np.append(False, (np.diff(seconds[order]) > PASS_PAUSE_S) | (np.diff(phone[order]) != 0)).cumsum()
        shares = np.bincount(starts, shows[order]) / np.bincount(starts)
        return replace(facts, passes=(int((shares >= max(facts.share / 3, 1e-9)).sum()), len(shares)))


def _span(column: str, values: pl.Series) -> Between:
    known: Sequence[float] = values.drop_nulls().to_list()
    step = 10.0 ** math.floor(math.log10((max(known) - min(known)) / 5 or 1))
    return Between(
        column, round(step * math.floor(min(known) / step), 6), round(step * (math.floor(max(known) / step) + 1), 6)
    )


def _confidence(nats: float | None, passes: tuple[int, int] | None) -> Confidence:
    """What comes back on most passes is no accident of one drive."""
    seen, every = passes or (2, 2)
    if 3 * seen < every or (seen < 2 if nats is None else nats < -math.log(FALSE_ALARMS)):
        return "low"
    return (
        "high"
        if seen >= 2 and 2 * seen >= every and (nats or 0) >= (SURE_NATS if seen < 3 else SURE_NATS / 2)
        else "medium"
    )
