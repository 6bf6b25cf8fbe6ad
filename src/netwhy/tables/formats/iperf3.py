"""iperf3's `--json` and `--json-stream`, from version 3.1 on: a row for each test."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from typing import Any

from netwhy.tables.connections import iso_time, known, log_table, percentage, statistics
from netwhy.tables.content import Content
from netwhy.tables.json_logs import LogDocuments
from netwhy.tables.options import ReadOptions
from netwhy.tables.raw import LINE, SKIPPED, RawTable

Json = dict[str, Any]

SECOND = "_bidir_reverse"  # ends the keys of the second direction of a `--bidir` test
# What a sender reports for each stream and interval: the columns that sum it up, and the factor to their unit.
_SAMPLED = {
    "rtt": ("rtt_{}_ms", 1e-3),
    "rttvar": ("rttvar_{}_ms", 1e-3),
    "snd_cwnd": ("cwnd_{}_bytes", 1),
    "snd_wnd": ("rwnd_{}_bytes", 1),
}
_KEYS = re.compile(rb'"(?:intervals"\s*:\s*\[|test_start"|event"\s*:\s*"error",\s*"data")')
_NO_NUMBER = re.compile(r'":\s*-?(?:nan|inf)\b')  # as C prints them
_MESSAGE = re.compile(r"\n(?:iperf3|(?i:warning)):.*")  # from the standard error, which may land anywhere


def read(content: Content, options: ReadOptions) -> list[RawTable] | None:
    """The tests of one log."""
    if not _KEYS.search(content.text, 0, 1_000_000):
        return None
    text = _MESSAGE.sub("\n", _NO_NUMBER.sub('":null', content.text.decode()))
    documents = LogDocuments(content, text, _with_second_direction)
    records = documents.records()
    first = next(records, None)
    if not first or not (first[1].keys() >= {"start", "intervals", "end"} or first[1].keys() == {"event", "data"}):
        return None
    tests = _tests(chain([first], records))
    return log_table(content, "iperf3", "test", rows_of(tests), documents.decisions)


def rows_of(tests: Iterable[tuple[int, Json]]) -> Iterator[Json]:
    """A row for each test, and for each direction of a `--bidir` test."""
    for line, test in tests:
        is_bidir = any(key.endswith(SECOND) for keys in (test["end"], *test["intervals"][:1]) for key in keys)
        for suffix in ("", SECOND) if is_bidir else ("",):
            row = _setting(test["start"], is_second=bool(suffix))
            is_on_server = "accepted_connection" in test["start"]
            sends = is_on_server == (row["direction"] == "download")
            row |= _outcome(test, suffix, sends=sends) | _course(test, suffix, sends=sends)
            failure = test.get("error")
            if not failure and row["throughput_mbps"] is None:
                failure = "the sender did not learn what arrived" if test["end"] else "the test did not finish"
            yield known(row) | {LINE: line, SKIPPED: failure and f"iperf3: {failure}"}


def _with_second_direction(pairs: list[tuple[str, Any]]) -> Json:
    """Before 3.11, `--bidir` wrote each sum twice under one key."""
    plain = dict(pairs)
    if len(plain) == len(pairs):
        return plain
    record: Json = {}
    for key, value in pairs:
        record[key + SECOND * (key in record and key.startswith("sum"))] = value
    return record


def _tests(records: Iterable[tuple[int, Json]]) -> Iterator[tuple[int, Json]]:
    """Whole tests; the events of a stream are put together to one."""
    streamed: list[tuple[int, Json]] = []  # the test whose events are coming, if there is one
    for line, record in records:
        event = record.get("event")
        if event is None:
            # `--json-stream-full-output` ends with all of the test again.
            yield from (test for test in streamed if test[1]["start"] != record["start"])
            streamed = []
            yield line, {"intervals": [], "end": {}} | record
        elif event == "start" or (event == "error" and (not streamed or _is_over(streamed[0][1]))):
            yield from streamed
            streamed = [(line, {"start": {}, "intervals": [], "end": {}, event: record["data"]})]
        elif streamed and event == "interval":
            streamed[0][1]["intervals"].append(record["data"])
        elif streamed:
            streamed[0][1][event] = record["data"]
    yield from streamed


def _is_over(test: Json) -> bool:
    return bool(test["end"] or test.get("error"))


def _setting(start: Json, *, is_second: bool) -> Json:
    asked, link = start.get("test_start", {}), (start.get("connected") or [{}])[0]
    local, remote = link.get("local_host"), link.get("remote_host")
    on_server = "accepted_connection" in start
    target = asked.get("target_bitrate") or start.get("target_bitrate") or 0  # of each stream
    return {
        "time": iso_time(start.get("timestamp", {}).get("timesecs")),
        "client": remote if on_server else local,
        "server": local if on_server else start.get("connecting_to", {}).get("host", remote),
        "protocol": asked.get("protocol"),
        "direction": ("download" if asked.get("reverse") or is_second else "upload") if asked else None,
        "streams": asked.get("num_streams"),
        "target_rate_mbps": target * asked.get("num_streams", 1) / 1e6 or None,
        "mss": start.get("tcp_mss") or start.get("tcp_mss_default"),
    }


def _outcome(test: Json, suffix: str, *, sends: bool) -> Json:
    end = test["end"]
    datagrams = end.get(f"sum{suffix}", {})
    sent = end.get(f"sum_sent{suffix}", datagrams)
    arrived = _arrived(test, suffix, sends=sends)
    mss = test["start"].get("tcp_mss") or test["start"].get("tcp_mss_default")
    cpu = end.get("cpu_utilization_percent", {})
    reports = datagrams if not sends or "accepted_connection" not in test["start"] else {}
    return {
        "title": test.get("title"),
        "extra_data": test.get("extra_data"),
        "congestion_control": end.get("sender_tcp_congestion"),
        "throughput_mbps": arrived["bits_per_second"] / 1e6 if arrived.get("bits_per_second") is not None else None,
        "bytes_received": arrived.get("bytes"),
        "duration_s": arrived.get("seconds"),
        "retransmits": sent.get("retransmits"),
        "retransmit_pct": percentage(sent.get("retransmits"), sent.get("bytes", 0) / mss) if mss else None,
        "jitter_ms": reports.get("jitter_ms"),
        "loss_pct": reports.get("lost_percent"),
        "cpu_local_pct": cpu.get("host_total"),
        "cpu_remote_pct": cpu.get("remote_total"),
    }


def _arrived(test: Json, suffix: str, *, sends: bool) -> Json:
    """The bytes, seconds and rate at the receiver, from the best witness. A server never hears from its client."""
    end, is_on_server = test["end"], "accepted_connection" in test["start"]
    received, datagrams = end.get(f"sum_received{suffix}"), end.get(f"sum{suffix}", {})
    if received and (received.get("bytes") or not is_on_server):
        return dict(received)
    if counted := _summed(_totals(test.get("server_output_json", {}) if sends else test, suffix)):
        return counted
    if not sends:
        return dict(received or datagrams)
    if test["start"].get("test_start", {}).get("protocol") != "UDP" and "jitter_ms" not in datagrams:
        # What TCP's sender got rid of has arrived, but for one socket buffer.
        return end.get(f"sum_sent{suffix}") or ({} if test.get("error") else _summed(_totals(test, suffix)))
    if is_on_server or datagrams.get("lost_percent") is None:
        return {}
    kept = 1 - datagrams["lost_percent"] / 100  # before 3.11, the only sum is the sender's
    return dict(datagrams, bytes=round(kept * datagrams["bytes"]), bits_per_second=kept * datagrams["bits_per_second"])


def _totals(test: Json, suffix: str) -> list[Json]:
    """The sum over the streams for each interval that counts."""
    sums = (interval.get(f"sum{suffix}") for interval in test.get("intervals", []))
    return [total for total in sums if total and not total.get("omitted")]


def _summed(totals: list[Json]) -> Json:
    seconds = sum(total["seconds"] for total in totals)
    if not seconds:
        return {}
    bits = sum(
        one["seconds"] * one["bits_per_second"] if "bits_per_second" in one else 8 * one["bytes"] for one in totals
    )
    return {"bytes": sum(total["bytes"] for total in totals), "seconds": seconds, "bits_per_second": bits / seconds}


def _course(test: Json, suffix: str, *, sends: bool) -> Json:
    """Statistics over the intervals. Only a sender knows RTT and windows, so the server's output counts too."""
    totals = _totals(test, suffix)
    if not totals:
        return {}
    runs = groupby(totals, key=lambda total: total["bytes"] == 0)
    stalls = [sum(total["seconds"] for total in run) for is_idle, run in runs if is_idle]
    row: Json = {
        "idle_pct": percentage(sum(stalls), sum(total["seconds"] for total in totals)),
        "idle_max_ms": 1e3 * max(stalls, default=0),
    }
    sender = test if sends else test.get("server_output_json", {})
    streams = [one for each in sender.get("intervals", []) for one in each["streams"] if not one.get("omitted")]
    for key, (pattern, factor) in _SAMPLED.items():
        row |= statistics(pattern, [stream[key] * factor for stream in streams if stream.get(key) is not None])
    return row
