"""What held each transfer back, moment by moment: the receiver's window, the sender's lack of data, or the path.

This is root cause analysis of TCP throughput after Zhang et al. (T-RAT, 2002) and Siekkinen et al. (2005). The ACKs
are moved later by the round trip from the point of capture to the sender, which gives the order of events that the
sender saw. Each pause between two events then goes to what the sender was waiting for.
"""

import numpy as np
from msgspec import Struct

from netwhy.stats.robust import Floats, Ints, Mask
from netwhy.tables.formats.capture.packets import Groups, Values, latest, upcoming
from netwhy.tables.formats.capture.stream import SMALLEST_FULL_SEGMENT, Stream

SHORTEST_STALL = 0.2  # seconds: the least time-out of common stacks
NOISE = 0.005  # seconds of queueing that say nothing


class Limits(Struct, frozen=True):
    """Seconds for each connection, and the bytes in flight after each of its segments with data."""

    receiver: Floats
    sender: Floats
    between_requests: Floats  # no part of the transfer
    stalled: Floats
    longest_pause: Floats
    in_flight: Floats


class _Events:
    """A stream's segments with data and its ACKs, in the order in which the sender met them."""

    def __init__(self, stream: Stream, to_sender: Floats) -> None:
        packets, self.stream = stream.packets, stream
        rows = np.concatenate([stream.acks, stream.segments[stream.data]])
        connection = packets.connection[rows]
        time = packets.time[rows]
        time[: len(stream.acks)] += stream.by_ack.spread(to_sender)
        span = packets.last(packets.time) + to_sender + 1
        # Complex numbers sort by their real part first, so the packets' order settles ties.
        self.order = np.argsort(time + (np.cumsum(span) - span)[connection] + 1j * rows, kind="stable")
        self.rows, self.time = rows[self.order], time[self.order]
        self.groups = Groups(connection[self.order], packets.count)
        self.is_data = self.order >= len(stream.acks)
        self.is_first = self.groups.previous(np.zeros(len(rows), bool), True)
        self._last_data, self._last_ack = (
            self.order[latest(is_ | self.is_first)] for is_ in (self.is_data, ~self.is_data)
        )
        self.next = upcoming(self.is_data | self.is_first)
        # Whether more of the connection's data is to come.
        self.goes_on = (self.next > np.arange(len(rows))) & (self.is_data & ~self.is_first)[self.next]

    def of_last_segment(self, values: Values, default: object) -> Values:
        """For each event, what `values` (one for each segment) holds for the latest one with data."""
        return self._segment_values(values, default)[self._last_data]

    def of_next_segment(self, values: Values) -> Values:
        return self._segment_values(values, 0)[self.order[self.next]]

    def of_last_ack(self, values: Values, default: object) -> Values:
        return np.append(values, np.full(len(self.stream.data), default, values.dtype))[self._last_ack]

    def _segment_values(self, values: Values, default: object) -> Values:
        return np.append(np.full(len(self.stream.acks), default, values.dtype), values[self.stream.data])


def limits_of(stream: Stream, to_sender: Floats, round_trip: Floats, queueing: Floats) -> Limits:
    """`to_sender` and the least `round_trip` are by connection, and `queueing` is by segment. Some stream has data."""
    events, packets = _Events(stream, to_sender), stream.packets
    groups, time = events.groups, events.time
    pause = np.append(np.diff(time), 0) * events.goes_on
    first_byte = groups.spread(stream.extent[0])
    acked = np.maximum(events.of_last_ack(stream.acked, 0), first_byte)
    in_flight = np.maximum(events.of_last_segment(stream.highest, 0) - acked, 0)
    mss = np.nan_to_num(stream.mss, nan=SMALLEST_FULL_SEGMENT)
    full, least_trip = groups.spread(mss), groups.spread(round_trip)
    ran_dry = events.of_last_segment(stream.empties_buffer, False)
    in_order = events.of_next_segment(stream.start == stream.before)

    # With nothing in flight, a pause is the sender's, unless its next segment was already under way or was lost.
    stamps = events.of_last_ack(packets["stamp"][stream.acks], 0)
    echoes = events.of_next_segment(packets["echo"][stream.segments])
    under_way = (stamps > 0) & (echoes > 0) & ((stamps - echoes).view(np.int32) > 0)
    pushed = events.of_last_segment(stream.is_pushed | (stream.length < stream.by_segment.spread(mss)), True)
    idle = (in_flight == 0) & ~under_way & (pushed | groups.spread(to_sender == 0))

    # A window that is filled only by a standing queue is larger than the path needs.
    queued = (events.of_last_segment(queueing, 0) > least_trip + NOISE) & (in_flight > 10 * full)
    receiver = _window_is_full(events, in_flight, full, ran_dry | idle) & in_order & ~queued

    is_request = ~events.is_data & (packets["length"][events.rows] > 1)  # a keep-alive has one byte
    speaks = events.is_data | is_request
    begun = speaks[latest(speaks | events.is_first)]
    asked_next = is_request[upcoming(speaks | events.is_first)]
    # An ACK for less than two segments may be delayed, so after one round trip the answer counts as delivered.
    delivered = (events.of_last_segment(stream.time, 0) + least_trip - time).clip(0, pause) * (in_flight > 0)
    waits = (pause - delivered) * (begun & asked_next & ~receiver & (idle | (ran_dry & (in_flight < 2 * full))))
    sender = begun & ~asked_next & ~receiver & in_order & (idle | (ran_dry & (in_flight > 0)))

    by_data, busy = stream.by_data, np.append(0, np.cumsum(pause - waits))[:-1][events.is_data]
    gaps = busy - by_data.previous(busy, busy)
    gaps *= gaps > by_data.spread(2 * round_trip)  # a shorter pause is only the wait for an ACK
    stalled = by_data.total(gaps * (gaps > SHORTEST_STALL))
    totals = (groups.total(seconds) for seconds in (pause * (receiver & begun), pause * sender, waits))
    return Limits(
        next(totals), next(totals), next(totals), stalled, by_data.most(gaps), in_flight[events.is_data] * 1.0
    )


def _window_is_full(events: _Events, in_flight: Ints, mss: Floats, may_lack_data: Mask) -> Mask:
    """Whether the window leaves no room for a segment, or for half its own largest size (RFC 9293, 3.8.6.2.1).

    Without the handshake, the scale is taken as the least that admits the bytes in flight.
    """
    stream, groups = events.stream, events.groups
    unscaled = events.of_last_ack(stream.windows(np.zeros(groups.count)), np.inf)
    least = np.ceil(np.log2(np.fmax(groups.most(in_flight / np.where(unscaled > 0, unscaled, np.inf)), 1)))
    unknown = np.isnan(stream.scale)
    windows = stream.windows(np.where(unknown, least, stream.scale))
    window = events.of_last_ack(windows, np.inf)
    is_full = window - in_flight < np.fmin(mss, groups.spread(stream.by_ack.most(windows)) / 2)
    return np.asarray((window == 0) | (is_full & ~(groups.spread(unknown) & (may_lack_data | (in_flight == 0)))))
