"""Following known causes: each is given its periods in fresh data, and a status.

The fresh data may be long, and overlap that in which a cause was found. So it is cut where the cause was last seen and
where its elements have episodes, and each stretch is weighed alone. What the search would report of those elements is
the known cause, and needs no second proof.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import partial
from itertools import pairwise

import numpy as np
import polars as pl

from netwhy.causes.cause import Cause
from netwhy.causes.status import SURE, WEAKENED, Known, RuleParts, StatusDecision, decide_status
from netwhy.causes.study import CauseStatus, Study
from netwhy.causes.terms import During, moment
from netwhy.methods.counters.clock import Clock, Grid, runs
from netwhy.methods.counters.count_model import ASLEEP, quality_of
from netwhy.methods.counters.detection import log_ratios
from netwhy.methods.counters.faults import Fault
from netwhy.methods.counters.grouping import FEWEST_RECURRING, FallGrouping, Grouping, SilenceGrouping
from netwhy.methods.counters.panel import (
    ELEMENT,
    JUDGED,
    Panel,
    coverage,
    joined,
    overlap,
    stacked,
    without,
)
from netwhy.render.text import count

KNOWN = 20.0  # nats: a cause that was proved before needs no proof again
SURE_PAUSES = 2  # of a recurring cause's longest, after which it is fixed
LOOKS_LIKE = WEAKENED / 2  # of a cause's shift: a fall that is nearer to the weakened cause than to none


def spans_in_reach(panel: Panel, cause: Cause, study: Study) -> pl.DataFrame:
    """The spans in which a known cause could show: its elements, from its start on, also after an earlier end."""
    parts = RuleParts.of(cause.terms, study.columns)
    return panel.select((*parts.place, *parts.onset)) if panel.can_select(cause.terms) else stacked([])


def follow(
    known: Sequence[Known],
    in_reach: Mapping[int, pl.DataFrame],
    study: Study,
    fallen: FallGrouping,
    silent: SilenceGrouping,
) -> dict[int, CauseStatus]:
    """Add the known causes to the groupings' faults. One whose rule needs a row's own evidence gets no status.

    Those that go on come first, the narrowest leading. One that has ended does not come back in another's rows.
    """
    leanings = {one.subject: one.sums[0] for one in study.pending if one.until == fallen.clock.start}
    causes = sorted((one.cause for one in known), key=lambda c: (c.still_happening is False, len(in_reach[c.id])))
    statuses = {}
    for grouping in fallen, silent:
        own = [(cause, _shift(cause, fallen)) for cause in causes if cause.silent == grouping.silent]
        claims = [_until(in_reach[cause.id], _end_on_record(cause, fallen.clock)) for cause, _ in own]
        for place, (cause, shift) in enumerate(own):
            spans = in_reach[cause.id]
            if cause.still_happening is False or _end(cause):
                alike = (held for held, (_, deep) in zip(claims, own, strict=True) if deep >= LOOKS_LIKE * shift)
                spans = joined(pl.concat([without(spans, pl.concat(alike)), claims[place]]))
            if spans.is_empty():
                why = (
                    "other causes hold its rows"
                    if len(in_reach[cause.id])
                    else "this data has no row that it could hold"
                )
                present, status = np.zeros(0, bool), CauseStatus("not observed", why)
            elif cause.silent:
                present, status = _silence(spans, silent)
            else:
                present, status = _fall(cause, spans, shift, fallen, leanings.get(f"cause {cause.id}", 0))
            claims[place] = held = overlap(spans, *runs(present[None])[1:])
            kind = cause.kind or "lasting change"
            grouping.take(Fault(cause.terms, held, kind, shift, KNOWN, cause.silent, cause.id))
            if fallen.panel.can_select(cause.terms):
                statuses[cause.id] = status
    return statuses


def _shift(cause: Cause, fallen: FallGrouping) -> float:
    if cause.silent:
        return ASLEEP
    count_model = fallen.count_model
    shift = quality_of(cause.cost.expected, count_model) - quality_of(cause.cost.observed, count_model)
    return float(np.clip(shift, count_model.least_shift, 5))


def _end(cause: Cause) -> datetime | None:
    return next((term.end for term in cause.terms if isinstance(term, During)), None)


def _end_on_record(cause: Cause, clock: Clock) -> int:
    """The period up to which it is known to have lasted: its rule's end, or else where it was last seen."""
    return _period_at(_end(cause), clock) if _end(cause) else _unseen_from(cause, clock)


def _unseen_from(cause: Cause, clock: Clock) -> int:
    return _period_at(cause.last_seen and cause.last_seen + clock.period, clock)


def _period_at(time: datetime | None, clock: Clock) -> int:
    return min(max(round((time - clock.start) / clock.period), 0), clock.length) if time else 0


def _until(spans: pl.DataFrame, end: int) -> pl.DataFrame:
    return overlap(spans, np.array([0]), np.array([end]))


def _in_episodes(grouping: Grouping, spans: pl.DataFrame, chosen: Grid | bool = True) -> Grid:
    """The periods in which most of these elements have one of the `chosen` episodes."""
    shared, _ = grouping.overlaps(spans)
    own = grouping.episodes.filter(grouping.free & chosen & (shared > 0))
    own = without(spans, without(spans, own))
    return np.asarray(2 * coverage(own, grouping.clock.length) > coverage(spans, grouping.clock.length))


def _fall(
    cause: Cause, spans: pl.DataFrame, shift: float, fallen: FallGrouping, leaning: float
) -> tuple[Grid, CauseStatus]:
    """Where these periods cannot tell, but lean the way that those of the checks before did, they count together."""
    clock, on_record = fallen.clock, _end_on_record(cause, fallen.clock)
    alike = (fallen.shifts >= LOOKS_LIKE * shift) & fallen.no_deeper_than(shift)
    present = _in_episodes(fallen, spans, alike | (fallen.starts < on_record) | (cause.kind == "recurring"))
    edges = np.unique([0, on_record, clock.length, *np.hstack(runs(present[None])[1:])])
    nats = fallen.screened.total(partial(log_ratios, spans=spans, shift=WEAKENED * shift, edges=edges))
    periods = f"in this data ({count(clock.length, 'period')})"
    for start, end in pairwise(edges):
        own = decide_status(nats[start:end])
        if own.status == "not observed" and len(edges) == 2 and not present.any() and nats.sum() * leaning > 0:
            nats, periods = nats + leaning / clock.length, "in this data and before it"
            own = decide_status(nats)
        for spell in own.spells if not present[start] else ():
            present[start:end][spell] = True
        if own.status == "not observed" and end <= on_record and cause.kind != "recurring":
            present[start:end] |= nats[start:end].sum() > 0
    decision, subject = _decided(cause, present, nats, clock), _subject(spans)
    since = f"since {moment(clock.at(decision.since))}" if decision.since else periods
    rest = f"the data {since}" if decision.since else "this data"
    reason, leaning = {
        "ongoing": (
            "it comes and goes" if decision.intermittent else f"{subject} been worse than expected {since}",
            SURE,
        ),
        "fixed": (f"{subject} been as expected {since}", -SURE),
        "not observed": (
            "it has paused for nearly as long before"
            if decision.intermittent
            else f"{rest} is too little to tell; the next check adds to it",
            float(nats[decision.since :].sum()),
        ),
    }[decision.status]
    return present, CauseStatus(decision.status, reason, leaning=leaning)


def _decided(cause: Cause, present: Grid, nats: Grid, clock: Clock) -> StatusDecision:
    """The status, from the periods in which the cause is `present` and from those that follow the last of them."""
    _, starts, ends = runs(present[None])
    if present[-1]:
        return StatusDecision("ongoing", since=int(starts[-1]))
    end = int(ends.max(initial=0))
    if end and cause.still_happening is False and end <= _unseen_from(cause, clock):
        return StatusDecision("fixed", since=end)
    recurs = cause.kind == "recurring" or len(starts) >= FEWEST_RECURRING
    pause = max((starts[1:] - ends[:-1]).max(initial=0), cause.longest_pause_s / clock.period.total_seconds())
    last = end or ((cause.last_seen - clock.start) / clock.period + 1 if cause.last_seen else -np.inf)
    if recurs and (end or (cause.still_happening and pause)) and clock.length - last <= SURE_PAUSES * pause:
        return StatusDecision("ongoing" if end else "not observed", intermittent=True)
    if nats[end:].sum() <= -SURE:
        return StatusDecision("fixed", since=end)
    if end and nats[end:].sum() >= 0:
        return StatusDecision("ongoing", since=int(starts[-1]), intermittent=recurs)
    return StatusDecision("not observed", since=end)


def _silence(spans: pl.DataFrame, silent: SilenceGrouping) -> tuple[Grid, CauseStatus]:
    clock, subject, present = silent.clock, _subject(spans), _in_episodes(silent, spans)
    heard = silent.panel.blocks.total(lambda block: int((block.state[block.within(spans)] == JUDGED).sum()))
    present |= not heard and coverage(spans, clock.length) > 0
    _, starts, ends = runs(present[None])
    if present[-1]:
        return present, CauseStatus(
            "ongoing", f"{subject} had no value for {count(clock.length - starts[-1], 'period')}"
        )
    since = f" since {moment(clock.at(ends[-1]))}" if len(ends) else ""
    return present, CauseStatus("fixed", f"{subject} reported {'again' if since else count(heard, 'row')}{since}")


def _subject(spans: pl.DataFrame) -> str:
    elements = spans[ELEMENT].n_unique()
    return "it has" if elements == 1 else f"its {elements:,} elements have"
