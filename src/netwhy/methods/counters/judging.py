"""The faults in a table that is compared with a baseline, for a diagnosis and a check alike.

A known cause is given its periods first, and a status: it goes on, it is fixed, or these periods cannot tell.
"""

from collections.abc import Mapping, Sequence
from functools import partial

import polars as pl
from msgspec import Struct, field
from msgspec.structs import replace

from netwhy.causes.status import Known, statuses_by_share
from netwhy.causes.study import CauseStatus, Judgement, Pending, Study
from netwhy.methods.counters.baseline import unusual_movement
from netwhy.methods.counters.clock import Grid
from netwhy.methods.counters.detection import Network, Screened
from netwhy.methods.counters.false_alarms import credible_falls, holiday_note, is_local_holiday, network_notes
from netwhy.methods.counters.faults import Fault, Namer
from netwhy.methods.counters.following import follow
from netwhy.methods.counters.grouping import FallGrouping, SilenceGrouping
from netwhy.methods.counters.marking import Expected, judgement_of, lowered
from netwhy.methods.counters.panel import Panel, stacked
from netwhy.methods.counters.silence import Silences
from netwhy.methods.counters.weak_faults import gather_daily, gather_weak_groups, scattered_faults
from netwhy.parts import Parts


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
    notes = [
        *evaluation.notes,
        *network_notes(unusual, collected, panel.clock, network.count_model),
        *map(holiday_note, holidays),
    ]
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
    statuses = follow(known, table.in_reach, study, fallen, silent)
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
