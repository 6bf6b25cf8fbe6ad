"""What iperf3 prints without `--json`, put into the form of its JSON. It has no RTT."""

import re
from collections.abc import Iterator
from email.utils import parsedate_to_datetime

from netwhy.tables.connections import known, log_table, percentage
from netwhy.tables.content import Content
from netwhy.tables.formats.iperf3 import SECOND, Json, rows_of
from netwhy.tables.options import ReadOptions
from netwhy.tables.raw import RawTable

# `--title` and `--timestamps` put something before each line.
_OPENING = re.compile(r"(Connecting to host|Accepted connection from) (\S+), port")
_LINK = re.compile(r"] local (\S+) port \d+ connected to (\S+) port")
_FIGURES = re.compile(
    r"\[ *(?P<stream>\d+|SUM)](?:\[(?P<role>[TR]X-[CS])])? +(?P<start>[\d.]+) *-(?P<end>[\d.]+) +sec"
    r" +(?P<size>[\d.]+) (?P<size_unit>[KMGT]?)Bytes +(?P<rate>[\d.]+) (?P<rate_unit>[KMGT]?)(?P<per>bits|Bytes)/sec"
    r"(?: +(?P<jitter>[\d.]+) ms +(?P<lost>-?\d+)/ *(?P<datagrams>\d+) +\([^)]*\)"
    r"| +(?P<count>\d+)(?: +(?P<window>[\d.]+) (?P<window_unit>[KMGT]?)Bytes)?)?"
    r" *(?P<remark>\(omitted\)|sender|receiver)?"
)
_FAILURE = re.compile(r"iperf3: (?:error - |interrupt - |(?=the \w+ has terminated))(.*\S)")
_POWERS = {"": 0, "K": 1, "M": 2, "G": 3, "T": 4}


def read(content: Content, options: ReadOptions) -> list[RawTable]:
    """The tests of one log."""
    tests = ((test.line, test.as_json()) for test in _tests(content.text.decode().split("\n")))
    return log_table(content, "iperf3", "test", rows_of(tests))


class _Test:
    """The lines of one test. The sums are made anew from the streams."""

    def __init__(self, line: int, start: Json) -> None:
        self.line, self.start = line, start
        self.error: str | None = None
        self.has_ended = self._is_done = False
        self._asked: Json = {"protocol": "TCP", "reverse": 0}
        self._links: list[Json] = []
        self._intervals: dict[tuple[str, bool], Json] = {}
        self._ends: dict[str, list[Json]] = {}
        self._roles: set[str | None] = set()

    def add(self, text: str) -> None:
        """Take a line."""
        if found := _FIGURES.search(text):
            if found["stream"] != "SUM":
                self._add_figures(found)
        elif link := _LINK.search(text):
            self._links.append({"local_host": link[1], "remote_host": link[2]})
        elif "iperf Done" in text:
            self._is_done = True
        elif "Reverse mode, remote host" in text:
            self._asked["reverse"] = 1
        elif "[ ID]" in text:
            self.has_ended = bool(self._intervals)  # the head of the table comes again above the summary
            if "Datagrams" in text:
                self._asked["protocol"] = "UDP"
            if "accepted_connection" in self.start and not self.has_ended and re.search(r"Retr|(?<!/)Total Data", text):
                self._asked["reverse"] = int("[Role]" not in text)

    def as_json(self) -> Json:
        """The test as `--json` would have given it."""
        intervals = [
            {"streams": [one for streams in sums.values() for one in streams]}
            | {key: _summed(streams) for key, streams in sums.items()}
            for sums in self._intervals.values()
        ]
        asked = self._asked | {"num_streams": len(self._links) // max(1, len(self._roles)) or None}
        start = self.start | (
            {"connected": self._links, "test_start": known(asked)} if self._links or intervals else {}
        )
        end = {key: _summed(streams) for key, streams in self._ends.items()}
        error = self.error or ("the test was aborted" if self.is_aborted else None)
        return {"start": start, "intervals": intervals, "end": end, "error": error}

    @property
    def is_aborted(self) -> bool:
        """A client then prints 0 for the other end, and is never done. Its message may stand anywhere, or be lost."""
        if self._is_done:
            return False
        sizes = [
            sum(one["bytes"] for one in self._ends[key]) for key in ("sum_sent", "sum_received") if key in self._ends
        ]
        return "connecting_to" in self.start and self._asked["protocol"] == "TCP" and sizes.count(0) == 1 < len(sizes)

    def _add_figures(self, found: re.Match[str]) -> None:
        self._roles.add(found["role"])
        suffix = SECOND if found["role"] in ("RX-C", "TX-S") else ""
        stream = _stream(found, is_tcp=self._asked["protocol"] == "TCP")
        if found["remark"] in ("sender", "receiver"):
            self.has_ended = True
            keys = ["sum_sent"] if found["remark"] == "sender" else ["sum_received"] + ["sum"] * bool(found["jitter"])
        elif self.has_ended:
            keys = ["sum"]  # of UDP, before 3.2
        else:
            interval = self._intervals.setdefault((found["start"], stream["omitted"]), {})
            interval.setdefault(f"sum{suffix}", []).append(stream)
            return
        for key in keys:
            self._ends.setdefault(key + suffix, []).append(stream)


def _tests(lines: list[str]) -> Iterator[_Test]:
    test: _Test | None = None
    upcoming: Json = {}
    is_quoting = False  # the server's view of the same test, from `--get-server-output`
    for line, text in enumerate(lines, start=1):
        opening, failure = _OPENING.search(text), _FAILURE.search(text)
        is_quoting = "Server output:" in text or (is_quoting and "iperf Done" not in text and "Connecting" not in text)
        if is_quoting:
            continue
        if test and failure and test.is_aborted and "has terminated" in text:
            continue  # it tells of the test whose summary stands above it
        if time := re.search(r"\bTime: (\w{3}, .* (?:GMT|UTC))", text):  # with `--verbose`
            upcoming = {"timestamp": {"timesecs": parsedate_to_datetime(time[1]).timestamp()}}
        elif (
            opening
            or (failure and (not test or test.has_ended or test.error) and "iperf3: error" in text)
            or (not test and _LINK.search(text))
        ):
            yield from filter(None, [test])
            key = "accepted_connection" if opening and opening[1].startswith("Accepted") else "connecting_to"
            test, upcoming = _Test(line, upcoming | ({key: {"host": opening[2]}} if opening else {})), {}
        if test and failure and not test.has_ended:
            test.error = failure[1]
        elif test:
            test.add(text)
    yield from filter(None, [test])


def _stream(found: re.Match[str], *, is_tcp: bool) -> Json:
    """iperf3 counts bytes in powers of 1,024, and bits in powers of 1,000."""
    power = _POWERS[found["rate_unit"]]
    stream: Json = {
        "seconds": float(found["end"]) - float(found["start"]),
        "bytes": round(float(found["size"]) * 1024 ** _POWERS[found["size_unit"]]),
        "bits_per_second": float(found["rate"]) * (1000**power if found["per"] == "bits" else 8 * 1024**power),
        "omitted": found["remark"] == "(omitted)",
    }
    if found["jitter"]:
        stream |= {
            "jitter_ms": float(found["jitter"]),
            "lost": int(found["lost"]),
            "datagrams": int(found["datagrams"]),
        }
    if found["count"] and is_tcp:
        stream["retransmits"] = int(found["count"])
    if found["window"]:
        stream["snd_cwnd"] = float(found["window"]) * 1024 ** _POWERS[found["window_unit"]]
    return stream


def _summed(streams: list[Json]) -> Json:
    added = ("bytes", "bits_per_second", "retransmits", "jitter_ms", "lost", "datagrams")
    total = streams[0] | {key: sum(stream.get(key, 0) for stream in streams) for key in added if key in streams[0]}
    if "jitter_ms" in total:
        total |= {
            "jitter_ms": total["jitter_ms"] / len(streams),
            "lost_percent": percentage(total["lost"], total["datagrams"]),
        }
    return total
