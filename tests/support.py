"""Helpers that any test may use."""

import io
import itertools
import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from unittest import mock

import pytest
from acinar.cli.main import main

SHARED = Path(__file__).resolve().parents[2] / "shared"
# Each pytest-xdist worker has its own ports, below those that the system hands to outgoing connections.
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_PORTS = (16_000 + 1000 * (_WORKER % 16) + number % 1000 for number in itertools.count(os.getpid() * 137))


def require(available, what):
    """Skip on a user's machine, and fail in CI, when something that a test needs is missing."""
    if not available:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}")


def acinar(*arguments, timeout_s=300, env=None):
    """Run the command as a user would. It must never end in a traceback."""
    command = [sys.executable, "-m", "acinar", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=timeout_s, env=os.environ | (env or {}))
    return _without_traceback(done)


def acinar_in_process(*arguments, env=None):
    """As `acinar`, without the cost of a new Python. Not for a command that starts a server."""
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    umask, on_terminate = os.umask(0o022), signal.getsignal(signal.SIGTERM)  # commands may change both
    try:
        with (
            mock.patch.dict(os.environ, {"ACINAR_DEBUG": ""} | (env or {})),
            mock.patch.object(sys, "argv", ["acinar", *map(str, arguments)]),
            redirect_stdout(out),
            redirect_stderr(err),
            pytest.raises(SystemExit) as ended,
        ):
            main()
    finally:
        os.umask(umask)
        signal.signal(signal.SIGTERM, on_terminate)
    printed = (stream.buffer.getvalue().decode() for stream in (out, err))
    return _without_traceback(subprocess.CompletedProcess(arguments, ended.value.code or 0, *printed))


def _without_traceback(done):
    assert "Traceback" not in done.stderr, done.stderr
    assert "fault in Acinar" not in done.stderr, done.stderr
    return done


def free_ports(count=1):
    return list(itertools.islice(filter(_is_free, _PORTS), count))


def _is_free(port):
    with suppress(OSError), socket.socket() as probe:
        probe.bind(("127.0.0.1", port))
        return True
    return False


def wait_until(condition, limit_s=120):
    until_s = time.monotonic() + limit_s
    while not condition():
        assert time.monotonic() < until_s, "waited in vain"
        time.sleep(0.05)


def results_in(out):
    return [json.loads(path.read_text()) for path in sorted(out.glob("*/result.json"))]
