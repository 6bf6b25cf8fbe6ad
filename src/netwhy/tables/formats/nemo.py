"""Nemo's `.nmf` drive-test logs: a row for each second, with the serving cell, its neighbours, the rates and any event.

A line is `EVENT,time,number of context ids,the ids...,parameters...`. The layouts are those of public logs and
open-source parsers, for LTE and UMTS. Groups of parameters state their own lengths, which vary with the version.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from statistics import fmean

from netwhy.errors import NetwhyError
from netwhy.tables.connections import known
from netwhy.tables.content import Content
from netwhy.tables.options import ReadOptions
from netwhy.tables.raw import LINE, NoTableError, RawTable, from_records
from netwhy.tables.table import Decision

Values = dict[str, object]

NEIGHBOURS = 6
HELD_SECONDS = 5  # how long a measurement stands for the seconds without one
_TECHNOLOGIES = {"1": "GSM", "5": "UMTS", "7": "LTE", "8": "LTE", "9": "NR"}
# In order of weight: a second shows its gravest event.
_EVENTS = {
    "CREL": "cell reselection",
    "HOS": "handover",
    "DAF": "data connection failure",
    "CAF": "call failure",
    "CAD": "call drop",
    "RRD": "connection drop",
    "RRRE": "re-establishment",
    "HOF": "handover failure",
}
_WEIGHTS = {text: weight for weight, text in enumerate(_EVENTS.values())}
_LINE = re.compile(rf"\n(#START|GPS|CELLMEAS|CHI|CI|CQI|TAD|PLAID|DRATE|{'|'.join(_EVENTS)}),(.*)")


def read(content: Content, options: ReadOptions) -> list[RawTable]:
    """The seconds of one device's log. Its IMSI and IMEI are not read."""
    log = _Log()
    rows = list(log.rows(content.name, content.text.decode()))
    if not any(len(row.keys() - {"time", "latitude", "longitude", "speed_kmh", "in_test", LINE}) for row in rows):
        raise NoTableError(content.name, "is a Nemo log without a phone's measurements, such as a scanner's")
    choices = ["Nemo: a row for each second"]
    choices += [f"its {name} cell measurements are not read" for name in sorted(log.unread)]
    decisions = [Decision(content.name, choice) for choice in choices]
    return [RawTable(from_records(content.name, content.place, rows), decisions=decisions)]


class _Log:
    """The state of the device as the lines go by."""

    def __init__(self) -> None:
        self.unread: set[str] = set()
        self._now = datetime.min
        self._held: dict[str, tuple[datetime, Values]] = {}  # by the kind of line
        self._channel: list[str] = []  # the last CHI, which is logged only when it changes
        self._rates: dict[tuple[str, str], list[float]] = defaultdict(list)  # by column and transfer
        self._events: list[str] = []

    def rows(self, name: str, text: str) -> Iterator[Values]:
        """A row for each second in which something was logged."""
        line, first_line, counted = 2, 0, 0  # a match starts at the end of the line before
        for found in _LINE.finditer(text):
            line += text.count("\n", counted, found.start())
            counted = found.start()
            try:
                clock, contexts, *rest = found[2].rstrip().split(",")
                ids, parameters = rest[: int(contexts or 0)], rest[int(contexts or 0) :]
                second = self._second(clock, parameters[0] if found[1] == "#START" else None)
                if first_line and second != self._now:
                    yield self._row() | {LINE: first_line}
                    first_line = 0
                self._now = second
                if found[1] != "#START":
                    first_line = first_line or line
                    self._take(found[1], "".join(ids), parameters)
            except (ValueError, IndexError, OverflowError) as error:
                if found.end() == len(text):  # the log was cut off in this line
                    break
                raise NetwhyError(
                    f"{name}, line {line}, departs from Nemo's {found[1]} ({error}). Mend or remove that line."
                ) from error
        if first_line:
            yield self._row() | {LINE: first_line}

    def _second(self, clock: str, date: str | None) -> datetime:
        """Lines have no date, and may be slightly out of order."""
        hour, minute, second = int(clock[:2]), int(clock[3:5]), int(clock[6:8])
        if date:
            return datetime.strptime(date.strip('"'), "%d.%m.%Y").replace(hour=hour, minute=minute, second=second)
        if self._now == datetime.min:
            raise ValueError("it stands before #START")
        if (hour, minute, second) == (self._now.hour, self._now.minute, self._now.second):
            return self._now
        step = (self._now.replace(hour=hour, minute=minute, second=second) - self._now).seconds
        return self._now + timedelta(seconds=step if step < 12 * 3600 else 0)

    def _take(self, kind: str, transfer: str, parameters: list[str]) -> None:
        technology = _TECHNOLOGIES.get(parameters[0] if parameters else "")
        if kind in _EVENTS:
            if _is_event(kind, parameters):
                self._events.append(_EVENTS[kind])
        elif kind == "DRATE":
            for column, bits in zip(("ul_throughput_mbps", "dl_throughput_mbps"), parameters[1:3], strict=True):
                self._rates[column, transfer] += [float(bits) / 1e6] if bits else []
        elif kind == "GPS":
            self._held[kind] = self._now, _position(parameters)
        elif kind == "CHI":
            self._channel = parameters if technology == "LTE" else self._channel
        elif kind == "CELLMEAS" and technology:
            self._take_cells(technology, parameters)
        elif technology == "LTE" and (values := _LTE_LINES[kind](parameters)):
            self._held[kind] = self._now, values

    def _take_cells(self, technology: str, parameters: list[str]) -> None:
        if technology not in ("LTE", "UMTS"):
            self.unread.add(technology)
            # NR runs beside LTE. GSM may be a mere neighbour too, but then the serving cell is still being measured.
            since, _ = self._held.get("CELLMEAS", (self._now, {}))
            if technology != "NR" and self._now - since > timedelta(seconds=1):
                self._held = {kind: held for kind, held in self._held.items() if kind == "GPS"}
            self._held["other"] = self._now, {"technology": technology}
        elif values := _lte_cells(parameters) if technology == "LTE" else _umts_cells(parameters):
            if technology != "LTE":
                self._held = {kind: held for kind, held in self._held.items() if kind not in _LTE_LINES}
            self._held["CELLMEAS"] = self._now, {"technology": technology} | values

    def _row(self) -> Values:
        row: Values = {"time": self._now.isoformat()}
        for kind in ("GPS", "other", "CELLMEAS", *_LTE_LINES):
            since, values = self._held.get(kind, (datetime.min, {}))
            row |= values if 0 <= (self._now - since).total_seconds() <= HELD_SECONDS else {}
        # CHI: system, band, RRC state, resource blocks, channel, PCI, cell identity, tracking area
        blocks, channel, pci, cell, area = [*self._channel[3:8], *[""] * 5][:5]
        used = row.pop("prb_pct", None)
        if pci and (channel, pci) == (str(row.get("earfcn")), str(row.get("pci"))):
            row |= {"cell_id": cell or None, "tac": area or None}
            row["dl_prb"] = int(blocks) * used / 100 if blocks.isdecimal() and isinstance(used, float) else None
        totals: dict[str, float] = defaultdict(float)
        for (column, _), rates in sorted(self._rates.items()):
            if rates:
                totals[column] += fmean(rates)
        row |= {**totals, "in_test": bool(totals), "event": max(self._events, key=_WEIGHTS.__getitem__, default=None)}
        self._rates.clear()
        self._events.clear()
        return known(row)


def _is_event(kind: str, parameters: list[str]) -> bool:
    """A call or a connection also ends normally, with the status 1."""
    if kind == "CAD":
        return parameters[2] in ("2", "3", "4", "5")
    return kind != "RRD" or parameters[1] == "2"


def _number(text: str) -> float | None:
    return float(text) if text else None


def _whole(text: str) -> int | None:
    return int(text) if text else None


def _position(parameters: list[str]) -> Values:
    longitude, latitude, _, _, fix, _, speed = parameters[:7]
    if fix == "0":
        return {}
    return {"latitude": _number(latitude), "longitude": _number(longitude), "speed_kmh": _number(speed)}


def _groups(parameters: list[str]) -> tuple[list[list[str]], list[str]]:
    """The groups that follow their number and their length, and the parameters after them."""
    count, length = int(parameters[0] or 0), int(parameters[1] or 0) if parameters[1:] else 0
    end = 2 + count * length
    if min(count, length) < 0 or (count and end > len(parameters)):
        raise ValueError("it has fewer parameters than it announces")
    return [parameters[start : start + length] for start in range(2, end, length or 1)], parameters[end:]


def _lte_cells(parameters: list[str]) -> Values:
    """A cell is its type (0 serves, 1 and 2 are neighbours, others are aggregated), band, channel, PCI and powers."""
    cells, _ = _groups(parameters[2 + int(parameters[1] or 0) :])
    serving = next((cell for cell in cells if cell[0] == "0"), None)
    if serving is None:
        return {}
    band, channel, pci, rssi, rsrp, rsrq = serving[1:7]
    values: Values = {"band": f"B{int(band) % 10_000}" if band else None, "earfcn": _whole(channel), "pci": _whole(pci)}
    values |= {"rsrp_dbm": _number(rsrp), "rsrq_db": _number(rsrq), "rssi_dbm": _number(rssi)}
    others = sorted((cell for cell in cells if cell[0] in ("1", "2") and cell[5]), key=lambda cell: -float(cell[5]))
    for rank, cell in enumerate(others[:NEIGHBOURS], start=1):
        values |= {f"n{rank}_pci": _whole(cell[3]), f"n{rank}_earfcn": _whole(cell[2])}
        values[f"n{rank}_rsrp_dbm"] = float(cell[5])
    return values


def _umts_cells(parameters: list[str]) -> Values:
    """After the channels, a cell is its type (0 is active), band, channel, scrambling code, Ec/No, diversity, RSCP."""
    _, rest = _groups(parameters[2 + int(parameters[1] or 0) :])
    active = [cell for cell in _groups(rest)[0] if cell[0] == "0" and cell[6]]
    if not active:
        return {}
    best = max(active, key=lambda cell: float(cell[6]))
    return {"uarfcn": _whole(best[2]), "psc": _whole(best[3]), "ec_no_db": _number(best[4]), "rscp_dbm": float(best[6])}


def _of_primary_cell(column: str, value_at: int, type_at: int) -> Callable[[list[str]], Values]:
    """A reader of one value in a line's header, which newer versions follow with the type of the cell."""

    def values(parameters: list[str]) -> Values:
        header = parameters[2 : 2 + int(parameters[1] or 0)]
        is_primary = header[type_at : type_at + 1] in ([], [""], ["0"])
        return {column: _number(header[value_at])} if is_primary and len(header) > value_at else {}

    return values


_LTE_LINES: dict[str, Callable[[list[str]], Values]] = {
    "CI": _of_primary_cell("sinr_db", 0, 1),
    "CQI": _of_primary_cell("cqi", 2, 7),
    "PLAID": _of_primary_cell("prb_pct", 1, 4),
    "TAD": lambda parameters: (
        {"timing_advance": _number(parameters[1])} if parameters[2:3] in ([], [""], ["0"]) else {}
    ),
}
