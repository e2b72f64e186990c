"""Gleason patterns, and the many ways in which people name tissue classes."""

import re
import unicodedata
from typing import Literal

Pattern = Literal[3, 4, 5]
PATTERNS: tuple[Pattern, ...] = (3, 4, 5)

_PATTERN_NAME = re.compile(r"(?:gleason)?(?:pattern|grade|gp|g|p)?([345])")
_BENIGN_NAMES = {"benign", "normal", "healthy", "nc", "noncancerous", "nonmalignant", "negative"}


def canonical_class(name: str) -> str:
    """One spelling for a class: "Gleason 3", "GP3" and "g3" all give "pattern_3"; "Normal" gives "benign"."""
    words = re.findall(r"[^\W_]+|\+", unicodedata.normalize("NFC", name).casefold())
    if match := _PATTERN_NAME.fullmatch("".join(words)):
        return f"pattern_{match[1]}"
    return "benign" if "".join(words) in _BENIGN_NAMES else "_".join(words)


def pattern_of_class(name: str) -> Pattern | None:
    """The Gleason pattern that a class stands for, or None if it is not cancer."""
    return next((pattern for pattern in PATTERNS if canonical_class(name) == f"pattern_{pattern}"), None)
