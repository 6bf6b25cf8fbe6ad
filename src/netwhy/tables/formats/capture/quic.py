"""A row for each QUIC flow, from what its headers show without keys (RFC 9000, and RFC 9312 on observing it)."""

import numpy as np
import polars as pl

from netwhy.stats.robust import Floats, Mask
from netwhy.tables.formats.capture.packets import Packets, Values, in_batches, opens_flow, ratio, rows_of

_LONG, _FIXED, _SPIN = 0x80, 0x40, 0x20
_VERSION_1, _VERSION_2, _DRAFTS = 1, 0x6B3343CF, 0xFF0000
_SMALLEST_INITIAL = 1200
_LARGEST_ACK = 100  # bytes: a smaller datagram hardly carries data
_SHORTEST_WAIT = 0.2  # seconds: within a transfer, a long ACK may look like a request


def quic_flows(packets: pl.DataFrame, flows: pl.DataFrame) -> list[pl.DataFrame]:
    return in_batches(quic_packets(packets, flows), _flows)


def quic_packets(packets: pl.DataFrame, flows: pl.DataFrame) -> pl.DataFrame:
    """Of flows with a QUIC handshake, and of those at port 443 whose packets have QUIC's fixed bit."""
    first, version = pl.col("first"), pl.col("version")
    is_known = version.is_in([_VERSION_1, _VERSION_2]) | (version // 256 == _DRAFTS)
    packets = packets.with_columns(is_long=(first & _LONG > 0) & is_known)
    at_443 = pl.col("flow").is_in(flows.filter(pl.col("ports").arr.contains(443))["flow"].implode())
    opened = (pl.col("is_long") & (pl.col("length") >= _SMALLEST_INITIAL)).any()
    is_quic = (opened | (at_443.first() & ((first & _FIXED > 0).mean() > 0.25))).over("flow")
    return packets.filter(is_quic)


def _flows(batch: pl.DataFrame) -> pl.DataFrame:
    packets = Packets(batch, opens_flow(batch))
    side = packets.busier_side()
    figures = _handshake(packets) | _transfer(packets, packets["side"] == packets.spread(side))
    return rows_of(batch, packets, "QUIC", {"sender_side": side.astype(np.float64)} | figures)


def _handshake(packets: Packets) -> dict[str, Values]:
    """The client sends the first Initial packet, and the set-up ends with its first short header."""
    first = packets["first"]
    initial = packets["is_long"] & (first >> 4 & 3 == (packets["version"] == _VERSION_2))
    client = np.where(packets.first(initial) > 0, packets.first(packets["side"]), np.nan)
    from_client = packets["side"] == packets.spread(client)
    return {
        "client_side": client,
        "setup_ms": 1e3 * packets.when(from_client & (first & _LONG == 0)),
        "packets": packets.sizes,
        "connection_duration_s": packets.last(packets.time),
    }


def _transfer(packets: Packets, sent: Mask) -> dict[str, Values]:
    """Bytes are UDP's payload, so they include QUIC's own headers and whatever was sent again."""
    short = packets["first"] & _LONG == 0
    data = np.flatnonzero(sent & short & (packets["length"] > _LARGEST_ACK))
    groups, waited = packets.among(data), _waited(packets, short, sent)
    times = (packets.time - waited)[data]
    size, duration = groups.total(packets["length"][data]), groups.last(times) - packets.when(short)
    return {
        "throughput_mbps": 8e-6 * ratio(size, duration),
        "bytes_transferred": np.where(size > 0, size, np.nan),
        "duration_s": duration,
        **_spin_round_trips(packets, np.flatnonzero(short), sent),
        "idle_max_ms": 1e3 * groups.most(times - groups.previous(times, times)),
    }


def _waited(packets: Packets, short: Mask, sent: Mask) -> Floats:
    """For each packet, the seconds that its flow has spent so far in pauses that a further request ended."""
    rows = np.flatnonzero(short & (packets["length"] > _LARGEST_ACK))
    times, waits = packets.time[rows], np.zeros(len(sent))
    pauses = times - packets.among(rows).previous(times, times)
    waits[rows] = pauses * (~sent[rows] & (pauses > _SHORTEST_WAIT))
    waited = np.cumsum(waits)
    return np.asarray(waited - packets.spread(packets.first(waited)))


def _spin_round_trips(packets: Packets, short: Values, sent: Mask) -> dict[str, Floats]:
    """The spin bit flips once a round trip. An end may send noise instead, but then the two do not flip in turn."""
    flips = []
    for rows in (short[sent[short]], short[~sent[short]]):
        spin = packets["first"][rows] & _SPIN
        flips.append(rows[spin != packets.among(rows).previous(spin, spin)])
    both = np.sort(np.concatenate(flips))
    groups = packets.among(both)
    in_turn = groups.total(sent[both] != groups.previous(sent[both], sent[both]))
    spins = (in_turn >= 3) & (in_turn >= 0.9 * (groups.sizes - 1))
    groups, times = packets.among(flips[0]), packets.time[flips[0]]
    trips = times - groups.previous(times, np.nan)
    valid = groups.spread(spins) & ~np.isnan(trips)
    return groups.among(valid).statistics("rtt_{}_ms", 1e3 * trips[valid])
