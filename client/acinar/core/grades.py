"""Grades as people type them."""

import re

from acinar.core.patterns import canonical_class
from acinar.core.rules import grade_group_of

_PATTERNS = r"([345])\s*\+\s*([345])"
_SCORE = re.compile(rf"(?:gleason(?: score)?|gs)?[\s:]*(?:(\d+)\s*[=(]?\s*)??{_PATTERNS}\s*\)?(?:\s*=\s*(\d+))?")
_GROUP = re.compile(r"(?:isup)?\s*(?:gg|grade group|grade|group)?[\s:-]*([0-5])(?:[.,]0+)?")


def parse_gleason(text: str) -> tuple[int, int] | None:
    """From "3+4", "7 (3+4)" or "3+4=7". None if the text is no such score."""
    if not (match := _SCORE.fullmatch(text.strip().casefold())):
        return None
    primary, secondary = int(match[2]), int(match[3])
    if int(match[1] or match[4] or primary + secondary) != primary + secondary:
        raise ValueError(f"the sum in {text!r} does not match its patterns")
    return primary, secondary


def parse_grade_group(text: str) -> int:
    """0 for benign. Bare 0 to 5 are grade groups. Raises ValueError, saying why, for anything unclear."""
    if canonical_class(text) == "benign" or text.replace(" ", "") == "0+0":
        return 0
    if patterns := parse_gleason(text):
        return grade_group_of(*patterns)
    if match := _GROUP.fullmatch(text.strip().casefold()):
        return int(match[1])
    raise ValueError(f'{text!r} is no clear grade; write it like "3+4", "GG2" or "benign"')
