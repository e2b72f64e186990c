"""The model folders that come with Acinar. Each has its own licence."""

from pathlib import Path

GLEASON = Path(__file__).parent / "gleason"
