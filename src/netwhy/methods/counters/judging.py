"""The faults in a table that is compared with a baseline, for a diagnosis and a check alike.

A known cause is given its periods first, and a status: it goes on, it is fixed, or these periods cannot tell.
"""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import polars as pl
from msgspec import Struct, field
from msgspec.structs import replace

from netwhy.causes.cause import Cause
from netwhy.causes.status import SURE, WEAKENED, Known, RuleParts, decide_status, statuses_by_share
from netwhy.causes.study import CauseStatus, Judgement, Pending, Study
from netwhy.causes.terms import moment
from netwhy.methods.counters.baseline import unusual_movement
from netwhy.methods.counters.clock import Grid
from netwhy.methods.counters.count_model import quality_of
from netwhy.methods.counters.detection import Network, Screened, log_ratios
from netwhy.methods.counters.false_alarms import credible_falls, holiday_note, is_local_holiday, network_notes
from netwhy.methods.counters.faults import Fault, Namer
from netwhy.methods.counters.grouping import FallGrouping, Grouping, SilenceGrouping
from netwhy.methods.counters.marking import Expected, judgement_of, lowered
from netwhy.methods.counters.panel import ELEMENT, END, JUDGED, START, Panel, stacked
from netwhy.methods.counters.silence import Silences
from netwhy.methods.counters.weak_faults import gather_daily, gather_weak_groups, scattered_faults
from netwhy.parts import Parts
from netwhy.render.text import count
from netwhy.stats.robust import median

Window = tuple[int, int] | None  # the periods in which it shows, if any
KNOWN = 20.0  # nats: a cause that was proved before needs no proof again


class ScreenedTable(Struct, frozen=True):
    """A table's series against a baseline."""

    study: Study
    panel: Panel
    namer: Namer
    network: Network
    screened: Parts[Screened]
    sample: Screened
    silences: Silences
    is_stored: bool = False  # the baseline was learned from other rows
    in_reach: Mapping[int, pl.DataFrame] = field(default_factory=dict)  # of the known causes, by id


class Evaluation(Struct, frozen=True):
    """What `judge` starts from, whether the baseline was learned from this table or stored."""

    study: Study
    panel: Panel
    network: Network
    expected: Parts[Expected]
    collected: Grid  # by period
    faults: ScreenedTable | list[Fault]  # where to find them, unless fitting had to find them already
    usual_movement: Grid | None = None  # the network's, where a model knows it
    notes: list[str] = field(default_factory=list)
    suspects: Sequence[Pending] = ()


def judge(evaluation: Evaluation, known: Sequence[Known], search: bool) -> Judgement:
    study, panel, network, collected = evaluation.study, evaluation.panel, evaluation.network, evaluation.collected
    found, statuses = evaluation.faults, dict[int, CauseStatus]()
    if isinstance(found, ScreenedTable):
        found, statuses = find_faults(found, known, search)
    is_stored = evaluation.usual_movement is not None
    holidays = [one for one in found if not one.id and is_local_holiday(one, network, study.columns, is_stored)]
    expected = evaluation.expected.spend(partial(lowered, faults=holidays))
    judgement = judgement_of(study, panel, network, expected, [one for one in found if one not in holidays], collected)
    unusual = unusual_movement(network.movement[0], panel.clock, evaluation.usual_movement)
    notes = [*evaluation.notes, *network_notes(unusual, collected, panel.clock), *map(holiday_note, holidays)]
    statuses |= statuses_by_share(study, judgement, [one for one in known if one.cause.id not in statuses])
    until = panel.clock.at(panel.clock.length)
    leanings = (
        Pending(f"cause {id_}", until, (round(one.leaning, 2),)) for id_, one in statuses.items() if one.leaning
    )
    pending = [*evaluation.suspects, *leanings]
    return replace(judgement, notes=notes + judgement.notes, statuses=statuses, pending=pending)


def find_faults(
    table: ScreenedTable, known: Sequence[Known], search: bool
) -> tuple[list[Fault], dict[int, CauseStatus]]:
    """The `known` causes with their statuses and, with `search`, the faults that those leave unexplained."""
    study, panel, namer, screened = table.study, table.panel, table.namer, table.screened
    count_model = table.network.count_model
    falls = credible_falls(screened, table.sample, table.network, study.columns)
    fallen = FallGrouping(panel, namer, falls, screened, count_model)
    silent = SilenceGrouping(panel, namer, table.silences.spans)
    in_reach, statuses = table.in_reach, {}
    before = {one.subject: one.sums[0] for one in study.pending if one.until == panel.clock.start}
    for one in sorted(known, key=lambda one: len(in_reach[one.cause.id])):
        if status := _follow(one.cause, in_reach[one.cause.id], fallen, silent, before.get(f"cause {one.cause.id}", 0)):
            statuses[one.cause.id] = status
    if search:
        fallen.gather_changes()
        fallen.gather_wide(table.network.wide_falls)
        gather_daily(fallen)
        fallen.gather_flapping()
        fallen.gather_groups()
        gather_weak_groups(fallen, table.is_stored)
        fallen.gather_singles()
        held = stacked([fault.spans for fault in fallen.faults])
        fallen.faults += scattered_faults(study, panel, screened, held, count_model)
        silent.gather_flapping()
        silent.gather_groups()
        silent.gather_singles()
    return [*fallen.faults, *silent.faults], statuses


def spans_in_reach(panel: Panel, cause: Cause, study: Study) -> pl.DataFrame:
    """The spans in which a known cause could show: its elements, from its start on, also after an earlier end."""
    parts = RuleParts.of(cause.terms, study.columns)
    return panel.select((*parts.place, *parts.onset)) if panel.can_select(cause.terms) else stacked([])


def _follow(
    cause: Cause, spans: pl.DataFrame, fallen: FallGrouping, silent: SilenceGrouping, leaning: float
) -> CauseStatus | None:
    """Give a known cause the periods in which it shows, and say how it stands; None where only its rows can tell."""
    grouping: Grouping = silent if cause.silent else fallen
    count_model, clock = fallen.count_model, fallen.clock
    shift = quality_of(cause.cost.expected, count_model) - quality_of(cause.cost.observed, count_model)
    shift = float(np.clip(shift, count_model.least_shift, 5))
    if spans.is_empty():
        window, status = None, CauseStatus("not observed", "this data has none of its elements")
    else:
        window, status = _silence(spans, silent) if cause.silent else _fall(spans, shift, fallen, leaning)
    held = spans.clear()
    if window:
        held = spans.with_columns(pl.col(START, END).clip(*window)).filter(pl.col(START) < pl.col(END))
        edges = clock.at(window[0]) if window[0] else None, clock.at(window[1]) if window[1] < clock.length else None
        status = replace(status, spells=(edges,))
    grouping.take(Fault(cause.terms, held, cause.kind or "lasting change", shift, KNOWN, cause.silent, cause.id))
    return status if fallen.panel.can_select(cause.terms) else None


def _window_of_episodes(grouping: Grouping, spans: pl.DataFrame) -> Window:
    """From the first to the last of its elements' episodes, if most of the elements have any."""
    shared, _ = grouping.overlaps(spans)
    own = grouping.episodes.filter(grouping.free & (shared > 0)).group_by(ELEMENT).agg(pl.min(START), pl.max(END))
    if len(own) <= spans[ELEMENT].n_unique() / 2:
        return None
    return int(median(own[START].to_numpy())), int(median(own[END].to_numpy()))


def _fall(spans: pl.DataFrame, shift: float, fallen: FallGrouping, leaning: float) -> tuple[Window, CauseStatus]:
    """Where these periods cannot tell, but lean the way that those of the checks before did, they count together."""
    clock, subject = fallen.clock, _subject(spans)
    nats = fallen.screened.total(partial(log_ratios, spans=spans, shift=WEAKENED * shift))
    decision, periods = decide_status(nats), f"in this data ({count(clock.length, 'period')})"
    if decision.status == "not observed" and nats.sum() * leaning > 0:
        nats = nats + leaning / clock.length
        decision, periods = decide_status(nats), "in this data and before it"
    since = f"since {moment(clock.at(decision.since))}" if decision.since else periods
    reason, leaning = {
        "ongoing": (
            "it comes and goes" if decision.intermittent else f"{subject} been worse than expected {since}",
            SURE,
        ),
        "fixed": (f"{subject} been as expected {since}", -SURE),
        "not observed": ("this data is too little to tell; the next check adds to it", float(nats.sum())),
    }[decision.status]
    window = (decision.spells[0].start, decision.spells[-1].stop) if decision.spells else None
    return window, CauseStatus(decision.status, reason, leaning=leaning)


def _silence(spans: pl.DataFrame, silent: SilenceGrouping) -> tuple[Window, CauseStatus]:
    window = _window_of_episodes(silent, spans)
    clock, subject = silent.clock, _subject(spans)
    heard = silent.panel.blocks.total(lambda block: int((block.state[block.within(spans)] == JUDGED).sum()))
    if not heard or (window and window[1] == clock.length):
        start = window[0] if window else 0
        return (start, clock.length), CauseStatus(
            "ongoing", f"{subject} had no value for {count(clock.length - start, 'period')}"
        )
    since = f" since {moment(clock.at(window[1]))}" if window else ""
    return window, CauseStatus("fixed", f"{subject} reported {count(heard, 'row')}{since}")


def _subject(spans: pl.DataFrame) -> str:
    elements = spans[ELEMENT].n_unique()
    return "it has" if elements == 1 else f"its {elements:,} elements have"
