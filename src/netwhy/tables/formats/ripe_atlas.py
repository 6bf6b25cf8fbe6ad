"""Results of RIPE Atlas measurements: a row for each, and for each resolver or address that a probe asked.

The addresses of the probe are left out: `probe` names it.
"""

import base64
from collections.abc import Callable, Iterator
from statistics import fmean
from typing import Any

from netwhy.tables.connections import iso_time, known, log_table, percentage
from netwhy.tables.content import Content
from netwhy.tables.json_logs import LogDocuments
from netwhy.tables.options import ReadOptions
from netwhy.tables.raw import LINE, RawTable

Json = dict[str, Any]

_RESPONSE_CODES = ("NOERROR", "FORMERR", "SERVFAIL", "NXDOMAIN", "NOTIMP", "REFUSED")  # RFC 1035


def read(content: Content, options: ReadOptions) -> list[RawTable] | None:
    """The results of one download, as a list or a line each."""
    if not all(content.text.find(key, 0, 100_000) > 0 for key in (b'"prb_id"', b'"msm_id"', b'"fw"')):
        return None
    documents = LogDocuments(content)
    rows = (row | {LINE: line} for line, result in documents.records() for row in _rows(result))
    return log_table(content, "RIPE Atlas", "result", rows, documents.decisions)


def _rows(result: Json) -> Iterator[Json]:
    kind = result.get("type") or ("ping" if "rcvd" in result else None)
    parts = result.get("resultset") or (result.get("result") if kind == "http" else None) or [{}]
    for part in parts:
        own = {key: value for key, value in result.items() if not (part and key == "result")} | part
        row = {
            "time": iso_time(own.get("time") or own["timestamp"]),
            "probe": f"P{own['prb_id']}",
            "measurement": f"M{own['msm_id']}",
            "test_type": kind,
            "target": own.get("dst_name") or own.get("uri") or own.get("name"),
            "server_address": own.get("dst_addr") or own.get("addr"),
            "ip_version": f"IPv{own['af']}" if "af" in own else None,
            "protocol": own.get("proto"),
        }
        yield known(row | _FIGURES.get(kind or "", _timed)(own) | {"error": _error(own)})


def _ping(result: Json) -> Json:
    sent, received = result.get("sent", 0), result.get("rcvd", 0)
    return {
        "packet_size": result.get("size"),
        "rtt_ms": result["avg"] if received else None,  # -1 where nothing came back
        "min_rtt_ms": result["min"] if received else None,
        "jitter_ms": result["max"] - result["min"] if received > 1 else None,
        "loss_pct": percentage(sent - received, sent),
    }


def _traceroute(result: Json) -> Json:
    """The time is that of the destination's answers. A trace that never reaches it has none."""
    hops = [hop for hop in result["result"] if isinstance(hop, dict) and hop.get("result")]
    replies = [reply for hop in hops[-1:] for reply in hop["result"] if "late" not in reply]
    times = [one["rtt"] for one in replies if one.get("from") == result.get("dst_addr") and "rtt" in one]
    answered = [hop["hop"] for hop in hops if any("from" in reply for reply in hop["result"])]
    return {
        "rtt_ms": fmean(times) if times else None,
        "min_rtt_ms": min(times, default=None),
        "loss_pct": percentage(len(replies) - len(times), len(replies)),
        # Hop 255 is a last try, after five silent ones.
        "hops": max((hop for hop in answered if hop != 255), default=None),
    }


def _dns(result: Json) -> Json:
    answer = result.get("result") or {}
    header = base64.b64decode(answer.get("abuf", "")[:8])
    code = header[3] & 15 if len(header) > 3 else None
    named = None if code is None else _RESPONSE_CODES[code] if code < len(_RESPONSE_CODES) else f"RCODE{code}"
    return {"rtt_ms": answer.get("rt"), "rcode": named}


def _ntp(result: Json) -> Json:
    replies = result.get("result", [])
    times = [1e3 * reply["rtt"] for reply in replies if "rtt" in reply]  # in seconds, unlike the others
    return {"rtt_ms": fmean(times) if times else None, "loss_pct": percentage(len(replies) - len(times), len(replies))}


def _timed(result: Json) -> Json:
    """HTTP and TLS."""
    return {
        "response_time_ms": result.get("rt"),
        "dns_ms": result.get("ttr"),
        "connect_ms": result.get("ttc"),
        "ttfb_ms": result.get("ttfb"),
        "http_code": result.get("res"),
        "content_length": result.get("bsize"),
    }


def _error(result: Json) -> str | None:
    replies = result.get("result")
    for one in [result, *(replies if isinstance(replies, list) else [])]:
        if isinstance(one, dict) and (error := one.get("error") or one.get("err") or one.get("dnserr")):
            return ", ".join(error) if isinstance(error, dict) else str(error)
    return None


_FIGURES: dict[str, Callable[[Json], Json]] = {"ping": _ping, "traceroute": _traceroute, "dns": _dns, "ntp": _ntp}
