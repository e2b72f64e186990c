"""Benchmarks run apart from the tests, on a quiet machine: `pytest benchmarks -s`."""

import functools
import subprocess
import sys

import pytest

from benchmarks.inputs import write_array, write_fluorescent_core, write_small_slides, write_solid_tissue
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


@pytest.fixture(scope="session")
def inputs(make_slides, tiled_slide, shared_data, drawn, tmp_path_factory):  # noqa: F811
    """The path of an input by its name: one of those below, a number of copies, or a DICOM form of the biopsy."""
    writers = {
        "solid": ("slide.tiff", write_solid_tissue, shared_data),
        "thousand": ("slides", write_small_slides, shared_data),
        "fluorescent-core": ("core.ome.tif", write_fluorescent_core, shared_data),
        "array": ("array.tif", write_array, drawn[250:520, 500:1000]),
    }

    @functools.cache
    def path_of(name):
        if name not in writers:
            return tiled_slide(int(name)) / "dicom" if name.isdigit() else make_slides("forms") / name
        file_name, write, source = writers[name]
        write(path := tmp_path_factory.mktemp(name) / file_name, source)
        return path

    return path_of
