"""The packets of a pcap or pcapng file (the IETF's drafts opsawg-pcap and opsawg-pcapng), a buffer at a time.

Only the step from one record to the next is a loop in Python. All else works on the whole buffer at once.
"""

import struct
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from netwhy.errors import NetwhyError
from netwhy.stats.robust import Ints

BUFFER_BYTES = 16 << 20  # and so the largest record, as in libpcap
_SLACK = 256  # behind the buffer, so that a header can be read before it is known to be whole
# A pcap file's magic number: the nanoseconds in a tick, and the size of a record's header.
_PCAP = {0xA1B2C3D4: (1000, 16), 0xA1B23C4D: (1, 16), 0xA1B2CD34: (1000, 24)}
_SECTION, _INTERFACE, _OLD_PACKET, _SIMPLE_PACKET, _PACKET = 0x0A0D0D0A, 1, 2, 3, 6
_RESOLUTION, _OFFSET = 9, 14  # an interface's options if_tsresol and if_tsoffset


class DamagedError(Exception):
    """The file departs from its format."""


class CutOffError(NetwhyError):
    """The file ends within a record."""


class Frames(Struct, frozen=True):
    """Packets in a buffer, which is valid until the next ones are read."""

    data: NDArray[np.uint8]
    start: Ints
    end: Ints  # of what was captured
    length: Ints  # on the wire
    time: Ints  # nanoseconds since 1970
    link: Ints  # the LINKTYPE


def read_at(data: NDArray[np.uint8], places: Ints, layout: Any) -> NDArray[Any]:
    """A value or record of this numpy type from each of the places. Past the buffer's end, it is meaningless."""
    size = np.dtype(layout).itemsize
    everywhere = np.ndarray(len(data) - size, f"V{size}", data, strides=(1,))
    return np.asarray(everywhere[np.minimum(places, len(everywhere) - 1)].view(layout))


def frames_in(name: str, stream: IO[bytes]) -> Iterator[Frames]:
    """All packets of a capture, in the file's order."""
    data, filled, count = np.zeros(BUFFER_BYTES + _SLACK, np.uint8), 0, 0
    view, reader = data.data, None
    try:
        while filled := filled + stream.readinto(view[filled:BUFFER_BYTES]):  # type: ignore[attr-defined]
            reader = reader or (_Pcapng() if view[:4] == _SECTION.to_bytes(4) else _Pcap())
            used, frames = reader.take(data, filled)
            if not used and filled < BUFFER_BYTES:
                raise CutOffError(f"{name} is cut off after packet {count:,}. Copy it again.")
            if not used:
                raise DamagedError("damaged")
            if frames:
                count += len(frames.start)
                yield frames
            data[: filled - used] = data[used:filled]
            filled -= used
    except (DamagedError, struct.error) as error:
        how = error if isinstance(error, DamagedError) else "damaged"
        raise NetwhyError(
            f"{name} is {how} after packet {count:,}. Copy it again, "
            "or keep its whole packets with `editcap FILE whole.pcapng`."
        ) from error


def _words(data: NDArray[np.uint8], start: Ints, count: int, order: str) -> Ints:
    """A row for each of the first `count` words of 32 bits."""
    return read_at(data, start, f"V{4 * count}").view(f"{order}u4").reshape(-1, count).T.astype(np.intp, order="C")


def _sound(faulty: NDArray[np.bool_]) -> int:
    """How many records come before the first faulty one. That one is met again, as the first of the next buffer."""
    if faulty[0]:
        raise DamagedError("damaged")
    return int(faulty.argmax()) or len(faulty)


class _Pcap:
    def __init__(self) -> None:
        self.order, self.tick, self.header, self.link = "", 0, 0, 0

    def take(self, data: NDArray[np.uint8], filled: int) -> tuple[int, Frames | None]:
        """The whole records at the start of the buffer, and the bytes that they fill."""
        view, header = data.data, self.header
        if not self.order:
            self.order = ">" if view[0] == 0xA1 else "<"
            magic, link = struct.unpack_from(f"{self.order}I16xI", view)
            (self.tick, self.header), self.link = _PCAP[magic], link & 0xFFFF
            return 24 if filled >= 24 else 0, None
        size_at, starts, at = struct.Struct(f"{self.order}8xI").unpack_from, [], 0
        while at < filled:
            starts.append(at)
            at += header + size_at(view, at)[0]
        start = np.array(starts[: None if at == filled else -1], np.intp)
        if not len(start):
            if size_at(view, 0)[0] > BUFFER_BYTES and filled >= header:
                raise DamagedError("damaged")
            return 0, None
        seconds, ticks, captured, length = _words(data, start, 4, self.order)
        whole = slice(_sound((length == 0) | (ticks * self.tick > 10**9)))
        end, time = (start + header + captured)[whole], (seconds * 10**9 + ticks * self.tick)[whole]
        return int(end[-1]), Frames(data, start[whole] + header, end, length[whole], time, np.full(len(end), self.link))


class _Pcapng:
    def __init__(self) -> None:
        self.order = "<"
        self.interfaces: list[tuple[int, int, int]] = []  # the link type, ticks in a second, and seconds to add

    def take(self, data: NDArray[np.uint8], filled: int) -> tuple[int, Frames | None]:
        """The whole blocks at the start of the buffer, up to the next section, and the bytes that they fill."""
        view = data.data
        if view[:4] == _SECTION.to_bytes(4) and filled >= 12:
            self.order, self.interfaces = ">" if view[8] == 0x1A else "<", []
        block_at, starts, at = struct.Struct(f"{self.order}II").unpack_from, [], 0
        while at + 12 <= filled:
            kind, size = block_at(view, at)
            if not 12 <= size <= filled - at:
                if not at and not 12 <= size <= BUFFER_BYTES:
                    raise DamagedError("damaged")
                break
            if kind in (_PACKET, _OLD_PACKET):
                starts.append(at)
            elif kind == _SECTION and at:
                break
            elif kind == _INTERFACE:
                self.interfaces.append(self._interface(view[at + 8 : at + size - 4]))
            elif kind == _SIMPLE_PACKET:
                raise DamagedError("without times")
            at += size
        return self._packets(data, np.array(starts, np.intp), at) if starts else (at, None)

    def _interface(self, body: memoryview) -> tuple[int, int, int]:
        ticks, offset, at = 10**6, 0, 8
        while at + 4 <= len(body):
            code, size = struct.unpack_from(f"{self.order}HH", body, at)
            if code == _RESOLUTION:
                (power,) = struct.unpack_from("B", body, at + 4)
                ticks = 2 ** (power & 0x7F) if power & 0x80 else 10**power
            elif code == _OFFSET:
                (offset,) = struct.unpack_from(f"{self.order}q", body, at + 4)
            at += 4 + (size + 3 & ~3)
        if max(ticks, abs(offset)) >= 2**62:
            raise DamagedError("damaged")
        return struct.unpack_from(f"{self.order}H", body)[0], ticks, offset

    def _packets(self, data: NDArray[np.uint8], start: Ints, used: int) -> tuple[int, Frames]:
        kind, size, interface, high, low, captured, length = _words(data, start, 7, self.order)
        (size_again,) = _words(data, start + size - 4, 1, self.order)
        if (old := kind == _OLD_PACKET).any():
            interface[old] = read_at(data, start[old] + 8, f"{self.order}u2")
        count = len(self.interfaces)
        link, ticks, offset = np.array([*self.interfaces, (0, 1, -1)]).T[:, np.minimum(interface, count)]
        seconds, rest = np.divmod(high << 32 | low, ticks)
        seconds += offset
        faulty = (interface >= count) | (captured > size - 32) | (size_again != size)
        whole = slice(_sound(faulty | (seconds < 0) | (seconds >= 2**32)))
        time = seconds * 10**9 + np.rint(rest * (1e9 / ticks)).astype(np.intp)
        frames = Frames(data, *(values[whole] for values in (start + 28, start + 28 + captured, length, time, link)))
        return used if whole.stop == len(start) else int(start[whole.stop]), frames
