"""Adding radio causes to a method's judgement, in a diagnosis and in a check alike."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain

import numpy as np
import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from netwhy.causes.cause import Cause
from netwhy.causes.radio import Sector
from netwhy.causes.status import Known
from netwhy.causes.study import SKIPPED, CauseStatus, Judgement, Lead, RadioKind, Study
from netwhy.columns import Column
from netwhy.methods.radio.account import condition_shares
from netwhy.methods.radio.describing import Describer, UsualRows
from netwhy.methods.radio.layout import WIFI, RadioLayout, recognise
from netwhy.methods.radio.leads import OperatorLeads
from netwhy.methods.radio.marking import Marker, first_marker, marked, status
from netwhy.methods.radio.measurements import Measurer
from netwhy.methods.radio.merging import explained, hidden_by_symptoms, named, settled
from netwhy.methods.radio.relations import relation_leads
from netwhy.methods.radio.rows import RadioRows
from netwhy.methods.radio.sequence import DENSE_S
from netwhy.methods.radio.sites import JoinedSites
from netwhy.methods.radio.symptoms import norms_of
from netwhy.parts import LocalParts
from netwhy.settings import Settings
from netwhy.stats.frames import numbers

MOST_OPERATORS, MOST_SECTORS = 12, 3000
CARRIED_S = 5
_CANNOT_TELL = CauseStatus("not observed", "this data lacks the radio columns, or the site database, that showed it")

c = pl.col


class Radio(Struct, frozen=True):
    """The `Supplement` for a table with radio columns."""

    measurer: Measurer
    kept: list[pl.Expr]

    @classmethod
    def of(
        cls, sample: pl.DataFrame, kpi: str, columns: Sequence[Column], settings: Settings, sites: JoinedSites | None
    ) -> "Radio | None":
        layout = recognise(sample, columns, settings.given("ignored"))
        if not layout.is_radio:
            return None
        if sites:  # an antenna's model is no phone's
            layout = replace(layout, phones=[name for name in layout.phones if name not in sites.added])
        dropped = {column.name for column in columns if column.role in ("ignored", "twin")}
        read = [*layout.names, *([sites.key] if sites else [])]
        held = {name: f"netwhy:radio:{name}" for name in read if name in dropped}
        kept = {name: c(name) for name in held}
        if _is_by_message(sample, kpi, layout):
            time = layout.columns["time"]
            states = [column.name for column in columns if column.role in ("condition", "scope")]
            kept |= {name: _carried(name, time) for name in (*read, *states) if name not in (time, kpi)}
            kept[SKIPPED] = pl.when(c(kpi).is_null()).then(pl.lit(f"a message without {kpi}")).otherwise(SKIPPED)
        measurer = Measurer.of(layout, settings.radio, sites, held, sample)
        return cls(measurer, [values.alias(held.get(name, name)) for name, values in kept.items()])

    def judge(
        self, study: Study, by_method: Callable[[Sequence[Known]], Judgement], known: Sequence[Known], search: bool
    ) -> Judgement:
        own = {one.cause.id: one.cause for one in known if one.cause.radio and one.cause.radio.symptom}
        judgement = by_method([_as_the_method_knew(one) for one in known if one.cause.id not in own])
        rows = RadioRows(self.measurer, study, judgement.parts)
        return _Addition(rows, judgement).made(list(own.values()), search)

    def kind_of(self, rows: pl.DataFrame, others: pl.DataFrame) -> RadioKind | None:
        """What tells some of a study's rows from others, if radio does."""
        bad, good = (self.measurer.measure(frame).collect() for frame in (rows, others))
        return explained(bad, good, self.measurer, by_limits_only=False) if len(bad) else None


def _is_by_message(sample: pl.DataFrame, kpi: str, layout: RadioLayout) -> bool:
    """Whether the tool writes a row for each message, so that the rows with a KPI have no levels of their own."""
    signals = [one.serving["signal"] for one in layout.receivers if "signal" in one.serving]
    if not signals or "time" not in layout.columns or kpi not in sample.columns:
        return False
    heard, measured = pl.any_horizontal(c(signals).is_not_null()), c(kpi).is_not_null()
    both, levels, values = sample.select(both=(heard & measured).sum(), levels=heard.sum(), values=measured.sum()).row(
        0
    )
    return bool(2 * both < min(levels, values))


def _carried(name: str, time: str) -> pl.Expr:
    age = c(time) - pl.when(c(name).is_not_null()).then(time).forward_fill()
    return pl.when(age.dt.total_milliseconds().is_between(0, 1000 * CARRIED_S)).then(c(name).forward_fill())


def _as_the_method_knew(one: Known) -> Known:
    facts = one.cause.radio
    return replace(one, cause=replace(one.cause, kind=facts.method_kind)) if facts else one


class _Addition:
    """Radio's leads come after the method's. `markers` has those that hold rows, by their place among all."""

    def __init__(self, rows: RadioRows, judgement: Judgement) -> None:
        self.rows, self.sample, self.judgement = rows, rows.sample, judgement
        self.leads, self.statuses, self.notes = list(judgement.leads), dict(judgement.statuses), list(judgement.notes)
        self.markers: dict[int, Marker] = {}

    def made(self, known: Sequence[Cause], search: bool) -> Judgement:
        for cause in sorted(known, key=self._precedence):
            self._follow(cause)
        for lead in self._search() if search else ():
            if marker := self._marker(lead):
                self.markers[len(self.leads)] = marker
                self.leads.append(lead)
        held = self._holders()
        yielded, spent = settled(self.rows, self.leads, held)
        markers = {place: marker for place, marker in self.markers.items() if place not in spent}
        left = self.sample.filter(held.is_null() | held.is_in(list(spent)), "fair")
        usual = left.filter(c("cause").is_null())
        leads = [
            lead if lead.radio or lead.id or place in yielded else named(self.rows, lead, place, usual)
            for place, lead in enumerate(self.leads)
        ]
        parts = self.judgement.parts
        if markers:
            restored = hidden_by_symptoms(self.rows, leads, held)
            step = partial(marked, markers=markers, yielded=yielded, restored=restored)
            parts = parts.beside(self.rows.parts).map(step)  # type: ignore[arg-type]
        if search and not self.rows.of_counters and (markers or self.rows.is_excerpt):
            self.notes += self._wanting()
        return replace(
            self.judgement,
            parts=parts,
            leads=leads,
            statuses=self.statuses,
            notes=self.notes,
            condition_shares={} if self.rows.by_own_past else condition_shares(left, self.rows.study.kpi.sign),
            sectors=self._sectors(leads),
        )

    def _precedence(self, cause: Cause) -> tuple[bool, int, float]:
        """The order in which causes were found, so that a row which shows two goes to the same one again."""
        assert cause.radio
        order = [*self.rows.symptoms(cause.radio.norms).by_name, cause.radio.symptom]
        return cause.radio.by_target, order.index(cause.radio.symptom), -(cause.bits or 0)

    def _marker(self, lead: Lead) -> Marker | None:
        assert lead.radio
        return Marker.of(lead.terms, lead.radio, self.rows.symptoms(lead.radio.norms), self.rows.layout)

    def _holders(self) -> pl.Series:
        """For each row of the sample, the place of the radio lead that would hold it."""
        first = first_marker(self.sample.lazy(), list(self.markers.values()), len(self.sample))
        return pl.Series(list(self.markers), dtype=pl.Int32).gather(first)

    def _follow(self, cause: Cause) -> None:
        lead = Lead(cause.rule, cause.terms, id=cause.id, cells=cause.cells, radio=cause.radio, shared_rows=0, shown=[])
        marker = self._marker(lead)
        self.statuses[cause.id] = status(cause, marker, self.rows) if marker else _CANNOT_TELL
        if marker and self.statuses[cause.id].spells:
            self.markers[len(self.leads)] = marker
            own, facts = self.sample.filter(marker.shows), marker.facts
            usual = self.sample.filter(~marker.shows, c("operator") == facts.operator if facts.operator else True)
            describer = Describer(own, UsualRows(usual), self.sample, self.rows.symptoms(facts.norms), self.rows.layout)
            lead = replace(lead, shown=describer.evidence(facts.symptom or ""))
        self.leads.append(lead)

    def _search(self) -> list[Lead]:
        if self.rows.layout.name_of("target"):
            leads, unlisted = relation_leads(self.rows, [marker.shows for marker in self.markers.values()])
        else:
            leads, unlisted = self._by_operator()
        self.notes += [f"There are more {what} than are listed. Narrow the table with --where." for what in unlisted]
        return leads

    def _by_operator(self) -> tuple[list[Lead], list[str]]:
        # In counters, a cell's own past has the first word. In a log, the method's causes may yet give way.
        free = self.sample["cause"].is_null() | (not self.rows.of_counters)
        symptoms = pl.Series([lead.radio and lead.radio.symptom for lead in self.leads], dtype=pl.String)
        operators = self.sample.with_columns(open=free, known=symptoms.gather(self._holders())).partition_by("operator")
        operators.sort(key=lambda own: (-len(own), own["operator"][0]))
        finders = [
            OperatorLeads(own, self.rows.symptoms(norms_of(own.filter("fair"))), self.rows)
            for own in operators[:MOST_OPERATORS]
        ]
        leads = [*chain(*LocalParts(finders).gather(partial(OperatorLeads.find, several=len(operators) > 1)))]
        unlisted = ["operators, with radio causes of their own,"] * (len(operators) > MOST_OPERATORS)
        return leads, list(dict.fromkeys([*unlisted, *(what for finder in finders for what in finder.unlisted)]))

    def _wanting(self) -> list[str]:
        """What one more column or file would settle."""

        def has(*names: str) -> bool:
            return any(name in self.sample.columns and self.sample[name].count() for name in names)

        cellular = self.sample["generation"].max() != WIFI
        wants = {
            "SINR would tell interference from weak coverage": has("sinr"),
            "positions would place the causes": has("north"),
            "the serving cell or access point would name what to work on": has("cell"),
            "the neighbours' identities and levels would show late handovers and overlap": has("stronger"),
            "the neighbours' identities would name the cells that compete": has("rival") or not has("stronger"),
            f"{'resource blocks or ' * cellular}the load would show congestion": has("blocks", "load"),
            f"one phone's samples, at most {DENSE_S} s apart, would show ping-pong": self.rows.in_order,
            "a site database (--join) would show overshooting, crossed feeders and cells off the air": bool(
                self.rows.measurer.sites or not has("latitude") or not cellular
            ),
        }
        lacking = [want for want, met in wants.items() if not met]
        return [f"For more radio causes: {'; '.join(lacking)}."] if lacking else []

    def _sectors(self, leads: Sequence[Lead]) -> list[Sector]:
        """The cells that causes name, and then those nearest to the rows."""
        if not (sites := self.rows.measurer.sites):
            return []
        database = sites.database
        blamed = database.cells["name"].is_in([cell for lead in leads for cell in lead.cells]).to_numpy()
        if "latitude" not in self.sample.columns or self.rows.of_counters:
            return database.sectors(np.flatnonzero(blamed))
        points = self.sample.select("latitude", "longitude").drop_nulls()
        masts, _ = database.nearest_masts(*map(numbers, points.gather_every(len(points) // 2000 + 1)))
        near = np.isin(database.mast[:-1], masts) & ~blamed
        return database.sectors(np.concatenate([np.flatnonzero(blamed), np.flatnonzero(near)[:MOST_SECTORS]]))
