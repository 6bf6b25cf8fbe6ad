"""Following a cause from check to check: its status, its id, its feedback, and whether it should alert."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime, time, timedelta

import polars as pl
from msgspec.structs import replace

from netwhy.alerts import Watched
from netwhy.causes.assembly import importance, renumbered
from netwhy.causes.cause import Cause, Findings
from netwhy.causes.incidents import one_cause_each, with_shared_ids
from netwhy.causes.matching import pair_causes
from netwhy.causes.status import prevalence
from netwhy.causes.study import ends_of, scope_of_kind
from netwhy.causes.terms import During, moment
from netwhy.errors import NetwhyError
from netwhy.monitor.store import Entry, State, Store, with_feedback
from netwhy.pipeline.model import Section

Span = tuple[datetime | None, datetime | None]  # the times of the first row and of the last
FURTHEST_AHEAD = timedelta(days=31)  # of both today and the data's start; a later time comes from a wrong clock


def _first_found(cause: Cause) -> Cause:
    over = any(isinstance(term, During) and term.end for term in cause.terms)
    reason = "it came and went within this data" if over else "first found in this data"
    return replace(
        cause,
        new=True,
        still_happening=not over,
        status="fixed" if over else "ongoing",
        status_reason=reason + ("; it alerts only if later rows confirm it" if _is_doubtful(cause) else ""),
    )


def record(
    store: Store, several: Sequence[Findings], remember: bool, must: bool, until: datetime | None
) -> tuple[State, list[Findings], list[Watched]]:
    """Enter a check in the state as it is now. Where that cannot be written, say so, and fail only if it `must`."""
    notes = []
    if remember:
        try:
            with store.changing() as state:
                state.checked_until = max(filter(None, [state.checked_until, until]), default=None)
                return state, *_enter(state, store.model.sections, several, store.today)
        except NetwhyError as error:
            if must:
                raise
            notes = [f"{error} As it is, this check is not remembered; --state names a place."]
    state = store.read()
    entered, watched = _enter(state, store.model.sections, several, store.today)
    entered[0].notes += notes
    return state, entered, watched


def _enter(
    state: State, sections: Sequence[Section], several: Sequence[Findings], today: date
) -> tuple[list[Findings], list[Watched]]:
    """Enter the findings in the state, which gives new causes their ids and all of them their feedback."""
    several = [replace(one, causes=[c if c.status else _first_found(c) for c in one.causes]) for one in several]
    pairs = list(zip(sections, one_cause_each(several, importance), strict=True))
    for section, findings in pairs:
        state.hand_on(section, findings.pending, _span(findings)[0])
    entries = [_entries(state.of(section), findings.causes) for section, findings in pairs]
    found = [(cause, at) for at, (_, one) in enumerate(pairs) for cause in one.causes if cause.id not in entries[at]]
    for cause, at in sorted(found, key=lambda pair: -importance(pair[0])):
        section, findings = pairs[at]
        unannounced = replace(cause, id=state.last_id + 1, last_seen=None, still_happening=False)
        entries[at][cause.id] = state.add(section, unannounced, prevalence(findings, cause), today)
        state.inherit(section, [entries[at][cause.id]])
    followed = [_followed(findings, own, today) for (_, findings), own in zip(pairs, entries, strict=True)]
    return with_shared_ids([findings for findings, _ in followed]), [one for _, watched in followed for one in watched]


def _entries(remembered: Sequence[Entry], causes: Sequence[Cause]) -> dict[int, Entry]:
    """By the causes' ids. One that is new to this check has an entry if another check has found it meanwhile."""
    known_first = sorted(causes, key=lambda cause: (cause.new, cause.id))
    pairs = pair_causes(known_first, [entry.cause for entry in remembered])
    return {known_first[place].id: remembered[at] for place, at in pairs.items()}


def _followed(findings: Findings, by_id: Mapping[int, Entry], today: date) -> tuple[Findings, list[Watched]]:
    entries = [by_id[cause.id] for cause in findings.causes]
    findings = renumbered(findings, {id_: entry.cause.id for id_, entry in by_id.items()})
    span = _span(findings)
    horizon = max(filter(None, [span[0], datetime.combine(today, time())])) + FURTHEST_AHEAD
    for entry in entries:
        entry.cause.last_seen = _credible(entry.cause.last_seen, horizon)
    # A cause that the model lacks is listed until a check has reported its end.
    watched = [
        _watched(entry, _in_time(cause, entry, span), findings, span[0], horizon, today)
        for cause, entry in zip(findings.causes, entries, strict=True)
        if cause.occurs or entry.open or not entry.cause.new
    ]
    return replace(findings, causes=[one.cause for one in watched]), watched


def _credible(seen: datetime | None, horizon: datetime) -> datetime | None:
    """One row dated years ahead would otherwise make all real data old: nothing could be fixed, or come back."""
    return seen if seen and seen <= horizon else None


def _span(findings: Findings) -> Span:
    name = scope_of_kind(findings.columns, "time")
    return ends_of(findings.judged, pl.col(name)) if name else (None, None)


def _in_time(cause: Cause, entry: Entry, span: Span) -> Cause:
    """Data from before a cause was last seen cannot say that it is fixed."""
    end, seen = span[1], entry.cause.last_seen
    if cause.status != "fixed" or not (entry.open and end and seen and end < seen):
        return cause
    reason = f"this data ends at {moment(end)}, and it was still seen at {moment(seen)}"
    return replace(cause, status="not observed", status_reason=reason, still_happening=None)


def _watched(
    entry: Entry, cause: Cause, findings: Findings, start: datetime | None, horizon: datetime, today: date
) -> Watched:
    """Bring the entry up to date, and say what becomes of the cause's alert."""
    seen = _credible(cause.last_seen, horizon)
    latest = max(filter(None, [entry.cause.last_seen, seen]), default=None)
    came_and_went = not entry.open and latest != entry.cause.last_seen and cause.shows_by_rows
    outdated = bool(entry.gone_since and seen and seen <= entry.gone_since)
    if outdated and cause.status == "ongoing":
        cause = replace(cause, status_reason=f"{cause.status_reason}; later data has shown it fixed")
    goes_on = cause.status == "ongoing" and not outdated
    if doubtful := cause.new and _is_doubtful(cause):
        entry.unconfirmed_until = seen
    unconfirmed = doubtful or bool(entry.unconfirmed_until and seen and seen <= entry.unconfirmed_until)
    alarming = (goes_on or (came_and_went and not outdated)) and not unconfirmed
    waiting = cause.status == "not observed" and entry.open
    if cause.status == "fixed" and not outdated:
        entry.gone_since = max(filter(None, [entry.gone_since, seen, start]), default=None)
    elif goes_on:
        entry.gone_since = None
    entry.open = entry.cause.still_happening = goes_on or waiting
    entry.cause.last_seen = latest
    if cause.occurs:
        entry.seen_on = today
    cause = replace(with_feedback(cause, entry.cause), new=entry.cause.new and cause.occurs)
    heeded = not cause.accepted
    return Watched(entry.key, findings.kpi, findings.group, cause, alarming and heeded, waiting and heeded)


def _is_doubtful(cause: Cause) -> bool:
    """A search that runs every day would now and then wake a team with what chance has made."""
    return cause.bits is not None and cause.confidence == "low"
