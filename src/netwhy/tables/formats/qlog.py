"""qlog, the event log of QUIC, from its first drafts to JSON sequences: a row for each connection."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import groupby, pairwise
from typing import Any

from msgspec import Struct, field

from netwhy.tables.connections import iso_time, known, log_table, percentage, statistics
from netwhy.tables.content import Content
from netwhy.tables.json_logs import LogDocuments
from netwhy.tables.options import ReadOptions
from netwhy.tables.raw import LINE, SKIPPED, RawTable

Json = dict[str, Any]

PAUSE_MS = 1000  # a stream that waits this long for its next request is at rest
_YEAR_2000_MS = 946_684_800_000
_DELTA_FORMATS = ("delta", "relative_to_previous_event")
_SAMPLED = {"latest_rtt": "rtt_{}_ms", "congestion_window": "cwnd_{}_bytes", "bytes_in_flight": "inflight_{}_bytes"}
_SPELLINGS = {"cwnd": "congestion_window", "current_cwnd": "congestion_window"}


class _Flow(Struct):
    """The packets of one direction."""

    times: list[float] = field(default_factory=list)
    ends: dict[str, int] = field(default_factory=dict)  # how far each stream has come
    grew: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))  # when each came further
    blocked: int = 0

    def add(self, time: float, frames: list[Json]) -> None:
        for frame in frames:
            kind = str(frame.get("frame_type")).lower()
            self.blocked += kind in ("data_blocked", "stream_data_blocked")
            if kind == "stream":
                stream = str(frame.get("stream_id", frame.get("id")))
                raw = frame.get("raw", {})  # its `length` includes the frame's header
                end = int(frame.get("offset", 0)) + int(
                    frame.get("length", raw.get("payload_length", raw.get("length", 0)))
                )
                if end > self.ends.get(stream, 0):
                    self.ends[stream] = end
                    self.grew[stream].append(time)


class _Connection(Struct):
    """What is kept of a connection's events. Times are in milliseconds."""

    sent: _Flow = field(default_factory=_Flow)
    received: _Flow = field(default_factory=_Flow)
    lost: int = 0
    samples: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))

    def add(self, time: float, name: str, data: Json, to_ms: float) -> None:
        if name in ("packet_sent", "packet_received"):
            flow = self.sent if name == "packet_sent" else self.received
            flow.times.append(time)
            flow.add(time, data.get("frames") or [])
        elif name == "frames_processed":
            self.received.add(time, data.get("frames") or [])
        elif name == "packet_lost":
            self.lost += 1
        elif name in ("metrics_updated", "recovery_metrics_updated", "metric_update"):
            for key, value in data.items():
                key = _SPELLINGS.get(key, key)
                if value is not None and (key in _SAMPLED or key == "smoothed_rtt"):
                    self.samples[key].append(float(value) * (to_ms if key.endswith("rtt") else 1))


def read(content: Content, options: ReadOptions) -> list[RawTable] | None:
    """The connections of one log."""
    if not _is_qlog(content.first_document):
        return None
    documents = LogDocuments(content)
    return log_table(content, "qlog", "connection", _rows(documents.records()), documents.decisions)


def _is_qlog(document: object) -> bool:
    """Whether a file that starts with this JSON value is a qlog."""
    return isinstance(document, dict) and bool(
        document.keys() & {"qlog_version", "qlog_format"} or "qlog" in str(document.get("file_schema"))
    )


def _rows(documents: Iterator[tuple[int, Any]]) -> Iterator[Json]:
    """A row for each trace, or for each `group_id` where a trace holds several connections."""
    headers = 0

    def log_of(document: tuple[int, Any]) -> int:
        nonlocal headers
        return (headers := headers + _is_qlog(document[1]))

    for _, log in groupby(documents, key=log_of):  # logs may be glued together
        line, header = next(log)
        for trace in header.get("traces") or [header.get("trace", {})]:
            events = trace.get("events", []) if "traces" in header else (event for _, event in log)  # noqa: B031
            for group, connection in _connections(trace, events).items():
                yield known(_row(trace, group, connection)) | {LINE: line}


def _connections(trace: Json, events: Iterable[Any]) -> dict[str | None, _Connection]:
    common = trace.get("common_fields", {})
    to_ms = 1e-3 if trace.get("configuration", {}).get("time_units") == "us" else 1.0
    fields = [name.lower() for name in trace.get("event_fields", [])]
    reference = _reference_ms(common.get("reference_time", 0), to_ms)
    shift = to_ms * float(trace.get("configuration", {}).get("time_offset", 0))
    connections: dict[str | None, _Connection] = defaultdict(_Connection)
    time: float | None = None
    for written in events:
        event = dict(zip(fields, written, strict=False)) if isinstance(written, list) else written
        if not event:
            continue
        offset = to_ms * float(event[next((key for key in ("relative_time", "delta_time") if key in event), "time")])
        # Any of the common fields may stand in an event instead.
        is_delta = "delta_time" in event or event.get("time_format", common.get("time_format")) in _DELTA_FORMATS
        own = _reference_ms(event["reference_time"], to_ms) if "reference_time" in event else reference
        time = offset if offset > _YEAR_2000_MS else offset + (own if time is None or not is_delta else time)
        name = str(event.get("name") or event.get("event") or event.get("event_type") or event.get("type"))
        connection = connections[event.get("group_id")]
        connection.add(time + shift, name.rpartition(":")[2].lower(), event.get("data") or {}, to_ms)
    active = {group: one for group, one in connections.items() if one.sent.times or one.received.times}
    return active or {None: _Connection()}


def _reference_ms(reference: Any, to_ms: float) -> float:
    if not isinstance(reference, dict):
        return float(reference) * to_ms
    epoch = reference.get("epoch", "unknown")
    written = reference.get("wall_clock_time") if epoch == "unknown" else epoch
    return datetime.fromisoformat(written.upper()).timestamp() * 1e3 if written else 0.0


def _spells(main: _Flow, other: _Flow) -> list[tuple[float, float]]:
    """When a transfer was under way: for each stream, from a request to the last new data of the `main` direction."""
    # HTTP/3 keeps streams of one direction open for its settings and tables. The id's second bit marks them.
    two_way = [stream for stream in main.grew if not (stream.isdecimal() and int(stream) & 2)]
    is_carried = 2 * sum(main.ends[stream] for stream in two_way) > sum(main.ends.values())
    steps = []
    for stream in two_way if is_carried else main.grew:
        answers, requests = main.grew[stream], other.grew.get(stream, [])
        moments = sorted(
            [(time, True) for time in answers] + [(time, False) for time in requests if time < answers[-1]]
        )
        steps += [
            (early, late)
            for (early, was_main), (late, is_main) in pairwise(moments)
            if is_main or not was_main or late - early < PAUSE_MS
        ]
    spells: list[tuple[float, float]] = []
    # Without requests, objects that each fit one packet have only the time between them.
    for start, end in sorted(steps) or pairwise(sorted(time for grew in main.grew.values() for time in grew)):
        if spells and start <= spells[-1][1]:
            spells[-1] = spells[-1][0], max(end, spells[-1][1])
        else:
            spells.append((start, end))
    return spells


def _row(trace: Json, group: str | None, connection: _Connection) -> Json:
    common, sent, received = trace.get("common_fields", {}), connection.sent, connection.received
    times = sorted(sent.times + received.times)
    row: Json = {
        "connection_id": group or common.get("ODCID") or common.get("group_id"),
        "vantage_point": trace.get("vantage_point", {}).get("type"),
    }
    if not times:
        return row | {SKIPPED: "qlog: the trace has no packets"}
    main = max(received, sent, key=lambda flow: sum(flow.ends.values()))
    row = {"time": iso_time(times[0] / 1e3) if times[0] > _YEAR_2000_MS else None} | row
    row |= {"packets_sent": len(sent.times), "packets_received": len(received.times), "packets_lost": connection.lost}
    row |= {"loss_pct": percentage(connection.lost, len(sent.times)), "blocked_frames": sent.blocked + received.blocked}
    if main.ends:
        spells = _spells(main, received if main is sent else sent)
        span, size = sum(end - start for start, end in spells), sum(main.ends.values())
        during = (times[bisect_left(times, start) : bisect_right(times, end)] for start, end in spells)
        is_server = {"server": True, "client": False}.get(row["vantage_point"])
        row |= {
            "direction": None if is_server is None else "download" if (main is sent) == is_server else "upload",
            "throughput_mbps": size * 8 / span / 1e3 if span > 0 else None,
            "bytes_transferred": size,
            "duration_s": span / 1e3,
            "setup_ms": min(grew[0] for flow in (sent, received) for grew in flow.grew.values()) - times[0],
            "idle_max_ms": max((late - early for own in during for early, late in pairwise(own)), default=None),
        }
    samples = connection.samples
    samples["latest_rtt"] = samples["latest_rtt"] or samples["smoothed_rtt"]
    for key, pattern in _SAMPLED.items():
        row |= statistics(pattern, samples[key])
    return row
