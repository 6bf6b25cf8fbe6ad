"""iperf3 and qlog: cases solved on paper, and what the real programs write on loopback."""

import asyncio
import json
import shutil
import socket
import ssl
import subprocess
import time
from datetime import datetime

import pytest
import trustme
from aioquic.asyncio import QuicConnectionProtocol, serve
from aioquic.quic.configuration import QuicConfiguration
from aioquic.quic.connection import QuicConnection
from aioquic.quic.logger import QuicFileLogger

from netwhy.errors import NetwhyError
from netwhy.tables import read_table

needs_iperf3 = pytest.mark.skipif(not shutil.which("iperf3"), reason="iperf3 is not on PATH")


def free_port(kind):
    with socket.socket(type=kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def iperf3_client(port, *flags, form="-J"):
    command = ["iperf3", "-c", "127.0.0.1", "-p", str(port), form, "-t", "1", "-i", "0.1", "-b", "20M", *flags]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=30, check=False).stdout


def iperf3(*flags, form="-J"):
    """The output of the client and of the server, for one real test."""
    port = free_port(socket.SOCK_STREAM)
    command = ["iperf3", "-s", "-1", "-B", "127.0.0.1", "-p", str(port), form]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            for _ in range(200):
                if b"unable to connect" not in (log := iperf3_client(port, *flags, form=form)):
                    break
                time.sleep(0.02)
            return log, server.communicate(timeout=30)[0]
        finally:
            server.kill()


@needs_iperf3
def test_a_real_download_has_the_senders_rtt_in_both_logs(read):
    client, server = read(b"".join(iperf3("-R", "--get-server-output"))).frame.to_dicts()
    assert client["direction"] == server["direction"] == "download"
    assert client["rtt_avg_ms"] == server["rtt_avg_ms"] > 0
    assert server["throughput_mbps"] == pytest.approx(client["throughput_mbps"], rel=0.5)


@needs_iperf3
def test_real_iperf3_runs_appended_to_one_log(read):
    runs = [iperf3(*flags)[0] for flags in (["-P", "2"], ["-u", "-R"], ["--bidir"])]
    runs.append(iperf3_client(free_port(socket.SOCK_STREAM)))
    table = read(b"".join(runs))
    tcp, udp, forth, back, _ = table.frame.to_dicts()
    end = json.loads(runs[0])["end"]
    assert (tcp["protocol"], tcp["direction"], tcp["streams"], tcp["server"]) == ("TCP", "upload", 2, "127.0.0.1")
    assert tcp["throughput_mbps"] == pytest.approx(end["sum_received"]["bits_per_second"] / 1e6)
    assert tcp["rtt_max_ms"] == pytest.approx(max(stream["sender"]["max_rtt"] for stream in end["streams"]) / 1e3)
    assert tcp["cwnd_max_bytes"] == max(stream["sender"]["max_snd_cwnd"] for stream in end["streams"])
    assert (udp["protocol"], udp["direction"], udp["rtt_avg_ms"]) == ("UDP", "download", None)
    assert udp["jitter_ms"] == pytest.approx(json.loads(runs[1])["end"]["sum"]["jitter_ms"])
    assert (forth["direction"], back["direction"], back["rtt_avg_ms"]) == ("upload", "download", None)
    assert table.origin["skipped"].head(4).count() == 0
    assert "unable to connect" in table.origin["skipped"][4]


@needs_iperf3
@pytest.mark.parametrize("flags", [["-R", "-P", "2"], ["-u", "--bidir", "--get-server-output"]])
def test_what_a_real_iperf3_prints(read, flags):
    client, _ = iperf3(*flags, form="--verbose")
    frame = read(client).frame
    assert frame["direction", "streams"].rows() == (
        [("download", 2)] if "-R" in flags else [("upload", 1), ("download", 1)]
    )
    assert (frame["throughput_mbps"] / frame["streams"]).is_between(2, 30).all()
    assert frame["time"].count() == frame.height


def interval(size, rtt, omitted=False):
    total = {"seconds": 1, "bytes": size, "omitted": omitted, "sender": True}
    return {"streams": [total | {"rtt": rtt, "snd_cwnd": 10 * rtt}], "sum": total}


def test_an_iperf3_stream_of_events(read):
    start = {"timestamp": {"timesecs": 1772452800}, "tcp_mss_default": 1000, "test_start": {"protocol": "TCP"}}
    intervals = [interval(5, 99_000, omitted=True), *map(interval, (9, 0, 0, 9), (10_000, 20_000, 30_000, 40_000))]
    end = {"sum_sent": {"bytes": 200_000, "retransmits": 3}, "sum_received": {"bytes": 1, "bits_per_second": 4e5}}
    events = [("start", start), *(("interval", each) for each in intervals), ("end", end), ("start", start)]
    table = read("\n".join(json.dumps({"event": event, "data": data}) for event, data in events))
    wanted = ["time", "throughput_mbps", "retransmit_pct", "rtt_avg_ms", "rtt_max_ms", "idle_pct", "idle_max_ms"]
    assert table.frame[wanted].row(0) == (datetime(2026, 3, 2, 12), 0.4, 1.5, 25, 40, 50, 2000)
    assert table.origin.select("line", "skipped").rows() == [(1, None), (8, "iperf3: the test did not finish")]


async def download_over_quic(folder, size):
    certificate = trustme.CA().issue_cert("localhost")
    certificate.cert_chain_pems[0].write_to_path(folder / "server.pem")
    certificate.private_key_pem.write_to_path(folder / "server.key")
    sides = {}
    for side in ("client", "server"):
        (folder / side).mkdir()
        logger = QuicFileLogger(str(folder / side))
        sides[side] = QuicConfiguration(is_client=side == "client", alpn_protocols=["test"], quic_logger=logger)
    sides["server"].load_cert_chain(folder / "server.pem", folder / "server.key")
    sides["client"].verify_mode = ssl.CERT_NONE  # aioquic's verifier refuses trustme's certificates

    def answer(_, writer):
        writer.write(bytes(size))
        writer.write_eof()

    port = free_port(socket.SOCK_DGRAM)
    server = await serve("127.0.0.1", port, configuration=sides["server"], stream_handler=answer)
    client = QuicConnectionProtocol(QuicConnection(configuration=sides["client"]))
    transport, _ = await asyncio.get_running_loop().create_datagram_endpoint(lambda: client, ("127.0.0.1", 0))
    client.connect(("127.0.0.1", port))
    await client.wait_connected()
    reader, writer = await client.create_stream()
    writer.write(b"GET")
    writer.write_eof()
    assert len(await reader.read()) == size
    client.close()
    await client.wait_closed()
    transport.close()
    while not any((folder / "server").iterdir()):
        await asyncio.sleep(0.02)
    server.close()


def test_real_qlogs_of_both_ends(tmp_path):
    asyncio.run(asyncio.wait_for(download_over_quic(tmp_path, 300_000), 30))
    client, server = read_table(tmp_path).frame.to_dicts()
    assert (client["vantage_point"], server["vantage_point"]) == ("client", "server")
    assert client["connection_id"] == server["connection_id"]
    for side in (client, server):
        assert (side["direction"], side["bytes_transferred"]) == ("download", 300_000)
        assert side["throughput_mbps"] == pytest.approx(2.4 / side["duration_s"])
        assert 0 < side["rtt_min_ms"] <= side["rtt_p50_ms"] <= side["rtt_max_ms"]
    assert server["packets_sent"] >= client["packets_received"] > 200
    assert server["cwnd_max_bytes"] > server["cwnd_min_bytes"]


def stream(offset, length):
    return {"frames": [{"frame_type": "stream", "stream_id": 0, "offset": offset, "length": length}]}


EVENTS = [  # milliseconds, name, data
    (0, "packet_sent", {}),
    (20, "packet_sent", stream(0, 10)),
    (25, "metrics_updated", {"latest_rtt": 10, "congestion_window": 12_000}),
    (40, "packet_received", stream(0, 1000)),
    (45, "metrics_updated", {"latest_rtt": 30}),
    (50, "packet_lost", {}),
    (120, "packet_received", stream(1000, 1500)),
    (900, "packet_received", stream(1000, 1500)),
]


def as_json():
    events = [{"time": at, "name": f"transport:{name}", "data": data} for at, name, data in EVENTS]
    trace = {"common_fields": {"reference_time": 1772452800000}, "events": events}
    return json.dumps({"qlog_version": "0.3", "traces": [trace]})


def as_early_draft():
    def in_micros(data):
        return {key: str(1000 * value) if key == "latest_rtt" else value for key, value in data.items()}

    trace = {
        "configuration": {"time_units": "us"},
        "common_fields": {"reference_time": "1772452800000000"},
        "event_fields": ["relative_time", "CATEGORY", "EVENT_TYPE", "DATA"],
        "events": [[str(1000 * at), "TRANSPORT", name.upper(), in_micros(data)] for at, name, data in EVENTS],
    }
    return json.dumps({"qlog_version": "draft-01", "traces": [trace]})


def as_sequence():
    common = {"time_format": "relative_to_previous_event", "reference_time": {"epoch": "2026-03-02T12:00:00.000Z"}}
    records = [{"file_schema": "urn:ietf:params:qlog:file:sequential", "trace": {"common_fields": common}}]
    for (at, name, data), (before, *_) in zip(EVENTS, EVENTS[:1] + EVENTS, strict=False):
        records.append(
            {"time": at - before, "name": "quic:" + name.replace("metrics", "recovery_metrics"), "data": data}
        )
    return "".join(f"\x1e{json.dumps(record)}\n" for record in records)


@pytest.mark.parametrize("written", [as_json, as_early_draft, as_sequence])
def test_every_generation_of_qlog_gives_the_same_row(read, written):
    wanted = {"time": datetime(2026, 3, 2, 12), "throughput_mbps": 0.2, "bytes_transferred": 2500, "setup_ms": 20}
    wanted |= {"idle_max_ms": 80, "loss_pct": 50, "rtt_avg_ms": 20, "cwnd_max_bytes": 12_000}
    assert read(written()).frame[list(wanted)].to_dicts() == [wanted]


def test_a_qlog_that_departs_from_the_format_is_refused(read):
    with pytest.raises(NetwhyError, match="starts as qlog does"):
        read('{"qlog_version": "0.3", "traces": [{"events": [{"name": "no time"}]}]}')


def sequence(*events, **common):
    header = {"qlog_version": "0.3", "trace": {"vantage_point": {"type": "server"}, "common_fields": common}}
    return "".join(f"\x1e{json.dumps(record)}\n" for record in (header, *events))


def packet(time, name, stream_id, offset, length, **fields):
    raw = {"length": length + 9, "payload_length": length}
    frame = {"frame_type": "stream", "stream_id": stream_id, "offset": offset, "raw": raw}
    return {"time": time, "name": f"quic:packet_{name}", "data": {"frames": [frame]}, **fields}


@pytest.mark.parametrize("streams", [(0, 4), (0, 0)])
def test_pauses_between_requests_are_no_transfer(read, streams):
    events = [packet(0, "sent", 3, 0, 10)]  # HTTP/3's control stream
    for turn, stream_id in enumerate(streams):
        before = 0 if stream_id else turn
        events += [packet(9000 * turn, "received", stream_id, 40 * before, 40)]
        events += [packet(9000 * turn + 50, "sent", stream_id, 49_990 * before, 49_990)]
    frame = read(sequence(*events, packet(9050, "sent", 3, 10, 10))).frame
    assert frame["throughput_mbps", "duration_s", "idle_max_ms"].row(0) == (8, 0.1, 50)


def test_a_time_format_in_each_event_and_logs_that_are_cut_and_glued(read):
    log = sequence(*(packet(10, "sent", 0, 1000 * n, 1000, time_format="delta") for n in range(12)))
    table = read(log[:-20] + "\n" + log)
    assert table.frame["packets_sent", "duration_s"].rows() == [(11, 0.1), (12, 0.11)]
    assert [decision.loses for decision in table.decisions] == [None, "rows"]


def total(mbps, **more):
    return {"seconds": 2, "bytes": mbps * 250_000, "bits_per_second": mbps * 1e6, **more}


def run_of(end, intervals=(), on_server=False, **asked):
    start = {"test_start": {"protocol": "UDP", **asked}, "accepted_connection" if on_server else "connecting_to": {}}
    return {"start": start, "intervals": [{"streams": [one], "sum": one} for one in intervals], "end": end}


@pytest.mark.parametrize(
    ("run", "mbps"),
    [
        (run_of({"sum": total(100, lost_percent=60)}, [total(100)]), 40),
        (run_of({"sum": total(100, lost_percent=60)}, [total(40)], reverse=1), 40),
        (run_of({"sum": total(0, lost_percent=10)}, [total(4), total(5)], on_server=True), 4.5),
        (run_of({"sum": total(100, lost_percent=0)}, [total(100)], on_server=True, reverse=1), None),
    ],
)
def test_an_old_iperf3_gives_what_arrived_of_udp(read, run, mbps):
    assert read(json.dumps(run)).frame.to_dicts()[0].get("throughput_mbps") == mbps


def test_an_iperf3_log_with_stray_lines_nan_and_repeated_keys(read):
    run = run_of({"sum_received": total(10), "again": total(90)}, protocol="TCP", num_streams=4, target_bitrate=2e7)
    text = json.dumps(run | {"x": float("nan")}, indent=1).replace("again", "sum_received").replace("NaN", "-nan")
    log = f"Mon May  4 08:00:00 UTC 2026\n{text[:60]}\nwarning: no reason\n{text}\niperf3: interrupt\n"
    assert read(log).frame["direction", "throughput_mbps", "target_rate_mbps"].rows() == [
        ("upload", 10, 80),
        ("download", 90, 80),
    ]


def test_an_iperf3_stream_with_the_servers_output_and_all_of_it_again(read):
    run = run_of({"sum_received": total(8)}, [total(8)], protocol="TCP", reverse=1)
    server = {"intervals": [interval(9, 21_000)]}
    events = [("start", run["start"]), ("interval", run["intervals"][0]), ("server_output_json", server)]
    log = "".join(json.dumps({"event": event, "data": data}) + "\n" for event, data in [*events, ("end", run["end"])])
    assert read(log).frame["rtt_avg_ms"].to_list() == [21]
    assert read(log + json.dumps(run)).frame.height == 1


IPERF3_TEXT = """Connecting to host far, port 5201
[  5] local 192.0.2.1 port 40000 connected to 192.0.2.2 port 5201
[  7] local 192.0.2.1 port 40002 connected to 192.0.2.2 port 5201
[ ID] Interval           Transfer     Bitrate         Retr  Cwnd
[  5]   0.00-1.00   sec  1.25 MBytes  10.5 Mbits/sec    1    200 KBytes
[  7]   0.00-1.00   sec  1.25 MBytes  10.5 Mbits/sec    2    100 KBytes
[SUM]   0.00-1.00   sec  2.50 MBytes  21.0 Mbits/sec    3
- - - - - - - - - - - - - - - - - - - - - - - - -
[ ID] Interval           Transfer     Bitrate         Retr
[  5]   0.00-1.00   sec  1.25 MBytes  10.5 Mbits/sec    1             sender
[  5]   0.00-1.00   sec  1.00 MBytes  8.39 Mbits/sec                  receiver
[  7]   0.00-1.00   sec  1.25 MBytes  10.5 Mbits/sec    2             sender
[  7]   0.00-1.00   sec  1.00 MBytes  1.00 MBytes/sec                 receiver

iperf Done.
iperf3: error - unable to connect to server: Connection refused
Connecting to host far, port 5201
Reverse mode, remote host far is sending
[  5] local 192.0.2.1 port 40000 connected to 192.0.2.2 port 5201
[ ID] Interval           Transfer     Bitrate         Jitter    Lost/Total Datagrams
[  5]   0.00-1.00   sec   500 KBytes  4.00 Mbits/sec  0.400 ms  600/1000 (60%)
- - - - - - - - - - - - - - - - - - - - - - - - -
[ ID] Interval           Transfer     Bitrate         Jitter    Lost/Total Datagrams
[  5]   0.00-1.00   sec  1.22 MBytes  10.0 Mbits/sec  0.000 ms  0/1000 (0%)  sender
[  5]   0.00-1.00   sec   500 KBytes  4.00 Mbits/sec  0.400 ms  600/1000 (60%)  receiver
"""


def test_what_iperf3_prints(read):
    table = read(IPERF3_TEXT)
    assert table.frame[
        "direction", "streams", "throughput_mbps", "retransmits", "cwnd_max_bytes", "loss_pct"
    ].rows() == [
        ("upload", 2, pytest.approx(16.778608), 3, 204_800, None),
        (None,) * 6,
        ("download", 1, 4, None, None, 60),
    ]
    assert table.origin["skipped"][1] == "iperf3: unable to connect to server: Connection refused"


@pytest.mark.parametrize(
    ("ending", "is_skipped"), [("iperf Done.", False), ("", True), ("iperf3: error - the server has terminated", True)]
)
def test_a_text_in_which_nothing_arrived_is_an_outage_only_if_the_test_ran_to_its_end(read, ending, is_skipped):
    table = read(
        "Connecting to host 192.0.2.1, port 5201\n"
        "[  5] local 192.0.2.2 port 40000 connected to 192.0.2.1 port 5201\n"
        "[ ID] Interval           Transfer     Bitrate         Retr  Cwnd\n"
        "[  5]   0.00-1.00   sec  1.00 MBytes  8.39 Mbits/sec    0   1.00 MBytes\n"
        "[ ID] Interval           Transfer     Bitrate         Retr\n"
        "[  5]   0.00-1.00   sec  1.00 MBytes  8.39 Mbits/sec    0             sender\n"
        f"[  5]   0.00-1.00   sec  0.00 Bytes  0.00 bits/sec                  receiver\n{ending}\n"
    )
    assert table.origin["skipped"].is_not_null().to_list() == [is_skipped]
