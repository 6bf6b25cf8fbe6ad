"""Captures whose figures can be worked out on paper, in every framing; a real one; and damaged ones."""

import gzip
import os
import random
import shutil
import socket
import ssl
import struct
import subprocess
import threading
import time
import tracemalloc
from dataclasses import replace
from datetime import datetime

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import netwhy
from benchmarks._capture_peers import tcptrace_rows, tshark_rows
from netwhy.tables import plan_splits, read_table
from netwhy.tables.formats import capture
from netwhy.tables.formats.capture import files
from netwhy.tables.formats.capture import packets as grouping
from tests.sources.packets import (
    ACK,
    FIN,
    PSH,
    RST,
    SYN,
    Segment,
    acked,
    at_the_client,
    data,
    download,
    ethernet,
    ip,
    on_wire,
    opening,
    pcap,
    pcapng,
    udp,
)

PLAIN = on_wire(download())


@pytest.fixture
def table(tmp_path):
    def read(content):
        (tmp_path / "capture").write_bytes(content)
        return read_table(tmp_path / "capture")

    return read


@pytest.fixture
def row(table):
    """The one row of these segments."""
    return lambda segments, **how: table(pcap(on_wire(segments, **how))).frame.row(named=True)


def assert_has(row, **expected):
    assert {name: row.get(name) for name in expected} == pytest.approx(expected, abs=1e-3)


def test_a_download_solved_on_paper(row):
    found = row(download())
    assert found["time"] == datetime(2026, 5, 28, 20, 26, 40)
    assert_has(found, client_ip="192.0.2.7", client_port=40000, server="198.51.100.1", server_port=443)
    assert_has(found, direction="download", bytes_transferred=10_000, duration_s=0.06, throughput_mbps=4 / 3)
    assert_has(found, setup_ms=20, rtt_min_ms=20, rtt_max_ms=20, retransmits=0, mss=1000, limited_by="path")
    assert_has(found, rwnd_min_bytes=128_000, inflight_max_bytes=4000, inflight_avg_bytes=2.3e3, idle_max_ms=0)


def tunnelled(packet, extension=b""):
    outer = ("203.0.113.5", "203.0.113.99")[:: 1 if packet[12] == 192 else -1]
    header = struct.pack(">BBHI", 0x34 if extension else 0x30, 255, len(extension + packet), packet[12])
    return ethernet(udp(*outer, (2152, 2152), header + extension + packet))


FRAMINGS = {
    "big-endian": pcap(PLAIN, order=">"),
    "nanoseconds": pcap(PLAIN, ticks=10**9),
    "truncated": pcap(PLAIN, snap=64),
    "gzip": gzip.compress(pcap(PLAIN)),
    "pcapng": pcapng(PLAIN),
    "pcapng, big-endian with an offset": pcapng(PLAIN, ">", 6, offset=10**9),
    "pcapng, binary ticks": pcapng(PLAIN, power=128 + 30),
    "pcapng, two sections": pcapng(PLAIN[:7]) + pcapng(PLAIN[7:], ">", 3),
    "bare IP": pcap(PLAIN, 101, bytes),
    "BSD loopback": pcap(PLAIN, 0, lambda packet: b"\2\0\0\0" + packet),
    "cooked": pcap(PLAIN, 113, lambda packet: bytes(14) + b"\x08\x00" + packet),
    "cooked, version 2": pcap(PLAIN, 276, lambda packet: b"\x08\x00" + bytes(18) + packet),
    "two VLAN tags": pcap(PLAIN, wrap=lambda packet: ethernet(packet, b"\x88\xa8\x20\x07\x81\x00\x00\x09")),
    "MPLS": pcap(PLAIN, wrap=lambda packet: bytes(12) + b"\x88\x47\0\1\0\x40\0\2\1\x40" + packet),
    "PPPoE": pcap(PLAIN, wrap=lambda packet: bytes(12) + b"\x88\x64\x11\0\0\1\0\0\0\x21" + packet),
    "GTP-U": pcap(PLAIN, wrap=tunnelled),
    "GTP-U of 5G": pcap(PLAIN, wrap=lambda packet: tunnelled(packet, b"\0\0\0\x85\x01\x10\x09\0")),
    "IPv6": pcap(on_wire(download(), "2001:db8::7", "2001:db8::1")),
    "IPv6 with an extension": pcap(on_wire(download(), "2001:db8::7", "2001:db8::1", extension=True)),
    "sequence wrap": pcap(on_wire(download(), initial=(2**32 - 50, 2**32 - 4500))),
    "out of order in the file": pcap(PLAIN[6:] + PLAIN[:6]),
}
NAMED = {
    "two VLAN tags": {"vlan": 7},
    "GTP-U": {"access_node": "203.0.113.5"},
    "GTP-U of 5G": {"access_node": "203.0.113.5"},
    "IPv6": {"client_ip": "2001:db8::7", "server": "2001:db8::1", "ip_version": "IPv6"},
}


@pytest.mark.parametrize("framing", FRAMINGS)
def test_the_framing_changes_no_figure(framing, table, row):
    expected, found = row(download()) | NAMED.get(framing.split(" with")[0], {}), table(FRAMINGS[framing]).frame
    assert found["time"].to_list() == [expected.pop("time")]
    assert_has(found.row(named=True), **expected)


@pytest.mark.parametrize("view", [list, at_the_client])
@pytest.mark.parametrize(
    ("segments", "expected"),
    [
        (download(), {"limited_by": "path", "path_limited_pct": 100, "duration_s": 0.06}),
        (download([2] * 5, 2000, None), {"limited_by": "receiver", "rwnd_limited_pct": 80, "rwnd_max_bytes": 2000}),
        (
            opening()
            + [
                one
                for n in range(5)
                for one in (data(20 + 100 * n, 300 * n, 300, ACK | PSH), acked(40 + 100 * n, 300 * n + 300))
            ],
            {"limited_by": "sender", "sender_limited_pct": 100 * 400 / 420, "idle_max_ms": 100},
        ),
    ],
)
def test_the_limit_and_the_round_trip_show_at_either_end(segments, expected, view, row):
    assert_has(row(view(segments)), rtt_p50_ms=20, **expected)


def test_a_closed_window_is_the_receivers_doing(row):
    probes = [Segment(ms, False, 2000, 101, length=1) for ms in (240, 640)]
    pause = [acked(40, 2000, window=0), *probes, acked(1040, 2000), data(1040, 2000), acked(1060, 3000)]
    assert_has(row(download([2])[:-1] + pause), limited_by="receiver", zero_windows=1, retransmits=0, idle_max_ms=1020)


def test_a_retransmission_counts_once_and_gives_no_round_trip(row):
    found = row([*opening(), data(20, 0), data(20, 1000), acked(40, 1000), data(320, 1000), acked(340, 2000)])
    assert_has(found, bytes_transferred=2000, retransmits=1, retransmit_pct=100 / 3, rtt_max_ms=20, limited_by="path")


@pytest.mark.parametrize(("ms", "id_", "retransmits"), [(21, 0, 0), (45, 0, 1), (45, 7, 0), (45, 9, 1)])
def test_a_late_segment_was_lost_upstream_unless_it_was_sent_in_order(ms, id_, retransmits, row):
    later, late = replace(data(20, 1000), id=8 * bool(id_)), replace(data(ms, 0), id=id_)
    assert_has(
        row([*opening(), later, late, acked(ms + 20, 2000)]), retransmits=retransmits, out_of_order=1 - retransmits
    )


def test_a_mirror_ports_copies_are_no_retransmissions(row):
    doubled = sorted(download() + [replace(one, ms=one.ms + 0.05) for one in download()], key=lambda one: one.ms)
    assert_has(row(doubled), retransmits=0, bytes_transferred=10_000, duration_s=0.06)


def test_offloaded_segments_count_in_full(row):
    found = row(
        [*opening(), data(20, 0, 30_000, ACK | PSH), acked(40, 30_000), data(40, 30_000, 90_000), acked(60, 120_000)]
    )
    assert_has(found, bytes_transferred=120_000, throughput_mbps=24, limited_by="path")


def test_what_was_never_acknowledged_did_not_arrive(row):
    assert_has(row(download([2, 4])[:-1]), bytes_transferred=6000, throughput_mbps=8e-6 * 2000 / 0.02)


def test_the_wait_for_the_next_request_is_no_part_of_the_transfer(row):
    again = [Segment(5000, True, 101, 2001, ACK | PSH, 100), data(5000, 2000, 2000), Segment(5020, True, 201, 4001)]
    assert_has(row(download([2]) + again), duration_s=0.04, idle_max_ms=0, connection_duration_s=5.02)


def test_what_follows_the_last_byte_is_no_part_of_the_transfer(row):
    farewell = [Segment(5000, True, 101, 2001, ACK | PSH, 30), Segment(5001, True, 131, 2001, FIN | ACK)]
    assert_has(row(download([2]) + farewell), duration_s=0.02, path_limited_pct=100)


def test_a_capture_that_starts_in_mid_connection_does_not_guess_the_window(row):
    found = row(download([2, 4, 8])[4:])
    assert_has(found, server_port=443, direction="download", bytes_transferred=14_000, rtt_avg_ms=20, mss=1000)
    assert not {"setup_ms", "setup_success", "rwnd_max_bytes"} & found.keys()


def test_one_direction_alone_gives_a_rate_and_no_limit(row):
    found = row([one for one in download() if not one.from_client])
    assert_has(found, bytes_transferred=10_000, throughput_mbps=2, limited_by=None, rtt_avg_ms=None)


def test_echoed_timestamps_show_a_queue_from_the_clients_side(row):
    def stamped(segment, stamp, echo):
        return replace(segment, options=struct.pack(">4BII", 1, 1, 8, 10, stamp, echo))

    for first in (1, 2**31 + 5):
        segments = [stamped(data(40, 0), 7, first), stamped(acked(40, 1000), first + 20, 7)]
        segments += [stamped(data(190, 1000), 8, first + 20), stamped(acked(190, 2000), first + 170, 8)]
        assert_has(row(at_the_client(opening()) + segments), rtt_min_ms=20, rtt_max_ms=150)


def mixture():
    """Five connections, two of them on the same ports, and a packet that is none's."""
    closing = [Segment(80, False, 10_001, 101, FIN | ACK), Segment(100, True, 101, 10_002, FIN | ACK)]
    refused = [Segment(1, True, 0, 0, SYN), Segment(2, False, 0, 1, RST | ACK)]
    packets = on_wire(download() + closing) + on_wire(refused, port=2) + on_wire(refused[:1], port=1)
    packets += [(ms + 9000, packet) for ms, packet in on_wire(download([1]), initial=(77, 2**31))]
    packets += [(ms + 5, packet) for ms, packet in on_wire(download([2] * 5, 2000, None), "2001:db8::7", "2001:db8::1")]
    return sorted([*packets, (3, ip("192.0.2.7", "192.0.2.1", 1, bytes(8)))], key=lambda packet: packet[0])


def test_connections_come_in_order_of_their_first_packets(table):
    found = table(pcap(mixture()))
    assert found.frame.select("client_port", "outcome", "setup_success", "bytes_transferred").rows() == [
        (40000, "closed", 1, 10_000),
        (2, "refused", 0, None),
        (1, "no answer", 0, None),
        (40000, "open", 1, 10_000),
        (40000, "open", 1, 1000),
    ]
    assert found.origin["line"].to_list()[:4] == [1, 3, 4, 7]
    assert any(decision.choice.startswith("1 of 48 packets") for decision in found.decisions)


@pytest.mark.parametrize("write", [pcap, pcapng])
def test_the_sizes_of_buffers_and_batches_change_nothing(write, table, monkeypatch):
    whole = table(write(mixture())).frame
    monkeypatch.setattr(files, "BUFFER_BYTES", 2500)
    monkeypatch.setattr(grouping, "BATCH_PACKETS", 2)
    assert_frame_equal(table(write(mixture())).frame, whole, check_column_order=False)


def test_memory_does_not_grow_with_payload(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "BUFFER_BYTES", 1 << 18)
    (tmp_path / "big").write_bytes(pcap(on_wire(opening() + [data(20 + n, 50_000 * n, 50_000) for n in range(400)])))
    read_table(tmp_path / "big")  # for its imports
    tracemalloc.start()
    assert read_table(tmp_path / "big").frame["bytes_transferred"].item() == 20_000_000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2_000_000


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pcap(PLAIN)[:10], "is cut off after packet 0"),
        (pcap(PLAIN) + bytes(64), "is damaged after packet 17"),
        (pcap(PLAIN) + b"\xff" * 64, "is damaged after packet 17"),
        (pcap([]), "capture of 0 packets without a TCP connection"),
        (pcap(PLAIN, link=127), "cannot read its link type 127"),
    ],
    ids=range(5),
)
def test_a_capture_that_cannot_be_read_is_refused_with_the_cause(content, message, table):
    with pytest.raises(netwhy.NetwhyError, match=message):
        table(content)


@pytest.mark.parametrize("write", [pcap, pcapng])
def test_a_capture_that_is_still_being_written_gives_its_whole_packets(write, table):
    cut = table(write(PLAIN)[:-30])
    assert cut.frame.equals(table(write(PLAIN[:-1])).frame)
    assert [one.choice for one in cut.decisions if one.loses] == ["it ends within packet 17, which is left out"]


def test_the_files_of_a_rotating_capture_are_one_but_those_of_two_taps_are_not(table, tmp_path):
    packets, whole = mixture(), table(pcap(mixture())).frame
    (folder := tmp_path / "folder").mkdir()
    for name, own in {"a.pcap": packets[:5], "a.pcap1": packets[5:20], "a.pcap2": packets[20:]}.items():
        (folder / name).write_bytes(pcap(own))
    rotated = read_table(folder)
    assert_frame_equal(rotated.frame.select(whole.columns), whole)
    assert rotated.origin.select(pl.col("file").to_physical(), "line").rows()[2:4] == [(0, 4), (1, 2)]
    assert len(plan_splits(folder, split_bytes=1)) == 1
    (folder / "b.pcap").write_bytes(pcap(packets))
    assert read_table(folder).frame["packets"].to_list() == 2 * whole["packets"].to_list()


def test_too_many_packets_are_refused(table, monkeypatch):
    monkeypatch.setattr(capture, "MAX_PACKETS", 10)
    with pytest.raises(netwhy.NetwhyError, match="more than 10 packets"):
        table(pcap(PLAIN))


def fuzzed(rng):
    """A capture with some bytes changed, or one of segments whose fields are all drawn by lot."""
    if rng.random() < 0.5:
        content = bytearray(rng.choice([*FRAMINGS.values(), pcap(mixture(), snap=90)]))
        for _ in range(rng.choice([1, 3, 10])):
            content[int(len(content) * rng.random() ** 3)] = rng.choice([0, 1, 128, 255, rng.randrange(256)])
        return bytes(content)

    def number():
        return rng.choice([0, 1, 1000, 1001, 2001, 2**31, rng.randrange(2**32)])

    def segment():
        options = rng.choice([b"", rng.randbytes(8), b"\1\1\x08\x0a" + struct.pack(">II", number(), number())])
        flags = rng.choice([ACK, ACK, SYN, SYN | ACK, rng.randrange(64)])
        fields = (number(), number(), flags, rng.choice([0, 1, 1000]), number() % 65536, options)
        return Segment(rng.choice([0, 100, 1e9]) * rng.random(), rng.random() < 0.5, *fields)

    packets = [one for port in range(3) for one in on_wire([segment() for _ in range(rng.randrange(12))], port=port)]
    ends = [("192.0.2.7", "192.0.2.1", (5000, 443)), ("192.0.2.1", "192.0.2.7", (443, 5000))]
    payloads = [b"\xc0\0\0\0\1" + bytes(1200), b"\x40" + bytes(200), b"\x60" + bytes(30)]
    return pcap(packets + [(rng.random(), udp(*rng.choice(ends), rng.choice(payloads))) for _ in range(number() % 9)])


def test_fuzzed_captures_give_sound_rows_or_a_message(table):
    seeds = range(120 * int(os.environ.get("NETWHY_FUZZ", "1")))
    read = 0
    for seed in seeds:
        try:
            numbers = table(fuzzed(random.Random(seed))).frame.select(pl.selectors.numeric().cast(float))
        except netwhy.NetwhyError as error:
            assert not isinstance(error.__cause__, pl.exceptions.PolarsError), seed  # noqa: PT017
            continue
        read += 1
        for column in (column.drop_nulls() for column in numbers):
            assert column.is_between(0, 100.001 if column.name.endswith("_pct") else 1e18).all(), (seed, column.name)
    assert read > 0.6 * len(seeds)


def test_quic_gives_what_shows_without_keys(table, tmp_path):
    """aioquic's own packets, over an imagined link of 30 ms."""
    trustme = pytest.importorskip("trustme")
    from aioquic.quic.configuration import QuicConfiguration
    from aioquic.quic.connection import QuicConnection

    trustme.CA().issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    serving = QuicConfiguration(is_client=False)
    serving.load_cert_chain(tmp_path / "server.pem", tmp_path / "server.pem")
    client = QuicConnection(configuration=QuicConfiguration(verify_mode=ssl.CERT_NONE))
    server = QuicConnection(
        configuration=serving, original_destination_connection_id=client.original_destination_connection_id
    )
    ends, packets, flying = [("192.0.2.7", 50000), ("198.51.100.1", 4433)], [], {}
    client.connect(ends[1], now=0)
    for ms in range(400):
        if ms == 60:
            server.send_stream_data(3, bytes(300_000), end_stream=True)
        for side, end in enumerate([client, server]):
            for datagram in flying.pop((ms, side), []):
                end.receive_datagram(datagram, ends[1 - side], ms / 1e3)
            if ms >= 15 * side:
                flying[ms + 15, 1 - side] = sent = [datagram for datagram, _ in end.datagrams_to_send(ms / 1e3)]
                (source, port), (target, other) = ends[side], ends[1 - side]
                packets += [(ms + 15 * side, udp(source, target, (port, other), datagram)) for datagram in sent]
    name_lookup = (0, udp("192.0.2.7", "192.0.2.53", (50001, 53), b"\xc1" * 40))
    found = table(pcap([name_lookup, *sorted(packets, key=lambda packet: packet[0])])).frame.row(named=True)
    assert_has(found, protocol="QUIC", server_port=4433, direction="download")
    assert 300_000 < found["bytes_transferred"] < 315_000
    assert 30 <= found["rtt_p50_ms"] <= 36
    assert 30 <= found["setup_ms"] <= 80


@pytest.mark.parametrize(("request_bytes", "seconds"), [(200, 0.2), (30, 20.1)])
def test_quic_leaves_out_the_wait_for_a_request_but_not_a_stall(table, request_bytes, seconds):
    up, down = ("192.0.2.7", "198.51.100.1", (50000, 443)), ("198.51.100.1", "192.0.2.7", (443, 50000))
    packets = [(0, udp(*up, b"\xc0\0\0\0\1" + bytes(1200)))]
    for start, size in (100, 200), (20_100, request_bytes):
        packets += [(start, udp(*up, b"\x40" + bytes(size)))]
        packets += [(start + ms, udp(*down, b"\x40" + bytes(1200))) for ms in range(1, 101)]
    assert table(pcap(packets)).frame["duration_s"].item() == pytest.approx(seconds)


def test_a_plain_diagnosis_finds_a_small_window_and_a_refusing_server_and_names_no_client(tmp_path):
    rng, packets = random.Random(0), []
    for number in range(300):
        client, rounds = f"192.0.2.{100 + number % 10}", rng.randint(3, 5)
        is_small = client == "192.0.2.103"
        segments = (
            download([2] * (2**rounds - 1), 2000, None) if is_small else download([2 << n for n in range(rounds)])
        )
        pace, server = rng.uniform(0.9, 1.1), f"198.51.100.{rng.randrange(4)}"
        packets += [(1000 * number + pace * ms, one) for ms, one in on_wire(segments, client, server, 40000 + number)]
    for number in range(20):
        client = f"192.0.2.{100 + number % 10}"
        checked = on_wire(opening()[:3], client, "198.51.100.8", number)  # a health check
        refused = on_wire([opening()[0], Segment(1, False, 0, 1, RST | ACK)], client, "198.51.100.9", number)
        packets += [(15_000 * number + ms, one) for ms, one in checked + refused]
    (tmp_path / "capture.pcap").write_bytes(pcap(packets, snap=64))
    result = netwhy.diagnose(tmp_path / "capture.pcap")
    found = {cause.rule.partition("anon")[0]: (cause.rows, cause.team) for cause in result.causes}
    assert found == {"client_ip = ": (30, "device engineering"), "server = 198.51.100.9": (20, "network operations")}
    result.save(tmp_path / "out")
    assert not [path.name for path in (tmp_path / "out").iterdir() if "192.0.2.1" in path.read_text("utf-8")]
    assert {cause.status for cause in netwhy.check(result.model, tmp_path / "capture.pcap").causes} == {"ongoing"}


@pytest.fixture(scope="module")
def real_capture(tmp_path_factory):
    """Three downloads over loopback: a plain one, one from a slow sender, and one by a slow reader."""
    if missing := [name for name in ("tcpdump", "tshark", "tcptrace") if not shutil.which(name)]:
        pytest.skip(f"{missing[0]} is not on PATH")
    path = tmp_path_factory.mktemp("real") / "loopback.pcap"

    def send(listener, pause):
        with listener.accept()[0] as link:
            for _ in range(20):
                link.sendall(bytes(20_000))
                time.sleep(pause)

    with socket.create_server(("127.0.0.1", 0)) as listener, path.open("wb") as file:
        words = ["tcpdump", "-i", "lo", "-s", "128", "-U", "--immediate-mode", "-w", "-"]
        with subprocess.Popen(
            [*words, f"tcp port {listener.getsockname()[1]}"], stdout=file, stderr=subprocess.PIPE
        ) as dump:
            if b"listening" not in dump.stderr.readline():
                pytest.skip("tcpdump may not capture here")
            try:
                for sender_pause, reader_pause in ((0, 0), (0.01, 0), (0, 0.003)):
                    threading.Thread(target=send, args=[listener, sender_pause], daemon=True).start()
                    with socket.socket() as link:
                        link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 8192 if reader_pause else 1 << 20)
                        link.connect(listener.getsockname())
                        while link.recv(1 << 20):
                            time.sleep(reader_pause)
                time.sleep(0.5)
            finally:
                dump.terminate()
    return path


def test_a_real_capture_agrees_with_tcptrace_and_tshark(real_capture):
    own = read_table(real_capture).frame
    assert own["bytes_transferred"].to_list() == [400_000] * 3
    assert own["limited_by"].to_list()[1:] == ["sender", "receiver"]
    for theirs in (tcptrace_rows(real_capture), tshark_rows(real_capture)):
        for name in theirs.columns:
            assert own[name].to_list() == pytest.approx(theirs[name].to_list(), rel=0.02, abs=0.2), name
