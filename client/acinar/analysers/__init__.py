"""The assays beside Gleason grading, by name. Each is imported only when it is asked for."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from acinar.core.assays import TITLES
from acinar.core.errors import UsageError

if TYPE_CHECKING:
    from acinar.analysis import Analyser

_CLASSES = {"fluorescence": "FluorescenceAnalyser", "glands": "GlandAnalyser", "tma": "ArrayAnalyser"}


def analyser_type(assay: str) -> "type[Analyser[Any, Any]]":
    if assay not in _CLASSES:
        raise UsageError(f"There is no such assay. Choose from {', '.join(TITLES)}.")
    found: type[Analyser[Any, Any]] = getattr(import_module(f"{__name__}.{assay}"), _CLASSES[assay])
    return found
