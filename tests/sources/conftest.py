import socket
import threading
from contextlib import suppress

import pytest
from click.testing import CliRunner

from benchmarks import _servers
from netwhy.cli import app


@pytest.fixture(scope="session")
def free_port():
    return _servers.free_port


@pytest.fixture
def stub():
    """Start a server on loopback that hands each connection to a function, and return its port."""
    listeners = []

    def serve(listener, handle):
        with suppress(OSError):
            while True:
                with listener.accept()[0] as link:
                    handle(link)

    def start(handle):
        listeners.append(listener := socket.create_server(("127.0.0.1", 0)))
        threading.Thread(target=serve, args=[listener, handle], daemon=True).start()
        return listener.getsockname()[1]

    yield start
    for listener in listeners:
        listener.shutdown(socket.SHUT_RDWR)
        listener.close()


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Run a command in a fresh folder, and return what it prints. Bad input raises."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        done = CliRunner().invoke(app, words, catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.output

    return run
