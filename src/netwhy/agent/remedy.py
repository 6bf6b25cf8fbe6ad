"""Running remedies: within a budget, with a share withheld at random, and never twice on the same station."""

import json
import logging
import math
import random
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from netwhy.agent.commands import TIMEOUT, CommandError
from netwhy.agent.device import Device, Reading
from netwhy.agent.protocol import Activity, Decision, encode
from netwhy.agent.settings import PLACEHOLDER, AgentSettings
from netwhy.agent.steering import Move
from netwhy.errors import NetwhyError
from netwhy.files import write_text
from netwhy.validation import build

HOUR = 3600
AFTER_REQUEST = HOUR  # a station is left alone for so long: asking again and again harms users
AFTER_REFUSAL = 24 * HOUR
MOST_REMEMBERED = 2000  # stations

log = logging.getLogger(__name__)


@dataclass
class Ledger:
    """What must outlast a restart."""

    times: list[float] = field(default_factory=list)  # of the last hour's remedies
    spared: dict[str, float] = field(default_factory=dict)  # until when each station is left alone
    stopped: str = ""  # why the controller has stopped the remedies
    saved_at: float | None = None
    withheld_until: float | None = None  # the end of the pause after a withheld remedy

    @classmethod
    def read(cls, file: Path, now: float) -> "Ledger":
        """The ledger as if it had been saved just now: a stop cannot be told from a jump of the clock."""
        try:
            old = build(cls, json.loads(file.read_bytes()))
        except (OSError, ValueError):
            return cls()
        shift = 0 if old.saved_at is None else now - old.saved_at
        spared = {station: until + shift for station, until in old.spared.items()}
        withheld_until = None if old.withheld_until is None else old.withheld_until + shift
        return cls([min(time + shift, now) for time in old.times], spared, old.stopped, now, withheld_until)

    def withholds(self, now: float) -> bool:
        return self.withheld_until is not None and now < self.withheld_until


class _Request(NamedTuple):
    time: float
    command: list[str]


def _canonical(station: str) -> str:
    """A MAC address is written with colons, with dashes (Windows), with dots (Cisco) or bare."""
    bare = re.sub("[:.-]", "", station.lower())
    return bare if re.fullmatch("[0-9a-f]{12}", bare) else station.lower()


def fill(template: list[str], **values: str) -> list[str]:
    """The command with its placeholders filled in. Other braces, as in JSON, stay.

    >>> fill(["move", '{"addr":"{station}"}'], station="02:00:00:00:00:01")
    ['move', '{"addr":"02:00:00:00:00:01"}']
    """
    return [PLACEHOLDER.sub(lambda found: values[found[1]], word) for word in template]


def next_allowed(times: list[float], per_hour: int, cooldown: float) -> float:
    """When the next remedy may run, after those at `times` within the last hour.

    Once half of the budget is spent, the rest is spread evenly over what remains of that hour.

    >>> [next_allowed(times, per_hour=6, cooldown=300) for times in ([0, 300], [0, 300, 600])]
    [600, 1350.0]
    """
    left = per_hour - len(times)
    if left <= 0:
        return times[-per_hour] + HOUR
    even = (times[0] + HOUR - times[-1]) / (left + 1) if cooldown and left <= len(times) else 0
    return times[-1] + max(cooldown, even)


class Remedy:
    """The configured command, its limits, and what came of it."""

    def __init__(self, settings: AgentSettings, device: Device, file: Path, chance: random.Random) -> None:
        self.activity = Activity()  # since the last batch
        self.failure = ""  # until a later remedy has worked
        self._settings = settings
        self._limits = settings.remedy
        self._device = device
        self._file = file
        self._chance = chance
        self._ledger = Ledger()
        self._never = set(map(_canonical, self._limits.never_steer))
        self._reading = Reading()
        self._awaited: dict[str, _Request] = {}  # by station
        self._cleared_at = math.inf  # by when a later remedy would have failed too

    def restore(self, now: float) -> None:
        """Take up the ledger of the last run."""
        self._ledger = Ledger.read(self._file, now)

    def save(self, now: float) -> bool:
        """Write the ledger, if there is anything to remember or to forget, and say whether that worked."""
        ledger = self._ledger
        ledger.times = [time for time in ledger.times if now - time < HOUR]
        ledger.spared = dict([each for each in ledger.spared.items() if each[1] > now][-MOST_REMEMBERED:])
        ledger.withheld_until = ledger.withheld_until if ledger.withholds(now) else None
        blank = not (ledger.times or ledger.spared or ledger.stopped or ledger.withholds(now))
        if self._limits.dry_run or (blank and ledger.saved_at is None):
            return True
        ledger.saved_at = None if blank else now
        try:
            write_text(self._file, encode(ledger))
        except NetwhyError as error:
            self._fail(f"it cannot be booked. {error}")
            return False
        return True

    def obey(self, stopped: str, now: float) -> None:
        """Stop the remedies for this reason, or resume them if there is none."""
        if stopped != self._ledger.stopped:
            log.warning("%s", f"Remedies are stopped: {stopped}" if stopped else "Remedies are resumed.")
            self._ledger.stopped = stopped
            self.save(now)

    def observe(self, reading: Reading, now: float) -> None:
        """See what became of the requests. A station that has stayed has refused."""
        self._reading = reading
        for command, problem in reading.failures:
            self._fail(problem)
            self._awaited = {station: each for station, each in self._awaited.items() if each.command != command}
        if now > self._cleared_at:
            self.failure, self._cleared_at = "", math.inf
        if not self._awaited or reading.stations is None:
            return
        present = set(reading.stations)
        for station, request in list(self._awaited.items()):
            if station not in present or now - request.time >= self._settings.answer_time:
                del self._awaited[station]
                self.activity.asked += 1
                self.activity.moved += station not in present
                if station in present:
                    self._ledger.spared[station] = now + AFTER_REFUSAL
                    self.save(now)

    def allowed(self, now: float) -> bool:
        """Whether there is a command, and its budget, its cooldown and the controller let it run now."""
        limits, times = self._limits, [time for time in self._ledger.times if now - time < HOUR]
        if not (limits.template and limits.per_hour) or self._ledger.stopped or self._ledger.withholds(now):
            return False
        rested = not self._ledger.times or now - self._ledger.times[-1] >= limits.cooldown
        return rested and (not times or now >= next_allowed(times, limits.per_hour, limits.cooldown))

    def may_steer(self, station: str, now: float) -> bool:
        """Whether a station may be asked to move."""
        address = _canonical(station)
        protected = address in self._never or address in map(_canonical, self._reading.probed)
        return not protected and self._ledger.spared.get(station, now) <= now

    def decide(self, moves: list[Move], busy: float, now: float) -> bool:
        """Toss a coin for a remedy that is due, and say whether to apply it. The controller compares the two sides."""
        if not (share := self._settings.withheld_share):
            return True
        withheld, window = self._chance.random() < share, self._settings.effect_window
        neighbours = sorted({move.neighbour for move in moves} - {""})
        self.activity.decisions.append(Decision(now, window, share, withheld, neighbours, round(busy, 3)))
        if withheld:
            log.info("A remedy is due, and withheld to see what happens without it.")
            self._ledger.withheld_until = now + min(self._limits.cooldown, window)
            self.save(now)
        return not withheld

    def apply(self, moves: list[Move], now: float) -> list[Move]:
        """Run the command for each move, and return those that it was really started for."""
        # The remedy is booked before it runs, so that a crash cannot refill the budget.
        self._ledger.times.append(now)
        self._ledger.spared |= {move.station: now + AFTER_REQUEST for move in moves if move.station}
        self._cleared_at = min(self._cleared_at, now + TIMEOUT + self._settings.interval)
        if not self.save(now):
            return []
        self.activity.dry_runs += self._limits.dry_run
        return [move for move in moves if self._run(move, now)]

    def _run(self, move: Move, now: float) -> bool:
        interface = self._reading.interface.get(move.station) or "".join(self._settings.inputs.interfaces[:1])
        command = fill(self._limits.template, station=move.station, neighbour=move.address, interface=interface)
        log.info("%s %s", "Dry run, would run:" if self._limits.dry_run else "Running:", " ".join(command))
        if self._limits.dry_run:
            return False
        try:
            self._device.execute(command)
        except CommandError as error:
            self._fail(str(error))
            return False
        if move.station:
            self._awaited[move.station] = _Request(now, command)
        return True

    def _fail(self, problem: str) -> None:
        log.warning("The remedy failed: %s", problem)
        self.failure, self._cleared_at = problem, math.inf
        self.activity.failed += 1
