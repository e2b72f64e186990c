import os
import subprocess
import sys
from pathlib import Path


def test_damaged_files_are_read_or_refused_within_the_caps():
    done = subprocess.run(
        [sys.executable, "-m", "tests.fuzzing", "100"],
        capture_output=True,
        text=True,
        cwd=Path(__file__).parents[1],
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"},  # each thread reserves memory
    )
    assert done.returncode == 0, done.stdout + done.stderr
