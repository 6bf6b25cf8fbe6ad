"""A PostgreSQL and a Prometheus server on loopback, for as long as a benchmark or a test needs them."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg
import urllib3

from netwhy.errors import NetwhyError

INITDB = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
HAS_PROMETHEUS = bool(shutil.which("prometheus") and shutil.which("promtool"))


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def until(holds: Callable[[], object]) -> None:
    """Wait for a server that is starting."""
    for _ in range(600):
        with suppress(psycopg.OperationalError, urllib3.exceptions.HTTPError, NetwhyError):
            if holds():
                return
        time.sleep(0.1)
    raise TimeoutError("The server is not ready.")


@contextmanager
def _running(words: list, folder: str, user: str | None = None) -> Iterator[None]:
    with subprocess.Popen(words, cwd=folder, user=user, stderr=subprocess.DEVNULL) as server:
        try:
            yield
        finally:
            server.send_signal(signal.SIGINT)


@contextmanager
def postgresql(password: str) -> Iterator[psycopg.Connection]:
    """A connection of the user `noc` to an empty database, which commits each statement."""
    user, port = "nobody" if os.geteuid() == 0 else None, free_port()  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(password)
        if user:
            shutil.chown(folder, user)
        made = [INITDB, "-D", "data", "-U", "noc", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "-N"]
        subprocess.run(made, cwd=folder, user=user, check=True, capture_output=True)
        words = [Path(INITDB).with_name("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", "", "-F"]
        login = {"host": "127.0.0.1", "port": port, "user": "noc", "password": password, "dbname": "postgres"}
        with _running([*words, "-c", "timezone=UTC"], folder, user):
            until(lambda: psycopg.connect(**login).close() is None)
            with psycopg.connect(**login, autocommit=True) as connection:
                yield connection


@contextmanager
def prometheus(lines: Iterable[str], *flags: str) -> Iterator[str]:
    """The address of a server that has these lines of OpenMetrics, and scrapes itself."""
    address = f"127.0.0.1:{free_port()}"
    with tempfile.TemporaryDirectory() as folder:
        with Path(folder, "series").open("w") as file:
            file.writelines(lines)
            file.write("# EOF\n")
        load = ["promtool", "tsdb", "create-blocks-from", "openmetrics", "-q", "--max-block-duration=2000h"]
        subprocess.run([*load, "series", "data"], cwd=folder, check=True)
        itself = f"{{job_name: itself, scrape_interval: 500ms, static_configs: [{{targets: ['{address}']}}]}}"
        Path(folder, "config").write_text(f"scrape_configs: [{itself}]")
        words = ["prometheus", "--config.file=config", "--storage.tsdb.path=data", f"--web.listen-address={address}"]
        with _running([*words, *flags], folder):
            until(lambda: urllib3.request("GET", f"http://{address}/-/ready", retries=False).status == 200)
            yield f"http://{address}"
