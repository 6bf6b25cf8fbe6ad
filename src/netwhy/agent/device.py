"""The element itself: what can be read from it, and how it is changed."""

import json
import math
import re
import threading
import time
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from netwhy.agent.commands import CommandError, Commands
from netwhy.agent.hostapd import BeaconReports
from netwhy.agent.iw import Radio, parse_ssid
from netwhy.agent.protocol import LARGEST, WORD, check_inputs
from netwhy.agent.settings import AgentSettings
from netwhy.validation import check

LOOK_UP_EVERY = 30  # readings, for what seldom changes

_PING_AVERAGE = re.compile(r"min/avg/max\S* = [\d.]+/([\d.]+)/")
_PING_LOST = re.compile(r"\b100(\.0+)?% packet loss")
_PING_HOST = re.compile(r"^PING .*?\(([0-9a-fA-F.:]+)[%)]", re.MULTILINE)


@dataclass
class Reading:
    """The element at one moment. The tables are by station, and hold only what is known."""

    inputs: dict[str, float] = field(default_factory=dict)
    outcome: float | None = None  # infinite if nothing got through
    stations: Iterable[str] | None = None  # those best moved come first; None if they are not known
    problems: list[str] = field(default_factory=list)
    airtime: dict[str, float] = field(default_factory=dict)  # the share of the time since the last reading
    signal: dict[str, float] = field(default_factory=dict)  # in dBm
    interface: dict[str, str] = field(default_factory=dict)
    ssids: dict[str, str] = field(default_factory=dict)  # by interface
    probed: frozenset[str] = frozenset()  # the addresses of the host that the outcome is measured to
    failures: list[tuple[list[str], str]] = field(default_factory=list)  # remedies that have since failed, and why


class Device(Protocol):
    """A real element or a simulated one."""

    def read(self) -> Reading:
        """Measure the inputs and the outcome."""

    def execute(self, command: list[str]) -> None:
        """Start a remedy. If it fails, raise CommandError or say so in a later reading."""

    def signals(self, station: str, addresses: Sequence[str]) -> dict[str, float] | None:
        """The dBm at which a station hears these neighbours: empty if it does not tell, None while it is being asked.

        Only a device whose readings have `airtime` is asked.
        """


def parse_outcome(text: str) -> float:
    """A number by itself, or the average in the summary of `ping`, which is infinite if no answer came.

    >>> parse_outcome("round-trip min/avg/max = 1.2/3.4/9.9 ms"), parse_outcome("17"), parse_outcome("100% packet loss")
    (3.4, 17.0, inf)
    """
    if _PING_LOST.search(text):
        return math.inf
    average = _PING_AVERAGE.search(text)
    if (outcome := _number(average[1] if average else text)) is None:
        raise ValueError("the command must print one number, or be ping")
    return outcome


def _number(value: Any) -> float | None:
    """A finite number, also from text, as shell scripts tend to quote theirs."""
    try:
        return number if abs(number := float(value)) <= LARGEST else None
    except (TypeError, ValueError, OverflowError):
        return None


def _numbers(values: object) -> dict[str, float]:
    pairs = values.items() if isinstance(values, dict) else ()
    return {name: number for name, value in pairs if (number := _number(value)) is not None}


class CommandDevice:
    """A real element."""

    def __init__(self, settings: AgentSettings) -> None:
        self._settings = settings
        self._commands = Commands()
        self._radio = Radio()
        self._readings = 0
        self._ssids: dict[str, str] = {}
        self._probed = frozenset(settings.outcome.command)
        self._found_host = ""
        self._told_signals: dict[str, dict[str, float]] = {}
        self._failures: deque[tuple[list[str], str]] = deque()
        remedy = settings.remedy
        # A beacon request makes a station scan, which a dry run must not do.
        self._reports = BeaconReports(remedy.hostapd_folder) if remedy.recipe and not remedy.dry_run else None

    def read(self) -> Reading:
        """Whatever the sources give. One that fails leaves a gap, and a line in `problems`."""
        reading, settings = Reading(), self._settings
        for name, wanted, source in (
            ("iw", settings.inputs.interfaces, self._read_radio),
            ("inputs", settings.inputs.command, self._read_json),
            ("outcome", settings.outcome.command, self._read_outcome),
        ):
            try:
                if wanted:
                    source(reading)
            except (CommandError, ValueError) as error:
                reading.problems.append(f"{name}: {error}")
        reading.probed = self._probed
        reading.failures = [self._failures.popleft() for _ in range(len(self._failures))]
        self._readings += 1
        return reading

    def execute(self, command: list[str]) -> None:
        """Start a remedy in a thread, so that one that hangs holds up no reading."""
        threading.Thread(target=self._run_remedy, args=(command,)).start()

    def signals(self, station: str, addresses: Sequence[str]) -> dict[str, float] | None:
        """What `inputs.command` has printed, or else what the station reports to hostapd."""
        if station in self._told_signals or not (self._reports and station in self._radio.interface):
            return self._told_signals.get(station, {})
        return self._reports.signals(self._radio.interface[station], station, addresses, time.monotonic())

    def close(self) -> None:
        """End every command at once."""
        self._commands.close()

    def _run_remedy(self, command: list[str]) -> None:
        try:
            if self._commands.run(command).startswith("FAIL"):  # hostapd_cli says so, and ends with status 0
                raise CommandError(f"{command[0]} answered FAIL")
        except CommandError as error:
            self._failures.append((command, str(error)))

    def _iw(self, interface: str, *words: str) -> str:
        return self._commands.run(["iw", "dev", interface, *words])

    def _read_radio(self, reading: Reading) -> None:
        interfaces, queues = self._settings.inputs.interfaces, self._settings.outcome.source == "queue"
        survey = self._iw(interfaces[0], "survey", "dump")
        dumps = {name: self._iw(name, "station", "dump", *["-v"] * queues) for name in interfaces}
        radio = self._radio
        reading.inputs = radio.update(survey, dumps, time.monotonic())
        reading.stations, reading.signal = radio.weakest_first(), radio.signal
        reading.airtime, reading.interface = radio.airtime, radio.interface
        if queues:
            reading.outcome = radio.queue_ms
        if self._settings.remedy.neighbours or self._settings.remedy.addresses:
            if self._readings % LOOK_UP_EVERY == 0:
                self._ssids |= {name: ssid for name in interfaces if (ssid := self._ssid(name))}
            reading.ssids = self._ssids

    def _ssid(self, interface: str) -> str:
        try:
            return parse_ssid(self._iw(interface, "info"))
        except CommandError:  # then only the first interface's stations are steered
            return ""

    def _read_json(self, reading: Reading) -> None:
        try:
            values = json.loads(self._commands.run(self._settings.inputs.command))
        except (ValueError, RecursionError):
            values = None
        check(isinstance(values, dict), 'the command must print one JSON object, such as {"cu": 0.4}')
        numbers = _numbers(values)
        reading.outcome = numbers.pop(self._settings.outcome.name, reading.outcome)
        check_inputs(reading.inputs | numbers)
        reading.inputs |= numbers
        if isinstance(stations := values.get("stations"), list):
            self._read_stations([each if isinstance(each, dict) else {"address": each} for each in stations], reading)

    def _read_stations(self, listed: list[dict[str, Any]], reading: Reading) -> None:
        stations = {
            address: each
            for each in listed
            if isinstance(address := each.get("address"), str) and WORD.fullmatch(address)
        }
        airtime = _numbers({address: each.get("airtime") for address, each in stations.items()})
        reading.stations = list(stations)
        reading.signal = reading.signal | _numbers({address: each.get("signal") for address, each in stations.items()})
        self._told_signals = {at: told for at, each in stations.items() if (told := _numbers(each.get("hears")))}
        check(all(0 <= share <= 1 for share in airtime.values()), "a station's `airtime` is a share, from 0 to 1")
        reading.airtime = reading.airtime | airtime

    def _read_outcome(self, reading: Reading) -> None:
        try:
            text = self._commands.run(self._settings.outcome.command)
        except CommandError as error:
            if "packet loss" not in (text := error.output):  # ping's status is 1 when answers are lacking
                raise
        reading.outcome = parse_outcome(text)
        if math.isinf(reading.outcome) and self._settings.outcome.higher_is_better:
            reading.outcome = -math.inf
        if "station" in self._settings.remedy.placeholders and (host := _PING_HOST.search(text)):
            self._find_probed(host[1])

    def _find_probed(self, host: str) -> None:
        """Steering the pinged host would measure another cell. The kernel's neighbour table has its MAC address."""
        if host != self._found_host or self._readings % LOOK_UP_EVERY == 0:
            for words in map(str.split, self._commands.run(["ip", "neigh", "show"]).lower().splitlines()):
                if words[:1] == [host.lower()] and "lladdr" in words[:-1]:
                    self._probed |= {words[words.index("lladdr") + 1]}
                    self._found_host = host
