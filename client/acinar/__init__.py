"""Gleason grading of prostate whole-slide images. Research use only, not a medical device."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from acinar.grader import Grader, Settings, grade

__all__ = ["Grader", "Settings", "grade"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that the command line starts fast.
    if name in __all__:
        return getattr(import_module("acinar.grader"), name)
    raise AttributeError(f"module 'acinar' has no attribute {name!r}")
