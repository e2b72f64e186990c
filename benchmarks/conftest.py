"""Benchmarks run apart from the tests, on a quiet machine: `pytest benchmarks -s`."""

import functools
import subprocess
import sys

import pytest

from tests.conftest import dicom_slide, drawn, grader, shared_data  # noqa: F401
from tests.support import SHARED, require


@pytest.fixture(scope="session")
def make_slides(request):
    """Runs the slide-making tool with these arguments, once, and gives the folder. pytest's cache keeps it."""
    tool = SHARED / "tools/make_slides.py"
    require(tool.exists(), "../shared/tools/make_slides.py")

    def made(kind, *arguments):
        folder = request.config.cache.mkdir("-".join(map(str, (kind, *arguments))))
        if not (folder / "done").exists():
            subprocess.run([sys.executable, tool, kind, folder, *map(str, arguments)], check=True)
            (folder / "done").touch()
        return folder

    return made


@pytest.fixture(scope="session")
def tiled_slide(make_slides):
    """The real biopsy repeated `copies` times: a folder that holds dicom/ and slide.tiff."""
    return functools.partial(make_slides, "tiled")
