"""What is remembered from one check to the next: new causes, feedback, and the alerts that were sent.

It lies in a file beside the model, which a check never changes. Whoever changes it holds its lock from reading to
writing, so that overlapping runs lose nothing of each other's.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from datetime import date, datetime, timedelta
from operator import attrgetter
from pathlib import Path

import msgspec
from msgspec import Struct, structs

from netwhy.alerts import AlertLog
from netwhy.causes.cause import Cause
from netwhy.causes.matching import pair_causes
from netwhy.causes.status import Known
from netwhy.causes.study import Pending
from netwhy.errors import NetwhyError
from netwhy.files import locked
from netwhy.monitor import Clock, system_clock
from netwhy.pipeline.model import Model, Section, digest, model_file, read_model, with_pseudonyms
from netwhy.pipeline.stored import read_stored, write_stored
from netwhy.settings import AnyPath

STATE_FORMAT = 2
REMEMBERED_FOR = timedelta(days=90)  # a cause that is not in the model, has no feedback and holds no rows
LONGEST_TEXT = 200


class Entry(Struct, kw_only=True, omit_defaults=True):
    """A cause as it was first described, with its feedback. `cause.new` says that the model lacks it."""

    key: str  # its identity in alerts
    kpi: str
    group: str | None
    cause: Cause
    prevalence: float
    open: bool  # it went on when it was last observed
    seen_on: date  # the day of the last check in which it held rows
    gone_since: datetime | None = None  # in the data's time: from when on a check has found it fixed
    unconfirmed_until: datetime | None = None  # likewise: where it is doubtful, the last row that first showed it

    @property
    def has_feedback(self) -> bool:
        return bool(self.cause.name or self.cause.owner or self.cause.accepted)

    def belongs_to(self, section: Section) -> bool:
        return (self.kpi, self.group) == (section.kpi.name, section.group)


class State(Struct, kw_only=True):
    """The content of model.state.json."""

    format: int
    model: str  # its id
    last_id: int = 0  # the highest ever given, so that none is given twice
    entries: list[Entry] = []
    set_aside: list[Entry] = []  # feedback on causes that this model cannot follow, kept for one that can
    alerts: AlertLog = msgspec.field(default_factory=AlertLog)
    checked_until: datetime | None = None  # the end of the latest range that a check has asked a server for
    pending: dict[str, list[Pending]] = {}  # by section

    def of(self, section: Section) -> list[Entry]:
        return [entry for entry in self.entries if entry.belongs_to(section)]

    def known(self, section: Section) -> list[Known]:
        leads = {id_: place for place, id_ in section.classes.items()}
        return [Known(entry.cause, entry.prevalence, leads.get(entry.cause.id)) for entry in self.of(section)]

    def pending_in(self, section: Section) -> list[Pending]:
        return self.pending.get(_name(section), [])

    def hand_on(self, section: Section, fresh: Sequence[Pending], start: datetime | None) -> None:
        """Keep each subject's latest evidence, but none that ends before the `start` of the data just checked."""
        kept = [one for one in self.pending_in(section) if start is None or one.until > start]
        latest = {one.subject: one for one in sorted([*fresh, *kept], key=attrgetter("until"))}
        if latest or self.pending_in(section):
            self.pending[_name(section)] = list(latest.values())

    def add(self, section: Section, cause: Cause, prevalence: float, today: date) -> Entry:
        key = digest([self.model, section.kpi.name, section.group, cause.rule, cause.kind])
        entry = Entry(
            key=digest([key, cause.id]) if any(other.key == key for other in self.entries) else key,
            kpi=section.kpi.name,
            group=section.group,
            cause=structs.replace(cause, worst=[], status=None, status_reason=None),
            prevalence=prevalence,
            open=cause.still_happening is not False,
            seen_on=today,
        )
        self.entries.append(entry)
        self.last_id = max(self.last_id, cause.id)
        return entry

    def inherit(self, section: Section, heirs: Sequence[Entry]) -> None:
        """Give entries the feedback and the alert of the same faults among those that are set aside.

        An engineer's word is about a place, so it holds even where the fault there is now of another kind.
        """
        waiting = list(heirs)
        for any_kind in (False, True):
            earlier = [e for e in self.set_aside if e.belongs_to(section) and (e.has_feedback or not any_kind)]
            sides = (
                [structs.replace(entry.cause, kind=None) if any_kind else entry.cause for entry in side]
                for side in (waiting, earlier)
            )
            pairs = pair_causes(*sides)
            for heir, old in ((waiting[new], earlier[at]) for new, at in pairs.items()):
                heir.key, heir.open, heir.gone_since = old.key, old.open, old.gone_since
                latest = max(filter(None, [heir.cause.last_seen, old.cause.last_seen]), default=None)
                heir.cause = structs.replace(with_feedback(heir.cause, old.cause), last_seen=latest)
                self.set_aside.remove(old)
            waiting = [entry for place, entry in enumerate(waiting) if place not in pairs]

    def laid_over(self, model: Model) -> Model:
        """The model with all the causes and feedback that are remembered."""

        def updated(section: Section) -> Section:
            own = self.of(section)
            shares = {entry.cause.id: entry.prevalence for entry in own}
            return structs.replace(section, causes=[entry.cause for entry in own], prevalence=shares)

        return structs.replace(model, sections=[updated(section) for section in model.sections])


class Store(Struct, frozen=True):
    """A model's state file. Without a `path`, every reading starts afresh and nothing is written."""

    model: Model
    path: Path | None
    clock: Clock = system_clock

    @property
    def today(self) -> date:
        return self.clock().astimezone().date()

    def read(self) -> State:
        """The state, brought into line with the model."""
        stored = State(format=STATE_FORMAT, model=self.model.id)
        if self.path and self.path.exists():
            remedy = "Restore it, or delete it and lose the feedback and new causes that it holds."
            stored = read_stored(self.path, State, STATE_FORMAT, what="the state of `netwhy check`", remedy=remedy)
        for entry in stored.entries if stored.format == 1 else ():
            entry.cause = with_pseudonyms(entry.cause, self.model.settings)
        same_model, today = stored.model == self.model.id, self.today
        state = structs.replace(
            stored,
            format=STATE_FORMAT,
            model=self.model.id,
            last_id=stored.last_id if same_model else 0,
            entries=[],
            pending=stored.pending if same_model else {},
            set_aside=[*stored.entries, *stored.set_aside],
        )
        for section in self.model.sections:
            own = [state.add(section, cause, section.prevalence[cause.id], today) for cause in section.causes]
            state.inherit(section, own)
        followed = {entry.key for entry in stored.entries} if same_model else set()
        for section in self.model.sections:
            _follow_others(state, section, followed, today)
        state.set_aside = [entry for entry in state.set_aside if entry.has_feedback]
        for entry in state.entries:
            if entry.cause.accepted_until and entry.cause.accepted_until < today:
                entry.cause.accepted = entry.cause.accepted_until = None
        return state

    def write(self, state: State) -> None:
        if self.path:
            write_stored(self.path, state)

    @contextmanager
    def changing(self) -> Iterator[State]:
        """The state under its lock. It is written if the block ends without an error."""
        with locked(self.path) if self.path else nullcontext():
            state = self.read()
            yield state
            self.write(state)


def state_file(model: AnyPath, state: AnyPath | None = None) -> Path:
    return Path(state).expanduser() if state else model_file(model).with_suffix(".state.json")


def open_store(model: Model | AnyPath, state: AnyPath | None = None, clock: Clock = system_clock) -> Store:
    """The store in `state`, or else beside the model's file. A model that is given in memory has none of its own."""
    if isinstance(model, Model):
        return Store(model, Path(state).expanduser() if state else None, clock)
    return Store(read_model(model), state_file(model, state), clock)


def load(path: AnyPath, *, state: AnyPath | None = None, clock: Clock = system_clock) -> Model:
    """A saved model, with the feedback on it and the causes that checks have found since."""
    store = open_store(path, state, clock)
    return store.read().laid_over(store.model)


def give_feedback(
    model: AnyPath,
    cause: int,
    *,
    name: str | None = None,
    owner: str | None = None,
    accept: str | None = None,
    until: date | None = None,
    state: AnyPath | None = None,
    clock: Clock = system_clock,
) -> None:
    """Give a cause of a saved model a name or an owner, or `accept` it for a reason, perhaps `until` a last day.

    What is left out stays as it is, and an empty text removes it.
    """
    store = open_store(model, state, clock)
    if until and not (accept or "").strip():
        raise NetwhyError("--until is the last day of an acceptance. Give --accept with a reason too.")
    if until and until < store.today:
        raise NetwhyError(f"{until} is in the past. Give the last day on which the cause is to be accepted.")
    said = {"name": name, "owner": owner, "accepted": accept}
    if any(len(text or "") > LONGEST_TEXT for text in said.values()):
        raise NetwhyError(f"A name, an owner or a reason may have {LONGEST_TEXT} characters. Shorten it.")
    with store.changing() as now:
        meant = now.laid_over(store.model).cause(cause)
        for field, text in said.items():
            if text is not None:
                setattr(meant, field, text.strip() or None)
        if accept is not None:
            meant.accepted_until = until
        if until:
            meant.accepted = f"{meant.accepted} (until {until})"


def with_feedback(cause: Cause, source: Cause) -> Cause:
    return structs.replace(
        cause, name=source.name, owner=source.owner, accepted=source.accepted, accepted_until=source.accepted_until
    )


def _follow_others(state: State, section: Section, followed: set[str], today: date) -> None:
    """Go on with causes that the model lacks: those lately `followed` under it, and those with feedback."""
    for entry in [entry for entry in state.set_aside if entry.belongs_to(section)]:
        if entry.key in followed:
            wanted = entry.has_feedback or today - entry.seen_on <= REMEMBERED_FOR
        else:
            wanted = entry.has_feedback and _can_select(entry.cause, section)
        if wanted:
            keeps_id = entry.key in followed and all(other.cause.id != entry.cause.id for other in state.entries)
            entry.cause = structs.replace(entry.cause, id=entry.cause.id if keeps_id else state.last_id + 1, new=True)
            state.set_aside.remove(entry)
            state.entries.append(entry)
            state.last_id = max(state.last_id, entry.cause.id)


def _name(section: Section) -> str:
    return ", ".join(filter(None, [section.kpi.name, section.group]))


def _can_select(cause: Cause, section: Section) -> bool:
    usable = [column.name for column in section.columns if column.role not in ("ignored", "twin")]
    return bool(cause.terms) and all(name in usable for term in cause.terms for name in term.columns)
