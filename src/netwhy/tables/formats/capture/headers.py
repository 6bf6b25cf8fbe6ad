"""From packets to the fields of their TCP and UDP headers. No payload is kept, but for the first five bytes of UDP's.

Lengths come from the IP header, so a packet that was truncated in capturing counts in full.
"""

from typing import Any

import numpy as np
import polars as pl
from msgspec import Struct
from msgspec.structs import fields
from numpy.typing import NDArray

from netwhy.stats.robust import Ints, Mask
from netwhy.tables.formats.capture.files import Frames, read_at

Bytes = NDArray[np.uint8]
Words = NDArray[np.uint64]

FIN, SYN, RST, PSH, ACK = 1, 2, 4, 8, 16
NO_SCALE, UNKNOWN_SCALE = -1, -2  # a SYN without the option, and one whose options were not captured
# For each LINKTYPE: the size of its header, and where that has an EtherType.
LINKS: dict[int, tuple[int, int | None]] = {
    1: (14, 12),  # Ethernet
    113: (16, 14),  # Linux cooked capture
    276: (20, 0),  # its second version
    **dict.fromkeys([0, 108], (4, None)),  # BSD's loopback
    **dict.fromkeys([12, 14, 101, 228, 229], (0, None)),  # bare IP
}
MAX_LAYERS = 8  # of VLAN tags, of MPLS labels, and of the extension headers of IPv6 and of GTP-U
IPV4_PREFIX = 0xFFFF << 32  # an IPv4 address is kept as IPv6 maps it

_IP_TYPES, _VLAN_TYPES, _MPLS, _PPPOE = (0x0800, 0x86DD), (0x8100, 0x88A8, 0x9100), 0x8847, 0x8864
_TCP, _UDP, _FRAGMENT, _AUTHENTICATION, _NOTHING = 6, 17, 44, 51, 59
_GTP_PORT, _GTP_DATA = 2152, 255
_TIMESTAMPS = 0x0101080A  # two no-operations, then the option: the layout of RFC 7323, appendix A


def _layout(**types: str) -> np.dtype[Any]:
    return np.dtype(list(types.items()))


_IPV4 = _layout(
    first="u1", _a="u1", length=">u2", id=">u2", offset=">u2", _b="u1", next="u1", _c="V2", source=">u4", target=">u4"
)
_IPV6 = _layout(_a="V4", length=">u2", next="u1", _b="u1", addresses="(4,)>u8")
_TCP_HEADER = _layout(
    _a="V4", seq=">u4", ack=">u4", size="u1", flags="u1", window=">u2", _b="V4", option=">u4", stamp=">u4", echo=">u4"
)
_GTP = _layout(source=">u2", target=">u2", _a="V4", flags="u1", type="u1", _b="V9", next="u1")  # with its UDP header


class _Datagrams(Struct):
    """IP packets. The last axis of each field runs over them."""

    protocol: Bytes
    payload: Ints  # its place in the buffer
    length: Ints  # the payload's
    id: NDArray[np.uint16]
    addresses: Words  # the source's two halves, then the destination's


class Headers(Struct, frozen=True):
    """Packets by protocol, each with its `flow` and the `side` that sent it, and a row for each flow's two ends."""

    tcp: pl.DataFrame
    udp: pl.DataFrame
    flows: pl.DataFrame

    def numbered_after(self, packets: int) -> "Headers":
        tcp, udp = (frame.with_columns(pl.col("number") + packets) for frame in (self.tcp, self.udp))
        return Headers(tcp, udp, self.flows)


def decode(frames: Frames, first_number: int) -> Headers:
    """The TCP and UDP packets among the frames, numbered from `first_number`. Those in GTP-U replace their tunnel's."""
    data = frames.data
    at, is_ip, vlan = _after_link(frames)
    ip = _datagrams(data, at, frames.start + frames.length - at, frames.end)
    ip.protocol[~is_ip] = _NOTHING
    tunnel = _enter_tunnels(data, ip, frames.end)
    tcp = read_at(data, ip.payload, _TCP_HEADER)
    size, captured = (tcp["size"] >> 4).astype(np.intp) * 4, frames.end - ip.payload
    is_tcp = (ip.protocol == _TCP) & (captured >= 16) & (size >= 20) & (size <= ip.length)
    is_udp = (ip.protocol == _UDP) & (captured >= 13) & (ip.length >= 13)
    ports = read_at(data, ip.payload, "V4").view(">u2").reshape(-1, 2).T.astype(np.uint16)
    source, target = (_mixed(_mixed(_mixed(ip.addresses[2 * n]) + ip.addresses[2 * n + 1]) + ports[n]) for n in (0, 1))
    number = np.arange(first_number, first_number + len(at), dtype=np.uint32)
    packets = pl.DataFrame(
        {"flow": source + target + ip.protocol, "side": source > target, "number": number, "time": frames.time}
    )
    read = np.flatnonzero(is_tcp | is_udp)
    firsts = read[packets["flow"].gather(read).arg_unique().to_numpy()]
    ends = {"ports": ports[:, firsts].T, "addresses": ip.addresses[:, firsts].T, "tunnel": tunnel[:, firsts].T}
    flows = packets[firsts].select("flow", "side").hstack(pl.DataFrame(ends | {"vlan": vlan[firsts]}))
    segments = {
        **{name: tcp[name].astype(tcp[name].dtype.newbyteorder("=")) for name in ("seq", "ack", "flags", "window")},
        "length": (ip.length - size).astype(np.uint32),
        "id": ip.id,
        **_options(data, tcp, ip.payload, np.minimum(size, captured) * is_tcp, size),
    }
    start = read_at(data, ip.payload[is_udp] + 8, _layout(first="u1", version=">u4"))
    datagrams = {
        "first": start["first"].copy(),
        "version": start["version"].astype(np.uint32),
        "length": (ip.length[is_udp] - 8).astype(np.uint32),
    }
    return Headers(
        packets.hstack(pl.DataFrame(segments)).filter(is_tcp),
        packets.filter(is_udp).hstack(pl.DataFrame(datagrams)),
        flows,
    )


def _mixed(values: Words) -> Words:
    """A hash of 64 bits, so that two flows of one capture practically never share one."""
    values = values * np.uint64(0x9E3779B97F4A7C15)
    values ^= values >> np.uint64(29)
    return values * np.uint64(0xBF58476D1CE4E5B9)


def _after_link(frames: Frames) -> tuple[Ints, Mask, NDArray[np.uint16]]:
    """Where each packet's IP header would start, whether there is one, and its outermost VLAN."""
    data, at = frames.data, frames.start.copy()
    kind, vlan = np.zeros(len(at), np.uint16), np.zeros(len(at), np.uint16)
    for link in LINKS.keys() & set(pl.Series(frames.link).unique()):
        own, (size, type_at) = frames.link == link, LINKS[link]
        kind[own] = _IP_TYPES[0] if type_at is None else read_at(data, at[own] + type_at, ">u2")
        at[own] += size
    rows = np.flatnonzero(kind != _IP_TYPES[0])
    for _ in range(MAX_LAYERS):
        if not len(rows := rows[np.isin(kind[rows], [*_VLAN_TYPES, _MPLS, _PPPOE])]):
            break
        outer, fields_ = kind[rows], read_at(data, at[rows], _layout(tag=">u2", next=">u2", _a="V2", ppp=">u2"))
        is_mpls, is_ppp = outer == _MPLS, outer == _PPPOE
        vlan[rows] = np.where(is_mpls | is_ppp | (vlan[rows] > 0), vlan[rows], fields_["tag"] & 0xFFF)
        inner = np.where(is_mpls, np.where(fields_["next"] & 0x100, _IP_TYPES[0], _MPLS), fields_["next"])
        kind[rows] = np.where(is_ppp, np.isin(fields_["ppp"], (0x21, 0x57)) * _IP_TYPES[0], inner)
        at[rows] += np.where(is_ppp, 8, 4)
    return at, (kind == _IP_TYPES[0]) | (kind == _IP_TYPES[1]), vlan


def _datagrams(data: Bytes, at: Ints, on_wire: Ints, end: Ints) -> _Datagrams:
    """A length of 0 is what offloading leaves in a large segment. Later fragments have no header to read."""
    v4 = read_at(data, at, _IPV4)
    version, size = v4["first"] >> 4, (v4["first"] & 15).astype(np.intp) * 4
    is_v4 = (version == 4) & (size >= 20) & (v4["offset"] & 0x1FFF == 0)
    addresses = np.zeros((4, len(at)), np.uint64)
    addresses[1], addresses[3] = v4["source"] | np.uint64(IPV4_PREFIX), v4["target"] | np.uint64(IPV4_PREFIX)
    length = np.where(v4["length"], v4["length"], on_wire) - size
    ip = _Datagrams(np.where(is_v4, v4["next"], _NOTHING), at + size, length, v4["id"].astype(np.uint16), addresses)
    rows = np.flatnonzero(version == 6)
    v6 = read_at(data, at[rows], _IPV6)
    ip.protocol[rows], ip.payload[rows], ip.id[rows] = v6["next"], at[rows] + 40, 0
    ip.length[rows], addresses[:, rows] = np.where(v6["length"], v6["length"], on_wire[rows] - 40), v6["addresses"].T
    for _ in range(MAX_LAYERS):
        if not len(rows := rows[np.isin(ip.protocol[rows], (0, 43, _FRAGMENT, _AUTHENTICATION, 60))]):
            break
        kind, header = ip.protocol[rows], read_at(data, ip.payload[rows], _layout(next="u1", size="u1", offset=">u2"))
        units = header["size"].astype(np.intp)
        size = np.select([kind == _FRAGMENT, kind == _AUTHENTICATION], [8, 4 * units + 8], 8 * units + 8)
        ip.protocol[rows] = np.where((kind == _FRAGMENT) & (header["offset"] > 7), _NOTHING, header["next"])
        ip.payload[rows] += size
        ip.length[rows] -= size
    ip.protocol[ip.payload > end] = _NOTHING
    return ip


def _enter_tunnels(data: Bytes, ip: _Datagrams, end: Ints) -> Words:
    """Replace each GTP-U packet (3GPP TS 29.281) by the user's packet in it. Returns the tunnels' addresses, or 0."""
    rows = np.flatnonzero((ip.protocol == _UDP) & (end - ip.payload >= 16))
    gtp = read_at(data, ip.payload[rows], _GTP)
    at_port = (gtp["source"] == _GTP_PORT) | (gtp["target"] == _GTP_PORT)
    is_gtp = at_port & (gtp["flags"] >> 4 == 3) & (gtp["type"] == _GTP_DATA)
    rows, gtp = rows[is_gtp], gtp[is_gtp]
    at = ip.payload[rows] + np.where(gtp["flags"] & 7, 20, 16)
    more = np.flatnonzero((gtp["flags"] & 4 > 0) & (gtp["next"] > 0))
    for _ in range(MAX_LAYERS):
        at[more] += 4 * read_at(data, at[more], "u1").astype(np.intp)
        more = more[read_at(data, at[more] - 1, "u1") > 0]
    tunnel = np.zeros(ip.addresses.shape, np.uint64)
    tunnel[:, rows] = ip.addresses[:, rows]
    inner = _datagrams(data, at, (ip.payload + ip.length)[rows] - at, end[rows])
    inner.protocol[more] = _NOTHING
    for field in fields(ip):
        getattr(ip, field.name)[..., rows] = getattr(inner, field.name)
    return tunnel


def _options(data: Bytes, tcp: NDArray[Any], at: Ints, captured: Ints, size: Ints) -> dict[str, NDArray[Any]]:
    """Each segment's timestamps (0 without), and a SYN's window scale and the payload that it allows a segment."""
    stamped = (tcp["option"] == _TIMESTAMPS) & (captured >= 32)
    mss, scale = np.zeros(len(at), np.int32), np.full(len(at), UNKNOWN_SCALE, np.int8)
    rows = np.flatnonzero((tcp["flags"] & SYN > 0) & (captured >= 20))
    scale[rows[captured[rows] == size[rows]]] = NO_SCALE
    place = np.full(len(rows), 20)
    while len(rows):
        option = read_at(data, at[rows] + place, _layout(kind="u1", size="u1", value=">u2"))
        kind, step = option["kind"], np.where(option["kind"] == 1, 1, np.maximum(option["size"], 2))
        whole = (kind > 0) & (place + step <= captured[rows])
        mss[rows] += np.select([whole & (kind == 2), whole & (kind == 8)], [option["value"].astype(np.int32), -12])
        scale[rows[whole & (kind == 3)]] = np.minimum(option["value"][whole & (kind == 3)] >> 8, 14)
        rows, place = rows[whole], (place + step)[whole]
    stamps = {name: np.where(stamped, tcp[name], 0).astype(np.uint32) for name in ("stamp", "echo")}
    return stamps | {"mss": mss.clip(0, 0xFFFF).astype(np.uint16), "scale": scale}
