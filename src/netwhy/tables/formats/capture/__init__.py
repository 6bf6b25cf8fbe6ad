"""Packet captures, pcap and pcapng: a row for each TCP connection and QUIC flow, in order of their first packets.

`files` finds the packets, `headers` decodes them and `packets` groups them. `tcp` sums a connection up, from each
direction's `stream` and its `limits`; `quic` does the same for the little that QUIC shows.
"""

from socket import AF_INET6, inet_ntop

import numpy as np
import polars as pl
from msgspec import Struct

from netwhy.errors import NetwhyError
from netwhy.tables.content import Content
from netwhy.tables.formats.capture.files import CutOffError, frames_in
from netwhy.tables.formats.capture.headers import IPV4_PREFIX, LINKS, Headers, decode
from netwhy.tables.formats.capture.quic import quic_flows, quic_packets
from netwhy.tables.formats.capture.tcp import tcp_connections
from netwhy.tables.options import ColumnRole, ReadOptions
from netwhy.tables.raw import FILE, LINE, NoTableError, RawTable
from netwhy.tables.table import Decision

MAX_PACKETS = 100_000_000
OUT_OF_ORDER_NS = 1_000_000  # by which a packet may be written after a later one
_ROLES: dict[str, ColumnRole] = {"throughput_mbps": "kpi", "bytes_transferred": "condition", "client_port": "ignored"}
_SHARES = {"sender": "sender_limited_pct", "receiver": "rwnd_limited_pct", "path": "path_limited_pct"}
_WHOLE = ["setup_success", "bytes_transferred", "retransmits", "out_of_order", "zero_windows", "mss"]


class _File(Struct, frozen=True):
    name: str
    place: int
    headers: Headers
    packets: int
    links: set[int]
    decisions: list[Decision]

    def leads_to(self, later: "_File") -> bool:
        """Whether the other begins where this ends and has some of its flows, as after `tcpdump -C` or `-G`."""
        ends, starts = (pl.concat([one.headers.tcp["time"], one.headers.udp["time"]]) for one in (self, later))
        is_shared = self.headers.flows["flow"].is_in(later.headers.flows["flow"].implode()).any()
        return bool(is_shared and (ends <= (starts + OUT_OF_ORDER_NS).min()).all())


class Reader:
    """Files that carry on from each other are one capture, so their rows come only once the last has been seen."""

    def __init__(self) -> None:
        self._files: list[_File] = []

    def read(self, content: Content, options: ReadOptions) -> list[RawTable]:
        file = _decoded(content)
        ended = self.rest() if self._files and not self._files[-1].leads_to(file) else []
        self._files.append(file)
        _check_size(self._files[0].name, sum(one.packets for one in self._files))
        return ended

    def rest(self) -> list[RawTable]:
        files, self._files = self._files, []
        return [_connections(files)] if files else []


def _connections(files: list[_File]) -> RawTable:
    name, before = files[0].name, np.cumsum([0, *(file.packets for file in files)]).tolist()
    headers = _joined([file.headers.numbered_after(count) for file, count in zip(files, before, strict=False)])
    batches = [*tcp_connections(headers.tcp), *quic_flows(headers.udp, headers.flows)]
    rows = _described(pl.concat(batches, how="diagonal").join(headers.flows, on="flow").sort("number"))
    decisions = [Decision(name, "packet capture: a row for each TCP connection or QUIC flow")]
    decisions += [Decision(file.name, "read as the next part of a rotating capture") for file in files[1:]]
    decisions += [decision for file in files for decision in file.decisions]
    if (others := before[-1] - int(rows["packets"].sum())) > 0:
        choice = f"{others:,} of {before[-1]:,} packets are of other protocols, copies, or cut before their headers end"
        decisions.append(Decision(name, choice + _unread(files[0].links)))
    at = np.searchsorted(before, rows[LINE].to_numpy()) - 1
    places = pl.Series(FILE, [file.place for file in files], pl.UInt32).gather(at)
    lines = rows[LINE] - pl.Series(before, dtype=pl.UInt32).gather(at)
    return RawTable(rows.with_columns(lines, places), decisions=decisions, settled=_meanings(rows))


def _meanings(rows: pl.DataFrame) -> ReadOptions:
    """What names alone would get wrong: 65,535 is a true window, and a short transfer is slow for being short."""
    numbers = rows.drop(LINE).select(pl.selectors.numeric()).columns
    return ReadOptions(known_types=dict.fromkeys(numbers, "number"), known_roles=_ROLES, holds_events=True)


def _decoded(content: Content) -> _File:
    decoded, count, links, decisions = [], 0, set[int](), []
    with content.open() as stream:
        try:
            for frames in frames_in(content.name, stream):
                decoded.append(decode(frames, count + 1))
                links.update(pl.Series(frames.link).unique())
                _check_size(content.name, count := count + len(frames.start))
        except CutOffError:  # as a capture is while it is being written
            if not count:
                raise
            decisions = [
                Decision(content.name, f"it ends within packet {count + 1:,}, which is left out", loses="rows")
            ]
    headers = _joined(decoded) if decoded else None
    if not headers or not (len(headers.tcp) or len(quic_packets(headers.udp, headers.flows))):
        what = f"is a capture of {count:,} packets without a TCP connection or QUIC flow"
        raise NoTableError(content.name, what + _unread(links))
    return _File(content.name, content.place, headers, count, links, decisions)


def _joined(several: list[Headers]) -> Headers:
    tcp, udp, flows = (
        pl.concat([getattr(one, name) for one in several], rechunk=True) for name in ("tcp", "udp", "flows")
    )
    return Headers(tcp, udp, flows.unique("flow", keep="first"))


def _check_size(name: str, packets: int) -> None:
    if packets > MAX_PACKETS:
        raise NetwhyError(
            f"The capture that starts in {name} has more than {MAX_PACKETS:,} packets. "
            "Filter it, or give a part of it; `editcap -c` splits a file."
        )


def _unread(links: set[int]) -> str:
    unknown = ", ".join(map(str, sorted(links - LINKS.keys())))
    return f" (netwhy cannot read its link type {unknown})" if unknown else ""


def _described(rows: pl.DataFrame) -> pl.DataFrame:
    """The connections with their two ends by name."""
    ends = {
        f"{field}{end}": values
        for end in (0, 1)
        for field, values in {
            "address": _as_text(rows["addresses"], end),
            "node": _as_text(rows["tunnel"], end),
            "port": rows["ports"].arr.get(end),
        }.items()
    }
    figures = rows.drop("flow", "number", "time", "side", "sender_side", "client_side", "protocol", "vlan")
    figures = figures.drop("ports", "addresses", "tunnel").with_columns(pl.col(pl.Float64).round(6))
    rows = rows.with_columns(**ends)
    client_first = rows.select(_client_is_first(rows)).to_series()

    def of(field: str, is_client: bool) -> pl.Expr:
        return pl.when(client_first == is_client).then(f"{field}0").otherwise(f"{field}1")

    client_sends = (pl.col("sender_side").cast(pl.Boolean) == pl.col("side")) == client_first
    described = rows.select(
        pl.col("number").alias(LINE),
        time=(pl.col("time") // 1000).cast(pl.Datetime("us", "UTC")),
        client_ip=of("address", True),
        client_port=of("port", True),
        server=of("address", False),
        server_port=of("port", False),
        access_node=of("node", True),
        vlan=pl.col("vlan").replace(0, None),
        ip_version=pl.when(pl.col("address0").str.contains(":")).then(pl.lit("IPv6")).otherwise(pl.lit("IPv4")),
        protocol="protocol",
        direction=pl.when(client_sends).then(pl.lit("upload")).when(~client_sends).then(pl.lit("download")),
    ).hstack(figures)
    return _summed_up(described)


def _summed_up(rows: pl.DataFrame) -> pl.DataFrame:
    """With what limited each transfer, and without columns that are empty throughout."""
    absent = {*_WHOLE, *_SHARES.values(), "throughput_mbps"} - set(rows.columns)
    rows = rows.with_columns(pl.lit(None, pl.Float64).alias(name) for name in absent)
    largest = pl.max_horizontal(_SHARES.values())
    # A row without a rate is taken for an outage, unless it is marked as one in which nothing was to be sent.
    is_idle = pl.col("throughput_mbps").is_null() & pl.col("setup_success").ne_missing(0)
    rows = rows.with_columns(
        pl.col(_WHOLE).cast(pl.Int64),
        limited_by=pl.coalesce(pl.when(pl.col(share) == largest).then(pl.lit(name)) for name, share in _SHARES.items()),
        activity=pl.when(is_idle).then(pl.lit("idle")).otherwise(pl.lit("active")),
    )
    return rows.select(column.name for column in rows if column.count())


def _client_is_first(rows: pl.DataFrame) -> pl.Expr:
    """Without a handshake, the server is the end that more connections share, or else the one with the lower port."""
    ends = [pl.struct(address=f"address{end}", port=f"port{end}").hash() for end in (0, 1)]
    uses = pl.concat(rows.select(end=end) for end in ends).select(pl.len().over("end")).to_series()
    first, second = uses.head(len(rows)), uses.tail(len(rows))
    guessed = pl.when(first == second).then(pl.col("port0") > pl.col("port1")).otherwise(first < second)
    return (pl.col("client_side").cast(pl.Boolean) == pl.col("side")).fill_null(guessed)


def _as_text(addresses: pl.Series, end: int) -> pl.Series:
    """The source's or the destination's address, from their four halves. 0 is no address."""
    halves = pl.DataFrame({"high": addresses.arr.get(2 * end), "low": addresses.arr.get(2 * end + 1)})
    low = pl.col("low")
    is_v4 = (pl.col("high") == 0) & (low // 2**32 * 2**32 == IPV4_PREFIX)
    v6 = halves.filter(~is_v4, (pl.col("high") > 0) | (low > 0)).unique()
    texts = [inet_ntop(AF_INET6, high.to_bytes(8) + rest.to_bytes(8)) for high, rest in v6.iter_rows()]
    named = halves.join(
        v6.with_columns(pl.Series("text", texts, pl.String)), ["high", "low"], "left", maintain_order="left"
    )
    dotted = pl.concat_str([low // 256**place % 256 for place in (3, 2, 1, 0)], separator=".")
    return named.select(pl.when(is_v4).then(dotted).otherwise("text")).to_series()
