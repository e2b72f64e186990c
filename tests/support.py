"""Helpers that any test may use."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


def require(available, what):
    """Skip on a user's machine, and fail in CI, when something that a test needs is missing."""
    if not available:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}")


def acinar(*arguments, timeout_s=300, env=None):
    """Run the command as a user would. It must never end in a traceback."""
    command = [sys.executable, "-m", "acinar", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=timeout_s, env=os.environ | (env or {}))
    assert "Traceback" not in done.stderr, done.stderr
    assert "fault in Acinar" not in done.stderr, done.stderr
    return done


def results_in(out):
    return [json.loads(path.read_text()) for path in sorted(out.glob("*/result.json"))]
