"""Packet captures: agreement with tcptrace and tshark, speed and memory, and faults that are found. It needs root.

The captures are of real TCP in network namespaces; see `_capture_lab`.
"""

import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

import netwhy
from benchmarks import _capture_lab as lab
from benchmarks._capture_peers import tcptrace_rows, tshark_rows
from benchmarks._process import NETWHY, measure, timed
from netwhy.tables import read_table

FIELDS = ["tcp.stream", "tcp.len", "tcp.window_size", "tcp.analysis.ack_rtt", "tcp.analysis.retransmission"]


def agreement(path):
    """Of the connections whose opening was captured, since the tools take the first sender for the client."""
    rows = read_table(path).frame
    for tool, found in (("tcptrace", tcptrace_rows(path)), ("tshark", tshark_rows(path))):
        same = rows["client_port"] == found["client_port"]
        assert same.mean() > 0.9
        own, theirs = rows.filter(same), found.filter(same)
        for name in theirs.drop("client_port").columns:
            # The tools print times in tenths of a millisecond, and whole bytes.
            slack = 0.06 if name.endswith("_ms") else 1 if "avg" in name else 0
            close = ((own[name] - theirs[name]).abs() <= slack).drop_nulls()
            near = ((own[name] - theirs[name]).abs() <= slack + 0.02 * theirs[name]).drop_nulls()
            print(f"| {path.stem} | {tool} | {name} | {len(close)} | {close.mean():.1%} | {near.mean():.1%} |")


def faults(path):
    rows, result = read_table(path).frame, netwhy.diagnose(path)
    servers = {name: getattr(lab, name) for name in ("SLOW_SENDER", "LOSSY", "DISTANT", "SHAPED", "REFUSING")}
    planted = {name: rows["server"] == server for name, server in servers.items()}
    planted["SMALL_WINDOW"] = rows["client_ip"] == lab.SMALL_WINDOW
    for name, hit in planted.items():
        held = result.rows["cause"].filter(hit).drop_nulls()
        cause = next((one for one in result.causes if len(held) and one.id == held.mode().min()), None)
        limit = rows["limited_by"].filter(hit).mode().to_list()[0]
        found = f"{cause.rule} | {cause.team}" if cause else "none |"
        print(f"| {path.stem} | {name.lower()} | {hit.sum()} | {len(held)} | {limit} | {found} |")


def speed(path, folder):
    reading = f"from netwhy.tables import read_table; read_table({str(path)!r})"
    commands = {
        "netwhy, reading": [sys.executable, "-c", reading],
        "netwhy diagnose": [*NETWHY, "diagnose", str(path), "--out", str(folder / "out")],
        "tshark, fields": [
            "tshark",
            "-n",
            "-r",
            str(path),
            "-T",
            "fields",
            *(word for one in FIELDS for word in ("-e", one)),
        ],
        "tshark, conversations": ["tshark", "-n", "-q", "-r", str(path), "-z", "conv,tcp"],
        "tcptrace": ["tcptrace", "-n", "-l", "-r", "-W", str(path)],
    }
    packets = read_table(path).frame.select(pl.sum("packets")).item()
    for name, command in commands.items():
        _, cpu, (seconds, peak) = timed(partial(measure, command), runs=1 if "tshark" in name else 3)
        figures = f"{seconds:.2f} | {cpu:.2f} | {peak:.0f}"
        print(f"| {packets:,} | {path.stat().st_size / 1e6:.0f} | {name} | {figures} |", flush=True)


def run(shared: Path | None) -> None:
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        lab.record_faults(folder)
        lab.record_loopback(folder / "whole.pcap", downloads=1000, size=1_200_000, snap_length=1600)
        subprocess.run(
            ["editcap", "-F", "pcap", "-s", "96", folder / "whole.pcap", folder / "loopback.pcap"], check=True
        )
        print("| capture | tool | figure | connections | equal | within 2% |\n|---|---|---|---|---|---|")
        for name in ("loopback", "server"):
            agreement(folder / f"{name}.pcap")
        print("\n| captured at | fault | rows | under a cause | limited by | cause | team |\n" + "|---" * 7 + "|")
        for name in ("client", "server"):
            faults(folder / f"{name}.pcap")
        print("\n| packets | MB | program | seconds | CPU seconds | peak MB |\n" + "|---" * 6 + "|")
        for name in ("loopback", "whole"):
            speed(folder / f"{name}.pcap", folder)
